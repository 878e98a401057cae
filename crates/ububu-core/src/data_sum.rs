use crate::ModelError;

/// A log density of the form prior(x) + Σᵢ likelihoodᵢ(x), whose gradient can be estimated from a few rows.
///
/// A [`Target`](crate::Target) offers it through [`data_sum`](crate::Target::data_sum).
pub trait DataSum: Sync {
    /// The number of terms in the sum, n.
    fn rows(&self) -> usize;

    /// Overwrites `gradient` with the gradient at `x` of prior + `weight` · Σ likelihoodᵢ, for i in `batch`.
    ///
    /// A row counts as often as it is listed. With every row once and a weight of 1, this must be the
    /// target's own gradient. `scratch` belongs to the calling thread and survives between calls.
    fn batch_gradient(
        &self,
        x: &[f64],
        batch: &[usize],
        weight: f64,
        gradient: &mut [f64],
        scratch: &mut Vec<f64>,
    ) -> Result<(), ModelError>;
}
