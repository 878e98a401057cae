//! References from the Hessians of large models, and the memory that a large run needs.

use ububu_core::memory::{self, MODEST};
use ububu_core::{Error, Reference, Result, require};

use super::Tuner;
use crate::readout::Histogram;

/// A model with more coordinates than this is large.
pub(super) const LARGE: usize = 2048;
/// The most coordinates for a dense reference, whose Hessian then takes 2 GiB.
const MAX_DENSE: usize = 16_384;

/// The chains in a block that makes full use of a factor, which is read once for all of them. Beyond half a
/// million coordinates there are fewer, to save memory.
pub(super) fn full_width(dim: usize) -> usize {
    1 << ((1 << 22) / dim).clamp(1, 8).ilog2()
}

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

    /// Makes blocks wide enough for `reference`, if memory allows.
    pub(crate) fn widen_blocks_for(&self, reference: &Reference) -> Result<()> {
        if reference.is_factored() {
            self.least_width.set(full_width(reference.dim()));
        }
        self.fit_in_memory(self.block_width())
    }

    /// Refuses a run that cannot fit in memory with blocks of this `width`. Otherwise it limits the jobs in
    /// flight, which changes no result.
    pub(super) fn fit_in_memory(&self, width: usize) -> Result<()> {
        let (dim, quantities) = (self.model.dim() as f64, self.model.names.len() as f64);
        let tallies = 56.0 * quantities + Histogram::bytes(self.model.names.len()) as f64;
        // Counted from the arrays that each part holds at its peak.
        let block = 8.0 * width as f64 * (16.0 * dim + 5.0 * quantities) + tallies;
        let survey = 8.0 * self.sample_limit().min(1024) as f64 * (4.0 * dim + 5.0 * quantities);
        let results = 400.0 * quantities + 8.0 * tallies;
        let needed = survey.max(results) + block;
        if needed + block < MODEST {
            return Ok(());
        }
        let bytes = memory::limit();
        if needed > bytes {
            return Err(Error::Input(format!(
                "{dim} coordinates and {quantities} quantities in blocks of {width} need about {:.1} GB of memory, \
                 and this machine has {:.1} GB. Report fewer quantities, or use narrower blocks",
                needed / 1e9,
                bytes / 1e9
            )));
        }
        self.scheduler.limit_jobs((MODEST / tallies) as usize, 1 + (0.5 * (bytes - needed) / block) as usize);
        Ok(())
    }
}
