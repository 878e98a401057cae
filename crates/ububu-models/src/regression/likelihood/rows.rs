//! The rows of a generalised linear model, and the curvature of its likelihood.

use std::ops::Range;
use std::sync::OnceLock;

use ndarray::Array2;
use ububu_core::Result;
use ububu_core::parallel::share;
use ububu_core::simd::vectorized;

use super::tally::{Double, OFFSET, RESPONSE, RowModel, WEIGHT};
use crate::regression::kernels::gram::{Gram, Partial};
use crate::regression::kernels::lookup::{Lookups, Varying};
use crate::regression::kernels::narrowed::Narrowed;
use crate::regression::kernels::tiles::{MOST_NARROWED, ROWS, Strip, Tiles};
use crate::regression::reparameterisation::expansion::Expansion;
use crate::regression::reparameterisation::groups::Groups;
use crate::regression::reparameterisation::own::MOST_OWN;

/// The most parts in which the rows are summed.
const MOST_PARTS: usize = 64;
/// The fewest multiplications that are worth handing to another thread.
const LEAST_WORK: usize = 1 << 18;
/// The most sums in all the parts of one chain's gradient. Each takes about 80 bytes of working space.
const MOST_SUMS: usize = 1 << 12;
/// The most entries in all the parts of a Hessian.
const MOST_ENTRIES: usize = 1 << 24;

/// The rows' responses, with one entry each in every slice.
#[derive(Clone, Copy)]
pub(crate) struct Responses<'a> {
    pub y: &'a [f64],
    pub trials: &'a [f64],
    pub weights: &'a [f64],
    pub offset: &'a [f64],
}

impl Responses<'_> {
    /// The tiles that a [tally](super::tally) reads. Padding repeats the first row, so that it is a possible one.
    pub fn tiles(self, model: &RowModel) -> Result<Tiles> {
        let is_weighted = self.weights.iter().any(|&weight| weight != 1.0);
        let mut tiles = Tiles::zeros(self.y.len(), WEIGHT + usize::from(is_weighted))?;
        let prepared = self.y.iter().zip(self.trials).map(|(&y, &trials)| model.outcome.prepare(y, trials));
        let (first, second): (Vec<f64>, Vec<f64>) = prepared.map(|[first, second]| (first, second)).collect();
        for (column, values) in
            [self.offset, &first, &second, self.weights].into_iter().enumerate().take(tiles.columns)
        {
            tiles.set_column(column, values, values[0]);
        }
        Ok(tiles)
    }
}

pub(crate) struct Rows {
    pub design: Tiles,
    pub lookups: Lookups,
    pub responses: Tiles,
    pub model: RowModel,
    /// The number of linear predictors, which is 1 unless the response is categorical.
    pub predictors: usize,
    /// For each of those, its group terms: the first cell in the table of lookups, and the places among the parameters.
    pub(super) effects: Vec<Vec<(usize, Range<usize>)>>,
    /// What the sums leave out of the log likelihood.
    pub log_normaliser: f64,
    /// The data in single precision, and row by row, each made when it is first needed.
    rough: OnceLock<Rough>,
    pub(super) records: OnceLock<Vec<f64>>,
}

/// The data of some [`Rows`] in single precision.
pub(super) struct Rough {
    pub dense: Narrowed,
    pub responses: Narrowed,
    pub patterns: Vec<Narrowed>,
    /// The design's columns in the order that coefficients are held here: the dense ones, and then each bundle's.
    pub order: Vec<usize>,
}

impl Rows {
    /// Every linear predictor must have the same group terms, in the same order.
    pub fn new(
        design: Tiles,
        responses: Responses,
        model: RowModel,
        predictors: usize,
        groups: &[Groups],
    ) -> Result<Self> {
        let terms_of = |predictor: usize| groups.iter().filter(move |term| term.predictor == predictor);
        let varying =
            terms_of(0).map(|term| Varying { codes: &term.codes, count: term.count, columns: &term.columns });
        let lookups = Lookups::new(&design, &Vec::from_iter(varying))?;
        let effects_of = |predictor: usize| {
            let mut next = lookups.effects.start;
            let place = |term: &Groups| {
                next += term.effects().len();
                (next - term.effects().len(), term.effects())
            };
            terms_of(predictor).map(place).collect()
        };
        let effects = (0..predictors).map(effects_of).collect();

        // The difference is the same at any parameters.
        let own = model.own.decode(&[0.0; MOST_OWN]);
        let Responses { y, trials, weights, .. } = responses;
        let each = (0..y.len()).map(|row| weights[row] * model.outcome.normaliser(y[row], trials[row], &own));
        let log_normaliser =
            each.sum::<f64>() - model.outcome.normalisers(&own).map_or(0.0, |(value, _)| value);
        let (responses, rough, records) = (responses.tiles(&model)?, OnceLock::new(), OnceLock::new());
        Ok(Self { design, lookups, responses, model, predictors, effects, log_normaliser, rough, records })
    }

