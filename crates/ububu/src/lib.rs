//! Posterior expectations with no burn-in bias and no step-size bias.
//!
//! Give an [`Estimator`] a log density with its gradient, and a precision. It tunes itself, runs independent
//! coupled chains on every core, and returns [`Estimates`] with confidence intervals.
//!
//! ```
//! use ububu::{Density, Estimator};
//!
//! // The logarithm of a Gamma(3) variable, whose mean is 0.9228.
//! let target = Density::new(1, |x, gradient| {
//!     gradient[0] = 3.0 - x[0].exp();
//!     3.0 * x[0] - x[0].exp()
//! });
//! let estimates = Estimator::new(&target).precision(0.01).seed(1).run()?;
//! println!("{estimates}");
//! let x = &estimates.quantities[0];
//! assert!((x.mean - 0.9228).abs() < 4.0 * x.se);
//! # Ok::<(), ububu::Error>(())
//! ```
//!
//! Always look at [`Estimates::status`]: a posterior that no method can handle gives
//! [`Status::Unreliable`], with the cause in [`Estimates::messages`].
//!
//! The parts are public and usable alone: [`dynamics`] has the integrators and kernels, [`coupling`] the
//! couplings and meeting-time estimators, [`mlmc`] the telescoping sum and the scheduler, and [`base`] the
//! noise and vector maths. [`biased`] runs any of the kernels as an ordinary sampler.

mod approximation;
mod diagnostics;
mod estimands;
mod estimator;
mod goal;
mod mcmc;
mod metered;
mod method;
mod methods;
mod model;
mod persist;
mod plan;
mod run;
mod select;
mod settings;
mod shard;
mod summary;
mod warm_up;

pub use diagnostics::{Defect, Diagnostics};
pub use estimator::Estimator;
pub use mcmc::biased;
pub use mcmc::draws::{Columns, DrawReport, Draws, EffectiveSizes};
pub use method::Method;
pub use methods::{Control, Gradients, Langevin, Metropolis, Sampler, Uld};
pub use persist::files::{check_writable, write_atomically};
pub use persist::part::Part;
pub use plan::Plan;
pub use settings::Settings;
pub use shard::Shard;
pub use summary::{Bins, Estimates, LevelReport, MeetingReport, PlanReport, Quantity, Status};
pub use ububu_core::{
    Density, Error, Fingerprint, ModelError, Quantities, Reference, Result, RoughGradient, SparseMatrix,
    Target, TestFunction, Written, ndarray,
};
pub use ububu_mlmc::Observer;
pub use {
    ububu_core as base, ububu_coupling as coupling, ububu_dynamics as dynamics, ububu_mlmc as mlmc,
    ububu_transport as transport,
};
