//! One run, measured against what is known. Nothing here decides whether a family passes.

use std::collections::HashMap;
use std::fmt;

use ububu::{Error, Estimates, Quantity, Status};

use super::Known;
use crate::calibration::Run;
use crate::statistics::threshold;

/// A bound on the error of a truth, in posterior sds. An estimate that claims to be as precise counts as exact.
const TRUTH_ERROR: f64 = 1e-6;
/// Student's t with so many degrees of freedom has tails as long as those of the t statistic of 64 replicas whose
/// skewness is 1. The test `the_limit_allows_for_few_skewed_replicas` shows it.
const FREEDOM: usize = 20;
/// How many comparisons a score keeps.
const KEPT: usize = 5;

/// The size that the largest of `tests` errors, each in its own estimated standard errors, passes only by a
/// false alarm.
pub fn error_limit(tests: usize) -> f64 {
    threshold(tests.max(1), FREEDOM + 1)
}

/// A value, its standard error, and how far its Monte Carlo interval reaches on each side.
#[derive(Clone, Copy, Debug, Default)]
struct Reading {
    value: f64,
    se: f64,
    below: f64,
    above: f64,
}

impl Reading {
    fn mean(of: &Quantity) -> Self {
        Self { value: of.mean, se: of.se, below: of.mean - of.ci_low, above: of.ci_high - of.mean }
    }

    fn sd(of: &Quantity) -> Self {
        Self { value: of.sd, se: of.sd_se, below: of.sd - of.sd_ci_low, above: of.sd_ci_high - of.sd }
    }

    fn exact(value: f64) -> Self {
        Self { value, ..Self::default() }
    }
}

/// An estimate beside its truth, or beside an independent estimate.
#[derive(Clone, Debug)]
pub struct Comparison {
    /// Such as `sd of x[1]`.
    pub label: String,
    /// The estimate.
    pub found: f64,
    /// What it is compared with.
    pub expected: f64,
    /// The size of their difference, in its standard errors.
    pub error: f64,
    /// Whether the interval of the difference holds zero. `None` for an exact estimate, whose interval says
    /// nothing about coverage.
    covered: Option<bool>,
}

impl Comparison {
    fn new(label: String, found: Reading, expected: Reading, posterior_sd: f64) -> Self {
        let (gap, se) = (found.value - expected.value, found.se.hypot(expected.se));
        let floor = TRUTH_ERROR * posterior_sd;
        let error = (gap / se.hypot(floor)).abs();
        let reach = -found.above.hypot(expected.below)..=found.below.hypot(expected.above);
        Self {
            label,
            found: found.value,
            expected: expected.value,
            error: if error.is_nan() { f64::INFINITY } else { error },
            covered: (se > floor).then(|| reach.contains(&gap)),
        }
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { label, found, expected, error, .. } = self;
        write!(out, "{label} is {found:.6e} against {expected:.6e}, {error:.1} standard errors off")
    }
}

/// How many of a run's intervals held what they should.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Count {
    pub held: usize,
    pub of: usize,
}

impl FromIterator<bool> for Count {
    fn from_iter<I: IntoIterator<Item = bool>>(intervals: I) -> Self {
        let add = |count: Self, held| Self { held: count.held + usize::from(held), of: count.of + 1 };
        intervals.into_iter().fold(Self::default(), add)
    }
}

/// The posterior probability below a parameter's true value. A run has at most one of each class.
#[derive(Clone, Copy, Debug)]
pub(super) struct Rank {
    pub class: &'static str,
    pub probability: f64,
}

/// How a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// With the status `ok`.
    Answered,
    /// With the status `unreliable`.
    Refused,
    /// It outlasted its patience.
    TooSlow,
    /// With an error or a panic, which no valid target deserves.
    Failed,
}

/// What one run got right and wrong.
#[derive(Clone, Debug)]
pub struct Score {
    /// The target, in words.
    pub description: String,
    /// How the run ended.
    pub ending: Ending,
    /// Its messages, or its error.
    pub messages: Vec<String>,
    /// What its checks measured, as JSON.
    pub diagnostics: String,
    /// The method that ran.
    pub method: String,
    /// Its gradients, tuning included.
    pub gradients: u64,
    /// Its wall time.
    pub seconds: f64,
    /// The few comparisons with the largest errors, largest first.
    pub worst: Vec<Comparison>,
    comparisons: usize,
    pub(super) means: Count,
    pub(super) sds: Count,
    pub(super) posterior_intervals: Count,
    pub(super) ranks: Vec<Rank>,
}

impl Score {
    /// Compares a run with true moments. An sd that is marked as untrusted is excused.
    pub fn exact(description: String, run: &Run, known: &[Known]) -> Self {
        let mut score = Self::of_ending(description, run);
        let Some(answer) = answer(run) else { return score };
        let by_name: HashMap<_, _> = answer.quantities.iter().map(|one| (one.name.as_str(), one)).collect();
        let (mut means, mut sds) = (Vec::new(), Vec::new());
        for Known { name, truth } in known {
            let found = by_name.get(name.as_str()).unwrap_or_else(|| panic!("the result lacks {name}"));
            let (mean, sd) = (Reading::exact(truth.mean), Reading::exact(truth.sd));
            means.push(Comparison::new(format!("mean of {name}"), Reading::mean(found), mean, truth.sd));
            if found.sd_trusted {
                sds.push(Comparison::new(format!("sd of {name}"), Reading::sd(found), sd, truth.sd));
            }
        }
        score.record(means, sds);
        score
    }

