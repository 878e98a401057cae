//! The Gaussian for a given Hessian, in whichever form is cheapest to apply.

use ndarray::{Array2, Axis};
use ububu_core::linalg::map_eigenvalues;
use ububu_core::{Reference, Result, memory, require};

use crate::warm_up::Tuner;

/// Budget: the most multiplications in one factorisation, which is a dense one of 16,384 coordinates.
const MOST_WORK: f64 = 1.5e12;
/// An eigendecomposition costs about as much as this many Cholesky factors.
const EIGEN_COST: f64 = 150.0;

/// Whether a dense factor can be made. It takes the Hessian, the factor and the one before, with as much to spare.
pub(super) fn dense_fits(dim: usize) -> bool {
    let bytes = 32.0 * (dim as f64).powi(2);
    (dim as f64).powi(3) / 3.0 <= MOST_WORK && (bytes < memory::MODEST || bytes < memory::limit())
}

impl Tuner<'_> {
    /// The Laplace fit at `point` from the model's own Hessian. `None` if it has none that can be factored, or says
    /// that only its leading coordinates need one.
    pub(super) fn model_reference(&self, point: &[f64]) -> Result<Option<Reference>> {
        let (target, dim) = (self.model.target, point.len());
        if target.correlated_coordinates().is_some_and(|count| count < dim) {
            return Ok(None);
        }
        let require_square = |(rows, columns)| {
            let (rule, shape) = (format!("{dim} × {dim}"), format!("{rows} × {columns}"));
            require((rows, columns) == (dim, dim), "the Hessian", &rule, shape)
        };
        self.scheduler.inline(|job| {
            if let Some(hessian) = target.sparse_hessian(point)? {
                require_square(hessian.shape())?;
                require(hessian.is_symmetric(), "the sparse Hessian", "symmetric", "not")?;
                job.spend(0)?;
                if let Ok(reference) = Reference::from_sparse_precision(point.to_vec(), &-hessian) {
                    return Ok(Some(reference));
                }
            }
            let hessian = if dense_fits(dim) { target.hessian(point)? } else { None };
            let Some(hessian) = hessian else { return Ok(None) };
            require_square(hessian.dim())?;
            job.spend(0)?;
            Ok(self.full_gaussian(point.to_vec(), -hessian))
        })
    }

    /// The Gaussian with this dense precision. Half a matrix is quicker to apply once that is most of a step's cost.
    pub(super) fn full_gaussian(&self, mean: Vec<f64>, precision: Array2<f64>) -> Option<Reference> {
        let dim = mean.len() as f64;
        if dim < self.options.dense_parity {
            return self.dense_gaussian(mean, precision, Vec::new());
        }
        let spare = (EIGEN_COST * dim.powi(3) / 3.0 <= MOST_WORK).then(|| precision.clone());
        let triangular = Reference::from_large_precision(mean.clone(), precision).ok();
        triangular.or_else(|| self.dense_gaussian(mean, spare?, Vec::new()))
    }

    /// The Gaussian with this precision matrix on the leading coordinates and these precisions on the rest.
    /// Negative curvature counts as positive.
    pub(super) fn dense_gaussian(
        &self,
        mean: Vec<f64>,
        block: Array2<f64>,
        rest: Vec<f64>,
    ) -> Option<Reference> {
        let scale = |precision: &f64| 1.0 / precision.abs().sqrt();
        let scales = block.diag().map(scale);
        let outer = &scales * &scales.view().insert_axis(Axis(1));
        let correlations = &block * &outer;
        let rest: Vec<_> = rest.iter().map(scale).collect();
        let rounding = self.options.narrow_step.powi(2);
        if correlations.rows().into_iter().all(|row| row.abs().sum() < 1.0 + rounding) {
            return Reference::diagonal(mean, scales.into_iter().chain(rest).collect()).ok();
        }
        Reference::from_precision(mean.clone(), &block, rest.clone()).ok().or_else(|| {
            let least = self.options.most_growth.powi(-2);
            let repaired = map_eigenvalues(&correlations, &|value| value.abs().max(least))?;
            Reference::from_precision(mean, &(repaired / outer), rest).ok()
        })
    }
}
