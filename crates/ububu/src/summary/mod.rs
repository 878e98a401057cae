//! The result of a run.

mod bottleneck;
mod inherited;
mod merge;
mod notes;
mod quantity;
mod table;
mod tally;
mod verdict;

use serde::{Deserialize, Serialize};
use ububu_core::Result;
use ububu_coupling::Meetings;
use ububu_mlmc::{LevelLaw, Sum};

pub use quantity::{Bins, Quantity};

pub(crate) use self::bottleneck::Bottleneck;
pub(crate) use self::inherited::Inherited;
pub(crate) use self::tally::Tally;
pub(crate) use self::verdict::Evidence;
use crate::methods::Extra;
use crate::model::Model;
use crate::run::MainRun;
use crate::warm_up::Options;
use crate::{Diagnostics, DrawReport, Draws, Method, Part, Plan, Sampler};

/// All that a run found. It needs no plan to be read.
#[derive(Clone, Debug)]
pub(crate) struct Findings {
    pub evidence: Evidence,
    pub tallies: Vec<Tally>,
}

/// A run's evidence, and the way to each quantity's tally. A large model's tallies are never all held at once.
fn read<'a>(
    model: &'a Model<'_>,
    plan: &'a Plan,
    sum: &'a Sum<Extra>,
) -> (Evidence, impl Fn(usize) -> Tally + 'a) {
    (Evidence::of(plan, sum, model.own_quantities()), move |index| {
        Tally::of(plan, sum, index, &model.names[index])
    })
}

/// Whether a result can be trusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Status {
    /// Every check passed.
    Ok,
    /// A check failed, and there are no estimates; or a merge lacks some parts. The last message gives the
    /// cause and what to try.
    Unreliable,
    /// The run was stopped. Any estimates come from the replicas that had finished, and are less precise.
    Interrupted,
}

/// The result of a run. It prints as a table, and serialises as the result JSON.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Estimates {
    /// The version of the result format.
    pub format: u32,
    /// Whether the result can be trusted.
    pub status: Status,
    /// Which method ran and why, and anything else that the reader should know.
    pub messages: Vec<String>,
    /// The method that ran. It is `auto` only if the run ended before one was chosen.
    pub method: Method,
    /// The seed that reproduces the run.
    pub seed: u64,
    /// The confidence of the Monte Carlo intervals.
    pub confidence: f64,
    /// The mass of the posterior intervals.
    pub interval: f64,
    /// The number of replicas, over all levels.
    pub replicas: u64,
    /// The number of gradients, tuning included.
    pub gradient_evaluations: u64,
    /// The wall time, tuning included.
    pub seconds: f64,
    /// The estimates.
    pub quantities: Vec<Quantity>,
    /// The logarithm of the marginal likelihood, if it was [asked for](crate::Estimator::evidence) and can be trusted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub log_evidence: Option<f64>,
    /// Its Monte Carlo standard error.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub log_evidence_se: Option<f64>,
    /// The draws, if they were [asked for](crate::Estimator::draws) and can be trusted. The JSON does not hold them.
    #[serde(skip)]
    pub draws: Option<Draws>,
    /// How good they are, or those behind the evidence.
    #[serde(default, rename = "draws", skip_serializing_if = "Option::is_none")]
    pub draw_report: Option<DrawReport>,
    /// What each level cost and contributed.
    pub levels: Vec<LevelReport>,
    /// How long the chains took to meet, for the methods where they do.
    pub meetings: Option<MeetingReport>,
    /// The settings that ran.
    pub plan: Option<PlanReport>,
    /// What the warm-up and the audit measured. A result of format 1 has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub diagnostics: Option<Diagnostics>,
    /// The posteriors of the first and last 500 quantities, apart from indicators and constants.
    pub histograms: Vec<Bins>,
    /// What [`merge`](Self::merge) needs, if this is a shard's result.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub part: Option<Part>,
    /// Why the last checkpoint or the plan could not be written, if so. The estimates hold all the same.
    #[serde(skip)]
    pub unsaved: Option<String>,
}

/// One level of the telescoping sum, over all stages.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LevelReport {
    /// The level, l.
    pub level: u32,
    /// Its number of replicas.
    pub replicas: u64,
    /// The gradients that they took.
    pub gradient_evaluations: u64,
    /// The variance of one replica, averaged over the quantities' means, roughly in posterior variances.
    /// `None` with fewer than two replicas.
    pub variance: Option<f64>,
}

/// The meeting times of a run, counted in iterations that a pair ran together.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct MeetingReport {
    /// The mean time.
    pub mean: f64,
    /// Each time that occurred, with its number of pairs.
    pub counts: Vec<(u64, u64)>,
    /// Numbers of iterations, each with an estimated upper bound on the total-variation distance between the
    /// posterior and a chain that has run that long.
    pub total_variation: Vec<(u64, f64)>,
}

/// The settings of a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PlanReport {
    /// The chains that made a replica.
    pub sampler: Sampler,
    /// How the replicas were spread over the levels.
    pub law: LevelLaw,
    /// The number of coordinates that the reference Gaussian correlates.
    pub correlated_coordinates: usize,
    /// The replicas that level 0 expected in each stage, and the stage's weight.
    pub stages: Vec<(f64, f64)>,
}

