//! Each scheme's strong order, and the order of its stationary bias on a Gaussian.

use ndarray::{Array2, arr2};
use ububu_core::Stream;
use ububu_dynamics::{Chains, CoupledLevels, Dynamics, Flow, Integrator, Phase, Scheme};

use crate::support::{Separable, bumpy, fitted_order, linear_map, mean_square_gap};

const FRICTION: f64 = 1.3;
const CURVATURE: f64 = 2.0;

/// Every scheme with ω = 0, and those that allow it tamed and with ω = 1.
fn all_dynamics() -> impl Iterator<Item = Dynamics> {
    let harmonic = Scheme::ALL.into_iter().filter(|scheme| scheme.allows_frequency());
    (Scheme::ALL.into_iter().map(|scheme| Dynamics::plain(scheme, FRICTION)))
        .chain(harmonic.map(|scheme| Dynamics { scheme, ..Dynamics::harmonic(FRICTION) }))
}

/// The root mean square error at time 2 with steps of 2^−`level`, against UBU on a much finer grid.
fn path_error(dynamics: Dynamics, level: i32) -> f64 {
    let (step_size, mut stream) = (0.5f64.powi(level), Stream::from_seed(1));
    let integrator = Integrator::new(dynamics, step_size).unwrap();
    let fine = Integrator::new(Dynamics { scheme: Scheme::Ubu, taming: None, ..dynamics }, step_size / 16.0)
        .unwrap();
    let merge = Flow::new(step_size / 32.0, FRICTION, dynamics.frequency);
    let mut chains = Chains::new(Phase::random(8, 64, 1.0, &mut stream));
    let (mut truth, mut fine_noise) = (chains.clone(), fine.noise_buffer(8, 64));
    for _ in 0..2 << level {
        let mut noise = integrator.noise_buffer(8, 64);
        let per_part = 16 / noise.len();
        for substep in 0..16 {
            fine.draw_noise(&mut stream, &mut fine_noise);
            fine.step(&mut truth, &fine_noise, &mut Separable(bumpy)).unwrap();
            fine_noise.iter().for_each(|part| merge.advance(&mut noise[substep / per_part], part));
        }
        integrator.step(&mut chains, &noise, &mut Separable(bumpy)).unwrap();
    }
    mean_square_gap(&chains, &truth).sqrt()
}

#[test]
fn each_scheme_has_the_strong_order_that_it_declares() {
    for dynamics in all_dynamics() {
        let order = fitted_order(&[4, 5, 6, 7].map(|level| path_error(dynamics, level)));
        assert!(
            (order - f64::from(dynamics.scheme.strong_order())).abs() < 0.12,
            "{dynamics:?} has order {order}"
        );
    }
}

#[test]
fn coupled_levels_approach_each_other_at_the_strong_order() {
    for dynamics in all_dynamics() {
        let order = fitted_order(&[5, 6, 7, 8].map(|level| {
            let mut stream = Stream::from_seed(2);
            let start = Phase::random(8, 64, 1.0, &mut stream);
            let mut levels = CoupledLevels::new(dynamics, 0.5f64.powi(level), start).unwrap();
            for _ in 0..1 << level {
                levels.step(&mut stream, &mut Separable(bumpy), &mut Separable(bumpy)).unwrap();
            }
            mean_square_gap(&levels.fine, &levels.coarse).sqrt()
        }));
        assert!(
            (order - f64::from(dynamics.scheme.strong_order())).abs() < 0.12,
            "{dynamics:?} has order {order}"
        );
    }
}

/// The exact stationary covariance of (z, v) on a Gaussian, from the linear map that the code applies.
fn stationary(dynamics: Dynamics, step_size: f64, curvature: f64) -> Array2<f64> {
    let integrator = Integrator::new(dynamics, step_size).unwrap();
    let parts = integrator.noise_buffer(1, 1).len();
    let noise = arr2(&Flow::new(step_size / parts as f64, FRICTION, dynamics.frequency).covariance());
    let mut covariance = Array2::zeros((2, 2));
    for map in (1..=parts).map(|part| linear_map(&integrator, curvature, part)) {
        covariance += &map.dot(&noise).dot(&map.t());
    }
    let mut transition = linear_map(&integrator, curvature, 0);
    for _ in 0..30 {
        covariance = transition.dot(&covariance).dot(&transition.t()) + &covariance;
        transition = transition.dot(&transition);
    }
    covariance
}

