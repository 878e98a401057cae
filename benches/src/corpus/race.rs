//! Both sides on each posterior, and the speed-ups over all of them.

use std::fs::File;
use std::path::Path;

use serde::Serialize;
use statrs::statistics::Statistics;
use ububu::{Quantities, Target};
use ububu_models::Regression;

use super::accuracy::{self, Accuracy};
use super::attempts::Attempts;
use super::peer::{self, Best};
use super::reference::Reference;
use super::rules::PeerSource;
use super::{Entry, Result, Rules, print_headings, tabulate};
use crate::compare::Cost;

const HEADINGS: &str = "d | answered | method | error | gradients | seconds | CPU seconds";

/// How many times faster ububu is on one posterior.
struct SpeedUp {
    name: String,
    wall: f64,
    cpu: f64,
    is_lost: bool,
}

/// A row of the CSV file of a whole race.
#[derive(Serialize)]
struct Summary<'a> {
    posterior: &'a str,
    is_set_aside: bool,
    dimension: usize,
    precision: f64,
    seeds: u64,
    answered: usize,
    error: Option<f64>,
    gradients: Option<u64>,
    seconds: Option<f32>,
    nuts_gradients: u64,
    nuts_seconds: f32,
    speed_up: f32,
}

/// The files that a race writes: a row for each run, and one for each posterior.
struct Files {
    runs: csv::Writer<File>,
    summary: csv::Writer<File>,
}

impl SpeedUp {
    /// Without an answer for every seed, ububu is charged the time limit and then the peer's time. So that is
    /// always a loss, and refusing quickly gains nothing.
    fn new(name: &str, ours: Option<&Cost>, peer: &Cost, time_limit: f64) -> Self {
        let cpu_limit = time_limit * rayon::current_num_threads() as f64;
        Self {
            name: name.into(),
            wall: peer.seconds / ours.map_or(time_limit + peer.seconds, |ours| ours.seconds),
            cpu: peer.cpu_seconds / ours.map_or(cpu_limit + peer.cpu_seconds, |ours| ours.cpu_seconds),
            is_lost: ours.is_none(),
        }
    }

    fn cells(&self) -> String {
        format!("**{:.3}×**{} | {:.3}×", self.wall, if self.is_lost { ", lost" } else { "" }, self.cpu)
    }
}

/// What ububu runs for an entry in place of its Stan program, if anything.
pub type StandIn = fn(&str) -> Option<Regression>;

/// Prints the tables of the race, and writes runs.csv and summary.csv in `folder`.
pub fn race(entries: &[Entry], stand_in: StandIn, rules: &Rules, folder: &Path) -> Result<()> {
    let open = |name| {
        csv::Writer::from_path(folder.join(name)).map_err(|error| format!("{}: {error}", folder.display()))
    };
    let files = &mut Files { runs: open("runs.csv")?, summary: open("summary.csv")? };
    let (set_aside, others): (Vec<_>, Vec<_>) = entries.iter().partition(|entry| entry.is_set_aside);
    rules.print();
    let mut outcome = if others.is_empty() { Ok(()) } else { race_among(&others, stand_in, rules, files) };
    if !set_aside.is_empty() {
        println!("\nSet aside: {}.", Vec::from_iter(set_aside.iter().map(|entry| &*entry.name)).join(", "));
        if rules.set_aside {
            outcome = outcome.and(race_among(&set_aside, stand_in, rules, files));
        } else {
            println!("They run only with --set-aside.");
        }
    }
    if rules.peer != PeerSource::Skip {
        peer::print_footnote();
    }
    outcome
}

