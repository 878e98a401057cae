//! Plain targets that invite a confident wrong answer or a needless refusal.

use std::time::Duration;

use rayon::prelude::*;
use statrs::distribution::{ContinuousCDF, Normal};
use ububu::base::Stream;
use ububu::{Density, Estimator, Method, Target};
use ububu_models::{Column, Derived, Family, Regression, Specification, Table, examples};
use ububu_tests::families::gaussians::{Precision, density};
use ububu_tests::families::mixed::{Design, Model, TOLERANCE, Term};
use ububu_tests::families::mixtures::Mixture;
use ububu_tests::families::{Ending, Known, Score, run_alone};
use ububu_tests::textbook::{EXAMPLES, Seeds};
use ububu_tests::truth::{Axis, Truth, integrand, quadrature};

const PRECISION: f64 = 0.03;

/// Runs each seed, and fails with those that are wrong or end in a way that is not `allowed`.
fn check(estimator: &Estimator<'_>, known: &[Known], seeds: usize, allowed: &[Ending]) {
    let score = |seed| {
        let run = run_alone(estimator.clone().seed(seed as u64), Duration::from_secs(600));
        Score::exact(format!("seed {seed}"), &run, known)
    };
    let scores: Vec<_> = (1..=seeds).into_par_iter().map(score).collect();
    let misses = scores.iter().filter(|score| !allowed.contains(&score.ending) || score.is_wrong(seeds));
    let misses: Vec<_> = misses.map(Score::with_cause).collect();
    assert!(misses.is_empty(), "{}", misses.join("\n"));
}

fn assert_right(target: &dyn Target, known: &[Known], seeds: usize) {
    check(&Estimator::new(target).precision(PRECISION), known, seeds, &[Ending::Answered]);
}

fn assert_standard_margins(precision: Precision, dim: usize) {
    let marginals = vec![Truth::exact(0.0, 1.0); dim];
    assert_right(&density(precision, &marginals, vec![0.3; dim]), &Known::coordinates(marginals), 3);
}

#[test]
fn an_equicorrelated_gaussian_is_right_at_any_dimension() {
    for dim in [256, 257, 1000] {
        assert_standard_margins(Precision::equicorrelated(dim, 0.9), dim);
    }
}

#[test]
fn a_long_autoregression_is_right() {
    for dim in [257, 2048] {
        assert_standard_margins(Precision::autoregressive(dim, 0.99), dim);
    }
}

fn term(name: &'static str, rows: usize, sd: f64, group: impl Fn(usize) -> usize) -> Term {
    Term { name, groups: (0..rows).map(group).collect(), sd }
}

fn without_covariate(terms: Vec<Term>, intercept: f64, sigma: f64) -> Model {
    Design { terms, covariate: None, coefficients: [intercept, 0.0], sigma }
        .simulate(&mut Stream::from_seed(1))
}

#[test]
fn two_crossed_factors_of_400_levels_are_right() {
    use rand::seq::SliceRandom;
    let mut terms = ["a", "b"].map(|name| term(name, 4000, 1.0, |row| row % 400));
    terms[1].groups.shuffle(Stream::from_seed(2).generator());
    let model = without_covariate(terms.into(), 0.0, 0.1);
    assert_right(&model.regression(), &model.known(TOLERANCE), 3);
}

/// With stated priors the model must be right, and with the default ones every seed must answer alike.
fn assert_textbook(model: &Model, formula: &str) {
    assert_right(&model.regression(), &model.known(TOLERANCE), 10);
    assert_steady(&model.table(), formula);
}

fn assert_steady(table: &Table, formula: &str) {
    let target = Regression::new(table, &Specification::new(formula, Family::Gaussian)).unwrap();
    assert_eq!(Seeds::run(&target, 1, 6).misses(), [""; 0]);
}

