//! Quantiles of awkward quantities, at the default precision, against closed forms.

use statrs::distribution::{Beta, ChiSquared, ContinuousCDF, Normal};
use ububu::{Density, Estimates, Method, ModelError, Quantities, Status, Target};
use ububu_tests::calibration::{Quantiles, Trial};
use ububu_tests::truth::Truth;

/// Independent coordinates, each with a `density` that gives its logarithm and slope, and one quantity of them.
struct Transformed {
    density: fn(f64) -> (f64, f64),
    quantity: fn(&[f64]) -> f64,
}

impl Target for Transformed {
    fn dim(&self) -> usize {
        2
    }

    fn log_density(&self, x: &[f64], gradient: &mut [f64]) -> Result<f64, ModelError> {
        let (first, second) = ((self.density)(x[0]), (self.density)(x[1]));
        gradient.copy_from_slice(&[first.1, second.1]);
        Ok(first.0 + second.0)
    }

    fn quantities(&self) -> Option<&dyn Quantities> {
        Some(self)
    }
}

impl Quantities for Transformed {
    fn names(&self) -> Vec<String> {
        vec!["f".into()]
    }

    fn evaluate(&self, x: &[f64], values: &mut [f64]) -> Result<(), ModelError> {
        values[0] = (self.quantity)(x);
        Ok(())
    }
}

fn of_normals(quantity: fn(&[f64]) -> f64) -> Transformed {
    Transformed { density: |x| (-0.5 * x * x, -x), quantity }
}

/// Of the logarithms of two Gamma(10) variables.
fn of_gammas(quantity: fn(&[f64]) -> f64) -> Transformed {
    Transformed { density: |x| (10.0 * x - x.exp(), 10.0 - x.exp()), quantity }
}

fn score(share: f64) -> f64 {
    Normal::standard().inverse_cdf(share)
}

fn chi_square(freedom: f64, share: f64) -> f64 {
    inverse(|x| ChiSquared::new(freedom).unwrap().cdf(x), share)
}

/// The inverse of a distribution function, between 0 and 100.
fn inverse(distribution: impl Fn(f64) -> f64, share: f64) -> f64 {
    let halve = |(low, high): (f64, f64), _| match low.midpoint(high) {
        middle if distribution(middle) < share => (middle, high),
        middle => (low, middle),
    };
    (0..60).fold((0.0, 100.0), halve).0
}

/// The distribution function of (x + 5)/(y + 3), for standard normals.
fn shifted_ratio(value: f64) -> f64 {
    let given = |step: i32| {
        let y = (f64::from(step) + 0.5) / 100.0;
        let below = Normal::standard().cdf((value * (y + 3.0) - 5.0) * (y + 3.0).signum());
        below * (-0.5 * y * y).exp() / std::f64::consts::TAU.sqrt() / 100.0
    };
    (-700..700).map(given).sum()
}

fn answers(trial: &Trial, target: &dyn Target) -> Vec<Estimates> {
    let answers = Vec::from_iter(trial.run(target).into_iter().map(|run| run.0.unwrap()));
    assert!(answers.iter().all(|answer| answer.status == Status::Ok));
    answers
}

fn judged(answers: &[Estimates], quantile: impl Fn(f64) -> f64) -> Quantiles {
    Quantiles::new(&Vec::from_iter(answers), &[Truth::exact(0.0, 1.0).with_quantiles(quantile)])
}

/// `QUANTILE_RUNS` asks for more runs than a test has time for.
fn default_trial() -> Trial {
    Trial::new(0.01, std::env::var("QUANTILE_RUNS").map_or(100, |runs| runs.parse().unwrap()))
}

