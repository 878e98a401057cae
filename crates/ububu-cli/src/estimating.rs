//! The options of every estimating command.

use std::path::PathBuf;

use clap::Args;
use ububu::{Method, Shard};
use ububu_job::Options;

use crate::arguments::one_of;

// They are global so that they may follow an example's name.
#[derive(Args)]
#[command(next_help_heading = "Estimation")]
pub struct Estimating {
    /// Aim for every standard error to be at most E posterior sds [default: 0.01]
    #[arg(long, global = true, value_name = "E", allow_negative_numbers = true)]
    precision: Option<f64>,
    /// Run a fixed number of replicas instead
    #[arg(long, global = true, value_name = "N", allow_negative_numbers = true)]
    replicas: Option<u64>,
    /// Run for about this long instead, such as 90s, 10m or '1h 30m'
    #[arg(long, global = true, value_name = "DURATION")]
    time: Option<String>,
    /// The estimator
    #[arg(long, global = true, default_value_t, value_parser = one_of::<Method>(Method::ALL.iter().map(|method| method.name())))]
    method: Method,
    /// A further quantity, such as 'odds = exp(age)' or 'helps = treatment < 0'; repeatable
    #[arg(long = "estimate", global = true, value_name = "DEFINITION")]
    estimates: Vec<String>,
    /// Estimate only these quantities, arrays or Stan variables, such as 'beta,sd(g),M[2,1]'; repeatable
    #[arg(long, global = true, value_name = "NAMES")]
    only: Vec<String>,
    /// The confidence of the Monte Carlo intervals [default: 0.95]
    #[arg(long, global = true, value_name = "C", allow_negative_numbers = true)]
    confidence: Option<f64>,
    /// The mass of the posterior intervals [default: 0.95]
    #[arg(long, global = true, value_name = "P", allow_negative_numbers = true)]
    interval: Option<f64>,
    /// The seed [default: drawn, and printed]
    #[arg(long, global = true, value_name = "S", allow_negative_numbers = true)]
    seed: Option<u64>,
    /// The number of threads, which changes no result except under --time [default: every core]
    #[arg(long, global = true, value_name = "T", allow_negative_numbers = true)]
    threads: Option<usize>,
    /// Write posterior draws in CmdStan's CSV format: four files if the path has {chain}, else one
    #[arg(long, global = true, value_name = "FILE", help_heading = DRAWS)]
    draws: Option<PathBuf>,
    /// The number of draws, over all chains and shards [default: 4000]
    #[arg(long, global = true, value_name = "N", allow_negative_numbers = true, help_heading = DRAWS)]
    draw_count: Option<usize>,
    /// Add to a regression's draws each row's log likelihood and a predictive draw, as log_lik and y_rep
    #[arg(long, global = true, help_heading = DRAWS)]
    pointwise: bool,
    /// Estimate the log marginal likelihood, with its Monte Carlo error
    #[arg(long, global = true, help_heading = DRAWS)]
    evidence: bool,
    /// Save the run here as it goes, and on TERM, INT or USR1; the same command resumes from it
    #[arg(long, global = true, value_name = "FILE", help_heading = BATCH)]
    checkpoint: Option<PathBuf>,
    /// The time between checkpoints [default: a second, or more if they are slow to write]
    #[arg(long, global = true, value_name = "DURATION", help_heading = BATCH)]
    checkpoint_every: Option<String>,
    /// Run one of N parts, I from 0, for `merge`; it needs --seed, and {shard} in a path becomes I
    #[arg(long, global = true, value_name = "I/N", help_heading = BATCH)]
    shard: Option<Shard>,
    /// Save what tuning decided
    #[arg(long, global = true, value_name = "FILE", help_heading = BATCH)]
    save_plan: Option<PathBuf>,
    /// Run a saved plan, with no tuning
    #[arg(long, global = true, value_name = "FILE", help_heading = BATCH)]
    use_plan: Option<PathBuf>,
}

const DRAWS: &str = "Draws and evidence";
const BATCH: &str = "Batch work";

impl From<Estimating> for Options {
    fn from(given: Estimating) -> Self {
        Self {
            precision: given.precision,
            replicas: given.replicas,
            time: given.time,
            method: given.method,
            estimates: given.estimates,
            confidence: given.confidence,
            interval: given.interval,
            seed: given.seed,
            threads: given.threads,
            checkpoint: given.checkpoint,
            checkpoint_every: given.checkpoint_every,
            shard: given.shard,
            save_plan: given.save_plan,
            use_plan: given.use_plan,
            only: given.only,
            draws: given.draws,
            keep_draws: false,
            draw_count: given.draw_count,
            pointwise: given.pointwise,
            evidence: given.evidence,
        }
    }
}
