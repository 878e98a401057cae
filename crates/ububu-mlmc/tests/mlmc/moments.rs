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

#[test]
fn critical_values_are_those_of_students_t() {
    use statrs::distribution::{ContinuousCDF, StudentsT};
    for confidence in [0.5, 0.95, 0.999] {
        for degrees_of_freedom in (1..60).map(f64::from).chain([200.0, 1500.0]) {
            let estimate =
                ububu_mlmc::Estimate { value: 0.0, variance: 1.0, skewness: 0.0, degrees_of_freedom };
            let exact =
                StudentsT::new(0.0, 1.0, degrees_of_freedom).unwrap().inverse_cdf(0.5 + 0.5 * confidence);
            assert!((estimate.critical_value(confidence) / exact - 1.0).abs() < 1e-4, "{degrees_of_freedom}");
        }
    }
}
