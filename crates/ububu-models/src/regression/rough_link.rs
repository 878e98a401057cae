//! Each family's derivative in the linear predictor, in single precision, for the [`rough`](super::rough) pass.

use std::f32::consts::{LN_2, LOG2_E};

use pulp::Simd;
use ububu_core::simd::ln;

use super::outcome::{BELL_HEIGHT, Outcome};
use super::special::TAIL_POWERS;
use super::tiles::ROWS;

/// The chains that advance together.
pub(super) const LANES: usize = 16;
/// One number for each of them.
pub(super) type Cell = [f32; LANES];
/// One cell for each row of a tile.
pub(super) type Cells = [Cell; ROWS];

/// The negative binomial's shapes, and the sums that make the derivatives in their logarithms.
#[derive(Default)]
pub(super) struct ShapeTotals {
    shapes: Cell,
    log_shapes: Cell,
    /// Of −ln(1 + e^η), and of the residuals.
    log_failures: [f64; LANES],
    residuals: [f64; LANES],
}

impl ShapeTotals {
    pub fn set(&mut self, lane: usize, log_shape: f64) {
        (self.log_shapes[lane], self.shapes[lane]) = (log_shape as f32, log_shape.exp() as f32);
    }

    pub fn slope(&self, lane: usize, shape: f64) -> f64 {
        shape * self.log_failures[lane] - self.residuals[lane]
    }
}

/// Runs `body` on each entry of some cells, in one flat loop, which is sure to be vectorised.
macro_rules! each_entry {
    ($($name:ident = $cells:expr),* => $body:expr) => {{
        $(let $name: &mut [f32] = $cells.as_flattened_mut();)*
        for entry in 0..ROWS * LANES {
            $(let $name = &mut $name[entry];)*
            $body;
        }
    }};
}

/// Replaces the linear predictors with the log likelihood's derivatives in them. `responses` are the offset, the
/// response and the number of trials.
#[inline(always)]
pub(super) fn residuals<S: Simd>(
    simd: S,
    outcome: &Outcome,
    etas: &mut [Cells],
    responses: &[[f32; ROWS]],
    totals: &mut ShapeTotals,
) {
    let (eta, counts, trials) = (&mut etas[0], &responses[1], &responses[2]);
    match outcome {
        Outcome::Logit { .. } => {
            each_entry!(eta = eta => *eta = logistic(*eta));
            subtract_from(simd, counts, trials, eta);
        }
        Outcome::Poisson => {
            each_entry!(eta = eta => *eta = exp(*eta));
            subtract_from(simd, counts, &[1.0; ROWS], eta);
        }
        Outcome::Probit { .. } => {
            let (mut y, mut n) = (spread(simd, counts), spread(simd, trials));
            each_entry!(eta = eta, y = y, n = n => *eta = probit(*eta, *y, *n));
        }
        Outcome::NegativeBinomial(_) => negative_binomial(simd, eta, counts, totals),
        Outcome::Categorical => {
            let (mut y, mut top, mut sum) =
                (spread(simd, counts), [[0.0; LANES]; ROWS], [[0.0; LANES]; ROWS]);
            for eta in etas.iter_mut() {
                each_entry!(eta = eta, top = top => *top = larger(*eta, *top));
            }
            each_entry!(sum = sum, top = top => *sum = exp(-*top));
            for eta in etas.iter_mut() {
                each_entry!(eta = eta, sum = sum, top = top => { *eta = exp(*eta - *top); *sum += *eta });
            }
            for (eta, class) in etas.iter_mut().zip(1u16..) {
                each_entry!(eta = eta, sum = sum, y = y => *eta = f32::from(*y == f32::from(class)) - *eta / *sum);
            }
        }
    }
}

