//! A smooth increasing map that makes one coordinate's posterior nearly normal.
//!
//! The log of a scale that may be near zero has a long left tail and a steep right wall. No fixed map suits
//! both that and a well-determined scale, so the map is fitted to the quantiles of an approximate marginal.

use statrs::function::erf::erfc;
use ububu_core::simd::{exp, ln};

const KNOTS: usize = 8;
/// How widely each corner is rounded.
const ROUNDING: f64 = 0.4;

/// A broken line with rounded corners at −3.5, −2.5, …, 3.5.
#[derive(Clone, Copy)]
pub(super) struct Warp {
    level: f64,
    slope: f64,
    turns: [f64; KNOTS],
}

impl Warp {
    pub const IDENTITY: Self = Self { level: 0.0, slope: 1.0, turns: [0.0; KNOTS] };

    /// The map's value at `x`, and its first and second derivatives.
    #[inline(always)]
    pub fn at(&self, x: f64) -> [f64; 3] {
        let [mut values, mut slopes, mut bends] = [[0.0; KNOTS]; 3];
        for knot in 0..KNOTS {
            let past = (x + 3.5 - knot as f64) * (1.0 / ROUNDING);
            let small = exp(-past.abs());
            let large = 1.0 / (1.0 + small);
            let (ramp, step) = if past > 0.0 { (past, large) } else { (0.0, small * large) };
            values[knot] = self.turns[knot] * (ramp - ln(large));
            slopes[knot] = self.turns[knot] * step;
            bends[knot] = self.turns[knot] * small * large * large;
        }
        [
            self.level + self.slope * x + ROUNDING * values.iter().sum::<f64>(),
            self.slope + slopes.iter().sum::<f64>(),
            bends.iter().sum::<f64>() * (1.0 / ROUNDING),
        ]
    }

    /// The point that the map takes to `value`, by bisection.
    pub fn inverse(&self, value: f64) -> f64 {
        let (mut low, mut high) = (-1e9, 1e9);
        for _ in 0..80 {
            let middle = 0.5 * (low + high);
            (low, high) = if self.at(middle)[0] < value { (middle, high) } else { (low, middle) };
        }
        low
    }

    /// The map that carries a standard normal to the density whose log is `profile`, a list of increasing
    /// points with their values. `None` if the profile is too poor.
    pub fn fitted(profile: &[(f64, f64)]) -> Option<Self> {
        const PIECES: u32 = 16;
        let top = profile.iter().map(|point| point.1).fold(f64::NEG_INFINITY, f64::max);
        let mut masses = vec![(profile.first()?.0, 0.0)];
        for pair in profile.windows(2) {
            let (width, rise) =
                ((pair[1].0 - pair[0].0) / f64::from(PIECES), (pair[1].1 - pair[0].1) / f64::from(PIECES));
            for piece in (0..PIECES).map(f64::from) {
                let mass = masses.last()?.1 + width * (pair[0].1 - top + (piece + 0.5) * rise).exp();
                masses.push((pair[0].0 + (piece + 1.0) * width, mass));
            }
        }
        let total = masses.last().filter(|last| last.1 > 0.0)?.1;
        let node = |index: usize| index as f64 - 4.5;
        let quantiles: [f64; KNOTS + 2] = std::array::from_fn(|index| {
            let mass = total * 0.5 * erfc(-node(index) / 2f64.sqrt());
            let above = masses.partition_point(|point| point.1 < mass);
            let (low, high) = (masses[above - 1], masses[above]);
            low.0 + (high.0 - low.0) * (mass - low.1) / (high.1 - low.1)
        });
        // Rounding the corners moves the line off the quantiles, so aim off by as much.
        let (mut aims, mut warp) = (quantiles, Self::IDENTITY);
        for _ in 0..3 {
            let slope = |index: usize| {
                (aims[index + 1] - aims[index]).max(0.3 * (quantiles[index + 1] - quantiles[index]))
            };
            warp = Self {
                level: 0.0,
                slope: slope(0),
                turns: std::array::from_fn(|knot| slope(knot + 1) - slope(knot)),
            };
            warp.level = 0.5 * (quantiles[4] + quantiles[5] - warp.at(-0.5)[0] - warp.at(0.5)[0]);
            (0..KNOTS + 2).for_each(|index| aims[index] += quantiles[index] - warp.at(node(index))[0]);
        }
        warp.level.is_finite().then_some(warp)
    }
}
