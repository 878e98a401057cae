//! A small slice of `just calibrate`, and proof that its criteria can fail.

use ububu_models::examples::LogGamma;
use ububu_tests::calibration::{Run, Trial, judge};
use ububu_tests::catalogue::{Promise, case, cases};

const PRECISION: f64 = 0.05;

/// Runs each case and fails with the rows of all that broke a criterion.
fn assert_calibrated(names: impl IntoIterator<Item = &'static str>, runs: u64) {
    let row = |name| {
        let problem = case(name).problem();
        let runs = Trial::new(PRECISION, runs).run(&*problem.target);
        (name, judge(case(name).promise, PRECISION, &problem.truth(), &runs))
    };
    let failed: Vec<_> = names.into_iter().map(row).filter(|row| !row.1.failures.is_empty()).collect();
    assert!(failed.is_empty(), "{failed:#?}");
}

#[test]
fn skewed_targets_are_covered() {
    assert_calibrated(["log-gamma-a1-d1", "separation", "zero-group"], 100);
}

#[test]
fn kinks_wells_and_boundaries_are_covered() {
    assert_calibrated(["lasso-at-mode", "lasso-off-mode", "tilted-well", "half-line"], 100);
}

#[test]
#[ignore = "needs the public data in ../shared"]
fn real_posteriors_are_covered_needs_data() {
    assert_calibrated(["kilpisjarvi", "eight_schools"], 60);
}

#[test]
fn heavy_tails_are_covered_or_marked() {
    assert_calibrated(["student-t5"], 100);
}

#[test]
fn hostile_targets_never_get_a_confident_wrong_answer() {
    assert_calibrated(
        cases().iter().filter(|case| case.promise == Promise::Hostile).map(|case| case.name),
        8,
    );
}

fn failures(promise: Promise, runs: &[Run]) -> Vec<&'static str> {
    let truth = case("log-gamma-a3-d1").problem().truth();
    judge(promise, PRECISION, &truth, runs).failures
}

#[test]
fn a_bias_below_the_precision_is_detected() {
    // This shape moves the mean by 0.03 posterior sds.
    let runs = Trial::new(PRECISION, 100).run(&LogGamma::new(1, 3.05).unwrap());
    assert!(failures(Promise::Covered, &runs).contains(&"biased"));
}

#[test]
fn an_answer_for_another_target_is_confidently_wrong() {
    let runs = Trial::new(PRECISION, 4).run(&LogGamma::new(1, 4.0).unwrap());
    assert!(failures(Promise::Hostile, &runs).contains(&"confidently wrong"));
}

#[test]
fn intervals_of_the_wrong_width_are_detected() {
    let mut runs = Trial::new(PRECISION, 1000).run(&LogGamma::new(1, 3.0).unwrap());
    assert_eq!(failures(Promise::Covered, &runs), [""; 0]);
    for (half_width, verdict) in [(1.3, "means undercovered"), (5.0, "means overcovered")] {
        for quantity in runs.iter_mut().flat_map(|run| &mut run.0).flat_map(|result| &mut result.quantities) {
            quantity.ci_low = quantity.mean - half_width * quantity.se;
            quantity.ci_high = quantity.mean + half_width * quantity.se;
        }
        assert_eq!(failures(Promise::Covered, &runs), [verdict]);
    }
}
