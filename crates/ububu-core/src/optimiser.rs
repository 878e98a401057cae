//! Descent to a local minimum of U, by L-BFGS (Nocedal and Wright, *Numerical Optimization*, chapters 3 and 7).
//!
//! It is written here because the published crates take one point at a time and cannot back off from a point
//! outside the support. Here many descents share each block of gradients.

use std::collections::VecDeque;

use ndarray::{Array2, ArrayRef2, s};

use crate::simd::{add_scaled, dot};
use crate::{Potential, Result, row, row_mut};

/// The pairs of step and change in gradient that are kept. Nocedal and Wright suggest 3 to 20.
const MEMORY: usize = 10;
/// Wolfe's constants for a sufficient fall, and for a slope that has eased, as Nocedal and Wright give them.
const WOLFE: (f64, f64) = (1e-4, 0.9);
/// A descent has converged when it forecasts a fall of less than this. In whitened units the minimum is then
/// about a hundredth of an sd away.
const LEAST_FALL: f64 = 1e-4;
/// The most by which one trial of a line search differs from the last.
const MOST_CHANGE: f64 = 20.0;

/// Why a descent ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    /// The gradient vanished.
    Converged,
    /// No lower point lay along a direction that the gradient calls downhill, as at a kink or a boundary.
    Stalled,
    /// It reached a point that the caller knows.
    Known,
    /// It ran out of evaluations.
    Exhausted,
}

/// Where a descent ended.
#[derive(Clone, Debug)]
pub struct Descent {
    /// The lowest point found.
    pub position: Vec<f64>,
    /// U there.
    pub energy: f64,
    /// How far U fell.
    pub fall: f64,
    /// Why it went no further.
    pub end: End,
}

/// Descends from each row of `starts`, with at most this many `evaluations` for each. A descent ends early at
/// a position and energy that `is_known`.
///
/// It works best in whitened coordinates. A start outside the support is [`Stalled`](End::Stalled) at once.
pub fn descend(
    starts: &ArrayRef2<f64>,
    evaluations: usize,
    is_known: impl Fn(&[f64], f64) -> bool,
    potential: &mut dyn Potential,
) -> Result<Vec<Descent>> {
    let mut trials = starts.as_standard_layout().into_owned();
    let mut gradients = Array2::zeros(trials.dim());
    let mut energies = vec![0.0; trials.nrows()];
    potential.evaluate(&trials, &mut gradients, Some(&mut energies))?;
    let point = |trials: &Array2<f64>, gradients: &Array2<f64>, energy: f64, lane: usize| Point {
        position: row(trials, lane).to_vec(),
        gradient: row(gradients, lane).to_vec(),
        energy,
    };
    let mut searches = Vec::new();
    for (lane, &energy) in energies.iter().enumerate() {
        searches.push(Search::new(point(&trials, &gradients, energy, lane), &is_known));
    }
    for _ in 1..evaluations {
        let mut active: Vec<_> = searches.iter_mut().filter(|search| search.end.is_none()).collect();
        let width = active.len();
        if width == 0 {
            break;
        }
        for (lane, search) in active.iter().enumerate() {
            search.write_trial(row_mut(&mut trials, lane));
        }
        potential.evaluate(
            &trials.slice(s![..width, ..]),
            &mut gradients.slice_mut(s![..width, ..]),
            Some(&mut energies[..width]),
        )?;
        for (lane, search) in active.iter_mut().enumerate() {
            search.observe(point(&trials, &gradients, energies[lane], lane), &is_known);
        }
    }
    Ok(searches.into_iter().map(Search::finish).collect())
}

struct Point {
    position: Vec<f64>,
    gradient: Vec<f64>,
    energy: f64,
}

/// A step, and the change that it made to the gradient.
struct Secant {
    step: Vec<f64>,
    change: Vec<f64>,
}

/// One descent, in the middle of a line search.
struct Search {
    first_energy: f64,
    here: Point,
    /// The newest is first.
    memory: VecDeque<Secant>,
    direction: Vec<f64>,
    /// The derivative of U along the direction.
    slope: f64,
    /// The multiple of the direction to try next.
    length: f64,
    has_shrunk: bool,
    /// The lowest acceptable point of this line so far.
    best: Option<Point>,
    end: Option<End>,
}

