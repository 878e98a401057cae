//! The log likelihood of a block of chains, in parts that idle threads share.

use pulp::Arch;
use ububu_core::parallel::share;
use ububu_core::simd::add_scaled;

use super::double::Pass;
use super::rows::Rows;
use super::single::RoughPass;
use crate::regression::kernels::tiles::{ROWS, Strip};

/// How much of the likelihood a caller needs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Wanted {
    /// Its values, and its gradient.
    Values,
    Gradient,
    RoughGradient,
}

impl Rows {
    fn pass_space(&self, width: usize) -> usize {
        Pass::space(self, width).max(RoughPass::space(self))
    }

    /// How many strips of working space a block needs: for each part, a pass's and its own sums.
    pub fn space(&self, width: usize, dim: usize) -> usize {
        self.parts().len() * (self.pass_space(width) + (width * (dim + 1)).div_ceil(ROWS))
    }

    /// Adds the log likelihood of parameters that lie end to end, and its gradient.
    pub fn evaluate(
        &self,
        parameters: &[f64],
        [gradients, values]: [&mut [f64]; 2],
        wanted: Wanted,
        space: &mut [Strip],
    ) {
        let (rows, parts, width) = (self, self.parts(), values.len());
        let rough = (wanted == Wanted::RoughGradient).then(|| self.rough());
        let (dim, values_wanted) = (parameters.len() / width, wanted == Wanted::Values);
        for (chain, value) in values.iter_mut().enumerate() {
            *value += self.add_normalisers(&parameters[chain * dim..], &mut gradients[chain * dim..]);
        }
        let pass = |tiles, gradients: &mut [f64], values: &mut [f64], space: &mut [Strip]| match rough {
            Some(rough) => {
                Arch::new().dispatch(RoughPass { rows, rough, tiles, dim, parameters, gradients, space })
            }
            None => Arch::new().dispatch(Pass {
                rows,
                tiles,
                parameters,
                gradients,
                values,
                values_wanted,
                space,
            }),
        };
        if parts.len() == 1 {
            return pass(0..self.design.count(), gradients, values, space);
        }
        let spaces = space.chunks_exact_mut(space.len() / parts.len());
        let sums = share(parts.zip(spaces), |(tiles, space)| {
            let (space, sums) = space.split_at_mut(self.pass_space(width));
            let sums = &mut sums.as_flattened_mut()[..width + parameters.len()];
            sums.fill(0.0);
            let (values, gradients) = sums.split_at_mut(width);
            pass(tiles, gradients, values, space);
            sums
        });
        for sums in sums {
            add_scaled(values, 1.0, &sums[..width]);
            add_scaled(gradients, 1.0, &sums[width..]);
        }
    }
}
