//! Special functions for the likelihoods. Like those of `ububu_core::simd`, they vectorise when inlined.

use ububu_core::simd::{Real, exp_ratio, ln, smaller};

/// ½ ln 2π.
pub(crate) const LOG_ROOT_TAU: f64 = 0.918_938_533_204_672_7;
/// The standard normal density at zero.
pub(crate) const BELL_HEIGHT: f64 = 0.398_942_280_401_432_7;

/// eˣ, which levels off where [`exp`](ububu_core::simd::exp) would be 0 or ∞.
#[inline(always)]
pub(crate) fn bounded_exp<R: Real>(x: R) -> R {
    let (above, below) = exp_ratio(x);
    above / below
}

/// 1/(1 + e⁻ˣ).
#[inline(always)]
pub(crate) fn logistic<R: Real>(x: R) -> R {
    let (above, below) = exp_ratio(x);
    above / (above + below)
}

/// The interpolant of (a + 5) Φ(−a) exp(a²/2) at 20 Chebyshev points in t = (a − 5)/(a + 5).
const TAIL_POWERS: [[f64; 4]; 5] = [
    [0.7691930497500528, -0.6653825028900557, 0.49530561597206346, -0.3135331566712045],
    [0.16502036610121376, -0.06911863871165559, 0.020795067691161507, -0.0029933766873966763],
    [-0.0007978752486096139, 0.0005448984446388749, -5.9353567155540074e-5, -4.97601835149908e-5],
    [1.662974823375407e-5, 3.974052197008859e-6, -2.694535760383588e-6, -3.253568138461558e-7],
    [3.665598342195156e-7, 3.0765659175813195e-8, -3.227032721042633e-8, -2.561137080192566e-9],
];

/// For a ≥ 0, exp(−a²/2) and the factor that turns it into the normal tail Φ(−a), to 3·10⁻¹⁴.
#[inline(always)]
pub(crate) fn normal_tail<R: Real>(a: R) -> (R, R) {
    let inverse = R::ONE / (a + R::of(5.0));
    let t = (a - R::of(5.0)) * inverse;
    let (square, mut sum) = (t * t, R::ZERO);
    // Single precision cannot see the highest powers.
    for index in (0..TAIL_POWERS.len() - usize::from(!R::IS_DOUBLE)).rev() {
        let [c0, c1, c2, c3] = TAIL_POWERS[index];
        let (low, high) = (R::of(c1).mul_add(t, R::of(c0)), R::of(c3).mul_add(t, R::of(c2)));
        sum = sum.mul_add(square * square, high.mul_add(square, low));
    }
    (bounded_exp(R::of(-0.5) * a * a), sum * inverse)
}

/// From this argument on, [`stirling`] is right to 3·10⁻¹³.
const STIRLING_FROM: u8 = 8;

/// What Stirling's series adds to (x − ½) ln x − x + ½ ln 2π to make ln Γ(x), and its derivative.
#[inline(always)]
pub(crate) fn stirling<R: Real>(x: R) -> (R, R) {
    const SERIES: [f64; 5] = [1.0 / 12.0, -1.0 / 360.0, 1.0 / 1260.0, -1.0 / 1680.0, 1.0 / 1188.0];
    let inverse = R::ONE / x;
    let (square, mut value, mut slope) = (inverse * inverse, R::ZERO, R::ZERO);
    for k in (0..SERIES.len()).rev() {
        value = value.mul_add(square, R::of(SERIES[k]));
        slope = slope.mul_add(square, R::of(-SERIES[k] * (2 * k + 1) as f64));
    }
    (value * inverse, slope * square)
}

/// ln Γ(x) and its derivative, for any positive x.
#[inline(always)]
pub(crate) fn log_gamma<R: Real>(x: R) -> (R, R) {
    // A small argument climbs by Γ(x + 1) = xΓ(x).
    let shift = R::of(STIRLING_FROM.into());
    let (is_small, small) = (x < shift, smaller(shift, x));
    let (mut product, mut by_x) = (small, R::ONE);
    for k in 1..STIRLING_FROM {
        let factor = small + R::of(k.into());
        (product, by_x) = (product * factor, by_x.mul_add(factor, product));
    }
    let x = if is_small { x + shift } else { x };
    let (product, by_x) = if is_small { (product, by_x) } else { (R::ONE, R::ZERO) };
    let (log, (series, slope)) = (ln(x), stirling(x));
    let value = (x - R::of(0.5)).mul_add(log, series - x) + R::of(LOG_ROOT_TAU) - ln(product);
    (value, log - R::of(0.5) / x + slope - by_x / product)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_exponential_and_the_logistic_are_accurate_in_both_tails() {
        for x in (-68_000..68_000).map(|step| f64::from(step) * 0.01013) {
            let error =
                (logistic(x) * (1.0 + (-x).exp()) - 1.0).abs().max((bounded_exp(x) / x.exp() - 1.0).abs());
            assert!(error < (25.0 + x.abs()) * 1e-16, "{error} at {x}");
        }
        assert_eq!(logistic(f64::INFINITY), 1.0);
        assert!(logistic(f64::NAN).is_nan());
    }

    #[test]
    fn the_normal_tail_matches_tables() {
        for (a, tail) in [
            (0.0_f64, 0.5),
            (1.0, 0.15865525393145707),
            (5.0, 2.866515718791939e-7),
            (20.0, 2.7536241186062337e-89),
        ] {
            let (bell, factor) = normal_tail(a);
            assert!((bell * factor / tail - 1.0).abs() < 1e-13, "at {a}");
        }
    }

    #[test]
    fn log_gamma_agrees_with_statrs() {
        use statrs::function::gamma::{digamma, ln_gamma};
        for x in [1e-20, 1e-3, 0.5, 1.0, 7.999, 8.0, 17.3, 100.5, 1e4, 1e12] {
            let (value, slope) = log_gamma(x);
            assert!((value - ln_gamma(x)).abs() < 1e-12 * (1.0 + value.abs()), "at {x}");
            assert!((slope - digamma(x)).abs() < 1e-11 * (1.0 + slope.abs()), "at {x}");
        }
    }
}
