//! Mass where Metropolis chains stick, as in the neck of a funnel.
//!
//! Chains seldom enter such a place, so no sample shows it. But the density is high there, and an
//! optimiser finds it.

use ndarray::Axis;
use ububu_core::simd::dot;
use ububu_core::{Result, row};
use ububu_dynamics::metropolis::{MetropolisChains, Move, States};

use crate::approximation::central_energy;
use crate::warm_up::{Tuner, WarmUp};

/// A chain that accepts 85% of its moves stays put for this many of them less than once in a million.
const MOVES: usize = 8;

impl Tuner<'_> {
    /// The share of the posterior where these `moves` stick, by importance sampling from the
    /// Gaussian at the mode.
    pub(crate) fn stuck_mass(&self, warm_up: &WarmUp, moves: &[Move]) -> Result<f64> {
        let Some(mode) = &warm_up.mode else { return Ok(0.0) };
        let (model, reference) = (self.model, &warm_up.reference);
        let draws = self.draw("neck", self.options.sample_size.min(self.sample_limit()), 1.0);
        let points = mode.reference.points_at(&draws);
        let mut states = self.evaluate(reference, &reference.whiten(&points))?;

        let log_total = reference.log_volume() - central_energy(&warm_up.sample);
        let weight = |(draw, energy): (usize, &f64)| {
            let z = row(&draws, draw);
            (mode.reference.log_volume() + 0.5 * dot(z, z) - energy - log_total).min(0.0).exp()
                / draws.nrows() as f64
        };
        let mut weights = Vec::from_iter(states.energy.iter().enumerate().map(weight));

        let mut stream = self.stream("neck moves");
        self.scheduler.inline(|job| {
            let mut potential = model.potential(reference, job);
            for kind in moves.iter().cycle().take(MOVES) {
                let mut chains = MetropolisChains::new(states.clone());
                chains.step(|stream| kind.draw(stream), &mut stream, &mut potential)?;
                let is_stuck =
                    |&chain: &usize| row(&chains.states.position, chain) == row(&states.position, chain);
                let stuck = Vec::from_iter((0..weights.len()).filter(is_stuck));
                weights = stuck.iter().map(|&chain| weights[chain]).collect();
                if stuck.is_empty() {
                    break;
                }
                let select = |rows: &ndarray::Array2<f64>| {
                    rows.select(Axis(0), &stuck).as_standard_layout().into_owned()
                };
                states = States {
                    position: select(&states.position),
                    gradient: select(&states.gradient),
                    energy: stuck.iter().map(|&chain| states.energy[chain]).collect(),
                };
            }
            Ok(weights.iter().fold(0.0, |sum, weight| sum + weight))
        })
    }
}
