//! The Gaussian that whitens a posterior.
//!
//! An optimiser gives a first one at each mode, by Laplace's method. Draws from it then correct it where the
//! posterior is nearly Gaussian, and chains do where it is not. Chains reach the target only through
//! [`Model::potential`](crate::model::Model::potential), which is where any further change of variables belongs.

mod correlations;
pub(crate) mod ensemble;
mod hessian;
mod laplace;
mod low_rank;
mod modes;
mod refit;
mod scan;

pub(crate) use laplace::Mode;
pub(crate) use refit::{leading_directions, score_residual};
use ububu_core::{Reference, Result, require};
use ububu_dynamics::metropolis::States;

use crate::warm_up::{Tuner, smallest};

/// A reference, with a rough sample of the posterior that it whitens.
pub(crate) struct Approximation {
    pub reference: Reference,
    pub sample: States,
    /// Whether the sample comes from chains, and not from the reference itself.
    pub is_from_chains: bool,
    /// How fast the logarithm of an sd grew in the chains' last rounds, if they never settled.
    pub spreading: f64,
}

/// The energy at the centre of a Gaussian with this sample's mean energy. With the reference's volume it gives the
/// whole mass, as a mode's energy does.
pub(crate) fn central_energy(sample: &States) -> f64 {
    let inside = Vec::from_iter(sample.energy.iter().copied().filter(|energy| energy.is_finite()));
    inside.iter().sum::<f64>() / inside.len() as f64 - 0.5 * sample.position.ncols() as f64
}

impl Tuner<'_> {
    /// Draws from the first mode's Gaussian cost one gradient each, and do for a posterior that is close to it. Any
    /// other needs chains.
    pub(crate) fn approximate(&self, modes: &[Mode]) -> Result<Approximation> {
        let (dim, options) = (self.model.dim(), self.options);
        let first = match (&self.settings.reference, self.settings.unwhitened) {
            (Some(given), _) => given.clone(),
            (None, true) => Reference::diagonal(modes[0].reference.mean().to_vec(), vec![1.0; dim])?,
            (None, false) => modes[0].reference.clone(),
        };
        require(first.dim() == dim, "the reference's dimension", &dim.to_string(), first.dim())?;
        // A dense refit wants twice its dimension from each half of the sample.
        let count = (4 * first.dense_dim()).clamp(options.sample_size, 8 * options.sample_size);
        let count = count.next_multiple_of(options.sample_size / 2).min(self.sample_limit());
        let draws = |reference: &Reference| self.evaluate(reference, &self.draw("sample", count, 1.0));

        let mut reference = first.clone();
        let mut sample = draws(&reference)?;
        // A smaller residual is not worth a second sample, and from a larger one the draws say little.
        let worthwhile = 0.5 * options.nearly_gaussian..4.0 * options.far_from_gaussian;
        for _ in 0..2 {
            let before = score_residual(&sample);
            if self.settings.fixes_reference() || !worthwhile.contains(&before) {
                break;
            }
            let Some(refit) = self.refit(&sample, &reference, true) else { break };
            reference = reference.compose(&refit.inner)?;
            sample = draws(&reference)?;
            if score_residual(&sample) > 0.5 * before {
                break;
            }
        }
        if modes.len() == 1 && score_residual(&sample) < options.mild_residual() {
            return Ok(Approximation { reference, sample, is_from_chains: false, spreading: 0.0 });
        }
        self.ensemble(first, modes)
    }

    /// Where to approximate again from, once the last reference has been `stretched`. A descent that did not know
    /// of a slow direction may have stopped far along it.
    pub(crate) fn restart_from(&self, stretched: Reference, last: &Approximation) -> Result<Mode> {
        let descended = match last.is_from_chains {
            true => None,
            false => self.descend_from(&stretched, self.options.descent_gradients)?,
        };
        let energy = smallest(last.sample.energy.iter().copied());
        Ok(descended.map_or(Mode { reference: stretched, energy }, |(mode, _)| mode))
    }
}
