//! A mixture with one Gaussian, or one map, for each mode, by which chains jump between modes that they cannot walk between.

use ububu_core::{Reference, Result, flat, single};
use ububu_coupling::{Component, Mixture};
use ububu_dynamics::metropolis::States;
use ububu_transport::{Layer, Transport};

use super::ensemble::BLOCK_WIDTH;
use super::{Approximation, Mapped, Mode};
use crate::diagnostics::Diagnosis;
use crate::warm_up::Tuner;

/// The proposals that are spread evenly over the modes, since Laplace's method can be far off on a mass. Convention.
const EVEN_SHARE: f64 = 0.2;
/// The share of the heaviest mode's mass below which a denser mode may be a neck. Fitted, on pairs of Neal's funnels.
pub(super) const LIGHT: f64 = 0.01;
/// A rise in U, for each coordinate, that a Gaussian has three sds out. Fitted on the same.
const FAR_UP: f64 = 4.5;
/// Budget: with more heavy modes than this, only a funnel gets a map.
const MOST_MAPS: usize = 3;

impl Tuner<'_> {
    /// The mixture of each mode's own approximation, and a sample of the whole posterior that the heaviest whitens.
    pub(crate) fn mix(&self, modes: &[Mode]) -> Result<(Mixture, Approximation)> {
        let masses = Vec::from_iter(modes.iter().map(|mode| (mode.log_mass() - modes[0].log_mass()).exp()));
        let heavy = masses.iter().filter(|&&mass| mass > LIGHT).count();
        let (mut mixture, mut is_mild) = (Mixture::default(), true);
        for (mode, mass) in modes.iter().zip(&masses) {
            let share =
                (1.0 - EVEN_SHARE) * mass / masses.iter().sum::<f64>() + EVEN_SHARE / modes.len() as f64;
            let (gaussian, mapped) = match self.approximate_by_draws(mode)? {
                Some(drawn) => (drawn.reference, None),
                None => {
                    is_mild = false;
                    (mode.reference.clone(), self.own_map(mode, modes, heavy <= MOST_MAPS)?)
                }
            };
            // A mode's own Gaussian keeps a part, since some of the chains that fitted its map may have left.
            let kept = if mapped.is_some() { EVEN_SHARE } else { 1.0 };
            mixture.modes.push((kept * share, Component { gaussian, transport: Transport::default() }));
            if let Some(Mapped { transport, approximation, .. }) = mapped {
                let component = Component { gaussian: approximation.reference, transport };
                mixture.modes.push(((1.0 - kept) * share, component));
            }
        }
        let reference = mixture.modes[0].1.gaussian.clone();
        let mixture = if is_mild { mixture } else { self.enriched(&mixture, heavy, &reference)? };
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

    /// A map for a mode that is far from its Gaussian, if one helps and it `is_affordable`. A mode that is dense and looks
    /// light is a funnel's neck. Only a map can weigh that, and none undoes what another mode's map has done to it.
    fn own_map(&self, mode: &Mode, modes: &[Mode], is_affordable: bool) -> Result<Option<Mapped>> {
        let is_light = |own: &Mode, beside: &Mode| own.log_mass() - beside.log_mass() < LIGHT.ln();
        let is_neck = is_light(mode, &modes[0]) && mode.energy < modes[0].energy;
        let others = Vec::from_iter(modes.iter().filter(|&other| !std::ptr::eq(other, mode)));
        // A variational fit sees the mass that Laplace's method misses, unless it slides to another mode.
        let whole = self.best_start(mode, None)?;
        let is_heavy =
            !is_light(&whole, &modes[0]) && self.is_new(whole.reference.mean(), whole.energy, &others)?;
        let is_funnel = is_neck || (is_heavy && is_light(mode, &whole));
        if (is_neck && self.model.transport.is_some()) || (is_funnel && self.is_out_of_reach(mode)?) {
            return Err(Diagnosis::SeparateModes.into());
        } else if !is_funnel && !(is_heavy && is_affordable) {
            return Ok(None);
        }
        if self.may_map()
            && let Some(mapped) = self.transport_from(whole, false)?
        {
            // The chains that fitted it may have left for another mode.
            let centre = mapped.transport.points_at(&single(mapped.approximation.reference.mean()));
            let energy = self.evaluate(&mode.reference, &mode.place_of(flat(&centre)))?.energy[0];
            if self.is_new(flat(&centre), energy, &others)? {
                return Ok(Some(mapped));
            }
        }
        if is_funnel { Err(Diagnosis::SeparateModes.into()) } else { Ok(None) }
    }

    /// Whether most draws from a mode's Gaussian lie far up its walls, as down the neck of a funnel. No chain would then
    /// start in it, and the others would meet without a sign of what they lack.
    fn is_out_of_reach(&self, mode: &Mode) -> Result<bool> {
        let energies = self.evaluate(&mode.reference, &self.draw("walls", BLOCK_WIDTH, 1.0))?.energy;
        let walls = mode.energy + FAR_UP * self.model.dim() as f64..f64::INFINITY;
        Ok(2 * energies.iter().filter(|energy| walls.contains(energy)).count() > energies.len())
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