/// 18 subjects on 10 days.
fn like_sleepstudy() -> Model {
    let (terms, days) = (vec![term("a", 180, 37.0, |row| row / 10)], (0..180).map(|row| f64::from(row % 10)));
    Design { terms, covariate: Some(days.collect()), coefficients: [251.0, 10.5], sigma: 31.0 }
        .simulate(&mut Stream::from_seed(1))
}

#[test]
fn a_design_like_sleepstudy_is_right() {
    assert_textbook(&like_sleepstudy(), "y ~ x + (1 | a)");
}

#[test]
fn a_design_like_sleepstudy_is_right_with_the_method_forced() {
    let model = like_sleepstudy();
    let target = model.regression();
    let estimator = Estimator::new(&target).precision(PRECISION).method(Method::Ububu);
    check(&estimator, &model.known(TOLERANCE), 20, &[Ending::Answered]);
}

#[test]
fn a_nested_design_like_pastes_is_right() {
    let terms = vec![term("a", 60, 1.3, |row| row / 6), term("b", 60, 2.9, |row| row / 2)];
    assert_textbook(&without_covariate(terms, 60.0, 0.8), "y ~ (1 | a/b)");
}

#[test]
fn a_crossed_design_like_penicillin_is_right() {
    let terms = vec![term("a", 144, 0.85, |row| row / 6), term("b", 144, 1.9, |row| row % 6)];
    assert_textbook(&without_covariate(terms, 23.0, 0.55), "y ~ (1 | a) + (1 | b)");
}

/// Straight lines in time, whose intercepts and slopes vary by subject and differ between arms.
struct Growth {
    subjects: usize,
    arms: usize,
    times: Vec<f64>,
    /// The intercept and the slope.
    means: [f64; 2],
    sds: [f64; 2],
    correlation: f64,
    sigma: f64,
}

impl Growth {
    fn assert_steady(&self) {
        let Self { subjects, arms, ref times, means, sds, correlation, sigma } = *self;
        let (mut stream, mut rows) = (Stream::from_seed(1), Vec::new());
        for subject in 0..subjects {
            let (arm, first) = ((subject % arms) as f64, stream.normal());
            let second = correlation * first + (1.0 - correlation * correlation).sqrt() * stream.normal();
            let (intercept, slope) = (means[0] + sds[0] * first, means[1] + sds[1] * (second + 0.5 * arm));
            for &time in times {
                rows.push([intercept + slope * time + sigma * stream.normal(), time, arm, subject as f64]);
            }
        }
        let column = |(index, name)| (name, Column::numbers(rows.iter().map(|row: &[f64; 4]| row[index])));
        let table = Table::from_columns(["y", "time", "arm", "subject"].into_iter().enumerate().map(column));
        assert_steady(&table.unwrap(), "y ~ time * factor(arm) + (time | subject)");
    }
}

#[test]
fn varying_slopes_like_chickweight_answer_alike_for_every_seed() {
    let times = (0..12).map(|visit| 2.0 * f64::from(visit)).collect();
    Growth {
        subjects: 50,
        arms: 4,
        times,
        means: [33.0, 6.0],
        sds: [11.0, 3.3],
        correlation: -0.97,
        sigma: 13.0,
    }
    .assert_steady();
}

#[test]
fn varying_slopes_like_orthodont_answer_alike_for_every_seed() {
    let times = vec![8.0, 10.0, 12.0, 14.0];
    Growth {
        subjects: 27,
        arms: 2,
        times,
        means: [17.0, 0.5],
        sds: [2.4, 0.18],
        correlation: -0.67,
        sigma: 1.3,
    }
    .assert_steady();
}

#[test]
#[ignore = "needs the public data in ../shared"]
fn the_textbook_models_answer_alike_for_every_seed_needs_data() {
    for example in EXAMPLES {
        let model = example.model().expect("the table is there");
        assert_eq!(Seeds::run(&model, 1, 5).misses(), [""; 0], "{}", example.name);
    }
}

