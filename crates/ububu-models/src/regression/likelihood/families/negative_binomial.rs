//! Counts with the variance μ + μ²/shape, under the log link.

use ububu_core::Stream;
use ububu_core::simd::{Real, larger, ln, ln_1p, vectorized};

use super::gamma::unit_gamma;
use super::poisson::{Poisson, count};
use crate::regression::kernels::special::{logistic, stirling};
use crate::regression::likelihood::outcome::{CONSTANTS, Factor, Outcome, Rowwise, Terms};

/// The factors shape + k of Γ(y + shape)/Γ(shape) are taken one by one up to here, and then by Stirling's series.
const SMALL: usize = 16;
const LANES: usize = 8;

/// The counts, arranged for the weighted sum of ln Γ(y + shape) − ln Γ(shape).
pub(crate) struct NegativeBinomial {
    /// The weight of the counts that exceed 0, 1, 2, ….
    above: [f64; SMALL],
    /// How far the distinct larger counts exceed [`SMALL`], and their weights.
    large: Vec<([f64; LANES], [f64; LANES])>,
}

impl NegativeBinomial {
    pub fn new(y: &[f64], weights: &[f64]) -> Self {
        let exceeding = |least: usize| y.iter().zip(weights).filter(move |(y, _)| **y > least as f64);
        let above = std::array::from_fn(|k| exceeding(k).map(|(_, weight)| weight).sum());
        let mut large = Vec::from_iter(exceeding(SMALL).map(|(y, &weight)| (y - SMALL as f64, weight)));
        large.sort_by(|a, b| a.0.total_cmp(&b.0));
        let merged = |run: &[(f64, f64)]| (run[0].0, run.iter().map(|count| count.1).sum());
        let mut terms: Vec<(f64, f64)> = large.chunk_by(|a, b| a.0 == b.0).map(merged).collect();
        terms.resize(terms.len().next_multiple_of(LANES), (0.0, 0.0));
        let lanes = |terms: &[(f64, f64); LANES]| (terms.map(|term| term.0), terms.map(|term| term.1));
        Self { above, large: terms.as_chunks().0.iter().map(lanes).collect() }
    }
}

/// ln Γ(base + excess) − ln Γ(base) and its derivative in a base of at least [`SMALL`], which may dwarf the excess.
#[inline(always)]
fn rise(base: f64, excess: f64) -> (f64, f64) {
    let (top, log_ratio) = (base + excess, ln_1p(excess / base));
    let (upper, lower) = (stirling(top), stirling(base));
    let value = (base - 0.5) * log_ratio + excess * (ln(top) - 1.0) + (upper.0 - lower.0);
    (value, log_ratio + 0.5 * excess / (base * top) + (upper.1 - lower.1))
}

impl Rowwise for NegativeBinomial {
    const OWN: usize = 1;
    const FACTOR: Factor = Factor::Powered;

    /// In η − ln(shape), this is a binomial with y + shape trials.
    #[inline(always)]
    fn terms<R: Real>(eta: R, [y, _]: [R; 2], [shape, log_shape, ..]: [R; CONSTANTS]) -> Terms<R> {
        let odds = eta - log_shape;
        let p = logistic(odds);
        // ln(1 − p) is ln(factor) − rest. A huge shape would magnify the rounding of a factor near 1.
        let series = p * p.mul_add(p.mul_add(R::of(1.0 / 3.0), R::of(0.5)), R::ONE);
        let (factor, rest) =
            if p < R::of(1e-4) { (R::ONE, series) } else { (larger(p, R::ONE - p), larger(odds, R::ZERO)) };
        let slope = (y + shape).mul_add(-p, y);
        let value = y * (odds - rest + ln(factor)) - shape * rest;
        Terms { value, factor, slope, by_own: [-shape.mul_add(rest, slope), R::ZERO] }
    }
}

impl Outcome for NegativeBinomial {
    fn constants(&self, own: &[f64], constants: &mut [f64]) {
        constants[..2].copy_from_slice(&[own[0], own[0].ln()]);
    }

    fn normaliser(&self, y: f64, trials: f64, own: &[f64]) -> f64 {
        let first: f64 = (0..SMALL.min(y as usize)).map(|k| (own[0] + k as f64).ln()).sum();
        let later = if y > SMALL as f64 { rise(own[0] + SMALL as f64, y - SMALL as f64).0 } else { 0.0 };
        first + later + Poisson.normaliser(y, trials, own)
    }

    fn normalisers(&self, own: &[f64]) -> Option<(f64, f64)> {
        let shape = own[0];
        vectorized(
            #[inline(always)]
            || {
                let (mut values, mut slopes) = ([0.0; SMALL], [0.0; SMALL]);
                for k in 0..SMALL {
                    values[k] = self.above[k] * ln(shape + k as f64);
                    slopes[k] = self.above[k] / (shape + k as f64);
                }
                for (excesses, weights) in &self.large {
                    for lane in 0..LANES {
                        let (value, slope) = rise(shape + SMALL as f64, excesses[lane]);
                        values[lane] += weights[lane] * value;
                        slopes[lane] += weights[lane] * slope;
                    }
                }
                Some((values.iter().sum(), shape * slopes.iter().sum::<f64>()))
            },
        )
    }

    fn expect(&self, etas: &[f64], own: &[f64], means: &mut [f64]) {
        Poisson.expect(etas, own, means);
    }

    fn draw(&self, etas: &[f64], _trials: f64, own: &[f64], stream: &mut Stream) -> f64 {
        count(etas[0].exp() * unit_gamma(own[0], stream), stream)
    }
}
