//! The distributions that a prior may have.

use std::f64::consts::PI;
use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};
use statrs::distribution::{ContinuousCDF, StudentsT};
use statrs::function::beta::ln_beta;
use statrs::function::gamma::{gamma_lr, gamma_ur, ln_gamma};
use ububu_formula::message::rounded;

use crate::regression::kernels::special::LOG_ROOT_TAU;
use crate::regression::likelihood::sigmoid::{Probit, Sigmoid};

/// A prior distribution, with Stan's arguments. Only the part of it in a parameter's range counts.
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
    /// `cauchy(location, scale)`.
    Cauchy {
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
    /// `gamma(shape, rate)`, whose mean is shape/rate.
    Gamma {
        /// The shape.
        shape: f64,
        /// The rate.
        rate: f64,
    },
    /// `inv_gamma(shape, scale)`: the reciprocal is `gamma(shape, scale)`.
    InvGamma {
        /// The shape.
        shape: f64,
        /// The scale.
        scale: f64,
    },
    /// `lognormal(location, scale)`.
    Lognormal {
        /// The mean of the log.
        location: f64,
        /// The sd of the log.
        scale: f64,
    },
    /// `beta(alpha, beta)`, whose mean is alpha/(alpha + beta).
    Beta {
        /// The first shape.
        alpha: f64,
        /// The second shape.
        beta: f64,
    },
    /// Uniform on a term's correlation matrices, which is `lkj(1)`.
    UniformCorrelation,
    /// `lkj(concentration)` on a term's correlation matrices, with any other concentration.
    Lkj {
        /// Above 1, it favours small correlations.
        concentration: f64,
    },
}

impl Distribution {
    /// The law of (x − `origin`)/`unit`. Only a law on the whole line can be shifted. A Cauchy law becomes a Student's.
    pub(crate) fn in_units(self, origin: f64, unit: f64) -> Self {
        match self {
            Self::Normal { mean, sd } => Self::Normal { mean: (mean - origin) / unit, sd: sd / unit },
            Self::StudentT { degrees, location, scale } => {
                Self::StudentT { degrees, location: (location - origin) / unit, scale: scale / unit }
            }
            Self::Cauchy { location, scale } => {
                Self::StudentT { degrees: 1.0, location, scale }.in_units(origin, unit)
            }
            Self::Exponential { rate } => Self::Exponential { rate: rate * unit },
            Self::Gamma { shape, rate } => Self::Gamma { shape, rate: rate * unit },
            Self::InvGamma { shape, scale } => Self::InvGamma { shape, scale: scale / unit },
            Self::Lognormal { location, scale } => Self::Lognormal { location: location - unit.ln(), scale },
            Self::Beta { .. } | Self::UniformCorrelation | Self::Lkj { .. } => self,
        }
    }

    /// A default prior with about this sd. Two digits are kept, so that it prints exactly, and is the same on
    /// processors that round differently.
    pub(crate) fn with_width(self, sd: f64) -> Self {
        let short = |value: f64| format!("{value:.1e}").parse().unwrap_or(value);
        match self {
            Self::Normal { mean, .. } => Self::Normal { mean, sd: short(sd) },
            _ => Self::Exponential { rate: short(1.0 / sd) },
        }
    }

    /// The mean and sd. Where those do not exist, a law on the whole line gives its location and scale, and any
    /// other an infinite sd.
    pub(crate) fn moments(self) -> (f64, f64) {
        let with_variation = |mean: f64, squared: f64| (mean, mean * squared.sqrt());
        match self {
            Self::Normal { mean, sd } => (mean, sd),
            Self::StudentT { degrees, location, scale } if degrees > 2.0 => {
                (location, scale * (degrees / (degrees - 2.0)).sqrt())
            }
            Self::StudentT { location, scale, .. } | Self::Cauchy { location, scale } => (location, scale),
            Self::Exponential { rate } => (1.0 / rate, 1.0 / rate),
            Self::Gamma { shape, rate } => with_variation(shape / rate, 1.0 / shape),
            Self::InvGamma { shape, scale } if shape > 2.0 => {
                with_variation(scale / (shape - 1.0), 1.0 / (shape - 2.0))
            }
            Self::InvGamma { scale, .. } => (scale, f64::INFINITY),
            Self::Lognormal { location, scale } => {
                with_variation((location + 0.5 * scale * scale).exp(), (scale * scale).exp_m1())
            }
            Self::Beta { alpha, beta } => {
                with_variation(alpha / (alpha + beta), beta / alpha / (alpha + beta + 1.0))
            }
            Self::UniformCorrelation | Self::Lkj { .. } => (0.0, 1.0),
        }
    }

