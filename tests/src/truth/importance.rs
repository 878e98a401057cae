use ndarray::{Array1, Array2, Axis};
use ububu::Reference;
use ububu::base::{Stream, flat_mut, linalg, row};

use super::{Integrand, Moments, Truth};
use crate::statistics::mean_and_error;

/// The proposal's degrees of freedom. Its polynomial tails keep the weights bounded.
const FREEDOM: usize = 10;
const BLOCK: usize = 8192;
const ROUNDS: usize = 20;
const BATCHES: usize = 32;

/// Summaries by importance sampling from a Student-t law, with errors from independent batches.
///
/// The proposal starts at `centre` with unit scales, and is fitted in rounds whose draws are discarded. Draws
/// come in mirrored pairs.
pub fn importance_sample(centre: &[f64], draws: usize, integrand: impl Integrand) -> Vec<Truth> {
    let proposal = Reference::diagonal(centre.to_vec(), vec![1.0; centre.len()]).expect("a finite centre");
    let mut sampler = Sampler { proposal, stream: Stream::from_seed(1), integrand, values: Vec::new() };
    (0..ROUNDS).for_each(|_| sampler.adapt());
    let mut whole = Moments::default();
    let mut batch = |_| {
        let mut part = Moments::default();
        for _ in 0..draws.div_ceil(BATCHES * BLOCK) {
            sampler.draw_block(|log_weight, values| {
                part.add(log_weight, values);
                whole.add(log_weight, values);
            });
        }
        part.truths()
    };
    let batches: Vec<_> = (0..BATCHES).map(&mut batch).collect();
    let error =
        |of: &dyn Fn(&[Truth]) -> f64| mean_and_error(&Vec::from_iter(batches.iter().map(|b| of(b)))).1;
    let with_errors =
        |(i, truth): (usize, Truth)| Truth { se: error(&|b| b[i].mean), sd_se: error(&|b| b[i].sd), ..truth };
    whole.truths().into_iter().enumerate().map(with_errors).collect()
}

struct Sampler<F> {
    proposal: Reference,
    stream: Stream,
    integrand: F,
    values: Vec<f64>,
}

impl<F: Integrand> Sampler<F> {
    /// Shows `visit` each draw's log weight and quantities, and returns the draws.
    fn draw_block(&mut self, mut visit: impl FnMut(f64, &[f64])) -> Array2<f64> {
        let dim = self.proposal.dim();
        let mut z = Array2::zeros((BLOCK, dim));
        for pair in flat_mut(&mut z).chunks_exact_mut(2 * dim) {
            let chi_square: f64 = (0..FREEDOM).map(|_| self.stream.normal().powi(2)).sum();
            for i in 0..dim {
                pair[i] = self.stream.normal() * (FREEDOM as f64 / chi_square).sqrt();
                pair[dim + i] = -pair[i];
            }
        }
        let points = self.proposal.points_at(&z);
        for (draw, z) in z.rows().into_iter().enumerate() {
            let log_proposal = -0.5 * (FREEDOM + dim) as f64 * (z.dot(&z) / FREEDOM as f64).ln_1p();
            let log_density = (self.integrand)(row(&points, draw), &mut self.values);
            visit(log_density - log_proposal, &self.values);
        }
        points
    }

    /// Matches the proposal to the weighted moments of one block, tempered until a tenth of it counts.
    fn adapt(&mut self) {
        let mut logs = Vec::new();
        let points = self.draw_block(|log_weight, _| logs.push(log_weight));
        let peak = logs.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        let mut weights = Array1::from_iter(logs.iter().map(|log| (log - peak).max(f64::MIN)));
        while weights.exp().sum().powi(2) < 0.1 * BLOCK as f64 * weights.exp().pow2().sum() {
            weights *= 0.8;
        }
        weights = weights.exp();
        weights /= weights.sum();
        let mean = weights.dot(&points);
        let scaled = (points - &mean) * weights.sqrt().insert_axis(Axis(1));
        self.proposal = Reference::dense(mean.to_vec(), &linalg::product(&scaled.t(), &scaled))
            .expect("many draws carry weight");
    }
}
