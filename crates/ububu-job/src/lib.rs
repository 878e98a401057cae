//! The options, files and reports of a ububu job.
//!
//! A [`Job`] is plain data that names a model and says what to estimate. Front ends only build one, run it, and
//! show its [`Report`].
//!
//! ```
//! use ububu_job::{Example, Job, Model, Options};
//!
//! let model = Model::Example(Example::LogGamma { dim: 2, shape: 3.0 });
//! let options = Options { seed: Some(1), estimates: vec!["gap = x[1] - x[2]".into()], ..Options::default() };
//! let report = Job { model, options }.run(&())?;
//! let gap = report.estimates.quantity("gap").unwrap();
//! assert!(gap.mean.abs() < 4.0 * gap.se);
//! # Ok::<(), ububu::Error>(())
//! ```

mod codebook;
mod draws;
mod example;
mod fit;
mod layout;
mod long_run;
mod only;
mod options;
mod page;
mod paths;
mod pointwise;
mod report;
mod spreadsheet;
mod stan;

pub use draws::DrawTable;
pub use example::Example;
pub use fit::{Fit, fit, read_table};
pub use long_run::LongRun;
pub use options::Options;
pub use report::{Record, RegressionReport, Report};
use serde::{Deserialize, Serialize};
pub use stan::Stan;
use ububu::{Observer, Result};

/// A posterior, named by data.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Model {
    /// A regression on a file.
    Fit(Fit),
    /// A built-in target.
    Example(Example),
    /// A Stan program.
    Stan(Stan),
}

/// A model and what to estimate from it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Job {
    /// The posterior.
    pub model: Model,
    /// The goal and the method.
    #[serde(default)]
    pub options: Options,
}

impl Job {
    /// Builds the model and estimates it.
    pub fn run(&self, observer: &dyn Observer) -> Result<Report> {
        self.options.validate()?;
        let mut report = match &self.model {
            Model::Fit(fit) => fit.run(&self.options, observer),
            Model::Stan(stan) => stan.run(&self.options, observer),
            Model::Example(example) => example.run(&self.options, observer),
        }?;
        if !matches!(&self.model, Model::Stan(stan) if stan.has_text()) {
            report.job.iter_mut().for_each(|job| job.model = Some(self.model.clone()));
        }
        Ok(report)
    }
}
