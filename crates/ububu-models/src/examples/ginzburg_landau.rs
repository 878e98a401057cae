use ububu_core::simd::{add_scaled, dot, vectorized};
use ububu_core::{ModelError, Quantities, Result, Target, require};

use super::coordinates::{MAX_DIM, WithNorm};

const TAU: f64 = 2.0;
const GAMMA: f64 = 0.1;
const BETA: f64 = 0.5;
const MAX_SIDE: usize = 100;
const _: () = assert!(MAX_SIDE.pow(3) <= MAX_DIM);

/// A field on a periodic cubic lattice, with U = Σ ½(1 − τ)x² + ½τγ|∇x|² + ¼τβx⁴.
///
/// Here τ = 2, γ = 0.1, β = 0.5, and ∇ takes forward differences. It also reports `norm2`, which is |x|².
#[derive(Clone, Debug)]
pub struct GinzburgLandau {
    side: usize,
    reported: WithNorm,
}

impl GinzburgLandau {
    /// The usual side, which gives 1,000 coordinates.
    pub const DEFAULT_SIDE: usize = 10;

    /// The lattice with `side`³ sites.
    pub fn new(side: usize) -> Result<Self> {
        require(
            (2..=MAX_SIDE).contains(&side),
            "the lattice's side",
            &format!("from 2 to {MAX_SIDE}"),
            side,
        )?;
        Ok(Self { side, reported: WithNorm { dim: side.pow(3) } })
    }

    /// Writes the sum of each site's six neighbours.
    #[inline(always)]
    fn sum_neighbours(&self, x: &[f64], sums: &mut [f64]) {
        let side = self.side;
        // Lines are too short for vectors, so run straight across them and then mend their ends.
        for ((sum, before), after) in sums[1..].iter_mut().zip(x).zip(&x[2..]) {
            *sum = before + after;
        }
        for (sums, line) in sums.chunks_exact_mut(side).zip(x.chunks_exact(side)) {
            sums[0] = line[side - 1] + line[1];
            sums[side - 1] = line[side - 2] + line[0];
        }
        for stride in [side, side * side] {
            let period = stride * side;
            for (sums, x) in sums.chunks_exact_mut(period).zip(x.chunks_exact(period)) {
                for shift in [stride, period - stride] {
                    add_scaled(sums, 1.0, &x[shift..]);
                    add_scaled(&mut sums[period - shift..], 1.0, x);
                }
            }
        }
    }
}

impl Target for GinzburgLandau {
    fn dim(&self) -> usize {
        self.reported.dim
    }

    fn log_density(&self, x: &[f64], gradient: &mut [f64]) -> Result<f64, ModelError> {
        Ok(vectorized(
            #[inline(always)]
            || {
                self.sum_neighbours(x, gradient);
                // Stop halfway, where the log density is ½ x · gradient.
                for (gradient, x) in gradient.iter_mut().zip(x) {
                    let quadratic = TAU * GAMMA * (*gradient - 6.0 * x) - (1.0 - TAU) * x;
                    *gradient = quadratic - 0.5 * TAU * BETA * x * x * x;
                }
                let value = 0.5 * dot(x, gradient);
                gradient
                    .iter_mut()
                    .zip(x)
                    .for_each(|(gradient, x)| *gradient -= 0.5 * TAU * BETA * x * x * x);
                value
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
