//! The chains from whose states a map is fitted. They need only reach the posterior, so they may cheat to get there.

use ndarray::Array2;
use ububu_core::{Reference, Result, Stream, flat_mut};
use ububu_dynamics::metropolis::States;

use crate::approximation::ensemble::{BLOCK_WIDTH, BLOCKS, Group};
use crate::warm_up::{Tuner, joined, smallest};

/// Budget: the leapfrog steps of one iteration. Where more are needed, a better fit is the cheaper remedy.
const MOST_STEPS: u32 = 8;

impl Tuner<'_> {
    /// Runs the chains, and returns their later states.
    pub(super) fn round(
        &self,
        reference: &Reference,
        groups: &mut [Group],
        iterations: usize,
    ) -> Result<States> {
        let model = self.model;
        let kept = (iterations * 3 / 4).min(self.sample_limit() / (BLOCKS * BLOCK_WIDTH));
        let blocks = self.scheduler.map(groups, |group, job| {
            let mut potential = model.potential(reference, job);
            let mut states = States::new(group.positions.clone(), &mut potential)?;
            let mut draws = Array2::zeros(group.positions.dim());
            group.stream.fill_normal(flat_mut(&mut draws));
            rescue(&mut states, &States::new(draws, &mut potential)?, &mut group.stream);
            group.run(states, iterations, kept, MOST_STEPS, &mut potential)
        })?;
        Ok(joined(&blocks))
    }
}

/// Moves each chain that lies far above the rest to a lower one's place, or to a lower one of the fresh `draws`.
fn rescue(states: &mut States, draws: &States, stream: &mut Stream) {
    let pool = joined(&[states.clone(), draws.clone()]);
    // A Gaussian's energy has the variance d/2. This is ten of its sds, and room for a long tail.
    let ceiling = smallest(pool.energy.iter().copied()) + 10.0 + (50.0 * pool.position.ncols() as f64).sqrt();
    let low = Vec::from_iter((0..pool.energy.len()).filter(|&state| pool.energy[state] < ceiling));
    for chain in (0..states.energy.len()).filter(|&chain| pool.energy[chain] >= ceiling && !low.is_empty()) {
        states.copy_chain(chain, &pool, low[stream.index(low.len())]);
    }
}
