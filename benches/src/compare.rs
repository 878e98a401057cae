//! The time that ububu and nuts-rs each need to reach a precision. `docs/benchmarks.md` gives the method.

mod nuts;
mod spread;

pub use nuts::{Budget, DRAWS, Draws, Measured, Metric, Pace, pace_nuts, run_chain, time_nuts};

use std::time::Instant;

use ububu::{Estimates, Estimator, Status, Target};
use ububu_tests::statistics::{largest, mean_and_error};

use crate::timing::cpu_seconds;
use spread::{Sample, worst_error};

/// The headings of the cells that [`Peer::cells`] gives.
pub const HEADINGS: &str =
    "method | error | gradients | ms | nuts-rs metric | gradients | ms | other metric, ms | speed-up";

/// With fewer runs than this, their spread says too little of their error.
pub const LEAST_FOR_SPREAD: usize = 8;

/// What reaching a precision costs, with all tuning included.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Cost {
    /// Wall time on all cores.
    pub seconds: f64,
    /// CPU time on all cores together, which other load on the machine hardly changes.
    pub cpu_seconds: f64,
    /// Gradient evaluations on all cores together.
    pub gradients: f64,
    /// The worst error of one run as it was made, from the spread over seeds, in posterior sds.
    pub error: f64,
    /// The method or the metric.
    pub label: String,
}

impl Cost {
    /// The first four cells under [`HEADINGS`].
    pub fn cells(&self) -> String {
        format!("{} | {:.4} | {:.0} | {:.1}", self.label, self.error, self.gradients, 1e3 * self.seconds)
    }
}

/// nuts-rs with each of its metrics.
pub struct Peer([Measured; 2]);

impl Peer {
    /// Runs this many chains with each metric.
    pub fn time(target: &dyn Target, chains: u64) -> Result<Self, String> {
        let budget = Budget { chains, seconds: f64::INFINITY, chain_seconds: f64::INFINITY };
        Ok(Self([time_nuts(target, Metric::Diagonal, budget)?, time_nuts(target, Metric::LowRank, budget)?]))
    }

    /// The cost with each metric, the faster first.
    pub fn costs(&self, precision: f64) -> [Cost; 2] {
        let mut costs = self.0.each_ref().map(|measured| measured.cost(precision));
        costs.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
        costs
    }

    /// Table cells that set `ours` against the faster metric.
    pub fn cells(&self, ours: &Cost, precision: f64) -> String {
        let [best, other] = self.costs(precision);
        format!(
            "{} | {} | {:.0} | {:.1} | {:.1} | **{:.1}×**",
            ours.cells(),
            best.label,
            best.gradients,
            1e3 * best.seconds,
            1e3 * other.seconds,
            best.seconds / ours.seconds
        )
    }
}

fn average<T>(runs: &[T], of: impl Fn(&T) -> f64) -> f64 {
    mean_and_error(&Vec::from_iter(runs.iter().map(of))).0
}

/// Times default runs. Their cost is scaled up if their spread misses the precision, and never scaled down.
pub fn time_ububu(target: &dyn Target, precision: f64, seeds: u64) -> Result<Cost, String> {
    let runs = (1..=seeds).map(|seed| run_ububu(target, precision, seed)).collect::<Result<Vec<_>, _>>()?;
    Ok(cost_of(&runs, precision, spread_of(&runs)))
}

/// One run of ububu, and what it took.
pub struct Run {
    /// Its result.
    pub estimates: Estimates,
    /// Wall time.
    pub seconds: f64,
    /// CPU time on all cores together.
    pub cpu_seconds: f64,
}

impl Run {
    /// Runs the estimator, with its tuning.
    pub fn time(estimator: &Estimator<'_>) -> ububu::Result<Self> {
        let (start, cpu) = (Instant::now(), cpu_seconds());
        let estimates = estimator.run()?;
        Ok(Self { estimates, seconds: start.elapsed().as_secs_f64(), cpu_seconds: cpu_seconds() - cpu })
    }
}

/// One default run.
///
/// A run that fails or is `unreliable` is an error, since leaving it out would flatter the rest.
pub fn run_ububu(target: &dyn Target, precision: f64, seed: u64) -> Result<Run, String> {
    match Run::time(&Estimator::new(target).precision(precision).seed(seed)) {
        Ok(run) if run.estimates.status == Status::Ok => Ok(run),
        Ok(run) => Err(format!("seed {seed} is unreliable: {}", run.estimates.messages.join("; "))),
        Err(error) => Err(format!("seed {seed} failed: {error}")),
    }
}

/// Whether a quantity varies by no more than rounding, so that an error in its sds means nothing.
pub fn is_constant(mean: f64, sd: f64) -> bool {
    sd <= 1e-12 * mean.abs()
}

/// The worst error of a mean or an sd: from the spread of the runs if they are enough, and else as they claim.
pub fn error_of(runs: &[Run]) -> f64 {
    if runs.len() >= LEAST_FOR_SPREAD { spread_of(runs) } else { claimed_error(runs) }
}

/// The root mean square of each run's worst standard error, in posterior sds.
pub fn claimed_error(runs: &[Run]) -> f64 {
    let worst = |run: &Run| {
        let varying = run.estimates.quantities.iter().filter(|one| !is_constant(one.mean, one.sd));
        largest(varying.map(|one| one.se.max(one.sd_se) / one.sd))
    };
    average(runs, |run| worst(run).powi(2)).sqrt()
}

/// The worst error of a mean or an sd, from the spread of two runs or more.
fn spread_of(runs: &[Run]) -> f64 {
    let mut summaries = Vec::new();
    for (index, first) in runs[0].estimates.quantities.iter().enumerate() {
        let quantities = || runs.iter().map(|run| &run.estimates.quantities[index]);
        let sd = average(runs, |run| run.estimates.quantities[index].sd);
        if is_constant(first.mean, sd) {
            continue;
        }
        let sample = |value: f64, se: f64| Sample { value: value / sd, claimed_variance: (se / sd).powi(2) };
        summaries.push(quantities().map(|one| sample(one.mean, one.se)).collect());
        summaries.push(quantities().map(|one| sample(one.sd, one.sd_se)).collect());
    }
    worst_error(&summaries)
}

/// The mean cost of runs with this `error`, scaled up if it misses the precision.
pub fn cost_of(runs: &[Run], precision: f64, error: f64) -> Cost {
    let shortfall = (error / precision).powi(2).max(1.0);
    let methods =
        std::collections::BTreeSet::from_iter(runs.iter().map(|run| run.estimates.method.to_string()));
    Cost {
        seconds: shortfall * average(runs, |run| run.seconds),
        cpu_seconds: shortfall * average(runs, |run| run.cpu_seconds),
        gradients: shortfall * average(runs, |run| run.estimates.gradient_evaluations as f64),
        error,
        label: Vec::from_iter(methods).join(", "),
    }
}
