//! Tests of the vector maths, the noise and the Gaussian references.

mod factors;
mod potential;
mod reference;
mod simd;
mod stream;

use ububu_core::ndarray::{Array2, ArrayRef2};
use ububu_core::{Stream, flat_mut};

fn normals(stream: &mut Stream, rows: usize, columns: usize) -> Array2<f64> {
    let mut block = Array2::zeros((rows, columns));
    stream.fill_normal(flat_mut(&mut block));
    block
}

#[track_caller]
fn assert_close(found: &ArrayRef2<f64>, expected: &ArrayRef2<f64>) {
    assert_eq!(found.dim(), expected.dim());
    assert!(found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-9), "{found}\nis not\n{expected}");
}
