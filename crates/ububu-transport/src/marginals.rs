//! The layer that makes single coordinates normal.
//!
//! The logarithm of a scale that may be near zero has a long left tail and a steep right wall. No fixed map suits both
//! that and a well-determined scale, so the map is fitted to the quantiles of an approximate marginal.

use ndarray::ArrayRef2;
use serde::{Deserialize, Serialize};
use statrs::function::erf::erfc;
use ububu_core::flat_mut;
use ububu_core::simd::{ln, vectorized};

use crate::Layer;
use crate::lanes::{LANES, ZERO, add_product, gather, scatter};

/// The knots lie this far apart, and evenly about zero. They reach 5¼ sds.
const SPACING: f64 = 0.75;
const KNOTS: usize = 15;
const REACH: f64 = SPACING * (KNOTS / 2) as f64;

/// The controls beyond each end, which lie on a line.
const PADDING: usize = 4;
/// The coefficients of each power of t in the six quintic B-splines that overlap a piece, times 120.
const PIECE: [[f64; 6]; 6] = [
    [1.0, 26.0, 66.0, 26.0, 1.0, 0.0],
    [-5.0, -50.0, 0.0, 50.0, 5.0, 0.0],
    [10.0, 20.0, -60.0, 20.0, 10.0, 0.0],
    [-10.0, 20.0, 0.0, -20.0, 10.0, 0.0],
    [5.0, -20.0, 30.0, -20.0, 5.0, 0.0],
    [-1.0, 5.0, -10.0, 10.0, -5.0, 1.0],
];

/// An increasing B-spline, which is straight far out. It is quintic, since the mapped density has its slope as a factor,
/// and a Langevin integrator keeps its order only with three derivatives of that.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Spline {
    /// They increase, so the spline does.
    controls: [f64; KNOTS + 2 * PADDING],
}

impl Spline {
    /// The spline that changes nothing.
    pub fn identity() -> Self {
        Self { controls: std::array::from_fn(|k| SPACING * (k as f64 - PADDING as f64) - REACH) }
    }

    /// The spline that carries a standard normal to a density. `profile` lists increasing points, each with the log
    /// density there, and must reach well into both tails. `None` if it is too poor.
    pub fn to_density(profile: &[(f64, f64)]) -> Option<Self> {
        let top = profile.iter().map(|point| point.1).fold(f64::NEG_INFINITY, f64::max);
        // The log density is taken as straight between the points, which gives masses and quantiles in closed form.
        let piece = |pair: &[(f64, f64)]| {
            let slope = (pair[1].1 - pair[0].1) / (pair[1].0 - pair[0].0);
            let slope = slope.abs().max(1e-6 / (pair[1].0 - pair[0].0)).copysign(slope);
            let (start, end) = ((pair[0].1 - top).exp(), (pair[1].1 - top).exp());
            let mass = start.max(end) * -(-slope.abs() * (pair[1].0 - pair[0].0)).exp_m1() / slope.abs();
            (slope, mass)
        };
        let pieces = Vec::from_iter(profile.windows(2).map(piece));
        let total: f64 = pieces.iter().map(|piece| piece.1).sum();
        let (mut quantiles, mut index, mut below) = ([0.0; KNOTS], 0, 0.0);
        for (knot, quantile) in quantiles.iter_mut().enumerate() {
            let wanted = total * 0.5 * erfc((REACH - SPACING * knot as f64) / 2f64.sqrt());
            while below + pieces.get(index)?.1 < wanted {
                (below, index) = (below + pieces[index].1, index + 1);
            }
            let (slope, mass) = pieces[index];
            let (share, width) = ((wanted - below) / mass, profile[index + 1].0 - profile[index].0);
            // Measured from the higher end, so that nothing overflows.
            let (end, share) = if slope > 0.0 { (index + 1, 1.0 - share) } else { (index, share) };
            *quantile = profile[end].0 + (share * (-slope.abs() * width).exp_m1()).ln_1p() / slope;
        }
        // A B-spline passes inside its controls, so aim off by as much.
        let (mut controls, last) = ([0.0; KNOTS + 2 * PADDING], PADDING + KNOTS - 1);
        controls[PADDING..=last].copy_from_slice(&quantiles);
        for knot in 1..KNOTS - 1 {
            let (before, after) =
                (quantiles[knot] - quantiles[knot - 1], quantiles[knot + 1] - quantiles[knot]);
            let limit = before.min(after) / 3.0;
            controls[PADDING + knot] -= (0.25 * (after - before)).max(-limit).min(limit);
        }
        for out in 1..=PADDING {
            controls[PADDING - out] = 2.0 * controls[PADDING - out + 1] - controls[PADDING - out + 2];
            controls[last + out] = 2.0 * controls[last + out - 1] - controls[last + out - 2];
        }
        controls.is_sorted_by(|a, b| a < b && b.is_finite()).then_some(Self { controls })
    }

