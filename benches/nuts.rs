//! ububu and nuts-rs side by side: the time to precision 0.01, with all tuning and warm-up counted.

use std::process::ExitCode;

use clap::Parser;
use ububu::Target;
use ububu_benches::compare::{HEADINGS, Peer, time_ububu};
use ububu_benches::problems::problems;

const PRECISION: f64 = 0.01;

/// Times ububu and nuts-rs to precision 0.01 on the same cores, with the same gradient code.
#[derive(Parser)]
struct Options {
    /// Run only the problems whose names contain one of these.
    filters: Vec<String>,
    /// Independent runs of each side, whose spread gives its error. Each problem has its own default.
    #[arg(long, value_parser = clap::value_parser!(u64).range(2..))]
    seeds: Option<u64>,
    /// Time ububu alone.
    #[arg(long)]
    alone: bool,
    /// `cargo bench` passes this.
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> ExitCode {
    let options = Options::parse();
    println!("Precision {PRECISION}, {} cores.\n", rayon::current_num_threads());
    println!("| problem | d | seeds | {HEADINGS} |");
    println!("|{}", "---|".repeat(12));
    let mut failed = false;
    for problem in problems() {
        let (name, seeds) = (problem.name, options.seeds.unwrap_or(problem.seeds));
        if !ububu_benches::is_chosen(name, &options.filters) {
            continue;
        }
        let Some(target) = problem.target() else { continue };
        let cells = compare(&*target, seeds, options.alone).inspect_err(|_| failed = true);
        println!("| {name} | {} | {seeds} | {} |", target.dim(), cells.unwrap_or_else(|cause| cause));
    }
    ExitCode::from(u8::from(failed))
}

fn compare(target: &dyn Target, seeds: u64, alone: bool) -> Result<String, String> {
    let ours = time_ububu(target, PRECISION, seeds)?;
    Ok(if alone { ours.cells() } else { Peer::time(target, seeds)?.cells(&ours, PRECISION) })
}
