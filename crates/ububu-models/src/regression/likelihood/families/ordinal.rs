//! Ordered classes, numbered from 0, with P(y ≤ k) = F(thresholdₖ − η).

use std::marker::PhantomData;

use ububu_core::Stream;
use ububu_core::simd::{Real, exp, larger, ln};

use crate::regression::likelihood::outcome::{BY_OWN, Factor, Outcome, Sheet, Sheetwise, VALUE, each_mean};
use crate::regression::likelihood::sigmoid::Sigmoid;

pub(crate) struct Ordinal<Link>(pub PhantomData<Link>);

/// A class's log probability, and its derivatives in the two bounds.
struct Interval<R> {
    value: R,
    by_lower: R,
    by_upper: R,
}

/// F(upper) − F(lower), from the tail in which the two do not cancel. The first class has no lower bound, and the
/// last no upper one.
#[inline(always)]
fn interval<Link: Sigmoid, R: Real>(lower: R, upper: R, is_first: bool, is_last: bool) -> Interval<R> {
    let is_high = is_last | !is_first & (lower + upper > R::ZERO);
    let (near, far) = if is_high { (lower, upper) } else { (upper, lower) };
    let (near, far) = (Link::tail(near, is_high), Link::tail(far, is_high));
    let ratio = if is_first | is_last { R::ZERO } else { exp(far.log - near.log) };
    let rest = larger(R::of(1e-20), R::ONE - ratio);
    let inverse = R::ONE / rest;
    let (by_near, by_far) = (near.hazard * inverse, far.hazard * ratio * inverse);
    let (by_lower, by_upper) = if is_high { (-by_near, by_far) } else { (-by_far, by_near) };
    Interval { value: near.log + ln(rest), by_lower, by_upper }
}

impl<Link: Sigmoid> Sheetwise for Ordinal<Link> {
    const FACTOR: Factor = Factor::Unused;
    const IS_PAIRED: bool = false;

    #[inline(always)]
    fn fill<R: Real, const N: usize, const WANTED: bool>(sheet: Sheet<R, N>) {
        let (etas, y) = (&mut sheet.etas[0], &sheet.responses[0]);
        let (outputs, by_thresholds) = sheet.outputs.split_at_mut(BY_OWN);
        let (values, last) = (&mut outputs[VALUE], R::of(by_thresholds.len() as f64));
        // Each row's two thresholds, which then give way to the derivatives in them.
        let (mut lower, mut upper) = ([R::ZERO; N], [R::ZERO; N]);
        for (k, threshold) in sheet.constants[..by_thresholds.len()].iter().enumerate() {
            let below = R::of(k as f64);
            for entry in 0..N {
                let (class, threshold) = (y[entry], threshold[entry]);
                lower[entry] = lower[entry] + if class == below + R::ONE { threshold } else { R::ZERO };
                upper[entry] = upper[entry] + if class == below { threshold } else { R::ZERO };
            }
        }
        for entry in 0..N {
            let (eta, class) = (etas[entry], y[entry]);
            let Interval { value, by_lower, by_upper } =
                interval::<Link, R>(lower[entry] - eta, upper[entry] - eta, class == R::ZERO, class == last);
            (etas[entry], lower[entry], upper[entry]) = (-by_lower - by_upper, by_lower, by_upper);
            if WANTED {
                values[entry] = value;
            }
        }
        for (k, slopes) in by_thresholds.iter_mut().enumerate() {
            let below = R::of(k as f64);
            for entry in 0..N {
                let (class, by_lower, by_upper) = (y[entry], lower[entry], upper[entry]);
                let from_above = if class == below + R::ONE { by_lower } else { R::ZERO };
                slopes[entry] = from_above + if class == below { by_upper } else { R::ZERO };
            }
        }
    }
}

impl<Link: Sigmoid> Outcome for Ordinal<Link> {
    fn constants(&self, own: &[f64], constants: &mut [f64]) {
        constants[..own.len()].copy_from_slice(own);
    }

    fn expect(&self, etas: &[f64], own: &[f64], means: &mut [f64]) {
        for (class, means) in means.chunks_exact_mut(etas.len()).enumerate() {
            let (lower, upper) = (own[class.saturating_sub(1)], own[class.min(own.len() - 1)]);
            let (is_first, is_last) = (class == 0, class == own.len());
            each_mean(
                etas,
                means,
                #[inline(always)]
                |eta| exp(interval::<Link, f64>(lower - eta, upper - eta, is_first, is_last).value),
            );
        }
    }

    fn draw(&self, etas: &[f64], _trials: f64, own: &[f64], stream: &mut Stream) -> f64 {
        let latent = etas[0] + Link::quantile(stream.uniform());
        own.partition_point(|&threshold| threshold < latent) as f64
    }
}
