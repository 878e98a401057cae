//! Tables of named columns, read from text files or built in memory.

mod cells;
mod dialect;
mod read;

use std::collections::HashMap;

pub use cells::Decimal;
use cells::{Cells, Marks};
use ububu_core::{Fingerprint, Result};

use crate::message::{input, quoted};

/// The code of a missing label.
pub(crate) const MISSING: u32 = u32::MAX;

/// One column of a [`Table`].
#[derive(Clone, Debug, PartialEq)]
pub struct Column(pub(crate) Values);

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Values {
    /// NaN is a missing value.
    Numbers(Vec<f64>),
    /// Each code indexes the labels. A `numeric` column is mostly numbers, and is a factor only on request.
    Labels { labels: Vec<String>, codes: Vec<u32>, numeric: bool },
    /// A column with this many rows that cannot be read, and why. Only using it is an error.
    Unreadable(usize, String),
}

impl Column {
    /// A numeric column, in which NaN is a missing value.
    pub fn numbers(values: impl IntoIterator<Item = f64>) -> Self {
        Self(Values::Numbers(values.into_iter().collect()))
    }

    /// A text column, which a formula treats as a factor. An empty label is a missing value.
    pub fn labels(values: impl IntoIterator<Item: AsRef<str>>) -> Self {
        let (mut labels, mut known) = (Vec::new(), HashMap::from([(String::new(), MISSING)]));
        let mut code = |label: &str| {
            known.get(label).copied().unwrap_or_else(|| {
                known.insert(label.to_owned(), labels.len() as u32);
                labels.push(label.to_owned());
                labels.len() as u32 - 1
            })
        };
        let codes = values.into_iter().map(|label| code(label.as_ref())).collect();
        Self(Values::Labels { labels, codes, numeric: false })
    }

    /// A column of strings, taken as a file's cells are: they may be numbers, truth values, labels or missing.
    pub fn from_text<'a>(values: impl IntoIterator<Item = &'a str>) -> Self {
        let mut cells = Cells::default();
        values.into_iter().for_each(|value| cells.push(value.as_bytes()));
        let words =
            cells.take_words().iter().map(|word| String::from_utf8_lossy(word).trim().into()).collect();
        cells.finish(words, Marks { chosen: Some(Decimal::Point), in_file: None }, &[])
    }

    /// A column that is an error to use, for the reason given.
    pub fn unreadable(rows: usize, problem: String) -> Self {
        Self(Values::Unreadable(rows, problem))
    }

    /// The values, if the column is numeric.
    pub fn as_numbers(&self) -> Option<&[f64]> {
        if let Values::Numbers(values) = &self.0 { Some(values) } else { None }
    }

    /// The text in a row, if the column is text and the value is not missing.
    pub fn label(&self, row: usize) -> Option<&str> {
        let Values::Labels { labels, codes, .. } = &self.0 else { return None };
        labels.get(*codes.get(row)? as usize).map(String::as_str)
    }

    fn len(&self) -> usize {
        match &self.0 {
            Values::Numbers(values) => values.len(),
            Values::Labels { codes, .. } => codes.len(),
            Values::Unreadable(rows, _) => *rows,
        }
    }

    pub(crate) fn is_missing(&self, row: usize) -> bool {
        match &self.0 {
            Values::Numbers(values) => values[row].is_nan(),
            Values::Labels { codes, .. } => codes[row] == MISSING,
            Values::Unreadable(..) => false,
        }
    }
}

/// Named columns of one length.
///
/// ```
/// use ububu_models::{Column, Table};
///
/// let built = Table::from_columns([("y", Column::numbers([1.5, 2.0])), ("g", Column::labels(["a", "b"]))])?;
/// let read = Table::read("y;g\n1,5;a\n2;b\n".as_bytes(), None)?;
/// assert_eq!(built.column("y"), read.column("y"));
/// # Ok::<(), ububu_core::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Table {
    names: Vec<String>,
    columns: Vec<Column>,
    /// The line of the file on which each row ends. Empty for a table built in memory.
    lines: Vec<u32>,
}

impl Table {
    /// A table from columns in memory. A column with an empty name holds row names, which `.` leaves out.
    pub fn from_columns(columns: impl IntoIterator<Item = (impl Into<String>, Column)>) -> Result<Self> {
        let (names, columns) = columns.into_iter().map(|(name, column)| (name.into(), column)).unzip();
        let table = Self { names, columns, lines: Vec::new() };
        match table.columns.iter().position(|column| column.len() != table.rows()) {
            Some(odd) => Err(input!(
                "column {} has {} rows, but {} has {}",
                quoted(&table.names[odd]),
                table.columns[odd].len(),
                quoted(&table.names[0]),
                table.rows()
            )),
            None => Ok(table),
        }
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.columns.first().map_or(0, Column::len)
    }

    /// The names of the columns, in order.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// The first column of this name.
    pub fn column(&self, name: &str) -> Option<&Column> {
        self.names.iter().position(|known| known == name).map(|index| &self.columns[index])
    }

    /// Adds the names and values to a fingerprint. How the file was saved makes no difference.
    pub fn fingerprint(&self, before: Fingerprint) -> Fingerprint {
        let add = |all: Fingerprint, (name, column): (&String, &Column)| match &column.0 {
            Values::Numbers(values) => all.with(name).with_numbers(values),
            Values::Labels { .. } => {
                (0..column.len()).fold(all.with(name), |all, row| all.with(column.label(row).unwrap_or("")))
            }
            Values::Unreadable(..) => all.with(name),
        };
        self.names.iter().zip(&self.columns).fold(before, add)
    }

    /// A row, counted from zero, as a message names it.
    pub(crate) fn place(&self, row: usize) -> String {
        place(&self.lines, row)
    }
}

fn place(lines: &[u32], row: usize) -> String {
    lines.get(row).map_or(format!("row {}", row + 1), |line| format!("row {} (line {line})", row + 1))
}
