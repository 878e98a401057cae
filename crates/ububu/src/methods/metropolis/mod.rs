//! Pairs of Metropolis-adjusted chains that meet: coupled independent Metropolis, HMC, MALA and random walks.

mod chains;
mod cost;
mod moves;
mod tuning;

pub use chains::Metropolis;
pub(crate) use cost::{Features, Mixing};
pub(crate) use tuning::slow_meeting;
pub(super) use tuning::{plan, timed_schedule};
