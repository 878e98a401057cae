//! A regression's log likelihood and predictive draw, for each row and each posterior draw.

use numpy::{PyArray1, PyArray2, PyArrayMethods};
use pyo3::prelude::*;
use ububu::base::{Purpose, StreamKey, row};
use ububu::{Error, Fingerprint};
use ububu_job::{DrawTable, Options};
use ububu_models::{Decimal, Observations, Regression, Specification};

use crate::frame::Source;
use crate::keywords::{Keywords, settings};
use crate::report::{Report, exception};

/// A stage that the chains never reach, so that the predictive noise is independent of theirs.
const STAGE: u32 = u32::MAX;

/// The response's name, the rows used, their responses, and then two arrays of draws × rows.
type Pointwise<'py> =
    (String, Vec<usize>, Bound<'py, PyArray1<f64>>, Bound<'py, PyArray2<f64>>, Bound<'py, PyArray2<f64>>);

/// The arguments before the `report` are those of the fit that gave it.
#[pyfunction]
pub fn pointwise<'py>(
    data: Source,
    predict: Option<Source>,
    decimal: Option<&str>,
    specification: Keywords,
    report: &Bound<'py, Report>,
) -> PyResult<Pointwise<'py>> {
    let (py, Report(report)) = (report.py(), report.get());
    let (Some(draws), Some(job)) = (&report.draws, &report.job) else {
        return Err(exception(Error::Input("the result has no draws".into())));
    };
    let specification: Specification = settings(specification)?;
    let decimal: Option<Decimal> = decimal.map(str::parse).transpose().map_err(exception)?;
    let observations = py.detach(|| {
        let read = |source: Source| source.read(decimal, &Options::default());
        let (table, new_rows) = (read(data)?, predict.map(read).transpose()?);
        let tables = std::iter::once(&table).chain(&new_rows);
        if tables.fold(Fingerprint::default(), |known, table| table.fingerprint(known)).to_string()
            != job.data
        {
            return Err(Error::Input("the table's file has changed since the fit".into()));
        }
        Regression::new(&table, &specification)?.observations(&table)
    });
    let observations = observations.map_err(exception)?;

    // NumPy raises MemoryError where Rust would abort.
    let shape = (draws.values.nrows(), observations.rows().len());
    let empty = || -> PyResult<Bound<'py, PyArray2<f64>>> {
        Ok(py.import("numpy")?.call_method1("empty", (shape,))?.cast_into()?)
    };
    let (log_likelihood, predictive) = (empty()?, empty()?);
    {
        let (mut first, mut second) = (log_likelihood.readwrite(), predictive.readwrite());
        let outputs = [first.as_slice_mut()?, second.as_slice_mut()?];
        py.detach(|| fill(&observations, draws, report.estimates.seed, outputs));
    }
    let observed = PyArray1::from_slice(py, observations.response());
    Ok((observations.name().into(), observations.rows().into(), observed, log_likelihood, predictive))
}

/// Each draw has its own stream, so the number of threads changes nothing.
fn fill(
    observations: &Observations,
    draws: &DrawTable,
    seed: u64,
    [log_likelihood, predictive]: [&mut [f64]; 2],
) {
    let rows = observations.rows().len();
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    let share = draws.values.nrows().div_ceil(threads);
    let parts = log_likelihood.chunks_mut(share * rows).zip(predictive.chunks_mut(share * rows));
    std::thread::scope(|scope| {
        for (part, (log_likelihood, predictive)) in parts.enumerate() {
            let outputs = log_likelihood.chunks_mut(rows).zip(predictive.chunks_mut(rows));
            scope.spawn(move || {
                for (draw, (log_likelihood, predictive)) in (part * share..).zip(outputs) {
                    let (purpose, index) = (Purpose::Draws, draw as u64);
                    let key = StreamKey { seed, stage: STAGE, purpose, index, ..StreamKey::default() };
                    observations.log_likelihood(row(&draws.values, draw), log_likelihood);
                    observations.draw(row(&draws.values, draw), &mut key.stream(), predictive);
                }
            });
        }
    });
}
