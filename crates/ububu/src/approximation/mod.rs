//! The Gaussian that whitens a posterior.
//!
//! An optimiser gives a first one at each mode, by Laplace's method. Draws from it then correct it where the
//! posterior is nearly Gaussian. Where it is not, chains do, and fit a transport map to make it so.

mod correlations;
pub(crate) mod ensemble;
mod hessian;
mod laplace;
mod low_rank;
mod mixture;
mod modes;
mod population;
mod refit;
mod rivals;
mod scan;
mod start;
mod tails;
mod transport;
mod valleys;

pub(crate) use laplace::Mode;
pub(crate) use modes::Leads;
pub(crate) use refit::{leading_directions, score_residual, score_residuals};
pub(crate) use rivals::Rivals;
pub(crate) use tails::crowded_tails;
pub(crate) use transport::Mapped;
use ububu_core::{Reference, Result, require};
use ububu_dynamics::metropolis::{Move, States};
pub(crate) use valleys::{Valley, across};

use crate::warm_up::{Tuner, smallest};

/// A reference, with a rough sample of the posterior that it whitens.
#[derive(Clone)]
pub(crate) struct Approximation {
    pub reference: Reference,
    pub sample: States,
    /// The move of the chains that the sample comes from. `None` if it comes from the reference itself.
    pub chains: Option<Move>,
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
    /// The reference that the settings fix, or else the mode's.
    fn first_reference(&self, mode: &Mode) -> Result<Reference> {
        let dim = self.model.dim();
        let first = match (&self.settings.reference, self.settings.unwhitened) {
            (Some(given), _) => given.clone(),
            (None, true) => Reference::diagonal(mode.reference.mean().to_vec(), vec![1.0; dim])?,
            (None, false) => mode.reference.clone(),
        };
        require(first.dim() == dim, "the reference's dimension", &dim.to_string(), first.dim())?;
        self.widen_blocks_for(&first)?;
        Ok(first)
    }

    /// Draws will do for a posterior that is close to its one mode's Gaussian. Any other needs chains.
    pub(crate) fn approximate(&self, modes: &[Mode]) -> Result<Approximation> {
        match modes {
            [only] if let Some(drawn) = self.approximate_by_draws(only)? => Ok(drawn),
            _ => self.approximate_by_chains(modes),
        }
    }

    pub(crate) fn approximate_by_chains(&self, modes: &[Mode]) -> Result<Approximation> {
        self.ensemble(self.first_reference(&modes[0])?, modes)
    }

    /// Draws from a mode's Gaussian cost one gradient each. `None` if the posterior is too far from it.
    pub(crate) fn approximate_by_draws(&self, mode: &Mode) -> Result<Option<Approximation>> {
        let (first, options) = (self.first_reference(mode)?, self.options);
        // A dense refit wants twice its dimension from each half of the sample.
        let count = (4 * first.dense_dim()).clamp(options.sample_size, 8 * options.sample_size);
        let count = count.next_multiple_of(options.sample_size / 2).min(self.sample_limit());
        let draws = |reference: &Reference| self.evaluate(reference, &self.draw("sample", count, 1.0));

        let mut reference = first;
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
        let is_mild = score_residual(&sample) < options.mild_residual();
        Ok(is_mild.then_some(Approximation { reference, sample, chains: None, spreading: 0.0 }))
    }

    /// Where to approximate again from, once the last reference has been `stretched`. A descent that did not know
    /// of a slow direction may have stopped far along it.
    pub(crate) fn restart_from(&self, stretched: Reference, last: &Approximation) -> Result<Mode> {
        let descended = match last.chains {
            Some(_) => None,
            None => self.descend_from(&stretched, self.options.descent_gradients)?,
        };
        let energy = smallest(last.sample.energy.iter().copied());
        Ok(descended.map_or(Mode { reference: stretched, energy }, |(mode, _)| mode))
    }
}
