//! The log likelihood of a block of chains and its gradient, in one pass over the rows.

use std::ops::Range;

use pulp::{Arch, Simd, WithSimd};
use ububu_core::parallel::share;
use ububu_core::simd::add_scaled;

use super::lookup::{Lookups, add_apart, side_by_side};
use super::outcome::{Outcome, Totals};
use super::rough::{Rough, RoughPass};
use super::rows::Rows;
use super::tiles::{ROWS, Strip, TOGETHER, backward, forward};

/// How many tiles the chains take turns on, while these stay in cache.
const PANEL: usize = Totals::MOST_TILES;
/// The most lanes in any CPU's vector.
const MOST_LANES: usize = 8;

/// How much of the likelihood a caller needs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Wanted {
    /// Its values, and its gradient.
    Values,
    Gradient,
    RoughGradient,
}

/// The parameters of some chains, one after another, and the sums that a pass over some tiles adds to.
struct Pass<'a> {
    rows: &'a Rows,
    tiles: Range<usize>,
    parameters: &'a [f64],
    gradients: &'a mut [f64],
    values: &'a mut [f64],
    values_wanted: bool,
    /// At least [`pass_space`] strips.
    space: &'a mut [Strip],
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

fn pass_space(rows: &Rows, width: usize) -> usize {
    let teams = (width * rows.predictors).div_ceil(TOGETHER);
    (TOGETHER * rows.predictors + teams * team_space(rows)).max(Rough::space(rows))
}

impl Rows {
    /// How many strips of working space a block needs: for each part, a pass's and its own sums.
    pub fn space(&self, width: usize, dim: usize) -> usize {
        self.parts().len() * (pass_space(self, width) + (width * (dim + 1)).div_ceil(ROWS))
    }

    /// Adds the log likelihood of parameters that lie end to end, and its gradient.
    pub fn evaluate(
        &self,
        parameters: &[f64],
        [gradients, values]: [&mut [f64]; 2],
        wanted: Wanted,
        space: &mut [Strip],
    ) {
        let (rows, parts, width) = (self, self.parts(), values.len());
        let rough = (wanted == Wanted::RoughGradient).then(|| self.rough.get_or_init(|| Rough::new(self)));
        let (dim, values_wanted) = (parameters.len() / width, wanted == Wanted::Values);
        let pass = |tiles, gradients: &mut [f64], values: &mut [f64], space: &mut [Strip]| match rough {
            Some(rough) => {
                Arch::new().dispatch(RoughPass { rows, rough, tiles, dim, parameters, gradients, space })
            }
            None => Arch::new().dispatch(Pass {
                rows,
                tiles,
                parameters,
                gradients,
                values,
                values_wanted,
                space,
            }),
        };
        if parts.len() == 1 {
            return pass(0..self.design.count(), gradients, values, space);
        }
        let spaces = space.chunks_exact_mut(space.len() / parts.len());
        let sums = share(parts.zip(spaces), |(tiles, space)| {
            let (space, sums) = space.split_at_mut(pass_space(self, width));
            let sums = &mut sums.as_flattened_mut()[..width + parameters.len()];
            sums.fill(0.0);
            let (values, gradients) = sums.split_at_mut(width);
            pass(tiles, gradients, values, space);
            sums
        });
        for sums in sums {
            add_scaled(values, 1.0, &sums[..width]);
            add_scaled(gradients, 1.0, &sums[width..]);
        }
    }
}

impl WithSimd for Pass<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self { rows, tiles, parameters, gradients, values, values_wanted, space } = self;
        let Rows { design, lookups, outcome, predictors: each, .. } = rows;
        let (width, each, columns) = (values.len(), *each, design.columns);
        let (dim, predictors) = (parameters.len() / width, width * each);
        let (strips, space) = space.split_at_mut(TOGETHER * each);
        // Where a linear predictor's coefficients and varying effects lie among the parameters.
        let coefficients = |predictor: usize| predictor / each * dim + predictor % each * columns;
        let effects = |predictor: usize| (predictor / each + 1) * dim - lookups.effects.len();

        for index in 0..predictors.div_ceil(TOGETHER) {
            let mut team = Team::<S>::new(rows, space, predictors, index);
            team.sums.fill(simd.splat_f64s(0.0));
            team.table_sums.fill(0.0);
            let lanes = if team.size == 1 { 1 } else { TOGETHER };
            for lane in 0..lanes {
                let predictor = (index * TOGETHER + lane).min(predictors - 1);
                team.coefficients[lane * columns..][..columns]
                    .copy_from_slice(&parameters[coefficients(predictor)..][..columns]);
                for (cell, effect) in lookups.effects.clone().zip(&parameters[effects(predictor)..]) {
                    team.table[cell * lanes + lane] = *effect;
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
            let (mut totals, mut log_shapes, mut shapes) =
                ([Totals::ZERO; TOGETHER], [0.0; TOGETHER], [1.0; TOGETHER]);
            for chain in (0..chains).filter(|_| outcome.has_shape()) {
                log_shapes[chain] = parameters[(first + chain) * dim + columns];
                shapes[chain] = log_shapes[chain].exp();
            }
            for tile in panel..tiles.end.min(panel + PANEL) {
                let (entries, responses) = (design.tile(tile), rows.responses.tile(tile));
                // The teams share the loading of the next panel. A lone one is bound by memory whatever it does.
                if width > TOGETHER {
                    design.prefetch(tile + PANEL, first / TOGETHER, width.div_ceil(TOGETHER));
                }
                for (index, strips) in strips.chunks_mut(TOGETHER).enumerate() {
                    let team = Team::<S>::new(rows, space, predictors, first_team + index);
                    for (strip, log_shape) in strips.iter_mut().zip(log_shapes) {
                        for row in 0..ROWS {
                            strip[row] = responses[0][row] - log_shape;
                        }
                    }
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
                    outcome.residuals(strips, responses, shapes[chain], values_wanted, &mut totals[chain]);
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
            for chain in (0..chains).filter(|_| values_wanted || outcome.has_shape()) {
                let (value, by_shape) = outcome.finish(&totals[chain], shapes[chain]);
                values[first + chain] += value;
                if outcome.has_shape() {
                    gradients[(first + chain) * dim + columns] += by_shape;
                }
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
                for (cell, entry) in lookups.effects.clone().zip(&mut gradients[effects(predictor)..]) {
                    *entry += team.table_sums[cell * lanes + lane];
                }
            }
        }
        if let (Outcome::NegativeBinomial(counts), 0) = (outcome, tiles.start) {
            for chain in 0..width {
                let (value, by_shape) = counts.sums(parameters[chain * dim + columns].exp());
                values[chain] += value;
                gradients[chain * dim + columns] += by_shape;
            }
        }
    }
}
