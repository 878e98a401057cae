use statrs::function::gamma::digamma;
use ububu::biased::{Bias, Kernel, Sampler};
use ububu::dynamics::{Dynamics, Scheme, StepSizes};
use ububu::ndarray::arr2;
use ububu::{Density, Error, Reference, Target, TestFunction};

use crate::inexact::Counts;
use crate::{errors_off, log_gamma, standard_normal};

fn ula(first: f64, decay: f64) -> Kernel {
    Kernel::Ula { steps: StepSizes { first, decay }, temperature: 1.0 }
}

/// How many standard errors the average of the last quantity lies from `truth`.
fn miss(sampler: Sampler<'_>, truth: f64) -> f64 {
    let means = sampler.chains(256).averages().unwrap().chain_means;
    errors_off(means.column(means.ncols() - 1).to_owned(), truth)
}

#[test]
fn adjusted_kernels_have_no_step_size_bias_and_unadjusted_ones_do() {
    let target = log_gamma(2, 3.0);
    let kinetic = Kernel::Kinetic { dynamics: Dynamics::plain(Scheme::Obabo, 1.0), step_size: 0.4 };
    for kernel in [
        Kernel::Mala { step_size: 0.3 },
        Kernel::Hmc { step_size: 0.6, steps: 2 },
        Kernel::RandomisedHmc { step_size: 0.8, mean_steps: 1.5, persistence: 0.9 },
        ula(0.2, 0.0),
        kinetic,
    ] {
        let sampler = Sampler::new(&target, kernel).burn_in(200).samples(3000);
        let (miss, averages) = (miss(sampler.clone(), digamma(3.0)), sampler.averages().unwrap());
        if kernel.is_adjusted() {
            assert!(miss < 4.0 && averages.run.bias == Bias::BurnIn, "{kernel:?}: {miss}");
            assert!((0.3..0.9).contains(&averages.run.acceptance.unwrap()), "{kernel:?} should often reject");
        } else {
            assert!(miss > 8.0 && averages.run.bias == Bias::BurnInAndStepSize, "{kernel:?}: {miss}");
        }
        assert!(averages.to_string().starts_with("These averages are biased by burn-in"));
    }
}

#[test]
fn randomised_trajectories_have_the_mean_length_asked_for() {
    let (target, kernel) =
        (standard_normal(1), Kernel::RandomisedHmc { step_size: 0.1, mean_steps: 5.0, persistence: 0.0 });
    let run = Sampler::new(&target, kernel).burn_in(0).samples(10_000).averages().unwrap().run;
    // A geometric length with mean 5 has variance 20.
    assert!((run.gradient_evaluations as f64 - 200_004.0).abs() < 4.0 * (20.0f64 * 40_000.0).sqrt());
}

#[test]
fn decreasing_steps_are_weighted_by_their_sizes() {
    let (target, square) =
        (standard_normal(1), TestFunction::new(["x²"], |x, values| values[0] = x[0] * x[0]));
    let sampler = Sampler::new(&target, ula(1.0, 0.5)).test_function(&square).burn_in(0).samples(400);
    let (mut variance, mut weighted, mut time, mut plain) = (0.0, 0.0, 0.0, 0.0);
    for step in (1..=400).map(|k| f64::from(k).powf(-0.5)) {
        variance = (1.0 - step).powi(2) * variance + 2.0 * step;
        (weighted, time, plain) = (weighted + step * variance, time + step, plain + variance / 400.0);
    }
    let means = sampler.clone().chains(4000).averages().unwrap().chain_means.column(1).to_owned();
    assert!(errors_off(means.clone(), weighted / time) < 4.0 && errors_off(means, plain) > 8.0);

    let (draws, averages) = (sampler.draws().unwrap(), sampler.averages().unwrap());
    let by_hand: f64 =
        draws.weights.iter().enumerate().map(|(k, weight)| weight * draws.values[(3, k, 1)]).sum();
    assert!((by_hand - averages.chain_means[(3, 1)]).abs() < 1e-12);
}

