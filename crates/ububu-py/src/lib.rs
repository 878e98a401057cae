//! The native half of the Python package, `ububu._native`. The other half is in `python/ububu`.
//!
//! Each call turns its arguments into [`ububu_job`]'s types and runs them. Its last two arguments are the
//! options and a function that shows progress.

mod compiled;
mod density;
mod frame;
mod interpreted;
mod keywords;
mod pointwise;
mod report;
mod watch;

use std::path::PathBuf;

use pyo3::prelude::*;
use ububu::Fingerprint;
use ububu_job::{Fit, Job, Model, Options};
use ububu_models::{Decimal, Specification};

use density::{Density, Posterior};
use frame::Source;
use keywords::{Keywords, settings};
use report::exception;
use watch::{Outcome, Watcher, run_apart, run_here};

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::{
        compiled::catch, destination, estimate, fit, pointwise::pointwise, report::Report, stan, validate,
        write,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}

#[pyfunction]
fn fit(
    data: Source,
    predict: Option<Source>,
    decimal: Option<&str>,
    specification: Keywords,
    options: Keywords,
    show: Bound<'_, PyAny>,
) -> PyResult<Outcome> {
    let (specification, options): (Specification, Options) = (settings(specification)?, settings(options)?);
    let decimal: Option<Decimal> = decimal.map(str::parse).transpose().map_err(exception)?;
    run_apart(show, move |watcher| {
        let table = |source: Source| source.read(decimal, &options);
        let (data, predict) = match (data, predict) {
            (Source::File(data), None) => (data, None),
            (Source::File(data), Some(Source::File(predict))) => (data, Some(predict)),
            (data, predict) => {
                let (data, predict) = (table(data)?, predict.map(table).transpose()?);
                return ububu_job::fit(data, &specification, predict, &options, watcher);
            }
        };
        // With files alone, the result can record the whole job.
        Job { model: Model::Fit(Fit { data, specification, predict, decimal, codebook: None }), options }
            .run(watcher)
    })
}

#[pyfunction]
fn stan(model: Keywords, options: Keywords, show: Bound<'_, PyAny>) -> PyResult<Outcome> {
    let job = Job { model: Model::Stan(settings(model)?), options: settings(options)? };
    run_apart(show, move |watcher| job.run(watcher))
}

#[pyfunction]
fn estimate(
    density: Density,
    run_on_this_thread: bool,
    options: Keywords,
    show: Bound<'_, PyAny>,
) -> PyResult<Outcome> {
    let options: Options = settings(options)?;
    let dim = density.initial_point.len();
    if let Some(count) = density.names.as_ref().map(Vec::len) {
        let rule = format!("{dim}, one for each coordinate");
        ububu::base::require(count == dim, "the number of names", &rule, count).map_err(exception)?;
    }
    let work = move |watcher: &Watcher| {
        options.estimate(&Posterior::new(&density, watcher), None, Fingerprint::default(), watcher)
    };
    if run_on_this_thread { Ok(run_here(show, work)) } else { run_apart(show, work) }
}

/// Refuses options that are wrong whatever the model.
#[pyfunction]
fn validate(options: Keywords) -> PyResult<()> {
    settings::<Options>(options)?.validate().map_err(exception)
}

/// The file that a path names under these options, which is known to be writable.
#[pyfunction]
fn destination(path: PathBuf, options: Keywords) -> PyResult<PathBuf> {
    let path = settings::<Options>(options)?.expand(&path);
    ububu::check_writable(&path).map(|()| path).map_err(exception)
}

#[pyfunction]
fn write(path: PathBuf, text: &str) -> PyResult<()> {
    ububu::write_atomically(&path, text.as_bytes()).map_err(exception)
}
