//! Example targets from the literature on unbiased Langevin estimators.
//!
//! Each has density ∝ exp(−U). All but [`football`] name their coordinates `x[1]`, `x[2]`, ….

pub(crate) mod coordinates;
mod double_well;
mod football;
mod gaussian;
mod ginzburg_landau;
mod log_gamma;
mod logistic;
#[cfg(test)]
mod tests;

pub use double_well::DoubleWell;
pub use football::football;
pub use gaussian::Gaussian;
pub use ginzburg_landau::GinzburgLandau;
pub use log_gamma::LogGamma;
pub use logistic::Logistic;
