//! The Rust half of the race: times ububu and nuts-rs, and describes each posterior for the peers in `peers/`.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::time::Instant;

use ndarray::{Array1, Array2};
use serde_json::{Value, json};
use ububu::base::Stream;
use ububu::base::linalg::{cholesky, product};
use ububu::{ModelError, Target};
use ububu_models::Family::{Bernoulli, Poisson};
use ububu_models::{Regression, Table};
use ububu_tests::generated::Recipe;

use crate::compare::{LEAST_FOR_SPREAD, Peer, Run, cost_of, error_of, run_ububu};
use crate::problems::{LOGISTIC, Problem, problems};
use crate::timing::gradient_seconds;

const PRECISIONS: [f64; 3] = [0.03, 0.01, 0.001];
/// The problems whose data are drawn afresh for each race.
const FRESH: [&str; 5] = ["logistic-500", "poisson", "binomial", "poisson-100k", "logistic-1m"];

/// A problem in the race.
pub struct Entry {
    /// The posterior.
    pub problem: Problem,
    /// If the peers cannot be run in full, the smaller problem whose counts of gradients stand in for theirs.
    pub twin: Option<&'static str>,
}

/// Every entry, in the order of the table.
pub fn entries() -> Vec<Entry> {
    let entry =
        |name, recipe, twin| Entry { problem: Problem { name, seeds: 40, recipe: Some(recipe) }, twin };
    let mut entries = Vec::from_iter(problems().into_iter().map(|problem| Entry { problem, twin: None }));
    entries.insert(1, entry("logistic-500", Recipe::new(Bernoulli, 500, 10), None));
    let large = [
        entry("poisson-100k", Recipe::new(Poisson, 100_000, 20), Some("poisson")),
        entry("logistic-1m", Recipe { rows: 1_000_000, ..LOGISTIC }, Some("logistic")),
    ];
    let place = entries.iter().take_while(|entry| !entry.problem.name.starts_with("grouped")).count();
    entries.splice(place..place, large);
    entries
}

impl Entry {
    /// Times both samplers, and gives all that the peers need. A regression's columns go to a file in
    /// `folder`. `None` if the data are absent.
    pub fn run(&self, fresh_seed: u64, effort: f64, folder: &Path) -> Result<Option<Value>, ModelError> {
        let name = self.problem.name;
        let is_fresh = FRESH.contains(&name);
        let (target, model): (Box<dyn Target>, _) =
            match self.problem.data(if is_fresh { fresh_seed } else { 1 }) {
                Some((table, specification)) => {
                    let regression = Regression::new(&table, &specification)?;
                    let model = json!({
                        "specification": specification,
                        "link": regression.link(),
                        "priors": regression.priors(),
                        "rows": table.rows(),
                        "columns": write_columns(&table, &folder.join(format!("{name}.f64")))?,
                    });
                    (Box::new(regression), model)
                }
                None => {
                    let Some(target) = self.problem.target() else { return Ok(None) };
                    (target, json!(ububu_tests::data::json::<Value>(&format!("posteriors/{name}.data.json"))))
                }
            };
        let target = &*target;

        let (mut ours, mut finest) = (Vec::new(), Vec::new());
        for precision in PRECISIONS {
            finest = self.repeat(target, precision, effort)?;
            let has_spread = finest.len() >= LEAST_FOR_SPREAD;
            let cost = cost_of(&finest, precision, error_of(&finest));
            ours.push(json!({ "cost": cost, "seeds": finest.len(), "has_spread": has_spread }));
        }
        let chains = (self.problem.seeds as f64 * effort) as u64;
        let nuts = self.twin.is_none().then(|| Peer::time(target, chains)).transpose()?;
        Ok(Some(json!({
            "name": name,
            "is_fresh": is_fresh,
            "twin": self.twin,
            "model": model,
            "probes": probes(target)?,
            "reference": finest[0].estimates.quantities,
            "precisions": PRECISIONS,
            "ububu": ours,
            "nuts": nuts.map(|nuts| PRECISIONS.map(|precision| nuts.costs(precision))),
            "seconds_per_gradient": gradient_seconds(target, 1, true, 10),
        })))
    }

    /// Runs the problem's seeds, or as many as start within ten seconds times the `effort`.
    fn repeat(&self, target: &dyn Target, precision: f64, effort: f64) -> Result<Vec<Run>, String> {
        let (clock, mut runs) = (Instant::now(), Vec::new());
        for seed in 1..=(self.problem.seeds as f64 * effort).ceil() as u64 {
            runs.push(run_ububu(target, precision, seed)?);
            if clock.elapsed().as_secs_f64() > 10.0 * effort {
                break;
            }
        }
        Ok(runs)
    }
}

/// Writes the numeric columns end to end as little-endian floats, and gives their names.
fn write_columns(table: &Table, path: &Path) -> std::io::Result<Vec<String>> {
    let (mut file, mut names) = (BufWriter::new(File::create(path)?), Vec::new());
    for name in table.names() {
        if let Some(values) = table.column(name).and_then(|column| column.as_numbers()) {
            values.iter().try_for_each(|value| file.write_all(&value.to_le_bytes()))?;
            names.push(name.clone());
        }
    }
    file.flush().and(Ok(names))
}

/// The reported parameters at a few points, and the log density of those parameters up to a constant. Unlike the
/// density of the coordinates, that is the same for every way to write the model.
fn probes(target: &dyn Target) -> Result<Vec<Value>, ModelError> {
    const STEP: f64 = 1e-5;
    let (dim, mut stream) = (target.dim(), Stream::from_seed(1));
    let quantities = target.quantities().ok_or("the target reports no parameters")?;
    let report = |point: &[f64], coordinate: usize, shift: f64| {
        let (mut point, mut values) = (point.to_vec(), vec![0.0; dim]);
        point[coordinate] += shift;
        quantities.evaluate(&point, &mut values).map(|()| Array1::from(values))
    };
    let probe = |_| {
        let point = Vec::from_iter(target.initial_point().iter().map(|x| x + 0.2 * stream.normal()));
        let mut jacobian = Array2::zeros((dim, dim));
        for (j, mut column) in jacobian.columns_mut().into_iter().enumerate() {
            column.assign(&((report(&point, j, STEP)? - report(&point, j, -STEP)?) / (2.0 * STEP)));
        }
        let root = cholesky(&product(&jacobian, &jacobian.t())).ok_or("the Jacobian is singular")?;
        let log_density = target.log_density(&point, &mut vec![0.0; dim])? - root.diag().mapv(f64::ln).sum();
        Ok(json!({ "parameters": report(&point, 0, 0.0)?.to_vec(), "log_density": log_density }))
    };
    (0..4).map(probe).collect()
}
