use serde::{Deserialize, Serialize};
use statrs::function::gamma::ln_gamma;
use ububu_core::ndarray::{Array2, ArrayRef2, Axis};
use ububu_core::simd::{add_scaled, dot, exp, vectorized};
use ububu_core::{Reference, Stream, flat, flat_mut, row_mut};
use ububu_dynamics::metropolis::States;
use ububu_transport::{Layer, Transport};

/// The share of proposals that are widened, which keeps the weights in a longer tail bounded (Hesterberg, 1995).
const DEFENSIVE_SHARE: f64 = 0.1;

/// The share that follow Student's t with 2 degrees of freedom, if the target has heavy tails. Convention.
const HEAVY_SHARE: f64 = 0.05;

/// The proposal of independent Metropolis: a mixture with one component for each mode, and a wider copy of each.
///
/// It works in the coordinates of the chains' reference. By default that reference is its one Gaussian.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Mixture {
    /// Each mode's share of the proposals, and their law. The shares add up to 1.
    pub modes: Vec<(f64, Component)>,
    /// Shares of the proposals that are instead unit normals about a point in a tail. They add up to less than 0.85.
    pub tails: Vec<(f64, Vec<f64>)>,
    /// Whether some proposals follow a power law. A chain far out in such a tail would otherwise refuse every one.
    pub has_heavy_tails: bool,
}

/// The image of a Gaussian, in the target's coordinates.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Component {
    /// The Gaussian.
    pub gaussian: Reference,
    /// The map from its coordinates, which is fitted to this mode alone.
    pub transport: Transport,
}

/// The factor on a wide proposal. Its squared length then lies about three of its sds further out.
pub fn widening(dim: usize) -> f64 {
    1.0 + 2.0 / (dim as f64).sqrt()
}

impl Mixture {
    /// `count` proposals, whitened by `reference`.
    pub fn draw(&self, reference: &Reference, count: usize, stream: &mut Stream) -> Array2<f64> {
        let dim = reference.dim();
        let mut draws = Array2::zeros((count, dim));
        stream.fill_normal(flat_mut(&mut draws));
        for draw in flat_mut(&mut draws).chunks_exact_mut(dim) {
            let uniform = stream.uniform();
            if uniform >= 1.0 - DEFENSIVE_SHARE {
                draw.iter_mut().for_each(|z| *z *= widening(dim));
            } else if uniform >= 1.0 - DEFENSIVE_SHARE - self.heavy_share() {
                let exponential = -(-stream.uniform()).ln_1p().min(-f64::MIN_POSITIVE);
                draw.iter_mut().for_each(|z| *z /= exponential.sqrt());
            } else if let Some((_, centre)) = self.tails.get(pick(&self.tails, uniform)) {
                add_scaled(draw, 1.0, centre);
            }
        }
        if self.modes.is_empty() {
            return draws;
        }
        let picks =
            Vec::from_iter((0..count).map(|_| pick(&self.modes, stream.uniform()).min(self.modes.len() - 1)));
        for (index, (_, Component { gaussian, transport })) in self.modes.iter().enumerate() {
            let own = Vec::from_iter((0..count).filter(|&draw| picks[draw] == index));
            if own.is_empty() {
                continue;
            }
            let points =
                transport.points_at(&gaussian.points_at(&draws.select(Axis(0), &own).as_standard_layout()));
            for (&draw, point) in own.iter().zip(flat(&points).chunks_exact(dim)) {
                row_mut(&mut draws, draw).copy_from_slice(point);
            }
        }
        reference.whiten(&draws)
    }

    /// The logarithm of the target's density over the mixture's at each state, up to a constant.
    pub fn log_weights(&self, reference: &Reference, states: &States) -> Vec<f64> {
        let proposed = self.log_densities(reference, &states.position);
        states.energy.iter().zip(proposed).map(|(energy, proposed)| -energy - proposed).collect()
    }

    /// The log density at each whitened position, less that of N(0, I) at its mean.
    pub fn log_densities(&self, reference: &Reference, positions: &ArrayRef2<f64>) -> Vec<f64> {
        if self.modes.is_empty() {
            return self.standard_log_densities(positions);
        }
        let (points, mut sums) = (reference.points_at(positions), vec![f64::NEG_INFINITY; positions.nrows()]);
        for (share, Component { gaussian, transport }) in &self.modes {
            let height = share.ln() + reference.log_volume() - gaussian.log_volume();
            let densities = if transport.is_identity() {
                self.standard_log_densities(&gaussian.whiten(&points))
            } else {
                let own = transport.preimages(&points);
                let densities = self.standard_log_densities(&gaussian.whiten(&own));
                densities
                    .iter()
                    .zip(transport.images(&own).1)
                    .map(|(density, volume)| density - volume)
                    .collect()
            };
            sums.iter_mut().zip(densities).for_each(|(sum, density)| *sum = log_sum(*sum, height + density));
        }
        sums
    }

    fn heavy_share(&self) -> f64 {
        if self.has_heavy_tails { HEAVY_SHARE } else { 0.0 }
    }

    fn standard_log_densities(&self, positions: &ArrayRef2<f64>) -> Vec<f64> {
        let (dim, wide) = (positions.ncols(), widening(positions.ncols()));
        let plain =
            (1.0 - DEFENSIVE_SHARE - self.heavy_share() - self.tails.iter().map(|tail| tail.0).sum::<f64>())
                .ln();
        let widened = DEFENSIVE_SHARE.ln() - dim as f64 * wide.ln();
        let power = 1.0 + 0.5 * dim as f64;
        let heavy = self.has_heavy_tails.then(|| HEAVY_SHARE.ln() + ln_gamma(power));
        let heights =
            Vec::from_iter(self.tails.iter().map(|(share, centre)| share.ln() - 0.5 * dot(centre, centre)));
        let mut terms = vec![0.0; heights.len()];
        let log_density = |z: &[f64]| {
            let tails = self.tails.iter().zip(&heights).map(|((_, centre), height)| height + dot(centre, z));
            terms.iter_mut().zip(tails).for_each(|(term, tail)| *term = tail);
            let top = terms.iter().copied().fold(plain, f64::max);
            vectorized(
                #[inline(always)]
                || terms.iter_mut().for_each(|term| *term = exp(*term - top)),
            );
            let (narrow, half) = (top + (exp(plain - top) + terms.iter().sum::<f64>()).ln(), 0.5 * dot(z, z));
            let normals = log_sum(narrow - half, widened - half / (wide * wide));
            heavy.map_or(normals, |height| log_sum(normals, height - power * half.ln_1p()))
        };
        flat(positions).chunks_exact(dim).map(log_density).collect()
    }
}

/// The part in whose share a `uniform` number falls, or their number if it falls beyond them all.
fn pick<T>(parts: &[(f64, T)], mut uniform: f64) -> usize {
    let is_passed = |(share, _): &&(f64, T)| {
        uniform -= share;
        uniform >= 0.0
    };
    parts.iter().take_while(is_passed).count()
}

/// ln(eᵃ + eᵇ).
fn log_sum(a: f64, b: f64) -> f64 {
    a.max(b) + (-(a - b).abs()).exp().max(0.0).ln_1p()
}
