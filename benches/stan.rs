//! ububu and nuts-rs side by side on compiled Stan programs.

use std::path::Path;
use std::process::ExitCode;

use clap::Parser;
use ububu::{ModelError, Target};
use ububu_benches::compare::{HEADINGS, Peer, time_ububu};
use ububu_stan::{Data, Posterior, Program, Selection};
use ububu_tests::data;

const PRECISIONS: [f64; 3] = [0.01, 0.003, 0.001];

/// Each posterior, with its runs of ububu at the first precisions, and its chains of nuts-rs with the diagonal metric and
/// the low-rank one. Slow posteriors get fewer, and so does a metric that is far behind the other.
const POSTERIORS: [(&str, &[u64], [u64; 2]); 7] = [
    ("kidiq", &[40, 40, 40], [4, 100]),
    ("kilpisjarvi", &[40, 40, 40], [2, 100]),
    ("sblrc", &[40, 40, 40], [10, 100]),
    ("ark", &[40, 40, 40], [6, 100]),
    ("eight_schools", &[240, 40], [400, 80]),
    ("garch", &[24, 8], [60, 20]),
    ("gp_pois_regr", &[4, 2], [16, 16]),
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
        if ububu_benches::is_chosen(name, &filters)
            && let Err(cause) = compare(
                name,
                runs.iter().map(|&runs| seeds.unwrap_or(runs)),
                chains.map(|chains| seeds.unwrap_or(chains)),
            )
        {
            println!("| {name} | {cause} |");
            failed = true;
        }
    }
    ExitCode::from(u8::from(failed))
}

fn compare(name: &str, runs: impl Iterator<Item = u64>, chains: [u64; 2]) -> Result<(), ModelError> {
    let Some(data) = data::path(&format!("posteriors/{name}.data.json")) else { return Ok(()) };
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../tests/stan/{name}.stan"));
    let target =
        Posterior::new(&Program::open(&source, &|| false)?, &Data::open(&data)?, &Selection::default())?;
    let peer = Peer::time(&target, chains)?;
    for (precision, runs) in PRECISIONS.into_iter().zip(runs) {
        let ours = time_ububu(&target, precision, runs)?;
        println!("| {name} | {} | {precision} | {runs} | {} |", target.dim(), peer.cells(&ours, precision));
    }
    Ok(())
}
