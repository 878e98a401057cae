use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use ububu::{Fingerprint, Observer, Result, Target};
use ububu_models::examples::{DoubleWell, Gaussian, GinzburgLandau, LogGamma, Logistic, football};

use crate::fit::read_table;
use crate::options::Subject;
use crate::{Options, Report};

/// One of the targets in [`ububu_models::examples`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", tag = "name", deny_unknown_fields)]
#[non_exhaustive]
pub enum Example {
    /// Independent normals.
    Gaussian {
        /// The number of coordinates.
        dim: usize,
        /// The largest precision. The smallest is 1.
        kappa: f64,
    },
    /// Logarithms of independent gamma variables.
    LogGamma {
        /// The number of coordinates.
        dim: usize,
        /// The gamma distribution's shape.
        shape: f64,
    },
    /// A quartic well whose modes fill a sphere.
    DoubleWell {
        /// The number of coordinates.
        dim: usize,
    },
    /// A field on a periodic cubic lattice.
    GinzburgLandau {
        /// The number of sites along an edge.
        side: usize,
    },
    /// A small logistic regression on generated data.
    Logistic,
    /// Each team's attack and defence in every week.
    Football {
        /// The table of results.
        #[serde(serialize_with = "crate::paths::lossy")]
        data: PathBuf,
    },
}

impl Example {
    pub(crate) fn run(&self, options: &Options, observer: &dyn Observer) -> Result<Report> {
        let mut fingerprint = Fingerprint::default();
        let target: Box<dyn Target> = match *self {
            Self::Gaussian { dim, kappa } => Box::new(Gaussian::new(dim, kappa)?),
            Self::LogGamma { dim, shape } => Box::new(LogGamma::new(dim, shape)?),
            Self::DoubleWell { dim } => Box::new(DoubleWell::new(dim)?),
            Self::GinzburgLandau { side } => Box::new(GinzburgLandau::new(side)?),
            Self::Logistic => Box::new(Logistic::default()),
            Self::Football { ref data } => {
                let results = read_table(data, None, options)?;
                fingerprint = results.fingerprint(fingerprint);
                Box::new(football(&results)?)
            }
        };
        // The same data may lie at another path.
        let parameters = (!matches!(self, Self::Football { .. })).then_some(self);
        options.estimate_described(Subject::of(&*target), fingerprint, &parameters, observer)
    }
}
