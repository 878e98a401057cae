//! Prints the table of the families, and exits with 1 if a criterion fails.

use std::process::ExitCode;
use std::time::Duration;

use clap::{Parser, ValueEnum};
use ububu_tests::families::{Ending, Experiment, Family, Score, Verdict};

/// Default runs on targets drawn afresh from a seed. RAYON_NUM_THREADS sets how many run at once.
#[derive(Parser)]
struct Options {
    /// The families to run. The default is all of them.
    families: Vec<Family>,
    /// Draws from each family.
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u32).range(1..))]
    draws: u32,
    /// Fixes the targets and their runs. By default one is drawn, and printed.
    #[arg(long)]
    seed: Option<u64>,
    /// The precision to ask for.
    #[arg(long, default_value_t = 0.03)]
    precision: f64,
    /// The most dimensions or groups. It changes the draws.
    #[arg(long, value_name = "N")]
    largest: Option<usize>,
    /// Run only the draw with this index, and show it in full.
    #[arg(long, value_name = "I", requires = "seed")]
    only: Option<usize>,
    /// The seconds after which a run is interrupted and its family fails.
    #[arg(long, default_value_t = 300)]
    patience: u64,
    /// Print a line for each draw as it ends, on standard error.
    #[arg(long)]
    verbose: bool,
}

fn main() -> ExitCode {
    let options = Options::parse();
    let families = if options.families.is_empty() { Family::value_variants() } else { &options.families };
    let seed = options.seed.unwrap_or_else(|| rand::random::<u32>().into());
    let draws = options.draws as usize;
    let experiments = families.iter().map(|&family| Experiment {
        family,
        seed,
        precision: options.precision,
        largest: options.largest.unwrap_or(usize::MAX),
        patience: Duration::from_secs(options.patience),
    });
    println!("seed {seed}, precision {}\n", options.precision);

    let mut failed = false;
    if let Some(index) = options.only {
        for experiment in experiments {
            let score = experiment.fit(index).score();
            show_in_full(experiment.family, index, &score, draws);
            failed |= is_notable(&score, draws);
        }
        return ExitCode::from(u8::from(failed));
    }

    println!("{}", Verdict::HEADER);
    let mut notes = Vec::new();
    for experiment in experiments {
        let name = experiment.family.name();
        let scores = experiment.map(draws, |index, fit| {
            let score = fit.score();
            if options.verbose {
                eprintln!("{name} {index}: {score}");
            }
            score
        });
        let verdict = Verdict::new(experiment.family, &scores);
        println!("{verdict}");
        failed |= !verdict.failures.is_empty();
        for (index, score) in scores.iter().enumerate().filter(|(_, score)| is_notable(score, draws)) {
            let mark = if score.is_wrong(draws) { "WRONG " } else { "" };
            notes.push(format!("{mark}{name} {index}: {}", score.with_cause()));
        }
    }
    if !notes.is_empty() {
        println!("\nDraws with no answer or a wrong one:\n\n{}", notes.join("\n"));
    }
    ExitCode::from(u8::from(failed))
}

fn is_notable(score: &Score, draws: usize) -> bool {
    score.ending != Ending::Answered || score.is_wrong(draws)
}

fn show_in_full(family: Family, index: usize, score: &Score, draws: usize) {
    println!("{} {index}: {score}", family.name());
    score.messages.iter().for_each(|message| println!("    {message}"));
    println!("    {}", score.diagnostics);
    if !score.worst.is_empty() {
        println!("  the worst errors, of which chance allows {:.1} in {draws} draws:", score.limit(draws));
        score.worst.iter().for_each(|comparison| println!("    {comparison}"));
    }
}
