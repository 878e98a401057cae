//! The tree of an expression, and the text that it came from.

use std::fmt::Display;
use std::ops::Range;

use ububu_core::{Error, Result};

use crate::message::{ELSEWHERE, input, listed, quoted, suggestion};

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
    In,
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
            Self::Tilde | Self::In | Self::Colon => return None,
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

const FUNCTIONS: [(&str, Function); 12] = [
    ("I", |x| x),
    ("abs", f64::abs),
    ("cos", f64::cos),
    ("exp", f64::exp),
    ("invlogit", |x| 1.0 / (1.0 + (-x).exp())),
    ("log", f64::ln),
    ("log10", f64::log10),
    ("log1p", f64::ln_1p),
    ("log2", f64::log2),
    ("logit", |p| (p / (1.0 - p)).ln()),
    ("sin", f64::sin),
    ("sqrt", f64::sqrt),
];

/// Logical negation, which keeps a missing value missing.
pub(crate) fn not(x: f64) -> f64 {
    if x.is_nan() { x } else { f64::from(x == 0.0) }
}

/// The functions of brms and mgcv for what a regression here cannot do, such as smooths and censoring.
const BEYOND: [&str; 22] = [
    "s", "te", "ti", "t2", "gp", "mo", "me", "mi", "mm", "cs", "gr", "ar", "ma", "arma", "car", "sar",
    "cens", "trunc", "se", "bf", "mvbind", "Surv",
];

/// A parsed expression, with its place in the text.
#[derive(Clone, Debug)]
pub struct Expression {
    pub(crate) kind: Kind,
    pub(crate) span: Range<usize>,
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

    /// The expression inside any calls of `factor`.
    pub fn unfactored(&self) -> &Self {
        self.call_of("factor").map_or(self, |arguments| arguments[0].1.unfactored())
    }

    /// The entries of `c(a, b)`, or else the expression alone.
    pub(crate) fn entries(&self) -> Vec<&Self> {
        self.call_of("c").map_or(vec![self], |entries| entries.iter().map(|(_, entry)| entry).collect())
    }

    /// The two sides, if this is a single use of `operator`.
    pub(crate) fn sides_of(&self, operator: Operator) -> Option<(&Expression, &Expression)> {
        match &self.kind {
            Kind::Chain(left, rest) if rest.len() == 1 && rest[0].0 == operator => Some((left, &rest[0].1)),
            _ => None,
        }
    }

    /// Calls `visit` on this expression and on everything inside it.
    pub(crate) fn walk<'a>(&'a self, visit: &mut dyn FnMut(&'a Expression)) {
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
    pub(super) text: String,
}

impl Source {
    pub fn new(role: &'static str, text: &str) -> Self {
        Self { role, text: text.to_owned() }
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

    /// The arguments of a call, in the order of their `keywords`. As in R, those without one fill the gaps, but only
    /// among the first few, which are `positional`. The first is always there.
    pub fn arguments<'a, const N: usize>(
        &self,
        call: &'a Expression,
        keywords: [&str; N],
        positional: usize,
    ) -> Result<(&'a Expression, [Option<&'a Expression>; N])> {
        let Kind::Call(_, given) = &call.kind else {
            return Err(self.error(&call.span, "expected a function"));
        };
        let mut places = [None; N];
        let (named, unnamed): (Vec<_>, Vec<_>) = given.iter().partition(|(keyword, _)| keyword.is_some());
        for (keyword, argument) in named.into_iter().chain(unnamed) {
            let fits = |&index: &usize| {
                places[index].is_none()
                    && keyword.as_ref().map_or(index < positional, |keyword| keyword == keywords[index])
            };
            let Some(index) = (0..N).find(fits) else {
                let problem =
                    format!("this argument is not understood; the function takes {}", listed(&keywords));
                return Err(self.error(&argument.span, problem));
            };
            places[index] = Some(argument);
        }
        let missing = || self.error(&call.span, format!("this needs the argument {}", quoted(keywords[0])));
        Ok((places[0].ok_or_else(missing)?, places))
    }

    /// The value of an argument that is `TRUE` or `FALSE`, or `T` or `F`.
    pub fn switch(&self, argument: &Expression) -> Result<bool> {
        match self.spelling(argument).as_str() {
            "TRUE" | "T" => Ok(true),
            "FALSE" | "F" => Ok(false),
            _ => Err(self.error(&argument.span, "expected TRUE or FALSE")),
        }
    }

    /// Refuses a call of one of the functions that only other packages have.
    pub fn refuse_beyond(&self, call: &Expression) -> Result<()> {
        match &call.kind {
            Kind::Call(name, _) if BEYOND.contains(&name.as_str()) => {
                Err(self.error(&call.span, format!("`{name}()` is not available here. {ELSEWHERE}")))
            }
            _ => Ok(()),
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
        let problem = match operator {
            Operator::In => "`%in%` compares one column of a table with some values",
            _ => "`:` and `~` have no meaning in arithmetic; a product is written with `*`",
        };
        operator.arithmetic().ok_or_else(|| self.error(&operand.span, problem))
    }
}
