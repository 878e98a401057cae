//! The evidence is checked before it is used: gradients against differences, truths against other sources.

use statrs::distribution::{ContinuousCDF, Normal};
use ububu::Target;
use ububu::base::Stream;
use ububu_tests::catalogue::{Case, case, cases};
use ububu_tests::data;
use ububu_tests::truth::{Axis, Truth, importance_sample, integrand, quadrature};

/// The cases that read the public data, but for `german_credit`.
const POSTERIORDB: [&str; 7] =
    ["ark", "kidiq", "kilpisjarvi", "sblrc", "eight_schools", "garch", "gp_pois_regr"];

fn reads_data(case: &Case) -> bool {
    POSTERIORDB.contains(&case.name) || case.name == "german_credit"
}

/// The largest gap between the gradient and central differences at random points, relative to its length.
pub fn gradient_error(target: &dyn Target) -> f64 {
    const STEP: f64 = 1e-5;
    let (mut stream, mut worst) = (Stream::from_seed(1), 0.0f64);
    for _ in 0..10 {
        let x: Vec<f64> = target.initial_point().iter().map(|start| start + stream.uniform() - 0.5).collect();
        let mut gradient = vec![f64::NAN; x.len()];
        target.log_density(&x, &mut gradient).unwrap();
        let length = gradient.iter().map(|slope| slope * slope).sum::<f64>().sqrt();
        for (i, slope) in gradient.iter().enumerate() {
            let [up, down] = [STEP, -STEP].map(|step| {
                let mut moved = x.clone();
                moved[i] += step;
                target.log_density(&moved, &mut vec![0.0; x.len()]).unwrap()
            });
            let gap = ((up - down) / (2.0 * STEP) - slope).abs() / (1.0 + length);
            assert!(gap.is_finite());
            worst = worst.max(gap);
        }
    }
    worst
}

#[test]
fn every_gradient_is_right_but_the_wrong_one() {
    for case in cases().into_iter().filter(|case| !reads_data(case)) {
        let error = gradient_error(&*case.problem().target);
        assert_eq!(error > 1e-6, case.name == "wrong-gradient", "{}: {error}", case.name);
    }
}

#[test]
#[ignore = "needs the public data in ../shared"]
fn the_gradients_of_real_posteriors_are_right_needs_data() {
    for case in cases().into_iter().filter(reads_data) {
        let error = gradient_error(&*case.problem().target);
        assert!(error <= 1e-6, "{}: {error}", case.name);
    }
}

/// Both moments agree to 4.5 combined standard errors plus `slack` sds, and the quantiles to 0.002 sds.
fn assert_agree(label: &str, ours: &[Truth], theirs: &[Truth], slack: f64) {
    assert_eq!(ours.len(), theirs.len(), "{label}");
    for (a, b) in ours.iter().zip(theirs) {
        let means = (a.mean - b.mean).abs() < 4.5 * a.se.hypot(b.se) + slack * b.sd;
        let sds = (a.sd - b.sd).abs() < 4.5 * a.sd_se.hypot(b.sd_se) + slack * b.sd;
        let mut quantiles = a.quantiles.iter().flatten().zip(b.quantiles.iter().flatten());
        assert!(
            means && sds && quantiles.all(|(x, y)| (x - y).abs() < 0.002 * b.sd),
            "{label}: {a:?} and {b:?}"
        );
    }
}

#[test]
#[ignore = "needs the public data in ../shared"]
fn truths_agree_with_the_published_references_needs_data() {
    for name in POSTERIORDB {
        let problem = case(name).problem();
        let truth = problem.truth();
        assert!(truth.iter().all(|one| one.se.max(one.sd_se) < 0.002 * one.sd), "{name}: {truth:?}");
        assert_agree(
            name,
            &truth,
            &data::reference(&format!("posteriors/{name}"), &*problem.target).unwrap(),
            0.0,
        );
    }
}

