//! The evidence, over seeds.

use statrs::statistics::Statistics;
use ububu_tests::evidence::cases;

const SEEDS: u64 = 50;

/// Whether these could be standard normals: their mean and their size are each within four standard errors.
fn are_standard(scores: &[f64]) -> bool {
    let count = scores.len() as f64;
    scores.mean().abs() < 4.0 / count.sqrt()
        && (scores.quadratic_mean() - 1.0).abs() < 4.0 / (2.0 * count).sqrt()
}

#[test]
fn the_errors_are_as_large_as_they_claim_and_a_constant_that_is_one_percent_off_fails() {
    for case in cases() {
        let runs = Vec::from_iter(case.errors(0..SEEDS).into_iter().map(|run| run.expect(case.name)));
        let scores = |shift: f64| Vec::from_iter(runs.iter().map(|(error, se)| (error + shift) / se));
        assert!(are_standard(&scores(0.0)), "{}: {runs:?}", case.name);
        assert!(!are_standard(&scores(0.01)), "{}: {runs:?}", case.name);
    }
}
