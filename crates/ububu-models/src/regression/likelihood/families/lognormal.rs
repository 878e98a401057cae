//! Positive responses whose logs are normal.

use ububu_core::Stream;
use ububu_core::simd::{Real, exp};

use super::normal::Normal;
use crate::regression::likelihood::outcome::{CONSTANTS, Outcome, Rowwise, Terms, each_mean};

const OF_LOG: Normal<false> = Normal;

pub(crate) struct Lognormal;

impl Rowwise for Lognormal {
    const OWN: usize = 1;

    #[inline(always)]
    fn terms<R: Real>(eta: R, log: [R; 2], constants: [R; CONSTANTS]) -> Terms<R> {
        Normal::<false>::terms(eta, log, constants)
    }
}

impl Outcome for Lognormal {
    fn prepare(&self, y: f64, _trials: f64) -> [f64; 2] {
        [y.ln(), 0.0]
    }

    fn constants(&self, own: &[f64], constants: &mut [f64]) {
        OF_LOG.constants(own, constants);
    }

    fn normaliser(&self, y: f64, trials: f64, own: &[f64]) -> f64 {
        OF_LOG.normaliser(y.ln(), trials, own) - y.ln()
    }

    fn expect(&self, etas: &[f64], own: &[f64], means: &mut [f64]) {
        let lift = 0.5 * own[0] * own[0];
        each_mean(
            etas,
            means,
            #[inline(always)]
            |eta| exp(eta + lift),
        );
    }

    fn draw(&self, etas: &[f64], trials: f64, own: &[f64], stream: &mut Stream) -> f64 {
        OF_LOG.draw(etas, trials, own, stream).exp()
    }
}