#[test]
fn stationary_bias_is_of_first_order_for_the_euler_schemes_and_second_for_the_rest() {
    let truth = arr2(&[[1.0 / CURVATURE, 0.0], [0.0, 1.0]]);
    for dynamics in all_dynamics() {
        let bias = |level| (stationary(dynamics, 0.5f64.powi(level), CURVATURE) - &truth).pow2().sum().sqrt();
        let order = fitted_order(&[5, 6, 7, 8].map(bias));
        let euler = matches!(dynamics.scheme, Scheme::EulerMaruyama | Scheme::StochasticEuler);
        assert!((order - if euler { 1.0 } else { 2.0 }).abs() < 0.05, "{dynamics:?} has order {order}");
    }
}

#[test]
fn stationary_variances_match_their_closed_forms() {
    let step_size = 0.5;
    let leapfrog = 1.0 - step_size * step_size * CURVATURE / 4.0;
    for (scheme, inflation) in [
        (Scheme::Baoab, 1.0),
        (Scheme::Obabo, 1.0 / leapfrog),
        (Scheme::Bbk, 1.0 / leapfrog),
        (Scheme::Oabao, leapfrog),
    ] {
        let variance = stationary(Dynamics::plain(scheme, FRICTION), step_size, CURVATURE)[(0, 0)];
        assert!((variance * CURVATURE - inflation).abs() < 1e-12, "{scheme} has variance {variance}");
    }
    let harmonic = stationary(Dynamics::harmonic(FRICTION), 2.0, 1.0) - Array2::<f64>::eye(2);
    assert!(harmonic.iter().all(|bias| bias.abs() < 1e-12), "{harmonic}");
}

#[test]
fn every_scheme_takes_one_gradient_a_step() {
    for dynamics in all_dynamics() {
        let (integrator, calls) = (Integrator::new(dynamics, 0.1).unwrap(), std::cell::Cell::new(0));
        let mut counted = Separable(|z| {
            calls.set(calls.get() + 1);
            z
        });
        let mut chains = Chains::new(Phase::zeros(1, 1));
        (0..50).for_each(|_| {
            integrator.step(&mut chains, &integrator.noise_buffer(1, 1), &mut counted).unwrap()
        });
        assert!((50..=51).contains(&calls.get()), "{dynamics:?} took {}", calls.get());
    }
}

#[test]
fn taming_holds_a_chain_on_a_steep_wall() {
    let reach = |taming| {
        let integrator = Integrator::new(Dynamics { taming, ..Dynamics::harmonic(FRICTION) }, 1.0).unwrap();
        let mut chains = Chains::new(Phase { position: arr2(&[[10.0]]), velocity: arr2(&[[0.0]]) });
        for _ in 0..4 {
            integrator
                .step(&mut chains, &integrator.noise_buffer(1, 1), &mut Separable(|z| z * z * z))
                .unwrap();
        }
        chains.phase().position[(0, 0)].abs()
    };
    assert!(reach(Some(4.0)) < 10.0 && reach(None) > 1e10);
}

#[test]
fn names_round_trip_and_bad_settings_are_named() {
    Scheme::ALL
        .into_iter()
        .for_each(|scheme| assert_eq!(scheme.to_string().parse::<Scheme>().unwrap(), scheme));
    assert!("aboba".parse::<Scheme>().unwrap_err().to_string().contains("baoab"));
    let error =
        Integrator::new(Dynamics { scheme: Scheme::Baoab, ..Dynamics::harmonic(1.0) }, 0.1).unwrap_err();
    assert_eq!(error.to_string(), "frequency must be zero for the baoab integrator, but it is 1");
}
