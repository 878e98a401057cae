//! Plain Markov chains, with none of the corrections.

pub mod biased;
pub(crate) mod draws;
