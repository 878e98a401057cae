//! Langevin integrators and Markov kernels for blocks of chains.
//!
//! Kinetic Langevin dynamics are dz = v dt, dv = −∇U(z) dt − γv dt + √(2γ) dW. The gradient is split as
//! ω²z + F(z). A [`Flow`] solves the linear part exactly and a *kick* applies the force F. An [`Integrator`]
//! alternates them, taking its noise as an argument, so [`CoupledLevels`] can drive two step sizes along
//! one Brownian path.

pub mod bounds;
mod flow;
mod inexact;
mod integrator;
mod levels;
pub mod metropolis;
mod overdamped;
mod scheme;

pub use flow::{Flow, Phase};
pub use inexact::{Approximate, Batches, Minibatch, Svrg};
pub use integrator::{Chains, Dynamics, Integrator};
pub use levels::CoupledLevels;
pub use overdamped::{Overdamped, StepSizes};
pub use scheme::Scheme;
