use statrs::distribution::{ContinuousCDF, Gamma, Normal};
use ububu::{Density, Estimator, Method, TestFunction};

use crate::{errors_off, log_gamma, standard_normal};

#[test]
fn quantiles_are_within_a_tenth_of_an_sd() {
    for (shape, method) in [(100.0, Method::Ububu), (6.0, Method::Ububu), (1.0, Method::CoupledHmc)] {
        let gamma = Gamma::new(shape, 1.0).unwrap();
        let rate = TestFunction::new(["rate"], |x, values| values[0] = x[0].exp());
        let target = log_gamma(5, shape);
        let estimates =
            Estimator::new(&target).test_function(&rate).method(method).interval(0.9).seed(1).run().unwrap();
        for quantity in &estimates.quantities {
            for (share, quantile) in [(0.05, quantity.q_low), (0.5, quantity.median), (0.95, quantity.q_high)]
            {
                let truth = if quantity.name == "rate" {
                    gamma.inverse_cdf(share)
                } else {
                    gamma.inverse_cdf(share).ln()
                };
                assert!((quantile.unwrap() - truth).abs() < 0.1 * quantity.sd, "{quantity:?} at {share}");
            }
        }
    }
}

#[test]
fn a_probability_is_unbiased_and_covered() {
    let target = log_gamma(1, 10.0);
    let event = TestFunction::indicators(["low"], |x, values| values[0] = f64::from(x[0] < 2.0));
    let truth = Gamma::new(10.0, 1.0).unwrap().cdf(2f64.exp());
    let run = |seed| {
        Estimator::new(&target).test_function(&event).precision(0.03).threads(1).seed(seed).run().unwrap()
    };
    let runs: Vec<_> = (0..400).map(run).collect();
    assert!(
        runs.iter()
            .filter(|run| run.method == Method::Ububu)
            .all(|run| run.plan.as_ref().unwrap().law.decay < 4.0)
    );
    let events = || runs.iter().map(|run| &run.quantities[1]);
    assert!(errors_off(events().map(|event| event.mean), truth) < 4.0);
    assert!(
        errors_off(events().map(|event| f64::from(event.ci_low < truth && truth < event.ci_high)), 0.95)
            < 4.0
    );
}

#[test]
fn an_event_that_is_never_seen_still_has_an_interval() {
    let events = TestFunction::indicators(["rare", "sure"], |x, values| {
        values.copy_from_slice(&[x[0] > 5.0, x[0] < 5.0].map(f64::from));
    });
    let estimates = Estimator::new(&standard_normal(1)).test_function(&events).seed(1).run().unwrap();
    let (rare, sure, truth) =
        (&estimates.quantities[1], &estimates.quantities[2], Normal::standard().cdf(-5.0));
    assert!(
        rare.mean == 0.0 && rare.ci_low == 0.0 && truth < rare.ci_high && rare.ci_high < 2e-3,
        "{rare:?}"
    );
    assert!(
        sure.mean == 1.0 && sure.ci_high == 1.0 && sure.ci_low < 1.0 - truth && sure.ci_low > 0.998,
        "{sure:?}"
    );
    assert!(rare.se > 0.0 && !rare.sd_trusted);
}

#[test]
fn a_constant_is_reported_as_one() {
    let constant = TestFunction::new(["constant"], |_, values| values[0] = 0.3);
    let estimates = Estimator::new(&log_gamma(1, 10.0)).test_function(&constant).seed(1).run().unwrap();
    let constant = estimates.quantity("constant").unwrap();
    assert_eq!((constant.mean, constant.median, constant.ess), (0.3, Some(0.3), None));
    assert!(constant.mean_trusted && constant.sd == 0.0 && constant.se == 0.0, "{constant:?}");
}

#[test]
fn scales_and_correlations_do_not_matter() {
    // (x₁ − 2020) / 10⁻⁴ is N(0, 1), and x₂ / 10⁶ is that plus N(0, 0.001²).
    let target = Density::new(2, |x, gradient| {
        let first = (x[0] - 2020.0) / 1e-4;
        let gap = (x[1] / 1e6 - first) / 1e-3;
        gradient.copy_from_slice(&[(gap / 1e-3 - first) / 1e-4, -gap / 1e-3 / 1e6]);
        -0.5 * (first * first + gap * gap)
    });
    let estimates = Estimator::new(&target).seed(1).run().unwrap();
    assert_eq!(estimates.method, Method::Ububu, "{:?}", estimates.messages);
    for (x, (mean, sd)) in estimates.quantities.iter().zip([(2020.0, 1e-4), (0.0, 1e6 * 1f64.hypot(1e-3))]) {
        assert!((x.mean - mean).abs() < 4.0 * x.se && (x.sd - sd).abs() < 4.0 * x.sd_se, "{x:?}");
    }
}

#[test]
fn the_table_rounds_a_mean_by_its_error() {
    let mut estimates = Estimator::new(&standard_normal(1)).seed(1).run().unwrap();
    let x = &mut estimates.quantities[0];
    (x.name, x.mean, x.se, x.sd, x.sd_trusted) = ("a\u{1b}b".into(), 1.23456, 0.01234, 0.98765, false);
    x.sd_se = 0.00456;
    (x.q_low, x.median, x.q_high) = (Some(-0.001), Some(1.2), Some(3.456));
    (x.q_low_se, x.median_se, x.q_high_se) = (Some(0.02), Some(0.0071), Some(0.13));
    let table = estimates.to_string();
    let words = Vec::from_iter(table.lines().nth(2).unwrap().split_whitespace());
    assert_eq!(words.join(" "), "a\u{fffd}b 1.235 0.988? 1.200 0.00 to 3.5 0.012 0.0046? 0.1");
}
