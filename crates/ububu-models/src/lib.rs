//! Regression models, formulas, tables and example targets for ububu.

pub mod examples;
