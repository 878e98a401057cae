//! What a shard's result JSON holds for merging.

use serde::{Deserialize, Serialize};
use ububu_mlmc::Estimate;

use super::findings;
use super::identity::Identity;
use super::store::checksum;
use crate::diagnostics::Audited;
use crate::goal::Goal;
use crate::summary::Findings;
use crate::{Estimates, Method, Shard};

/// What a shard's result holds for [`Estimates::merge`](crate::Estimates::merge).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Part {
    shard: Shard,
    pub(crate) job: Identity,
    pub(crate) goal: Goal,
    /// The main runs that failed a check and were thrown away, each with its cause.
    pub(crate) abandoned: Vec<(Method, String)>,
    /// `None` unless the shard ran to its end.
    findings: Option<findings::Findings>,
    /// `None` in format 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    checks: Option<Checks>,
    pub(crate) checksum: String,
}

/// What format 2 added.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Checks {
    has_fitted_coordinates: bool,
    audit: Vec<Estimate>,
    jumps: Vec<f64>,
    witnesses: usize,
    distributions: Vec<Option<findings::Distribution>>,
}

impl Part {
    pub(crate) fn new(shard: Shard, job: Identity, goal: Goal, has_fitted_coordinates: bool) -> Self {
        let checks = Some(Checks { has_fitted_coordinates, ..Checks::default() });
        Self { shard, job, goal, abandoned: Vec::new(), findings: None, checks, checksum: String::new() }
    }

    /// Which part it is.
    pub fn shard(&self) -> Shard {
        self.shard
    }

    pub(crate) fn is_finished(&self) -> bool {
        self.findings.is_some()
    }

    pub(crate) fn findings(&self) -> Option<Findings> {
        let mut findings = findings::restore(self.findings.as_ref()?);
        if let Some(Checks { audit, jumps, witnesses, distributions, .. }) = &self.checks {
            findings.evidence.audited = Audited(audit.clone());
            findings.evidence.witnesses = *witnesses;
            findings.tallies.iter_mut().zip(jumps).for_each(|(tally, &jump)| tally.jump = jump);
            for (tally, stored) in findings.tallies.iter_mut().zip(distributions) {
                tally.distribution = stored.as_ref().map(Into::into);
            }
        }
        Some(findings)
    }

    pub(crate) fn finish(&mut self, goal: Goal, found: &Findings) {
        (self.goal, self.findings) = (goal, Some(findings::store(found)));
        let checks = self.checks.get_or_insert_default();
        checks.audit.clone_from(&found.evidence.audited.0);
        checks.witnesses = found.evidence.witnesses;
        checks.jumps = found.tallies.iter().map(|tally| tally.jump).collect();
        checks.distributions =
            found.tallies.iter().map(|tally| tally.distribution.as_ref().map(Into::into)).collect();
    }

    /// Whether two parts of one job would have probed the model in the same coordinates.
    pub(crate) fn shares_coordinates(&self, other: &Self) -> bool {
        match (&self.checks, &other.checks) {
            (Some(checks), None) | (None, Some(checks)) => !checks.has_fitted_coordinates,
            _ => true,
        }
    }

    /// What guards the part against edits, together with the figures of its `result` that a merge uses.
    pub(crate) fn checksum_with(&self, result: &Estimates) -> String {
        let Estimates { confidence, interval, draw_report, log_evidence, log_evidence_se, .. } = result;
        let first = (self.shard, &self.job, self.goal, &self.abandoned, &self.findings, confidence, interval);
        match (&self.checks, (draw_report, log_evidence, log_evidence_se)) {
            (None, (None, None, None)) => checksum(&first),
            (Some(checks), (None, None, None)) => checksum(&(first, checks)),
            (checks, drawn) => checksum(&(first, checks, drawn)),
        }
    }
}
