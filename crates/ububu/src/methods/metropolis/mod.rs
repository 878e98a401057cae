//! Pairs of Metropolis-adjusted chains that meet: coupled independent Metropolis, HMC, MALA and random walks.
//!
//! Their meeting times remove the bias of burn-in (Jacob, O'Leary and Atchadé, 2020; for HMC, Heng and Jacob, 2019).

mod chains;
mod cost;
mod meetings;
mod moves;
mod tuning;

pub use chains::Metropolis;
pub(crate) use cost::{Features, Mixing};
pub(crate) use tuning::slow_meeting;
pub(super) use tuning::{PILOT_PAIRS, TIMING, plan, timed_schedule};
