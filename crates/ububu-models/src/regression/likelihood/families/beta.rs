//! Proportions with the mean μ and the variance μ(1 − μ)/(1 + phi).

use std::marker::PhantomData;

use rand_distr::Distribution;
use ububu_core::Stream;
use ububu_core::simd::{Real, larger};

use crate::regression::kernels::special::log_gamma;
use crate::regression::likelihood::outcome::{CONSTANTS, Outcome, Rowwise, Terms, each_mean};
use crate::regression::likelihood::sigmoid::{Chances, Sigmoid};

pub(crate) struct Beta<Link>(pub PhantomData<Link>);

impl<Link: Sigmoid> Rowwise for Beta<Link> {
    const OWN: usize = 1;
    const IS_PAIRED: bool = true;

    #[inline(always)]
    fn terms<R: Real>(eta: R, [log_y, log_rest]: [R; 2], constants: [R; CONSTANTS]) -> Terms<R> {
        let [phi, log_gamma_phi, by_phi, ..] = constants;
        let Chances { below, above, density } = Link::chances(eta);
        // The floor keeps the derivatives finite where a chance underflows.
        let least = R::LEAST * R::of(1e8);
        let (a, b) = (larger(least, below * phi), larger(least, above * phi));
        let (of_a, of_b) = (log_gamma(a), log_gamma(b));
        let (by_a, by_b) = (log_y - of_a.1, log_rest - of_b.1);
        let value = log_gamma_phi - of_a.0 - of_b.0 + a.mul_add(log_y, b * log_rest);
        Terms {
            by_own: [a.mul_add(by_a, b.mul_add(by_b, by_phi)), R::ZERO],
            ..Terms::new(value, phi * density * (by_a - by_b))
        }
    }
}

impl<Link: Sigmoid> Outcome for Beta<Link> {
    fn prepare(&self, y: f64, _trials: f64) -> [f64; 2] {
        [y.ln(), (-y).ln_1p()]
    }

    fn constants(&self, own: &[f64], constants: &mut [f64]) {
        let (value, slope) = log_gamma(own[0]);
        constants[..3].copy_from_slice(&[own[0], value, own[0] * slope]);
    }

    fn normaliser(&self, y: f64, _trials: f64, _own: &[f64]) -> f64 {
        -y.ln() - (-y).ln_1p()
    }

    fn expect(&self, etas: &[f64], _own: &[f64], means: &mut [f64]) {
        each_mean(
            etas,
            means,
            #[inline(always)]
            |eta| Link::chances(eta).below,
        );
    }

    fn draw(&self, etas: &[f64], _trials: f64, own: &[f64], stream: &mut Stream) -> f64 {
        let Chances { below, above, .. } = Link::chances(etas[0]);
        // There is no such law only if the mean is 0 or 1.
        rand_distr::Beta::new(below * own[0], above * own[0])
            .map_or(below, |law| law.sample(stream.generator()))
    }
}