impl Search {
    fn new(here: Point, is_known: &impl Fn(&[f64], f64) -> bool) -> Self {
        let mut search = Self {
            first_energy: here.energy,
            here,
            memory: VecDeque::new(),
            direction: Vec::new(),
            slope: 0.0,
            length: 1.0,
            has_shrunk: false,
            best: None,
            end: None,
        };
        search.begin_line(is_known);
        search
    }

    fn begin_line(&mut self, is_known: &impl Fn(&[f64], f64) -> bool) {
        let Point { position, gradient, energy } = &self.here;
        self.direction = direction(gradient, &self.memory);
        self.slope = dot(&self.direction, gradient);
        (self.length, self.has_shrunk) = (1.0, false);
        // The memory can understate the fall, so no single coordinate may promise more either.
        let is_flat = -self.slope < LEAST_FALL && steepest(gradient).powi(2) < 4.0 * LEAST_FALL;
        self.end = if !energy.is_finite() {
            Some(End::Stalled)
        } else if is_known(position, *energy) {
            Some(End::Known)
        } else {
            is_flat.then_some(End::Converged)
        };
    }

    fn write_trial(&self, trial: &mut [f64]) {
        trial.copy_from_slice(&self.here.position);
        add_scaled(trial, self.length, &self.direction);
    }

    fn observe(&mut self, trial: Point, is_known: &impl Fn(&[f64], f64) -> bool) {
        let (rise, promised) = (trial.energy - self.here.energy, self.length * self.slope);
        if rise < WOLFE.0 * promised && rise < 0.0 {
            let is_steep = dot(&self.direction, &trial.gradient) < WOLFE.1 * self.slope;
            self.best = Some(trial);
            if is_steep && !self.has_shrunk {
                self.length *= MOST_CHANGE.sqrt();
                return;
            }
        }
        if let Some(next) = self.best.take() {
            self.move_to(next);
            self.begin_line(is_known);
        } else if -promised > LEAST_FALL * LEAST_FALL {
            // The lowest point of the parabola through what is known.
            let fraction = 0.5 * promised / (promised - rise);
            self.length *= fraction.clamp(1.0 / MOST_CHANGE, 0.5);
            self.has_shrunk = true;
        } else {
            self.end = Some(End::Stalled);
        }
    }

    fn move_to(&mut self, next: Point) {
        let difference = |a: &[f64], b: &[f64]| Vec::from_iter(a.iter().zip(b).map(|(a, b)| a - b));
        let step = difference(&next.position, &self.here.position);
        let change = difference(&next.gradient, &self.here.gradient);
        if dot(&step, &change) > 0.0 {
            self.memory.push_front(Secant { step, change });
            self.memory.truncate(MEMORY);
        }
        self.here = next;
    }

    fn finish(self) -> Descent {
        let Point { position, energy, .. } = self.best.unwrap_or(self.here);
        Descent {
            position,
            energy,
            fall: self.first_energy - energy,
            end: self.end.unwrap_or(End::Exhausted),
        }
    }
}

fn steepest(gradient: &[f64]) -> f64 {
    gradient.iter().fold(0.0, |most, entry| entry.abs().max(most))
}

/// The two-loop recursion.
fn direction(gradient: &[f64], memory: &VecDeque<Secant>) -> Vec<f64> {
    let mut direction: Vec<_> = gradient.iter().map(|entry| -entry).collect();
    let mut factors = Vec::new();
    for Secant { step, change } in memory {
        let factor = dot(step, &direction) / dot(step, change);
        add_scaled(&mut direction, -factor, change);
        factors.push(factor);
    }
    let scale = match memory.front() {
        Some(Secant { step, change }) => dot(step, change) / dot(change, change),
        // With nothing known of the curvature, do not leap.
        None => (MOST_CHANGE / steepest(&direction)).min(1.0),
    };
    direction.iter_mut().for_each(|entry| *entry *= scale);
    for (Secant { step, change }, factor) in memory.iter().zip(factors).rev() {
        let correction = factor - dot(change, &direction) / dot(step, change);
        add_scaled(&mut direction, correction, step);
    }
    direction
}
