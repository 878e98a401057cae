//! Targets with known answers, and the statistics that judge ububu against them.
//!
//! No truth here comes from a Markov chain of ours: each is a closed form, a quadrature, an importance
//! sample or a published reference. `docs/calibration.md` explains the criteria.

pub mod calibration;
pub mod catalogue;
pub mod data;
pub mod evidence;
pub mod families;
pub mod generated;
pub mod statistics;
pub mod textbook;
pub mod truth;

/// Runs the Rust code in the README and the manual.
#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
#[doc = include_str!("../../docs/library.md")]
#[doc = include_str!("../../docs/batch.md")]
#[doc = include_str!("../../docs/draws.md")]
struct Manual;
