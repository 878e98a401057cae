use std::path::{Path, PathBuf};
use std::time::Instant;

use rayon::ThreadPoolBuilder;
use serde::{Deserialize, Serialize};
use ububu::{Error, Fingerprint, Observer, Quantities, Result};
use ububu_models::{Decimal, Departures, Regression, Specification, Table};

use crate::{Options, RegressionReport, Report};

/// A regression on a file. A path of `-` is standard input.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Fit {
    /// The table to fit.
    #[serde(serialize_with = "crate::paths::lossy")]
    pub data: PathBuf,
    /// The model.
    pub specification: Specification,
    /// A table of new rows whose expected responses are wanted.
    #[serde(serialize_with = "crate::paths::lossy_option")]
    pub predict: Option<PathBuf>,
    /// The decimal mark of both tables, where they leave it in doubt.
    pub decimal: Option<Decimal>,
}

impl Fit {
    pub(crate) fn run(&self, options: &Options, observer: &dyn Observer) -> Result<Report> {
        if self.data == Path::new("-") && self.predict.as_ref() == Some(&self.data) {
            return Err(Error::Input("only one of the two tables can come from standard input".into()));
        }
        observer.phase("reading");
        let open = |path: &PathBuf| read_table(path, self.decimal, options);
        let new_rows = self.predict.as_ref().map(open).transpose()?;
        fit(open(&self.data)?, &self.specification, new_rows, options, observer)
    }
}

/// Reads a table on the job's threads.
pub fn read_table(path: &Path, decimal: Option<Decimal>, options: &Options) -> Result<Table> {
    // One thread splits the text, and that keeps only a few others busy.
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let pool = ThreadPoolBuilder::new().num_threads(options.threads.unwrap_or(cores).clamp(1, 4)).build();
    pool.map_err(|error| Error::Threads(error.to_string()))?.install(|| Table::open(path, decimal))
}

/// What defines a regression, beside its tables. Where the model is what the legacy rules make, its fingerprint is
/// the specification's own, as in format 1.
#[derive(Serialize)]
struct Description<'a> {
    #[serde(flatten)]
    specification: &'a Specification,
    departures: Option<&'a Departures>,
}

/// Adds to the refusal of a checkpoint or a plan how to go on with it, if the legacy rules made its model.
fn with_way_back(error: Error, description: Description, data: Fingerprint, options: &Options) -> Error {
    let (Error::Input(message), Some(departures)) = (&error, description.departures) else { return error };
    let legacy = data.with_fields(&options.estimates).with_fields(description.specification).to_string();
    // A stored file holds its fingerprint as text.
    let is_legacy = |path: &PathBuf| {
        let bytes = std::fs::read(options.expand(path)).unwrap_or_default();
        bytes.windows(legacy.len()).any(|window| window == legacy.as_bytes())
    };
    if !options.checkpoint.iter().chain(&options.use_plan).any(is_legacy) {
        return error;
    }
    let parts: Vec<String> = departures.keys().take(3).map(|part| part.escape_debug().to_string()).collect();
    let more = if departures.len() > parts.len() { ", and more" } else { "" };
    Error::Input(format!(
        "{message}\nThe file's model differs from this one in {}{more}. To go on with that model, add --legacy-rules \
         (in Python, legacy_rules=True) to the options that made the file",
        parts.join(", ")
    ))
}

/// Fits a regression to a table in memory, and predicts any `new_rows`. The tables are freed before the run.
pub fn fit(
    table: Table,
    specification: &Specification,
    new_rows: Option<Table>,
    options: &Options,
    observer: &dyn Observer,
) -> Result<Report> {
    observer.phase("building the model");
    let clock = Instant::now();
    let model = Regression::new(&table, specification)?;
    let data =
        new_rows.iter().fold(table.fingerprint(Fingerprint::default()), |data, rows| rows.fingerprint(data));
    drop(table);
    let predictions = new_rows.map(|rows| model.predictions(&rows)).transpose();
    let predictions =
        predictions.map_err(|error| Error::Input(format!("in the rows to predict: {error}")))?;
    let building = clock.elapsed().as_secs_f64();

    let further = predictions.as_ref().map(|predictions| predictions as &dyn Quantities);
    let departures = model.departures();
    let description =
        Description { specification, departures: (!departures.is_empty()).then_some(&departures) };
    let mut report = options
        .estimate_described(&model, further, data.clone(), &description, observer)
        .map_err(|error| with_way_back(error, description, data, options))?;
    let estimates = &mut report.estimates;
    estimates.seconds += building;
    let means: Vec<f64> = estimates.quantities.iter().map(|quantity| quantity.mean).collect();
    let notes = [model.notes(), &model.prior_conflicts(&means)].concat();
    let regression = RegressionReport {
        formula: specification.formula.clone(),
        family: specification.family,
        link: model.link(),
        rows: model.rows(),
        priors: model.priors().to_vec(),
    };
    Ok(Report { regression: Some(regression), ..report.with_notes(notes) })
}
