use std::collections::VecDeque;

use ndarray::Array2;
use ububu_core::simd::{add_scaled, dot};
use ububu_core::{Potential, Result, flat};
use ububu_dynamics::metropolis::States;

use super::largest;

/// Where a descent ended.
pub(super) struct Descent {
    /// A block of one point.
    pub end: States,
    /// How far U fell.
    pub fall: f64,
    /// Whether it stopped because it could get no lower, and not for lack of iterations.
    pub finished: bool,
}

/// Lowers U by L-BFGS, backing off where it is not finite. It ends early where `is_known` says so.
pub(super) fn descend(
    start: States,
    iterations: usize,
    is_known: impl Fn(&[f64]) -> bool,
    potential: &mut dyn Potential,
) -> Result<Descent> {
    const MEMORY: usize = 10;
    let first_energy = start.energy[0];
    let mut here = start;
    // Recent steps, each with the change that it made to the gradient.
    let mut memory: VecDeque<(Array2<f64>, Array2<f64>)> = VecDeque::new();
    let mut finished = false;
    for _ in 0..iterations {
        let direction = direction(&here.gradient, &memory);
        let slope = dot(flat(&direction), flat(&here.gradient));
        let is_flat = -slope < 1e-4 && largest(here.gradient.iter().map(|g| g.abs())) < 0.02;
        let next = if is_flat || is_known(flat(&here.position)) {
            None
        } else {
            search(&here, &direction, slope, potential)?
        };
        let Some(next) = next else {
            finished = true;
            break;
        };
        let (step, change) = (&next.position - &here.position, &next.gradient - &here.gradient);
        if dot(flat(&step), flat(&change)) > 0.0 {
            memory.push_front((step, change));
            memory.truncate(MEMORY);
        }
        here = next;
    }
    Ok(Descent { fall: first_energy - here.energy[0], end: here, finished })
}

/// The two-loop recursion.
fn direction(gradient: &Array2<f64>, memory: &VecDeque<(Array2<f64>, Array2<f64>)>) -> Array2<f64> {
    let mut direction = -gradient;
    let entries = ububu_core::flat_mut(&mut direction);
    let pairs = || memory.iter().map(|(step, change)| (flat(step), flat(change)));
    let mut factors = Vec::new();
    for (step, change) in pairs() {
        let factor = dot(step, entries) / dot(step, change);
        add_scaled(entries, -factor, change);
        factors.push(factor);
    }
    let scale = match pairs().next() {
        Some((step, change)) => dot(step, change) / dot(change, change),
        // With nothing known of the curvature, do not leap.
        None => (30.0 / largest(entries.iter().map(|entry| entry.abs()))).min(1.0),
    };
    entries.iter_mut().for_each(|entry| *entry *= scale);
    for ((step, change), factor) in pairs().zip(factors).rev() {
        add_scaled(entries, factor - dot(change, entries) / dot(step, change), step);
    }
    direction
}

/// A point along `direction` that is clearly lower and, if one is found, where the slope has eased.
fn search(
    from: &States,
    direction: &Array2<f64>,
    slope: f64,
    potential: &mut dyn Potential,
) -> Result<Option<States>> {
    let (mut length, mut best, mut has_shrunk) = (1.0, None, false);
    for _ in 0..20 {
        let trial = States::new(&from.position + &(direction * length), potential)?;
        let rise = trial.energy[0] - from.energy[0];
        if rise < 1e-4 * length * slope && rise < 0.0 {
            let is_steep = dot(flat(direction), flat(&trial.gradient)) < 0.9 * slope;
            best = Some(trial);
            if has_shrunk || !is_steep {
                break;
            }
            length *= 4.0;
        } else if best.is_some() || -length * slope < 1e-6 {
            break;
        } else {
            // The lowest point of the parabola through what is known, within limits.
            length *= (0.5 * length * slope / (length * slope - rise)).clamp(0.05, 0.5);
            has_shrunk = true;
        }
    }
    Ok(best)
}
