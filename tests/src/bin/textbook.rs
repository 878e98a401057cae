//! Prints the table of the textbook mixed models, and exits with 1 if a seed is refused, disagrees or is dear.

use std::process::ExitCode;

use clap::Parser;
use clap::builder::PossibleValuesParser;
use ububu_tests::textbook::{EXAMPLES, LARGER, Seeds};

/// Default runs of the textbook mixed models, over many seeds. RAYON_NUM_THREADS sets how many run at once.
#[derive(Parser)]
struct Options {
    /// The models to run. The default is the first five.
    #[arg(value_parser = PossibleValuesParser::new(EXAMPLES.iter().chain(&LARGER).map(|example| example.name)))]
    names: Vec<String>,
    /// Runs of each model.
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u32).range(2..))]
    seeds: u32,
    /// The seed of the first run.
    #[arg(long, default_value_t = 1)]
    first_seed: u32,
}

fn main() -> ExitCode {
    let Options { names, seeds, first_seed } = Options::parse();
    println!("| model | {} |\n|{}", Seeds::HEADER, "---|".repeat(Seeds::HEADER.split('|').count() + 1));
    let mut misses = Vec::new();
    let mut examples = EXAMPLES.to_vec();
    if !names.is_empty() {
        examples.extend(LARGER);
        examples.retain(|example| names.iter().any(|name| name == example.name));
    }
    for example in examples {
        let Some(model) = example.model() else { return ExitCode::from(2) };
        let seeds = Seeds::run(&model, first_seed.into(), seeds.into());
        println!("| {} | {seeds} |", example.name);
        misses.extend(seeds.misses().into_iter().map(|miss| format!("{}, {miss}", example.name)));
    }
    if !misses.is_empty() {
        println!("\n{}", misses.join("\n"));
    }
    ExitCode::from(u8::from(!misses.is_empty()))
}
