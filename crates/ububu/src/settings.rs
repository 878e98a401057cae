use serde::Serialize;
use ububu_core::{Error, Reference, Result};
use ububu_dynamics::Dynamics;
use ububu_mlmc::Sampling;

use crate::{Control, Method};

/// Values that an expert fixes. The tuner chooses the rest around them, and still runs its checks.
///
/// A value that the chosen method does not use is refused. `auto` takes only `reference`, `without_transport` and
/// `block_width`.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Settings {
    /// The Gaussian that whitens the target.
    pub reference: Option<Reference>,
    /// The most chains that advance together.
    pub block_width: Option<usize>,
    /// In whitened units: h₀ for UBUBU, and the largest leapfrog step for the methods that meet.
    pub step_size: Option<f64>,
    /// The steps before a level-0 replica begins to average: B₀, or k for the methods that meet.
    pub burn_in: Option<u64>,
    /// The number of states that a replica averages.
    pub samples: Option<u64>,
    /// The lag between the chains of a pair that meets.
    pub lag: Option<u64>,
    /// UBUBU's integrator, friction and taming.
    pub dynamics: Option<Dynamics>,
    /// B, the burn-in that each level of UBUBU adds, in steps of h₀.
    pub burn_in_growth: Option<u64>,
    /// UBUBU's control variates.
    pub control: Option<Control>,
    /// p₁, the replicas at level 1 for each one at level 0.
    pub first_share: Option<f64>,
    /// φ, the factor by which each further level is rarer.
    pub decay: Option<f64>,
    /// Stratified or single-term levels.
    pub sampling: Option<Sampling>,
    /// Makes the reference a unit Gaussian at the mode, so that chains run in the target's own units.
    pub unwhitened: bool,
    /// Fits no transport map, so that chains run on the target as it is, whitened by a Gaussian.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub without_transport: bool,
    /// τ, the steps between exact gradients in `ububu-svrg` and `ububu-approx`.
    pub anchor_period: Option<u64>,
    /// b, the rows in a minibatch of `ububu-svrg`.
    pub batch_size: Option<usize>,
    /// l* for `uld`, whose longest step is 2^−l*.
    pub base_level: Option<u32>,
    /// γ for `uld`.
    pub friction: Option<f64>,
}

impl Settings {
    /// Whether the warm-up must take the reference as it is given.
    pub(crate) fn fixes_reference(&self) -> bool {
        self.reference.is_some() || self.unwhitened
    }

    pub(crate) fn validate(&self, method: Method) -> Result<()> {
        let (inexact, uld) =
            (matches!(method, Method::UbubuSvrg | Method::UbubuApprox), method == Method::Uld);
        let (chosen, langevin) = (method != Method::Auto, method == Method::Ububu || inexact);
        if self.unwhitened && self.reference.is_some() {
            return Err(Error::Input("the settings `unwhitened` and `reference` exclude each other".into()));
        }
        if let Some(share) = self.first_share {
            // Without the finer levels the estimate would be biased.
            ububu_core::require(share >= 0.001, "first_share", "at least 0.001", share)?;
        }
        let uses = [
            ("step_size", self.step_size.is_some(), chosen && !uld),
            ("burn_in", self.burn_in.is_some(), chosen),
            ("samples", self.samples.is_some(), chosen),
            ("lag", self.lag.is_some(), chosen && !langevin),
            ("dynamics", self.dynamics.is_some(), langevin),
            ("burn_in_growth", self.burn_in_growth.is_some(), langevin),
            ("control", self.control.is_some(), langevin),
            ("first_share", self.first_share.is_some(), langevin || uld),
            ("decay", self.decay.is_some(), langevin || uld),
            ("sampling", self.sampling.is_some(), langevin || uld),
            ("unwhitened", self.unwhitened, chosen),
            ("anchor_period", self.anchor_period.is_some(), inexact),
            ("batch_size", self.batch_size.is_some(), method == Method::UbubuSvrg),
            ("base_level", self.base_level.is_some(), uld),
            ("friction", self.friction.is_some(), uld),
        ];
        match uses.iter().find(|&&(_, given, used)| given && !used) {
            Some((name, ..)) => {
                Err(Error::Input(format!("the method {method} does not use the setting `{name}`")))
            }
            None => Ok(()),
        }
    }
}
