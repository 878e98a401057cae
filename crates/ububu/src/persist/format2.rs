//! Format 2, which is the one written. Its fields stand in the order of the file.

use ndarray::Array2;
use serde::{Deserialize, Serialize};
use ububu_core::Reference;
use ububu_coupling::Mixture;
use ububu_mlmc::{Budget, LevelLaw, Progress, StoredProgress};
use ububu_transport::Transport;

use super::checkpoint::{self, Contents, Owner};
use super::identity::Signature;
use super::store::as_json;
use super::{findings, format1};
use crate::diagnostics::{Audit, Diagnosis};
use crate::estimands::{self, Estimands, Extremes, Histogram, Tail, Usage};
use crate::goal::Goal;
use crate::methods::{Extra, Observed};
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
    transport: Transport,
    reference: Reference,
    plain: Option<Reference>,
    mixture: Mixture,
    estimands: format1::Estimands,
    jumps: Vec<f64>,
    nodes: Nodes,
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
            transport: plan.transport,
            reference: plan.reference,
            plain: plan.plain,
            mixture: plan.mixture,
            jumps: std::mem::take(&mut plan.estimands.jumps),
            nodes: std::mem::take(&mut plan.estimands.nodes).into(),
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
            transport: plan.transport,
            reference: plan.reference,
            plain: plan.plain,
            mixture: plan.mixture,
            estimands: Estimands {
                jumps: plan.jumps,
                nodes: plan.nodes.into(),
                audit,
                ..plan.estimands.into()
            },
            unseen_correction: plan.unseen_correction,
            messages: plan.messages,
            posterior: plan.posterior,
            diagnostics: plan.diagnostics,
        }
    }
}

#[derive(Serialize, Deserialize)]
struct Nodes {
    count: usize,
    values: Vec<f64>,
    /// The control's coefficient, what it leaves, and whether the values are whole.
    usages: Vec<(f64, f64, bool)>,
    weight: f64,
}

impl From<estimands::Nodes> for Nodes {
    fn from(estimands::Nodes { count, values, usages, weight }: estimands::Nodes) -> Self {
        let usages = usages.iter().map(|usage| (usage.control, usage.remainder, usage.is_whole)).collect();
        Self { count, values: values.to_vec(), usages, weight }
    }
}

impl From<Nodes> for estimands::Nodes {
    fn from(Nodes { count, values, usages, weight }: Nodes) -> Self {
        let usage = |(control, remainder, is_whole)| Usage { control, remainder, is_whole };
        Self { count, values: values.into(), usages: usages.into_iter().map(usage).collect(), weight }
    }
}

/// A level's by-products.
#[derive(Serialize, Deserialize)]
struct ByProducts {
    meetings: Vec<(u64, u64)>,
    sums: Vec<f64>,
    squares: Vec<f64>,
    /// The range, the two tails, and whether every value was whole.
    extremes: Vec<([f64; 2], [[f64; 3]; 2], bool)>,
    non_finite: u64,
}

impl ByProducts {
    fn new((meetings, Observed { histogram, non_finite }): &Extra) -> Self {
        let extremes = |seen: &Extremes| {
            let tails = seen.tails.map(|tail| [tail.count, tail.logarithms, tail.squares]);
            ([seen.lowest, seen.highest], tails, seen.is_whole)
        };
        Self {
            meetings: meetings.counts().collect(),
            sums: histogram.sums.clone(),
            squares: histogram.squares.clone(),
            extremes: histogram.extremes.iter().map(extremes).collect(),
            non_finite: *non_finite,
        }
    }

    fn restore(self) -> Extra {
        let Self { meetings, sums, squares, extremes, non_finite } = self;
        let tail = |[count, logarithms, squares]: [f64; 3]| Tail { count, logarithms, squares };
        let extremes = extremes.into_iter().map(|([lowest, highest], tails, is_whole)| Extremes {
            lowest,
            highest,
            tails: tails.map(tail),
            is_whole,
        });
        let histogram = Histogram { sums, squares, extremes: extremes.collect() };
        (meetings.into_iter().collect(), Observed { histogram, non_finite })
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
    progress: StoredProgress<ByProducts>,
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
            progress: StoredProgress::new(progress, ByProducts::new),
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
            progress: stored.progress.restore(ByProducts::restore),
        }
    }
}
