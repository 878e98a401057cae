//! Tables of named columns, read from text files or built in memory.

mod cells;
mod column;
mod dialect;
mod formats;
mod read;
mod spelling;

use std::borrow::Cow;

pub use column::Column;
pub(crate) use column::{Label, Labels, Origin, Values};
pub use spelling::Decimal;
use ububu_core::{Fingerprint, Result};

use crate::message::{input, place, quoted};

/// Named columns of one length.
///
/// ```
/// use ububu_formula::{Column, Table};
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
            Values::Numbers(numbers) => all.with(name).with_numbers(&numbers.values),
            Values::Labels(labels) => (0..column.len())
                .fold(all.with(name), |all, row| all.with(labels.get(row).map_or("", |label| &label.plain))),
            Values::Unreadable(..) => all.with(name),
        };
        self.names.iter().zip(&self.columns).fold(before, add)
    }

    /// The table in which the cells that hold one of the `markers` are missing.
    pub(crate) fn without(&self, markers: &[String]) -> Cow<'_, Self> {
        if markers.is_empty() {
            return Cow::Borrowed(self);
        }
        let columns = self.columns.iter().map(|column| column.without(markers)).collect();
        Cow::Owned(Self { names: self.names.clone(), columns, lines: self.lines.clone() })
    }

    /// A row, counted from zero, as a message names it.
    pub fn place(&self, row: usize) -> String {
        place(&self.lines, row)
    }
}
