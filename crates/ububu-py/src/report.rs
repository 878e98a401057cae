//! A job's result, and its errors.

use std::path::PathBuf;

use numpy::{PyArray1, PyArray2, PyArray3, PyArrayMethods, PyReadonlyArray2, PyReadonlyArray3};
use pyo3::exceptions::{PyKeyboardInterrupt, PyOSError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use ububu::Error;
use ububu_job::DrawTable;

/// The names, the values as chains × draws × names, and the log densities as chains × draws.
type Draws<'py> = (Vec<String>, Bound<'py, PyArray3<f64>>, Bound<'py, PyArray2<f64>>);

/// What `ububu.Result` wraps.
#[pyclass(frozen, module = "ububu._native")]
pub struct Report(pub ububu_job::Report);

#[pymethods]
impl Report {
    #[staticmethod]
    fn from_json(text: &str) -> PyResult<Self> {
        ububu_job::Report::from_json(text).map(Self).map_err(exception)
    }

    #[staticmethod]
    fn open(path: PathBuf) -> PyResult<Self> {
        ububu_job::Report::open(&path).map(Self).map_err(exception)
    }

    #[staticmethod]
    fn merge(py: Python<'_>, parts: Vec<PyRef<'_, Self>>) -> PyResult<Self> {
        let parts = parts.iter().map(|part| part.0.clone()).collect();
        py.detach(|| ububu_job::Report::merge(parts)).map(Self).map_err(exception)
    }

    /// Why the last checkpoint or the plan could not be written.
    fn unsaved(&self) -> Option<String> {
        self.0.estimates.unsaved.clone()
    }

    fn shortfall(&self) -> Option<&str> {
        self.0.shortfall()
    }

    fn draws<'py>(&self, py: Python<'py>) -> PyResult<Option<Draws<'py>>> {
        let Some(DrawTable { names, chains, values, log_density }) = &self.0.draws else { return Ok(None) };
        let length = log_density.len() / chains;
        let values =
            PyArray1::from_iter(py, values.iter().copied()).reshape([*chains, length, names.len()])?;
        Ok(Some((names.clone(), values, PyArray1::from_slice(py, log_density).reshape([*chains, length])?)))
    }

    /// The same report with what `draws` gave, which its JSON does not hold.
    fn with_draws(
        &self,
        names: Vec<String>,
        values: PyReadonlyArray3<'_, f64>,
        log_density: PyReadonlyArray2<'_, f64>,
    ) -> PyResult<Self> {
        let (values, log_density) = (values.as_array(), log_density.as_array());
        let values = values.to_shape((log_density.len(), names.len()));
        let values = values.map_err(|error| PyValueError::new_err(error.to_string()))?.into_owned();
        let (chains, log_density) = (log_density.nrows(), log_density.iter().copied().collect());
        let mut report = self.0.clone();
        report.draws = Some(DrawTable { names, chains, values, log_density });
        Ok(Self(report))
    }

    fn to_json(&self) -> String {
        self.0.to_json()
    }

    fn to_csv(&self) -> String {
        self.0.to_csv()
    }

    fn to_html(&self) -> String {
        self.0.to_html()
    }

    fn to_text(&self) -> String {
        self.0.to_string()
    }

    /// The cells of a quantity's row in the table, after its name.
    fn cells(&self, index: usize) -> Option<Vec<String>> {
        self.0.estimates.quantities.get(index).map(|quantity| quantity.cells()[1..].to_vec())
    }
}

/// The Python exception that fits an error.
pub fn exception(error: Error) -> PyErr {
    let message = error.to_string();
    match error {
        Error::Input(_) => PyValueError::new_err(message),
        Error::Write(_) | Error::Threads(_) => PyOSError::new_err(message),
        Error::Interrupted => PyKeyboardInterrupt::new_err(message),
        _ => PyRuntimeError::new_err(message),
    }
}
