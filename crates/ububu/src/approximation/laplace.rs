//! Laplace's approximation: a mode, and the Gaussian with the curvature there.

use ndarray::{Array2, Axis, concatenate, s};
use ububu_core::optimiser::{Descent, End, descend};
use ububu_core::{Error, Reference, Result, flat, require, single};
use ububu_dynamics::metropolis::States;

use super::low_rank::STRIDE;
use super::modes::RIDGE;
use crate::warm_up::{Check, Tuner, largest};

/// Budget: how often one search for a mode may pay for all the correlations.
const MOST_CORRELATINGS: usize = 3;

/// A mode with the Gaussian that fits it.
#[derive(Clone)]
pub(crate) struct Mode {
    pub reference: Reference,
    pub energy: f64,
}

impl Mode {
    /// The logarithm of the mass near the mode, up to a constant.
    pub fn log_mass(&self) -> f64 {
        self.reference.log_volume() - self.energy
    }

    /// Where a point lies, in this mode's sds.
    pub fn place_of(&self, point: &[f64]) -> Array2<f64> {
        self.reference.whiten(&single(point))
    }
}

impl Tuner<'_> {
    /// A unit Gaussian at the model's initial point, which must lie in the support.
    pub(crate) fn initial_mode(&self) -> Result<Mode> {
        let (target, dim) = (self.model.target, self.model.dim());
        let point = target.initial_point();
        require(point.len() == dim, "the length of the initial point", &dim.to_string(), point.len())?;
        point.iter().try_for_each(|x| require(x.is_finite(), "the initial point", "finite", x))?;
        let mut gradient = vec![0.0; dim];
        let value =
            self.scheduler.inline(|job| job.spend(1).and(Ok(target.log_density(&point, &mut gradient)?)))?;
        let fault = match gradient.iter().position(|entry| !entry.is_finite()) {
            _ if !value.is_finite() => format!("the log density is {value}"),
            Some(i) => format!("the gradient for `{}` is {}", target.name(i), gradient[i]),
            None => {
                return Ok(Mode { reference: Reference::diagonal(point, vec![1.0; dim])?, energy: -value });
            }
        };
        let shown = format!("{:?}{}", &point[..dim.min(6)], if dim > 6 { " …" } else { "" });
        Err(Error::Input(format!(
            "{fault} at the initial point {shown}; start from a point where it is finite"
        )))
    }

    /// How many leading coordinates are differenced one by one in every round: those that the model names, or
    /// all, where that costs no more than finding out whether they are correlated.
    pub(super) fn leading_coordinates(&self) -> usize {
        let dim = self.model.dim();
        let cost_of_looking = 2 * STRIDE + self.options.probes * 8;
        let unprompted = if dim <= cost_of_looking { dim } else { 0 };
        self.model.target.correlated_coordinates().map_or(unprompted, |count| count.min(dim))
    }

    /// The mode below the `initial` point. From a point of symmetry, such as that of a mixture whose components are all
    /// alike, a descent ends on a saddle. So a second one starts a little way off.
    pub(crate) fn first_mode(&self, initial: &Mode) -> Result<Option<Mode>> {
        /// In sds of each coordinate.
        const ASIDE: f64 = 0.25;
        let Some(mode) = self.laplace(&initial.reference)? else { return Ok(None) };
        if !self.model.target.is_log_concave()
            && !self.model.has_fitted_coordinates()
            && let Some(aside) = shifted(&mode.reference, flat(&self.draw("saddle", 1, ASIDE)))
            && let Some((lower, _)) = self.descend_from(&aside, self.options.descent_gradients)?
            && lower.energy < mode.energy - RIDGE
        {
            return Ok(self.laplace(&lower.reference)?.or(Some(mode)));
        }
        Ok(Some(mode))
    }

    /// Descends to a mode, whitening by the curvature as it goes. `None` if U keeps falling, as it does in
    /// many hierarchical models.
    pub(crate) fn laplace(&self, start: &Reference) -> Result<Option<Mode>> {
        let options = self.options;
        let may_correlate =
            self.leading_coordinates() < self.model.dim() && options.runs(Check::Correlations);
        let mut correlatings_left = if may_correlate { MOST_CORRELATINGS } else { 0 };
        let (mut reference, mut calm_rounds, mut failed_rounds) = (start.clone(), 0, 0);
        for round in 0..options.laplace_rounds {
            let (curved, is_settled) = match self.model_reference(reference.mean())? {
                Some(curved) => {
                    correlatings_left = 0;
                    (curved, true)
                }
                // Wide differences give the curvature at the posterior's own scale, once that is known.
                None if round == 0 => self.differenced_reference(&reference, options.narrow_step)?,
                None => self.differenced_reference(&reference, options.wide_step)?,
            };
            // A few steps use up what a dense Hessian knows. A large model's costs as much as hundreds of
            // gradients, so it must go a long way.
            let is_cheap = is_settled && !curved.is_factored() && correlatings_left == 0;
            let gradients = if is_cheap { options.descent_gradients / 16 } else { options.descent_gradients };
            let Some((mode, descent)) = self.descend_from(&curved, gradients)? else { break };
            calm_rounds = if descent.fall < options.calm_fall { calm_rounds + 1 } else { 0 };
            failed_rounds += usize::from(descent.end == End::Exhausted);
            // At a kink or a boundary the scales never settle.
            let is_reached = calm_rounds >= if is_settled { 1 } else { 4 };
            // Unknown correlations are also what makes a descent crawl.
            if correlatings_left > 0 && (is_reached || failed_rounds > 1) {
                (correlatings_left, failed_rounds) = (correlatings_left - 1, 0);
                if let Some(correlated) = self.correlate(&mode.reference)? {
                    let Some((lower, descent)) = self.descend_from(&correlated, gradients)? else { break };
                    if is_reached && descent.fall < options.calm_fall {
                        return Ok(Some(lower));
                    }
                    (reference, calm_rounds) = (lower.reference, 0);
                    continue;
                }
            }
            if is_reached {
                return Ok(Some(mode));
            }
            reference = mode.reference;
        }
        Ok(None)
    }

    /// Moves `reference` downhill. `None` if its mean overflows, or the density there is lost in rounding.
    pub(super) fn descend_from(
        &self,
        reference: &Reference,
        gradients: usize,
    ) -> Result<Option<(Mode, Descent)>> {
        let (model, origin) = (self.model, Array2::zeros((1, reference.dim())));
        let mut descents = self
            .scheduler
            .inline(|job| descend(&origin, gradients, |_, _| false, &mut model.potential(reference, job)))?;
        let descent = descents.remove(0);
        Ok(match shifted(reference, &descent.position) {
            Some(reference) if !self.is_lost_in_rounding(reference.mean())? => {
                Some((Mode { reference, energy: descent.energy }, descent))
            }
            _ => None,
        })
    }

    /// Whether the density changes when a point's last few digits do, as it does far down a funnel.
    fn is_lost_in_rounding(&self, point: &[f64]) -> Result<bool> {
        if !self.options.runs(Check::Belief) {
            return Ok(false);
        }
        let (target, point) = (self.model.written_target, single(point));
        let point = self.model.as_written(&point);
        let nudges = self.draw("last digits", 1, f64::EPSILON / self.options.narrow_step) + 1.0;
        let points =
            concatenate![Axis(0), point.view(), nudges * point.view()].as_standard_layout().into_owned();
        let (mut gradients, mut values) = (Array2::zeros(points.dim()), [0.0; 2]);
        self.scheduler.inline(|job| {
            job.spend(2)?;
            target.log_density_block(&points, &mut gradients, Some(&mut values), &mut Vec::new())?;
            job.count_faults(values.iter().filter(|value| !value.is_finite()).count() as u64);
            Ok(())
        })?;
        // A mode may lie on the edge of the support. On the way down from far away, the density itself is huge.
        let change = (values[1] - values[0]).abs();
        Ok(change.is_finite() && change > self.options.narrow_step.max(1e-9 * values[0].abs()))
    }

    /// Re-whitens by central differences of the gradient, `step` reference sds each way. Also says whether
    /// that left the scales much as they were.
    pub(super) fn differenced_reference(
        &self,
        reference: &Reference,
        step: f64,
    ) -> Result<(Reference, bool)> {
        let (dim, dense, options) = (reference.dim(), self.leading_coordinates(), self.options);
        // One direction for each leading coordinate. Random signs take all the others at once.
        let probes = if dense < dim { options.probes } else { 0 };
        let mut directions = self.draw("curvature", dense + probes, 1.0).mapv(f64::signum);
        directions.slice_mut(s![..dense, ..]).fill(0.0);
        directions.slice_mut(s![.., ..dense]).fill(0.0);
        directions.diag_mut().slice_mut(s![..dense]).fill(1.0);
        let count = directions.nrows();
        let mut points = Array2::zeros((2 * count + 1, dim));
        points.slice_mut(s![..count, ..]).scaled_add(step, &directions);
        points.slice_mut(s![count..2 * count, ..]).scaled_add(-step, &directions);
        let States { gradient, energy, .. } = self.evaluate(reference, &points)?;

        let centre = gradient.row(2 * count);
        let mut changes = Array2::zeros((count, dim));
        for (i, mut change) in changes.axis_iter_mut(Axis(0)).enumerate() {
            change.assign(&match (energy[i].is_finite(), energy[count + i].is_finite()) {
                (true, true) => (&gradient.row(i) - &gradient.row(count + i)) / (2.0 * step),
                (true, false) => (&gradient.row(i) - &centre) / step,
                (false, true) => (&centre - &gradient.row(count + i)) / step,
                // The support is narrower than the step, so take a quarter of that as the sd.
                (false, false) => &directions.row(i) * (4.0 / step).powi(2),
            });
        }
        // Where U is a straight slope, the slope sets the scale.
        let least = |i: usize| centre[i].powi(2).min(1.0).max(options.most_growth.powi(-2));
        let block = changes.slice(s![..dense, ..dense]);
        let mut block = (&block + &block.t()) * 0.5;
        block.diag_mut().indexed_iter_mut().for_each(|(i, entry)| *entry = entry.abs().max(least(i)));
        let size = |i: usize| {
            let column = changes.slice(s![dense.., i]);
            (column.dot(&column) / probes as f64).sqrt().max(least(i))
        };
        let Some(inner) = self.dense_gaussian(vec![0.0; dim], block, (dense..dim).map(size).collect()) else {
            return Ok((reference.clone(), false));
        };
        let change = largest(inner.variances().iter().map(|variance| variance.ln().abs()));
        Ok((reference.compose(&inner)?, step == options.wide_step && change < options.settled))
    }
}

/// `reference` with its mean moved to a whitened position, unless that is so far out that squares would overflow.
pub(super) fn shifted(reference: &Reference, position: &[f64]) -> Option<Reference> {
    let mean = reference.points_at(&single(position));
    let is_in_range = mean.iter().all(|mean| mean.abs() < 1e100);
    reference.centred_at(flat(&mean).to_vec()).ok().filter(|_| is_in_range)
}
