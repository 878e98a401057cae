//! The families, and the passes over the rows that sum their log likelihoods and gradients.

mod batch;
mod double;
pub mod families;
pub mod outcome;
pub mod rows;
pub mod sigmoid;
mod single;
pub mod squares;
pub mod sum;
pub mod tally;
