//! What is read from the chains, and how it becomes means and variances.
//!
//! A quantity f is standardised as g = (f − centre) / scale. Its two outputs are g and g², each less a fitted
//! combination of [`controls`]. The audit's outputs follow them all.

mod controls;
mod fit;
mod forecast;
mod histogram;
mod linear;
mod reader;
mod shape;

pub(crate) use forecast::Forecast;
pub(crate) use histogram::Histogram;
pub(crate) use reader::{Controls, Reader};
use serde::{Deserialize, Serialize};
pub(crate) use shape::{Affine, Shape};
use ububu_mlmc::{Estimate, Moments, Sum};

pub(crate) use self::controls::CONTROLS;
pub(crate) use self::linear::Linearisation;
use crate::diagnostics::Audit;
use crate::warm_up::{Options, largest};

/// How far a quantity's errors can be estimated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Kind {
    Ordinary,
    /// Its fourth moment is huge or infinite, so the error of its sd is unknown.
    HeavyTailed,
    /// Always 0 or 1.
    Indicator,
    /// It did not vary in tuning, so it is a constant or differs only in a rare event.
    Unseen,
}

impl Kind {
    /// Whether a pilot may have missed all that there is to see of the quantity.
    pub fn may_be_rare(self) -> bool {
        matches!(self, Self::Indicator | Self::Unseen)
    }
}

/// The constants of each quantity's outputs, fixed in tuning.
#[derive(Clone, Debug, Default)]
pub(crate) struct Estimands {
    pub centres: Vec<f64>,
    pub scales: Vec<f64>,
    pub kinds: Vec<Kind>,
    /// The shares of the variances of g and g², in the tuning sample, that would be zero for a linear quantity
    /// of a Gaussian: what the first control leaves of g, and the first two of g².
    pub residuals: Vec<[f64; 2]>,
    /// The shares that all the controls leave.
    pub remainders: Vec<[f64; 2]>,
    /// The kurtosis in the tuning sample.
    pub kurtoses: Vec<f64>,
    pub linearisation: Linearisation,
    /// How many scales each quantity moves if a comparison inside it comes out the other way.
    pub jumps: Vec<f64>,
    /// `None` for a density that is not smooth.
    pub audit: Option<Audit>,
    /// What `uld` takes out of its levels.
    pub forecast: Option<Forecast>,
    /// The direction b of the [`controls`], and each quantity's overlap with it.
    pub scale_direction: Vec<f64>,
    pub overlaps: Vec<f64>,
    /// The coefficients of each control in g, and then in g².
    pub coefficients: [[Vec<f64>; CONTROLS]; 2],
}

/// A quantity's mean and variance, in units of its scale and about its centre. Both are unbiased.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Standardised {
    pub mean: Estimate,
    pub variance: Estimate,
}

/// An event that was not seen in n independent draws may still have probability 3/n, at 95% confidence. Two states
/// count as one draw, and an interval spans two standard errors.
const UNSEEN_EVENTS: f64 = 3.0;

impl Standardised {
    /// With errors no smaller than a `jump` would make them that none of so many `states` showed. Control variates
    /// can remove all the variance that was seen, while such a jump carries the rest.
    pub fn allowing_for(mut self, jump: f64, states: f64) -> Self {
        self.mean.variance += (UNSEEN_EVENTS * jump / states).powi(2);
        self.variance.variance += (UNSEEN_EVENTS * jump * jump / states).powi(2);
        self
    }

    /// What turns the variances of the two estimates into squared errors in posterior sds. It is zero for an
    /// sd that must not hold up the run. `draws` is the number of states averaged at level 0.
    fn error_weights(&self, kind: Kind, draws: f64) -> [f64; 2] {
        // An estimate of the variance that is far too small, by chance, must not ask for an endless run.
        let least = match kind {
            Kind::Indicator => (10.0 / draws).min(0.25),
            Kind::Unseen => 1e-150,
            Kind::Ordinary | Kind::HeavyTailed => 0.01,
        };
        let variance = self.variance.value.max(least).max(self.variance.variance.sqrt());
        [1.0 / variance, if kind == Kind::Ordinary { 0.25 / variance.powi(2) } else { 0.0 }]
    }

