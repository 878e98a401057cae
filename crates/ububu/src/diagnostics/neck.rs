//! Mass where Metropolis chains stick, as in the neck of a funnel.
//!
//! Chains seldom enter such a place, so no sample shows it. But the density is high there, and an
//! optimiser finds it.

use ububu_core::simd::dot;
use ububu_core::{Potential, Result, Stream, row};
use ububu_dynamics::metropolis::{MetropolisChains, Move, States};

use crate::Metropolis;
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
        let states = self.evaluate(reference, &reference.whiten(&points))?;

        let log_total = reference.log_volume() - central_energy(&warm_up.sample);
        let weight = |draw: usize| {
            let z = row(&draws, draw);
            (mode.reference.log_volume() + 0.5 * dot(z, z) - states.energy[draw] - log_total).min(0.0).exp()
        };
        let mut stream = self.stream("neck moves");
        let stuck = self.scheduler.inline(|job| {
            unmoved(
                &states,
                moves.iter().cycle().take(MOVES),
                0,
                &mut stream,
                &mut model.potential(reference, job),
            )
        })?;
        Ok(stuck.into_iter().fold(0.0, |sum, draw| sum + weight(draw)) / draws.nrows() as f64)
    }

    /// Fails unless chains from the stickiest of many starts meet typical ones within the `kernel`'s patience. A start
    /// that moves at once is in no neck, so most of them cost a gradient or two.
    pub(crate) fn require_stickiest_to_meet(&self, warm_up: &WarmUp, kernel: &Metropolis) -> Result<()> {
        /// Budget: the starts that are screened together, and the pairs that they leave.
        const BATCH: (usize, usize) = (512, 4);
        let WarmUp { reference, sample, .. } = warm_up;
        let (model, count) = (self.model, BATCH.0.min(self.sample_limit()));
        let streams = (0..self.options.funnel_starts / BATCH.0).map(|_| self.stream("funnel"));
        self.scheduler.map(streams, |mut stream, job| {
            let mut potential = model.potential(reference, job).rough(kernel.uses_rough_gradient);
            let starts = warm_up.wide_starts(model, kernel, count, &mut stream, &mut potential)?;
            // The last move is the cheapest.
            let moves = kernel.moves.last().into_iter().cycle().take(4 * MOVES);
            let mut stuck = unmoved(&starts, moves, BATCH.1, &mut stream, &mut potential)?;
            stuck.truncate(BATCH.1);

            let mut states = starts.select(&Vec::from_iter(stuck.iter().flat_map(|&start| [start; 2])));
            (0..stuck.len())
                .for_each(|pair| states.copy_chain(2 * pair, sample, stream.index(sample.energy.len())));
            warm_up.meeting_times(kernel, states, &mut stream, &mut potential)
        })?;
        Ok(())
    }
}

/// The `states` that reject all these `moves`. It stops once only the `fewest` are left.
fn unmoved<'a>(
    states: &States,
    moves: impl Iterator<Item = &'a Move>,
    fewest: usize,
    stream: &mut Stream,
    potential: &mut dyn Potential,
) -> Result<Vec<usize>> {
    let mut stuck = Vec::from_iter(0..states.energy.len());
    for kind in moves {
        let mut chains = MetropolisChains::new(states.select(&stuck));
        chains.step(|stream| kind.draw(stream), stream, potential)?;
        let has_stayed = |&(chain, state): &(usize, &usize)| {
            row(&chains.states.position, chain) == row(&states.position, *state)
        };
        let (stayed, moved): (Vec<_>, Vec<_>) = stuck.iter().enumerate().partition(has_stayed);
        let is_last = stayed.len() <= fewest;
        let count = stayed.len().max(fewest);
        stuck = stayed.into_iter().chain(moved).take(count).map(|(_, &state)| state).collect();
        if is_last {
            break;
        }
    }
    Ok(stuck)
}
