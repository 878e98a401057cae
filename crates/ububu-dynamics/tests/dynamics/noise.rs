//! The flow and its noise, against the damped oscillator's closed form and quadrature.

use ndarray::arr2;
use ububu_core::{Stream, flat};
use ububu_dynamics::{CoupledLevels, Dynamics, Flow, Phase, Scheme};

use crate::support::Separable;

/// (γ, ω): free, underdamped, critical and overdamped.
const OSCILLATORS: [(f64, f64); 4] = [(1.0, 0.0), (1.2, 1.0), (2.0, 1.0), (7.0, 1.0)];

/// (z, v) at `time` after a unit impulse. Nothing here cancels at short times.
fn impulse(time: f64, friction: f64, frequency: f64) -> [f64; 2] {
    let discriminant = friction * friction / 4.0 - frequency * frequency;
    let rate = discriminant.abs().sqrt();
    let (odd, even) = match discriminant {
        0.0 => (time, 1.0),
        ..0.0 => ((rate * time).sin() / rate, (rate * time).cos()),
        _ => ((rate * time).sinh() / rate, (rate * time).cosh()),
    };
    [odd, even - friction / 2.0 * odd].map(|entry| entry * (-friction * time / 2.0).exp())
}

fn simpson(end: f64, function: impl Fn(f64) -> f64) -> f64 {
    const PANELS: u32 = 8000;
    let width = end / f64::from(PANELS);
    let panel = |left: f64| function(left) + 4.0 * function(left + width / 2.0) + function(left + width);
    (0..PANELS).map(|index| panel(f64::from(index) * width)).sum::<f64>() * width / 6.0
}

fn covariance(time: f64, friction: f64, frequency: f64) -> [[f64; 2]; 2] {
    let response = |time| impulse(time, friction, frequency);
    [0, 1].map(|i| [0, 1].map(|j| 2.0 * friction * simpson(time, |s| response(s)[i] * response(s)[j])))
}

/// The largest error of an entry of the sample covariance, in standard errors.
fn worst_score(noise: &Phase, expected: [[f64; 2]; 2]) -> f64 {
    let samples = [flat(&noise.position), flat(&noise.velocity)];
    let count = samples[0].len() as f64;
    let score = |(i, j): (usize, usize)| {
        let seen = samples[i].iter().zip(samples[j]).map(|(a, b)| a * b).sum::<f64>() / count;
        (seen - expected[i][j]).abs()
            / ((expected[i][i] * expected[j][j] + expected[i][j].powi(2)) / count).sqrt()
    };
    [(0, 0), (0, 1), (1, 1)]
        .map(score)
        .into_iter()
        .fold(0.0, |worst, score| if score < worst { worst } else { score })
}

fn step_size(level: i32) -> f64 {
    1.5 * 0.5f64.powi(level)
}

#[test]
fn the_flow_matches_quadrature_down_to_level_25() {
    for (friction, frequency) in OSCILLATORS {
        for time in (0..=25).map(step_size) {
            let (flow, expected) =
                (Flow::new(time, friction, frequency), covariance(time, friction, frequency));
            let close = |seen: f64, expected: f64| {
                assert!(
                    (seen / expected - 1.0).abs() < 1e-10,
                    "{seen} is not {expected} at t = {time}, γ = {friction}"
                );
            };
            for (i, expected) in expected.into_iter().enumerate() {
                close(flow.transition()[i][1], impulse(time, friction, frequency)[i]);
                close(flow.response()[i], simpson(time, |s| impulse(s, friction, frequency)[i]));
                (0..2).for_each(|j| close(flow.covariance()[i][j], expected[j]));
            }
        }
    }
}

#[test]
fn two_flows_make_one_of_twice_the_time() {
    for (friction, frequency) in OSCILLATORS {
        for time in (1..=25).map(step_size) {
            let flow = Flow::new(time, friction, frequency);
            let (transition, one) = (arr2(&flow.transition()), arr2(&flow.covariance()));
            let merged = transition.dot(&one).dot(&transition.t()) + one;
            let ratio = merged / arr2(&covariance(2.0 * time, friction, frequency));
            assert!(ratio.iter().all(|ratio| (ratio - 1.0).abs() < 1e-10), "{ratio} at t = {time}");
        }
    }
}

#[test]
fn drawn_noise_has_the_right_covariance_down_to_level_25() {
    let (mut stream, mut noise) = (Stream::from_seed(1), Phase::zeros(100, 400));
    for (friction, frequency) in OSCILLATORS {
        for time in (0..=25).map(step_size) {
            Flow::new(time, friction, frequency).draw_noise(&mut stream, &mut noise);
            let score = worst_score(&noise, covariance(time, friction, frequency));
            assert!(score < 4.5, "{score} standard errors at t = {time}, γ = {friction}");
        }
    }
}

#[test]
fn merged_noise_has_the_right_covariance_down_to_level_25() {
    let mut stream = Stream::from_seed(2);
    for scheme in [Scheme::Bub, Scheme::Ubu] {
        for time in (1..=25).map(step_size) {
            // From rest and with no force, a chain's state is its noise.
            let dynamics = Dynamics { scheme, ..Dynamics::harmonic(1.2) };
            let mut levels = CoupledLevels::new(dynamics, time, Phase::zeros(100, 400)).unwrap();
            levels.step(&mut stream, &mut Separable(|z| z), &mut Separable(|z| z)).unwrap();
            let expected = covariance(2.0 * time, 1.2, 1.0);
            let score = worst_score(levels.coarse.phase(), expected);
            assert!(score < 4.5, "{scheme}: {score} standard errors at t = {time}");
            let gap = crate::support::mean_square_gap(&levels.fine, &levels.coarse);
            assert!(
                gap < 1e-24 * expected[0][0],
                "{scheme}: the levels are on different paths at t = {time}"
            );
        }
    }
}

#[test]
fn merely_adding_two_noises_fails_the_same_check() {
    let (flow, mut stream) = (Flow::new(step_size(25), 1.2, 1.0), Stream::from_seed(3));
    let [first, second] = [(); 2].map(|()| {
        let mut noise = Phase::zeros(100, 400);
        flow.draw_noise(&mut stream, &mut noise);
        noise
    });
    let sum =
        Phase { position: first.position + second.position, velocity: first.velocity + second.velocity };
    assert!(worst_score(&sum, covariance(step_size(24), 1.2, 1.0)) > 20.0);
}