#[test]
fn truths_agree_with_a_second_quadrature_of_the_density() {
    let wide = |centre, scale, reach| Axis::widening(centre, scale, reach, 700);
    let far = || vec![Axis::widening(0.0, 1.0, 1e9, 20_000)];
    for (name, axes) in [
        ("log-gamma-a1-d1", far()),
        ("log-gamma-a3-d1", far()),
        ("student-t3", far()),
        ("student-t5", far()),
        ("tilted-well", far()),
        ("lasso-at-mode", far()),
        ("lasso-off-mode", far()),
        ("half-line", vec![Axis::even(0.0, 10.0, 10_000)]),
        ("mixture-d2", vec![Axis::even(-8.0, 17.0, 200); 2]),
        ("normal-n5", vec![wide(1.7, 0.5, 1e5), wide(0.0, 0.3, 40.0)]),
        ("separation", vec![wide(0.0, 3.0, 20.0); 2]),
        ("zero-group", vec![wide(0.5, 0.5, 10.0), wide(0.0, 2.0, 25.0)]),
        ("banana", vec![wide(0.0, 3.0, 20.0); 2]),
    ] {
        let problem = case(name).problem();
        assert_agree(name, &problem.truth(), &quadrature(&axes, integrand(&*problem.target)), 1e-6);
    }
}

#[test]
#[ignore = "needs the public data in ../shared"]
fn a_scale_mixture_agrees_with_a_quadrature_of_the_density_needs_data() {
    let problem = case("kidiq").problem();
    let axes = [Axis::even(-15.0, 67.0, 180), Axis::even(0.2, 1.02, 180), Axis::even(2.68, 3.12, 16)];
    assert_agree("kidiq", &problem.truth(), &quadrature(&axes, integrand(&*problem.target)), 1e-6);
}

fn assert_importance_sampling_agrees(name: &str) {
    let problem = case(name).problem();
    let sampled = importance_sample(&problem.target.initial_point(), 1 << 20, integrand(&*problem.target));
    assert_agree(name, &sampled, &problem.truth(), 0.0);
}

#[test]
fn importance_sampling_agrees_with_quadrature() {
    assert_importance_sampling_agrees("separation");
}

#[test]
#[ignore = "needs the public data in ../shared"]
fn importance_sampling_agrees_with_a_scale_mixture_needs_data() {
    assert_importance_sampling_agrees("eight_schools");
}

#[test]
fn quadrature_finds_the_moments_and_quantiles_of_a_lognormal() {
    let found = quadrature(&[Axis::widening(0.0, 1.0, 12.0, 1000)], |x: &[f64], values: &mut Vec<f64>| {
        *values = vec![x[0].exp()];
        -0.5 * x[0] * x[0]
    });
    let exact = Truth::exact(0.5f64.exp(), (2f64.exp() - 1f64.exp()).sqrt())
        .with_quantiles(|probability| Normal::standard().inverse_cdf(probability).exp());
    assert_agree("lognormal", &found, &[exact], 1e-9);
}

#[test]
#[ignore = "slow: run `just agree`"]
fn the_garch_grid_has_converged() {
    let problem = case("garch").problem();
    let axes = [
        Axis::even(4.0, 6.1, 26),
        Axis::widening(0.2, 0.6, 25.0, 64),
        Axis::widening(0.4, 0.8, 15.0, 56),
        Axis::widening(0.8, 2.0, 12.0, 56),
    ];
    assert_agree("garch", &problem.truth(), &quadrature(&axes, integrand(&*problem.target)), 2e-5);
}

#[test]
#[ignore = "slow: run `just agree`"]
fn importance_samples_are_precise_and_repeatable() {
    for case in cases().into_iter().filter(|case| case.name.starts_with("fit-")) {
        let problem = case.problem();
        let truth = problem.truth();
        let error = ububu_tests::statistics::largest(truth.iter().map(|one| one.se.max(one.sd_se) / one.sd));
        println!("{}: the largest error is {error:.4} posterior sds", case.name);
        assert!(error < 0.01);
        let elsewhere = vec![0.5; problem.target.dim()];
        assert_agree(
            case.name,
            &truth,
            &importance_sample(&elsewhere, 1 << 21, integrand(&*problem.target)),
            0.0,
        );
    }
}
