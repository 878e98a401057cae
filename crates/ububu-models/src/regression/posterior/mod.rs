//! The posterior density in the chains' coordinates, and the fitting of those coordinates.

mod adapt;
pub mod assemble;
pub mod density;
mod descent;
pub mod distribution;
mod modes;
pub mod priors;
mod profile;
