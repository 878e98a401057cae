//! The targets of `ububu example`.

use std::path::PathBuf;

use clap::Subcommand;
use ububu_job::Example;
use ububu_models::examples::{DoubleWell, GinzburgLandau};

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