    /// The log density up to its [normaliser](Self::log_normaliser), and its derivative. A term's correlations have
    /// theirs with its covariance.
    #[inline(always)]
    pub(crate) fn log_density(self, x: f64) -> (f64, f64) {
        match self {
            Self::Normal { mean, sd } => {
                let slope = (mean - x) / (sd * sd);
                (0.5 * slope * (x - mean), slope)
            }
            Self::Exponential { rate } => (-rate * x, -rate),
            _ => self.rarer_log_density(x),
        }
    }

    fn rarer_log_density(self, x: f64) -> (f64, f64) {
        match self {
            Self::StudentT { degrees, location, scale } => {
                let (gap, spread) = (x - location, degrees * scale * scale);
                let value = -0.5 * (degrees + 1.0) * (gap * gap / spread).ln_1p();
                (value, -(degrees + 1.0) * gap / (spread + gap * gap))
            }
            Self::Cauchy { .. } => self.in_units(0.0, 1.0).log_density(x),
            Self::Gamma { shape, rate } => ((shape - 1.0) * x.ln() - rate * x, (shape - 1.0) / x - rate),
            Self::InvGamma { shape, scale } => {
                (-(shape + 1.0) * x.ln() - scale / x, (scale / x - shape - 1.0) / x)
            }
            Self::Lognormal { location, scale } => {
                let (value, slope) = Self::Normal { mean: location, sd: scale }.log_density(x.ln());
                (value - x.ln(), (slope - 1.0) / x)
            }
            Self::Beta { alpha, beta } => {
                let value = (alpha - 1.0) * x.ln() + (beta - 1.0) * (-x).ln_1p();
                (value, (alpha - 1.0) / x - (beta - 1.0) / (1.0 - x))
            }
            _ => (0.0, 0.0),
        }
    }

    /// What [`log_density`](Self::log_density) lacks.
    pub(crate) fn log_normaliser(self) -> f64 {
        match self {
            Self::Normal { sd: scale, .. } | Self::Lognormal { scale, .. } => -LOG_ROOT_TAU - scale.ln(),
            Self::StudentT { degrees, scale, .. } => {
                -ln_beta(0.5 * degrees, 0.5) - (degrees.sqrt() * scale).ln()
            }
            Self::Cauchy { scale, .. } => -(PI * scale).ln(),
            Self::Exponential { rate } => rate.ln(),
            Self::Gamma { shape, rate: factor } | Self::InvGamma { shape, scale: factor } => {
                shape * factor.ln() - ln_gamma(shape)
            }
            Self::Beta { alpha, beta } => -ln_beta(alpha, beta),
            Self::UniformCorrelation | Self::Lkj { .. } => 0.0,
        }
    }

    /// The log of the probability above a bound, which is not negative.
    pub(crate) fn log_mass_above(self, bound: f64) -> f64 {
        match self {
            Self::Normal { mean, sd } => Probit::tail((bound - mean) / sd, true).log,
            Self::StudentT { degrees, location, scale } => {
                StudentsT::new(location, scale, degrees).map_or(f64::NAN, |law| law.sf(bound).ln())
            }
            Self::Cauchy { .. } => self.in_units(0.0, 1.0).log_mass_above(bound),
            _ if bound == 0.0 => 0.0,
            Self::Exponential { rate } => -rate * bound,
            Self::Gamma { shape, rate } => gamma_ur(shape, rate * bound).ln(),
            Self::InvGamma { shape, scale } => gamma_lr(shape, scale / bound).ln(),
            Self::Lognormal { location, scale } => Probit::tail((bound.ln() - location) / scale, true).log,
            Self::Beta { .. } | Self::UniformCorrelation | Self::Lkj { .. } => f64::NAN,
        }
    }

    /// The precision of the normal with the same centre and the same slope at `x`.
    pub(crate) fn precision_at(self, x: f64) -> f64 {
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
            Self::Cauchy { location, scale } => ("cauchy", vec![location, scale]),
            Self::Exponential { rate } => ("exponential", vec![rate]),
            Self::Gamma { shape, rate } => ("gamma", vec![shape, rate]),
            Self::InvGamma { shape, scale } => ("inv_gamma", vec![shape, scale]),
            Self::Lognormal { location, scale } => ("lognormal", vec![location, scale]),
            Self::Beta { alpha, beta } => ("beta", vec![alpha, beta]),
            Self::UniformCorrelation => ("lkj", vec![1.0]),
            Self::Lkj { concentration } => ("lkj", vec![concentration]),
        };
        write!(out, "{name}({})", arguments.into_iter().map(rounded).collect::<Vec<_>>().join(", "))
    }
}
