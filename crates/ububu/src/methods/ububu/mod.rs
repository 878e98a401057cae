//! UBUBU: unadjusted kinetic Langevin chains at random step sizes, with exact or inexact gradients.

mod chains;
pub(crate) mod gradients;
pub(super) mod inexact;
mod published;
mod tuning;

pub use chains::{Control, Langevin};
pub use gradients::Gradients;
pub(crate) use tuning::first_probe;
pub(super) use tuning::plan;
