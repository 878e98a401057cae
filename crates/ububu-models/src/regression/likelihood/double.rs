//! The log likelihood of a block of chains and its gradient, in one pass over the rows.

use std::ops::Range;

use pulp::{Simd, WithSimd};

use super::rows::Rows;
use super::tally::{Double, OFFSET};
use crate::regression::kernels::lookup::{Lookups, add_apart, side_by_side};
use crate::regression::kernels::tiles::{ROWS, Strip, TOGETHER, backward, forward};

/// How many tiles the chains take turns on, while these stay in cache.
const PANEL: usize = 8;
/// The most lanes in any CPU's vector.
const MOST_LANES: usize = 8;

/// The parameters of some chains, one after another, and the sums that a pass over some tiles adds to.
pub(super) struct Pass<'a> {
    pub rows: &'a Rows,
    pub tiles: Range<usize>,
    pub parameters: &'a [f64],
    pub gradients: &'a mut [f64],
    pub values: &'a mut [f64],
    pub values_wanted: bool,
    /// At least [`Pass::space`] strips.
    pub space: &'a mut [Strip],
}

/// Up to [`TOGETHER`] linear predictors that advance together: their coefficients and table, and the sums that
/// become their gradients.
struct Team<'a, S: Simd> {
    size: usize,
    columns: usize,
    coefficients: &'a mut [f64],
    sums: &'a mut [S::f64s],
    table: &'a mut [f64],
    table_sums: &'a mut [f64],
}

/// Calls a function with one lane in a cell for a lone predictor, and otherwise with them all.
macro_rules! by_lanes {
    ($size:expr, $($function:ident).+($($argument:expr),*)) => {
        if $size == 1 { $($function).+::<1>($($argument),*) } else { $($function).+::<TOGETHER>($($argument),*) }
    };
}

impl<'a, S: Simd> Team<'a, S> {
    /// Team `index` of `predictors` linear predictors.
    #[inline(always)]
    fn new(rows: &Rows, space: &'a mut [Strip], predictors: usize, index: usize) -> Self {
        let (size, columns, strips) =
            (TOGETHER.min(predictors - index * TOGETHER), rows.design.columns, team_space(rows));
        let table = rows.lookups.cells() * if size == 1 { 1 } else { TOGETHER };
        let space = space[index * strips..][..strips].as_flattened_mut();
        let (sums, space) = space.split_at_mut(size * columns * S::F64_LANES);
        let (table_sums, space) = space.split_at_mut(table);
        let (table, coefficients) = space.split_at_mut(table);
        Self { size, columns, coefficients, sums: S::as_mut_simd_f64s(sums).0, table, table_sums }
    }

    /// Fills the table's bundles from the coefficients.
    #[inline(always)]
    fn tabulate<const W: usize>(&mut self, simd: S, lookups: &Lookups) {
        for bundle in &lookups.bundles {
            let cells = self.table.as_chunks_mut::<W>().0[bundle.cell..].as_chunks_mut::<ROWS>().0;
            for tile in 0..bundle.patterns.count() {
                let (coefficients, mut strips) =
                    (&self.coefficients[bundle.columns.start..], [[0.0; ROWS]; W]);
                forward(
                    simd,
                    bundle.patterns.tile(tile),
                    coefficients,
                    self.columns,
                    &mut strips[..self.size],
                );
                cells[tile] = side_by_side(&strips);
            }
        }
    }

    /// The transpose of [`tabulate`](Self::tabulate).
    #[inline(always)]
    fn untabulate<const W: usize>(&mut self, simd: S, lookups: &Lookups) {
        for bundle in &lookups.bundles {
            let cells = self.table_sums.as_chunks::<W>().0[bundle.cell..].as_chunks::<ROWS>().0;
            for tile in 0..bundle.patterns.count() {
                let (sums, mut strips) = (&mut self.sums[bundle.columns.start..], [[0.0; ROWS]; W]);
                add_apart(&cells[tile], &mut strips);
                backward(simd, bundle.patterns.tile(tile), &strips[..self.size], sums, self.columns);
            }
        }
    }
}

fn team_space(rows: &Rows) -> usize {
    (TOGETHER * (rows.design.columns * (MOST_LANES + 1) + 2 * rows.lookups.cells())).div_ceil(ROWS)
}

impl Pass<'_> {
    /// How many strips of working space a pass needs.
    pub fn space(rows: &Rows, width: usize) -> usize {
        let teams = (width * rows.predictors).div_ceil(TOGETHER);
        TOGETHER * (rows.predictors + Double::space(&rows.model)) + teams * team_space(rows)
    }
}

