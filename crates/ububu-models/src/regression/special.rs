//! Special functions for the likelihoods. Like those of `ububu_core::simd`, they vectorise when inlined.

use std::f64::consts::{LN_2, LOG2_E};

use ububu_core::simd::ln;

/// eˣ as the two parts of a Padé approximant, with a relative error of about (10 + |x|)·10⁻¹⁶ up to |x| = 690,
/// where it levels off. That is half the multiplications of a polynomial, and the divider is otherwise idle.
#[inline(always)]
fn exp_ratio(x: f64) -> (f64, f64) {
    /// Adding this rounds to an integer, and leaves that integer plus the exponent's bias in the low bits.
    const ROUNDER: f64 = 6_755_399_441_055_744.0 + 1023.0;
    // Unlike `clamp`, each of these is one instruction.
    let x = if x > 690.0 { 690.0 } else { x };
    let x = if x < -690.0 { -690.0 } else { x };
    let shifted = x.mul_add(LOG2_E, ROUNDER);
    let rest = (shifted - ROUNDER).mul_add(-LN_2, x);
    let square = rest * rest;
    let even = square.mul_add(30.0, 3360.0).mul_add(square, 30240.0);
    let odd = (square + 420.0).mul_add(square, 15120.0);
    (rest.mul_add(odd, even) * f64::from_bits(shifted.to_bits() << 52), rest.mul_add(-odd, even))
}

/// eˣ, as [`exp_ratio`] gives it.
#[inline(always)]
pub(super) fn exp(x: f64) -> f64 {
    let (above, below) = exp_ratio(x);
    above / below
}

/// 1/(1 + e⁻ˣ).
#[inline(always)]
pub(super) fn logistic(x: f64) -> f64 {
    let (above, below) = exp_ratio(x);
    above / (above + below)
}

/// The interpolant of (a + 5) Φ(−a) exp(a²/2) at 20 Chebyshev points in t = (a − 5)/(a + 5).
pub(super) const TAIL_POWERS: [[f64; 4]; 5] = [
    [0.7691930497500528, -0.6653825028900557, 0.49530561597206346, -0.3135331566712045],
    [0.16502036610121376, -0.06911863871165559, 0.020795067691161507, -0.0029933766873966763],
    [-0.0007978752486096139, 0.0005448984446388749, -5.9353567155540074e-5, -4.97601835149908e-5],
    [1.662974823375407e-5, 3.974052197008859e-6, -2.694535760383588e-6, -3.253568138461558e-7],
    [3.665598342195156e-7, 3.0765659175813195e-8, -3.227032721042633e-8, -2.561137080192566e-9],
];

/// For a ≥ 0, exp(−a²/2) and the factor that turns it into the normal tail Φ(−a), to 3·10⁻¹⁴.
#[inline(always)]
pub(super) fn normal_tail(a: f64) -> (f64, f64) {
    let inverse = 1.0 / (a + 5.0);
    let t = (a - 5.0) * inverse;
    let square = t * t;
    let mut sum = 0.0;
    for [c0, c1, c2, c3] in [TAIL_POWERS[4], TAIL_POWERS[3], TAIL_POWERS[2], TAIL_POWERS[1], TAIL_POWERS[0]] {
        sum = f64::mul_add(sum, square * square, c3.mul_add(t, c2).mul_add(square, c1.mul_add(t, c0)));
    }
    (exp(-0.5 * a * a), sum * inverse)
}

/// From this argument on, [`log_gamma`] is accurate.
pub(super) const STIRLING_FROM: usize = 16;

/// ln Γ(x), less a constant, and its derivative, by Stirling's series.
#[inline(always)]
pub(super) fn log_gamma(x: f64) -> (f64, f64) {
    let (log, inverse) = (ln(x), 1.0 / x);
    let s = inverse * inverse;
    let series =
        (((s * (1.0 / 1188.0) - 1.0 / 1680.0) * s + 1.0 / 1260.0) * s - 1.0 / 360.0) * s + 1.0 / 12.0;
    let slope = (((s * (1.0 / 132.0) - 1.0 / 240.0) * s + 1.0 / 252.0) * s - 1.0 / 120.0) * s + 1.0 / 12.0;
    ((x - 0.5) * log - x + series * inverse, log - 0.5 * inverse - slope * s)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_exponential_and_the_logistic_are_accurate_in_both_tails() {
        for x in (-68_000..68_000).map(|step| f64::from(step) * 0.01013) {
            let error = (logistic(x) * (1.0 + (-x).exp()) - 1.0).abs().max((exp(x) / x.exp() - 1.0).abs());
            assert!(error < (15.0 + x.abs()) * 1e-16, "{error} at {x}");
        }
        assert_eq!(logistic(f64::INFINITY), 1.0);
        assert!(logistic(f64::NAN).is_nan());
    }

    #[test]
    fn the_normal_tail_matches_tables() {
        for (a, tail) in [
            (0.0, 0.5),
            (1.0, 0.15865525393145707),
            (5.0, 2.866515718791939e-7),
            (20.0, 2.7536241186062337e-89),
        ] {
            let (bell, factor) = normal_tail(a);
            assert!((bell * factor / tail - 1.0).abs() < 1e-13, "at {a}");
        }
    }

    #[test]
    fn stirling_obeys_the_recurrence() {
        for x in [16.0, 17.3, 100.5, 1e4] {
            let (here, next) = (log_gamma(x), log_gamma(x + 1.0));
            assert!((next.0 - here.0 - x.ln()).abs() < 1e-14 * x);
            assert!((next.1 - here.1 - 1.0 / x).abs() < 1e-14);
        }
    }
}
