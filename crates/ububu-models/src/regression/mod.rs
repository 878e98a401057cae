//! Bayesian regression: generalised linear models with varying effects.
//!
//! The files here are what a user sees. Below them lie five layers, each of which imports only from those after it:
//! [`specification`], [`posterior`], [`likelihood`], [`reparameterisation`] and [`kernels`].

// The kernels index several small arrays in step, with fixed bounds that let the loops unroll.
#![allow(clippy::needless_range_loop)]

mod build;
mod linear;
mod model;
mod observations;
mod predict;

mod kernels;
pub(crate) mod likelihood;
mod posterior;
mod reparameterisation;
mod specification;

pub use model::Regression;
pub use observations::Observations;
pub use posterior::distribution::Distribution;
pub use predict::Predictions;
pub use specification::family::{Family, Link};
pub use specification::options::{NewLevels, Specification};
pub use specification::parameters::Prior;
