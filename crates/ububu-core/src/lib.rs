//! Targets, noise, vector maths and Gaussian references for ububu.
//!
//! Chains advance in *blocks*. A block is a contiguous `ndarray` matrix with one row per chain, so a row is
//! a plain slice and a regression's gradient is a matrix product.

mod data_sum;
mod error;
mod factor;
mod fingerprint;
pub mod linalg;
pub mod memory;
mod normals;
pub mod optimiser;
pub mod parallel;
mod potential;
mod quantities;
mod reference;
mod rough;
pub mod simd;
mod sparse;
pub mod sparsity;
mod stream;
mod target;

pub use data_sum::DataSum;
pub use error::{Error, ModelError, Result, require, require_positive};
pub use fingerprint::Fingerprint;
pub use ndarray;
pub use potential::{Potential, Whitened};
pub use quantities::{Quantities, TestFunction};
pub use reference::{Reference, ReferenceFormat1};
pub use rough::RoughGradient;
pub use sparse::SparseMatrix;
pub use stream::{Purpose, Stream, StreamKey};
pub use target::{Density, Target, Written};

use ndarray::{Array2, ArrayRef2, Axis, aview1};

/// One point as a block.
pub fn single(point: &[f64]) -> Array2<f64> {
    aview1(point).insert_axis(Axis(0)).to_owned()
}

/// A block's entries, chain after chain.
///
/// # Panics
/// If the block is not contiguous with one row per chain. Every block that ububu hands out is.
#[inline]
pub fn flat(block: &ArrayRef2<f64>) -> &[f64] {
    block.as_slice().expect("a block is contiguous")
}

/// The mutable form of [`flat`].
#[inline]
pub fn flat_mut(block: &mut ArrayRef2<f64>) -> &mut [f64] {
    block.as_slice_mut().expect("a block is contiguous")
}

/// One chain of a block.
#[inline]
pub fn row(block: &ArrayRef2<f64>, chain: usize) -> &[f64] {
    let dim = block.ncols();
    &flat(block)[chain * dim..][..dim]
}

/// The mutable form of [`row`].
#[inline]
pub fn row_mut(block: &mut ArrayRef2<f64>, chain: usize) -> &mut [f64] {
    let dim = block.ncols();
    &mut flat_mut(block)[chain * dim..][..dim]
}
