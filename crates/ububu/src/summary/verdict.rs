//! The checks on a main run, or on the shards of one together.

use ububu_core::Result;
use ububu_coupling::Meetings;
use ububu_mlmc::Sum;

use super::Estimates;
use super::notes::Notes;
use super::quantity::Summary;
use super::tally::Tally;
use crate::diagnostics::{Audited, Diagnosis};
use crate::estimands::continuous_size;
use crate::goal::Goal;
use crate::methods::Extra;
use crate::methods::metropolis::slow_meeting;
use crate::warm_up::{Check, Options};
use crate::{Plan, Sampler, select};

/// This many quantities at each end of the list get a histogram.
const PICTURED: usize = 500;
/// The replicas from which a level takes part in the check of decay.
const JUDGED_FROM: f64 = 64.0;

/// What a run showed beside its tallies.
#[derive(Clone, Debug)]
pub(crate) struct Evidence {
    /// The number of states averaged at level 0.
    pub draws: f64,
    /// How many posterior sds a correction too rare to have been seen could move one state's value.
    pub unseen_correction: f64,
    /// The replicas and the mean square of each level from 1 on.
    pub differences: Vec<(f64, f64)>,
    /// What tuning had to say.
    pub messages: Vec<String>,
    pub audited: Audited,
    /// How many leading quantities could show a funnel. A test function's heavy tail says nothing of the chains.
    pub witnesses: usize,
}

impl Evidence {
    pub fn of(plan: &Plan, sum: &Sum<Extra>, witnesses: usize) -> Self {
        let levels = (1..).map_while(|level| sum.pooled(level));
        // A quantity that turned out to have no variance must not fail the check of decay, if that is made.
        let is_judged = sum.pooled(3).is_some_and(|level| level.count() as f64 >= JUDGED_FROM);
        let kind = |(index, &kind)| {
            if is_judged { plan.estimands.read(sum, index, plan.sampler.samples()).kind } else { kind }
        };
        let kinds = Vec::from_iter(plan.estimands.kinds.iter().enumerate().map(kind));
        Self {
            draws: sum.effective_size() * plan.sampler.samples() as f64,
            unseen_correction: plan.unseen_correction,
            differences: levels
                .map(|level| (level.count() as f64, continuous_size(&kinds, &level)))
                .collect(),
            messages: plan.messages.clone(),
            witnesses,
            audited: Audited::of(
                sum,
                2 * plan.estimands.len()..plan.estimands.outputs(),
                sum.effective_size() * plan.sampler.audited_samples() as f64,
            ),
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
            witnesses: parts[0].witnesses,
            audited: Audited::mean_of(&Vec::from_iter(parts.iter().map(|part| &part.audited))),
        }
    }

    /// That of a run whose result gives `weight` to the replicas of an `earlier` plan.
    pub fn beside(self, earlier: &Self, weight: f64) -> Self {
        let draws = 1.0 / ((1.0 - weight).powi(2) / self.draws + weight.powi(2) / earlier.draws);
        Self { draws, unseen_correction: self.unseen_correction.max(earlier.unseen_correction), ..self }
    }

    /// The checks that concern no one quantity.
    pub fn require_sound(&self, options: &Options) -> Result<()> {
        if options.runs(Check::Decay) {
            self.require_decay()?;
        }
        Ok(self.audited.verdict(options).filter(|_| options.runs(Check::Audit)).map_or(Ok(()), Err)?)
    }

    /// Over three levels or more with enough replicas to tell, the differences must shrink faster than their
    /// cost grows. Fewer levels would raise false alarms.
    fn require_decay(&self) -> Result<()> {
        let measured = self.differences.iter().take_while(|(count, _)| *count >= JUDGED_FROM).count();
        // One stray replica can lift one level, so judge the fall from the first level to the last.
        match self.differences[..measured] {
            [(_, first), _, .., (_, last)]
                if last > 1e-12 && first < last * 2f64.powi(measured as i32 - 1) =>
            {
                Err(Diagnosis::NoDecay.into())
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
        options: &Options,
    ) -> Result<()> {
        evidence.require_sound(options)?;
        let meetings: Meetings =
            self.meetings.iter().flat_map(|report| report.counts.iter().copied()).collect();
        let longest = meetings.quantile(1.0);
        let chains = match self.plan.as_ref().map(|plan| &plan.sampler) {
            Some(Sampler::Metropolis(chains)) => Some(chains),
            _ => None,
        };
        let is_slow =
            chains.map_or(longest, |own| own.chances_to_meet(longest)) > slow_meeting(&meetings, chains);
        let summary = Summary { evidence, confidence: self.confidence, interval: self.interval };
        let (count, mut quantities, mut histograms) = (tallies.len(), Vec::new(), Vec::new());
        let (mut worst, mut notes) = ((0.0, 0), Notes::default());
        for (index, tally) in tallies.enumerate() {
            let (quantity, name) = (summary.quantity(&tally), &tally.name);
            if is_slow && index < evidence.witnesses && tally.kind.has_heavy_tails() {
                return Err(Diagnosis::SlowMeeting { name: name.clone(), iterations: longest }.into());
            }
            if !quantity.is_finite() {
                return Err(Diagnosis::Overflow { name: name.clone() }.into());
            }
            notes.observe(&tally, &quantity);
            let error = tally.squared_error(evidence.draws).sqrt();
            worst = if error > worst.0 { (error, index) } else { worst };
            if (index < PICTURED || count - index <= PICTURED) && quantity.ess.is_some() {
                histograms.extend(tally.bins());
            }
            quantities.push(quantity);
        }

        if let Some(diagnostics) = &mut self.diagnostics {
            // A mode that the plan could neglect may matter to a far finer run.
            select::refusal(diagnostics, worst.0 / options.negligible, options).map_or(Ok(()), Err)?;
            diagnostics.audit_error = evidence.audited.worst_error();
        }
        self.messages.clone_from(&evidence.messages);
        self.messages.extend(notes.messages());
        if let Some(Goal::Precision(precision)) = goal
            && worst.0 > precision
        {
            self.messages.push(format!(
                "precision {precision} was missed: {}",
                quantities[worst.1].shortfall(worst.0)
            ));
        }
        (self.quantities, self.histograms) = (quantities, histograms);
        Ok(())
    }
}
