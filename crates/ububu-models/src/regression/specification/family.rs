//! Families and links.

use std::marker::PhantomData;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use ububu_core::Result;
use ububu_formula::message::{ELSEWHERE, input};

use super::named::named;
use crate::regression::likelihood::families::{
    Beta, Binomial, Categorical, Gamma, Lognormal, NegativeBinomial, Normal, Ordinal, Poisson, Student,
    ZeroInflated,
};
use crate::regression::likelihood::outcome::Outcome;
use crate::regression::likelihood::sigmoid::{Cloglog, Logit, Probit, Sigmoid};

/// The distribution of the response.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", try_from = "String")]
pub enum Family {
    /// Normal, with the sd `sigma`.
    #[default]
    Gaussian,
    /// 0 or 1, or one of two labels.
    Bernoulli,
    /// `cbind(successes, failures)`, or single trials as for [`Bernoulli`](Self::Bernoulli).
    Binomial,
    /// Counts.
    Poisson,
    /// Counts with the variance μ + μ²/`shape`.
    NegativeBinomial,
    /// One of several labels, each compared with the first.
    Categorical,
    /// Student's t, with the scale `sigma` and `nu` > 1 degrees of freedom.
    Student,
    /// Positive numbers with the variance μ²/`shape`.
    Gamma,
    /// Positive numbers whose logs are normal, with the sd `sigma`.
    Lognormal,
    /// Proportions with the variance μ(1 − μ)/(1 + `phi`).
    Beta,
    /// Ordered classes. The link of P(y ≤ class k) is `threshold[k]` less the linear predictor.
    Ordinal,
    /// Zero with the probability `zi`, and otherwise [`Poisson`](Self::Poisson).
    ZeroInflatedPoisson,
    /// Zero with the probability `zi`, and otherwise [`NegativeBinomial`](Self::NegativeBinomial).
    ZeroInflatedNegativeBinomial,
}

/// The map from the response's mean to the linear predictor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", try_from = "String")]
pub enum Link {
    /// The mean itself, or that of the log for the lognormal family.
    Identity,
    /// For counts and the gamma family, and a choice for the gaussian.
    Log,
    /// ln(p/(1 − p)), the default for a probability.
    Logit,
    /// The normal quantile of a probability.
    Probit,
    /// ln(−ln(1 − p)).
    Cloglog,
}

named!(Family, "family", format!("\nFor any other, {ELSEWHERE}"),
    Gaussian "gaussian" | "normal",
    Student "student" | "student_t" | "student-t" | "t",
    Lognormal "lognormal",
    Gamma "gamma" | "Gamma",
    Beta "beta" | "Beta",
    Bernoulli "bernoulli",
    Binomial "binomial",
    Poisson "poisson",
    NegativeBinomial "negative-binomial" | "negbinomial" | "negative_binomial" | "negative.binomial" | "negativebinomial"
        | "nbinom2",
    ZeroInflatedPoisson "zero-inflated-poisson" | "zero_inflated_poisson",
    ZeroInflatedNegativeBinomial "zero-inflated-negative-binomial" | "zero_inflated_negbinomial"
        | "zero_inflated_negative_binomial" | "zero_inflated_negativebinomial" | "zero-inflated-negbinomial",
    Ordinal "ordinal" | "cumulative",
    Categorical "categorical");
named!(Link, "link", "", Identity "identity", Log "log", Logit "logit", Probit "probit", Cloglog "cloglog");

impl Link {
    /// The link of a mean.
    pub(crate) fn of(self, mean: f64) -> f64 {
        match self {
            Self::Identity => mean,
            Self::Log => mean.ln(),
            Self::Logit => Logit::quantile(mean),
            Self::Probit => Probit::quantile(mean),
            Self::Cloglog => Cloglog::quantile(mean),
        }
    }
}