    /// Compares a run with the average of independent answers for the same target.
    pub fn beside(description: String, run: &Run, others: &[&Estimates]) -> Self {
        let mut score = Self::of_ending(description, run);
        let Some(answer) = answer(run).filter(|_| !others.is_empty()) else { return score };
        let (mut means, mut sds) = (Vec::new(), Vec::new());
        for (index, found) in answer.quantities.iter().enumerate() {
            let theirs = || others.iter().map(|other| &other.quantities[index]);
            let compare = |moment: &str, read: fn(&Quantity) -> Reading| {
                let label = format!("{moment} of {}", found.name);
                Comparison::new(label, read(found), average(&Vec::from_iter(theirs().map(read))), found.sd)
            };
            means.push(compare("mean", Reading::mean));
            if found.sd_trusted && theirs().all(|other| other.sd_trusted) {
                sds.push(compare("sd", Reading::sd));
            }
        }
        score.record(means, sds);
        score
    }

    /// The score of a run that is compared with nothing.
    pub(super) fn of_ending(description: String, (result, seconds): &Run) -> Self {
        let ending = match result.as_ref().map(|result| result.status) {
            Ok(Status::Ok) => Ending::Answered,
            Ok(Status::Interrupted) | Err(Error::Interrupted) => Ending::TooSlow,
            Ok(_) | Err(Error::Unreliable(_)) => Ending::Refused,
            Err(_) => Ending::Failed,
        };
        Self {
            description,
            ending,
            messages: result.as_ref().map_or_else(|error| vec![error.to_string()], |it| it.messages.clone()),
            diagnostics: result
                .as_ref()
                .map_or(String::new(), |it| serde_json::json!(it.diagnostics).to_string()),
            method: result.as_ref().map_or("–".into(), |result| result.method.to_string()),
            gradients: result.as_ref().map_or(0, |result| result.gradient_evaluations),
            seconds: *seconds,
            worst: Vec::new(),
            comparisons: 0,
            means: Count::default(),
            sds: Count::default(),
            posterior_intervals: Count::default(),
            ranks: Vec::new(),
        }
    }

    fn record(&mut self, means: Vec<Comparison>, sds: Vec<Comparison>) {
        self.means = means.iter().filter_map(|one| one.covered).collect();
        self.sds = sds.iter().filter_map(|one| one.covered).collect();
        let mut all = [means, sds].concat();
        all.sort_by(|a, b| b.error.total_cmp(&a.error));
        self.comparisons = all.len();
        self.worst = all.into_iter().take(KEPT).collect();
    }

    /// The largest error, in its own standard errors.
    pub fn worst_error(&self) -> f64 {
        self.worst.first().map_or(0.0, |worst| worst.error)
    }

    /// The largest error that chance allows, when `runs` runs share the false alarms equally.
    pub fn limit(&self, runs: usize) -> f64 {
        error_limit(runs * self.comparisons)
    }

    /// Whether this run, as one of `runs`, answered and is off by more than chance allows.
    pub fn is_wrong(&self, runs: usize) -> bool {
        self.worst_error() > self.limit(runs)
    }

    /// Its line, and then its worst comparison if it answered, or else the cause.
    pub fn with_cause(&self) -> String {
        let cause = self.worst.first().map(Comparison::to_string).or(self.messages.last().cloned());
        format!("{self}\n    {}", cause.unwrap_or_default())
    }
}

impl fmt::Display for Score {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { description, method, gradients, seconds, .. } = self;
        let status = match self.ending {
            Ending::Answered => "ok",
            Ending::Refused => "unreliable",
            Ending::TooSlow => "too slow",
            Ending::Failed => "error",
        };
        write!(out, "{description} | {status} | {method} | {gradients} gradients | {seconds:.2} s")?;
        self.worst.first().map_or(Ok(()), |worst| write!(out, " | worst z {:.1}", worst.error))
    }
}

/// A run's result, if its status is `ok`.
pub(crate) fn answer(run: &Run) -> Option<&Estimates> {
    run.0.as_ref().ok().filter(|result| result.status == Status::Ok)
}

/// The plain mean of independent readings.
fn average(readings: &[Reading]) -> Reading {
    let count = readings.len() as f64;
    let pooled = |part: fn(&Reading) -> f64| readings.iter().map(part).fold(0.0, f64::hypot) / count;
    Reading {
        value: readings.iter().map(|one| one.value).sum::<f64>() / count,
        se: pooled(|one| one.se),
        below: pooled(|one| one.below),
        above: pooled(|one| one.above),
    }
}
