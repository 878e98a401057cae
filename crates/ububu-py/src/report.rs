//! A job's result, and its errors.

use std::path::PathBuf;

use pyo3::exceptions::{PyKeyboardInterrupt, PyOSError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use ububu::Error;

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
