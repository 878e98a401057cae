use ndarray::{Array2, ArrayRef2};

use crate::{DataSum, ModelError, Quantities, RoughGradient, SparseMatrix, row, row_mut};

/// A distribution on ℝᵈ, known through its unnormalised log density and that function's gradient.
///
/// Only [`dim`](Self::dim) and [`log_density`](Self::log_density) are required.
///
/// ```
/// use ububu_core::{ModelError, Target};
///
/// struct Logistic;
///
/// impl Target for Logistic {
///     fn dim(&self) -> usize {
///         1
///     }
///     fn log_density(&self, x: &[f64], gradient: &mut [f64]) -> Result<f64, ModelError> {
///         gradient[0] = -(x[0] / 2.0).tanh();
///         Ok(-2.0 * (x[0] / 2.0).cosh().ln())
///     }
/// }
/// ```
pub trait Target: Sync {
    /// The number of coordinates, d.
    fn dim(&self) -> usize;

    /// Returns the log density at `x`, up to a constant, and overwrites `gradient` with its gradient.
    ///
    /// A value of −∞ or NaN means zero density. An `Err` ends the run.
    fn log_density(&self, x: &[f64], gradient: &mut [f64]) -> Result<f64, ModelError>;

    /// [`log_density`](Self::log_density) for a block with one point in each row.
    ///
    /// `values` is `None` when the caller needs only the gradients. `scratch` belongs to the calling thread
    /// and survives between calls, so an implementation need not allocate.
    fn log_density_block(
        &self,
        points: &ArrayRef2<f64>,
        gradients: &mut ArrayRef2<f64>,
        mut values: Option<&mut [f64]>,
        _scratch: &mut Vec<f64>,
    ) -> Result<(), ModelError> {
        for chain in 0..points.nrows() {
            let value = self.log_density(row(points, chain), row_mut(gradients, chain))?;
            if let Some(values) = &mut values {
                values[chain] = value;
            }
        }
        Ok(())
    }

    /// What must be added to [`log_density`](Self::log_density), at `x` as anywhere, to give the logarithm of the
    /// likelihood times the prior, with all their constants. Only the evidence needs it. An `Err` says why there is
    /// no evidence, as when a prior is improper.
    fn omitted_constant(&self, _x: &[f64]) -> Result<f64, ModelError> {
        Ok(0.0)
    }

    /// The d × d Hessian of the log density, if the model has one. It guides tuning only, so a
    /// negative-definite approximation, such as minus the Fisher information, will do.
    fn hessian(&self, _x: &[f64]) -> Result<Option<Array2<f64>>, ModelError> {
        Ok(None)
    }

    /// [`hessian`](Self::hessian) for a model in which most entries are zero, with both triangles listed. It
    /// is asked for first, and lets the reference correlate millions of coordinates.
    fn sparse_hessian(&self, _x: &[f64]) -> Result<Option<SparseMatrix>, ModelError> {
        Ok(None)
    }

    /// The log density as a sum over rows of data, if it is one. Minibatch and SVRG gradients need it.
    fn data_sum(&self) -> Option<&dyn DataSum> {
        None
    }

    /// A cheaper gradient with small errors, if there is one. Only a [smooth](Self::is_smooth) target's is used.
    fn rough_gradient(&self) -> Option<&dyn RoughGradient> {
        None
    }

    /// Where the search for the mode starts. The density must be finite there.
    fn initial_point(&self) -> Vec<f64> {
        vec![0.0; self.dim()]
    }

    /// Points that may lie in the basins of other modes, where the model knows of any. The search for modes
    /// descends from each, as well as from starts of its own.
    fn other_starts(&self) -> Vec<Vec<f64>> {
        Vec::new()
    }

    /// How the user wrote the model, so that a refusal advises only what they can change.
    fn written(&self) -> Written {
        Written::Gradient
    }

    /// The name of a coordinate, counted from zero. The default is `x[1]`, `x[2]`, ….
    fn name(&self, coordinate: usize) -> String {
        format!("x[{}]", coordinate + 1)
    }

    /// What to report in place of the coordinates, such as parameters on their constrained scale.
    fn quantities(&self) -> Option<&dyn Quantities> {
        None
    }

    /// How many leading coordinates may be strongly correlated with each other. The rest are only rescaled,
    /// at a cost that is linear in their number. `None` leaves the choice to the tuner.
    fn correlated_coordinates(&self) -> Option<usize> {
        None
    }

    /// Promises that the log density is concave, which skips the search for further modes.
    fn is_log_concave(&self) -> bool {
        false
    }

    /// Promises that the log density is finite and twice differentiable on all of ℝᵈ, and that its gradient
    /// is right. This skips the checks for boundaries, kinks and jumps.
    fn is_smooth(&self) -> bool {
        false
    }
}

/// The form in which a user gave a model.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Written {
    /// A log density with its gradient.
    Gradient,
    /// A program, such as Stan's, whose gradient is derived for it.
    Program,
    /// A regression's formula, family and priors.
    Formula,
}

/// A [`Target`] made from a closure that returns the log density and writes its gradient.
///
/// ```
/// let normal = ububu_core::Density::new(1, |x, gradient| {
///     gradient[0] = -x[0];
///     -0.5 * x[0] * x[0]
/// });
/// ```
pub struct Density<F> {
    initial_point: Vec<f64>,
    function: F,
}

impl<F: Fn(&[f64], &mut [f64]) -> f64 + Sync> Density<F> {
    /// A density on ℝ^`dim` that is finite at the origin.
    pub fn new(dim: usize, function: F) -> Self {
        Self::starting_at(vec![0.0; dim], function)
    }

    /// A density that is finite at `initial_point`.
    pub fn starting_at(initial_point: Vec<f64>, function: F) -> Self {
        Self { initial_point, function }
    }
}

impl<F: Fn(&[f64], &mut [f64]) -> f64 + Sync> Target for Density<F> {
    fn dim(&self) -> usize {
        self.initial_point.len()
    }

    fn log_density(&self, x: &[f64], gradient: &mut [f64]) -> Result<f64, ModelError> {
        Ok((self.function)(x, gradient))
    }

    fn initial_point(&self) -> Vec<f64> {
        self.initial_point.clone()
    }
}