    /// How many of a tile's rows are not padding.
    #[inline(always)]
    pub fn filled(&self, tile: usize) -> usize {
        ROWS.min(self.design.rows - tile * ROWS)
    }

    pub fn can_be_rough(&self) -> bool {
        self.design.columns + self.lookups.cells() > 0
            && self.design.rows * self.design.columns <= MOST_NARROWED
    }

    pub(super) fn rough(&self) -> &Rough {
        self.rough.get_or_init(|| {
            let dense = Narrowed::new(&self.design, self.lookups.dense.iter().cloned().flatten().collect());
            let bundles = &self.lookups.bundles;
            Rough {
                order: dense
                    .columns
                    .iter()
                    .copied()
                    .chain(bundles.iter().flat_map(|it| it.columns.clone()))
                    .collect(),
                dense,
                responses: Narrowed::whole(&self.responses),
                patterns: bundles.iter().map(|bundle| Narrowed::whole(&bundle.patterns)).collect(),
            }
        })
    }

    /// Returns the part of one chain's log likelihood that is not summed row by row, and adds its gradient.
    pub(super) fn add_normalisers(&self, parameters: &[f64], gradient: &mut [f64]) -> f64 {
        let model = &self.model;
        if model.own.count() > 0
            && let Some((value, slope)) = model.outcome.normalisers(&model.own_values(parameters))
        {
            gradient[model.start] += slope;
            return value;
        }
        0.0
    }

    /// The runs of tiles that idle threads can share. They follow from the data alone, so the number of threads
    /// changes no sum.
    pub fn parts(&self) -> impl ExactSizeIterator<Item = Range<usize>> + use<> {
        self.split(
            self.worthwhile_parts()
                .min(MOST_SUMS / (self.predictors * self.design.columns + self.lookups.cells()).max(1)),
        )
    }

    fn worthwhile_parts(&self) -> usize {
        // The link costs about as much as ten columns, and every part fills its own table of lookups.
        let work = self.design.rows * self.predictors * (self.design.columns + 10);
        (work / LEAST_WORK).min(self.design.rows / (16 * self.lookups.cells()).max(ROWS))
    }

    fn split(&self, wanted: usize) -> impl ExactSizeIterator<Item = Range<usize>> + use<> {
        let (tiles, count) = (self.design.count(), wanted.clamp(1, MOST_PARTS));
        (0..count).map(move |part| part * tiles / count..(part + 1) * tiles / count)
    }

    /// The derivatives of one tile's log likelihood in its predictors, and minus their derivatives in the
    /// predictor `moved`. Differences are accurate enough, since these only guide the tuning.
    fn scores_and_weights(
        &self,
        parameters: &[f64],
        tile: usize,
        at: &[Strip],
        moved: usize,
    ) -> [Vec<Strip>; 2] {
        const STEP: f64 = 1e-5;
        let (responses, mut space) =
            (self.responses.tile(tile), vec![[0.0; ROWS]; Double::space(&self.model)]);
        let mut tally = Double::new(&self.model, false, &mut space);
        tally.open(parameters, parameters.len());
        let [scores, mut weights] = [0.0, STEP].map(|step| {
            let mut etas = at.to_vec();
            for (index, strip) in etas.iter_mut().enumerate() {
                let shift = if index == moved { step } else { 0.0 };
                strip.iter_mut().zip(&responses[OFFSET]).for_each(|(eta, offset)| *eta += offset + shift);
            }
            vectorized(
                #[inline(always)]
                || tally.add(&mut etas, responses, self.filled(tile)),
            );
            etas
        });
        let pairs = weights.as_flattened_mut().iter_mut().zip(scores.as_flattened());
        pairs.for_each(|(weight, score)| *weight = (score - *weight) / STEP);
        [scores, weights]
    }

