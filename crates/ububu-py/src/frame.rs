//! A path, or columns of NumPy arrays, as a table.

use std::path::PathBuf;

use numpy::PyReadonlyArray1;
use pyo3::prelude::*;
use ububu_job::Options;
use ububu_models::{Column, Decimal, Table};

use crate::report::exception;

/// A table in a file or in memory.
pub enum Source {
    File(PathBuf),
    Table(Table),
}

impl<'py> FromPyObject<'_, 'py> for Source {
    type Error = PyErr;

    fn extract(source: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        match source.extract() {
            Ok(path) => Ok(Self::File(path)),
            Err(_) => table(source.py(), source.extract()?).map(Self::Table),
        }
    }
}

impl Source {
    pub fn read(self, decimal: Option<Decimal>, options: &Options) -> ububu::Result<Table> {
        match self {
            Self::File(path) => ububu_job::read_table(&path, decimal, options),
            Self::Table(table) => Ok(table),
        }
    }
}

/// A column as `ububu._frames` encodes it.
#[derive(FromPyObject)]
enum Encoded<'py> {
    Numbers(PyReadonlyArray1<'py, f64>),
    /// Truth values as 0 and 1, or −1 where one is missing.
    Logical(PyReadonlyArray1<'py, i8>),
    /// Distinct texts, each row's index into them or −1, and what they are: `text`, `labels` or `ordered`.
    Coded(Vec<String>, PyReadonlyArray1<'py, i64>, String),
    /// The number of rows, and why they cannot be used.
    Unreadable(usize, String),
}

/// Named columns.
type Columns<'py> = Vec<(String, Encoded<'py>)>;

impl Encoded<'_> {
    fn column(self) -> Column {
        match self {
            Self::Numbers(values) => Column::numbers(values.as_array().to_vec()),
            Self::Logical(values) => {
                Column::logical(values.as_array().iter().map(|&value| (value >= 0).then_some(value == 1)))
            }
            Self::Coded(texts, codes, kind) => {
                let codes = codes.as_array();
                let cells = codes.iter().map(|&code| texts.get(code as usize).map_or("", String::as_str));
                match kind.as_str() {
                    "ordered" => Column::categories(&texts, codes.iter().map(|&code| code as usize)),
                    "labels" => Column::labels(cells),
                    _ => Column::from_text(cells),
                }
            }
            Self::Unreadable(rows, problem) => Column::unreadable(rows, problem),
        }
    }
}

/// Copies the columns, so that Python may change its own while the engine runs.
fn table(py: Python<'_>, columns: Columns<'_>) -> PyResult<Table> {
    let columns =
        columns.into_iter().map(|(name, encoded)| py.check_signals().map(|()| (name, encoded.column())));
    Table::from_columns(columns.collect::<PyResult<Vec<_>>>()?).map_err(exception)
}
