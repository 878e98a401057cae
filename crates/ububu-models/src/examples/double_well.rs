use ububu_core::simd::{dot, vectorized};
use ububu_core::{ModelError, Quantities, Result, Target};

use super::coordinates::{WithNorm, require_dim};

/// U = ¼|x|⁴ − ½|x|², whose modes fill the unit sphere. It also reports `norm2`, which is |x|².
///
/// In 100 dimensions E|x|² = 10.460.
#[derive(Clone, Debug)]
pub struct DoubleWell {
    reported: WithNorm,
}

impl DoubleWell {
    /// The usual dimension.
    pub const DEFAULT_DIM: usize = 100;

    /// The double well in `dim` dimensions.
    pub fn new(dim: usize) -> Result<Self> {
        require_dim(dim)?;
        Ok(Self { reported: WithNorm { dim } })
    }
}

impl Target for DoubleWell {
    fn dim(&self) -> usize {
        self.reported.dim
    }

    fn log_density(&self, x: &[f64], gradient: &mut [f64]) -> Result<f64, ModelError> {
        Ok(vectorized(
            #[inline(always)]
            || {
                let norm2 = dot(x, x);
                gradient.iter_mut().zip(x).for_each(|(gradient, x)| *gradient = (1.0 - norm2) * x);
                norm2 * (0.5 - 0.25 * norm2)
            },
        ))
    }

    fn quantities(&self) -> Option<&dyn Quantities> {
        Some(&self.reported)
    }

    fn correlated_coordinates(&self) -> Option<usize> {
        Some(0)
    }

    fn is_smooth(&self) -> bool {
        true
    }
}
