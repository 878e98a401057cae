//! A matrix in single precision, and its two products with sixteen vectors that lie side by side.

use pulp::Simd;

use super::tiles::{ROWS, Tiles};

/// The chains that advance together.
pub(crate) const CHAINS: usize = 16;
/// One number for each of them.
pub(crate) type Cell = [f32; CHAINS];
/// One cell for each row of a tile.
pub(crate) type Cells = [Cell; ROWS];
pub(crate) type Column = [f32; ROWS];

/// Some columns of a matrix in single precision, tile after tile.
pub(crate) struct Narrowed {
    strips: Vec<Column>,
    pub columns: Vec<usize>,
}

impl Narrowed {
    pub fn new(tiles: &Tiles, columns: Vec<usize>) -> Self {
        let mut strips = Vec::with_capacity(tiles.count() * columns.len());
        for tile in (0..tiles.count()).map(|tile| tiles.tile(tile)) {
            strips.extend(columns.iter().map(|&column| tile[column].map(|entry| entry as f32)));
        }
        Self { strips, columns }
    }

    pub fn whole(tiles: &Tiles) -> Self {
        Self::new(tiles, Vec::from_iter(0..tiles.columns))
    }

    #[inline(always)]
    pub fn tile(&self, index: usize) -> &[Column] {
        &self.strips[index * self.columns.len()..][..self.columns.len()]
    }
}

#[inline(always)]
pub(crate) fn add_scaled<S: Simd>(simd: S, sum: &mut Cell, factor: f32, term: &Cell) {
    for (sum, &term) in S::as_mut_simd_f32s(sum).0.iter_mut().zip(S::as_simd_f32s(term).0) {
        *sum = simd.mul_add_e_f32s(simd.splat_f32s(factor), term, *sum);
    }
}

/// Writes `offsets + tile · coefficients`.
#[inline(always)]
pub(crate) fn forward<S: Simd>(
    simd: S,
    tile: &[Column],
    coefficients: &[Cell],
    offsets: &Column,
    out: &mut Cells,
) {
    /// This many sums in registers hide the latency of a multiply-add.
    const SUMS: usize = 8;
    for (first, vector) in
        (0..ROWS).step_by(SUMS).flat_map(|first| (0..CHAINS / S::F32_LANES).map(move |v| (first, v)))
    {
        let mut sums = [simd.splat_f32s(0.0); SUMS];
        for row in 0..SUMS {
            sums[row] = simd.splat_f32s(offsets[first + row]);
        }
        for (column, coefficient) in tile.iter().zip(coefficients) {
            let coefficient = S::as_simd_f32s(coefficient).0[vector];
            for row in 0..SUMS {
                sums[row] = simd.mul_add_e_f32s(simd.splat_f32s(column[first + row]), coefficient, sums[row]);
            }
        }
        for row in 0..SUMS {
            S::as_mut_simd_f32s(&mut out[first + row]).0[vector] = sums[row];
        }
    }
}

/// Adds `tileᵀ · residuals` to `sums`.
#[inline(always)]
pub(crate) fn backward<S: Simd>(simd: S, tile: &[Column], residuals: &Cells, sums: &mut [Cell]) {
    /// With two rows at a time, that is eight sums again.
    const COLUMNS: usize = 4;
    for (columns, sums) in tile.chunks(COLUMNS).zip(sums[..tile.len()].chunks_mut(COLUMNS)) {
        let mut padded = [&columns[0]; COLUMNS];
        padded.iter_mut().zip(columns).for_each(|(slot, column)| *slot = column);
        for vector in 0..CHAINS / S::F32_LANES {
            let mut parts = [[simd.splat_f32s(0.0); 2]; COLUMNS];
            for pair in 0..ROWS / 2 {
                for side in 0..2 {
                    let residual = S::as_simd_f32s(&residuals[2 * pair + side]).0[vector];
                    for column in 0..COLUMNS {
                        let entry = simd.splat_f32s(padded[column][2 * pair + side]);
                        parts[column][side] = simd.mul_add_e_f32s(entry, residual, parts[column][side]);
                    }
                }
            }
            for (sum, [even, odd]) in sums.iter_mut().zip(parts) {
                let sum = &mut S::as_mut_simd_f32s(sum).0[vector];
                *sum = simd.add_f32s(*sum, simd.add_f32s(even, odd));
            }
        }
    }
}
