//! Arithmetic that knows nothing of a model: tiled matrices, lookups, small factors and special functions.

pub mod cholesky;
pub mod elimination;
pub mod gram;
pub mod lanes;
pub mod lookup;
pub mod narrowed;
pub mod operator;
pub mod special;
pub mod tiles;
