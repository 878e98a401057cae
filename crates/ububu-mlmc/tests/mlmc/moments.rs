use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use ububu_core::ndarray::{Array2, s};
use ububu_mlmc::Moments;

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn merging_equals_one_pass(values in prop::collection::vec(-10.0..10.0f64, 2..60), cut in 0.0..=1.0f64, offset in 0.0..1e6f64) {
        let column = Array2::from_shape_fn((values.len(), 1), |(row, _)| offset + values[row]);
        let cut = (cut * values.len() as f64) as usize;
        let mut merged = Moments::of(&column.slice(s![..cut, ..]), &[]);
        merged.merge(&Moments::of(&column.slice(s![cut.., ..]), &[]), &[]);

        let count = values.len() as f64;
        let mean = values.iter().sum::<f64>() / count;
        let variance = values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (count - 1.0);
        prop_assert_eq!(merged.count(), values.len() as u64);
        prop_assert!((merged.mean(0) - offset - mean).abs() < 1e-8);
        prop_assert!((merged.variance(0) - variance).abs() < 1e-7);
    }
}
