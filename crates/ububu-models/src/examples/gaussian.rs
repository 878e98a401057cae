use ububu_core::simd::{dot, vectorized};
use ububu_core::{ModelError, Result, Target, require};

use super::coordinates::require_dim;

/// U = ½ Σ λᵢxᵢ², with precisions λ evenly spaced from 1 to the condition number κ.
#[derive(Clone, Debug)]
pub struct Gaussian {
    precisions: Vec<f64>,
}

impl Gaussian {
    /// In one dimension the only precision is 1.
    pub fn new(dim: usize, kappa: f64) -> Result<Self> {
        require_dim(dim)?;
        require(kappa >= 1.0 && kappa.is_finite(), "kappa", "a finite number of at least 1", kappa)?;
        let spacing = (kappa - 1.0) / (dim - 1).max(1) as f64;
        Ok(Self { precisions: (0..dim).map(|i| 1.0 + spacing * i as f64).collect() })
    }

    /// The precisions λ. Coordinate i has mean 0 and variance 1/λᵢ.
    pub fn precisions(&self) -> &[f64] {
        &self.precisions
    }
}

impl Target for Gaussian {
    fn dim(&self) -> usize {
        self.precisions.len()
    }

    fn log_density(&self, x: &[f64], gradient: &mut [f64]) -> Result<f64, ModelError> {
        Ok(vectorized(
            #[inline(always)]
            || {
                for ((gradient, x), precision) in gradient.iter_mut().zip(x).zip(&self.precisions) {
                    *gradient = -precision * x;
                }
                0.5 * dot(x, gradient)
            },
        ))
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
