//! Positive responses with the mean μ and the variance μ²/shape, under the log link.

use rand_distr::Distribution;
use ububu_core::Stream;
use ububu_core::simd::{Real, exp};

use crate::regression::kernels::special::{LOG_ROOT_TAU, bounded_exp, log_gamma, stirling};
use crate::regression::likelihood::outcome::{CONSTANTS, Outcome, Rowwise, Terms, each_mean};

pub(crate) struct Gamma;

/// A gamma variable with the mean 1.
pub(super) fn unit_gamma(shape: f64, stream: &mut Stream) -> f64 {
    rand_distr::Gamma::new(shape, 1.0).map_or(f64::NAN, |law| law.sample(stream.generator()) / shape)
}

impl Rowwise for Gamma {
    const OWN: usize = 1;

    #[inline(always)]
    fn terms<R: Real>(
        eta: R,
        [log_y, _]: [R; 2],
        [shape, height, by_height, ..]: [R; CONSTANTS],
    ) -> Terms<R> {
        let excess = bounded_exp(log_y - eta) - R::ONE;
        let deviance = shape * (excess - (log_y - eta));
        Terms { by_own: [by_height - deviance, R::ZERO], ..Terms::new(height - deviance, shape * excess) }
    }
}

impl Outcome for Gamma {
    fn prepare(&self, y: f64, _trials: f64) -> [f64; 2] {
        [y.ln(), 0.0]
    }

    /// The height is a ln a − a − ln Γ(a), for the shape a.
    fn constants(&self, own: &[f64], constants: &mut [f64]) {
        /// From here on, Stirling's series avoids the cancelling of large terms.
        const LARGE: f64 = 16.0;
        let (shape, log) = (own[0], own[0].ln());
        let (height, slope) = if shape < LARGE {
            let (value, slope) = log_gamma(shape);
            (shape * (log - 1.0) - value, shape * (log - slope))
        } else {
            let (value, slope) = stirling(shape);
            (0.5 * log - LOG_ROOT_TAU - value, 0.5 - shape * slope)
        };
        constants[..3].copy_from_slice(&[shape, height, slope]);
    }

    fn normaliser(&self, y: f64, _trials: f64, _own: &[f64]) -> f64 {
        -y.ln()
    }

    fn expect(&self, etas: &[f64], _own: &[f64], means: &mut [f64]) {
        each_mean(
            etas,
            means,
            #[inline(always)]
            |eta| exp(eta),
        );
    }

    fn draw(&self, etas: &[f64], _trials: f64, own: &[f64], stream: &mut Stream) -> f64 {
        etas[0].exp() * unit_gamma(own[0], stream)
    }
}
