use std::fmt;

use serde::{Deserialize, Serialize};

/// Draws whose effective sample size is a smaller share of their number than this get a warning.
const POOR_SHARE: f64 = 0.4;

/// How the draws were made, and how good they are.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DrawReport {
    /// The number of draws.
    pub count: usize,
    /// The number of chains that they form.
    pub chains: usize,
    /// The iterations before any state was kept: the longest that a pair of chains took to meet.
    pub burn_in: u64,
    /// The iterations from one draw to the next.
    pub thinning: u64,
    /// An estimated upper bound on the total-variation distance between a draw's law and the posterior.
    pub total_variation: f64,
    /// The least bulk effective sample size of any parameter.
    pub ess_bulk: f64,
    /// The least effective sample size of any parameter's 5% or 95% quantile.
    pub ess_tail: f64,
    /// The gradients that the draws and the evidence took, beside those of the estimates.
    pub gradient_evaluations: u64,
}

impl DrawReport {
    /// That of two shards' draws together.
    pub(crate) fn joined(self, other: Self) -> Self {
        Self {
            count: self.count.saturating_add(other.count),
            chains: self.chains.saturating_add(other.chains),
            burn_in: self.burn_in.max(other.burn_in),
            thinning: self.thinning.max(other.thinning),
            total_variation: self.total_variation.max(other.total_variation),
            ess_bulk: self.ess_bulk + other.ess_bulk,
            ess_tail: self.ess_tail + other.ess_tail,
            gradient_evaluations: self.gradient_evaluations.saturating_add(other.gradient_evaluations),
        }
    }

    pub(crate) fn warning(&self) -> Option<String> {
        let (least, count) = (self.ess_bulk.min(self.ess_tail), self.count);
        (least < POOR_SHARE * count as f64).then(|| {
            format!(
                "the {count} draws are worth only about {least:.0} independent ones, since some chains lingered far \
                 longer than any pair took to meet. Their tails may be off"
            )
        })
    }
}

impl fmt::Display for DrawReport {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { count, total_variation, ess_bulk, ess_tail, gradient_evaluations, .. } = self;
        write!(
            out,
            "{count} draws: ESS at least {ess_bulk:.0} (bulk) and {ess_tail:.0} (tail), estimated total variation at \
             most {total_variation:.3}, {gradient_evaluations} gradients"
        )
    }
}
