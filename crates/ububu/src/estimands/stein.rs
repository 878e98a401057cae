//! The control variate of an indicator.
//!
//! Let u and w be as in [`controls`](super::controls). Stein's equation ψ′ − uψ = 1{u ≤ z} − Φ(z) has the solution
//! ψ(u) = Φ(min(u, z)) (1 − Φ(max(u, z))) / φ(u). Since ψ′ − wψ has mean zero under the posterior, so has
//!
//! 1{u ≤ z} − Φ(z) − ψ(u)(w − u).
//!
//! Where a quantity rises with u, this takes out all of its indicator and leaves a small, continuous term.

use std::sync::LazyLock;

use statrs::distribution::{Continuous, ContinuousCDF, Normal};

/// Beyond this the ratio is as good as constant, beside the mass that lies there.
const REACH: f64 = 12.0;
/// The middle of a step stands for all of it. On average that errs by under 10⁻⁴ of a term that is itself a correction.
const STEPS_PER_UNIT: f64 = 64.0;
const STEPS: usize = (2.0 * REACH * STEPS_PER_UNIT) as usize;
/// No node lies this far out, so the larger ratio is never used there. It would only bring rounding errors.
const UNUSED: f64 = 3.6;

/// A table of Mills's ratio.
pub(super) struct Mills([f32; STEPS]);

pub(super) static MILLS: LazyLock<Mills> = LazyLock::new(|| {
    let ratio = |u: f64| if u < UNUSED { Normal::standard().cdf(u) / Normal::standard().pdf(u) } else { 0.0 };
    Mills(std::array::from_fn(|step| ratio((step as f64 + 0.5) / STEPS_PER_UNIT - REACH) as f32))
});

impl Mills {
    /// Φ(u)/φ(u) and (1 − Φ(u))/φ(u).
    #[inline(always)]
    pub fn ratios(&self, u: f64) -> [f32; 2] {
        let step = floor((u + REACH) * STEPS_PER_UNIT, STEPS - 1);
        [self.0[step], self.0[STEPS - 1 - step]]
    }
}

/// The whole part of a number, from 0 to `most`. Adding 2⁵² rounds it into the low bits, far quicker than a cast.
#[inline(always)]
pub(super) fn floor(number: f64, most: usize) -> usize {
    const SHIFT: f64 = (1u64 << 52) as f64;
    let number = number - 0.5;
    let rounded = if number > 0.0 { number } else { 0.0 } + SHIFT;
    ((rounded.to_bits() - SHIFT.to_bits()) as usize).min(most)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The control's mean under the logistic law, by quadrature, with this `factor` on the force.
    fn mean(z: f64, factor: f64) -> f64 {
        let (below, step) = (Normal::standard().cdf(z), 1e-3);
        let term = |index: i32| {
            let u = z + step * (f64::from(index) + 0.5);
            let (density, w) = (0.5 / u.cosh().powi(2), 2.0 * u.tanh());
            let [left, right] = MILLS.ratios(u).map(f64::from);
            let (indicator, psi) = if u <= z { (1.0, (1.0 - below) * left) } else { (0.0, below * right) };
            step * density * (indicator - below - factor * psi * (w - u))
        };
        (-15_000..15_000).map(term).sum()
    }

    #[test]
    fn the_control_has_mean_zero_far_from_a_gaussian_but_only_with_the_force() {
        for z in [-2.0, -0.5, 1.0, 3.0] {
            assert!(mean(z, 1.0).abs() < 3e-5 && mean(z, 0.0).abs() > 1e-3, "{z}: {}", mean(z, 1.0));
        }
    }
}
