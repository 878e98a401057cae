//! ububu and nuts-rs side by side on compiled Stan programs.

use std::path::Path;
use std::process::ExitCode;

use clap::Parser;
use ububu::{ModelError, Target};
use ububu_benches::compare::{HEADINGS, Peer, time_ububu};
use ububu_stan::{Data, Posterior, Program, Selection};
use ububu_tests::data;

const PRECISIONS: [f64; 2] = [0.01, 0.003];

/// Each posterior, with its runs of ububu at each precision and its chains of nuts-rs. Slow ones get fewer.
const POSTERIORS: [(&str, [u64; 2], u64); 7] = [
    ("kidiq", [40, 40], 40),
    ("kilpisjarvi", [40, 40], 40),
    ("sblrc", [40, 40], 40),
    ("ark", [40, 40], 40),
    ("eight_schools", [20, 8], 40),
    ("garch", [12, 4], 24),
    ("gp_pois_regr", [2, 2], 8),
];

/// Times ububu and nuts-rs on the same cores and the same compiled library. Compiling is outside both times.
#[derive(Parser)]
struct Options {
    /// Run only the posteriors whose names contain one of these.
    filters: Vec<String>,
    /// Independent runs of each side, whose spread gives its error. Each posterior has its own default.
    #[arg(long, value_parser = clap::value_parser!(u64).range(2..))]
    seeds: Option<u64>,
    /// `cargo bench` passes this.
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> ExitCode {
    let Options { filters, seeds, .. } = Options::parse();
    println!("{} cores.\n\n| posterior | d | precision | seeds | {HEADINGS} |", rayon::current_num_threads());
    println!("|{}", "---|".repeat(13));
    let mut failed = false;
    for (name, runs, chains) in POSTERIORS {
        if (filters.is_empty() || filters.iter().any(|part| name.contains(part)))
            && let Err(cause) = compare(name, runs.map(|runs| seeds.unwrap_or(runs)), seeds.unwrap_or(chains))
        {
            println!("| {name} | {cause} |");
            failed = true;
        }
    }
    ExitCode::from(u8::from(failed))
}

fn compare(name: &str, runs: [u64; 2], chains: u64) -> Result<(), ModelError> {
    let Some(data) = data::path(&format!("posteriors/{name}.data.json")) else { return Ok(()) };
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../tests/stan/{name}.stan"));
    let target =
        Posterior::new(&Program::open(&source, &|| false)?, &Data::open(&data)?, &Selection::default())?;
    let peer = Peer::time(&target, chains)?;
    for (precision, runs) in PRECISIONS.into_iter().zip(runs) {
        let cells = peer.cells(&time_ububu(&target, precision, runs)?, precision);
        println!("| {name} | {} | {precision} | {runs}, {chains} | {cells} |", target.dim());
    }
    Ok(())
}
