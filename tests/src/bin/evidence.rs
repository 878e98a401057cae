//! Prints the coverage of the evidence's interval, and exits with 1 if it is too low for chance.

use std::process::ExitCode;

use clap::Parser;
use statrs::statistics::Statistics;
use ububu_tests::evidence::cases;
use ububu_tests::statistics::too_many;

/// Default runs of the evidence on targets where it is known. RAYON_NUM_THREADS sets how many run at once.
#[derive(Parser)]
struct Options {
    /// Runs of each target.
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u32).range(2..))]
    seeds: u32,
    /// The seed of the first run.
    #[arg(long, default_value_t = 1000)]
    first_seed: u32,
}

fn main() -> ExitCode {
    let Options { seeds, first_seed } = Options::parse();
    println!(
        "| target | answered | covered | mean error | rms error | rms standard error |\n|{}",
        "---|".repeat(6)
    );
    let (cases, mut has_failed) = (cases(), false);
    for case in &cases {
        let seeds = u64::from(first_seed)..u64::from(first_seed) + u64::from(seeds);
        let runs = Vec::from_iter(case.errors(seeds).into_iter().flatten());
        let missed = runs.iter().filter(|(error, se)| error.abs() > 1.96 * se).count();
        has_failed |= runs.is_empty() || too_many(missed, runs.len(), 0.05, cases.len());
        let errors = || runs.iter().map(|run| run.0);
        println!(
            "| {} | {} | {:.1}% | {:+.5} | {:.4} | {:.4} |",
            case.name,
            runs.len(),
            100.0 - 100.0 * missed as f64 / runs.len() as f64,
            errors().mean(),
            errors().quadratic_mean(),
            runs.iter().map(|run| run.1).quadratic_mean()
        );
    }
    ExitCode::from(u8::from(has_failed))
}
