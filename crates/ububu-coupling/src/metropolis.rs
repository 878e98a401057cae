use ububu_core::ndarray::Array2;
use ububu_core::{Potential, Reference, Result, Stream, flat_mut, row};
use ububu_dynamics::metropolis::{Leapfrog, Move, Proposal, States, Trajectory};

use crate::couplings::{reflection_maximal, synchronous};
use crate::{Mixture, Pace, Side};

/// A block of coupled Metropolis-adjusted chains.
///
/// The two chains of a pair share their trajectory and the uniform number that accepts it. In an HMC move they
/// also share their momentum, which draws them together. In a MALA or random-walk move their proposals have
/// the reflection-maximal coupling, so they can meet. In a [jump](Self::jump) they share the proposal itself.
pub struct MetropolisPairs {
    states: States,
    met: Vec<bool>,
    leapfrog: Leapfrog,
    trajectories: Vec<(usize, Trajectory)>,
    momenta: Array2<f64>,
    uniforms: Vec<f64>,
    gap: Vec<f64>,
    /// The pairs whose two proposals are one point.
    meeting: Vec<usize>,
}

impl MetropolisPairs {
    /// Pairs that start at `states`, in which each leader's row is followed by its follower's.
    pub fn new(states: States) -> Self {
        let (chains, dim) = states.position.dim();
        Self {
            states,
            met: vec![false; chains / 2],
            leapfrog: Leapfrog::new(chains, dim),
            trajectories: Vec::with_capacity(chains),
            momenta: Array2::zeros((chains, dim)),
            uniforms: vec![0.0; chains],
            gap: vec![0.0; dim],
            meeting: Vec::with_capacity(chains / 2),
        }
    }

    /// Where a chain is, and ∇U there. A follower stops once it has met its leader.
    pub fn state(&self, pair: usize, side: Side) -> (&[f64], &[f64]) {
        let chain = 2 * pair + usize::from(side == Side::Follower);
        (row(&self.states.position, chain), row(&self.states.gradient, chain))
    }

    /// U where a chain is.
    pub fn energy(&self, pair: usize, side: Side) -> f64 {
        self.states.energy[2 * pair + usize::from(side == Side::Follower)]
    }

    /// Whether a pair has met.
    pub fn have_met(&self, pair: usize) -> bool {
        self.met[pair]
    }

    /// Makes one move of independent Metropolis for each pair at its pace. A pair takes one evaluation, and meets as
    /// soon as both its chains accept.
    pub fn jump(
        &mut self,
        (mixture, reference): (&Mixture, &Reference),
        paces: &[Pace],
        stream: &mut Stream,
        potential: &mut dyn Potential,
    ) -> Result<()> {
        let moving = Vec::from_iter((0..paces.len()).filter(|&pair| paces[pair] != Pace::Resting));
        let proposals = States::new(mixture.draw(reference, moving.len(), stream), potential)?;
        let proposed = mixture.log_densities(reference, &proposals.position);
        let present = mixture.log_densities(reference, &self.states.position);
        for (index, pair) in moving.into_iter().enumerate() {
            let (weight, bar) = (-proposals.energy[index] - proposed[index], stream.uniform().ln());
            let is_coupled = paces[pair] == Pace::Together && !self.met[pair];
            let mut accepted = 0;
            for chain in 2 * pair..=2 * pair + usize::from(is_coupled) {
                // A chain outside the support takes any proposal.
                let energy = self.states.energy[chain];
                if energy == f64::INFINITY || bar < weight + energy + present[chain] {
                    self.states.copy_chain(chain, &proposals, index);
                    accepted += 1;
                }
            }
            self.met[pair] |= accepted == 2;
        }
        Ok(())
    }

    /// Makes one move of each pair at its pace.
    pub fn step(
        &mut self,
        kind: &Move,
        paces: &[Pace],
        stream: &mut Stream,
        potential: &mut dyn Potential,
    ) -> Result<()> {
        let States { position, gradient, .. } = &self.states;
        let dim = self.gap.len();
        self.trajectories.clear();
        self.meeting.clear();
        let momenta = flat_mut(&mut self.momenta).chunks_exact_mut(2 * dim);
        for (pair, (momenta, &pace)) in
            momenta.zip(paces).enumerate().filter(|(_, (_, pace))| **pace != Pace::Resting)
        {
            let (leader, follower) = (2 * pair, 2 * pair + 1);
            let (noise, partner) = momenta.split_at_mut(dim);
            let trajectory = kind.draw(stream);
            stream.fill_normal(noise);
            self.uniforms[leader..=follower].fill(stream.uniform());
            self.trajectories.push((leader, trajectory));
            if pace == Pace::Alone || self.met[pair] {
                continue;
            }
            self.trajectories.push((follower, trajectory));
            if kind.proposal == Proposal::Hamiltonian {
                synchronous(noise, partner);
                continue;
            }
            let means = |chain| {
                row(position, chain)
                    .iter()
                    .zip(row(gradient, chain))
                    .map(|(&z, &g)| trajectory.first_mean(z, g))
            };
            for (gap, (a, b)) in self.gap.iter_mut().zip(means(leader).zip(means(follower))) {
                *gap = (a - b) / trajectory.step_size;
            }
            if reflection_maximal(noise, &self.gap, stream.uniform(), partner) {
                self.meeting.push(pair);
            }
        }
        self.leapfrog.propose(&self.states, &self.trajectories, &self.momenta, potential)?;
        self.leapfrog.accept(&mut self.states, &self.uniforms);
        for &pair in &self.meeting {
            self.met[pair] = [2 * pair, 2 * pair + 1]
                .iter()
                .all(|&chain| self.leapfrog.accepts(chain, self.uniforms[chain]));
        }
        Ok(())
    }
}
