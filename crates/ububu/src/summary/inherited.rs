//! The replicas in a checkpoint of format 1. Their chains cannot be continued, so they stand as finished stages
//! beside a fresh plan's.

use ububu_mlmc::{Estimate, Progress};

use super::{Findings, Tally};
use crate::diagnostics::{Diagnosis, is_beyond_chance};
use crate::estimands::Kind;
use crate::methods::Extra;
use crate::model::Model;
use crate::warm_up::Options;
use crate::{Method, Plan};

/// The old replicas passed fewer checks, so new ones always take a tenth of the weight, and vouch for them.
const MOST_WEIGHT: f64 = 0.9;

#[derive(Clone, Debug)]
pub(crate) struct Inherited {
    /// Their weight in the result, under the first goal of the new run.
    pub weight: f64,
    pub method: Method,
    pub replicas: u64,
    /// All the work that the checkpoint records.
    pub gradients: u64,
    pub findings: Findings,
}

impl Inherited {
    /// Keeps the weights that the stages were given, for a goal that takes `effort` times as much work as theirs.
    /// `None` if the run had not got far enough to estimate anything.
    pub fn of(model: &Model<'_>, plan: &Plan, progress: Progress<Extra>, effort: f64) -> Option<Self> {
        let gradients = progress.work();
        let (sum, weight) = progress.into_share()?;
        let (evidence, tallies) = super::read(model, plan, &sum);
        let findings = Findings { evidence, tallies: (0..model.names.len()).map(tallies).collect() };
        Some(Self {
            weight: MOST_WEIGHT * weight / effort.max(1.0),
            method: plan.method,
            replicas: sum.replicas(),
            gradients,
            findings,
        })
    }

    /// A diagnosis if a `fresh` tally of the quantity at `index` differs from the old by more than chance allows.
    pub fn disagreement(&self, index: usize, fresh: &Tally, options: &Options) -> Option<Diagnosis> {
        let (tallies, old) = (&self.findings.tallies, &self.findings.tallies[index]);
        let differs = |(new, old): (Estimate, Estimate)| {
            let negated = Estimate { value: -old.value, skewness: -old.skewness, ..old };
            let mut gap = Estimate::mean_of([(0.5, new), (0.5, negated)]);
            // Control variates can leave less variance than any run can vouch for.
            gap.variance += self.findings.evidence.draws.powi(-2);
            is_beyond_chance(&gap, 2 * tallies.len(), options)
        };
        let moments = old.moments_in(fresh);
        let is_other = differs((fresh.moments.mean, moments.mean))
            || (fresh.kind == Kind::Ordinary && differs((fresh.moments.variance, moments.variance)));
        is_other.then(|| Diagnosis::Disagreement { name: fresh.name.clone() })
    }
}
