//! The rows of a generalised linear model, and the curvature of its likelihood.

use ndarray::{Array2, ArrayView2, s};
use ububu_core::simd::vectorized;
use ububu_core::{flat_mut, linalg};

use super::lookup::Lookups;
use super::outcome::{Outcome, Totals};
use super::tiles::{ROWS, Strip, Tiles};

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
        let columns = self.design.columns;
        let mut hessian = Array2::zeros((self.predictors * columns, self.predictors * columns));
        let mut weighted = Array2::zeros((columns, ROWS));
        for tile in 0..self.design.count() {
            let at = Vec::from_iter(
                (0..self.predictors).map(|k| self.design.product(tile, &parameters[k * columns..])),
            );
            let design = ArrayView2::from(self.design.tile(tile));
            for a in 0..self.predictors {
                let [_, weights] = self.scores_and_weights(parameters, tile, &at, a);
                for (b, weights) in weights.iter().enumerate().take(a + 1) {
                    let strips = flat_mut(&mut weighted).as_chunks_mut::<ROWS>().0;
                    for (strip, column) in strips.iter_mut().zip(self.design.tile(tile)) {
                        *strip = std::array::from_fn(|row| column[row] * weights[row]);
                    }
                    let mut part =
                        hessian.slice_mut(s![a * columns..(a + 1) * columns, b * columns..(b + 1) * columns]);
                    linalg::multiply_add(&mut part, -1.0, &weighted, &design.t());
                }
            }
        }
        Array2::from_shape_fn(hessian.dim(), |(i, j)| hessian[(i.max(j), i.min(j))])
    }
}
