//! Minibatch gradients against the full gradient.

use proptest::prelude::*;
use ububu_core::Target;
use ububu_models::{Family, Regression, Specification};

use crate::simulate::{FAMILIES, table, uniform};

proptest! {
    #![proptest_config(crate::seeded(100))]

    #[test]
    fn batches_that_share_out_the_rows_average_to_the_gradient(
        family in 0..FAMILIES.len(), parts in 1..6usize, rows in 40..200usize, seed in 0..1000u64,
    ) {
        let (family, link, response) = FAMILIES[family];
        let offset = if family == Family::Categorical { "" } else { "+ offset(z^2)" };
        let specification = Specification { link, weights: (seed % 2 == 1).then(|| "weight".into()), ..Specification::new(format!("{response} ~ x * h + z {offset}"), family) };
        let (model, mut draw) = (Regression::new(&table(rows, seed), &specification).unwrap(), uniform(seed + 1));
        let x: Vec<f64> = model.initial_point().iter().map(|x| x + draw() - 0.5).collect();
        let (mut left, mut estimate, mut scratch) = (x.clone(), x.clone(), vec![f64::NAN; 10_000]);
        model.log_density(&x, &mut left).unwrap();
        let data = model.data_sum().unwrap();
        for part in 0..parts {
            // Each row is listed twice, for half the weight.
            let batch: Vec<usize> = (part..data.rows()).step_by(parts).rev().flat_map(|row| [row; 2]).collect();
            data.batch_gradient(&x, &batch, parts as f64 / 2.0, &mut estimate, &mut scratch).unwrap();
            left.iter_mut().zip(&estimate).for_each(|(left, estimate)| *left -= estimate / parts as f64);
        }
        prop_assert!(left.iter().all(|left| left.abs() < 1e-8), "{:?}", left);
    }
}

#[test]
fn a_model_with_groups_is_not_a_sum_over_rows() {
    let model =
        Regression::new(&table(50, 1), &Specification::new("x ~ z + (1 | g)", Family::Gaussian)).unwrap();
    assert!(model.data_sum().is_none());
}
