//! Format 2, which is the one written. Its fields stand in the order of the file.

use ndarray::Array2;
use serde::{Deserialize, Serialize};
use ububu_core::Reference;
use ububu_mlmc::{Budget, LevelLaw, Progress, StoredProgress};

use super::checkpoint::{self, Contents, Owner};
use super::identity::Signature;
use super::store::as_json;
use super::{findings, format1};
use crate::diagnostics::{Audit, Diagnosis};
use crate::estimands::Estimands;
use crate::goal::Goal;
use crate::methods::Extra;
use crate::run::{self, MainRun};
use crate::select::Attempt;
use crate::{Diagnostics, Method, Sampler, summary};

#[derive(Serialize, Deserialize)]
pub(super) struct Plan {
    #[serde(with = "as_json")]
    sampler: Sampler,
    law: LevelLaw,
    least_replicas: u64,
    variance_forecast: f64,
    method: Method,
    reference: Reference,
    estimands: format1::Estimands,
    jumps: Vec<f64>,
    audit_directions: Option<Array2<f64>>,
    unseen_correction: f64,
    messages: Vec<String>,
    posterior: Signature,
    #[serde(with = "as_json")]
    diagnostics: Option<Diagnostics>,
}

impl From<&crate::Plan> for Plan {
    fn from(plan: &crate::Plan) -> Self {
        let mut plan = plan.clone();
        Self {
            sampler: plan.sampler,
            law: plan.law,
            least_replicas: plan.least_replicas,
            variance_forecast: plan.variance_forecast,
            method: plan.method,
            reference: plan.reference,
            jumps: std::mem::take(&mut plan.estimands.jumps),
            audit_directions: plan.estimands.audit.take().map(|audit| audit.directions),
            estimands: plan.estimands.into(),
            unseen_correction: plan.unseen_correction,
            messages: plan.messages,
            posterior: plan.posterior,
            diagnostics: plan.diagnostics,
        }
    }
}

impl From<Plan> for crate::Plan {
    fn from(plan: Plan) -> Self {
        let audit = plan.audit_directions.map(|directions| Audit { directions });
        Self {
            sampler: plan.sampler,
            law: plan.law,
            least_replicas: plan.least_replicas,
            variance_forecast: plan.variance_forecast,
            method: plan.method,
            reference: plan.reference,
            estimands: Estimands { jumps: plan.jumps, audit, ..plan.estimands.into() },
            unseen_correction: plan.unseen_correction,
            messages: plan.messages,
            posterior: plan.posterior,
            diagnostics: plan.diagnostics,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Checkpoint {
    owner: Owner,
    seconds: f64,
    plan: Plan,
    seed: u64,
    goal: Goal,
    earlier_goals: Vec<Goal>,
    budget: Budget,
    earlier_replicas: u64,
    work_before: Work,
    failures: Vec<Failure>,
    inherited: Option<Inherited>,
    /// Each level's by-products come with its count of evaluations that were not finite.
    progress: StoredProgress<(format1::Extra, u64)>,
}

/// Gradients, and those of them that were not finite.
#[derive(Serialize, Deserialize)]
struct Work(u64, u64);

impl From<run::Work> for Work {
    fn from(work: run::Work) -> Self {
        Self(work.gradients, work.non_finite)
    }
}

impl From<Work> for run::Work {
    fn from(Work(gradients, non_finite): Work) -> Self {
        Self { gradients, non_finite }
    }
}

#[derive(Serialize, Deserialize)]
struct Failure {
    method: Method,
    #[serde(with = "as_json")]
    diagnosis: Diagnosis,
    work: Work,
}

#[derive(Serialize, Deserialize)]
struct Inherited {
    weight: f64,
    method: Method,
    replicas: u64,
    gradients: u64,
    findings: findings::Findings,
}

impl Checkpoint {
    pub fn new(owner: &Owner, seconds: f64, run: &MainRun, progress: &Progress<Extra>) -> Self {
        let failure = |run::Failure { attempt, work }: &run::Failure| Failure {
            method: attempt.method,
            diagnosis: attempt.diagnosis.clone(),
            work: (*work).into(),
        };
        let inherited = |earlier: &summary::Inherited| Inherited {
            weight: earlier.weight,
            method: earlier.method,
            replicas: earlier.replicas,
            gradients: earlier.gradients,
            findings: findings::store(&earlier.findings),
        };
        Self {
            owner: owner.clone(),
            seconds,
            plan: (&run.plan).into(),
            seed: run.seed,
            goal: run.goal,
            earlier_goals: run.earlier_goals.clone(),
            budget: run.budget,
            earlier_replicas: run.earlier_replicas,
            work_before: run.work_before.into(),
            failures: run.failures.iter().map(failure).collect(),
            inherited: run.inherited.as_ref().map(inherited),
            progress: StoredProgress::new(progress, |extra| (format1::Extra::new(extra), extra.1.non_finite)),
        }
    }
}

impl From<Checkpoint> for checkpoint::Checkpoint {
    fn from(stored: Checkpoint) -> Self {
        let failure = |Failure { method, diagnosis, work }| run::Failure {
            attempt: Attempt { method, diagnosis },
            work: work.into(),
        };
        let inherited = |Inherited { weight, method, replicas, gradients, findings }| summary::Inherited {
            weight,
            method,
            replicas,
            gradients,
            findings: findings::restore(&findings),
        };
        let run = MainRun {
            plan: stored.plan.into(),
            seed: stored.seed,
            goal: stored.goal,
            earlier_goals: stored.earlier_goals,
            budget: stored.budget,
            earlier_replicas: stored.earlier_replicas,
            work_before: stored.work_before.into(),
            failures: stored.failures.into_iter().map(failure).collect(),
            inherited: stored.inherited.map(inherited),
        };
        Self {
            owner: stored.owner,
            seconds: stored.seconds,
            goal: stored.goal,
            contents: Contents::Run(Box::new(run)),
            progress: stored.progress.restore(|(extra, non_finite)| extra.restore(non_finite)),
        }
    }
}