#[test]
fn a_narrow_second_mode_is_never_missed() {
    let mixture = Mixture { weight: 0.2, centre: vec![6.0], width: 0.2 };
    assert_right(&mixture.density(vec![0.0]), &mixture.known(), 10);
}

#[test]
fn a_second_mode_in_twenty_dimensions_is_never_missed() {
    let mixture = Mixture { weight: 0.3, centre: vec![10.0 / 20f64.sqrt(); 20], width: 0.85 };
    assert_right(&mixture.density(vec![0.0; 20]), &mixture.known(), 10);
}

#[test]
fn swapped_labels_are_never_missed() {
    let mut stream = Stream::from_seed(1);
    let points = Vec::from_iter((0..400).map(|i| if i % 2 == 0 { 4.0 } else { -4.0 } + stream.normal()));
    // The two means of an equal mixture of unit normals, with N(0, 10²) priors.
    let log_density = |means: &[f64], gradient: &mut [f64]| {
        let mut value = -(means[0].powi(2) + means[1].powi(2)) / 200.0;
        gradient.copy_from_slice(&[-means[0] / 100.0, -means[1] / 100.0]);
        for point in &points {
            let logs = [0, 1].map(|k| -0.5 * (point - means[k]).powi(2));
            let total = logs[0].max(logs[1]) + (-(logs[0] - logs[1]).abs()).exp().ln_1p();
            (0..2).for_each(|k| gradient[k] += (logs[k] - total).exp() * (point - means[k]));
            value += total;
        }
        value
    };
    let axes = vec![Axis::even(-5.0, 5.0, 200); 2];
    let target = Density::new(2, log_density);
    let known = Known::coordinates(quadrature(&axes, integrand(&target)));
    assert!(known.iter().all(|one| one.truth.mean.abs() < 0.2 && one.truth.sd > 3.8), "{known:?}");
    assert_right(&target, &known, 10);
}

#[test]
fn a_frequency_is_never_left_at_a_local_mode() {
    // The local modes depend on the times, so one design would show little.
    (1..=6).for_each(check_frequency);
}

fn check_frequency(design: u64) {
    const NOISE: f64 = 0.3;
    let mut stream = Stream::from_seed(design);
    let times = [(); 40].map(|()| 50.0 * stream.uniform());
    let values = times.map(|time| (2.7 * time).sin() + NOISE * stream.normal());
    let target = Density::starting_at(vec![1.0], |frequency: &[f64], gradient: &mut [f64]| {
        let mut value = -0.5 * (frequency[0] - 2.0).powi(2);
        gradient[0] = 2.0 - frequency[0];
        for (time, y) in times.iter().zip(values) {
            let (sin, cos) = (frequency[0] * time).sin_cos();
            value -= 0.5 * ((y - sin) / NOISE).powi(2);
            gradient[0] += (y - sin) * time * cos / (NOISE * NOISE);
        }
        value
    });
    let known = Known::coordinates(quadrature(&[Axis::even(-6.0, 10.0, 32_000)], integrand(&target)));
    assert!((known[0].truth.mean - 2.7).abs() < 0.02, "{known:?}");
    // Some designs have hundreds of modes, on which the search gives up.
    check(&Estimator::new(&target).precision(PRECISION), &known, 10, &[Ending::Answered, Ending::Refused]);
}

#[test]
fn a_rare_loss_inside_an_expression_is_not_reported_as_zero() {
    let target = examples::Gaussian::new(2, 1.0).unwrap();
    let loss = Derived::new(&target, None, &["loss = x[2] + 100*(x[1]>3.5)"]).unwrap();
    let chance = Normal::standard().sf(3.5);
    let truth = Truth::exact(100.0 * chance, (1.0 + 1e4 * chance * (1.0 - chance)).sqrt());
    let known = [Known { name: "loss".into(), truth }];
    check(&Estimator::new(&target).test_function(&loss), &known, 6, &[Ending::Answered]);
}
