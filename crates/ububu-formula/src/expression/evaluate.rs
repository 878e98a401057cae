//! The value of an expression of numbers.

use ububu_core::Result;

use super::syntax::{Expression, Function, Kind, Source, not};
use crate::message::{quoted, suggestion};

/// An expression with its names resolved.
pub(crate) enum Node {
    Constant(f64),
    Known(usize),
    Apply(Function, Box<Node>),
    Fold(Box<Node>, Vec<(Operation, Node)>),
    /// A part that is 0 or 1, such as a comparison.
    Event(Box<Node>),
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
            Kind::Not(part) => Self::Event(Self::Apply(not, inner(part)?).into()),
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
                let fold = Self::Fold(inner(first)?, rest.iter().map(step).collect::<Result<_>>()?);
                if rest[0].0.is_logical() { Self::Event(fold.into()) } else { fold }
            }
        })
    }

    /// The value, with one of the [`events`](Self::events) `reversed` if that is given.
    pub fn value(&self, known: &[f64], reversed: Option<&Self>) -> f64 {
        let value = |part: &Self| part.value(known, reversed);
        match self {
            Self::Constant(value) => *value,
            Self::Known(index) => known[*index],
            Self::Apply(function, inner) => function(value(inner)),
            Self::Fold(first, rest) => {
                rest.iter().fold(value(first), |sum, (apply, part)| apply(sum, value(part)))
            }
            Self::Event(inner) if reversed.is_some_and(|event| std::ptr::eq(event, self)) => {
                not(value(inner))
            }
            Self::Event(inner) => value(inner),
        }
    }

    /// Every part that is 0 or 1.
    pub fn events(&self) -> Vec<&Self> {
        match self {
            Self::Constant(_) | Self::Known(_) => Vec::new(),
            Self::Apply(_, inner) => inner.events(),
            Self::Fold(first, rest) => {
                first.events().into_iter().chain(rest.iter().flat_map(|(_, part)| part.events())).collect()
            }
            Self::Event(inner) => [self].into_iter().chain(inner.events()).collect(),
        }
    }
}

/// The value of an expression without names.
pub(crate) fn constant(source: &Source, expression: &Expression) -> Result<f64> {
    Ok(Node::new(source, expression, &[])?.value(&[], None))
}
