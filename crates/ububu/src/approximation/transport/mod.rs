//! Short rounds of chains, with a transport map fitted after each.
//!
//! A map is judged by the round that follows it, so on states that it was not fitted to.

mod chains;
mod course;
mod fitter;

use std::collections::HashSet;

use ububu_core::{Reference, Result};
use ububu_transport::fit::Sample;
use ububu_transport::{Conditional, Local, Transport};

use self::course::{Course, Next, Showing};
use self::fitter::{Fitter, misfit};
use super::ensemble::{BLOCK_WIDTH, BLOCKS, mean_move};
use super::{Approximation, Mode, central_energy, score_residual};
use crate::Method;
use crate::diagnostics::Diagnostics;
use crate::warm_up::Tuner;

/// What an effective sample costs under a perfect map, in gradients' time.
const LEAST_COST: f64 = 2.5;

/// A map that makes the posterior clearly more Gaussian.
#[derive(Clone)]
pub(crate) struct Mapped {
    pub transport: Transport,
    /// In the map's coordinates.
    pub approximation: Approximation,
    /// The best Gaussian in the target's own.
    pub plain: Reference,
}

impl Mapped {
    fn misfit(&self, sample: &Sample) -> f64 {
        misfit(&sample.pulled_back(&self.transport), &self.approximation.reference)
    }

    pub fn describe(&self, tuner: &Tuner<'_>, diagnostics: &mut Diagnostics) {
        let Transport { marginals, locals, conditional } = &self.transport;
        let hubs = conditional.iter().flat_map(Conditional::hubs);
        diagnostics.transport_hubs = hubs.map(|hub| tuner.model.target.name(hub)).collect();
        diagnostics.standardised_coordinates = conditional.as_ref().map_or(0, Conditional::moved);
        diagnostics.straightened_coordinates =
            HashSet::<_>::from_iter(locals.iter().flat_map(Local::moved)).len();
        diagnostics.reshaped_coordinates = marginals.splines.len();
    }
}

impl Tuner<'_> {
    /// `None` if no map helps.
    pub(crate) fn fit_transport(&self, initial: &Mode, mode: Option<&Mode>) -> Result<Option<Mapped>> {
        if !self.may_map() {
            return Ok(None);
        }
        self.scheduler.observer().phase("fitting a transport map");
        self.transport_from(self.best_start(initial, mode)?, true)
    }

    /// Inexact gradients need the model's own coordinates, and `uld` is there to be compared as it was published.
    pub(super) fn may_map(&self) -> bool {
        let is_plain = matches!(self.requested, Method::UbubuSvrg | Method::UbubuApprox | Method::Uld);
        !(is_plain || self.settings.fixes_reference() || self.settings.without_transport)
    }

    /// A map from chains that begin at `start`. One that `is_whole` serves the whole posterior, and is worth refining.
    pub(super) fn transport_from(&self, start: Mode, is_whole: bool) -> Result<Option<Mapped>> {
        let start = [start];
        let mut fitter = Fitter::new(self, &start[0].reference);
        let start_group = |_| self.start_group(&fitter.reference, &start, "transport chains");
        let mut groups = (0..BLOCKS).map(start_group).collect::<Result<Vec<_>>>()?;
        let (mut course, mut best, mut earlier) = (Course::default(), None::<Mapped>, None::<Sample>);
        loop {
            let (Fitter { transport, reference, plain, .. }, iterations) = (&fitter, course.iterations());
            let states =
                self.with_transport(transport, |tuner| tuner.round(reference, &mut groups, iterations))?;
            let mut sample = fitter.sample_at(&states.position)?;
            if sample.points.nrows() < BLOCKS * BLOCK_WIDTH {
                return Ok(best);
            }
            let misfits = Sample { points: states.position.clone(), scores: -&states.gradient }.misfits();
            let settled = self.refit(&states, reference, true).filter(|refit| self.is_small(refit));
            let showing = Showing {
                misfit: (!transport.is_identity()).then(|| misfits.iter().sum()),
                plain_misfit: fitter.plain_misfit(&sample),
                best_misfit: best.as_ref().map(|best| best.misfit(&sample)),
                is_settled: settled.is_some(),
            };
            let (reference, states) = match settled {
                Some(refit) => (reference.compose(&refit.inner)?, refit.whiten(states)),
                None => (reference.clone(), states),
            };
            let approximation =
                Approximation { reference, sample: states, chains: mean_move(&groups), spreading: 0.0 };
            let latest = Mapped { transport: transport.clone(), approximation, plain: plain.clone() };
            if course.keeps(&showing) {
                best = Some(latest.clone());
            }

            let before = earlier.replace(sample.clone());
            let saving = || if is_whole { self.saving(best.as_ref().unwrap_or(&latest)) } else { Ok(0.0) };
            match course.next(showing, saving)? {
                Next::Stop => return Ok(best),
                Next::Repeat => continue,
                Next::Unsettled if transport.locals.is_empty() => {
                    return self.with_long_chains(latest).map(Some);
                }
                // Local layers that such chains have shaped make false modes beyond where they went.
                Next::Unsettled => fitter.most_locals = 0,
                Next::Fit { is_pooled } => {
                    if let Some(before) = before.filter(|_| is_pooled) {
                        sample = Sample::joined(&[&before, &sample]);
                    }
                }
            }
            let points = Vec::from_iter(groups.iter().map(|group| fitter.points_at(&group.positions)));
            fitter.refit(&sample, showing.is_settled, showing.plain_misfit)?;
            for (group, points) in groups.iter_mut().zip(points) {
                group.positions = fitter.positions_of(&points);
                group.kind.step_size = group.kind.step_size.max(0.25 * self.first_move().step_size);
            }
        }
    }

    /// The gradients that a perfect map would save the run, beside this one.
    fn saving(&self, Mapped { transport, approximation, .. }: &Mapped) -> Result<f64> {
        // Control variates then take out most of the variance, with UBUBU or with independent proposals.
        if score_residual(&approximation.sample) < self.options.far_from_gaussian {
            return Ok(0.0);
        }
        let cost = self.with_transport(transport, |tuner| tuner.cost_of_draw(approximation))?;
        Ok((cost - LEAST_COST) / self.precision().powi(2))
    }

    /// The same map, with the approximation of chains whose trajectories are as long as they need.
    fn with_long_chains(&self, mapped: Mapped) -> Result<Mapped> {
        let Approximation { reference, sample, .. } = mapped.approximation;
        let stand_in = [Mode { energy: central_energy(&sample), reference }];
        let approximation =
            self.with_transport(&mapped.transport, |tuner| tuner.approximate_by_chains(&stand_in))?;
        Ok(Mapped { approximation, ..mapped })
    }
}
