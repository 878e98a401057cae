//! The likelihood's gradient in single precision, for sixteen chains at a time.
//!
//! Here a vector holds one number for each chain, where [`pass`](super::pass) holds one for each row. So nothing
//! is transposed for a lookup, but a narrow block costs as much as a full one.

use std::ops::Range;

use pulp::bytemuck::cast_slice_mut;
use pulp::{Simd, WithSimd};
use ububu_core::simd::prefetch;

use super::outcome::Outcome;
use super::rough_link::{Cell, Cells, LANES, ShapeTotals, residuals};
use super::rows::Rows;
use super::tiles::{ROWS, Strip, Tiles};

type Column = [f32; ROWS];

/// Some columns of a matrix in single precision, tile after tile.
struct Narrowed {
    strips: Vec<Column>,
    columns: Vec<usize>,
}

impl Narrowed {
    fn new(tiles: &Tiles, columns: Vec<usize>) -> Self {
        let mut strips = Vec::with_capacity(tiles.count() * columns.len());
        for tile in (0..tiles.count()).map(|tile| tiles.tile(tile)) {
            strips.extend(columns.iter().map(|&column| tile[column].map(|entry| entry as f32)));
        }
        Self { strips, columns }
    }

    fn whole(tiles: &Tiles) -> Self {
        Self::new(tiles, Vec::from_iter(0..tiles.columns))
    }

    #[inline(always)]
    fn tile(&self, index: usize) -> &[Column] {
        &self.strips[index * self.columns.len()..][..self.columns.len()]
    }
}

/// The data of some [`Rows`] in single precision.
pub(super) struct Rough {
    dense: Narrowed,
    responses: Narrowed,
    patterns: Vec<Narrowed>,
    /// The design's columns in the order that coefficients are held here: the dense ones, and then each bundle's.
    order: Vec<usize>,
}

impl Rough {
    /// A design with more entries gets no second copy.
    pub const MOST_ENTRIES: usize = 1 << 28;

    pub fn new(Rows { design, responses, lookups, .. }: &Rows) -> Self {
        let dense = Narrowed::new(design, lookups.dense.iter().cloned().flatten().collect());
        let bundled = lookups.bundles.iter().flat_map(|bundle| bundle.columns.clone());
        Self {
            order: dense.columns.iter().copied().chain(bundled).collect(),
            dense,
            responses: Narrowed::whole(responses),
            patterns: lookups.bundles.iter().map(|bundle| Narrowed::whole(&bundle.patterns)).collect(),
        }
    }

    /// How many strips of working space a pass needs.
    pub fn space(rows: &Rows) -> usize {
        let cells = rows.predictors * (ROWS + 2 * (rows.design.columns + rows.lookups.cells()));
        (cells * size_of::<Cell>()).div_ceil(size_of::<Strip>())
    }
}

/// The parameters of some chains, one after another, and the gradients that a pass over some tiles adds to.
pub(super) struct RoughPass<'a> {
    pub rows: &'a Rows,
    pub rough: &'a Rough,
    pub tiles: Range<usize>,
    pub dim: usize,
    pub parameters: &'a [f64],
    pub gradients: &'a mut [f64],
    /// At least [`Rough::space`] strips.
    pub space: &'a mut [Strip],
}

