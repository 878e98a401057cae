use ndarray::{Array2, Axis, s};
use ububu_core::linalg::map_eigenvalues;
use ububu_core::{Error, Reference, Result, flat, require};
use ububu_dynamics::metropolis::States;

use super::descent::descend;
use super::{Tuner, largest};

/// Without a Hessian, or a word from the model, more coordinates than this are only rescaled.
const MAX_DIFFERENCED: usize = 256;
/// The most coordinates for which the model's Hessian is asked for.
const MAX_HESSIAN: usize = 4096;
/// One round of differences changes a scale by at most this factor.
const MAX_GROWTH: f64 = 30.0;

/// A mode with the Gaussian that fits it.
#[derive(Clone)]
pub(super) struct Mode {
    pub reference: Reference,
    pub energy: f64,
}

impl Mode {
    /// The logarithm of the mass near the mode, up to a constant.
    pub fn log_mass(&self) -> f64 {
        self.reference.log_volume() - self.energy
    }
}

impl Tuner<'_> {
    /// A unit Gaussian at the model's initial point, which must lie in the support.
    pub(super) fn initial_mode(&self) -> Result<Mode> {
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

    /// How many leading coordinates a reference may correlate.
    pub(super) fn dense_limit(&self, has_hessian: bool) -> usize {
        let dim = self.model.dim();
        let default = if dim <= MAX_DIFFERENCED || has_hessian { dim } else { 0 };
        self.model.target.correlated_coordinates().map_or(default, |count| count.min(dim))
    }

    /// Descends to a mode, whitening by the curvature as it goes. `None` if U keeps falling, as it does in
    /// many hierarchical models.
    pub(super) fn laplace(&self, start: &Reference) -> Result<Option<Mode>> {
        let mut reference = start.clone();
        let mut calm_rounds = 0;
        for round in 0..24 {
            let (curved, is_settled) = match self.hessian_reference(reference.mean())? {
                Some(curved) => (curved, true),
                // Wide differences give the curvature at the posterior's own scale, once that is known.
                None => self.differenced_reference(&reference, if round == 0 { 1e-3 } else { 0.5 })?,
            };
            // A large model's Hessian costs as much as hundreds of gradients, so it must go a long way.
            let iterations = if is_settled && !curved.is_factored() { 6 } else { 100 };
            let Some((mode, fall)) = self.descend_from(&curved, iterations)? else { break };
            calm_rounds = if fall < 0.05 { calm_rounds + 1 } else { 0 };
            if calm_rounds >= if is_settled { 1 } else { 4 } {
                return Ok(Some(mode));
            }
            reference = mode.reference;
        }
        Ok(None)
    }

    /// Moves `reference` downhill, and says how far U fell. `None` if its mean overflows.
    pub(super) fn descend_from(
        &self,
        reference: &Reference,
        iterations: usize,
    ) -> Result<Option<(Mode, f64)>> {
        let model = self.model;
        let descent = self.scheduler.inline(|job| {
            let mut potential = model.potential(reference, job);
            let origin = States::new(Array2::zeros((1, reference.dim())), &mut potential)?;
            descend(origin, iterations, |_| false, &mut potential)
        })?;
        let moved = shifted(reference, flat(&descent.end.position));
        Ok(moved.map(|reference| (Mode { reference, energy: descent.end.energy[0] }, descent.fall)))
    }

    fn hessian_reference(&self, point: &[f64]) -> Result<Option<Reference>> {
        if let Some(reference) = self.factored_reference(point)? {
            return Ok(Some(reference));
        }
        let (target, dim) = (self.model.target, point.len());
        let hessian = if dim <= MAX_HESSIAN { target.hessian(point)? } else { None };
        let Some(hessian) = hessian else { return Ok(None) };
        let shape = format!("{} × {}", hessian.nrows(), hessian.ncols());
        require(hessian.dim() == (dim, dim), "the Hessian", &format!("{dim} × {dim}"), shape)?;
        let (precision, dense) = (-hessian, self.dense_limit(true));
        let rest = precision.diag().iter().skip(dense).copied().collect();
        Ok(gaussian(point.to_vec(), precision.slice_move(s![..dense, ..dense]), rest))
    }

    /// Re-whitens by central differences of the gradient, `step` reference sds each way. Also says whether
    /// that left the scales much as they were.
    fn differenced_reference(&self, reference: &Reference, step: f64) -> Result<(Reference, bool)> {
        let (dim, dense) = (reference.dim(), self.dense_limit(false));
        // One direction for each correlated coordinate. Random signs take all the others at once.
        let probes = if dense < dim { 4 } else { 0 };
        let mut directions = self.draw(dense + probes, 1.0).mapv(f64::signum);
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
                (false, false) => &directions.row(i) * (4.0 / step).powi(2),
            });
        }
        // Where U is a straight slope, the slope sets the scale.
        let least = |i: usize| centre[i].powi(2).min(1.0).max(MAX_GROWTH.powi(-2));
        let corner = changes.slice(s![..dense, ..dense]);
        let mut corner = (&corner + &corner.t()) * 0.5;
        corner.diag_mut().indexed_iter_mut().for_each(|(i, entry)| *entry = entry.abs().max(least(i)));
        let size = |i: usize| {
            (changes.slice(s![dense.., i]).mapv(|c| c * c).sum() / probes as f64).sqrt().max(least(i))
        };
        let Some(inner) = gaussian(vec![0.0; dim], corner, (dense..dim).map(size).collect()) else {
            return Ok((reference.clone(), false));
        };
        let change = largest(inner.variances().iter().map(|variance| variance.ln().abs()));
        Ok((reference.compose(&inner)?, step > 0.1 && change < 0.7))
    }
}

/// The Gaussian with this precision matrix on the leading coordinates and these precisions on the rest.
/// Negative curvature counts as positive.
fn gaussian(mean: Vec<f64>, corner: Array2<f64>, rest: Vec<f64>) -> Option<Reference> {
    let scale = |precision: &f64| 1.0 / precision.abs().sqrt();
    let scales = corner.diag().map(scale);
    let outer = &scales * &scales.view().insert_axis(Axis(1));
    let correlations = &corner * &outer;
    let rest: Vec<_> = rest.iter().map(scale).collect();
    if correlations.rows().into_iter().all(|row| row.mapv(f64::abs).sum() < 1.0 + 1e-6) {
        return Reference::diagonal(mean, scales.into_iter().chain(rest).collect()).ok();
    }
    Reference::from_precision(mean.clone(), &corner, rest.clone()).ok().or_else(|| {
        let repaired = map_eigenvalues(&correlations, &|value| value.abs().max(MAX_GROWTH.powi(-2)))?;
        Reference::from_precision(mean, &(repaired / outer), rest).ok()
    })
}

/// `reference` with its mean moved to a whitened position, unless that overflows.
pub(super) fn shifted(reference: &Reference, position: &[f64]) -> Option<Reference> {
    let shift = Reference::diagonal(position.to_vec(), vec![1.0; position.len()]).ok()?;
    let moved = reference.compose(&shift).ok()?;
    moved.mean().iter().all(|mean| mean.abs() < 1e100).then_some(moved)
}
