//! A mixture with one Gaussian for each mode, by which chains jump between modes that they cannot walk between.

use ububu_core::{Reference, Result};
use ububu_coupling::Mixture;
use ububu_dynamics::metropolis::States;

use super::{Approximation, Mode};
use crate::warm_up::Tuner;

/// The proposals that are spread evenly over the modes, since Laplace's method can be far off on a mass. Convention.
const EVEN_SHARE: f64 = 0.2;

impl Tuner<'_> {
    /// The mixture of each mode's own approximation, and a sample of the whole posterior that the heaviest whitens.
    pub(crate) fn mix(&self, modes: &[Mode]) -> Result<(Mixture, Approximation)> {
        let masses = Vec::from_iter(modes.iter().map(|mode| (mode.log_mass() - modes[0].log_mass()).exp()));
        let mut mixture = Mixture::default();
        for (mode, mass) in modes.iter().zip(&masses) {
            let share =
                (1.0 - EVEN_SHARE) * mass / masses.iter().sum::<f64>() + EVEN_SHARE / modes.len() as f64;
            // Chains might leave for another mode, so only draws may correct a mode's Gaussian.
            let drawn = self.approximate_by_draws(mode)?;
            mixture
                .modes
                .push((share, drawn.map_or_else(|| mode.reference.clone(), |drawn| drawn.reference)));
        }
        let reference = mixture.modes[0].1.clone();
        // One chain of independent Metropolis.
        let count = (4 * self.options.sample_size).min(self.sample_limit());
        let (proposals, weights) = self.proposals(&reference, &mixture, count)?;
        let (mut sample, mut stream) = (proposals.clone(), self.stream("mixture"));
        let mut held = weights.iter().position(|weight| weight.is_finite()).unwrap_or(0);
        for (next, weight) in weights.iter().enumerate() {
            held = if stream.uniform() < (weight - weights[held]).exp() { next } else { held };
            sample.copy_chain(next, &proposals, held);
        }
        Ok((mixture, Approximation { reference, sample, chains: Some(self.first_move()), spreading: 0.0 }))
    }

    /// Draws from a mixture, with their log weights.
    pub(crate) fn proposals(
        &self,
        reference: &Reference,
        mixture: &Mixture,
        count: usize,
    ) -> Result<(States, Vec<f64>)> {
        let states =
            self.evaluate(reference, &mixture.draw(reference, count, &mut self.stream("proposals")))?;
        let weights = mixture.log_weights(reference, &states);
        Ok((states, weights))
    }
}
