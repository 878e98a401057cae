//! The operators that correlate the coordinates of a large reference.

mod panels;
mod sparse;
mod triangle;

use std::cell::Cell;
use std::sync::Arc;

use ndarray::ArrayRef2;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
pub(crate) use sparse::SparseFactor;
pub(crate) use triangle::Triangle;

/// An invertible d × d matrix M. Every operation acts in place on each row of a block.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Factor {
    Sparse(SparseFactor),
    Triangle(Triangle),
}

/// What each kind of [`Factor`] does.
pub(crate) trait Operator {
    /// z ← Mz.
    fn apply(&self, rows: &mut ArrayRef2<f64>);

    /// g ← Mᵀg.
    fn apply_transpose(&self, rows: &mut ArrayRef2<f64>);

    /// x ← M⁻¹x.
    fn invert(&self, rows: &mut ArrayRef2<f64>);

    /// The diagonal of M diag(`variances`) Mᵀ. It must be exact: control variates turn an error into a bias.
    fn variances(&self, variances: &[f64]) -> Vec<f64>;

    /// ln det M.
    fn log_volume(&self) -> f64;
}

/// A factor that is stored once, however often its reference is cloned or moved.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Shared(Arc<Factor>);

impl Shared {
    pub fn new(factor: Factor) -> Self {
        Self(Arc::new(factor))
    }

    pub fn operator(&self) -> &dyn Operator {
        match &*self.0 {
            Factor::Sparse(factor) => factor,
            Factor::Triangle(factor) => factor,
        }
    }
}

impl Serialize for Shared {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Shared {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Factor::deserialize(deserializer).map(Self::new)
    }
}

/// Lends `length` numbers of this thread's working space, aligned to a cache line.
pub(crate) fn with_scratch(length: usize, work: impl FnOnce(&mut [f64])) {
    thread_local!(static SCRATCH: Cell<Vec<f64>> = const { Cell::new(Vec::new()) });
    let mut scratch = SCRATCH.take();
    scratch.resize(scratch.len().max(length + 8), 0.0);
    let start = scratch.as_ptr().align_offset(64).min(8);
    work(&mut scratch[start..][..length]);
    SCRATCH.set(scratch);
}
