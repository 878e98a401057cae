//! The result of a run.

mod quantity;
mod table;

use serde::{Deserialize, Serialize};
use ububu_core::{Error, Result};
use ububu_coupling::Meetings;
use ububu_mlmc::{LevelLaw, Sum};

pub use quantity::Quantity;

use crate::estimator::Goal;
use crate::model::Model;
use crate::readout::{Histogram, Kind};
use crate::sampler::Extra;
use crate::{Method, Plan, Sampler};

/// Heavy tails together with a meeting that takes longer than this are the mark of a funnel.
const SLOW_MEETING: u64 = 100;

/// Whether a result can be trusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Status {
    /// Every check passed.
    Ok,
    /// A check failed, so there are no estimates. The last message gives the cause and what to try.
    Unreliable,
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
    /// What each level cost and contributed.
    pub levels: Vec<LevelReport>,
    /// How long the chains took to meet, for the methods where they do.
    pub meetings: Option<MeetingReport>,
    /// The settings that ran.
    pub plan: Option<PlanReport>,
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
    /// The quantity with this name.
    pub fn quantity(&self, name: &str) -> Option<&Quantity> {
        self.quantities.iter().find(|quantity| quantity.name == name)
    }

    pub(crate) fn new(method: Method, seed: u64, confidence: f64, interval: f64) -> Self {
        Self {
            format: 1,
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
            levels: Vec::new(),
            meetings: None,
            plan: None,
        }
    }

    pub(crate) fn distrust(&mut self, cause: String) {
        self.status = Status::Unreliable;
        self.quantities.clear();
        self.messages.push(cause);
    }

    pub(crate) fn fill(
        &mut self,
        model: &Model<'_>,
        plan: &Plan,
        sum: &Sum<Extra>,
        goal: Goal,
    ) -> Result<()> {
        let histogram = Histogram::of(sum, model.names.len(), plan.sampler.samples());
        let summary =
            quantity::Summary { plan, sum, histogram, confidence: self.confidence, interval: self.interval };
        let meetings = Meetings::of(sum);
        let longest = meetings.quantile(1.0);
        if longest > SLOW_MEETING.max(15 * meetings.quantile(0.5))
            && let Some(index) = (0..model.names.len()).find(|&index| summary.is_heavy_tailed(index))
        {
            return Err(Error::Unreliable(format!(
                "`{}` has heavy tails, and one pair of chains took {longest} iterations to meet, so the chains may not \
                 have explored them",
                model.names[index]
            )));
        }
        self.quantities =
            model.names.iter().enumerate().map(|(index, name)| summary.quantity(index, name)).collect();
        if let Some(quantity) = self.quantities.iter().find(|quantity| !quantity.is_finite()) {
            return Err(Error::Unreliable(format!(
                "`{}` took values so large that its moments overflow",
                quantity.name
            )));
        }
        self.replicas = sum.replicas();
        self.levels = level_reports(sum, model.names.len());
        self.meetings = match &plan.sampler {
            Sampler::Metropolis(metropolis) => Some(MeetingReport::new(&meetings, metropolis.schedule.lag)),
            Sampler::Uld(uld) => Some(MeetingReport::new(&meetings, uld.schedule.lag)),
            Sampler::Langevin(_) => None,
        };
        self.plan = Some(PlanReport {
            sampler: plan.sampler.clone(),
            law: plan.law,
            correlated_coordinates: if plan.reference.is_factored() {
                model.dim()
            } else {
                plan.reference.dense_dim()
            },
            stages: sum.stages().iter().map(|stage| (stage.size(), stage.weight)).collect(),
        });

        self.messages.clone_from(&plan.messages);
        if self.quantities.iter().any(|quantity| !quantity.sd_trusted) {
            self.messages.push(
                "an sd marked ? has an error that cannot be trusted, because of heavy tails or a rare event"
                    .into(),
            );
        }
        let never_varied =
            |(quantity, kind): &(&Quantity, &Kind)| **kind == Kind::Unseen && quantity.ess.is_none();
        if let Some((quantity, _)) = self.quantities.iter().zip(&plan.readout.kinds).find(never_varied) {
            let name = &quantity.name;
            self.messages.push(format!(
                "`{name}` never varied. Unless it is a constant, its error is not zero but unknown"
            ));
        }
        let errors = plan.readout.squared_errors(sum, plan.sampler.samples());
        let worst = errors.iter().zip(&model.names).max_by(|a, b| a.0.total_cmp(b.0));
        if let (Goal::Precision(precision), Some((error, name))) = (goal, worst)
            && error.sqrt() > precision
        {
            let error = error.sqrt();
            self.messages.push(format!(
                "precision {precision} was missed: `{name}` has an error of {error:.3e} posterior sds"
            ));
        }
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
    fn new(meetings: &Meetings, lag: u64) -> Self {
        let longest = meetings.quantile(1.0);
        let times = (0..longest).step_by(longest.div_ceil(20).max(1) as usize).chain([longest]);
        Self {
            mean: meetings.mean(),
            counts: meetings.counts().collect(),
            total_variation: times
                .map(|time| (time, meetings.total_variation_bound(lag, time).min(1.0)))
                .collect(),
        }
    }
}
