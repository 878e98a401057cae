//! ububu and nuts-rs side by side: the time to precision 0.01, with all tuning and warm-up counted.

use std::process::ExitCode;

use clap::Parser;
use ububu::Target;
use ububu_benches::compare::{Metric, PRECISION, time_nuts, time_ububu};
use ububu_benches::problems::problems;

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
    println!(
        "| problem | d | seeds | method | error | gradients | ms | nuts-rs metric | gradients | ms | other metric, ms | speed-up |"
    );
    println!("|{}", "---|".repeat(12));
    let mut failed = false;
    for problem in problems() {
        let (name, seeds) = (problem.name, options.seeds.unwrap_or(problem.seeds));
        if !options.filters.is_empty() && !options.filters.iter().any(|part| name.contains(part)) {
            continue;
        }
        let Some(target) = problem.target() else { continue };
        let cells = compare(&*target, seeds, options.alone).inspect_err(|_| failed = true);
        println!("| {name} | {} | {seeds} | {} |", target.dim(), cells.unwrap_or_else(|cause| cause));
    }
    ExitCode::from(u8::from(failed))
}

fn compare(target: &dyn Target, seeds: u64, alone: bool) -> Result<String, String> {
    let ours = time_ububu(target, seeds)?;
    let cells =
        format!("{} | {:.4} | {:.0} | {:.1}", ours.label, ours.error, ours.gradients, 1e3 * ours.seconds);
    if alone {
        return Ok(cells);
    }
    let peer = |metric| time_nuts(target, metric, seeds);
    let mut peers = [peer(Metric::Diagonal)?, peer(Metric::LowRank)?];
    peers.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
    let [best, other] = peers;
    Ok(format!(
        "{cells} | {} | {:.0} | {:.1} | {:.1} | **{:.1}×**",
        best.label,
        best.gradients,
        1e3 * best.seconds,
        1e3 * other.seconds,
        best.seconds / ours.seconds
    ))
}