impl Estimates {
    /// The format of a new result. Every earlier one can be read.
    pub const FORMAT: u32 = 2;

    /// The quantity with this name.
    pub fn quantity(&self, name: &str) -> Option<&Quantity> {
        self.quantities.iter().find(|quantity| quantity.name == name)
    }

    pub(crate) fn new(method: Method, seed: u64, confidence: f64, interval: f64) -> Self {
        Self {
            format: Self::FORMAT,
            status: Status::Ok,
            messages: Vec::new(),
            method,
            seed,
            confidence,
            interval,
            replicas: 0,
            gradient_evaluations: 0,
            seconds: 0.0,
            quantities: Vec::new(),
            log_evidence: None,
            log_evidence_se: None,
            draws: None,
            draw_report: None,
            levels: Vec::new(),
            meetings: None,
            plan: None,
            diagnostics: None,
            histograms: Vec::new(),
            part: None,
            unsaved: None,
        }
    }

    pub(crate) fn distrust(&mut self, cause: String) {
        self.status = Status::Unreliable;
        self.messages.push(cause);
    }

    /// Marks a run as stopped, either before or after its estimates were complete.
    pub fn interrupt(&mut self, is_finished: bool) {
        self.status = Status::Interrupted;
        self.messages.push(match self.quantities.is_empty() {
            true => "the run was interrupted before it could estimate anything".into(),
            false if is_finished => {
                "the run was interrupted while it made draws. The estimates are complete".into()
            }
            false => format!(
                "the run was interrupted, and these estimates come from its first {} replicas",
                self.replicas
            ),
        });
    }

    /// Reports on a main run, or changes nothing if it fails a check.
    pub(crate) fn fill(
        &mut self,
        model: &Model<'_>,
        run: &MainRun,
        sum: &Sum<Extra>,
        is_finished: bool,
        options: &Options,
    ) -> Result<()> {
        let (plan, goal) = (&run.plan, is_finished.then_some(run.goal));
        let correlated_coordinates =
            if plan.reference.is_factored() { model.dim() } else { plan.reference.dense_dim() };
        let stages = sum.stages().iter().map(|stage| (stage.size(), stage.weight)).collect();
        let mut filled = Self {
            replicas: sum.replicas(),
            levels: level_reports(sum, model.names.len()),
            meetings: MeetingReport::new(&Meetings::of(sum), &plan.sampler),
            plan: Some(PlanReport {
                sampler: plan.sampler.clone(),
                law: plan.law,
                correlated_coordinates,
                stages,
            }),
            ..self.clone()
        };
        let (mut evidence, fresh) = read(model, plan, sum);
        let (count, weight) = (model.names.len(), run.inherited_weight(run.goal));
        if let Some(inherited) = &run.inherited {
            // A fresh run that fails its own checks says nothing of the old.
            evidence.require_sound(options)?;
            (0..count)
                .find_map(|index| inherited.disagreement(index, &fresh(index), options))
                .map_or(Ok(()), Err)?;
            evidence = evidence.beside(&inherited.findings.evidence, weight);
            filled.replicas += inherited.replicas;
        }
        let tally = |index| match &run.inherited {
            Some(old) => {
                Tally::mean_of(&[(1.0 - weight, &fresh(index)), (weight, &old.findings.tallies[index])])
            }
            None => fresh(index),
        };
        // A shard's precision describes the merged result.
        filled.judge(&evidence, (0..count).map(tally), goal.filter(|_| self.part.is_none()), options)?;
        if let (Some(part), Some(goal)) = (&mut filled.part, goal) {
            part.finish(goal, &Findings { evidence, tallies: (0..count).map(tally).collect() });
        }
        *self = filled;
        Ok(())
    }
}

fn level_reports(sum: &Sum<Extra>, quantities: usize) -> Vec<LevelReport> {
    let report = |level: usize| {
        let moments = sum.pooled(level)?;
        let variance =
            (0..quantities).map(|quantity| moments.variance(quantity)).sum::<f64>() / quantities as f64;
        Some(LevelReport {
            level: level as u32,
            replicas: moments.count(),
            gradient_evaluations: sum
                .stages()
                .iter()
                .filter_map(|stage| stage.levels.get(level))
                .map(|l| l.work)
                .sum(),
            variance: (moments.count() > 1).then_some(variance),
        })
    };
    (0..).map_while(report).collect()
}

impl MeetingReport {
    /// `None` for a sampler whose chains do not meet.
    fn new(meetings: &Meetings, sampler: &Sampler) -> Option<Self> {
        let lag = match sampler {
            Sampler::Metropolis(metropolis) => metropolis.schedule.lag,
            Sampler::Uld(uld) => uld.schedule.lag,
            Sampler::Langevin(_) => return None,
        };
        let longest = meetings.quantile(1.0);
        let times = (0..longest).step_by(longest.div_ceil(20).max(1) as usize).chain([longest]);
        Some(Self {
            mean: meetings.mean(),
            counts: meetings.counts().collect(),
            total_variation: times
                .map(|time| (time, meetings.total_variation_bound(lag, time).min(1.0)))
                .collect(),
        })
    }
}
