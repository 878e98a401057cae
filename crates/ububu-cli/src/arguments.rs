//! The command line, and its translation into a job.

use std::path::PathBuf;
use std::str::FromStr;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, Subcommand};
use ububu::{Error, Method};
use ububu_job::{Example, Fit, Options};
use ububu_models::examples::{DoubleWell, GinzburgLandau};
use ububu_models::{Decimal, Family, Link, Specification};

const EXIT_CODES: &str =
    "Exit codes: 0 success, 1 the run failed, 2 bad usage or input, 3 not trustworthy, 130 interrupted.";

/// Posterior means with no burn-in bias and no step-size bias, and intervals for their Monte Carlo error.
#[derive(Parser)]
#[command(name = "ububu", version, after_help = EXIT_CODES)]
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
    },
    /// Estimate the posterior of a Stan program
    #[command(after_help = crate::stan::HELP)]
    Stan {
        #[command(flatten)]
        program: crate::stan::Arguments,
        #[command(flatten)]
        estimating: Estimating,
    },
    /// Estimate a built-in target
    #[command(after_help = "Example:\n  ububu example log-gamma --dim 10 --shape 3")]
    #[command(subcommand_value_name = "TARGET", subcommand_help_heading = "Targets")]
    Example {
        #[command(subcommand)]
        target: Target,
        #[command(flatten)]
        estimating: Estimating,
    },
    /// Find the step size and the number of steps that the published bounds require
    #[command(allow_negative_numbers = true)]
    #[command(after_help = "Example:\n  ububu plan --dim 100 --m 1 --lipschitz 4 --epsilon 0.1")]
    Plan(crate::plan::Arguments),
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
    Gaussian {
        /// The number of coordinates
        #[arg(long, default_value_t = 10, allow_negative_numbers = true)]
        dim: usize,
        /// The condition number
        #[arg(long, default_value_t = 4.0, allow_negative_numbers = true)]
        kappa: f64,
    },
    /// Logarithms of independent gamma variables, which are skewed
    LogGamma {
        /// The number of coordinates
        #[arg(long, default_value_t = 10, allow_negative_numbers = true)]
        dim: usize,
        /// The gamma distribution's shape
        #[arg(long, default_value_t = 3.0, allow_negative_numbers = true)]
        shape: f64,
    },
    /// A quartic well whose modes fill the unit sphere
    DoubleWell {
        /// The number of coordinates
        #[arg(long, default_value_t = DoubleWell::DEFAULT_DIM, allow_negative_numbers = true)]
        dim: usize,
    },
    /// A field on a periodic cubic lattice
    GinzburgLandau {
        /// The number of sites along an edge
        #[arg(long, default_value_t = GinzburgLandau::DEFAULT_SIDE, allow_negative_numbers = true)]
        side: usize,
    },
    /// A logistic regression with 5 coefficients on 100 generated rows
    Logistic,
    /// Each football team's attack and defence in every week, from a table of results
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
    /// Also write the result as JSON; `-` is standard output, which then holds nothing else
    #[arg(long, global = true, value_name = "FILE")]
    pub json: Option<PathBuf>,
}

impl From<Estimating> for Options {
    fn from(estimating: Estimating) -> Self {
        let Estimating {
            precision,
            replicas,
            method,
            estimates,
            confidence,
            interval,
            seed,
            threads,
            json: _,
        } = estimating;
        Self {
            precision,
            replicas,
            method,
            estimates,
            confidence,
            interval,
            seed,
            threads,
            ..Self::default()
        }
    }
}
