//! A dense matrix that multiplies one vector from each chain of a block.

use ndarray::ArrayRef2;
use pulp::{Arch, Simd, WithSimd};
use ububu_core::Result;
use ububu_core::simd::add_scaled;

use super::tiles::{ROWS, TOGETHER, Tiles, forward};

pub(crate) struct Operator(Tiles);

struct Product<'a> {
    matrix: &'a Tiles,
    width: usize,
    inputs: (&'a [f64], usize),
    sums: (&'a mut [f64], usize),
}

impl Operator {
    /// A matrix and its transpose.
    pub fn pair(matrix: &ArrayRef2<f64>) -> Result<[Self; 2]> {
        let of = |matrix: &ArrayRef2<f64>| -> Result<Self> {
            let mut tiles = Tiles::zeros(matrix.nrows(), matrix.ncols())?;
            for (index, column) in matrix.columns().into_iter().enumerate().filter(|_| !matrix.is_empty()) {
                tiles.set_column(index, &column.to_vec(), 0.0);
            }
            Ok(Self(tiles))
        };
        Ok([of(matrix)?, of(&matrix.t())?])
    }

    /// Adds the matrix times each input to its sum. Each slice comes with the stride between its vectors.
    pub fn add_products<'a>(
        &'a self,
        width: usize,
        inputs: (&'a [f64], usize),
        sums: (&'a mut [f64], usize),
    ) {
        Arch::new().dispatch(Product { matrix: &self.0, width, inputs, sums });
    }
}

impl WithSimd for Product<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self { matrix, width, inputs: (inputs, step), sums: (sums, stride) } = self;
        for tile in 0..matrix.count() {
            let rows = ROWS.min(matrix.rows - tile * ROWS);
            for first in (0..width).step_by(TOGETHER) {
                let strips = &mut [[0.0; ROWS]; TOGETHER][..TOGETHER.min(width - first)];
                forward(simd, matrix.tile(tile), &inputs[first * step..], step, strips);
                for (strip, chain) in strips.iter().zip(first..) {
                    add_scaled(&mut sums[chain * stride + tile * ROWS..][..rows], 1.0, strip);
                }
            }
        }
    }
}
