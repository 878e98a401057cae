use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use ububu::{Error, Observer, Result};
use ububu_stan::{Data, Posterior, Program, Selection};

use crate::{Options, Report};

/// A Stan program with its data.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Stan {
    /// A Stan file, or a library that BridgeStan built.
    #[serde(serialize_with = "crate::paths::lossy")]
    pub program: PathBuf,
    /// A file of data in Stan's JSON format. A path of `-` is standard input.
    #[serde(serialize_with = "crate::paths::lossy_option")]
    pub data: Option<PathBuf>,
    /// The same JSON as text, in place of a file. A report does not repeat it.
    #[serde(default, skip_serializing)]
    pub data_json: Option<String>,
    /// Whether to estimate the generated quantities too.
    #[serde(default)]
    pub generated: bool,
    /// If not empty, the only variables or elements to estimate, such as `beta` or `M[2,1]`.
    #[serde(default)]
    pub only: Vec<String>,
}

impl Stan {
    pub(crate) fn run(&self, options: &Options, observer: &dyn Observer) -> Result<Report> {
        let data = match (&self.data, &self.data_json) {
            (None, None) => Data::default(),
            (Some(path), None) => Data::open(path)?,
            (None, Some(text)) => Data::from_json(text)?,
            _ => return Err(Error::Input("give the data either as a file or as text, not both".into())),
        };
        observer.phase("compiling");
        let program = Program::open(&self.program, &|| observer.cancelled())?;
        observer.phase("building the model");
        let selection = Selection { generated: self.generated, only: self.only.clone() };
        let posterior = Posterior::new(&program, &data, &selection)?;
        let report = options.estimate(&posterior, None, posterior.fingerprint(), observer)?;
        Ok(report.with_notes(posterior.notes().to_vec()))
    }
}