fn race_among(entries: &[&Entry], stand_in: StandIn, rules: &Rules, files: &mut Files) -> Result<()> {
    let headings = match rules.peer {
        PeerSource::Skip => HEADINGS.into(),
        _ => format!("{HEADINGS} | {} | speed-up | in CPU time", peer::HEADINGS),
    };
    let (mut speed_ups, mut accuracies) = (Vec::new(), Vec::new());
    let outcome = tabulate(&headings, entries.iter().copied(), |entry| {
        let (posterior, judged) = (entry.posterior()?, entry.judged()?);
        let (truths, regression) = (Reference::truths(entry, &judged)?, stand_in(&entry.name));
        let target = regression.as_ref().map_or(&posterior as &dyn Target, |regression| regression);
        let mut attempts = Attempts::run(&entry.name, target, rules);
        // ububu has estimated everything, as its users would have it do.
        let (all, kept) = (posterior.names(), judged.names());
        for run in &mut attempts.answers {
            run.estimates.quantities.retain(|one| kept.contains(&one.name) || !all.contains(&one.name));
        }
        attempts.rows.iter().try_for_each(|row| files.runs.serialize(row))?;
        files.runs.flush()?;
        if let Some(accuracy) = truths.and_then(|truths| Accuracy::of(&attempts.answers, &truths)) {
            accuracies.push(format!("| {} | {} |", entry.name, accuracy.cells()));
        }
        let cost = attempts.cost(rules.precision);
        let cells = format!("{} | {} | {}", posterior.dim(), attempts.tally(), cost_cells(cost.as_ref()));
        if rules.peer == PeerSource::Skip {
            return Ok(cells);
        }
        let best = Best::find(entry, &judged, rules)?;
        let cost = cost.filter(|_| attempts.answered_all());
        let speed_up =
            speed_ups.push_mut(SpeedUp::new(&entry.name, cost.as_ref(), &best.cost, rules.time_limit));
        files.summary.serialize(Summary {
            posterior: &entry.name,
            is_set_aside: entry.is_set_aside,
            dimension: posterior.dim(),
            precision: rules.precision,
            seeds: rules.seeds,
            answered: attempts.answers.len(),
            error: cost.as_ref().map(|cost| (cost.error * 1e4).round() / 1e4),
            gradients: cost.as_ref().map(|cost| cost.gradients as u64),
            seconds: cost.as_ref().map(|cost| cost.seconds as f32),
            nuts_gradients: best.cost.gradients as u64,
            nuts_seconds: best.cost.seconds as f32,
            speed_up: speed_up.wall as f32,
        })?;
        files.summary.flush()?;
        Ok(format!("{cells} | {} | {}", best.cells(), speed_up.cells()))
    });
    summarise(&speed_ups);
    if !accuracies.is_empty() {
        print_headings(&format!("posterior | {}", accuracy::HEADINGS));
        println!("{}", accuracies.join("\n"));
    }
    outcome
}

fn cost_cells(cost: Option<&Cost>) -> String {
    let Some(Cost { label, error, gradients, seconds, cpu_seconds }) = cost else { return " | | | |".into() };
    format!("{label} | {error:.4} | {gradients:.0} | {seconds:.3} | {cpu_seconds:.3}")
}

fn summarise(speed_ups: &[SpeedUp]) {
    let Some(worst) = speed_ups.iter().min_by(|a, b| a.wall.total_cmp(&b.wall)) else { return };
    let wall = speed_ups.iter().map(|one| one.wall).geometric_mean();
    let cpu = speed_ups.iter().map(|one| one.cpu).geometric_mean();
    println!(
        "\nGeometric mean: **{wall:.3}×**, and {cpu:.3}× in CPU time. Worst: {:.3}×, {}.",
        worst.wall, worst.name
    );
    let answered = Vec::from_iter(speed_ups.iter().filter(|one| !one.is_lost).map(|one| one.wall));
    println!("Answered for every seed: {} of {}.", answered.len(), speed_ups.len());
    if answered.len() < speed_ups.len() {
        println!("The rest are lost, and each is charged the time limit on top of nuts-rs's time.");
        if !answered.is_empty() {
            println!("Without them the geometric mean is {:.3}×.", answered.geometric_mean());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_answer_is_a_loss_however_slow_the_peer() {
        let cost = |seconds| Cost {
            seconds,
            cpu_seconds: seconds,
            gradients: 1.0,
            error: 0.01,
            label: String::new(),
        };
        assert_eq!(SpeedUp::new("", Some(&cost(2.0)), &cost(1000.0), 10.0).wall, 500.0);
        let lost = SpeedUp::new("", None, &cost(1000.0), 10.0);
        assert!(lost.wall < 1.0 && lost.cpu < 1.0);
    }
}
