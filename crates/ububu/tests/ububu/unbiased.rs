use ububu::coupling::Schedule;
use ububu::dynamics::{Dynamics, Scheme};
use ububu::mlmc::Sampling;
use ububu::{Control, Estimates, Estimator, Method, Plan, Reference, Sampler, Settings, Target};

use crate::{errors_off, is_right, log_gamma, log_gamma_moments};

const SHAPE: f64 = 3.0;

/// A plan so crude that level 0 has both biases: long steps, and hardly any burn-in.
fn crude_plan(target: &dyn Target, settings: Settings) -> Plan {
    // Laplace's, so that the biases do not depend on a fit.
    let reference =
        Reference::diagonal(vec![SHAPE.ln(); target.dim()], vec![SHAPE.powf(-0.5); target.dim()]).ok();
    let settings = Settings { step_size: Some(1.0), first_share: Some(0.5), reference, ..settings };
    let mut plan = Estimator::new(target).method(Method::Ububu).settings(settings).seed(1).plan().unwrap();
    let Sampler::Langevin(langevin) = &mut plan.sampler else { panic!("UBUBU has Langevin chains") };
    (langevin.burn_in, langevin.samples) = (0, 3);
    plan
}

fn runs(estimator: Estimator<'_>, plan: &Plan, count: u64) -> Vec<Estimates> {
    (0..count).map(|seed| estimator.clone().seed(seed).threads(1).run_plan(plan).unwrap()).collect()
}

/// How far off the mean of the runs' means is, and that of their variances, in standard errors.
fn biases(runs: &[Estimates]) -> [f64; 2] {
    let (mean, variance) = log_gamma_moments(SHAPE);
    let quantities = || runs.iter().flat_map(|run| &run.quantities);
    [errors_off(quantities().map(|x| x.mean), mean), errors_off(quantities().map(|x| x.sd * x.sd), variance)]
}

#[test]
fn tiny_runs_average_to_the_truth_and_level_zero_alone_does_not() {
    let target = log_gamma(4, SHAPE);
    let estimator = Estimator::new(&target).replicas(32);
    let published = Dynamics { taming: Some(4.0), ..Dynamics::plain(Scheme::Ubu, 1.5) };
    for settings in [
        Settings::default(),
        Settings { sampling: Some(Sampling::SingleTerm), ..Settings::default() },
        Settings { control: Some(Control::ReferenceChain), ..Settings::default() },
        Settings { dynamics: Some(published), ..Settings::default() },
    ] {
        let mut plan = crude_plan(&target, settings.clone());
        let full = biases(&runs(estimator.clone(), &plan, 3000));
        plan.law.first_share = 0.0;
        let level_zero = biases(&runs(estimator.clone(), &plan, 3000));
        assert!(full[0] < 4.0 && full[1] < 4.0, "{full:?} with {settings:?}");
        assert!(level_zero[0].max(level_zero[1]) > 8.0, "{level_zero:?} with {settings:?}");
    }
}

/// Wide starts and hardly any burn-in leave much of the work to the corrections.
#[test]
fn short_replicas_with_weighed_proposals_or_two_durations_are_right() {
    let (target, (mean, variance)) = (log_gamma(1, SHAPE), log_gamma_moments(SHAPE));
    let estimator = Estimator::new(&target).replicas(40_000).seed(1);
    for (method, sampling_duration) in [(Method::CoupledIndependent, None), (Method::CoupledHmc, Some(0.4))] {
        let mut plan = estimator.clone().method(method).plan().unwrap();
        let Sampler::Metropolis(chains) = &mut plan.sampler else { panic!("{method} has Metropolis chains") };
        chains.schedule =
            Schedule { burn_in: u64::from(chains.proposals == 0), samples: 2, lag: 3, patience: 100_000 };
        (chains.start_spread, chains.sampling_duration) = (2.0, sampling_duration);
        chains.uses_gradient_controls = false;
        let x = estimator.run_plan(&plan).unwrap().quantities.remove(0);
        assert!(is_right(&x, (mean, variance.sqrt())), "{method}: {x:?}");
        // The starts' own sd is twice the truth, and a fifth of that would show.
        assert!(!is_right(&x, (mean, 1.2 * variance.sqrt())), "{method}: {x:?}");
    }
}

#[test]
fn tiny_staged_runs_average_to_the_truth() {
    let target = log_gamma(1, SHAPE);
    let estimator = Estimator::new(&target).precision(0.05);
    let mut plan = crude_plan(&target, Settings::default());
    (plan.least_replicas, plan.variance_forecast) = (8, 0.1);
    let staged = runs(estimator.clone(), &plan, 6000);
    assert!(staged.iter().all(|run| run.plan.as_ref().unwrap().stages.len() > 1));
    assert!(biases(&staged).iter().all(|&bias| bias < 4.0), "{:?}", biases(&staged));
    plan.law.first_share = 0.0;
    let level_zero = biases(&runs(estimator, &plan, 6000));
    assert!(level_zero[0].max(level_zero[1]) > 8.0, "{level_zero:?}");
}

#[test]
fn level_variances_fall_by_about_sixteen() {
    // The last target gets a transport map, which must be smooth enough to keep the order.
    for (shape, control) in [(10.0, Control::Gradient), (10.0, Control::None), (1.5, Control::None)] {
        let target = log_gamma(8, shape);
        let settings = Settings {
            step_size: Some(0.5),
            // Long, so that the step size alone makes the differences.
            burn_in: Some(30),
            burn_in_growth: Some(10),
            control: Some(control),
            first_share: Some(1.0),
            decay: Some(2.5),
            ..Settings::default()
        };
        let run = Estimator::new(&target)
            .method(Method::Ububu)
            .settings(settings)
            .replicas(4000)
            .seed(1)
            .run()
            .unwrap();
        assert!(!run.levels.is_empty(), "{:?}", run.messages);
        let variance = |level: usize| run.levels[level].variance.unwrap();
        let fall = (variance(1) / variance(4)).cbrt();
        assert!((14.0..19.0).contains(&fall), "{fall} with {control:?}");
    }
}

#[test]
fn meeting_methods_are_unbiased_with_almost_no_burn_in() {
    let target = log_gamma(2, SHAPE);
    for method in [Method::CoupledIndependent, Method::CoupledHmc, Method::CoupledMala, Method::CoupledRwm] {
        let settings = Settings {
            without_transport: true,
            burn_in: Some(1),
            samples: Some(20),
            lag: Some(10),
            ..Settings::default()
        };
        let estimator = Estimator::new(&target).method(method).settings(settings).replicas(64).seed(1);
        let runs = runs(estimator.clone(), &estimator.plan().unwrap(), 500);
        assert!(biases(&runs)[0] < 4.0, "{method}: {:?}", biases(&runs));
        let meetings = runs[0].meetings.as_ref().unwrap();
        assert_eq!(meetings.counts.iter().map(|(_, pairs)| pairs).sum::<u64>(), 64);
        assert_eq!(meetings.total_variation.last().unwrap().1, 0.0);
    }
}
