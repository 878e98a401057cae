use ububu_core::Result;
use ububu_mlmc::Sum;

use super::Extra;
use crate::diagnostics::Diagnosis;
use crate::estimands::{Estimands, continuous_size};
use crate::warm_up::{Check, Tuner, largest};

/// What one replica of each of the first levels adds to each squared error.
pub(super) struct Pilot {
    /// For each output: the variances at levels 0 and 1, and the mean square at level 2.
    sizes: Vec<[f64; 3]>,
    /// The fall in mean square from level 1 to level 2, over all continuous quantities.
    pub seen_decay: f64,
    /// The fall that theory gives.
    full_decay: f64,
}

impl Pilot {
    pub fn new(estimands: &Estimands, sum: &Sum<Extra>, samples: u64, full_decay: f64) -> Self {
        let levels: Vec<_> = sum.stages()[0].levels.iter().map(|level| &level.moments).collect();
        let weights = estimands.error_weights(sum, sum.effective_size() * samples as f64);
        let size = |(output, weight): (usize, f64)| {
            let deep = levels
                .get(2)
                .map_or(levels[1].mean_square(output) / full_decay, |level| level.mean_square(output));
            [levels[0].variance(output), levels[1].variance(output), deep].map(|size| weight * size)
        };
        let seen_decay = levels.get(2).map_or(full_decay, |deep| {
            (continuous_size(&estimands.kinds, levels[1]) + 1e-20 * full_decay)
                / (continuous_size(&estimands.kinds, deep) + 1e-20)
        });
        Self { sizes: weights.into_iter().enumerate().map(size).collect(), seen_decay, full_decay }
    }

    fn worst(&self, level: usize) -> f64 {
        largest(self.sizes.iter().map(|sizes| sizes[level]))
    }

    /// Whether level 0 is so far off that halving its step would be cheaper than correcting it.
    pub fn is_too_coarse(&self, tuner: &Tuner<'_>) -> bool {
        // A correction that a few replicas can afford is not worth another pilot.
        let negligible = 20.0 * tuner.strict_precision().powi(2);
        self.worst(1) > 1.6 / self.full_decay * self.worst(0) + negligible
            // The differences are mostly their mean, which is a good part of an sd. Longer replicas do not shrink that.
            || self.worst(2) > (3.0 / self.full_decay * self.worst(1)).max(0.05 / self.full_decay)
            || (self.seen_decay < (0.75 * self.full_decay).min(4.0)
                && self.worst(2) > 0.05 * self.worst(0) + 0.1 * negligible)
    }

    /// Refuses levels that matter and do not shrink faster than their cost grows.
    pub fn require_decay(&self, tuner: &Tuner<'_>) -> Result<()> {
        if self.seen_decay <= 2.0 && self.is_too_coarse(tuner) && tuner.options.runs(Check::Decay) {
            Err(Diagnosis::NoDecay.into())
        } else {
            Ok(())
        }
    }

    /// The p₁ with the least cost times variance. A small pilot tends to miss the largest differences, so
    /// there is a floor.
    pub fn best_share(&self, relative_cost: f64) -> f64 {
        (self.worst(1) / (self.worst(0) + f64::MIN_POSITIVE) / relative_cost).sqrt().clamp(1.0 / 16.0, 1.0)
    }

    /// The worst squared error times the number of replicas at level 0.
    pub fn worst_variance(&self, first_share: f64, decay: f64) -> f64 {
        let (share, tail) = (first_share.max(1e-3), decay / (1.0 - decay / self.full_decay));
        largest(self.sizes.iter().map(|[base, first, deep]| base + (first + tail * deep) / share))
    }
}
