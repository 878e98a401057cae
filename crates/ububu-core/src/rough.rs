use ndarray::ArrayRef2;

/// A cheaper gradient with small errors, such as one in single precision.
///
/// It serves only where a mistake costs time and causes no bias: in the chain with the longest steps, which the
/// finer ones correct, and inside HMC's trajectories. Tuning leaves it unused unless its errors are far below the
/// precision.
pub trait RoughGradient: Sync {
    /// Writes the gradient of the log density at each row of `points`. A row's result must depend on that row
    /// alone. `scratch` is as in [`Target::log_density_block`](crate::Target::log_density_block).
    fn rough_gradients(
        &self,
        points: &ArrayRef2<f64>,
        gradients: &mut ArrayRef2<f64>,
        scratch: &mut Vec<f64>,
    );
}