impl Family {
    /// The link asked for, if it suits this family, or else the default.
    pub(crate) fn link(self, asked: Option<Link>) -> Result<Link> {
        let links: &[Link] = match self {
            Self::Gaussian => &[Link::Identity, Link::Log],
            Self::Student | Self::Lognormal => &[Link::Identity],
            Self::Bernoulli | Self::Binomial | Self::Beta | Self::Ordinal => {
                &[Link::Logit, Link::Probit, Link::Cloglog]
            }
            Self::Categorical => &[Link::Logit],
            _ => &[Link::Log],
        };
        let link = asked.unwrap_or(links[0]);
        let names: Vec<String> = links.iter().map(Link::to_string).collect();
        let refusal = || input!("the {self} family takes the link {}, not {link}", names.join(" or "));
        links.contains(&link).then_some(link).ok_or_else(refusal)
    }

    /// Whether it counts events, among which some zeros may be extra.
    pub(crate) fn is_counted(self) -> bool {
        use Family::*;
        matches!(self, Poisson | NegativeBinomial | ZeroInflatedPoisson | ZeroInflatedNegativeBinomial)
    }

    /// The names of its own parameters, thresholds aside.
    pub(crate) fn own_names(self) -> &'static [&'static str] {
        match self {
            Self::Gaussian | Self::Lognormal => &["sigma"],
            Self::Student => &["sigma", "nu"],
            Self::NegativeBinomial | Self::Gamma => &["shape"],
            Self::Beta => &["phi"],
            Self::ZeroInflatedPoisson => &["zi"],
            Self::ZeroInflatedNegativeBinomial => &["shape", "zi"],
            Self::Bernoulli | Self::Binomial | Self::Poisson | Self::Ordinal | Self::Categorical => &[],
        }
    }

    /// Its likelihood under one of its links, for rows with these responses and weights.
    pub(crate) fn outcome(self, link: Link, y: &[f64], weights: &[f64]) -> Arc<dyn Outcome> {
        match (self, link) {
            (Self::Gaussian, Link::Log) => Arc::new(Normal::<true>),
            (Self::Gaussian, _) => Arc::new(Normal::<false>),
            (Self::Student, _) => Arc::new(Student),
            (Self::Lognormal, _) => Arc::new(Lognormal),
            (Self::Gamma, _) => Arc::new(Gamma),
            (Self::Beta, Link::Probit) => Arc::new(Beta::<Probit>(PhantomData)),
            (Self::Beta, Link::Cloglog) => Arc::new(Beta::<Cloglog>(PhantomData)),
            (Self::Beta, _) => Arc::new(Beta::<Logit>(PhantomData)),
            (Self::Bernoulli | Self::Binomial, Link::Cloglog) => {
                Arc::new(Binomial::<Cloglog, false>(PhantomData))
            }
            (Self::Bernoulli, Link::Probit) => Arc::new(Binomial::<Probit, true>(PhantomData)),
            (Self::Bernoulli, _) => Arc::new(Binomial::<Logit, true>(PhantomData)),
            (Self::Binomial, Link::Probit) => Arc::new(Binomial::<Probit, false>(PhantomData)),
            (Self::Binomial, _) => Arc::new(Binomial::<Logit, false>(PhantomData)),
            (Self::Poisson, _) => Arc::new(Poisson),
            (Self::NegativeBinomial, _) => Arc::new(NegativeBinomial::new(y, weights)),
            (Self::ZeroInflatedPoisson, _) => Arc::new(ZeroInflated(Poisson)),
            (Self::ZeroInflatedNegativeBinomial, _) => {
                Arc::new(ZeroInflated(NegativeBinomial::new(y, weights)))
            }
            (Self::Ordinal, Link::Probit) => Arc::new(Ordinal::<Probit>(PhantomData)),
            (Self::Ordinal, Link::Cloglog) => Arc::new(Ordinal::<Cloglog>(PhantomData)),
            (Self::Ordinal, _) => Arc::new(Ordinal::<Logit>(PhantomData)),
            (Self::Categorical, _) => Arc::new(Categorical),
        }
    }
}
