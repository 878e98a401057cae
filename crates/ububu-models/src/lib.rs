//! Regression models and example targets for ububu.
//!
//! A [`Table`] and a [`Specification`] make a [`Regression`], which is a target for the estimator.
//! [`Predictions`] and [`Derived`] are further quantities to estimate.

pub mod examples;
pub mod large;
mod regression;

pub use regression::{
    Distribution, Family, Link, NewLevels, Observations, Predictions, Prior, Regression, Specification,
};
pub use ububu_formula::{Column, Decimal, Departures, Derived, Labelling, Table};
