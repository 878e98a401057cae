use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytes;
use serde::{Deserialize, Serialize};
use ububu::{Error, Estimates, Result, Shard};
use ububu_models::{Family, Link, Prior};

use crate::draws::Plotted;
use crate::layout::Layout;
use crate::{DrawTable, Model, Options};

/// The result of a job. It prints as the model and the table, without the messages.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Report {
    /// The estimates, whose fields stand at the top level of the JSON.
    #[serde(flatten)]
    pub estimates: Estimates,
    /// The model, if it was a regression.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub regression: Option<RegressionReport>,
    /// What reproduces the result. One that the library's `Estimator` made has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job: Option<Record>,
    /// The draws, if the job was to [keep](Options::keep_draws) them. The JSON does not hold them.
    #[serde(skip)]
    pub draws: Option<DrawTable>,
    /// The quantity in each column of the draws' file that has [another name](ububu::Columns::renamed).
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub draw_columns: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) pairs: Vec<Plotted>,
}

/// What it takes to get the same result again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Record {
    /// The release of ububu.
    pub version: String,
    /// The model, unless it or its data came from memory.
    pub model: Option<Model>,
    /// The options, with the seed that was used.
    pub options: Options,
    /// The number of parts, if the result was merged from shards.
    pub shards: Option<u32>,
    /// The fingerprint of the data.
    pub data: String,
    /// The messages that concern the model and its data, and so belong to a merged result too.
    pub notes: Vec<String>,
}

/// The regression that was fitted, with every default filled in.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RegressionReport {
    /// The formula as given.
    pub formula: String,
    /// The family.
    pub family: Family,
    /// The link.
    pub link: Link,
    /// The number of rows used.
    pub rows: usize,
    /// The prior of each coefficient and scale.
    pub priors: Vec<Prior>,
}

impl Report {
    pub(crate) fn new(estimates: Estimates, regression: Option<RegressionReport>, job: Record) -> Self {
        let (draws, draw_columns, pairs) = Default::default();
        Self { estimates, regression, job: Some(job), draws, draw_columns, pairs }
    }

    /// Puts messages about the model first, since the cause of any status but `ok` must stay last.
    pub(crate) fn with_notes(mut self, notes: Vec<String>) -> Self {
        self.estimates.messages.splice(0..0, notes.clone());
        self.job.iter_mut().for_each(|job| job.notes.clone_from(&notes));
        self
    }

    /// The result JSON. A shard's is long and meant for merging, so it is not indented.
    pub fn to_json(&self) -> String {
        let write =
            if self.estimates.part.is_some() { serde_json::to_string } else { serde_json::to_string_pretty };
        write(self).expect("a report has only plain fields")
    }

    /// Reads a result JSON of this release or an earlier one.
    pub fn from_json(text: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Version {
            format: u32,
        }
        let text = text.trim_start_matches('\u{feff}');
        let refusal = |error| Error::Input(format!("this is not a whole ububu result: {error}"));
        match serde_json::from_str(text).map_err(refusal)? {
            Version { format: 1..=Estimates::FORMAT } => serde_json::from_str(text).map_err(refusal),
            Version { format } => Err(Error::Input(format!(
                "this result has format {format}, and this release reads formats 1 to {}. A newer release may read it",
                Estimates::FORMAT
            ))),
        }
    }

    /// Reads a result file.
    pub fn open(path: &Path) -> Result<Self> {
        let read = || {
            let (mut file, mut bytes) = (DecodeReaderBytes::new(File::open(path)?), Vec::new());
            file.by_ref().take(4096).read_to_end(&mut bytes)?;
            // The start is enough to refuse a file of another kind, which may be huge.
            if bytes.trim_ascii_start().starts_with(b"{") {
                file.read_to_end(&mut bytes)?;
            }
            String::from_utf8(bytes).map_err(io::Error::other)
        };
        let text = read().map_err(|error| Error::Input(error.to_string()));
        text.and_then(|text| Self::from_json(&text))
            .map_err(|error| Error::Input(format!("cannot read {}: {error}", path.display())))
    }

    /// The result of a whole job, from its shards' in any order. See [`Estimates::merge`].
    pub fn merge(mut parts: Vec<Self>) -> Result<Self> {
        let merged = Estimates::merge(parts.iter().map(|part| &part.estimates));
        let mut estimates = merged.map_err(|error| with_way_back(error, &parts))?;
        let index = |part: &Self| part.estimates.part.as_ref().map(|part| part.shard().index());
        parts.sort_by_key(index);
        let tables: Option<Vec<_>> = parts.iter().map(|part| part.draws.as_ref()).collect();
        let draws =
            tables.filter(|_| estimates.draw_report.is_some()).and_then(|tables| DrawTable::joined(&tables));
        let mut first = parts.swap_remove(0);
        if estimates.draw_report.is_none() {
            first.pairs.clear();
        }
        if let Some(job) = &mut first.job {
            estimates.messages.splice(0..0, job.notes.clone());
            job.shards = job.options.shard.take().map(Shard::count);
            (job.options.checkpoint, job.options.checkpoint_every, job.options.save_plan) =
                (None, None, None);
        }
        Ok(Self { estimates, draws, ..first })
    }
}

/// Adds to the refusal of a merge how to go on, if only the older parts of a regression follow the legacy rules.
fn with_way_back(error: Error, parts: &[Report]) -> Error {
    let is_old = |part: &Report| part.estimates.format == 1;
    let has_new_rules = |part: &Report| match part.job.as_ref().and_then(|job| job.model.as_ref()) {
        Some(Model::Fit(fit)) => !is_old(part) && !fit.specification.legacy_rules,
        _ => !is_old(part),
    };
    let mut regressions = parts.iter().filter(|part| part.regression.is_some());
    match error {
        Error::Input(message) if regressions.clone().any(is_old) && regressions.any(has_new_rules) => {
            Error::Input(format!(
                "{message}\nThe parts of format 1 follow the legacy rules. To merge with them, run the other parts \
                 with --legacy-rules (in Python, legacy_rules=True)"
            ))
        }
        error => error,
    }
}

impl Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(regression) = &self.regression {
            writeln!(out, "{regression}")?;
        }
        Layout::of(self).fmt(out)
    }
}

impl Display for RegressionReport {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(out, "{} regression, {} link, {} rows", self.family, self.link, self.rows)?;
        writeln!(out, "priors:")?;
        // A name is the user's text, and must not drive the terminal.
        let name = |prior: &Prior| prior.name.replace(char::is_control, "\u{fffd}");
        for run in self.priors.chunk_by(|a, b| a.distribution == b.distribution && !a.centred && !b.centred) {
            let names = match run {
                [first, _, _, .., last] => {
                    format!("each of the {} from {} to {}", run.len(), name(first), name(last))
                }
                _ => run.iter().map(name).collect::<Vec<_>>().join(", "),
            };
            let place = if run[0].centred { " at the predictors' means" } else { "" };
            writeln!(out, "  {names}{place} ~ {}", run[0].distribution)?;
        }
        Ok(())
    }
}
