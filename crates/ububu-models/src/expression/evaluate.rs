//! The value of an expression of numbers.

use ububu_core::Result;

use super::{Expression, Function, Kind, Source, not};
use crate::message::{quoted, suggestion};

/// An expression with its names resolved.
pub(crate) enum Node {
    Constant(f64),
    Known(usize),
    Apply(Function, Box<Node>),
    Fold(Box<Node>, Vec<(Operation, Node)>),
}

type Operation = fn(f64, f64) -> f64;

impl Node {
    pub fn new(source: &Source, expression: &Expression, names: &[String]) -> Result<Self> {
        let inner = |part: &Expression| Self::new(source, part, names).map(Box::new);
        let unknown = |name: &str| {
            let problem = match names {
                [] => "expected a number".into(),
                _ => format!("there is no quantity {}; {}", quoted(name), suggestion(name, names)),
            };
            source.error(&expression.span, problem)
        };
        Ok(match &expression.kind {
            Kind::Number(value) => Self::Constant(*value),
            Kind::Name(name) => {
                Self::Known(names.iter().position(|known| known == name).ok_or_else(|| unknown(name))?)
            }
            Kind::Text(_) | Kind::Dot => {
                return Err(
                    source.error(&expression.span, "expected a number or a name, in backticks if need be")
                );
            }
            Kind::Parentheses(part) => *inner(part)?,
            Kind::Negative(part) => Self::Apply(|x| -x, inner(part)?),
            Kind::Not(part) => Self::Apply(not, inner(part)?),
            Kind::Call(name, _) if name == "sd" || name == "cor" => {
                return Err(unknown(&source.spelling(expression)));
            }
            Kind::Call(name, _) => {
                Self::Apply(source.function(name, expression, &[])?, inner(source.argument(expression)?)?)
            }
            Kind::Chain(first, rest) => {
                let step = |(operator, part): &(_, Expression)| {
                    Ok((source.arithmetic(*operator, part)?, *inner(part)?))
                };
                Self::Fold(inner(first)?, rest.iter().map(step).collect::<Result<_>>()?)
            }
        })
    }

    pub fn value(&self, known: &[f64]) -> f64 {
        match self {
            Self::Constant(value) => *value,
            Self::Known(index) => known[*index],
            Self::Apply(function, inner) => function(inner.value(known)),
            Self::Fold(first, rest) => {
                rest.iter().fold(first.value(known), |sum, (apply, part)| apply(sum, part.value(known)))
            }
        }
    }
}

/// The value of an expression without names.
pub(crate) fn constant(source: &Source, expression: &Expression) -> Result<f64> {
    Ok(Node::new(source, expression, &[])?.value(&[]))
}
