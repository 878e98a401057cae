//! Independent proposals that are drawn ahead of their turn, so that they can be averaged as well as moved to.
//!
//! Given a state x from the target and N proposals, the mean of f over all N + 1 points, each by its importance weight,
//! has the target's mean of f as its expectation (Tjelmeland, 2004). It wastes no rejected proposal, and lets the
//! proposals crowd a tail whose states then count for little each.

use ububu_core::{Potential, Reference, Result, Stream};
use ububu_dynamics::metropolis::States;

use crate::Mixture;

/// A mean share is rounded at random to one of this many parts. So a point too light to matter is seldom looked at, and
/// none is looked at more than this many times as often as the target would have it.
const RESOLUTION: f64 = 32.0;

/// The next proposals of each pair in a block.
pub(crate) struct Candidates {
    /// One block for each of a pair's proposals, with their log weights.
    pub slots: Vec<(States, Vec<f64>)>,
    /// Whether a pair's proposals have yet to be used.
    pub is_fresh: Vec<bool>,
}

impl Candidates {
    pub fn new(pairs: usize, dim: usize, count: usize) -> Self {
        Self {
            slots: vec![(States::zeros(pairs, dim), vec![0.0; pairs]); count],
            is_fresh: vec![false; pairs],
        }
    }

    /// Draws for those of the `pairs` that have none left.
    pub fn renew(
        &mut self,
        pairs: impl Iterator<Item = usize>,
        (mixture, reference): (&Mixture, &Reference),
        stream: &mut Stream,
        potential: &mut dyn Potential,
    ) -> Result<()> {
        let stale = Vec::from_iter(pairs.filter(|&pair| !std::mem::replace(&mut self.is_fresh[pair], true)));
        for (states, log_weights) in self.slots.iter_mut().filter(|_| !stale.is_empty()) {
            let drawn = States::new(mixture.draw(reference, stale.len(), stream), potential)?;
            for (index, (&pair, weight)) in
                stale.iter().zip(mixture.log_weights(reference, &drawn)).enumerate()
            {
                states.copy_chain(pair, &drawn, index);
                log_weights[pair] = weight;
            }
        }
        Ok(())
    }

    /// Writes the share of a chain whose log weight is `own`, and then that of each of its pair's proposals. They add up
    /// to 1, and the `uniform` number rounds them without bias.
    pub fn shares(&self, pair: usize, own: f64, uniform: f64, shares: &mut [f64]) {
        let logarithms =
            || std::iter::once(own).chain(self.slots.iter().map(|(_, log_weights)| log_weights[pair]));
        let top = logarithms().fold(f64::NEG_INFINITY, f64::max);
        let mut total = 0.0;
        for (sum, logarithm) in shares.iter_mut().zip(logarithms()) {
            // Where no point lies in the support, all count alike.
            total += if logarithm == top { 1.0 } else { (logarithm - top).exp() };
            *sum = total;
        }
        let (parts, mut before) = (RESOLUTION * shares.len() as f64, 0.0);
        for share in shares {
            let rounded = (*share / total * parts + uniform).floor().min(parts);
            (*share, before) = ((rounded - before) / parts, rounded);
        }
    }
}
