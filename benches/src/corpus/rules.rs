//! The options that both sides of a race follow.

use clap::{Args, ValueEnum};

/// Where the measurements of nuts-rs come from.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum PeerSource {
    /// Measure it, and store the result in NAME.nuts.json.
    Measure,
    /// Reuse NAME.nuts.json if it is of the same program and data, and otherwise measure it.
    Stored,
    /// Time ububu alone.
    Skip,
}

/// What each side must reach, and what it may spend.
#[derive(Args)]
pub struct Rules {
    /// The standard error to reach in every mean and sd, in posterior sds.
    #[arg(long, default_value_t = 0.01, value_parser = positive)]
    pub precision: f64,
    /// The number of runs of ububu on each posterior.
    #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u64).range(1..))]
    pub seeds: u64,
    /// The seconds after which a run of ububu, or a chain of nuts-rs, is stopped.
    #[arg(long, default_value_t = 60.0, value_parser = positive)]
    pub time_limit: f64,
    /// About how many CPU seconds nuts-rs gets on each posterior, to be measured or to make a reference.
    #[arg(long, default_value_t = 30.0, value_parser = positive)]
    pub nuts_seconds: f64,
    /// Where the measurements of nuts-rs come from.
    #[arg(long, value_enum, default_value_t = PeerSource::Measure)]
    pub peer: PeerSource,
    /// Also run ububu on the posteriors named in the folder's set-aside.txt, and report them apart.
    #[arg(long)]
    pub set_aside: bool,
}

fn positive(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|&value: &f64| value > 0.0 && value.is_finite()).ok_or("it must be above zero")
}

impl Rules {
    pub(super) fn print(&self) {
        let (precision, limit, threads) = (self.precision, self.time_limit, rayon::current_num_threads());
        println!("Precision {precision}, {threads} threads, at most {limit} s a run.");
    }
}
