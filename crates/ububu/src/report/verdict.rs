//! The checks on a main run, or on the shards of one together.

use serde::{Deserialize, Serialize};
use ububu_core::{Error, Result};
use ububu_coupling::Meetings;
use ububu_mlmc::Sum;

use super::Estimates;
use super::quantity::Summary;
use super::tally::Tally;
use crate::Plan;
use crate::goal::Goal;
use crate::readout::Kind;
use crate::sampler::{Extra, NO_DECAY, slow_meeting};

/// This many quantities at each end of the list get a histogram.
const PICTURED: usize = 500;

/// What a run showed beside its tallies.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Evidence {
    /// The number of states averaged at level 0.
    pub draws: f64,
    /// How many posterior sds a correction too rare to have been seen could move one state's value.
    pub unseen_correction: f64,
    /// The replicas and the mean square of each level from 1 on.
    differences: Vec<(f64, f64)>,
    /// What tuning had to say.
    messages: Vec<String>,
}

impl Evidence {
    pub fn of(plan: &Plan, sum: &Sum<Extra>) -> Self {
        let levels = (1..).map_while(|level| sum.pooled(level));
        Self {
            draws: sum.effective_size() * plan.sampler.samples() as f64,
            unseen_correction: plan.unseen_correction,
            differences: levels
                .map(|level| (level.count() as f64, plan.readout.continuous_size(&level)))
                .collect(),
            messages: plan.messages.clone(),
        }
    }

    /// That of the plain mean of some shards.
    pub fn of_all(parts: &[&Self]) -> Self {
        let pooled = |level: usize| {
            let levels = parts.iter().filter_map(|part| part.differences.get(level));
            let sums =
                levels.map(|&(count, size)| (count, count * size)).reduce(|a, b| (a.0 + b.0, a.1 + b.1));
            sums.map(|(count, squares)| (count, squares / count.max(1.0)))
        };
        Self {
            draws: (parts.len() as f64).powi(2) / parts.iter().map(|part| 1.0 / part.draws).sum::<f64>(),
            unseen_correction: parts.iter().map(|part| part.unseen_correction).fold(0.0, f64::max),
            differences: (0..).map_while(pooled).collect(),
            messages: parts[0].messages.clone(),
        }
    }

    /// Over three levels or more with enough replicas to tell, the differences must shrink faster than their
    /// cost grows. Fewer levels would raise false alarms.
    fn require_decay(&self) -> Result<()> {
        let measured = self.differences.iter().take_while(|(count, _)| *count >= 64.0).count();
        // One stray replica can lift one level, so judge the fall from the first level to the last.
        match self.differences[..measured] {
            [(_, first), _, .., (_, last)]
                if last > 1e-12 && first < last * 2f64.powi(measured as i32 - 1) =>
            {
                Err(Error::Unreliable(NO_DECAY.into()))
            }
            _ => Ok(()),
        }
    }
}

impl Estimates {
    /// Sets the quantities and the messages, unless a check fails. `goal` is `None` where it does not apply
    /// to this much of the job.
    pub(super) fn judge(
        &mut self,
        evidence: &Evidence,
        tallies: impl ExactSizeIterator<Item = Tally>,
        goal: Option<Goal>,
    ) -> Result<()> {
        evidence.require_decay()?;
        let meetings: Meetings =
            self.meetings.iter().flat_map(|report| report.counts.iter().copied()).collect();
        let longest = meetings.quantile(1.0);
        let is_slow = longest > slow_meeting(&meetings);
        let summary = Summary { evidence, confidence: self.confidence, interval: self.interval };
        let (count, mut quantities, mut histograms) = (tallies.len(), Vec::new(), Vec::new());
        let (mut worst, mut never_varied) = ((0.0, 0), None);
        for (index, tally) in tallies.enumerate() {
            let (quantity, name) = (summary.quantity(&tally), &tally.name);
            if is_slow && summary.is_heavy_tailed(&tally) {
                return Err(Error::Unreliable(format!(
                    "`{name}` has heavy tails, and one pair of chains took {longest} iterations to meet, so the chains \
                     may not have explored them"
                )));
            }
            if !quantity.is_finite() {
                return Err(Error::Unreliable(format!(
                    "`{name}` took values so large that its moments overflow"
                )));
            }
            if tally.kind == Kind::Unseen && quantity.ess.is_none() {
                never_varied.get_or_insert(index);
            }
            let error = tally.moments.squared_error(tally.kind, evidence.draws).sqrt();
            worst = if error > worst.0 { (error, index) } else { worst };
            if (index < PICTURED || count - index <= PICTURED) && quantity.ess.is_some() {
                histograms.extend(tally.bins());
            }
            quantities.push(quantity);
        }

        self.messages.clone_from(&evidence.messages);
        if quantities.iter().any(|quantity| !quantity.sd_trusted) {
            self.messages.push(
                "an sd marked ? has an error that cannot be trusted, because of heavy tails or a rare event"
                    .into(),
            );
        }
        if let Some(index) = never_varied {
            let name = &quantities[index].name;
            self.messages.push(format!(
                "`{name}` never varied. Unless it is a constant, its error is not zero but unknown"
            ));
        }
        if let Some(Goal::Precision(precision)) = goal
            && worst.0 > precision
        {
            let (error, name) = (worst.0, &quantities[worst.1].name);
            self.messages.push(format!(
                "precision {precision} was missed: `{name}` has an error of {error:.3e} posterior sds"
            ));
        }
        (self.quantities, self.histograms) = (quantities, histograms);
        Ok(())
    }
}
