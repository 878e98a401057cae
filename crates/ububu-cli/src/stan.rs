//! The arguments of `ububu stan`.

use std::path::PathBuf;

use clap::Args;
use ububu_job::Stan;

pub const HELP: &str = "Example:\n  ububu stan model.stan --data data.json --only beta,sigma\n\n\
    CMDSTAN names the CmdStan to compile with. The default is the conda environment's, or the newest in ~/.cmdstan.\n\
    Compiled models are kept in UBUBU_CACHE, by default ~/.cache/ububu.";

#[derive(Args)]
pub struct Arguments {
    /// The Stan file, or a library that BridgeStan built with STAN_THREADS=true
    program: PathBuf,
    /// The data, in Stan's JSON format; `-` is standard input
    #[arg(long, value_name = "FILE")]
    data: Option<PathBuf>,
    /// Initial values for some or all of the parameters, in the same format, on their constrained scale
    #[arg(long, value_name = "FILE")]
    init: Option<PathBuf>,
    /// Estimate the generated quantities too
    #[arg(long)]
    generated: bool,
}

impl From<Arguments> for Stan {
    fn from(Arguments { program, data, init, generated }: Arguments) -> Self {
        Self { program, data, data_json: None, init, init_json: None, generated, only: Vec::new() }
    }
}
