use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use ububu::{Error, Observer, Result};
use ububu_stan::{Data, Posterior, Program, Selection};

use crate::options::Subject;
use crate::{Options, Report};

/// What no run can check.
const EVIDENCE_CAVEAT: &str = "the evidence holds if every parameter has a proper prior that the program normalises. \
    A prior that a bound cuts off, such as a half-normal, needs its `T[0, ]`";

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
    /// A file of initial values for some or all of the parameters, in the same format, on their constrained scale.
    #[serde(default, serialize_with = "crate::paths::lossy_option", skip_serializing_if = "Option::is_none")]
    pub init: Option<PathBuf>,
    /// The same JSON as text, in place of a file. A report does not repeat it.
    #[serde(default, skip_serializing)]
    pub init_json: Option<String>,
    /// Whether to estimate the generated quantities too.
    #[serde(default)]
    pub generated: bool,
    /// If not empty, the only variables or elements to estimate, such as `beta` or `M[2,1]`.
    #[serde(default)]
    pub only: Vec<String>,
}

impl Stan {
    /// Whether a report could not name all that defines the job.
    pub(crate) fn has_text(&self) -> bool {
        self.data_json.is_some() || self.init_json.is_some()
    }

    pub(crate) fn run(&self, options: &Options, observer: &dyn Observer) -> Result<Report> {
        if self.data == self.init && self.data.as_deref() == Some(Path::new("-")) {
            return Err(Error::Input(
                "standard input cannot hold both the data and the initial values".into(),
            ));
        }
        let data = values("the data", self.data.as_deref(), self.data_json.as_deref())?.unwrap_or_default();
        let init = values("the initial values", self.init.as_deref(), self.init_json.as_deref())?;
        observer.phase("compiling");
        let open = if options.evidence { Program::open_with_constants } else { Program::open };
        let program = open(&self.program, &|| observer.cancelled())?;
        observer.phase("building the model");
        let selection =
            Selection { generated: self.generated, only: [&self.only[..], &options.only].concat() };
        let posterior = Posterior::with_init(&program, &data, &selection, init.as_ref())?;
        let output = posterior.output();
        let subject = Subject { output: Some(&output), ..Subject::of(&posterior) };
        let report = options.estimate_described(subject, posterior.fingerprint(), &(), observer)?;
        let caveat = report.estimates.log_evidence.map(|_| EVIDENCE_CAVEAT.to_owned());
        Ok(report.with_notes(posterior.notes().into_iter().chain(output.note()).chain(caveat).collect()))
    }
}

fn values(what: &str, path: Option<&Path>, text: Option<&str>) -> Result<Option<Data>> {
    match (path, text) {
        (None, None) => Ok(None),
        (Some(path), None) => Data::open(path).map(Some),
        (None, Some(text)) => Data::from_json(text).map(Some),
        _ => Err(Error::Input(format!("give {what} either as a file or as text, not both"))),
    }
}
