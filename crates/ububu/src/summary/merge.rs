//! Putting a job's shards together.

use ububu_core::{Error, Result};
use ububu_coupling::Meetings;

use super::{Estimates, Evidence, Findings, LevelReport, MeetingReport, Status, Tally};
use crate::diagnostics::Diagnosis;
use crate::goal::Goal;
use crate::persist::identity::{Identity, differ};
use crate::run::Failure;
use crate::warm_up::Options;
use crate::{DrawReport, Part};

/// A shard that ran to its end.
struct Finished<'a> {
    result: &'a Estimates,
    findings: Findings,
}

impl Estimates {
    /// Completes a shard's result.
    pub(crate) fn seal(&mut self, failures: &[Failure]) {
        if let Some(mut part) = self.part.take() {
            let attempts =
                failures.iter().filter(|failure| !failure.is_disagreement()).map(|failure| &failure.attempt);
            part.abandoned =
                attempts.map(|attempt| (attempt.method, attempt.diagnosis.to_string())).collect();
            part.checksum = part.checksum_with(self);
            self.part = Some(part);
        }
    }

    /// The result of a whole job, from those of its [shards](crate::Estimator::shard) in any order.
    ///
    /// Duplicates and parts of different jobs are an error. If a part is missing, interrupted or unreliable,
    /// the status is [`Unreliable`](Status::Unreliable). `seconds` adds up the parts' times.
    pub fn merge<'a>(parts: impl IntoIterator<Item = &'a Self>) -> Result<Self> {
        let parts = of_one_job(parts)?;
        let (first, job) = parts[0];
        let mut merged = Self::new(first.method, first.seed, first.confidence, first.interval);
        merged.seconds = parts.iter().map(|(result, _)| result.seconds).sum();
        merged.gradient_evaluations = total(parts.iter().map(|(result, _)| result.gradient_evaluations));

        if let Some((result, part)) = parts.iter().find(|(result, _)| result.status == Status::Unreliable) {
            let cause = result.messages.last().map_or("", String::as_str);
            merged.distrust(format!("part {} is unreliable: {cause}", part.shard()));
            return Ok(merged);
        }
        if let Some(cause) = uneven_failure(&parts) {
            merged.distrust(cause);
            return Ok(merged);
        }
        let finished: Vec<_> = (parts.iter().filter(|(result, _)| result.status == Status::Ok))
            .filter_map(|(result, part)| Some(Finished { result, findings: part.findings()? }))
            .collect();
        let is_whole = finished.len() == job.shard().count() as usize;
        match merged.pool(&finished, is_whole.then_some(job.goal)) {
            Err(error) => merged.distrust(Diagnosis::of(error)?.to_string()),
            Ok(()) if !is_whole => {
                merged.status = Status::Unreliable;
                merged.messages.push(lacking(&parts, finished.len()));
            }
            Ok(()) => merged.pool_draws(&parts),
        }
        Ok(merged)
    }

    fn pool(&mut self, parts: &[Finished<'_>], goal: Option<Goal>) -> Result<()> {
        let Some(first) = parts.first() else { return Ok(()) };
        let (results, count) = (|| parts.iter().map(|part| part.result), parts.len() as f64);
        if parts.iter().any(|part| part.findings.tallies.len() != first.findings.tallies.len()) {
            return Err(Error::Input("the parts belong to different jobs: the quantities differ".into()));
        }
        self.method = first.result.method;
        self.replicas = total(results().map(|result| result.replicas));
        self.levels = (0..)
            .map_while(|level| pooled_level(results().filter_map(|result| result.levels.get(level))))
            .collect();
        self.plan.clone_from(&first.result.plan);
        if let Some(plan) = &mut self.plan {
            let stages = results().flat_map(|result| &result.plan).flat_map(|plan| &plan.stages);
            plan.stages = stages.map(|&(size, weight)| (size, weight / count)).collect();
        }
        let meetings: Meetings = results()
            .flat_map(|result| &result.meetings)
            .flat_map(|report| report.counts.iter().copied())
            .collect();
        self.meetings =
            results().find_map(|result| MeetingReport::new(&meetings, &result.plan.as_ref()?.sampler));

        self.diagnostics = results().find_map(|result| result.diagnostics.clone());
        if let Some(diagnostics) = &mut self.diagnostics {
            let parts = results().flat_map(|result| &result.diagnostics);
            diagnostics.non_finite_evaluations = total(parts.map(|part| part.non_finite_evaluations));
        }

        let evidence = Evidence::of_all(&Vec::from_iter(parts.iter().map(|part| &part.findings.evidence)));
        let tally = |index: usize| {
            Tally::mean_of(&Vec::from_iter(
                parts.iter().map(|part| (1.0 / count, &part.findings.tallies[index])),
            ))
        };
        self.judge(&evidence, (0..first.findings.tallies.len()).map(tally), goal, &Options::default())?;
        if let Some(other) = results().find(|result| result.method != self.method) {
            self.messages.push(format!("some parts used {}", other.method));
        }
        Ok(())
    }

    /// The draws' figures and the evidence count only if every part has them, since a part that was refused them
    /// may have seen what the others missed.
    fn pool_draws(&mut self, parts: &[(&Estimates, &Part)]) {
        let (results, count) = (|| parts.iter().map(|(result, _)| result), parts.len() as f64);
        let reports: Option<Vec<_>> = results().map(|result| result.draw_report.clone()).collect();
        self.draw_report = reports.and_then(|reports| reports.into_iter().reduce(DrawReport::joined));
        self.messages.extend(self.draw_report.as_ref().and_then(DrawReport::warning));
        self.log_evidence = results().map(|result| Some(result.log_evidence? / count)).sum();
        let variance: Option<f64> = results().map(|result| Some(result.log_evidence_se?.powi(2))).sum();
        self.log_evidence_se = variance.map(|variance| variance.sqrt() / count);
        if let Some((_, part)) = parts.iter().find(|(result, _)| result.log_evidence.is_none())
            && results().any(|result| result.log_evidence.is_some())
        {
            self.messages.push(format!("there is no evidence, since part {} has none", part.shard()));
        }
    }
}

