//! UBUBU: unadjusted kinetic Langevin chains at random step sizes, with exact or inexact gradients.
//!
//! This is multilevel Monte Carlo over the step size, as in Chada, Leimkuhler, Paulin and Whalley (2023).

mod chains;
pub(crate) mod gradients;
pub(super) mod inexact;
mod published;
mod tuning;

pub use chains::{Control, Langevin};
pub use gradients::Gradients;
pub(crate) use tuning::first_probe;
pub(super) use tuning::plan;
