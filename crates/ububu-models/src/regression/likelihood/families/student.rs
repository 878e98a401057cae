//! Student's t, with the scale sigma and nu > 1 degrees of freedom.

use rand_distr::{Distribution, StudentT};
use ububu_core::Stream;
use ububu_core::simd::{Real, ln_1p};

use crate::regression::kernels::special::{LOG_ROOT_TAU, log_gamma, stirling};
use crate::regression::likelihood::outcome::{CONSTANTS, Outcome, Rowwise, Terms};

pub(crate) struct Student;

/// The log density of a standard t at zero, and its derivative in nu.
fn log_height(nu: f64) -> (f64, f64) {
    /// From here on, Stirling's series avoids the cancelling of large terms.
    const LARGE: f64 = 32.0;
    if nu > LARGE {
        let (upper, lower, log) = (stirling(0.5 * (nu + 1.0)), stirling(0.5 * nu), nu.recip().ln_1p());
        let value = 0.5 * (nu * log - 1.0) + (upper.0 - lower.0) - LOG_ROOT_TAU;
        return (value, 0.5 * (log - 1.0 / (nu + 1.0) + (upper.1 - lower.1)));
    }
    let (upper, lower) = (log_gamma(0.5 * (nu + 1.0)), log_gamma(0.5 * nu));
    (upper.0 - lower.0 - 0.5 * (0.5 * nu).ln() - LOG_ROOT_TAU, 0.5 * (upper.1 - lower.1 - 1.0 / nu))
}

impl Rowwise for Student {
    const OWN: usize = 2;

    #[inline(always)]
    fn terms<R: Real>(eta: R, [y, _]: [R; 2], constants: [R; CONSTANTS]) -> Terms<R> {
        let [precision, nu, inverse_nu, height, by_height] = constants;
        let (residual, half) = (y - eta, R::of(0.5));
        let ratio = residual * residual * precision;
        let (log, weight) = (ln_1p(ratio), (nu + R::ONE) / (R::ONE + ratio));
        let by_nu = half.mul_add(weight * ratio * inverse_nu - log, by_height);
        Terms {
            by_own: [weight.mul_add(ratio, -R::ONE), by_nu * (nu - R::ONE)],
            ..Terms::new(height - half * (nu + R::ONE) * log, weight * precision * residual)
        }
    }
}

impl Outcome for Student {
    fn constants(&self, own: &[f64], constants: &mut [f64]) {
        let (sigma, nu) = (own[0], own[1]);
        let (height, slope) = log_height(nu);
        constants[..5].copy_from_slice(&[
            1.0 / (nu * sigma * sigma),
            nu,
            1.0 / nu,
            height - sigma.ln(),
            slope,
        ]);
    }

    /// The weight of reweighted least squares, whose steps never overshoot.
    fn curvature(&self, eta: f64, y: f64, own: &[f64]) -> Option<f64> {
        let (sigma, nu) = (own[0], own[1]);
        Some((nu + 1.0) / (nu * sigma * sigma + (y - eta).powi(2)))
    }

    fn expect(&self, etas: &[f64], _own: &[f64], means: &mut [f64]) {
        means.copy_from_slice(etas);
    }

    fn draw(&self, etas: &[f64], _trials: f64, own: &[f64], stream: &mut Stream) -> f64 {
        etas[0] + own[0] * StudentT::new(own[1]).map_or(f64::NAN, |law| law.sample(stream.generator()))
    }
}