impl WithSimd for RoughPass<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self { rows, rough, tiles, dim, parameters, gradients, space } = self;
        let Rows { lookups, outcome, predictors, .. } = rows;
        // For each linear predictor: its coefficients and then its table, and the same again for the sums.
        let (columns, length) = (rough.order.len(), rough.order.len() + lookups.cells());
        let (etas, space) =
            cast_slice_mut::<_, Cell>(space.as_flattened_mut()).split_at_mut(predictors * ROWS);
        let (etas, (inputs, sums)) = (etas.as_chunks_mut().0, space.split_at_mut(predictors * length));
        let sums = &mut sums[..inputs.len()];
        // Each parameter's cell among those, and its place among a chain's parameters.
        let places = || {
            let coefficients = (0..*predictors).flat_map(|k| {
                rough.order.iter().enumerate().map(move |(cell, j)| (k * length + cell, k * columns + j))
            });
            coefficients.chain((columns + lookups.effects.start..).zip(dim - lookups.effects.len()..dim))
        };
        // Each tile of patterns, with its first coefficient and its first cell in the table.
        let patterns = || {
            let firsts = rough.patterns.iter().scan(rough.dense.columns.len(), |next, patterns| {
                Some(std::mem::replace(next, *next + patterns.columns.len()))
            });
            lookups.bundles.iter().zip(&rough.patterns).zip(firsts).flat_map(|((bundle, patterns), first)| {
                (0..bundle.patterns.count())
                    .map(move |tile| (patterns.tile(tile), first, bundle.cell / ROWS + tile))
            })
        };

        for (parameters, gradients) in parameters.chunks(LANES * dim).zip(gradients.chunks_mut(LANES * dim)) {
            inputs.fill([0.0; LANES]);
            sums.fill([0.0; LANES]);
            let mut shapes = ShapeTotals::default();
            for (lane, parameters) in parameters.chunks_exact(dim).enumerate() {
                places().for_each(|(cell, place)| inputs[cell][lane] = parameters[place] as f32);
                if outcome.has_shape() {
                    shapes.set(lane, parameters[columns]);
                }
            }
            for inputs in inputs.chunks_exact_mut(length) {
                let (coefficients, table) = inputs.split_at_mut(columns);
                for (tile, first, cells) in patterns() {
                    forward(
                        simd,
                        tile,
                        &coefficients[first..],
                        &[0.0; ROWS],
                        &mut table.as_chunks_mut().0[cells],
                    );
                }
            }

            for tile in tiles.clone() {
                let (entries, responses) = (rough.dense.tile(tile), rough.responses.tile(tile));
                if tile + 1 < tiles.end {
                    prefetch(rough.dense.tile(tile + 1));
                }
                for (eta, inputs) in etas.iter_mut().zip(inputs.chunks_exact(length)) {
                    forward(simd, entries, inputs, &responses[0], eta);
                    for (codes, weights) in lookups.terms(tile) {
                        for row in 0..ROWS {
                            let cell = &inputs[columns + codes[row] as usize];
                            add_scaled(simd, &mut eta[row], weights[row] as f32, cell);
                        }
                    }
                }
                residuals(simd, outcome, etas, responses, &mut shapes);
                for (residuals, sums) in etas.iter().zip(sums.chunks_exact_mut(length)) {
                    backward(simd, entries, residuals, sums);
                    for (codes, weights) in lookups.terms(tile) {
                        for row in 0..ROWS {
                            let cell = &mut sums[columns + codes[row] as usize];
                            add_scaled(simd, cell, weights[row] as f32, &residuals[row]);
                        }
                    }
                }
            }

            for sums in sums.chunks_exact_mut(length) {
                let (sums, table) = sums.split_at_mut(columns);
                for (tile, first, cells) in patterns() {
                    backward(simd, tile, &table.as_chunks().0[cells], &mut sums[first..]);
                }
            }
            for (lane, gradient) in gradients.chunks_exact_mut(dim).enumerate() {
                places().for_each(|(cell, place)| gradient[place] += f64::from(sums[cell][lane]));
                if let Outcome::NegativeBinomial(counts) = outcome {
                    let shape = parameters[lane * dim + columns].exp();
                    let of_counts = if tiles.start == 0 { counts.sums(shape).1 } else { 0.0 };
                    gradient[columns] += shapes.slope(lane, shape) + of_counts;
                }
            }
        }
    }
}

#[inline(always)]
fn add_scaled<S: Simd>(simd: S, sum: &mut Cell, factor: f32, term: &Cell) {
    for (sum, &term) in S::as_mut_simd_f32s(sum).0.iter_mut().zip(S::as_simd_f32s(term).0) {
        *sum = simd.mul_add_e_f32s(simd.splat_f32s(factor), term, *sum);
    }
}

/// Writes `offsets + tile · coefficients`.
#[inline(always)]
fn forward<S: Simd>(simd: S, tile: &[Column], coefficients: &[Cell], offsets: &Column, out: &mut Cells) {
    /// This many sums in registers hide the latency of a multiply-add.
    const SUMS: usize = 8;
    for (first, vector) in
        (0..ROWS).step_by(SUMS).flat_map(|first| (0..LANES / S::F32_LANES).map(move |v| (first, v)))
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
fn backward<S: Simd>(simd: S, tile: &[Column], residuals: &Cells, sums: &mut [Cell]) {
    /// With two rows at a time, that is eight sums again.
    const COLUMNS: usize = 4;
    for (columns, sums) in tile.chunks(COLUMNS).zip(sums[..tile.len()].chunks_mut(COLUMNS)) {
        let mut padded = [&columns[0]; COLUMNS];
        padded.iter_mut().zip(columns).for_each(|(slot, column)| *slot = column);
        for vector in 0..LANES / S::F32_LANES {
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
