use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use ububu_core::Error;

/// An unbiased estimator.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Method {
    /// UBUBU, coupled independent Metropolis or coupled HMC: whichever passes its checks and costs least.
    #[default]
    Auto,
    /// Kinetic Langevin chains at random step sizes. It is the fastest by far, but needs a smooth posterior
    /// that is roughly log-concave.
    Ububu,
    /// Pairs of HMC chains that meet. It allows kinks, boundaries and moderate departures from log-concavity.
    CoupledHmc,
    /// Pairs of MALA chains that meet.
    CoupledMala,
    /// Pairs of random-walk Metropolis chains that meet. It is slow beyond a few dimensions.
    CoupledRwm,
    /// UBUBU with variance-reduced minibatch gradients, for a model that is a sum over data.
    UbubuSvrg,
    /// UBUBU with gradients extrapolated by the Hessian, for a model that has one.
    UbubuApprox,
    /// Underdamped Langevin chains that meet, at random Euler step sizes. It is far slower than UBUBU.
    Uld,
    /// Pairs of chains that share proposals from the fitted approximation, mixed with HMC. It is the fastest where that
    /// is close, and the only method that weighs separate modes.
    CoupledIndependent,
}

impl Method {
    /// Every method.
    pub const ALL: &[Self] = &[
        Self::Auto,
        Self::Ububu,
        Self::CoupledIndependent,
        Self::CoupledHmc,
        Self::CoupledMala,
        Self::CoupledRwm,
        Self::UbubuSvrg,
        Self::UbubuApprox,
        Self::Uld,
    ];

    pub(crate) fn is_metropolis(self) -> bool {
        matches!(self, Self::CoupledIndependent | Self::CoupledHmc | Self::CoupledMala | Self::CoupledRwm)
    }

    /// The name on the command line and in results.
    pub fn name(self) -> &'static str {
        match self {
            Self::Auto => "auto",
            Self::Ububu => "ububu",
            Self::CoupledIndependent => "coupled-independent",
            Self::CoupledHmc => "coupled-hmc",
            Self::CoupledMala => "coupled-mala",
            Self::CoupledRwm => "coupled-rwm",
            Self::UbubuSvrg => "ububu-svrg",
            Self::UbubuApprox => "ububu-approx",
            Self::Uld => "uld",
        }
    }
}

impl fmt::Display for Method {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

impl FromStr for Method {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        Self::ALL.iter().copied().find(|method| method.name() == name).ok_or_else(|| {
            let names: Vec<_> = Self::ALL.iter().map(|method| method.name()).collect();
            Error::Input(format!("there is no method `{name}`; the methods are {}", names.join(", ")))
        })
    }
}
