//! Regression models, formulas, tables and example targets for ububu.
//!
//! A [`Table`] and a [`Specification`] make a [`Regression`], which is a target for the estimator.
//! [`Predictions`] and [`Derived`] are further quantities to estimate.

mod derived;
mod design;
pub mod examples;
mod expression;
pub mod large;
mod message;
mod regression;
mod table;

pub use derived::Derived;
pub use design::rules::{Departures, Labelling};
pub use regression::{Distribution, Family, Link, Predictions, Prior, Regression, Specification};
pub use table::{Column, Decimal, Table};
