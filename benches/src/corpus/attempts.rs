//! ububu's runs on one posterior, one for each seed.

use std::time::Instant;

use serde::Serialize;
use ububu::{Estimator, Observer, Status, Target};

use super::Rules;
use crate::compare::{Cost, Run, claimed_error, cost_of, error_of};

pub struct TimeLimit {
    start: Instant,
    seconds: f64,
}

impl TimeLimit {
    pub fn new(seconds: f64) -> Self {
        Self { start: Instant::now(), seconds }
    }
}

impl Observer for TimeLimit {
    fn cancelled(&self) -> bool {
        self.start.elapsed().as_secs_f64() > self.seconds
    }
}

/// What one seed gave, as a row of the CSV file.
#[derive(Default, Serialize)]
pub struct Row {
    posterior: String,
    precision: f64,
    seed: u64,
    outcome: &'static str,
    method: Option<String>,
    gradients: Option<u64>,
    seconds: Option<f64>,
    cpu_seconds: Option<f64>,
    claimed_error: Option<f64>,
    cause: Option<String>,
}

/// The runs that answered, and a row for every run.
pub struct Attempts {
    pub answers: Vec<Run>,
    pub rows: Vec<Row>,
}

impl Attempts {
    /// Runs each seed with the default settings.
    pub fn run(name: &str, target: &dyn Target, rules: &Rules) -> Self {
        let (mut answers, mut rows) = (Vec::new(), Vec::new());
        for seed in 1..=rules.seeds {
            let limit = TimeLimit::new(rules.time_limit);
            let estimator = Estimator::new(target).precision(rules.precision).seed(seed).observer(&limit);
            let row = Row { posterior: name.into(), precision: rules.precision, seed, ..Row::default() };
            match Run::time(&estimator.threads(rayon::current_num_threads())) {
                Ok(run) => {
                    rows.push(row.with(&run));
                    answers.extend((run.estimates.status == Status::Ok).then_some(run));
                }
                Err(error) => rows.push(Row { outcome: "failed", cause: Some(error.to_string()), ..row }),
            }
        }
        Self { answers, rows }
    }

    /// The mean cost of the runs that answered, if any did.
    pub fn cost(&self, precision: f64) -> Option<Cost> {
        (!self.answers.is_empty()).then(|| cost_of(&self.answers, precision, error_of(&self.answers)))
    }

    pub fn answered_all(&self) -> bool {
        self.answers.len() == self.rows.len()
    }

    /// Such as "17/20, 1 refused, 2 timed out".
    pub fn tally(&self) -> String {
        let mut text = format!("{}/{}", self.answers.len(), self.rows.len());
        for outcome in ["refused", "timed out", "failed"] {
            let count = self.rows.iter().filter(|row| row.outcome == outcome).count();
            if count > 0 {
                text += &format!(", {count} {outcome}");
            }
        }
        text
    }
}

impl Row {
    fn with(self, run: &Run) -> Self {
        let estimates = &run.estimates;
        let is_answer = estimates.status == Status::Ok;
        Self {
            outcome: match estimates.status {
                Status::Ok => "answered",
                Status::Interrupted => "timed out",
                _ => "refused",
            },
            method: Some(estimates.method.to_string()),
            gradients: Some(estimates.gradient_evaluations),
            seconds: Some(run.seconds),
            cpu_seconds: Some(run.cpu_seconds),
            claimed_error: is_answer.then(|| claimed_error(std::slice::from_ref(run))),
            cause: estimates.messages.last().filter(|_| !is_answer).cloned(),
            ..self
        }
    }
}
