//! Tables, expressions, formulas and design matrices for ububu.
//!
//! A [`Formula`] chooses a [`Frame`] of rows from a [`Table`], and a [`Design`] turns those rows into columns of
//! numbers. The same expression language defines [`Derived`] quantities, and a prior's [`Statement`].

mod derived;
mod design;
mod expression;
pub mod message;
mod statement;
mod table;

pub use derived::Derived;
pub use design::factor::Factor;
pub use design::formula::{Formula, Grouping, Term};
pub use design::frame::{Frame, Learnt, moments};
pub use design::matrix::{Design, MOST_COEFFICIENTS};
pub use design::rules::{Departures, Labelling, Rules};
pub use expression::Expression;
pub use statement::Statement;
pub use table::{Column, Decimal, Table};
