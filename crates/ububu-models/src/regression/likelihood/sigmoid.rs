//! The distribution functions F that turn a linear predictor into a probability.

use statrs::distribution::{ContinuousCDF, Normal};
use ububu_core::simd::{Real, exp, exp_ratio, ln, polynomial};

use crate::regression::kernels::special::{BELL_HEIGHT, bounded_exp, normal_tail};

/// F, 1 − F and the density, each accurate when it is small.
pub(crate) struct Chances<R> {
    pub below: R,
    pub above: R,
    pub density: R,
}

/// The log of one tail's probability, and the density over that probability.
pub(crate) struct Tail<R> {
    pub log: R,
    pub hazard: R,
}

pub(crate) trait Sigmoid: Send + Sync + 'static {
    fn chances<R: Real>(x: R) -> Chances<R>;
    /// That of 1 − F if it `is_upper`, and otherwise of F. It is right where the probability would underflow.
    fn tail<R: Real>(x: R, is_upper: bool) -> Tail<R>;
    /// The inverse of F.
    fn quantile(p: f64) -> f64;
}

pub(crate) struct Logit;

impl Sigmoid for Logit {
    #[inline(always)]
    fn chances<R: Real>(x: R) -> Chances<R> {
        let (odds, against) = exp_ratio(x);
        let inverse = R::ONE / (odds + against);
        let (below, above) = (odds * inverse, against * inverse);
        Chances { below, above, density: below * above }
    }

    #[inline(always)]
    fn tail<R: Real>(x: R, is_upper: bool) -> Tail<R> {
        let x = if is_upper { -x } else { x };
        let Chances { below, above, .. } = Self::chances(x);
        let (likelier, exponent) = if x > R::ZERO { (below, R::ZERO) } else { (above, x) };
        Tail { log: exponent + ln(likelier), hazard: above }
    }

    fn quantile(p: f64) -> f64 {
        (p / (1.0 - p)).ln()
    }
}

pub(crate) struct Probit;

impl Sigmoid for Probit {
    #[inline(always)]
    fn chances<R: Real>(x: R) -> Chances<R> {
        let (bell, factor) = normal_tail(x.abs());
        let (small, large) = (bell * factor, bell.mul_add(-factor, R::ONE));
        let (below, above) = if x > R::ZERO { (large, small) } else { (small, large) };
        Chances { below, above, density: R::of(BELL_HEIGHT) * bell }
    }

    #[inline(always)]
    fn tail<R: Real>(x: R, is_upper: bool) -> Tail<R> {
        let (bell, factor) = normal_tail(x.abs());
        let (exponent, height, rest) = if (x > R::ZERO) == is_upper {
            (R::of(-0.5) * x * x, R::ONE, factor)
        } else {
            (R::ZERO, bell, bell.mul_add(-factor, R::ONE))
        };
        Tail { log: exponent + ln(rest), hazard: R::of(BELL_HEIGHT) * height / rest }
    }

    fn quantile(p: f64) -> f64 {
        Normal::standard().inverse_cdf(p)
    }
}

/// F = 1 − exp(−eˣ).
pub(crate) struct Cloglog;

impl Cloglog {
    /// Below this rate eˣ, F would lose digits as a difference.
    const LOW: f64 = 0.03;

    /// F/rate, for a low rate.
    #[inline(always)]
    fn share<R: Real>(rate: R) -> R {
        const SERIES: [f64; 8] =
            [1.0, 1.0 / 2.0, 1.0 / 6.0, 1.0 / 24.0, 1.0 / 120.0, 1.0 / 720.0, 1.0 / 5040.0, 1.0 / 40320.0];
        polynomial(-rate, &SERIES)
    }
}

impl Sigmoid for Cloglog {
    #[inline(always)]
    fn chances<R: Real>(x: R) -> Chances<R> {
        let rate = bounded_exp(x);
        let above = exp(-rate);
        let below = if rate < R::of(Self::LOW) { rate * Self::share(rate) } else { R::ONE - above };
        Chances { below, above, density: rate * above }
    }

    #[inline(always)]
    fn tail<R: Real>(x: R, is_upper: bool) -> Tail<R> {
        let rate = bounded_exp(x);
        let above = exp(-rate);
        let (exponent, height, rest) = if rate < R::of(Self::LOW) {
            (x, R::ONE, Self::share(rate))
        } else {
            (R::ZERO, rate, R::ONE - above)
        };
        let (log, hazard) = (exponent + ln(rest), above * height / rest);
        if is_upper { Tail { log: -rate, hazard: rate } } else { Tail { log, hazard } }
    }

    fn quantile(p: f64) -> f64 {
        (-(-p).ln_1p()).ln()
    }
}
