//! Efficiency on many cores, by replaying measured block costs in the real order.

use clap::Parser;
use rayon::prelude::*;
use ububu::mlmc::Scheduler;
use ububu::{ModelError, Settings, Target};
use ububu_benches::corpus::textbook_model;
use ububu_benches::problems::LOGISTIC;
use ububu_benches::replay::{Costs, makespan};
use ububu_models::examples::LogGamma;
use ububu_tests::catalogue::case;
use ububu_tests::generated::Recipe;
use ububu_tests::statistics::mean_and_error;

/// Simulates a long job on many cores.
#[derive(Parser)]
struct Options {
    /// Run only the models whose names contain one of these.
    filters: Vec<String>,
    /// The cores to simulate.
    #[arg(long, default_value_t = 64, value_parser = clap::value_parser!(u16).range(1..))]
    cores: u16,
    /// About how long the job takes on them.
    #[arg(long, default_value_t = 60, value_parser = clap::value_parser!(u16).range(1..))]
    seconds: u16,
    /// Replays of each job. The deepest levels differ between them.
    #[arg(long, default_value_t = 8, value_parser = clap::value_parser!(u64).range(2..))]
    seeds: u64,
    /// The chains in a block of level 0, in place of the tuner's choice.
    #[arg(long)]
    block_width: Option<usize>,
    /// `cargo bench` passes this.
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> Result<(), ModelError> {
    let options = Options::parse();
    println!("{} cores.\n", options.cores);
    println!(
        "| model | block, ms | folding, µs | seconds | efficiency | worst seed | lost to tuning | to stage ends | \
         to folding | to the window |\n|{}",
        "---|".repeat(10)
    );
    let models: [(&str, Option<Box<dyn Target>>); 5] = [
        ("logistic, 100,000 × 31", Some(Box::new(Recipe { rows: 100_000, ..LOGISTIC }.model()))),
        ("logistic, 2,000 × 31", Some(Box::new(LOGISTIC.model()))),
        ("log-gamma, d = 10", Some(Box::new(LogGamma::new(10, 3.0)?))),
        ("Hsb82, with correlated slopes", textbook_model("Hsb82").map(|model| Box::new(model) as _)),
        ("eight schools", (case("eight_schools").build)().map(|problem| problem.target)),
    ];
    for (name, target) in models {
        if let Some(target) = target
            && ububu_benches::is_chosen(name, &options.filters)
        {
            println!("| {name} | {} |", replay(&*target, &options)?);
        }
    }
    Ok(())
}

/// The cells of one row.
fn replay(target: &dyn Target, options: &Options) -> Result<String, ModelError> {
    let (cores, core_seconds) = (options.cores.into(), f64::from(options.cores) * f64::from(options.seconds));
    let settings = Settings { block_width: options.block_width, ..Settings::default() };
    let costs = Costs::measure(target, &settings, core_seconds)?;
    let window = Scheduler::new(Some(1), &())?.window(cores);
    // The job's time with perfect sharing, and then with each cause of loss added in turn.
    let times = |seed| {
        let stages = costs.stages(core_seconds, seed)?;
        let shared = stages.iter().flatten().sum::<f64>() / cores as f64;
        let with = |window, folding| {
            costs.tuning + stages.iter().map(|blocks| makespan(blocks, cores, window, folding)).sum::<f64>()
        };
        Ok([
            costs.tuning / cores as f64 + shared,
            costs.tuning + shared,
            with(usize::MAX, 0.0),
            with(usize::MAX, costs.folding),
            with(window, costs.folding),
        ])
    };
    let runs = (1..=options.seeds).into_par_iter().map(times).collect::<Result<Vec<_>, ModelError>>()?;
    let mean = |step: usize| mean_and_error(&Vec::from_iter(runs.iter().map(|run| run[step]))).0;
    let worst = runs.iter().map(|run| run[0] / run[4]).fold(1.0, f64::min);
    let losses = [1, 2, 3, 4].map(|step| format!("{:.1}%", 100.0 * (mean(step) - mean(step - 1)) / mean(4)));
    Ok(format!(
        "{:.1} | {:.0} | {:.0} | **{:.0}%** | {:.0}% | {}",
        1e3 * costs.block(0, costs.block_width(0), 0),
        1e6 * costs.folding,
        mean(4),
        100.0 * mean(0) / mean(4),
        100.0 * worst,
        losses.join(" | ")
    ))
}
