use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use ububu_core::Error;

/// A discretisation of kinetic Langevin dynamics. Each takes one gradient a step.
///
/// The letters are the pieces of a splitting, applied from left to right: A moves z at the velocity v, B is
/// the kick, O solves friction and noise exactly, and U is the [`Flow`](crate::Flow). A letter that appears
/// twice covers half the step each time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Scheme {
    /// kick(h/2), flow(h), kick(h/2). Strong order 2, for two normals a coordinate.
    Bub,
    /// flow(h/2), kick(h), flow(h/2). Strong order 2, for four normals a coordinate.
    Ubu,
    /// z′ = z + hv and v′ = v − h(F + γv) + √(2γ) ΔW. Strong order 1.
    EulerMaruyama,
    /// The exact solution with the force frozen at the start of the step. Strong order 1.
    StochasticEuler,
    /// Brünger, Brooks and Karplus: a leapfrog step between an explicit and an implicit half-step of
    /// friction. Strong order 1.
    ///
    /// The original uses one normal for the end of a step and the start of the next. Here each half-step has
    /// its own stretch of the Brownian path, scaled so that the positions keep the original's law.
    Bbk,
    /// Strong order 1. On a Gaussian its positions have no stationary bias.
    Baoab,
    /// Strong order 1.
    Obabo,
    /// Strong order 1.
    Oabao,
}

/// One stage of a step. A float is a fraction of the step, and an integer picks a part of its noise.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Piece {
    Flow(usize),
    Kick(f64),
    Drift(f64),
    Thermostat(usize),
    ExplicitFriction(usize),
    ImplicitFriction(usize),
    Euler,
    FrozenFlow,
}

impl Scheme {
    /// Every scheme.
    pub const ALL: [Self; 8] = [
        Self::Bub,
        Self::Ubu,
        Self::EulerMaruyama,
        Self::StochasticEuler,
        Self::Bbk,
        Self::Baoab,
        Self::Obabo,
        Self::Oabao,
    ];

    /// The power of h at which the path error falls, for a smooth force. The variance of the difference
    /// between two levels falls by 4 to this power at each level.
    pub fn strong_order(self) -> u32 {
        if matches!(self, Self::Bub | Self::Ubu) { 2 } else { 1 }
    }

    /// Whether the scheme is built on the exact flow, and so can take ω > 0.
    pub fn allows_frequency(self) -> bool {
        matches!(self, Self::Bub | Self::Ubu | Self::StochasticEuler)
    }

    pub(crate) fn pieces(self) -> &'static [Piece] {
        use Piece::{Drift, Euler, ExplicitFriction, Flow, FrozenFlow, ImplicitFriction, Kick, Thermostat};
        match self {
            Self::Bub => &[Kick(0.5), Flow(0), Kick(0.5)],
            Self::Ubu => &[Flow(0), Kick(1.0), Flow(1)],
            Self::EulerMaruyama => &[Euler],
            Self::StochasticEuler => &[FrozenFlow],
            Self::Bbk => &[ExplicitFriction(0), Kick(0.5), Drift(1.0), Kick(0.5), ImplicitFriction(1)],
            Self::Baoab => &[Kick(0.5), Drift(0.5), Thermostat(0), Drift(0.5), Kick(0.5)],
            Self::Obabo => &[Thermostat(0), Kick(0.5), Drift(1.0), Kick(0.5), Thermostat(1)],
            Self::Oabao => &[Thermostat(0), Drift(0.5), Kick(1.0), Drift(0.5), Thermostat(1)],
        }
    }

    /// Into how many equal parts a step divides the Brownian path.
    pub(crate) fn noise_parts(self) -> usize {
        match self {
            Self::Bub | Self::EulerMaruyama | Self::StochasticEuler | Self::Baoab => 1,
            Self::Ubu | Self::Bbk | Self::Obabo | Self::Oabao => 2,
        }
    }
}

impl fmt::Display for Scheme {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::Bub => "bub",
            Self::Ubu => "ubu",
            Self::EulerMaruyama => "euler-maruyama",
            Self::StochasticEuler => "stochastic-euler",
            Self::Bbk => "bbk",
            Self::Baoab => "baoab",
            Self::Obabo => "obabo",
            Self::Oabao => "oabao",
        })
    }
}

impl FromStr for Scheme {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        Self::ALL.into_iter().find(|scheme| scheme.to_string() == name).ok_or_else(|| {
            let names = Self::ALL.map(|scheme| scheme.to_string()).join(", ");
            Error::Input(format!("the integrator must be one of {names}, but it is {name:?}"))
        })
    }
}
