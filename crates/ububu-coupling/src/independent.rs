use serde::{Deserialize, Serialize};
use ububu_core::ndarray::{Array2, ArrayRef2, Axis};
use ububu_core::simd::dot;
use ububu_core::{Reference, Stream, flat, flat_mut, row_mut};

/// The share of proposals that are widened, which keeps the weights in a longer tail bounded (Hesterberg, 1995).
const DEFENSIVE_SHARE: f64 = 0.1;

/// The proposal of independent Metropolis: a mixture with one Gaussian for each mode, and a wider copy of each.
///
/// It works in the coordinates of the chains' reference. By default that reference is its one Gaussian.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Mixture {
    /// Each mode's share of the proposals, and its Gaussian in the target's coordinates. The shares add up to 1.
    pub modes: Vec<(f64, Reference)>,
}

/// A wide proposal's squared length lies about three of its sds further out.
fn widening(dim: usize) -> f64 {
    1.0 + 2.0 / (dim as f64).sqrt()
}

impl Mixture {
    /// `count` proposals, whitened by `reference`.
    pub fn draw(&self, reference: &Reference, count: usize, stream: &mut Stream) -> Array2<f64> {
        let dim = reference.dim();
        let mut draws = Array2::zeros((count, dim));
        stream.fill_normal(flat_mut(&mut draws));
        for mut draw in draws.rows_mut().into_iter().filter(|_| stream.uniform() < DEFENSIVE_SHARE) {
            draw *= widening(dim);
        }
        if self.modes.is_empty() {
            return draws;
        }
        let mut pick = |_| {
            let mut left = stream.uniform();
            let passed = self.modes.iter().take_while(|(share, _)| {
                left -= share;
                left >= 0.0
            });
            passed.count().min(self.modes.len() - 1)
        };
        let picks = Vec::from_iter((0..count).map(&mut pick));
        for (index, (_, gaussian)) in self.modes.iter().enumerate() {
            let own = Vec::from_iter((0..count).filter(|&draw| picks[draw] == index));
            let points = gaussian.points_at(&draws.select(Axis(0), &own).as_standard_layout());
            for (&draw, point) in own.iter().zip(flat(&points).chunks_exact(dim)) {
                row_mut(&mut draws, draw).copy_from_slice(point);
            }
        }
        reference.whiten(&draws)
    }

    /// The log density at each whitened position, less that of N(0, I) at its mean.
    pub fn log_densities(&self, reference: &Reference, positions: &ArrayRef2<f64>) -> Vec<f64> {
        if self.modes.is_empty() {
            return standard_log_densities(positions);
        }
        let (points, mut sums) = (reference.points_at(positions), vec![f64::NEG_INFINITY; positions.nrows()]);
        for (share, gaussian) in &self.modes {
            let height = share.ln() + reference.log_volume() - gaussian.log_volume();
            for (sum, own) in sums.iter_mut().zip(standard_log_densities(&gaussian.whiten(&points))) {
                *sum = log_sum(*sum, height + own);
            }
        }
        sums
    }
}

fn standard_log_densities(positions: &ArrayRef2<f64>) -> Vec<f64> {
    let (dim, wide) = (positions.ncols(), widening(positions.ncols()));
    let heights = [(-DEFENSIVE_SHARE).ln_1p(), DEFENSIVE_SHARE.ln() - dim as f64 * wide.ln()];
    let halves = flat(positions).chunks_exact(dim).map(|z| 0.5 * dot(z, z));
    halves.map(|half| log_sum(heights[0] - half, heights[1] - half / (wide * wide))).collect()
}

/// ln(eᵃ + eᵇ).
fn log_sum(a: f64, b: f64) -> f64 {
    a.max(b) + (-(a - b).abs()).exp().max(0.0).ln_1p()
}
