//! Tests of the couplings and the meeting-time estimator.

mod couplings;
mod estimator;
mod euler;
mod metropolis;

/// How many standard errors the mean of `values` lies from `truth`.
fn errors_off(values: impl IntoIterator<Item = f64>, truth: f64) -> f64 {
    let gaps: Vec<_> = values.into_iter().map(|value| value - truth).collect();
    gaps.iter().sum::<f64>().abs() / gaps.iter().map(|gap| gap * gap).sum::<f64>().sqrt().max(1e-300)
}

fn seeded(cases: u32) -> proptest::prelude::ProptestConfig {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::prelude::ProptestConfig { cases, rng_seed, failure_persistence: None, ..Default::default() }
}
