//! The one rule by which every method turns variances into replicas.

use ububu_mlmc::LevelLaw;

use super::Sampler;
use crate::estimands::Estimands;
use crate::goal::Goal;
use crate::warm_up::{Tuner, WarmUp};
use crate::{Method, Plan};

/// What a method's tuning found that a run needs. A *state* is one that level 0 averages.
pub(super) struct Needs {
    /// The worst squared error, in posterior sds, times the number of states.
    pub variance: f64,
    /// The states that the quantiles and the long tails need, whatever the precision.
    pub least_states: f64,
    /// The states that one replica should average: at least a pilot's, and no more than make its burn-in negligible.
    pub shortest: f64,
    pub longest: f64,
}

/// How long the replicas are, and how many.
#[derive(Clone, Copy)]
pub(super) struct Allocation {
    /// The states that one replica averages.
    pub samples: u64,
    /// The replicas that level 0 is forecast to need.
    pub replicas: f64,
    pub least_replicas: u64,
}

impl Tuner<'_> {
    /// Long replicas spread the burn-in, and many replicas make the intervals hold. So they grow longer only once
    /// there are half as many again as the intervals need.
    pub(super) fn allocate(&self, needs: Needs, estimands: &Estimands) -> Allocation {
        let (precision, fewest) = (self.precision(), self.options.least_replicas);
        let states =
            (needs.variance / precision.powi(2)).max(estimands.states_for_jumps(precision, self.options));
        let samples = self.settings.samples.unwrap_or(match self.goal.get() {
            Goal::Replicas(_) => 0.5 * needs.longest,
            Goal::Precision(_) | Goal::Seconds(_) => {
                (states.max(needs.least_states) / (1.5 * fewest)).min(needs.longest).max(needs.shortest)
            }
        } as u64);
        let (replicas, in_any_case) = (states / samples as f64, needs.least_states / samples as f64);
        // A run that may need more takes two stages or more, which together reach that number.
        let least = if 3.0 * replicas < in_any_case { in_any_case.max(fewest) } else { fewest };
        Allocation { samples, replicas, least_replicas: (least as u64).next_multiple_of(16) }
    }

    /// Roughly the size of the first stage of a run that is `forecast` to need so many replicas. The stages set their own.
    pub(crate) fn first_stage(&self, forecast: f64) -> f64 {
        match self.goal.get() {
            Goal::Precision(_) | Goal::Seconds(_) => forecast / 2.0,
            Goal::Replicas(replicas) => replicas as f64,
        }
    }

    /// p₁, given the best value for a long run. Level 1 needs a fixed count, from which the deeper levels'
    /// variance is forecast.
    pub(super) fn first_share(&self, best: f64) -> f64 {
        let least = if let Goal::Replicas(replicas) = self.goal.get() { 8.01 / replicas as f64 } else { 0.0 };
        self.settings.first_share.unwrap_or(best.max(least))
    }

    /// The states that level 0 must average for the outer quantiles to have errors of about three times the
    /// precision, if the controls leave this share of a quantity's variance. This is only a floor, for a
    /// run whose pilot saw little, so it asks for no more beyond the default precision.
    pub(super) fn states_for_quantiles(&self, residual: f64) -> f64 {
        let precision = self.precision().max(self.options.usual_precision);
        (10.0 * residual).min(1.5 * residual.sqrt()).min(1.2) / precision.powi(2)
    }

    pub(super) fn assemble(
        &self,
        warm_up: &WarmUp,
        method: Method,
        (sampler, law): (Sampler, LevelLaw),
        estimands: Estimands,
        allocation: Allocation,
    ) -> Plan {
        let (options, diagnostics) = (self.options, &warm_up.diagnostics);
        // A force far out that is out of all proportion to that at typical points shows a wall in the tail. One that
        // grows with |z|² is no wall, though typical points vary √d times less in that than wide ones do.
        let wide = diagnostics.wide_score_residual.unwrap_or(f64::INFINITY);
        let usual = options.wall_ratio * (self.model.dim() as f64).sqrt() * diagnostics.residual();
        let has_wall =
            wide > usual.max(options.usual_precision) && diagnostics.residual() < options.nearly_gaussian;
        Plan {
            sampler,
            law,
            least_replicas: allocation.least_replicas,
            variance_forecast: allocation.replicas * self.precision().powi(2),
            method,
            transport: warm_up.transport.clone(),
            reference: warm_up.reference.clone(),
            plain: warm_up.plain.clone(),
            mixture: warm_up.mixture.clone(),
            estimands,
            unseen_correction: match (method.is_metropolis(), has_wall) {
                (true, _) => 0.0,
                (false, true) => options.unseen_wall,
                (false, false) => options.unseen_correction,
            },
            messages: Vec::new(),
            posterior: Default::default(),
            diagnostics: Some(diagnostics.clone()),
        }
    }
}