impl WithSimd for Pass<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self { rows, tiles, parameters, gradients, values, values_wanted, space } = self;
        let Rows { design, lookups, model, predictors: each, .. } = rows;
        let (width, each, columns) = (values.len(), *each, design.columns);
        let (dim, predictors) = (parameters.len() / width, width * each);
        let (strips, space) = space.split_at_mut(TOGETHER * each);
        let (tallies, space) = space.split_at_mut(TOGETHER * Double::space(model));
        let mut tallies = tallies.chunks_exact_mut(Double::space(model));
        let mut tallies: [Double; TOGETHER] = std::array::from_fn(|_| {
            Double::new(model, values_wanted, tallies.next().expect("each has its space"))
        });
        // Where a linear predictor's coefficients lie among the parameters.
        let coefficients = |predictor: usize| predictor / each * dim + predictor % each * columns;

        for index in 0..predictors.div_ceil(TOGETHER) {
            let mut team = Team::<S>::new(rows, space, predictors, index);
            team.sums.fill(simd.splat_f64s(0.0));
            team.table_sums.fill(0.0);
            let lanes = if team.size == 1 { 1 } else { TOGETHER };
            for lane in 0..lanes {
                let predictor = (index * TOGETHER + lane).min(predictors - 1);
                team.coefficients[lane * columns..][..columns]
                    .copy_from_slice(&parameters[coefficients(predictor)..][..columns]);
                for (first, places) in &rows.effects[predictor % each] {
                    for (cell, effect) in
                        (*first..).zip(&parameters[predictor / each * dim..][places.clone()])
                    {
                        team.table[cell * lanes + lane] = *effect;
                    }
                }
            }
            by_lanes!(team.size, team.tabulate(simd, lookups));
        }

        for (panel, first) in (tiles.clone())
            .step_by(PANEL)
            .flat_map(|panel| (0..width).step_by(TOGETHER).map(move |first| (panel, first)))
        {
            let (chains, first_team) = (TOGETHER.min(width - first), first / TOGETHER * each);
            let strips = &mut strips[..chains * each];
            let own = |chain: usize| (first + chain) * dim..(first + chain + 1) * dim;
            for chain in 0..chains {
                tallies[chain].open(&parameters[own(chain)], dim);
            }
            for tile in panel..tiles.end.min(panel + PANEL) {
                let (entries, responses) = (design.tile(tile), rows.responses.tile(tile));
                // The teams share the loading of the next panel. A lone one is bound by memory whatever it does.
                if width > TOGETHER {
                    design.prefetch(tile + PANEL, first / TOGETHER, width.div_ceil(TOGETHER));
                }
                for (index, strips) in strips.chunks_mut(TOGETHER).enumerate() {
                    let team = Team::<S>::new(rows, space, predictors, first_team + index);
                    strips.iter_mut().for_each(|strip| *strip = responses[OFFSET]);
                    if lookups.cells() > 0 {
                        by_lanes!(team.size, lookups.gather(tile, team.table, strips));
                    }
                    for run in &lookups.dense {
                        forward(
                            simd,
                            &entries[run.clone()],
                            &team.coefficients[run.start..],
                            columns,
                            strips,
                        );
                    }
                }
                for chain in 0..chains {
                    let strips = &mut strips[chain * each..][..each];
                    tallies[chain].add(strips, responses, rows.filled(tile));
                }
                for (index, strips) in strips.chunks(TOGETHER).enumerate() {
                    let team = Team::<S>::new(rows, space, predictors, first_team + index);
                    for run in &lookups.dense {
                        backward(simd, &entries[run.clone()], strips, &mut team.sums[run.start..], columns);
                    }
                    if lookups.cells() > 0 {
                        by_lanes!(team.size, lookups.scatter(tile, strips, team.table_sums));
                    }
                }
            }
            for chain in 0..chains {
                let value = &mut values[first + chain..];
                tallies[chain].close(&parameters[own(chain)], dim, &mut gradients[own(chain)], value);
            }
        }

        for index in 0..predictors.div_ceil(TOGETHER) {
            let mut team = Team::<S>::new(rows, space, predictors, index);
            by_lanes!(team.size, team.untabulate(simd, lookups));
            let lanes = if team.size == 1 { 1 } else { TOGETHER };
            for (lane, predictor) in (index * TOGETHER..).take(team.size).enumerate() {
                for (entry, &sum) in gradients[coefficients(predictor)..]
                    .iter_mut()
                    .zip(&team.sums[lane * columns..][..columns])
                {
                    *entry += simd.reduce_sum_f64s(sum);
                }
                for (first, places) in &rows.effects[predictor % each] {
                    for (cell, entry) in
                        (*first..).zip(&mut gradients[predictor / each * dim..][places.clone()])
                    {
                        *entry += team.table_sums[cell * lanes + lane];
                    }
                }
            }
        }
    }
}
