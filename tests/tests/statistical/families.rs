//! A small slice of `just families`, proof that its criteria can fail, and checks of its truths.

use std::time::Duration;

use ndarray::Array2;
use rand::RngExt;
use statrs::distribution::{ContinuousCDF, Normal, StudentsT};
use ububu::base::Stream;
use ububu::base::linalg::map_eigenvalues;
use ububu::{Quantity, Target};
use ububu_tests::calibration::Run;
use ububu_tests::families::mixtures::Mixture;
use ububu_tests::families::{
    Ending, Experiment, Failure, Family, Fit, Score, Verdict, error_limit, gaussians, mixed,
};
use ububu_tests::statistics::{FALSE_ALARM, mean_and_error};
use ububu_tests::truth::{Axis, Truth, importance_sample, integrand, names, quadrature};

fn fits(family: Family, draws: usize, largest: usize) -> Vec<Fit> {
    let experiment =
        Experiment { family, seed: 1, precision: 0.05, largest, patience: Duration::from_secs(600) };
    experiment.map(draws, |_, fit| fit)
}

fn failures(family: Family, fits: &[Fit]) -> Vec<Failure> {
    Verdict::new(family, &Vec::from_iter(fits.iter().map(Fit::score))).failures
}

fn assert_calibrated(family: Family, draws: usize, largest: usize) {
    let scores: Vec<_> = fits(family, draws, largest).iter().map(Fit::score).collect();
    let verdict = Verdict::new(family, &scores);
    let notable = scores.iter().filter(|score| score.ending != Ending::Answered || score.is_wrong(draws));
    let notes: Vec<_> = notable.map(Score::with_cause).collect();
    assert!(verdict.failures.is_empty(), "{}\n{verdict}\n{}", Verdict::HEADER, notes.join("\n"));
    assert!(scores.iter().any(|score| !score.worst.is_empty()), "no run answered");
}

#[test]
fn random_gaussians_are_calibrated() {
    assert_calibrated(Family::Gaussians, 40, 600);
}

#[test]
fn random_mixed_models_are_calibrated() {
    assert_calibrated(Family::Mixed, 30, 100);
}

#[test]
fn random_mixtures_are_right_or_refused() {
    assert_calibrated(Family::Mixtures, 60, 20);
}

#[test]
fn simulated_regressions_are_calibrated() {
    assert_calibrated(Family::Regressions, 40, 20);
}

#[test]
fn simulated_responses_are_calibrated() {
    assert_calibrated(Family::Responses, 40, 20);
}

/// The small fits that are right, which the tests of power then spoil.
fn right_fits(family: Family, draws: usize) -> Vec<Fit> {
    let mut fits = fits(family, draws, 8);
    fits.retain(|fit| fit.score().ending == Ending::Answered && !fit.score().is_wrong(1));
    assert_eq!(failures(family, &fits), []);
    fits
}

fn quantities(run: &mut Run) -> &mut [Quantity] {
    &mut run.0.as_mut().unwrap().quantities
}

/// Moves the mean, and its interval with it.
fn shift(quantity: &mut Quantity, by: f64) {
    for value in [&mut quantity.mean, &mut quantity.ci_low, &mut quantity.ci_high] {
        *value += by;
    }
}

#[test]
fn a_bias_fails_every_family() {
    for family in [Family::Gaussians, Family::Mixed, Family::Mixtures, Family::Regressions] {
        let mut fits = right_fits(family, 8);
        fits.iter_mut().flat_map(|fit| quantities(&mut fit.run)).for_each(|one| shift(one, 0.2 * one.sd));
        assert!(failures(family, &fits).contains(&Failure::Wrong), "{family:?}");
    }
}

#[test]
fn a_bias_too_small_for_any_one_run_to_show_fails_the_coverage() {
    let mut fits = right_fits(Family::Regressions, 40);
    // That is about 1.8 standard errors of the difference between two runs, so four intervals in ten miss.
    fits.iter_mut().flat_map(|fit| quantities(&mut fit.run)).for_each(|one| shift(one, 2.5 * one.se));
    assert_eq!(failures(Family::Regressions, &fits), [Failure::MeanCoverage]);
}

#[test]
fn a_posterior_that_both_runs_get_wrong_fails_the_simulation() {
    let mut fits = right_fits(Family::Regressions, 40);
    let normal = Normal::standard();
    // As if the whole posterior lay one and a half of its sds too high.
    for fit in &mut fits {
        for one in quantities(&mut fit.run) {
            [one.q_low, one.q_high] = [one.q_low, one.q_high].map(|end| Some(end? + 1.5 * one.sd));
        }
        let second = quantities(fit.second_run().unwrap());
        for one in second.iter_mut().filter(|one| one.name.starts_with("below")) {
            one.mean = normal.cdf(normal.inverse_cdf(one.mean.clamp(0.0, 1.0)) - 1.5);
        }
    }
    assert_eq!(failures(Family::Regressions, &fits), [Failure::PosteriorCoverage, Failure::Ranks]);
}

#[test]
fn five_refusals_in_a_thousand_fail_only_a_family_that_is_owed_answers() {
    let mut scores = vec![right_fits(Family::Gaussians, 1)[0].score(); 1000];
    let is_failed =
        |family, scores: &[Score]| Verdict::new(family, scores).failures.contains(&Failure::Refused);
    scores[..4].iter_mut().for_each(|score| score.ending = Ending::Refused);
    assert!(!is_failed(Family::Gaussians, &scores));
    scores[4].ending = Ending::Refused;
    assert!(is_failed(Family::Gaussians, &scores) && !is_failed(Family::Mixtures, &scores));
}

