//! The command line, and its translation into a job.

use std::path::PathBuf;
use std::str::FromStr;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, Subcommand};
use clap_complete::Shell;
use ububu::{Error, Method, Shard};
use ububu_job::{Example, Fit, Model, Options};
use ububu_models::examples::{DoubleWell, GinzburgLandau};
use ububu_models::{Decimal, Family, Link, Specification};

use crate::output::Outputs;
use crate::task::Task;

const MAIN_HELP: &str = "\
Example:
  ububu fit loans.csv --formula 'rate ~ age + (1 | region)' --html report.html

Exit codes: 0 success, 1 the run failed, 2 bad usage or input, 3 not trustworthy, 130 interrupted.";

const RUN_HELP: &str = r#"Example:
  ububu run job.toml --seed 1

where job.toml has settings for every job, and then each job's own:
  fit = "loans.csv"      # or stan = "model.stan", or example = "gaussian"
  json = "{job}.json"

  [[job]]
  name = "small"
  formula = "rate ~ age"

  [[job]]
  name = "large"
  formula = "rate ~ age + (1 | region)""#;

/// Posterior means with no burn-in bias and no step-size bias, and intervals for their Monte Carlo error.
#[derive(Parser)]
#[command(name = "ububu", version, after_help = MAIN_HELP)]
pub enum Command {
    /// Fit a Bayesian regression to a table
    #[command(allow_negative_numbers = true)]
    #[command(
        after_help = "Example:\n  ububu fit loans.csv --formula 'default ~ age + log(income) + region' --family bernoulli"
    )]
    Fit {
        #[command(flatten)]
        regression: Regression,
        #[command(flatten)]
        estimating: Estimating,
        #[command(flatten)]
        outputs: Outputs,
    },
    /// Estimate the posterior of a Stan program
    #[command(after_help = crate::stan::HELP)]
    Stan {
        #[command(flatten)]
        program: crate::stan::Arguments,
        #[command(flatten)]
        estimating: Estimating,
        #[command(flatten)]
        outputs: Outputs,
    },
    /// Estimate a built-in target
    #[command(after_help = "Example:\n  ububu example log-gamma --dim 10 --shape 3")]
    #[command(subcommand_value_name = "TARGET", subcommand_help_heading = "Targets")]
    Example {
        #[command(subcommand)]
        target: Target,
        #[command(flatten)]
        estimating: Estimating,
        #[command(flatten)]
        outputs: Outputs,
    },
    /// Run the jobs in a TOML file, whose keys are the other commands' options
    #[command(after_help = RUN_HELP)]
    Run {
        /// The job file. Options given here override those in it
        file: PathBuf,
        #[command(flatten)]
        estimating: Estimating,
        #[command(flatten)]
        outputs: Outputs,
    },
    /// Combine the results of a job's shards
    #[command(after_help = "Example:\n  ububu merge part-*.json --json all.json")]
    Merge {
        /// Each shard's result JSON, in any order
        #[arg(required = true)]
        parts: Vec<PathBuf>,
        #[command(flatten)]
        outputs: Outputs,
    },
    /// Show a stored result as a table, a web page or CSV
    #[command(after_help = "Example:\n  ububu report result.json --html report.html")]
    Report {
        /// The result JSON
        result: PathBuf,
        #[command(flatten)]
        outputs: Outputs,
    },
    /// Find the step size and the number of steps that the published bounds require
    #[command(allow_negative_numbers = true)]
    #[command(after_help = "Example:\n  ububu plan --dim 100 --m 1 --lipschitz 4 --epsilon 0.1")]
    Plan(crate::plan::Arguments),
    /// Print the script that completes commands and options in a shell
    #[command(after_help = "Example:\n  ububu completions bash > ububu.bash")]
    Completions {
        /// The shell
        shell: Shell,
    },
}

impl Command {
    /// The job of a subcommand that names a model.
    pub fn task(self) -> Option<Task> {
        Some(match self {
            Self::Fit { regression, estimating, outputs } => {
                Task::new(Model::Fit(regression.into()), estimating, outputs)
            }
            Self::Stan { program, estimating, outputs } => {
                Task::new(Model::Stan(program.into()), estimating, outputs)
            }
            Self::Example { target, estimating, outputs } => {
                Task::new(Model::Example(target.into()), estimating, outputs)
            }
            _ => return None,
        })
    }
}

/// A parser of one of these names, which `--help` lists.
fn one_of<T>(names: impl IntoIterator<Item = &'static str>) -> impl TypedValueParser<Value = T>
where
    T: FromStr<Err = Error> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(names).try_map(|name| name.parse())
}

