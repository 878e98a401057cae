use ububu::base::simd::dot;
use ububu::mlmc::Sampling;
use ububu::{Density, Estimator, Method, Sampler, Settings, Status, TestFunction};

use crate::{errors_off, log_gamma, log_gamma_moments, standard_normal};

#[test]
fn tiny_runs_with_almost_no_burn_in_average_to_the_truth_and_the_base_level_does_not() {
    let (target, (_, variance)) = (log_gamma(4, 10.0), log_gamma_moments(10.0));
    for sampling in [Sampling::Stratified, Sampling::SingleTerm] {
        let settings = Settings { base_level: Some(5), sampling: Some(sampling), ..Settings::default() };
        let estimator = Estimator::new(&target).method(Method::Uld).replicas(96).threads(1);
        let mut plan = estimator.clone().settings(settings).seed(1).plan().unwrap();
        let Sampler::Uld(uld) = &mut plan.sampler else { panic!("uld has its own chains") };
        // The forecast of the levels is now far too small, which must cost variance and no bias.
        uld.base_level = 2;
        // Chains start three times too wide, and only the corrections after meeting take that out.
        (uld.schedule.burn_in, uld.schedule.samples, uld.schedule.lag) = (1, 20, 10);
        let [full, base] = [0.35, 0.0].map(|first_share| {
            plan.law.first_share = first_share;
            let runs =
                (0..300).flat_map(|seed| estimator.clone().seed(seed).run_plan(&plan).unwrap().quantities);
            errors_off(runs.map(|x| x.sd * x.sd), variance)
        });
        assert!(full < 4.0 && base > 8.0, "{full} and {base} with {sampling:?}");
    }
}

#[test]
fn level_variances_fall_by_four_and_every_meeting_is_reported() {
    let target = log_gamma(8, 10.0);
    let settings = Settings { samples: Some(20), first_share: Some(1.0), ..Settings::default() };
    let estimator = Estimator::new(&target).method(Method::Uld).settings(settings).replicas(1000).seed(1);
    let run = estimator.run().unwrap();
    let fall = (run.levels[1].variance.unwrap() / run.levels[4].variance.unwrap()).cbrt();
    assert!((3.4..4.7).contains(&fall), "{fall}");
    assert_eq!(run.meetings.unwrap().counts.iter().map(|(_, pairs)| pairs).sum::<u64>(), run.replicas);
    assert_eq!(run.quantities, estimator.threads(5).run().unwrap().quantities);
}

#[test]
fn pairs_that_do_not_meet_make_the_run_unreliable() {
    let target = log_gamma(2, 10.0);
    let estimator = Estimator::new(&target).method(Method::Uld).replicas(64).seed(1);
    // With almost no friction, shared noise draws nothing together.
    let frictionless = estimator.clone().settings(Settings { friction: Some(1e-4), ..Settings::default() });
    let mut plan = estimator.plan().unwrap();
    let Sampler::Uld(uld) = &mut plan.sampler else { panic!("uld has its own chains") };
    uld.schedule.patience = 10;
    for run in [frictionless.run().unwrap(), estimator.run_plan(&plan).unwrap()] {
        assert!(run.status == Status::Unreliable && run.quantities.is_empty());
        assert!(run.messages.last().unwrap().contains("did not meet"), "{:?}", run.messages);
    }
}

#[test]
fn a_boundary_makes_the_run_unreliable() {
    let half_line = Density::starting_at(vec![1.0], |x, gradient| {
        gradient[0] = -1.0;
        if x[0] > 0.0 { -x[0] } else { f64::NEG_INFINITY }
    });
    assert_eq!(
        Estimator::new(&half_line).method(Method::Uld).seed(1).run().unwrap().status,
        Status::Unreliable
    );
}

#[test]
fn intervals_hold_where_the_means_of_the_levels_dwarf_their_spread() {
    // Euler steps inflate every coordinate alike, so |x|² is off by many times its Monte Carlo error.
    let (target, norm) =
        (standard_normal(100), TestFunction::new(["norm2"], |x, values| values[0] = dot(x, x)));
    let estimator = Estimator::new(&target).method(Method::Uld).test_function(&norm).replicas(64);
    let scores = (0..16).map(|seed| {
        let run = estimator.clone().seed(seed).run().unwrap();
        let norm = run.quantity("norm2").unwrap();
        [(norm.mean - 100.0) / norm.se, (norm.sd - 200f64.sqrt()) / norm.sd_se]
    });
    let scores: Vec<f64> = scores.flatten().collect();
    let mean_square = scores.iter().map(|score| score * score).sum::<f64>() / scores.len() as f64;
    assert!((0.3..1.8).contains(&mean_square), "{scores:.1?}");
}
