//! Successes in some trials. The logit and probit links are common enough to have terms of their own, which share work
//! between the two outcomes.

use std::marker::PhantomData;

use rand_distr::Distribution;
use statrs::function::factorial::ln_binomial;
use ububu_core::Stream;
use ububu_core::simd::{Real, larger, ln};

use crate::regression::kernels::special::{BELL_HEIGHT, logistic, normal_tail};
use crate::regression::likelihood::outcome::{CONSTANTS, Factor, Outcome, Rowwise, Terms, each_mean};
use crate::regression::likelihood::sigmoid::{Cloglog, Logit, Probit, Sigmoid};

/// If every row `IS_SINGLE`, with one trial, its probability can be a factor.
pub(crate) struct Binomial<Link, const IS_SINGLE: bool>(pub PhantomData<Link>);

impl<const IS_SINGLE: bool> Rowwise for Binomial<Logit, IS_SINGLE> {
    const FACTOR: Factor = if IS_SINGLE { Factor::Plain } else { Factor::Unused };
    const IS_PAIRED: bool = !IS_SINGLE;

    #[inline(always)]
    fn terms<R: Real>(eta: R, [y, trials]: [R; 2], _: [R; CONSTANTS]) -> Terms<R> {
        let p = logistic(eta);
        let likelier = larger(p, R::ONE - p);
        if IS_SINGLE {
            return Terms { factor: likelier, ..Terms::new(y.mul_add(eta, -larger(eta, R::ZERO)), y - p) };
        }
        let unlikely = if eta > R::ZERO { trials - y } else { y };
        Terms::new(trials * ln(likelier) - unlikely * eta.abs(), trials.mul_add(-p, y))
    }
}

impl<const IS_SINGLE: bool> Rowwise for Binomial<Probit, IS_SINGLE> {
    const FACTOR: Factor = if IS_SINGLE { Factor::Plain } else { Factor::Unused };
    const IS_PAIRED: bool = !IS_SINGLE;

    #[inline(always)]
    fn terms<R: Real>(eta: R, [y, trials]: [R; 2], _: [R; CONSTANTS]) -> Terms<R> {
        // The unlikelier outcome has the probability bell · rest, which is kept in two parts lest it underflow.
        let (bell, rest) = normal_tail(eta.abs());
        let (likelier, trials) = (bell.mul_add(-rest, R::ONE), if IS_SINGLE { R::ONE } else { trials });
        let unlikely = if eta > R::ZERO { trials - y } else { y };
        let balance = (trials - unlikely) * bell * rest - unlikely * likelier;
        let outwards = R::of(BELL_HEIGHT) * balance / (rest * likelier);
        let (value, slope) =
            (R::of(-0.5) * unlikely * eta * eta, if eta > R::ZERO { outwards } else { -outwards });
        if IS_SINGLE {
            return Terms {
                factor: if unlikely > R::ZERO { rest } else { likelier },
                ..Terms::new(value, slope)
            };
        }
        Terms::new(value + unlikely * ln(rest) + (trials - unlikely) * ln(likelier), slope)
    }
}

impl Rowwise for Binomial<Cloglog, false> {
    const IS_PAIRED: bool = true;

    #[inline(always)]
    fn terms<R: Real>(eta: R, [y, trials]: [R; 2], _: [R; CONSTANTS]) -> Terms<R> {
        let (success, failure, failures) = (Cloglog::tail(eta, false), Cloglog::tail(eta, true), trials - y);
        Terms::new(y * success.log + failures * failure.log, y * success.hazard - failures * failure.hazard)
    }
}

impl<Link: Sigmoid, const IS_SINGLE: bool> Outcome for Binomial<Link, IS_SINGLE>
where
    Self: Rowwise,
{
    fn normaliser(&self, y: f64, trials: f64, _own: &[f64]) -> f64 {
        ln_binomial(trials as u64, y as u64)
    }

    fn expect(&self, etas: &[f64], _own: &[f64], means: &mut [f64]) {
        each_mean(
            etas,
            means,
            #[inline(always)]
            |eta| Link::chances(eta).below,
        );
    }

    fn draw(&self, etas: &[f64], trials: f64, _own: &[f64], stream: &mut Stream) -> f64 {
        let law = rand_distr::Binomial::new(trials as u64, Link::chances(etas[0]).below.clamp(0.0, 1.0));
        law.map_or(f64::NAN, |law| law.sample(stream.generator()) as f64)
    }
}
