use ndarray::{Array1, ArrayRef2, aview1};
use serde::{Deserialize, Serialize};
use ububu_core::linalg::symmetric_eigen;
use ububu_core::simd::vectorized;
use ububu_core::{Error, Result, flat, flat_mut, require, require_positive};

/// The step sizes hₖ = h₁ k^−α, for k = 1, 2, ….
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct StepSizes {
    /// h₁.
    pub first: f64,
    /// α, from 0 for constant steps to 1. Above 1 the chain would stop after a finite time.
    pub decay: f64,
}

impl StepSizes {
    /// The same size at every step.
    pub fn constant(step_size: f64) -> Self {
        Self { first: step_size, decay: 0.0 }
    }

    /// The endless sequence of sizes, or an error if a setting is out of range.
    pub fn sequence(self) -> Result<impl Iterator<Item = f64> + Clone> {
        require_positive("step_size", self.first)?;
        require((0.0..=1.0).contains(&self.decay), "the step size's decay", "from 0 to 1", self.decay)?;
        Ok((1u64..).map(move |step| self.first * (step as f64).powf(-self.decay)))
    }
}

/// Unadjusted steps of the overdamped diffusion dz = −∇U dt + √(2T) dW, which samples exp(−U/T).
///
/// The caller supplies the gradients and standard normal noise. Gradients from a
/// [`Whitened`](ububu_core::Whitened) potential precondition the step, and those from a
/// [`Minibatch`](crate::Minibatch) give stochastic gradient Langevin dynamics.
#[derive(Clone, Copy, Debug)]
pub struct Overdamped {
    temperature: f64,
}

impl Overdamped {
    /// At temperature T = 1 the diffusion samples the target. At 0 it is gradient descent.
    pub fn new(temperature: f64) -> Result<Self> {
        require(
            temperature >= 0.0 && temperature.is_finite(),
            "temperature",
            "zero or positive",
            temperature,
        )?;
        Ok(Self { temperature })
    }

    /// The unadjusted Langevin algorithm (ULA) on a block: z ← z − h∇U + √(2hT) ξ.
    pub fn euler_step(
        &self,
        step_size: f64,
        positions: &mut ArrayRef2<f64>,
        gradients: &ArrayRef2<f64>,
        noise: &ArrayRef2<f64>,
    ) {
        let spread = (2.0 * step_size * self.temperature).sqrt();
        vectorized(
            #[inline(always)]
            || {
                for ((z, gradient), noise) in
                    flat_mut(positions).iter_mut().zip(flat(gradients)).zip(flat(noise))
                {
                    *z += spread * noise - step_size * gradient;
                }
            },
        );
    }

    /// Ozaki's step for one chain: z ← z − H⁻¹(I − e^(−hH))∇U + (T H⁻¹(I − e^(−2hH)))^½ ξ.
    ///
    /// H is the Hessian of U at z, and need not be definite. The step is exact on a Gaussian. It costs an
    /// eigendecomposition.
    pub fn ozaki_step(
        &self,
        step_size: f64,
        position: &mut [f64],
        gradient: &[f64],
        hessian: &ArrayRef2<f64>,
        noise: &[f64],
    ) -> Result<()> {
        let (curvatures, axes) = symmetric_eigen(hessian)
            .ok_or_else(|| Error::Unreliable("the Hessian is not finite where a chain went".into()))?;
        let (gradient, noise) = (aview1(gradient).dot(&axes), aview1(noise).dot(&axes));
        let along_axes = Array1::from_shape_fn(position.len(), |axis| {
            let spread = (2.0 * self.temperature * decay_integral(2.0 * curvatures[axis], step_size)).sqrt();
            spread * noise[axis] - decay_integral(curvatures[axis], step_size) * gradient[axis]
        });
        position.iter_mut().zip(axes.dot(&along_axes)).for_each(|(z, change)| *z += change);
        Ok(())
    }
}

/// The integral of exp(−`rate` · s) for s from 0 to `time`.
fn decay_integral(rate: f64, time: f64) -> f64 {
    if (rate * time).abs() < f64::EPSILON { time } else { -(-rate * time).exp_m1() / rate }
}
