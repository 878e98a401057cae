//! Benchmarks against peers and published figures.

pub mod compare;
pub mod large;
pub mod problems;
pub mod race;
pub mod replay;
pub mod reproduce;
pub mod timing;
