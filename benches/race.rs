//! The first half of `just race`. The second is `peers/race.py`, which reads what this writes.

use std::path::PathBuf;

use clap::Parser;
use serde_json::json;
use ububu::ModelError;
use ububu_benches::race::{Entry, entries};

/// Times ububu and nuts-rs at three precisions, and describes each posterior for the other peers.
#[derive(Parser)]
struct Options {
    /// Run only the problems whose names contain one of these.
    filters: Vec<String>,
    /// The seed of the data that are drawn afresh. By default one is drawn.
    #[arg(long)]
    seed: Option<u64>,
    /// Multiplies the seeds, chains and draws that every sampler gets.
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    effort: u32,
    /// Where the results go. `just race` expects the default.
    #[arg(long, hide = true, default_value = concat!(env!("CARGO_MANIFEST_DIR"), "/../target/race"))]
    folder: PathBuf,
    /// `cargo bench` passes this.
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> Result<(), ModelError> {
    let Options { filters, seed, effort, folder, .. } = Options::parse();
    let seed = seed.unwrap_or_else(|| rand::random::<u32>().into());
    eprintln!("Fresh data come from --seed {seed}.");
    let is_named = |entry: &Entry| ububu_benches::is_chosen(entry.problem.name, &filters);
    let mut entries = entries();
    let twins = Vec::from_iter(entries.iter().filter(|entry| is_named(entry)).filter_map(|entry| entry.twin));
    entries.retain(|entry| is_named(entry) || twins.contains(&entry.problem.name));
    if entries.is_empty() {
        return Err(format!("no problem's name contains {}", filters.join(" or ")).into());
    }

    std::fs::create_dir_all(&folder)?;
    let (mut problems, mut failures) = (Vec::new(), Vec::new());
    for entry in entries {
        eprintln!("ububu and nuts-rs: {}", entry.problem.name);
        match entry.run(seed, effort.into(), &folder) {
            Ok(problem) => problems.extend(problem),
            Err(cause) => failures.push(format!("{}: {cause}", entry.problem.name)),
        }
    }
    let cores = rayon::current_num_threads();
    let race =
        json!({ "seed": seed, "effort": effort, "cores": cores, "problems": problems, "failures": failures });
    Ok(std::fs::write(folder.join("rust.json"), race.to_string())?)
}