#[test]
fn awkward_laws_get_their_quantiles_and_honest_errors() {
    let half_normal = Transformed {
        density: |x| (x - 0.5 * (2.0 * x).exp(), 1.0 - (2.0 * x).exp()),
        quantity: |x| x[0].exp(),
    };
    type Case = (&'static str, Transformed, fn(f64) -> f64);
    let cases: [Case; 11] = [
        ("normal", of_normals(|x| x[0]), score),
        ("lognormal 1", of_normals(|x| x[0].exp()), |p| score(p).exp()),
        ("lognormal 2", of_normals(|x| (2.0 * x[0]).exp()), |p| (2.0 * score(p)).exp()),
        ("lognormal 3", of_normals(|x| (3.0 * x[0]).exp()), |p| (3.0 * score(p)).exp()),
        ("ratio", of_normals(|x| x[0] / x[1]), |p| (std::f64::consts::PI * (p - 0.5)).tan()),
        ("shifted ratio", of_normals(|x| (x[0] + 5.0) / (x[1] + 3.0)), |p| inverse(shifted_ratio, p)),
        ("chi-square", of_normals(|x| x[0] * x[0]), |p| chi_square(1.0, p)),
        ("tiny probability", of_normals(|x| 1.0 / (1.0 + (30.0 - 2.0 * x[0]).exp())), |p| {
            1.0 / (1.0 + (30.0 - 2.0 * score(p)).exp())
        }),
        ("sd that may be zero", half_normal, |p| score(0.5 + 0.5 * p)),
        ("sum of gammas", of_gammas(|x| x[0].exp() + x[1].exp()), |p| 0.5 * chi_square(40.0, p)),
        ("share of gammas", of_gammas(|x| 1.0 / (1.0 + (x[1] - x[0]).exp())), |p| {
            inverse(|x| Beta::new(10.0, 10.0).unwrap().cdf(x), p)
        }),
    ];
    let mut failures = Vec::new();
    for (name, target, quantile) in cases {
        let answers = answers(&default_trial(), &target);
        let quantiles = judged(&answers, quantile);
        let trusted = answers.iter().filter(|answer| answer.quantities[0].mean_trusted).count();
        let gradients = answers.iter().map(|answer| answer.gradient_evaluations).max().unwrap();
        println!(
            "{name}: {}, {trusted} means trusted, at most {gradients} gradients",
            quantiles.cells().join(" | ")
        );
        failures.extend(quantiles.failures(1.0).into_iter().map(|failure| (name, failure)));
    }
    assert!(failures.is_empty(), "{failures:?}");
}

#[test]
fn every_method_and_merged_shards_get_them_too() {
    let target = of_gammas(|x| x[0].exp());
    let trials = [
        Trial { method: Method::CoupledHmc, ..default_trial() },
        Trial { shards: Some(4), ..default_trial() },
    ];
    for trial in trials {
        let quantiles = judged(&answers(&trial, &target), |p| 0.5 * chi_square(20.0, p));
        assert_eq!(quantiles.failures(1.0), [""; 0], "{trial:?}: {}", quantiles.cells().join(" | "));
    }
}

#[test]
fn they_converge_as_the_precision_gets_finer() {
    let cauchy = |p: f64| (std::f64::consts::PI * (p - 0.5)).tan();
    let target = of_normals(|x| x[0] / x[1]);
    let [coarse, fine] =
        [0.01, 0.0025].map(|precision| judged(&answers(&Trial::new(precision, 30), &target), cauchy));
    assert_eq!(fine.failures(0.25), [""; 0], "{}", fine.cells().join(" | "));
    assert!(coarse.failures(0.25).contains(&"quantiles imprecise"));
}

#[test]
fn a_bias_and_errors_of_the_wrong_size_are_detected() {
    let target = Density::new(1, |x, gradient| {
        gradient[0] = -x[0];
        -0.5 * x[0] * x[0]
    });
    let mut answers = answers(&Trial::new(0.01, 400), &target);
    assert_eq!(judged(&answers, score).failures(1.0), [""; 0]);
    assert!(judged(&answers, |p| 1.03 * score(p)).failures(1.0).contains(&"quantiles imprecise"));
    for (factor, verdict) in [(0.7, "quantiles undercovered"), (3.0, "quantiles overcovered")] {
        for x in answers.iter_mut().map(|answer| &mut answer.quantities[0]) {
            [&mut x.q_low_se, &mut x.median_se, &mut x.q_high_se]
                .into_iter()
                .flatten()
                .for_each(|se| *se *= factor);
        }
        assert_eq!(judged(&answers, score).failures(1.0), [verdict]);
    }
}
