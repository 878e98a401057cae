use ububu_core::ndarray::Array2;
use ububu_core::{Potential, Reference, Result, Stream, flat_mut, row, row_mut};
use ububu_dynamics::metropolis::{Leapfrog, Move, Proposal, States, Trajectory};

use crate::candidates::Candidates;
use crate::couplings::{reflection_maximal, synchronous};
use crate::{Mixture, Pace, Side};

/// A block of coupled Metropolis-adjusted chains.
///
/// The two chains of a pair share their trajectory and the uniform number that accepts it. Over several steps they
/// also share their momentum, which draws them together. Proposals of one step have
/// the reflection-maximal coupling, so the chains can meet. In a [jump](Self::jump) they share the proposal itself.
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
    candidates: Candidates,
    /// The log weights of the states, if no chain has moved since they were weighed.
    log_weights: Option<Vec<f64>>,
}

impl MetropolisPairs {
    /// Pairs that start at `states`, in which each leader's row is followed by its follower's.
    pub fn new(states: States) -> Self {
        Self::with_proposals(states, 1)
    }

    /// The same, with this many proposals in each [jump](Self::jump).
    pub fn with_proposals(states: States, proposals: usize) -> Self {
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
            candidates: Candidates::new(chains / 2, dim, proposals),
            log_weights: None,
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

    /// Draws the proposals of these pairs' next jump, and returns the shares of each of the `chains` and then of its
    /// pair's proposals in a mean over them all. That mean's expectation is the target's if the chain's is.
    pub fn weigh(
        &mut self,
        chains: impl Iterator<Item = (usize, Side)> + Clone,
        source: (&Mixture, &Reference),
        stream: &mut Stream,
        potential: &mut dyn Potential,
    ) -> Result<Array2<f64>> {
        self.candidates.renew(chains.clone().map(|(pair, _)| pair), source, stream, potential)?;
        let present = self.log_weights.insert(source.0.log_weights(source.1, &self.states));
        let uniforms = Vec::from_iter(self.met.iter().map(|_| stream.uniform()));
        let mut shares = Array2::zeros((chains.clone().count(), 1 + self.candidates.slots.len()));
        for (index, (pair, side)) in chains.enumerate() {
            let own = present[2 * pair + usize::from(side == Side::Follower)];
            self.candidates.shares(pair, own, uniforms[pair], row_mut(&mut shares, index));
        }
        Ok(shares)
    }

    /// One of the proposals that [`weigh`](Self::weigh) drew, and ∇U there.
    pub fn proposal(&self, pair: usize, slot: usize) -> (&[f64], &[f64]) {
        let (states, _) = &self.candidates.slots[slot];
        (row(&states.position, pair), row(&states.gradient, pair))
    }

    /// Makes a move of independent Metropolis to each proposal in turn, for each pair at its pace. A pair takes one
    /// evaluation for each, and meets as soon as both its chains accept.
    pub fn jump(
        &mut self,
        source: (&Mixture, &Reference),
        paces: &[Pace],
        stream: &mut Stream,
        potential: &mut dyn Potential,
    ) -> Result<()> {
        let moving = (0..paces.len()).filter(|&pair| paces[pair] != Pace::Resting);
        self.candidates.renew(moving.clone(), source, stream, potential)?;
        let mut present =
            self.log_weights.take().unwrap_or_else(|| source.0.log_weights(source.1, &self.states));
        for pair in moving {
            self.candidates.is_fresh[pair] = false;
            for (proposals, log_weights) in &self.candidates.slots {
                let is_coupled = paces[pair] == Pace::Together && !self.met[pair];
                let (weight, bar, mut accepted) = (log_weights[pair], stream.uniform().ln(), 0);
                for (chain, own) in
                    (2 * pair..).zip(&mut present[2 * pair..=2 * pair + usize::from(is_coupled)])
                {
                    // A chain outside the support takes any proposal.
                    if *own == f64::NEG_INFINITY || bar < weight - *own {
                        self.states.copy_chain(chain, proposals, pair);
                        (*own, accepted) = (weight, accepted + 1);
                    }
                }
                self.met[pair] |= accepted == 2;
            }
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
        self.log_weights = None;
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
            if trajectory.steps > 1 {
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
        if kind.proposal == Proposal::Hamiltonian {
            self.leapfrog.retry(&mut self.states, &self.momenta, &self.uniforms, potential)?;
        }
        for &pair in &self.meeting {
            self.met[pair] = [2 * pair, 2 * pair + 1]
                .iter()
                .all(|&chain| self.leapfrog.accepts(chain, self.uniforms[chain]));
        }
        Ok(())
    }
}
