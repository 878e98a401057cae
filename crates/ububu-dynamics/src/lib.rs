//! Langevin integrators and Markov kernels for blocks of chains.
//!
//! Kinetic Langevin dynamics are dz = v dt, dv = −∇U(z) dt − γv dt + √(2γ) dW. The gradient is split as
//! ω²z + F(z). A [`Flow`] solves the linear part exactly and a *kick* applies the force F. An [`Integrator`]
//! alternates them, taking its noise as an argument, so [`CoupledLevels`] can drive two step sizes along
//! one Brownian path.

mod flow;
mod integrator;
mod levels;

pub use flow::{Flow, Phase};
pub use integrator::{Chains, Dynamics, Integrator, Scheme};
pub use levels::CoupledLevels;