/// In η − ln(shape), this is a binomial with y + shape trials.
#[inline(always)]
fn negative_binomial<S: Simd>(simd: S, eta: &mut Cells, counts: &[f32; ROWS], totals: &mut ShapeTotals) {
    let (mut y, mut shape, mut log_shape) =
        (spread(simd, counts), [totals.shapes; ROWS], [totals.log_shapes; ROWS]);
    // These two are overwritten with the parts of ln(1 + e^η): max(η, 0), and a factor from a half to 1.
    each_entry!(eta = eta, y = y, shape = shape, log_shape = log_shape => {
        let shifted = *eta - *log_shape;
        let p = logistic(shifted);
        (*eta, *log_shape, *shape) = ((*y + *shape).mul_add(-p, *y), larger(shifted, 0.0), larger(p, 1.0 - p));
    });
    let (mut sums, mut rises, mut factors): (Cell, Cell, Cell) = ([0.0; LANES], [0.0; LANES], [1.0; LANES]);
    for vector in 0..LANES / S::F32_LANES {
        let part = |cell: &Cell| S::as_simd_f32s(cell).0[vector];
        let (mut sum, mut rise, mut factor) = (part(&sums), part(&rises), part(&factors));
        for row in 0..ROWS {
            sum = simd.add_f32s(sum, part(&eta[row]));
            rise = simd.add_f32s(rise, part(&log_shape[row]));
            factor = simd.mul_f32s(factor, part(&shape[row]));
        }
        for (cell, total) in [(&mut sums, sum), (&mut rises, rise), (&mut factors, factor)] {
            S::as_mut_simd_f32s(cell).0[vector] = total;
        }
    }
    for lane in 0..LANES {
        totals.residuals[lane] += f64::from(sums[lane]);
        totals.log_failures[lane] += ln(factors[lane].into()) - f64::from(rises[lane]);
    }
}

/// Each row's value in every lane.
#[inline(always)]
fn spread<S: Simd>(simd: S, values: &[f32; ROWS]) -> Cells {
    let mut cells = [[0.0; LANES]; ROWS];
    for row in 0..ROWS {
        S::as_mut_simd_f32s(&mut cells[row]).0.fill(simd.splat_f32s(values[row]));
    }
    cells
}

/// Replaces each row's `means` with its count less its number of trials times them.
#[inline(always)]
fn subtract_from<S: Simd>(simd: S, counts: &[f32; ROWS], trials: &[f32; ROWS], means: &mut Cells) {
    for row in 0..ROWS {
        for mean in S::as_mut_simd_f32s(&mut means[row]).0 {
            *mean = simd.mul_add_e_f32s(*mean, simd.splat_f32s(-trials[row]), simd.splat_f32s(counts[row]));
        }
    }
}

#[inline(always)]
fn larger(a: f32, b: f32) -> f32 {
    if a > b { a } else { b }
}

/// eˣ as the two parts of a Padé approximant. It levels off where products and sums of it could leave the range.
#[inline(always)]
fn exp_ratio(x: f32) -> (f32, f32) {
    /// Adding this rounds to an integer, and leaves that integer plus the exponent's bias in the low bits.
    const ROUNDER: f32 = 12_582_912.0 + 127.0;
    let x = larger(if x < 50.0 { x } else { 50.0 }, -50.0);
    let shifted = x.mul_add(LOG2_E, ROUNDER);
    let rest = (shifted - ROUNDER).mul_add(-LN_2, x);
    let (even, odd) = ((rest * rest).mul_add(12.0, 120.0), rest.mul_add(rest, 60.0));
    (rest.mul_add(odd, even) * f32::from_bits(shifted.to_bits() << 23), rest.mul_add(-odd, even))
}

#[inline(always)]
fn exp(x: f32) -> f32 {
    let (above, below) = exp_ratio(x);
    above / below
}

#[inline(always)]
fn logistic(x: f32) -> f32 {
    let (above, below) = exp_ratio(x);
    above / (above + below)
}

#[inline(always)]
fn probit(eta: f32, successes: f32, trials: f32) -> f32 {
    // As in `normal_tail`, without the powers that single precision cannot see.
    let (inverse, bell) = (1.0 / (eta.abs() + 5.0), exp(-0.5 * eta * eta));
    let (t, mut sum) = ((eta.abs() - 5.0) * inverse, 0.0);
    for powers in [TAIL_POWERS[3], TAIL_POWERS[2], TAIL_POWERS[1], TAIL_POWERS[0]] {
        let pair = |low: usize| (powers[low + 1] as f32).mul_add(t, powers[low] as f32);
        sum = f32::mul_add(sum, (t * t) * (t * t), pair(2).mul_add(t * t, pair(0)));
    }
    let factor = sum * inverse;
    let (likelier, unlikely) = (1.0 - bell * factor, if eta > 0.0 { trials - successes } else { successes });
    let pull = (trials - unlikely) * bell * factor - unlikely * likelier;
    let outwards = BELL_HEIGHT as f32 * pull / (factor * likelier);
    if eta > 0.0 { outwards } else { -outwards }
}
