//! What the examples share: their limit, and the names of what they report.

use ububu_core::simd::dot;
use ububu_core::{ModelError, Quantities, Result, require};

/// The largest dimension of an example.
pub(super) const MAX_DIM: usize = 1_000_000;

pub(super) fn require_dim(dim: usize) -> Result<()> {
    require((1..=MAX_DIM).contains(&dim), "the dimension", &format!("from 1 to {MAX_DIM}"), dim)
}

pub(crate) fn coordinate_names(dim: usize) -> impl Iterator<Item = String> {
    (1..=dim).map(|i| format!("x[{i}]"))
}

/// The coordinates and then `norm2`, which is |x|². A symmetric target has mean zero at every step size, so
/// only an even function can reveal a bias.
#[derive(Clone, Debug)]
pub(super) struct WithNorm {
    pub(super) dim: usize,
}

impl Quantities for WithNorm {
    fn names(&self) -> Vec<String> {
        coordinate_names(self.dim).chain(["norm2".to_owned()]).collect()
    }

    fn evaluate(&self, x: &[f64], values: &mut [f64]) -> Result<(), ModelError> {
        values[..self.dim].copy_from_slice(x);
        values[self.dim] = dot(x, x);
        Ok(())
    }
}