/// The results in the order of their shards, which makes the sums independent of the order given.
fn of_one_job<'a>(
    results: impl IntoIterator<Item = &'a Estimates>,
) -> Result<Vec<(&'a Estimates, &'a Part)>> {
    let with_part = |(position, result): (usize, &'a Estimates)| match &result.part {
        Some(part) if part.checksum == part.checksum_with(result) => Ok((result, part)),
        Some(part) => Err(Error::Input(format!(
            "part {} is damaged or was edited, since its checksum is wrong",
            part.shard()
        ))),
        None => {
            Err(Error::Input(format!("result {} of those to merge was not run as a shard", position + 1)))
        }
    };
    let mut parts = results.into_iter().enumerate().map(with_part).collect::<Result<Vec<_>>>()?;
    parts.sort_by_key(|(_, part)| part.shard().index());
    let &(first, job) = parts.first().ok_or_else(|| Error::Input("there are no results to merge".into()))?;
    for ((_, previous), (result, part)) in parts.iter().zip(&parts[1..]) {
        // It is still one job if `auto`, or a plan, led to the method that another part asked for by name.
        let method = if first.method == result.method { job.job.method } else { part.job.method };
        let difference =
            (job.job.difference(&Identity { method, ..part.job.clone() }, job.shares_coordinates(part)))
                .or_else(|| differ("number of shards", job.shard().count(), part.shard().count()))
                .or_else(|| differ("goal", job.goal, part.goal))
                .or_else(|| differ("confidence", first.confidence, result.confidence))
                .or_else(|| differ("interval", first.interval, result.interval));
        if let Some(difference) = difference {
            let (one, other) = (job.shard(), part.shard());
            return Err(Error::Input(format!(
                "parts {one} and {other} belong to different jobs: {difference}"
            )));
        }
        if previous.shard() == part.shard() {
            return Err(Error::Input(format!("part {} is given twice", part.shard())));
        }
    }
    Ok(parts)
}

/// A check that one part failed counts against all. The others may only have missed what it found.
fn uneven_failure(parts: &[(&Estimates, &Part)]) -> Option<String> {
    let (_, most) = parts.iter().max_by_key(|(_, part)| part.abandoned.len())?;
    let spared = |(result, part): &&(&Estimates, &Part)| {
        result.status == Status::Ok
            && most.abandoned.get(part.abandoned.len()).is_some_and(|(method, _)| *method == result.method)
    };
    let (method, cause) = &most.abandoned[parts.iter().find(spared)?.1.abandoned.len()];
    Some(format!(
        "part {} gave up a run of {method} that other parts kept: {cause}. Save that part's plan, and run every part with it",
        most.shard()
    ))
}

/// Names the parts that are missing or unfinished.
fn lacking(parts: &[(&Estimates, &Part)], finished: usize) -> String {
    let count = parts[0].1.shard().count();
    let describe = |index: u32| match parts.binary_search_by_key(&index, |(_, part)| part.shard().index()) {
        Err(_) => Some(format!("{index} is missing")),
        Ok(found) if parts[found].0.status == Status::Ok && parts[found].1.is_finished() => None,
        Ok(_) => Some(format!("{index} was interrupted")),
    };
    let named: Vec<_> = (0..count).filter_map(describe).take(10).collect();
    let more = if named.len() + finished < count as usize { ", and others" } else { "" };
    format!(
        "only {finished} of {count} parts are finished: {}{more}. A slow part may differ from the rest, so finish \
         every part and merge again",
        named.join(", ")
    )
}

/// Counts from a file may be anything, so their sum must not overflow.
fn total(counts: impl Iterator<Item = u64>) -> u64 {
    counts.fold(0, u64::saturating_add)
}

fn pooled_level<'a>(parts: impl Iterator<Item = &'a LevelReport> + Clone) -> Option<LevelReport> {
    let varied = parts.clone().filter_map(|part| Some((part.replicas as f64 - 1.0, part.variance?)));
    let (freedom, squares) =
        varied.fold((0.0, 0.0), |sums, (freedom, variance)| (sums.0 + freedom, sums.1 + freedom * variance));
    Some(LevelReport {
        level: parts.clone().next()?.level,
        replicas: total(parts.clone().map(|part| part.replicas)),
        gradient_evaluations: total(parts.map(|part| part.gradient_evaluations)),
        variance: (freedom > 0.0).then(|| squares / freedom),
    })
}