    /// The log likelihood over `precision` as a quadratic about some linear predictors, which are without the offset.
    pub fn expansion(&self, parameters: &[f64], etas: &[Vec<f64>], precision: f64) -> Expansion {
        /// Covers the error of differences, which could make the weights between predictors indefinite.
        const MARGIN: f64 = 1e-4;
        let (count, own) = (self.predictors, self.model.own_values(parameters));
        let (mut pulls, mut weights) = (vec![Vec::new(); count], vec![vec![Vec::new(); count]; count]);
        for tile in 0..self.design.count() {
            let strip = |etas: &Vec<f64>| {
                std::array::from_fn(|row| etas.get(tile * ROWS + row).copied().unwrap_or(0.0))
            };
            let (at, responses) = (Vec::from_iter(etas.iter().map(strip)), self.responses.tile(tile));
            let found =
                Vec::from_iter((0..count).map(|moved| self.scores_and_weights(parameters, tile, &at, moved)));
            let weight = |a: usize, b: usize, row: usize| {
                let (eta, measured) =
                    (at[a][row] + responses[OFFSET][row], found[a.max(b)][1][a.min(b)][row]);
                match self.model.outcome.curvature(eta, responses[RESPONSE][row], &own) {
                    Some(curvature) => curvature * responses.get(WEIGHT).map_or(1.0, |weights| weights[row]),
                    None if a != b => measured,
                    None => measured.max(0.0) * if count > 1 { 1.0 + MARGIN } else { 1.0 },
                }
            };
            for (a, row) in (0..count).flat_map(|a| (0..self.filled(tile)).map(move |row| (a, row))) {
                let mut pull = found[0][0][a][row];
                for b in 0..count {
                    let weight = weight(a, b, row);
                    pull += weight * at[b][row];
                    weights[a][b].push(weight / precision);
                }
                pulls[a].push(pull / precision);
            }
        }
        Expansion { pulls, weights }
    }

    /// The Hessian of the log likelihood in the coefficients, for a model without groups.
    pub fn hessian(&self, parameters: &[f64]) -> Array2<f64> {
        let (columns, gram) = (self.design.columns, Gram::new(&self.design));
        let side = self.predictors * columns;
        let parts = self.split(self.worthwhile_parts().min(MOST_ENTRIES / side.pow(2).max(1)));
        let mut parts = share(parts, |tiles| self.curvatures(parameters, &gram, tiles)).into_iter();
        let mut sums = parts.next().expect("there is a part");
        for part in parts {
            sums.iter_mut().flatten().zip(part.iter().flatten()).for_each(|(sum, part)| sum.absorb(part));
        }
        let finish = |sums: Vec<_>| Vec::from_iter(sums.into_iter().map(|sum| gram.finish(sum)));
        let blocks = Vec::from_iter(sums.into_iter().map(finish));
        Array2::from_shape_fn((side, side), |(i, j)| {
            let (i, j) = (i.max(j), i.min(j));
            -blocks[i / columns][j / columns][(i % columns, j % columns)]
        })
    }

    /// Minus that Hessian over some tiles, as the lower triangle of its blocks by linear predictor.
    fn curvatures(&self, parameters: &[f64], gram: &Gram<'_>, tiles: Range<usize>) -> Vec<Vec<Partial>> {
        let (columns, mut spare) = (self.design.columns, Vec::new());
        let mut sums =
            Vec::from_iter((0..self.predictors).map(|a| Vec::from_iter((0..=a).map(|_| gram.start()))));
        for tile in tiles {
            let at = Vec::from_iter(
                (0..self.predictors).map(|k| self.design.product(tile, &parameters[k * columns..])),
            );
            for (a, sums) in sums.iter_mut().enumerate() {
                let [_, weights] = self.scores_and_weights(parameters, tile, &at, a);
                sums.iter_mut()
                    .zip(&weights)
                    .for_each(|(sum, weights)| gram.add(sum, tile, weights, &mut spare));
            }
        }
        sums
    }
}
