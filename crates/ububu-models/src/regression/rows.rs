//! The rows of a generalised linear model, and the curvature of its likelihood.

use std::ops::Range;
use std::sync::OnceLock;

use ndarray::Array2;
use ububu_core::parallel::share;
use ububu_core::simd::vectorized;

use super::gram::{Gram, Partial};
use super::lookup::Lookups;
use super::outcome::{Outcome, Totals};
use super::rough::Rough;
use super::tiles::{ROWS, Strip, Tiles};

/// The most parts in which the rows are summed.
const MOST_PARTS: usize = 64;
/// The fewest multiplications that are worth handing to another thread.
const LEAST_WORK: usize = 1 << 18;
/// The most sums in all the parts of one chain's gradient. Each takes about 80 bytes of working space.
const MOST_SUMS: usize = 1 << 12;
/// The most entries in all the parts of a Hessian.
const MOST_ENTRIES: usize = 1 << 24;

pub(super) struct Rows {
    pub design: Tiles,
    pub lookups: Lookups,
    /// Three columns: the offset, the response and the number of trials.
    pub responses: Tiles,
    pub outcome: Outcome,
    /// The number of linear predictors, which is 1 unless the response is categorical.
    pub predictors: usize,
    /// The data in single precision, made when a rough gradient first needs it.
    pub rough: OnceLock<Rough>,
}

impl Rows {
    pub fn can_be_rough(&self) -> bool {
        self.design.columns + self.lookups.cells() > 0
            && self.design.rows * self.design.columns <= Rough::MOST_ENTRIES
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
    pub fn scores_and_weights(
        &self,
        parameters: &[f64],
        tile: usize,
        at: &[Strip],
        moved: usize,
    ) -> [Vec<Strip>; 2] {
        const STEP: f64 = 1e-5;
        let responses = self.responses.tile(tile);
        let log_shape = if self.outcome.has_shape() { parameters[self.design.columns] } else { 0.0 };
        let [scores, mut weights] = [0.0, STEP].map(|step| {
            let (mut eta, mut unused) = (at.to_vec(), Totals::ZERO);
            for (index, strip) in eta.iter_mut().enumerate() {
                let shift = if index == moved { step } else { 0.0 } - log_shape;
                strip.iter_mut().zip(&responses[0]).for_each(|(eta, offset)| *eta += offset + shift);
            }
            vectorized(
                #[inline(always)]
                || self.outcome.residuals(&mut eta, responses, log_shape.exp(), false, &mut unused),
            );
            eta
        });
        let pairs = weights.as_flattened_mut().iter_mut().zip(scores.as_flattened());
        pairs.for_each(|(weight, score)| *weight = (score - *weight) / STEP);
        [scores, weights]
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
