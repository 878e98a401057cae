//! Regressions with thousands of coefficients or more, built from matrices in place of a formula.

mod softmax;
mod softmax_hessian;
mod sparse;

use ndarray::{ArrayView2, ArrayViewMut2};
pub use softmax::{ClassProbabilities, SoftmaxRegression};
pub use sparse::{Response, SparseRegression};
use ububu_core::{ModelError, Target};

/// One point, through a target's code for blocks.
fn as_block(target: &dyn Target, x: &[f64], gradient: &mut [f64]) -> Result<f64, ModelError> {
    let (shape, mut value) = ((1, x.len()), [0.0]);
    let (point, mut gradient) =
        (ArrayView2::from_shape(shape, x)?, ArrayViewMut2::from_shape(shape, gradient)?);
    target.log_density_block(&point, &mut gradient, Some(&mut value), &mut Vec::new())?;
    Ok(value[0])
}
