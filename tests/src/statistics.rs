//! The few statistics that the tests and benchmarks share.

use statrs::distribution::{Binomial, ContinuousCDF, DiscreteCDF, StudentsT};
use statrs::statistics::Statistics;

/// The chance that a sound estimator fails one criterion by luck.
pub const FALSE_ALARM: f64 = 0.001;

/// The mean of independent values, and its standard error.
pub fn mean_and_error(values: &[f64]) -> (f64, f64) {
    (values.mean(), (values.variance() / values.len() as f64).sqrt())
}

/// The size that the largest of `tests` t statistics, each from `runs` values, passes only by a false alarm.
pub fn threshold(tests: usize, runs: usize) -> f64 {
    let tail = FALSE_ALARM / (2 * tests) as f64;
    StudentsT::new(0.0, 1.0, runs as f64 - 1.0).map_or(f64::INFINITY, |law| -law.inverse_cdf(tail))
}

/// Whether `events` in `trials` are too many for a true share of `share`, in the worst of `tests` counts.
pub fn too_many(events: usize, trials: usize, share: f64, tests: usize) -> bool {
    let law = Binomial::new(share, trials as u64).expect("a share is a probability");
    events > 0 && law.sf(events as u64 - 1) < FALSE_ALARM / tests as f64
}

/// The largest of some sizes, or zero if there are none.
pub fn largest(sizes: impl IntoIterator<Item = f64>) -> f64 {
    sizes.into_iter().fold(0.0, f64::max)
}
