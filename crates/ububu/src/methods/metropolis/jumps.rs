//! How often chains should make an independent proposal in place of a local move.

use ububu_core::{Reference, Result};
use ububu_coupling::Mixture;
use ububu_dynamics::metropolis::States;

use crate::approximation::log_weights;
use crate::warm_up::Tuner;

/// The shares of iterations that may be jumps. Local moves always keep a part, to free a chain from where the
/// proposals are too sparse.
const SHARES: [f64; 5] = [0.3, 0.5, 0.75, 0.9, 0.95];
/// The chance that an iteration of local moves forgets the state. HMC's squares have an autocorrelation of about a half.
const LOCAL_RENEWAL: f64 = 0.5;

/// For each state of the warm-up's sample, the chance that an independent proposal is accepted.
#[derive(Clone, Debug, Default)]
pub(crate) struct Acceptances(pub Vec<f64>);

impl Acceptances {
    pub fn mean(&self) -> f64 {
        self.0.iter().sum::<f64>() / self.0.len().max(1) as f64
    }

    /// The gradients for each effective sample, if this `share` of iterations are jumps and the others take
    /// `local_cost`. A state that is left with chance p counts 2/p − 1 times. The sample misses rare states that no jump leaves, whose share
    /// of the variance is taken to be the square of the rejection rate.
    fn cost(&self, share: f64, local_cost: f64) -> f64 {
        let repeats = |acceptance: &f64| 2.0 / (share * acceptance + (1.0 - share) * LOCAL_RENEWAL) - 1.0;
        let seen = self.0.iter().map(repeats).sum::<f64>() / self.0.len() as f64;
        let unseen = (1.0 - self.mean()).powi(2) * repeats(&0.0);
        (seen + unseen) * (share + (1.0 - share) * local_cost)
    }

    /// The cheapest share.
    pub fn best_share(&self, local_cost: f64) -> f64 {
        let cheaper =
            |a: f64, b: f64| if self.cost(b, local_cost) < self.cost(a, local_cost) { b } else { a };
        SHARES.into_iter().fold(SHARES[0], cheaper)
    }
}

impl Tuner<'_> {
    /// Sets a `sample` of the posterior against fresh proposals.
    pub(crate) fn acceptances(
        &self,
        reference: &Reference,
        mixture: &Mixture,
        sample: &States,
    ) -> Result<Acceptances> {
        let (_, proposed) =
            self.proposals(reference, mixture, self.options.sample_size.min(self.sample_limit()))?;
        let chance = |own: f64| {
            let chances = proposed.iter().map(|weight| (weight - own).min(0.0).exp());
            chances.sum::<f64>() / proposed.len() as f64
        };
        Ok(Acceptances(log_weights(reference, mixture, sample).into_iter().map(chance).collect()))
    }
}
