use ndarray::ArrayRef2;
use ububu_core::simd::{exp, vectorized};
use ububu_core::{ModelError, Result, Target, flat, flat_mut, require_positive, row};

use super::coordinates::require_dim;

/// U = Σ (exp xᵢ − a xᵢ): the logarithms of independent Gamma(a, 1) variables.
///
/// Each coordinate has mean ψ(a) and variance ψ′(a). It is skewed, and its gradient is not Lipschitz.
#[derive(Clone, Debug)]
pub struct LogGamma {
    dim: usize,
    shape: f64,
}

impl LogGamma {
    /// `shape` is a. The smaller it is, the more skewed the target.
    pub fn new(dim: usize, shape: f64) -> Result<Self> {
        require_dim(dim)?;
        require_positive("the shape", shape)?;
        Ok(Self { dim, shape })
    }

    /// The coordinates are independent, so one loop serves a point or a whole block.
    fn gradient(&self, x: &[f64], gradient: &mut [f64]) {
        let shape = self.shape;
        vectorized(
            #[inline(always)]
            || gradient.iter_mut().zip(x).for_each(|(gradient, &x)| *gradient = shape - exp(x)),
        );
    }

    /// The log density, with exp x recovered from the gradient.
    fn value(&self, x: &[f64], gradient: &[f64]) -> f64 {
        x.iter().zip(gradient).map(|(x, gradient)| self.shape * (x - 1.0) + gradient).sum()
    }
}

impl Target for LogGamma {
    fn dim(&self) -> usize {
        self.dim
    }

    fn log_density(&self, x: &[f64], gradient: &mut [f64]) -> Result<f64, ModelError> {
        self.gradient(x, gradient);
        Ok(self.value(x, gradient))
    }

    fn log_density_block(
        &self,
        points: &ArrayRef2<f64>,
        gradients: &mut ArrayRef2<f64>,
        values: Option<&mut [f64]>,
        _scratch: &mut Vec<f64>,
    ) -> Result<(), ModelError> {
        self.gradient(flat(points), flat_mut(gradients));
        for (chain, value) in values.into_iter().flatten().enumerate() {
            *value = self.value(row(points, chain), row(gradients, chain));
        }
        Ok(())
    }

    fn correlated_coordinates(&self) -> Option<usize> {
        Some(0)
    }

    fn is_log_concave(&self) -> bool {
        true
    }

    fn is_smooth(&self) -> bool {
        true
    }
}
