//! One expression language, with R's precedence, for formulas, row filters, priors and derived quantities.

pub(crate) mod evaluate;
mod parse;
mod token;

use std::fmt::Display;
use std::ops::Range;

use ububu_core::{Error, Result};

use crate::message::{input, quoted, suggestion};

/// A binary operator.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Operator {
    Tilde,
    Or,
    DoubleOr,
    And,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    Equal,
    NotEqual,
    Plus,
    Minus,
    Times,
    Divide,
    Colon,
    Power,
}

impl Operator {
    /// Whether the result is 0 or 1.
    pub fn is_logical(self) -> bool {
        !matches!(self, Self::Plus | Self::Minus | Self::Times | Self::Divide | Self::Power)
    }

    /// The operator's meaning on numbers, if it has one. NaN stands for a missing value, as `NA` does in R.
    pub fn arithmetic(self) -> Option<fn(f64, f64) -> f64> {
        fn truth(holds: bool, a: f64, b: f64) -> f64 {
            if a.is_nan() || b.is_nan() { f64::NAN } else { f64::from(holds) }
        }
        Some(match self {
            Self::Tilde | Self::Colon => return None,
            Self::Or | Self::DoubleOr => {
                |a, b| if a.abs() > 0.0 || b.abs() > 0.0 { 1.0 } else { truth(false, a, b) }
            }
            Self::And => |a, b| if a == 0.0 || b == 0.0 { 0.0 } else { truth(true, a, b) },
            Self::Less => |a, b| truth(a < b, a, b),
            Self::LessOrEqual => |a, b| truth(a <= b, a, b),
            Self::Greater => |a, b| truth(a > b, a, b),
            Self::GreaterOrEqual => |a, b| truth(a >= b, a, b),
            Self::Equal => |a, b| truth(a == b, a, b),
            Self::NotEqual => |a, b| truth(a != b, a, b),
            Self::Plus => |a, b| a + b,
            Self::Minus => |a, b| a - b,
            Self::Times => |a, b| a * b,
            Self::Divide => |a, b| a / b,
            Self::Power => f64::powf,
        })
    }
}

/// A function of one number.
pub(crate) type Function = fn(f64) -> f64;

const FUNCTIONS: [(&str, Function); 10] = [
    ("I", |x| x),
    ("abs", f64::abs),
    ("exp", f64::exp),
    ("invlogit", |x| 1.0 / (1.0 + (-x).exp())),
    ("log", f64::ln),
    ("log10", f64::log10),
    ("log1p", f64::ln_1p),
    ("log2", f64::log2),
    ("logit", |p| (p / (1.0 - p)).ln()),
    ("sqrt", f64::sqrt),
];

/// Logical negation, which keeps a missing value missing.
pub(crate) fn not(x: f64) -> f64 {
    if x.is_nan() { x } else { f64::from(x == 0.0) }
}

/// A parsed expression, with its place in the [`Source`].
#[derive(Clone, Debug)]
pub(crate) struct Expression {
    pub kind: Kind,
    pub span: Range<usize>,
}

#[derive(Clone, Debug)]
pub(crate) enum Kind {
    Number(f64),
    Text(String),
    Name(String),
    Dot,
    Negative(Box<Expression>),
    Not(Box<Expression>),
    Parentheses(Box<Expression>),
    /// Operators of one precedence, applied from the left. A flat list keeps a long sum off the stack.
    Chain(Box<Expression>, Vec<(Operator, Expression)>),
    /// A function and its arguments, each with its keyword if it has one.
    Call(String, Vec<(Option<String>, Expression)>),
}

impl Expression {
    /// The arguments, if this is a call of `function`.
    pub fn call_of(&self, function: &str) -> Option<&[(Option<String>, Expression)]> {
        match &self.kind {
            Kind::Call(name, arguments) if name == function => Some(arguments),
            _ => None,
        }
    }

    /// The two sides, if this is a single use of `operator`.
    pub fn sides_of(&self, operator: Operator) -> Option<(&Expression, &Expression)> {
        match &self.kind {
            Kind::Chain(left, rest) if rest.len() == 1 && rest[0].0 == operator => Some((left, &rest[0].1)),
            _ => None,
        }
    }

