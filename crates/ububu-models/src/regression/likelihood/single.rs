//! The likelihood's gradient in single precision, for sixteen chains at a time.
//!
//! Here a vector holds one number for each chain, where [`double`](super::double) holds one for each row. So nothing
//! is transposed for a lookup, but a narrow block costs as much as a full one.

use std::ops::Range;

use pulp::bytemuck::cast_slice_mut;
use pulp::{Simd, WithSimd};
use ububu_core::simd::prefetch;

use super::rows::{Rough, Rows};
use super::tally::{OFFSET, Single};
use crate::regression::kernels::narrowed::{CHAINS, Cell, add_scaled, backward, forward};
use crate::regression::kernels::tiles::{ROWS, Strip};

/// The parameters of some chains, one after another, and the gradients that a pass over some tiles adds to.
pub(crate) struct RoughPass<'a> {
    pub rows: &'a Rows,
    pub rough: &'a Rough,
    pub tiles: Range<usize>,
    pub dim: usize,
    pub parameters: &'a [f64],
    pub gradients: &'a mut [f64],
    /// At least [`RoughPass::space`] strips.
    pub space: &'a mut [Strip],
}

impl RoughPass<'_> {
    /// How many strips of working space a pass needs.
    pub fn space(rows: &Rows) -> usize {
        let cells = rows.predictors * (ROWS + 2 * (rows.design.columns + rows.lookups.cells()));
        Single::space(&rows.model) + (cells * size_of::<Cell>()).div_ceil(size_of::<Strip>())
    }
}

impl WithSimd for RoughPass<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self { rows, rough, tiles, dim, parameters, gradients, space } = self;
        let Rows { lookups, model, predictors, .. } = rows;
        // For each linear predictor: its coefficients and then its table, and the same again for the sums.
        let (columns, length) = (rough.order.len(), rough.order.len() + lookups.cells());
        let (tally, space) = space.split_at_mut(Single::space(model));
        let mut tally = Single::new(model, false, tally);
        let (etas, space) =
            cast_slice_mut::<_, Cell>(space.as_flattened_mut()).split_at_mut(predictors * ROWS);
        let (etas, (inputs, sums)) =
            (etas.as_chunks_mut::<ROWS>().0, space.split_at_mut(predictors * length));
        let sums = &mut sums[..inputs.len()];
        // Each parameter's cell among those, and its place among a chain's parameters.
        let places =
            || {
                (0..*predictors).flat_map(|k| {
                    let coefficients = (k * length..).zip(rough.order.iter().map(move |j| k * columns + j));
                    let effects = rows.effects[k].iter();
                    coefficients.chain(effects.flat_map(move |(first, places)| {
                        (k * length + columns + first..).zip(places.clone())
                    }))
                })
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

        for (parameters, gradients) in parameters.chunks(CHAINS * dim).zip(gradients.chunks_mut(CHAINS * dim))
        {
            inputs.fill([0.0; CHAINS]);
            sums.fill([0.0; CHAINS]);
            tally.open(parameters, dim);
            for (lane, parameters) in parameters.chunks_exact(dim).enumerate() {
                places().for_each(|(cell, place)| inputs[cell][lane] = parameters[place] as f32);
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
                    forward(simd, entries, inputs, &responses[OFFSET], eta);
                    for (codes, weights) in lookups.terms(tile) {
                        for row in 0..ROWS {
                            let cell = &inputs[columns + codes[row] as usize];
                            add_scaled(simd, &mut eta[row], weights[row] as f32, cell);
                        }
                    }
                }
                tally.add(
                    etas.as_flattened_mut().as_flattened_mut().as_chunks_mut().0,
                    responses,
                    rows.filled(tile),
                );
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
            }
            tally.close(parameters, dim, gradients, &mut []);
        }
    }
}
