//! What a user's words mean: the family and its response, the parameters, and their priors.

pub mod columns;
pub mod family;
pub mod guess;
mod named;
pub mod options;
pub mod parameters;
pub mod pilot;
pub mod response;
pub mod statements;
pub mod widen;