#[test]
fn a_preconditioner_makes_a_stiff_gaussian_a_unit_one() {
    let covariance = arr2(&[[1e-4, 0.009], [0.009, 1.0]]);
    let target = Density::new(2, |x, gradient| {
        gradient
            .copy_from_slice(&[0.009 * x[1] - x[0], 0.009 * x[0] - 1e-4 * x[1]].map(|entry| entry / 1.9e-5));
        0.5 * (gradient[0] * x[0] + gradient[1] * x[1])
    });
    let (reference, product) = (
        Reference::dense(vec![0.0; 2], &covariance).unwrap(),
        TestFunction::new(["xy"], |x, values| values[0] = x[0] * x[1]),
    );
    let sampler = Sampler::new(&target, ula(0.5, 0.0)).test_function(&product).burn_in(50).samples(200);
    assert!(miss(sampler.clone().preconditioner(&reference), 0.009 / 0.75) < 4.0);
    assert!(matches!(sampler.averages(), Err(Error::Unreliable(_))), "without it the chain diverges");
}

#[test]
fn ozaki_and_minibatch_steps_approach_the_target() {
    let (target, reference) = (Counts::new(), Reference::diagonal(vec![2.0], vec![0.3]).unwrap());
    let sampler = |kernel| Sampler::new(&target, kernel).preconditioner(&reference).burn_in(200).samples(300);
    let ozaki = Kernel::Ozaki { steps: StepSizes::constant(0.05), temperature: 1.0 };
    assert!(miss(sampler(ozaki), Counts::mean()) < 4.0);
    assert!(miss(sampler(ula(0.05, 0.0)).batch_size(8), Counts::mean()) < 4.0);
    assert_eq!(
        sampler(ula(0.05, 0.0)).batch_size(8).averages().unwrap().run.gradient_evaluations,
        4 * 500 / 2
    );
}

#[test]
fn thinning_keeps_every_few_states_and_threads_change_nothing() {
    let target = log_gamma(3, 3.0);
    let sampler = Sampler::new(&target, Kernel::Mala { step_size: 0.2 }).chains(9).burn_in(5);
    let all = sampler.clone().samples(12).threads(1).draws().unwrap().values;
    let thinned = sampler.clone().samples(4).thinning(3).threads(5).draws().unwrap().values;
    assert_eq!(all.slice(ububu::ndarray::s![.., 2..;3, ..]), thinned);
    assert_ne!(all, sampler.samples(12).seed(1).draws().unwrap().values);
}

#[test]
fn bad_settings_are_named() {
    let (normal, counts, wrong) = (standard_normal(2), Counts::new(), Reference::standard(3));
    let new = |kernel| Sampler::new(&normal as &dyn Target, kernel);
    let mala = Kernel::Mala { step_size: 0.1 };
    for (sampler, words) in [
        (new(Kernel::Mala { step_size: -1.0 }), "step_size must be a positive number, but it is -1"),
        (new(Kernel::Hmc { step_size: 0.1, steps: 0 }), "steps"),
        (new(Kernel::RandomisedHmc { step_size: 0.1, mean_steps: 0.5, persistence: 0.0 }), "mean_steps"),
        (new(Kernel::RandomisedHmc { step_size: 0.1, mean_steps: 2.0, persistence: 1.0 }), "persistence"),
        (new(Kernel::Ozaki { steps: StepSizes::constant(0.1), temperature: 1.0 }), "Hessian"),
        (new(ula(0.1, 0.0)).batch_size(3), "sum over rows"),
        (Sampler::new(&counts, mala).batch_size(3), "Metropolis"),
        (new(mala).preconditioner(&wrong), "dimension must be 2"),
        (new(mala).chains(0), "chains"),
        (new(mala).chains(1000).samples(1_000_000_000), "values kept"),
    ] {
        assert!(matches!(sampler.draws(), Err(Error::Input(message)) if message.contains(words)), "{words}");
    }
}
