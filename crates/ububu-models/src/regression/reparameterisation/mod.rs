//! The stages of the map from the chains' coordinates to a model's parameters, each with its chain rule.

pub mod covariance;
pub mod expansion;
pub mod groups;
pub mod groupwise;
pub mod joint;
mod order;
pub mod own;
pub mod quadratic;
pub mod ratios;
pub mod stretch;
pub mod whitening;
