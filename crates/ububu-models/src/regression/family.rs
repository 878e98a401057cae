//! Families and links, and the response that each expects.

use std::fmt::{self, Display};
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use ububu_core::{Error, Result};

use crate::design::frame::{Frame, moments};
use crate::expression::Expression;
use crate::message::{input, listed, quoted, suggestion};

/// The most classes of a categorical response.
const MOST_CLASSES: usize = 200;
/// The largest count. Beyond it, rounding would drown the log likelihood's differences.
const LARGEST_COUNT: f64 = 1e12;

/// The distribution of the response.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", try_from = "String")]
pub enum Family {
    /// Normal, with the sd `sigma`.
    #[default]
    Gaussian,
    /// 0 or 1, or one of two labels.
    Bernoulli,
    /// `cbind(successes, failures)`.
    Binomial,
    /// Counts.
    Poisson,
    /// Counts with the variance μ + μ²/`shape`.
    NegativeBinomial,
    /// One of several labels, each compared with the first.
    Categorical,
}

/// The map from the response's mean to the linear predictor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", try_from = "String")]
pub enum Link {
    /// For the gaussian family.
    Identity,
    /// For counts.
    Log,
    /// The default for the bernoulli, binomial and categorical families.
    Logit,
    /// For the bernoulli and binomial families.
    Probit,
}

/// Each choice has a name, and may have other spellings, such as those of R and brms.
macro_rules! named {
    ($kind:ident, $what:literal, $($variant:ident $name:literal $(| $alias:literal)*),*) => {
        impl $kind {
            /// Every choice's name.
            pub const NAMES: &[&str] = &[$($name),*];
        }

        impl Display for $kind {
            fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
                out.write_str(match self { $(Self::$variant => $name),* })
            }
        }

        impl TryFrom<String> for $kind {
            type Error = Error;

            fn try_from(name: String) -> Result<Self> {
                name.parse()
            }
        }

        impl FromStr for $kind {
            type Err = Error;

            fn from_str(name: &str) -> Result<Self> {
                match name {
                    $($name $(| $alias)* => Ok(Self::$variant),)*
                    _ => Err(input!("there is no {} {}; {}", $what, quoted(name), suggestion(name, Self::NAMES))),
                }
            }
        }
    };
}
named!(Family, "family", Gaussian "gaussian" | "normal", Bernoulli "bernoulli", Binomial "binomial", Poisson "poisson",
    NegativeBinomial "negative-binomial" | "negbinomial" | "negative_binomial" | "negative.binomial" | "nbinom2",
    Categorical "categorical");
named!(Link, "link", Identity "identity", Log "log", Logit "logit", Probit "probit");

/// A checked response.
pub(super) struct Response {
    /// The values, the successes, or the numbers of the classes.
    pub y: Vec<f64>,
    pub trials: Vec<f64>,
    /// The names of a categorical response's classes.
    pub classes: Vec<String>,
}

impl Response {
    /// The number of linear predictors.
    pub fn predictors(&self) -> usize {
        self.classes.len().max(2) - 1
    }
}

impl Family {
    /// The link asked for, if it suits this family, or else the default.
    pub(super) fn link(self, asked: Option<Link>) -> Result<Link> {
        let links: &[Link] = match self {
            Self::Gaussian => &[Link::Identity],
            Self::Bernoulli | Self::Binomial => &[Link::Logit, Link::Probit],
            Self::Poisson | Self::NegativeBinomial => &[Link::Log],
            Self::Categorical => &[Link::Logit],
        };
        let link = asked.unwrap_or(links[0]);
        let names: Vec<String> = links.iter().map(Link::to_string).collect();
        let refusal = || input!("the {self} family takes the link {}, not {link}", names.join(" or "));
        links.contains(&link).then_some(link).ok_or_else(refusal)
    }

    pub(super) fn response(self, frame: &Frame, left: &Expression) -> Result<Response> {
        let spelling = frame.source.spelling(left.call_of("factor").map_or(left, |inside| &inside[0].1));
        let name = quoted(&spelling);
        let checked = |part: &Expression, rule: &str, holds: fn(f64) -> bool| {
            let values = frame.finite_numbers(part)?.into_owned();
            let Some(row) = values.iter().position(|&value| !holds(value)) else { return Ok(values) };
            let (name, place) = (quoted(&frame.source.spelling(part)), frame.place(row));
            Err(input!("{name} is {} in {place}, but the {self} family needs {rule}", values[row]))
        };
        let counts = |part: &Expression| {
            checked(part, "whole numbers from 0 to 10^12", |y| {
                y.fract() == 0.0 && (0.0..=LARGEST_COUNT).contains(&y)
            })
        };
        let (mut trials, mut classes) = (vec![1.0; frame.rows.len()], Vec::new());
        let y = match (self, left.call_of("cbind")) {
            (Self::Binomial, Some([(None, successes), (None, failures)])) => {
                let successes = counts(successes)?;
                trials = successes
                    .iter()
                    .zip(counts(failures)?)
                    .map(|(successes, failures)| successes + failures)
                    .collect();
                successes
            }
            (Self::Binomial, _) => {
                let problem =
                    "the binomial family needs `cbind(successes, failures)`; for single trials use bernoulli";
                return Err(frame.source.error(&left.span, problem));
            }
            (_, Some(_)) => {
                return Err(frame.source.error(&left.span, "`cbind()` is for the binomial family"));
            }
            (Self::Bernoulli, _) if !frame.is_factor(left)? => {
                let y = checked(left, "0 or 1, TRUE or FALSE, or a factor of two labels", |y| {
                    y == 0.0 || y == 1.0
                })?;
                frame.note(format!("the event is {spelling} = 1"));
                y
            }
            (Self::Bernoulli | Self::Categorical, _) => {
                let factor = frame.factor(left)?;
                let (levels, count) = (&factor.levels, factor.levels.len());
                let most = if self == Self::Bernoulli { 2 } else { MOST_CLASSES };
                if !(2..=most).contains(&count) {
                    let rule = if most == 2 { "2".into() } else { format!("2 to {most}") };
                    return Err(input!(
                        "the {self} family needs {rule} labels, but {name} has {count}: {}",
                        listed(levels)
                    ));
                }
                if self == Self::Bernoulli {
                    frame.note(format!("the event is {spelling} = {}", levels[1]));
                } else {
                    frame.note(format!("each class is compared with {spelling} = {}", levels[0]));
                    classes = levels.iter().map(|level| format!("{spelling}[{level}]")).collect();
                }
                factor.codes.into_iter().map(f64::from).collect()
            }
            (Self::Poisson | Self::NegativeBinomial, _) => counts(left)?,
            (Self::Gaussian, _) => {
                let y = frame.finite_numbers(left)?.into_owned();
                if moments(&y).1 == 0.0 {
                    return Err(input!("the response {name} is constant: it is {} in every row used", y[0]));
                }
                y
            }
        };
        Ok(Response { y, trials, classes })
    }
}
