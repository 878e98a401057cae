//! Prints the calibration table, and exits with 1 if a criterion fails by more than noise.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use ububu::Method;
use ububu_tests::calibration::{HOSTILE_HEADER, Run, STANDARD_HEADER, Trial, judge};
use ububu_tests::catalogue::{Promise, cases};

/// Seeded default runs of targets with known answers. RAYON_NUM_THREADS sets how many run at once.
#[derive(Parser)]
struct Options {
    /// Run only the targets whose names contain one of these.
    filters: Vec<String>,
    /// Runs for each target and precision.
    #[arg(long, default_value_t = 400, value_parser = clap::value_parser!(u32).range(2..))]
    runs: u32,
    /// The precisions to ask for.
    #[arg(long, value_delimiter = ',', default_value = "0.05,0.01")]
    precisions: Vec<f64>,
    /// The seed of the first run.
    #[arg(long, default_value_t = 1)]
    first_seed: u32,
    /// The method to ask for.
    #[arg(long, default_value = "auto")]
    method: Method,
    /// Run this many replicas, whatever their precision.
    #[arg(long)]
    replicas: Option<u64>,
    /// Merge each run from this many shards.
    #[arg(long)]
    shards: Option<u32>,
    /// The seconds after which a run is interrupted and its row fails.
    #[arg(long, default_value_t = 120)]
    patience: u64,
    /// Also write the rows to calibration.csv and hostile.csv in this folder.
    #[arg(long)]
    csv: Option<PathBuf>,
    /// Leave out the targets with these names.
    #[arg(long, value_delimiter = ',')]
    skip: Vec<String>,
    /// List the runs' messages and errors on standard error.
    #[arg(long)]
    messages: bool,
}

fn main() -> ExitCode {
    let options = Options::parse();
    let mut chosen = cases();
    chosen.retain(|case| {
        options.filters.is_empty() || options.filters.iter().any(|part| selects(part, case.name))
    });
    chosen.retain(|case| !options.skip.iter().any(|name| name == case.name));
    if chosen.is_empty() {
        let names: Vec<_> = cases().iter().map(|case| case.name).collect();
        eprintln!("no target matches {}; the targets are {}", options.filters.join(" or "), names.join(", "));
        return ExitCode::from(2);
    }
    let first = u64::from(options.first_seed);
    let (mut failed, mut shown) = (false, "");
    let mut tables = BTreeMap::<_, Vec<Vec<String>>>::new();
    for case in chosen {
        let Some(problem) = (case.build)() else { continue };
        let header = if case.promise == Promise::Hostile { HOSTILE_HEADER } else { STANDARD_HEADER };
        if std::mem::replace(&mut shown, header) != header {
            println!("\n| target | precision | {header} | verdict |");
            println!("|{}", "---|".repeat(header.split('|').count() + 3));
        }
        let truths = problem.truth();
        for &precision in &options.precisions {
            let (seeds, patience) =
                (first..first + u64::from(options.runs), Duration::from_secs(options.patience));
            let Options { method, replicas, shards, .. } = options;
            let runs = Trial { precision, method, replicas, shards, seeds, patience }.run(&*problem.target);
            let row = judge(case.promise, precision, &truths, &runs);
            let verdict = if row.failures.is_empty() {
                "ok".into()
            } else {
                format!("FAILED: {}", row.failures.join(", "))
            };
            let cells = [&[case.name.into(), precision.to_string()], &row.cells[..], &[verdict]].concat();
            println!("| {} |", cells.join(" | "));
            tables.entry(header).or_default().push(cells);
            failed |= !row.failures.is_empty();
            if options.messages {
                list_messages(&runs, first);
            }
        }
    }
    if let Some(folder) = &options.csv
        && let Err(error) = tables.iter().try_for_each(|(header, rows)| write_csv(folder, header, rows))
    {
        eprintln!("cannot write to {}: {error}", folder.display());
        return ExitCode::from(2);
    }
    ExitCode::from(u8::from(failed))
}

fn write_csv(folder: &Path, header: &str, rows: &[Vec<String>]) -> csv::Result<()> {
    let name = if header == HOSTILE_HEADER { "hostile.csv" } else { "calibration.csv" };
    let mut file = csv::Writer::from_path(folder.join(name))?;
    file.write_record(format!("target | precision | {header} | verdict").split(" | "))?;
    rows.iter().try_for_each(|row| file.write_record(row))?;
    Ok(file.flush()?)
}

/// A filter that is a whole name selects that target alone.
fn selects(filter: &str, name: &str) -> bool {
    if cases().iter().any(|case| case.name == filter) { name == filter } else { name.contains(filter) }
}

/// Shows one example of each kind of message, where messages of a kind differ only in their numbers.
fn list_messages(runs: &[Run], first_seed: u64) {
    let mut kinds = BTreeMap::new();
    for (seed, (result, _)) in (first_seed..).zip(runs) {
        for message in
            result.as_ref().map_or_else(|error| vec![error.to_string()], |run| run.messages.clone())
        {
            let kind: String = message.chars().filter(|letter| letter.is_alphabetic()).collect();
            kinds.entry(kind).or_insert((0, seed, message)).0 += 1;
        }
    }
    for (count, seed, message) in kinds.into_values() {
        eprintln!("    {count} runs, first with seed {seed}: {message}");
    }
}
