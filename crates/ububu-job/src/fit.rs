use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Instant;

use rayon::ThreadPoolBuilder;
use serde::{Deserialize, Serialize};
use ububu::{Error, Fingerprint, Observer, Quantities, Result};
use ububu_models::{Decimal, Departures, Regression, Specification, Table};

use crate::codebook::Codebook;
use crate::options::Subject;
use crate::pointwise::Pointwise;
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
    /// A JSON file with the labels that the codes 1, 2, … stand for, in some columns of both tables.
    #[serde(default, serialize_with = "crate::paths::lossy_option", skip_serializing_if = "Option::is_none")]
    pub codebook: Option<PathBuf>,
}

impl Fit {
    pub(crate) fn run(&self, options: &Options, observer: &dyn Observer) -> Result<Report> {
        if self.data == Path::new("-") && self.predict.as_ref() == Some(&self.data) {
            return Err(Error::Input("only one of the two tables can come from standard input".into()));
        }
        observer.phase("reading");
        let open = |path: &PathBuf| read_table(path, self.decimal, options);
        let mut new_rows = self.predict.as_ref().map(open).transpose()?;
        let mut table = open(&self.data)?;
        if let Some(codebook) = self.codebook.as_deref().map(Codebook::open).transpose()? {
            codebook.check_names(&table)?;
            table = codebook.decode(&table)?;
            new_rows = new_rows.map(|rows| codebook.decode(&rows)).transpose()?;
        }
        fit(table, &self.specification, new_rows, options, observer)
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

/// Adds to a refusal how to go on, if the job's checkpoint or plan has the `legacy` model's fingerprint.
fn with_way_back(error: Error, legacy: &Fingerprint, departures: &Departures, options: &Options) -> Error {
    let Error::Input(message) = &error else { return error };
    // A stored file holds its fingerprint as text.
    let legacy = legacy.to_string();
    let is_legacy = |path: &PathBuf| {
        let bytes = std::fs::read(options.expand(path)).unwrap_or_default();
        bytes.windows(legacy.len()).any(|window| window == legacy.as_bytes())
    };
    if !options.checkpoint.iter().chain(&options.use_plan).any(is_legacy) {
        return error;
    }
    let parts: Vec<&str> = departures.keys().map(String::as_str).collect();
    let difference = match &parts[..] {
        [] => String::new(),
        [part] => format!(", which differ in {part}"),
        [first, rest @ ..] => format!(", which differ in {first} and {} more", rest.len()),
    };
    Error::Input(format!(
        "{message}\nThe stored run's model follows the legacy rules{difference}. To go on with it, add \
         --legacy-rules (in Python, legacy_rules=True) to the options that made it"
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
    if new_rows.is_none() && (specification.is_averaged() || specification.new_levels.is_some()) {
        return Err(Error::Input(
            "averages and new levels need rows to predict; give them with --predict".into(),
        ));
    }
    observer.phase("building the model");
    let clock = Instant::now();
    let data =
        new_rows.iter().fold(table.fingerprint(Fingerprint::default()), |data, rows| rows.fingerprint(data));
    // These options count only by what they do to the model, which its departures record.
    let bare =
        Specification { missing: Vec::new(), labels: None, legacy_rules: false, ..specification.clone() };
    let legacy = data.clone().with_fields(&options.estimates).with_fields(&bare);
    let model = Regression::new(&table, specification)
        .map_err(|error| with_way_back(error, &legacy, &Departures::new(), options))?;
    let observations = options.pointwise.then(|| model.observations(&table)).transpose()?;
    let pointwise = observations.map(|observations| Pointwise { model: &model, observations });
    drop(table);
    let predictions = new_rows.map(|rows| model.predictions(&rows)).transpose();
    let predictions =
        predictions.map_err(|error| Error::Input(format!("in the rows to predict: {error}")))?;
    let building = clock.elapsed().as_secs_f64();

    let further = predictions.as_ref().map(|predictions| predictions as &dyn Quantities);
    let departures = model.departures();
    let departures = (!departures.is_empty()).then_some(&departures);
    let description = Description { specification: &bare, departures };
    let regression = RegressionReport {
        formula: specification.formula.clone(),
        family: specification.family,
        link: model.link(),
        rows: model.rows(),
        priors: model.priors().to_vec(),
    };
    let pointwise = pointwise.as_ref().map(|pointwise| pointwise as &dyn Quantities);
    let subject = Subject { further, pointwise, regression: Some(&regression), ..Subject::of(&model) };
    let mut report =
        options.estimate_described(subject, data, &description, observer).map_err(
            |error| match departures {
                Some(departures) => with_way_back(error, &legacy, departures, options),
                None => error,
            },
        )?;
    let estimates = &mut report.estimates;
    estimates.seconds += building;
    // What `only` has left out conflicts with nothing.
    let known = HashMap::<_, _>::from_iter(estimates.quantities.iter().map(|it| (&it.name, it.mean)));
    let means = Vec::from_iter(model.names().iter().map(|name| known.get(name).copied().unwrap_or(f64::NAN)));
    let predicted = predictions.as_ref().map_or(&[][..], |predictions| predictions.notes());
    let notes = [model.notes(), predicted, &model.prior_conflicts(&means)].concat();
    Ok(report.with_notes(notes))
}
