//! Underdamped Langevin chains that meet, at random Euler step sizes.

mod chains;
mod tuning;

pub use chains::Uld;
pub(super) use tuning::plan;
