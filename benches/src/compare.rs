//! The time that ububu and nuts-rs each need to reach a precision. `docs/benchmarks.md` gives the method.

mod nuts;
mod spread;

pub use nuts::{Pace, pace_nuts};

use std::time::Instant;

use ububu::{Estimates, Estimator, Status, Target};
use ububu_tests::statistics::mean_and_error;

use nuts::{Measured, Metric, time_nuts};
use spread::{Sample, worst_error};

/// The headings of the cells that [`Peer::cells`] gives.
pub const HEADINGS: &str =
    "method | error | gradients | ms | nuts-rs metric | gradients | ms | other metric, ms | speed-up";

/// What reaching a precision costs, with all tuning included.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Cost {
    /// Wall time on all cores.
    pub seconds: f64,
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
    /// Runs this many chains with the diagonal metric, and with the low-rank one.
    pub fn time(target: &dyn Target, [diagonal, low_rank]: [u64; 2]) -> Result<Self, String> {
        Ok(Self([
            time_nuts(target, Metric::Diagonal, diagonal)?,
            time_nuts(target, Metric::LowRank, low_rank)?,
        ]))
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

/// One default run, and its wall time.
///
/// A run that fails or is `unreliable` is an error, since leaving it out would flatter the rest.
pub fn run_ububu(target: &dyn Target, precision: f64, seed: u64) -> Result<(Estimates, f64), String> {
    let start = Instant::now();
    match Estimator::new(target).precision(precision).seed(seed).run() {
        Ok(result) if result.status == Status::Ok => Ok((result, start.elapsed().as_secs_f64())),
        Ok(result) => Err(format!("seed {seed} is unreliable: {}", result.messages.join("; "))),
        Err(error) => Err(format!("seed {seed} failed: {error}")),
    }
}

/// The worst error of a mean or an sd, from the spread of two runs or more.
pub fn spread_of(runs: &[(Estimates, f64)]) -> f64 {
    let mut summaries = Vec::new();
    for index in 0..runs[0].0.quantities.len() {
        let quantities = || runs.iter().map(|run| &run.0.quantities[index]);
        let sd = average(runs, |run| run.0.quantities[index].sd);
        let sample = |value: f64, se: f64| Sample { value: value / sd, claimed_variance: (se / sd).powi(2) };
        summaries.push(quantities().map(|one| sample(one.mean, one.se)).collect());
        summaries.push(quantities().map(|one| sample(one.sd, one.sd_se)).collect());
    }
    worst_error(&summaries)
}

/// The mean cost of runs with this `error`, scaled up if it misses the precision.
pub fn cost_of(runs: &[(Estimates, f64)], precision: f64, error: f64) -> Cost {
    let shortfall = (error / precision).powi(2).max(1.0);
    let methods = std::collections::BTreeSet::from_iter(runs.iter().map(|run| run.0.method.to_string()));
    Cost {
        seconds: shortfall * average(runs, |run| run.1),
        gradients: shortfall * average(runs, |run| run.0.gradient_evaluations as f64),
        error,
        label: Vec::from_iter(methods).join(", "),
    }
}