    /// The larger squared error of the mean and the sd, in posterior sds.
    pub fn squared_error(&self, kind: Kind, draws: f64) -> f64 {
        let [of_mean, of_variance] = self.error_weights(kind, draws);
        // An event that has not been seen shows no variance, but is known no better than any other.
        let unseen = if kind.may_be_rare() { 1.0 / draws } else { 0.0 };
        (self.mean.variance * of_mean).max(self.variance.variance * of_variance).max(unseen)
    }
}

impl Estimands {
    /// The number of quantities.
    pub fn len(&self) -> usize {
        self.centres.len()
    }

    /// Every g, then every g², and then the audit's.
    pub fn outputs(&self) -> usize {
        2 * self.len() + self.audit.as_ref().map_or(0, Audit::outputs)
    }

    /// The states after which no jump that went unseen would spoil the `precision`, within the budget for rare ones.
    pub fn states_for_jumps(&self, precision: f64, options: &Options) -> f64 {
        let jump = largest(self.jumps.iter().copied());
        // The error of an sd is half that of its variance, and the rest of the error needs half the room.
        let needed = 2.0 * UNSEEN_EVENTS * jump.max(0.5 * jump * jump) / precision;
        needed.min(1.0 / (options.rarest_jump * precision * precision))
    }

    /// Leaves this share of what the controls would take out.
    pub fn weakened(&self, share: f64) -> Self {
        let mut weakened = self.clone();
        weakened
            .coefficients
            .iter_mut()
            .flatten()
            .flatten()
            .for_each(|coefficient| *coefficient *= 1.0 - share);
        weakened
    }

    pub fn paired_outputs(&self) -> Vec<(usize, usize)> {
        (0..self.len()).map(|quantity| (quantity, self.len() + quantity)).collect()
    }

    /// One output's estimate, with the error of any forecast that it leans on.
    pub fn estimate<E>(&self, sum: &Sum<E>, output: usize) -> Estimate {
        let mut estimate = sum.estimate(output);
        estimate.variance += self.forecast.as_ref().map_or(0.0, |forecast| forecast.unchecked(sum, output));
        estimate
    }

    pub fn standardised<E>(&self, sum: &Sum<E>, quantity: usize) -> Standardised {
        let [mean, square] = [quantity, self.len() + quantity].map(|output| self.estimate(sum, output));
        // The square of an estimate exceeds the square of its mean by its variance.
        let value = square.value - mean.value.powi(2) + sum.unbiased_variance(quantity);
        let variance =
            square.variance + 4.0 * mean.value * (mean.value * mean.variance - sum.covariance(quantity));
        Standardised { mean, variance: Estimate { value, variance: variance.max(0.0), ..square } }
    }

    /// The [weight](Standardised::error_weights) of each g, and then of each g².
    pub fn error_weights<E>(&self, sum: &Sum<E>, draws: f64) -> Vec<f64> {
        let mut weights = vec![0.0; 2 * self.len()];
        for (quantity, &kind) in self.kinds.iter().enumerate() {
            [weights[quantity], weights[self.len() + quantity]] =
                self.standardised(sum, quantity).error_weights(kind, draws);
        }
        weights
    }

    /// The [squared error](Standardised::squared_error) of each quantity.
    pub fn squared_errors<E>(&self, sum: &Sum<E>, samples: u64) -> Vec<f64> {
        let draws = sum.effective_size() * samples as f64;
        let error = |(quantity, &kind)| self.standardised(sum, quantity).squared_error(kind, draws);
        self.kinds.iter().enumerate().map(error).collect()
    }

    /// The mean square of a level's differences, over the means of the continuous quantities.
    pub fn continuous_size(&self, moments: &Moments) -> f64 {
        let continuous = (0..self.len()).filter(|&quantity| !self.kinds[quantity].may_be_rare());
        continuous.map(|quantity| moments.mean_square(quantity)).sum::<f64>() / self.len() as f64
    }
}
