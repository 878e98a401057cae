//! Priors on single coefficients and scales.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};
use ububu_core::Result;

use crate::expression::{Expression, Kind, Operator, Source, essence};
use crate::message::{quoted, rounded, suggestion};

/// A prior distribution. On a scale, only its positive part counts.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", tag = "distribution")]
pub enum Distribution {
    /// `normal(mean, sd)`.
    Normal {
        /// The mean.
        mean: f64,
        /// The standard deviation.
        sd: f64,
    },
    /// `student_t(degrees, location, scale)`.
    StudentT {
        /// The degrees of freedom.
        degrees: f64,
        /// The centre.
        location: f64,
        /// The scale.
        scale: f64,
    },
    /// `exponential(rate)`, whose mean is 1/rate.
    Exponential {
        /// The rate.
        rate: f64,
    },
    /// Uniform on a term's correlation matrices, which is the LKJ distribution with parameter 1.
    UniformCorrelation,
}

impl Distribution {
    /// The law of (x − `origin`)/`unit`.
    pub(super) fn in_units(self, origin: f64, unit: f64) -> Self {
        match self {
            Self::Normal { mean, sd } => Self::Normal { mean: (mean - origin) / unit, sd: sd / unit },
            Self::StudentT { degrees, location, scale } => {
                Self::StudentT { degrees, location: (location - origin) / unit, scale: scale / unit }
            }
            Self::Exponential { rate } => Self::Exponential { rate: rate * unit },
            Self::UniformCorrelation => self,
        }
    }

    /// A default prior with about this sd. Two digits are kept, so that it prints exactly, and is the same on
    /// processors that round differently.
    pub(super) fn with_width(self, sd: f64) -> Self {
        let short = |value: f64| format!("{value:.1e}").parse().unwrap_or(value);
        match self {
            Self::Normal { mean, .. } => Self::Normal { mean, sd: short(sd) },
            _ => Self::Exponential { rate: short(1.0 / sd) },
        }
    }

    /// The mean and sd, with the location and scale in their place where those do not exist.
    pub(super) fn moments(self) -> (f64, f64) {
        match self {
            Self::Normal { mean, sd } => (mean, sd),
            Self::StudentT { degrees, location, scale } => {
                (location, if degrees > 2.0 { scale * (degrees / (degrees - 2.0)).sqrt() } else { scale })
            }
            Self::Exponential { rate } => (1.0 / rate, 1.0 / rate),
            Self::UniformCorrelation => (0.0, 1.0),
        }
    }

    /// The log density, up to a constant, and its derivative.
    #[inline(always)]
    pub(super) fn log_density(self, x: f64) -> (f64, f64) {
        match self {
            Self::Normal { mean, sd } => {
                let slope = (mean - x) / (sd * sd);
                (0.5 * slope * (x - mean), slope)
            }
            Self::StudentT { degrees, location, scale } => {
                let (gap, spread) = (x - location, degrees * scale * scale);
                let value = -0.5 * (degrees + 1.0) * (gap * gap / spread).ln_1p();
                (value, -(degrees + 1.0) * gap / (spread + gap * gap))
            }
            Self::Exponential { rate } => (-rate * x, -rate),
            Self::UniformCorrelation => (0.0, 0.0),
        }
    }

    /// The precision of the normal with the same centre and the same slope at `x`.
    pub(super) fn precision_at(self, x: f64) -> f64 {
        match self {
            Self::StudentT { degrees, location, scale } => {
                (degrees + 1.0) / (degrees * scale * scale + (x - location).powi(2))
            }
            _ => self.moments().1.powi(-2),
        }
    }
}

impl Display for Distribution {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, arguments) = match *self {
            Self::Normal { mean, sd } => ("normal", vec![mean, sd]),
            Self::StudentT { degrees, location, scale } => ("student_t", vec![degrees, location, scale]),
            Self::Exponential { rate } => ("exponential", vec![rate]),
            Self::UniformCorrelation => ("lkj", vec![1.0]),
        };
        write!(out, "{name}({})", arguments.into_iter().map(rounded).collect::<Vec<_>>().join(", "))
    }
}

/// The prior of one reported parameter.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Prior {
    /// The parameter.
    pub name: String,
    /// Its distribution.
    #[serde(flatten)]
    pub distribution: Distribution,
    /// Whether the prior is on the intercept at the predictors' means, and not on the intercept as reported.
    pub centred: bool,
}

/// Replaces priors with the user's `name ~ distribution` statements, and returns their indices. The first
/// `coefficients` are not scales.
pub(super) fn apply_statements(
    priors: &mut [Prior],
    coefficients: usize,
    statements: &[String],
) -> Result<Vec<usize>> {
    let names: Vec<String> = priors.iter().map(|prior| prior.name.clone()).collect();
    let mut stated = Vec::new();
    for statement in statements {
        let source = Source::new("prior", statement);
        let whole = source.parse(0, &names)?;
        let (left, right) = whole.sides_of(Operator::Tilde).ok_or_else(|| {
            source.error(&whole.span, "expected a name and a distribution, as in `x ~ normal(0, 5)`")
        })?;
        let name = source.spelling(left);
        let exact = names.iter().position(|known| *known == name);
        let index = exact.or_else(|| names.iter().position(|known| essence(known).eq(essence(&name))));
        let index = index.ok_or_else(|| {
            let problem =
                format!("there is no coefficient or scale {}; {}", quoted(&name), suggestion(&name, &names));
            source.error(&left.span, problem)
        })?;
        let distribution = distribution(&source, right)?;
        let problem = match (priors[index].distribution, distribution) {
            _ if stated.contains(&index) => "this already has a prior",
            (Distribution::UniformCorrelation, _) => "the prior of a correlation cannot be changed",
            (_, Distribution::Exponential { .. }) if index < coefficients => {
                "a coefficient may be negative, so its prior is normal or student_t"
            }
            _ => {
                stated.push(index);
                priors[index] = Prior { name: names[index].clone(), distribution, centred: false };
                continue;
            }
        };
        return Err(source.error(&left.span, problem));
    }
    Ok(stated)
}

fn distribution(source: &Source, call: &Expression) -> Result<Distribution> {
    let expected = "expected normal(mean, sd), student_t(degrees, location, scale) or exponential(rate)";
    let Kind::Call(name, arguments) = &call.kind else { return Err(source.error(&call.span, expected)) };
    let number = |argument: &Expression, positive: bool| match crate::expression::evaluate::constant(
        source, argument,
    )? {
        value if positive && value <= 0.0 => Err(source.error(&argument.span, "this must be positive")),
        value if value.abs() <= 1e100 && (!positive || value >= 1e-100) => Ok(value),
        _ => Err(source.error(&argument.span, "this must be a number within 1e-100 and 1e100 in size")),
    };
    Ok(match (name.as_str(), &arguments[..]) {
        ("normal", [(None, mean), (None, sd)]) => {
            Distribution::Normal { mean: number(mean, false)?, sd: number(sd, true)? }
        }
        ("student_t", [(None, degrees), (None, location), (None, scale)]) => Distribution::StudentT {
            degrees: number(degrees, true)?,
            location: number(location, false)?,
            scale: number(scale, true)?,
        },
        ("exponential", [(None, rate)]) => Distribution::Exponential { rate: number(rate, true)? },
        _ => return Err(source.error(&call.span, expected)),
    })
}