    /// The value at `y`, and the first and second derivatives.
    #[inline(always)]
    pub fn at(&self, y: f64) -> [f64; 3] {
        self.at_each([y]).map(|[one]| one)
    }

    #[inline(always)]
    fn at_each<const N: usize>(&self, y: [f64; N]) -> [[f64; N]; 3] {
        let end = REACH + 2.0 * SPACING;
        let (mut t, mut beyond, mut middle, mut controls) = ([0.0; N], [0.0; N], [0.0; N], [[0.0; N]; 6]);
        for lane in 0..N {
            let inside = y[lane].clamp(-end, end);
            let place = (inside + end) * (1.0 / SPACING);
            let piece = (place as u32 as usize).min(KNOTS + 2);
            (t[lane], beyond[lane], middle[lane]) =
                (place - piece as f64, y[lane] - inside, self.controls[piece + 2]);
            for (k, controls) in controls.iter_mut().enumerate() {
                // Differences keep the digits of a narrow spline that lies far from zero.
                controls[lane] = self.controls[piece + k] - middle[lane];
            }
        }
        let [mut value, mut slope, mut bend] = [[0.0; N]; 3];
        for weights in PIECE.iter().rev() {
            for lane in 0..N {
                let mut coefficient = 0.0;
                for k in [0, 1, 3, 4, 5] {
                    coefficient += weights[k] / 120.0 * controls[k][lane];
                }
                bend[lane] = bend[lane] * t[lane] + 2.0 * slope[lane];
                slope[lane] = slope[lane] * t[lane] + value[lane];
                value[lane] = value[lane] * t[lane] + coefficient;
            }
        }
        for lane in 0..N {
            slope[lane] *= 1.0 / SPACING;
            bend[lane] *= 1.0 / (SPACING * SPACING);
            value[lane] += middle[lane] + slope[lane] * beyond[lane];
        }
        [value, slope, bend]
    }

    /// The point that it takes to `x`.
    pub fn inverse(&self, x: f64) -> f64 {
        // Newton's method, from between the knots whose controls lie either side of x.
        let knot = self.controls[PADDING..PADDING + KNOTS].partition_point(|&control| control < x) as f64;
        let mut y = SPACING * (knot - 0.5) - REACH;
        for step in 0..64 {
            let [value, slope, _] = self.at(y);
            let change = (x - value) / slope;
            let is_straight = y.abs() >= REACH && change * y > 0.0;
            let limit = if is_straight { f64::INFINITY } else { SPACING / f64::from(step + 1) };
            y += change.max(-limit).min(limit);
            if change.abs() < 1e-8 {
                break;
            }
        }
        y
    }
}

/// A [`Spline`] for each of some coordinates.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Marginals {
    /// Each with its coordinate.
    pub splines: Vec<(usize, Spline)>,
}

impl Layer for Marginals {
    fn forward(&self, rows: &mut ArrayRef2<f64>, log_volumes: &mut [f64], tape: &mut Vec<f64>) {
        let dim = rows.ncols();
        vectorized(
            #[inline(always)]
            || {
                for (points, log_volumes) in
                    flat_mut(rows).chunks_mut(LANES * dim).zip(log_volumes.chunks_mut(LANES))
                {
                    let mut log_volume = ZERO;
                    for (coordinate, spline) in &self.splines {
                        let [value, slope, mut volume_slope] =
                            spline.at_each(gather(points, dim, *coordinate));
                        scatter(value, points, dim, *coordinate);
                        for lane in 0..LANES {
                            log_volume[lane] += ln(slope[lane]);
                            volume_slope[lane] /= slope[lane];
                        }
                        tape.extend_from_slice([slope, volume_slope].as_flattened());
                    }
                    log_volumes.iter_mut().zip(log_volume).for_each(|(sum, term)| *sum += term);
                }
            },
        );
    }

    fn pull_back(&self, scores: &mut ArrayRef2<f64>, tape: &mut Vec<f64>) {
        let start = tape.len() - 2 * scores.nrows().next_multiple_of(LANES) * self.splines.len();
        let (dim, mut own) = (scores.ncols(), tape[start..].as_chunks::<LANES>().0.as_chunks().0.iter());
        for scores in flat_mut(scores).chunks_mut(LANES * dim) {
            for (&(coordinate, _), &[slope, mut score]) in self.splines.iter().zip(&mut own) {
                add_product(&mut score, slope, gather(scores, dim, coordinate));
                scatter(score, scores, dim, coordinate);
            }
        }
        tape.truncate(start);
    }

    fn inverse(&self, rows: &mut ArrayRef2<f64>) {
        for (coordinate, spline) in &self.splines {
            rows.column_mut(*coordinate).mapv_inplace(|x| spline.inverse(x));
        }
    }
}