#[derive(Args)]
pub struct Regression {
    /// The table, as delimited text with a header; `-` is standard input
    data: PathBuf,
    /// The model in R's notation, such as 'y ~ x + log(z) + (1 | g)'
    #[arg(long, allow_hyphen_values = true)]
    formula: String,
    /// The distribution of the response
    #[arg(long, default_value_t, value_parser = one_of::<Family>(Family::NAMES.to_vec()))]
    family: Family,
    /// The link, if not the family's usual one
    #[arg(long, value_parser = one_of::<Link>(Link::NAMES.to_vec()))]
    link: Option<Link>,
    /// Keep only the rows that meet a condition, such as 'earn > 0'
    #[arg(long = "where", value_name = "CONDITION", allow_hyphen_values = true)]
    filter: Option<String>,
    /// One prior, such as 'x ~ normal(0, 5)'; also student_t and exponential; repeatable
    #[arg(long = "prior", value_name = "PRIOR")]
    priors: Vec<String>,
    /// Put independent normal(0, SD) priors on the coefficients, in place of the scaled defaults
    #[arg(long, value_name = "SD")]
    prior_sd: Option<f64>,
    /// Estimate the expected response in each row of this table
    #[arg(long, value_name = "FILE")]
    predict: Option<PathBuf>,
    /// The decimal mark, for a table that leaves it in doubt
    #[arg(long, value_name = "MARK", value_parser = one_of::<Decimal>(["point", "comma"]))]
    decimal: Option<Decimal>,
}

impl From<Regression> for Fit {
    fn from(regression: Regression) -> Self {
        let Regression { data, formula, family, link, filter, priors, prior_sd, predict, decimal } =
            regression;
        Self {
            data,
            specification: Specification { formula, family, link, filter, priors, prior_sd },
            predict,
            decimal,
        }
    }
}

#[derive(Subcommand)]
pub enum Target {
    /// Independent normals, with precisions evenly spaced from 1 to kappa
    #[command(after_help = "Example:\n  ububu example gaussian --dim 100 --kappa 10")]
    Gaussian {
        /// The number of coordinates
        #[arg(long, default_value_t = 10, allow_negative_numbers = true)]
        dim: usize,
        /// The condition number
        #[arg(long, default_value_t = 4.0, allow_negative_numbers = true)]
        kappa: f64,
    },
    /// Logarithms of independent gamma variables, which are skewed
    #[command(after_help = "Example:\n  ububu example log-gamma --dim 10 --shape 3")]
    LogGamma {
        /// The number of coordinates
        #[arg(long, default_value_t = 10, allow_negative_numbers = true)]
        dim: usize,
        /// The gamma distribution's shape
        #[arg(long, default_value_t = 3.0, allow_negative_numbers = true)]
        shape: f64,
    },
    /// A quartic well whose modes fill the unit sphere
    #[command(after_help = "Example:\n  ububu example double-well --dim 30")]
    DoubleWell {
        /// The number of coordinates
        #[arg(long, default_value_t = DoubleWell::DEFAULT_DIM, allow_negative_numbers = true)]
        dim: usize,
    },
    /// A field on a periodic cubic lattice
    #[command(after_help = "Example:\n  ububu example ginzburg-landau --side 4")]
    GinzburgLandau {
        /// The number of sites along an edge
        #[arg(long, default_value_t = GinzburgLandau::DEFAULT_SIDE, allow_negative_numbers = true)]
        side: usize,
    },
    /// A logistic regression with 5 coefficients on 100 generated rows
    #[command(after_help = "Example:\n  ububu example logistic --estimate 'odds = exp(x[1])'")]
    Logistic,
    /// Each football team's attack and defence in every week, from a table of results
    #[command(after_help = "Example:\n  ububu example football --data results.csv --precision 0.1")]
    Football {
        /// The results, with the columns Date, HomeTeam, AwayTeam, FTHG and FTAG; `-` is standard input
        #[arg(long, value_name = "FILE")]
        data: PathBuf,
    },
}

impl From<Target> for Example {
    fn from(target: Target) -> Self {
        match target {
            Target::Gaussian { dim, kappa } => Self::Gaussian { dim, kappa },
            Target::LogGamma { dim, shape } => Self::LogGamma { dim, shape },
            Target::DoubleWell { dim } => Self::DoubleWell { dim },
            Target::GinzburgLandau { side } => Self::GinzburgLandau { side },
            Target::Logistic => Self::Logistic,
            Target::Football { data } => Self::Football { data },
        }
    }
}

// The options of every estimating command. They are global so that they may follow an example's name.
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
    /// The confidence of the Monte Carlo intervals [default: 0.95]
    #[arg(long, global = true, value_name = "C", allow_negative_numbers = true)]
    confidence: Option<f64>,
    /// The mass of the posterior intervals [default: 0.95]
    #[arg(long, global = true, value_name = "P", allow_negative_numbers = true)]
    interval: Option<f64>,
    /// The seed [default: drawn, and printed]
    #[arg(long, global = true, value_name = "S", allow_negative_numbers = true)]
    seed: Option<u64>,
    /// The number of threads, which changes no result [default: every core]
    #[arg(long, global = true, value_name = "T", allow_negative_numbers = true)]
    threads: Option<usize>,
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
        }
    }
}
