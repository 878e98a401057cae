//! The rows of a generalised linear model, and the curvature of its likelihood.

use ndarray::Array2;
use ububu_core::simd::vectorized;

use super::gram::Gram;
use super::lookup::Lookups;
use super::outcome::{Outcome, Totals};
use super::tiles::{Strip, Tiles};

pub(super) struct Rows {
    pub design: Tiles,
    pub lookups: Lookups,
    /// Three columns: the offset, the response and the number of trials.
    pub responses: Tiles,
    pub outcome: Outcome,
    /// The number of linear predictors, which is 1 unless the response is categorical.
    pub predictors: usize,
}

impl Rows {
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
        let (columns, gram, mut spare) = (self.design.columns, Gram::new(&self.design), Vec::new());
        let mut sums =
            Vec::from_iter((0..self.predictors).map(|a| Vec::from_iter((0..=a).map(|_| gram.start()))));
        for tile in 0..self.design.count() {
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
        let finish = |sums: Vec<_>| Vec::from_iter(sums.into_iter().map(|sum| gram.finish(sum)));
        let (blocks, side) = (Vec::from_iter(sums.into_iter().map(finish)), self.predictors * columns);
        Array2::from_shape_fn((side, side), |(i, j)| {
            let (i, j) = (i.max(j), i.min(j));
            -blocks[i / columns][j / columns][(i % columns, j % columns)]
        })
    }
}
