//! The command line, and its translation into a job.

use std::path::PathBuf;
use std::str::FromStr;

use clap::Parser;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap_complete::Shell;
use ububu::Error;
use ububu_job::Model;

use crate::estimating::Estimating;
use crate::example::Target;
use crate::fit::Regression;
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
pub fn one_of<T>(names: impl IntoIterator<Item = &'static str>) -> impl TypedValueParser<Value = T>
where
    T: FromStr<Err = Error> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(names).try_map(|name| name.parse())
}
