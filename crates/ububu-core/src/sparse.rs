use serde::{Deserialize, Serialize};

use crate::{Result, require};

/// A matrix that stores only its listed entries, row by row.
///
/// ```
/// let matrix = ububu_core::SparseMatrix::new(2, 3, [(0, 2, 1.0), (1, 0, 2.0), (0, 2, 4.0)])?;
/// let mut product = [0.0; 2];
/// matrix.multiply(&[1.0, 1.0, 2.0], &mut product);
/// assert_eq!(product, [10.0, 2.0]);
/// # Ok::<(), ububu_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SparseMatrix {
    pub(crate) columns: usize,
    /// Where each row's entries start, and where the last row's end.
    pub(crate) starts: Vec<usize>,
    pub(crate) indices: Vec<u32>,
    pub(crate) values: Vec<f64>,
}

impl SparseMatrix {
    /// The most rows, and the most columns.
    const MAX_SIDE: usize = 1_000_000_000;

    /// A matrix from entries `(row, column, value)`, counted from zero. Entries in one place are added.
    pub fn new(
        rows: usize,
        columns: usize,
        entries: impl IntoIterator<Item = (usize, usize, f64)>,
    ) -> Result<Self> {
        let side = rows.max(columns);
        require(side <= Self::MAX_SIDE, "a side of a sparse matrix", "at most 10⁹", side)?;
        let mut listed = Vec::new();
        for (row, column, value) in entries {
            if row >= rows || column >= columns || !value.is_finite() {
                let rule = format!("finite and within its {rows} × {columns} places");
                require(
                    false,
                    "an entry of a sparse matrix",
                    &rule,
                    format!("{value} at ({row}, {column})"),
                )?;
            }
            listed.push((row as u32, column as u32, value));
        }
        listed.sort_by_key(|&(row, column, _)| (row, column));
        let mut matrix = Self { columns, starts: vec![0; rows + 1], indices: Vec::new(), values: Vec::new() };
        for run in listed.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)) {
            matrix.starts[run[0].0 as usize + 1] += 1;
            matrix.indices.push(run[0].1);
            matrix.values.push(run.iter().map(|entry| entry.2).sum());
        }
        (0..rows).for_each(|row| matrix.starts[row + 1] += matrix.starts[row]);
        Ok(matrix)
    }

    /// The numbers of rows and of columns.
    pub fn shape(&self) -> (usize, usize) {
        (self.starts.len() - 1, self.columns)
    }

    /// The columns and values of one row's entries, from left to right.
    #[inline(always)]
    pub fn row(&self, row: usize) -> impl Iterator<Item = (usize, f64)> + Clone {
        let range = self.starts[row]..self.starts[row + 1];
        self.indices[range.clone()].iter().zip(&self.values[range]).map(|(&i, &value)| (i as usize, value))
    }

    /// Every `(row, column, value)`, in reading order.
    pub fn entries(&self) -> impl Iterator<Item = (usize, usize, f64)> {
        (0..self.shape().0).flat_map(|row| self.row(row).map(move |(column, value)| (row, column, value)))
    }

    /// Whether the matrix equals its transpose, up to rounding.
    pub fn is_symmetric(&self) -> bool {
        let at = |row: usize, column: usize| {
            let (start, end) = (self.starts[row], self.starts[row + 1]);
            self.indices[start..end].binary_search(&(column as u32)).map_or(0.0, |i| self.values[start + i])
        };
        let mirrored = |(i, j, value): (usize, usize, f64)| {
            (value - at(j, i)).abs() <= 1e-9 * (at(i, i) * at(j, j)).abs().sqrt()
        };
        self.shape().0 == self.columns && self.entries().all(mirrored)
    }

    /// `out = self · x`.
    pub fn multiply(&self, x: &[f64], out: &mut [f64]) {
        for (row, out) in out.iter_mut().enumerate() {
            *out = self.row(row).map(|(column, value)| value * x[column]).sum();
        }
    }

    /// `out += selfᵀ · y`.
    pub fn add_transposed(&self, y: &[f64], out: &mut [f64]) {
        for (row, y) in y.iter().enumerate() {
            self.row(row).for_each(|(column, value)| out[column] += value * y);
        }
    }
}

impl std::ops::Neg for SparseMatrix {
    type Output = Self;

    fn neg(mut self) -> Self {
        self.values.iter_mut().for_each(|value| *value = -*value);
        self
    }
}
