//! Columns of NumPy arrays as a table.

use numpy::PyReadonlyArray1;
use pyo3::prelude::*;
use ububu_models::{Column, Table};

use crate::report::exception;

/// A column as `ububu._frames` encodes it.
#[derive(FromPyObject)]
pub enum Encoded<'py> {
    Numbers(PyReadonlyArray1<'py, f64>),
    /// Truth values as 0 and 1, or −1 where one is missing.
    Logical(PyReadonlyArray1<'py, i8>),
    /// Distinct texts, each row's index into them or −1, and what they are: `text`, `labels` or `ordered`.
    Coded(Vec<String>, PyReadonlyArray1<'py, i64>, String),
    /// The number of rows, and why they cannot be used.
    Unreadable(usize, String),
}

/// Named columns.
pub type Columns<'py> = Vec<(String, Encoded<'py>)>;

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
pub fn table(py: Python<'_>, columns: Columns<'_>) -> PyResult<Table> {
    let columns =
        columns.into_iter().map(|(name, encoded)| py.check_signals().map(|()| (name, encoded.column())));
    Table::from_columns(columns.collect::<PyResult<Vec<_>>>()?).map_err(exception)
}
