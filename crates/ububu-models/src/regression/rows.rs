//! The log likelihood of a generalised linear model, in one pass over the tiles for a whole block of chains.

use ndarray::{Array2, ArrayView2, s};
use pulp::{Arch, Simd, WithSimd};
use ububu_core::linalg;
use ububu_core::simd::vectorized;

use super::groups::Groups;
use super::outcome::{Outcome, Sums};
use super::tiles::{ROWS, Strip, Tiles, backward, forward};

/// How many chains share each load of a tile.
const CHAINS: usize = 4;
/// The most lanes in any CPU's vector.
const MOST_LANES: usize = 8;

pub(super) struct Rows {
    pub design: Tiles,
    /// Three columns: the offset, the response and the number of trials.
    pub responses: Tiles,
    pub outcome: Outcome,
    /// The number of linear predictors, which is 1 unless the response is categorical.
    pub predictors: usize,
}

/// Parameters of some chains, one after another, with room for the results.
pub(super) struct Block<'a> {
    pub dim: usize,
    pub parameters: &'a [f64],
    /// Zero on entry.
    pub gradients: &'a mut [f64],
    pub values: &'a mut [f64],
    pub values_wanted: bool,
}

struct Pass<'a> {
    rows: &'a Rows,
    groups: &'a [Groups],
    block: Block<'a>,
    space: &'a mut [Strip],
}

impl Rows {
    fn coefficients(&self) -> usize {
        self.predictors * self.design.columns
    }

    /// How many strips of working space a block needs.
    pub fn space(&self, width: usize) -> usize {
        CHAINS * self.predictors + (width * (self.coefficients() * (MOST_LANES + 1) + 1)).div_ceil(ROWS)
    }

    /// Adds the log likelihood and its gradient to the block's.
    pub fn evaluate<'a>(&'a self, groups: &'a [Groups], block: Block<'a>, space: &'a mut [Strip]) {
        Arch::new().dispatch(Pass { rows: self, groups, block, space });
    }

    /// The negative binomial's log shape, and zero for other families.
    #[inline(always)]
    fn log_shape(&self, parameters: &[f64]) -> f64 {
        if matches!(self.outcome, Outcome::NegativeBinomial(_)) {
            parameters[self.coefficients()]
        } else {
            0.0
        }
    }

    /// One tile's linear predictors at one point, without the offset.
    pub fn linear_predictors(&self, groups: &[Groups], parameters: &[f64], tile: usize) -> Vec<Strip> {
        let mut predictors = vec![[0.0; ROWS]; self.predictors];
        vectorized(
            #[inline(always)]
            || forward(pulp::Scalar::new(), self.design.tile(tile), parameters, &mut predictors),
        );
        groups.iter().for_each(|term| term.gather(tile, parameters, &mut predictors[0]));
        predictors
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
        let (responses, log_shape) = (self.responses.tile(tile), self.log_shape(parameters));
        let [scores, mut weights] = [0.0, STEP].map(|step| {
            let mut eta = at.to_vec();
            for (index, strip) in eta.iter_mut().enumerate() {
                let shift = if index == moved { step } else { 0.0 } - log_shape;
                strip.iter_mut().zip(&responses[0]).for_each(|(eta, offset)| *eta += offset + shift);
            }
            vectorized(
                #[inline(always)]
                || self.outcome.residuals(&mut eta, &responses[1], &responses[2], log_shape.exp(), false),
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
        let mut hessian = Array2::zeros((self.coefficients(), self.coefficients()));
        let mut weighted = Array2::zeros((columns, ROWS));
        for tile in 0..self.design.count() {
            let at = self.linear_predictors(&[], parameters, tile);
            let design = ArrayView2::from(self.design.tile(tile));
            for a in 0..self.predictors {
                let [_, weights] = self.scores_and_weights(parameters, tile, &at, a);
                for (b, weights) in weights.iter().enumerate().take(a + 1) {
                    let strips = ububu_core::flat_mut(&mut weighted).as_chunks_mut::<ROWS>().0;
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

impl WithSimd for Pass<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self { rows, groups, block: Block { dim, parameters, gradients, values, values_wanted }, space } =
            self;
        let (width, count, each) = (values.len(), rows.coefficients(), rows.predictors);
        let (predictors, space) = space.split_at_mut(CHAINS * each);
        let (sums, space) = space.as_flattened_mut().split_at_mut(width * count * S::F64_LANES);
        let (coefficients, shapes) = space.split_at_mut(width * count);
        sums.fill(0.0);
        let sums = S::as_mut_simd_f64s(sums).0;
        let shaped = if let Outcome::NegativeBinomial(counts) = &rows.outcome { Some(counts) } else { None };
        for chain in 0..width {
            coefficients[chain * count..][..count].copy_from_slice(&parameters[chain * dim..][..count]);
            if let Some(counts) = shaped {
                shapes[chain] = parameters[chain * dim + count].exp();
                let Sums { value, by_shape } = counts.sums(shapes[chain]);
                values[chain] += value;
                gradients[chain * dim + count] += by_shape;
            }
        }

        for tile in 0..rows.design.count() {
            let (design, responses) = (rows.design.tile(tile), rows.responses.tile(tile));
            for first in (0..width).step_by(CHAINS) {
                let predictors = &mut predictors[..CHAINS.min(width - first) * each];
                for (strips, chain) in predictors.chunks_mut(each).zip(first..) {
                    let parameters = &parameters[chain * dim..][..dim];
                    let log_shape = rows.log_shape(parameters);
                    for strip in strips.iter_mut() {
                        for row in 0..ROWS {
                            strip[row] = responses[0][row] - log_shape;
                        }
                    }
                    for term in groups {
                        term.gather(tile, parameters, &mut strips[0]);
                    }
                }
                forward(simd, design, &coefficients[first * count..], predictors);
                for (strips, chain) in predictors.chunks_mut(each).zip(first..) {
                    let part = rows.outcome.residuals(
                        strips,
                        &responses[1],
                        &responses[2],
                        shapes[chain],
                        values_wanted,
                    );
                    let gradient = &mut gradients[chain * dim..][..dim];
                    values[chain] += part.value;
                    if shaped.is_some() {
                        gradient[count] += part.by_shape;
                    }
                    for term in groups {
                        term.scatter(tile, &strips[0], gradient);
                    }
                }
                backward(simd, design, predictors, &mut sums[first * count..]);
            }
        }
        for chain in 0..width {
            for (entry, &sum) in gradients[chain * dim..].iter_mut().zip(&sums[chain * count..][..count]) {
                *entry += simd.reduce_sum_f64s(sum);
            }
        }
    }
}
