//! References from the Hessians of large models.

use ububu_core::{Reference, Result, memory, require};

use super::Tuner;

/// A model with more coordinates than this is large.
pub(super) const LARGE: usize = 2048;
/// The most coordinates for a dense reference, whose Hessian then takes 2 GiB.
const MAX_DENSE: usize = 16_384;

impl Tuner<'_> {
    /// The Laplace fit at `point` from the model's sparse Hessian, or from a large dense one. `None` if there
    /// is no such Hessian, or it is indefinite, or its factor is too costly: a cheaper reference must then do.
    pub(super) fn factored_reference(&self, point: &[f64]) -> Result<Option<Reference>> {
        let (target, dim, observer) = (self.model.target, point.len(), self.scheduler.observer());
        if target.correlated_coordinates().is_some_and(|count| count < dim) {
            return Ok(None);
        }
        let require_square = |(rows, columns)| {
            let (rule, shape) = (format!("{dim} × {dim}"), format!("{rows} × {columns}"));
            require((rows, columns) == (dim, dim), "the Hessian", &rule, shape)
        };
        // The Hessian, its factor and the factor before it, with as much again to spare.
        let dense_fits = || 32.0 * (dim as f64).powi(2) < memory::limit();
        let wants_dense = (LARGE + 1..=MAX_DENSE).contains(&dim) && dense_fits();
        self.scheduler.inline(|job| {
            let announce = || job.spend(0).map(|()| observer.phase("factoring the Hessian"));
            let reference = if let Some(hessian) = target.sparse_hessian(point)? {
                require_square(hessian.shape())?;
                require(hessian.is_symmetric(), "the sparse Hessian", "symmetric", "not")?;
                announce()?;
                Reference::from_sparse_precision(point.to_vec(), &-hessian)
            } else if wants_dense && let Some(hessian) = target.hessian(point)? {
                require_square(hessian.dim())?;
                announce()?;
                Reference::from_large_precision(point.to_vec(), -hessian)
            } else {
                return Ok(None);
            };
            observer.phase("finding the mode");
            Ok(reference.ok())
        })
    }
}
