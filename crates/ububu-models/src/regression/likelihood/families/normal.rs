//! Normal responses with the sd sigma. Under the identity link, a fit uses sufficient statistics instead.

use ububu_core::Stream;
use ububu_core::simd::Real;

use crate::regression::kernels::special::{LOG_ROOT_TAU, bounded_exp};
use crate::regression::likelihood::outcome::{CONSTANTS, Outcome, Rowwise, Terms, each_mean};

/// The mean is the linear predictor, or its exponential if the link `IS_LOG`.
pub(crate) struct Normal<const IS_LOG: bool>;

impl<const IS_LOG: bool> Normal<IS_LOG> {
    #[inline(always)]
    fn mean<R: Real>(eta: R) -> R {
        if IS_LOG { bounded_exp(eta) } else { eta }
    }
}

impl<const IS_LOG: bool> Rowwise for Normal<IS_LOG> {
    const OWN: usize = 1;

    #[inline(always)]
    fn terms<R: Real>(eta: R, [y, _]: [R; 2], [inverse_sigma, log_sigma, ..]: [R; CONSTANTS]) -> Terms<R> {
        let mean = Self::mean(eta);
        let z = (y - mean) * inverse_sigma;
        let slope = z * inverse_sigma * if IS_LOG { mean } else { R::ONE };
        Terms {
            by_own: [z.mul_add(z, -R::ONE), R::ZERO],
            ..Terms::new(R::of(-0.5) * z * z - log_sigma, slope)
        }
    }
}

impl<const IS_LOG: bool> Outcome for Normal<IS_LOG> {
    fn constants(&self, own: &[f64], constants: &mut [f64]) {
        constants[..2].copy_from_slice(&[own[0].recip(), own[0].ln()]);
    }

    fn normaliser(&self, _y: f64, _trials: f64, _own: &[f64]) -> f64 {
        -LOG_ROOT_TAU
    }

    /// That of Gauss and Newton.
    fn curvature(&self, eta: f64, _y: f64, own: &[f64]) -> Option<f64> {
        IS_LOG.then(|| (eta.exp() / own[0]).powi(2))
    }

    fn expect(&self, etas: &[f64], _own: &[f64], means: &mut [f64]) {
        each_mean(
            etas,
            means,
            #[inline(always)]
            |eta| Self::mean(eta),
        );
    }

    fn draw(&self, etas: &[f64], _trials: f64, own: &[f64], stream: &mut Stream) -> f64 {
        Self::mean(etas[0]) + own[0] * stream.normal()
    }
}
