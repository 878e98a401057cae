//! Pairs of Metropolis-adjusted chains that meet: coupled HMC, MALA and random walks.

mod chains;
mod tuning;

pub use chains::Metropolis;
pub(crate) use tuning::slow_meeting;
pub(super) use tuning::{plan, timed_schedule};