    /// Calls `visit` on this expression and on everything inside it.
    pub fn walk<'a>(&'a self, visit: &mut dyn FnMut(&'a Expression)) {
        visit(self);
        match &self.kind {
            Kind::Number(_) | Kind::Text(_) | Kind::Name(_) | Kind::Dot => {}
            Kind::Negative(inner) | Kind::Not(inner) | Kind::Parentheses(inner) => inner.walk(visit),
            Kind::Chain(first, rest) => {
                first.walk(visit);
                rest.iter().for_each(|(_, operand)| operand.walk(visit));
            }
            Kind::Call(_, arguments) => arguments.iter().for_each(|(_, argument)| argument.walk(visit)),
        }
    }
}

/// A name without its spaces and backticks, so that `log(a*b)` and `log(a * b)` compare equal.
pub(crate) fn essence(name: &str) -> impl Iterator<Item = char> {
    name.chars().filter(|&c| !c.is_whitespace() && c != '`')
}

/// The text of an expression, and what to call it in a message.
#[derive(Clone, Debug)]
pub(crate) struct Source {
    role: &'static str,
    text: String,
}

impl Source {
    pub fn new(role: &'static str, text: &str) -> Self {
        Self { role, text: text.to_owned() }
    }

    /// Parses the text from byte `start`. Each of `names` is read as one name, whatever characters it holds.
    pub fn parse(&self, start: usize, names: &[String]) -> Result<Expression> {
        parse::parse(self, token::split(self, start, names)?)
    }

    /// An expression as the user wrote it, without backticks.
    pub fn spelling(&self, expression: &Expression) -> String {
        match &expression.kind {
            Kind::Name(name) => name.clone(),
            _ => self.text[expression.span.clone()].replace('`', ""),
        }
    }

    /// An error that shows the text and points at `span`.
    pub fn error(&self, span: &Range<usize>, problem: impl Display) -> Error {
        const CONTEXT: usize = 50;
        let visible = |text: &str| text.chars().map(|c| if c.is_control() { ' ' } else { c }).collect();
        let (before, after): (Vec<char>, Vec<char>) =
            (visible(&self.text[..span.start]), visible(&self.text[span.start..]));
        let skipped = before.len().saturating_sub(CONTEXT);
        let lead: String =
            "…".chars().filter(|_| skipped > 0).chain(before[skipped..].iter().copied()).collect();
        let rest: String = after.iter().take(CONTEXT).chain(after.get(CONTEXT).map(|_| &'…')).collect();
        let pointer = "^".repeat(self.text[span.clone()].chars().count().clamp(1, CONTEXT));
        let indent = " ".repeat(lead.chars().count());
        input!("in the {}: {problem}\n    {lead}{rest}\n    {indent}{pointer}", self.role)
    }

    /// The only argument of a call.
    pub fn argument<'a>(&self, call: &'a Expression) -> Result<&'a Expression> {
        match &call.kind {
            Kind::Call(_, arguments) if matches!(arguments[..], [(None, _)]) => Ok(&arguments[0].1),
            _ => Err(self.error(&call.span, "this function takes exactly one argument")),
        }
    }

    /// The function that `call` names. `others` are the further functions that the caller knows.
    pub fn function(&self, name: &str, call: &Expression, others: &[&str]) -> Result<Function> {
        FUNCTIONS.iter().find(|(known, _)| *known == name).map(|(_, function)| *function).ok_or_else(|| {
            let known: Vec<&str> =
                FUNCTIONS.iter().map(|(name, _)| *name).chain(others.iter().copied()).collect();
            self.error(
                &call.span,
                format!("there is no function {}; {}", quoted(name), suggestion(name, &known)),
            )
        })
    }

    /// The arithmetic meaning of the operator before `operand`.
    pub fn arithmetic(&self, operator: Operator, operand: &Expression) -> Result<fn(f64, f64) -> f64> {
        let problem = "`:` and `~` have no meaning in arithmetic; a product is written with `*`";
        operator.arithmetic().ok_or_else(|| self.error(&operand.span, problem))
    }
}
