//! Counts whose variance is their mean, under the log link.

use rand_distr::Distribution;
use ububu_core::Stream;
use ububu_core::simd::{Real, exp};

use crate::regression::kernels::special::bounded_exp;
use crate::regression::likelihood::outcome::{CONSTANTS, Outcome, Rowwise, Terms, each_mean};

pub(crate) struct Poisson;

/// A Poisson variable. A mean of zero, or one too large to sample, is its own draw.
pub(super) fn count(mean: f64, stream: &mut Stream) -> f64 {
    rand_distr::Poisson::new(mean).map_or(mean, |law| law.sample(stream.generator()))
}

impl Rowwise for Poisson {
    #[inline(always)]
    fn terms<R: Real>(eta: R, [y, _]: [R; 2], _: [R; CONSTANTS]) -> Terms<R> {
        let mean = bounded_exp(eta);
        Terms::new(y.mul_add(eta, -mean), y - mean)
    }
}

impl Outcome for Poisson {
    fn normaliser(&self, y: f64, _trials: f64, _own: &[f64]) -> f64 {
        -statrs::function::factorial::ln_factorial(y as u64)
    }

    fn expect(&self, etas: &[f64], _own: &[f64], means: &mut [f64]) {
        each_mean(
            etas,
            means,
            #[inline(always)]
            |eta| exp(eta),
        );
    }

    fn draw(&self, etas: &[f64], _trials: f64, _own: &[f64], stream: &mut Stream) -> f64 {
        count(etas[0].exp(), stream)
    }
}
