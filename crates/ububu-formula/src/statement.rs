//! Statements such as `x ~ normal(0, 5)`.

use std::fmt::Display;

use ububu_core::{Error, Result};

use crate::expression::evaluate::constant;
use crate::expression::{Expression, Kind, Operator, Source, essence};

/// A name, a tilde and a call with constant arguments.
pub struct Statement {
    source: Source,
    left: Expression,
    right: Expression,
}

impl Statement {
    /// Parses a prior, in which each of `names` is read as one name, whatever characters it holds.
    pub fn parse(text: &str, names: &[String]) -> Result<Self> {
        let source = Source::new("prior", text);
        let whole = source.parse(0, names)?;
        let (left, right) = whole.sides_of(Operator::Tilde).ok_or_else(|| {
            source.error(&whole.span, "expected a name and a distribution, as in `x ~ normal(0, 5)`")
        })?;
        Ok(Self { left: left.clone(), right: right.clone(), source })
    }

    /// The left side.
    pub fn name(&self) -> String {
        self.source.spelling(&self.left)
    }

    /// The place of the left side among some names, give or take spaces.
    pub fn position(&self, names: &[String]) -> Option<usize> {
        let name = self.name();
        let exact = names.iter().position(|known| *known == name);
        exact.or_else(|| names.iter().position(|known| essence(known).eq(essence(&name))))
    }

    /// The function on the right and its arguments, if that is a call without keywords.
    pub fn call(&self) -> Option<(&str, Vec<&Expression>)> {
        let Kind::Call(name, arguments) = &self.right.kind else { return None };
        let plain = arguments.iter().map(|(keyword, argument)| keyword.is_none().then_some(argument));
        Some((name, plain.collect::<Option<_>>()?))
    }

    /// The value of one of the arguments.
    pub fn value(&self, argument: &Expression) -> Result<f64> {
        constant(&self.source, argument)
    }

    /// An error that points at one of the arguments.
    pub fn error_at(&self, argument: &Expression, problem: impl Display) -> Error {
        self.source.error(&argument.span, problem)
    }

    /// An error that points at the left side.
    pub fn error_in_name(&self, problem: impl Display) -> Error {
        self.error_at(&self.left, problem)
    }

    /// An error that points at the right side.
    pub fn error_in_call(&self, problem: impl Display) -> Error {
        self.error_at(&self.right, problem)
    }
}