#[test]
fn intervals_that_never_miss_fail_the_coverage() {
    let mut fit = right_fits(Family::Regressions, 1).remove(0);
    quantities(&mut fit.run).iter_mut().for_each(|one| (one.ci_low, one.ci_high) = (-1e9, 1e9));
    let failures = Verdict::new(Family::Regressions, &vec![fit.score(); 1000]).failures;
    assert!(failures.contains(&Failure::MeanCoverage));
}

#[test]
fn the_limit_allows_for_few_skewed_replicas() {
    const TRIALS: usize = 400_000;
    const TESTS: usize = 10;
    // A Gamma(4) variable has the mean 4 and the skewness 1.
    let (mut stream, law) = (Stream::from_seed(1), rand_distr::Gamma::new(4.0, 1.0).unwrap());
    let errors = Vec::from_iter((0..TRIALS).map(|_| {
        let (mean, se) = mean_and_error(&[(); 64].map(|()| stream.generator().sample(law)));
        (mean - 4.0).abs() / se
    }));
    let beyond = |limit: f64| errors.iter().filter(|&&error| error > limit).count() as f64;
    let tail = FALSE_ALARM / TESTS as f64;
    let allowed = tail * TRIALS as f64 + 3.0 * (tail * TRIALS as f64).sqrt();
    let for_normal_replicas = StudentsT::new(0.0, 1.0, 63.0).unwrap().inverse_cdf(1.0 - 0.5 * tail);
    let counts = [error_limit(TESTS), for_normal_replicas].map(beyond);
    assert!(counts[0] < allowed && counts[1] > allowed, "{counts:?}");
}

#[test]
fn a_gaussians_moments_are_those_of_its_gradient() {
    const DIM: usize = 23;
    let mut stream = Stream::from_seed(1);
    let marginals = Vec::from_iter((0..DIM).map(|_| Truth::exact(stream.normal(), 0.5 + stream.uniform())));
    for _ in 0..50 {
        let (precision, description) = gaussians::draw_precision(&mut stream, DIM);
        let target = gaussians::density(precision, &marginals, vec![0.0; DIM]);
        let mut matrix = Array2::zeros((DIM, DIM));
        for (i, mut row) in matrix.rows_mut().into_iter().enumerate() {
            let x = Vec::from_iter((0..DIM).map(|j| marginals[j].mean - f64::from(i == j)));
            let value = target.log_density(&x, row.as_slice_mut().unwrap()).unwrap();
            assert!((value / row[i] + 0.5).abs() < 1e-9, "{description}");
        }
        assert!((&matrix - &matrix.t()).iter().all(|gap| gap.abs() < 1e-8), "{description}");
        let covariance = map_eigenvalues(&matrix, &f64::recip).unwrap();
        for (variance, marginal) in covariance.diag().iter().zip(&marginals) {
            assert!((variance.sqrt() - marginal.sd).abs() < 1e-7, "{description}");
        }
    }
}

#[test]
fn a_mixtures_moments_and_gradient_are_those_of_its_density() {
    let mixture = Mixture { weight: 0.3, centre: vec![2.0, -1.0], width: 0.4 };
    let target = mixture.density(vec![0.0; 2]);
    assert!(crate::catalogue::gradient_error(&mixture.density(vec![1.2, -0.6])) < 1e-6);
    let found = quadrature(&vec![Axis::even(-9.0, 9.0, 120); 2], integrand(&target));
    for (found, known) in found.iter().zip(mixture.known()) {
        assert!((found.mean - known.truth.mean).abs() < 1e-9 && (found.sd - known.truth.sd).abs() < 1e-9);
    }
}

#[test]
fn the_quadrature_of_a_mixed_model_has_converged() {
    let mut stream = Stream::from_seed(1);
    for largest in [10, 100, 3000].repeat(4) {
        let (model, description) = mixed::draw_model(&mut stream, largest);
        for (usual, finer) in model.known(mixed::TOLERANCE).iter().zip(model.known(mixed::TOLERANCE / 300.0))
        {
            let gap = (usual.truth.mean - finer.truth.mean).hypot(usual.truth.sd - finer.truth.sd);
            assert!(gap < 1e-6 * finer.truth.sd, "{description}: {usual:?} and {finer:?}");
        }
    }
}

#[test]
fn the_quadrature_of_a_mixed_model_agrees_with_importance_sampling_of_its_density() {
    let term =
        |name, group: fn(usize) -> usize| mixed::Term { name, groups: (0..40).map(group).collect(), sd: 1.5 };
    let inner = term("a", |row| row * row / 200);
    let (nested, crossed) = (term("b", |row| row * row / 200 % 3), term("b", |row| row % 4));
    for terms in [vec![inner.clone()], vec![nested, inner.clone()], vec![inner, crossed]] {
        let mut stream = Stream::from_seed(1);
        let covariate = Some((0..40).map(|_| 2.0 + stream.normal()).collect());
        let model =
            mixed::Design { terms, covariate, coefficients: [3.0, 1.0], sigma: 1.0 }.simulate(&mut stream);
        let target = model.regression();
        let sampled = importance_sample(&target.initial_point(), 1 << 18, integrand(&target));
        for known in model.known(mixed::TOLERANCE) {
            let found = &sampled[names(&target).iter().position(|name| *name == known.name).unwrap()];
            let errors =
                [(found.mean - known.truth.mean) / found.se, (found.sd - known.truth.sd) / found.sd_se];
            assert!(errors.iter().all(|error| error.abs() < 4.5), "{known:?} and {found:?}");
            assert!(found.se < 0.02 * found.sd, "{}: {found:?}", known.name);
        }
    }
}
