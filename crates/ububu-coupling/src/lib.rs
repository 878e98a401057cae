//! Couplings, and the unbiased estimators that come from chains that meet.
//!
//! The functions in [`couplings`] draw two random variables together, each with its own law. A
//! [`MeetingEstimator`] runs two coupled copies of a Markov chain until they meet, which removes the bias of
//! burn-in. Give it your own [`MarkovChain`], or blocks of pairs through [`CoupledKernel`].

mod candidates;
mod chain;
pub mod couplings;
mod estimator;
mod euler;
mod independent;
mod meetings;
mod metropolis;

pub use chain::{MarkovChain, OneAtATime};
pub use estimator::{CoupledKernel, MeetingEstimator, Pace, Pairs, Schedule, Side, Term};
pub use euler::EulerPairs;
pub use independent::{Component, Mixture, widening};
pub use meetings::Meetings;
pub use metropolis::MetropolisPairs;
