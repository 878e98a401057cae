//! One expression language, with R's precedence, for formulas, row filters, priors and derived quantities.

pub(crate) mod evaluate;
mod parse;
mod syntax;
mod token;

pub use syntax::Expression;
pub(crate) use syntax::{Kind, Operator, Source, essence, not};
