//! A sparse unit lower triangle, laid out for solves with several chains at once.

// The kernels index several small arrays in step, with fixed bounds that let the loops unroll.
#![allow(clippy::needless_range_loop)]

use serde::{Deserialize, Serialize};

use crate::SparseMatrix;

/// The most columns in a panel. Their values for eight chains fill half of AVX2's registers.
const WIDEST: usize = 4;

/// The triangle's columns, in *panels* of neighbours that have the same rows below them.
///
/// A panel is a dense matrix with the rows of its first column, stored row by row. So a solve reads memory in
/// one direction, and loads a row's index and unknown once for the whole panel.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Panels {
    /// The numbers of columns and of rows in each panel.
    shapes: Vec<(u32, u32)>,
    rows: Vec<u32>,
    /// Zero on the diagonal and above it.
    pub values: Vec<f64>,
}

/// Where the entries of one column lie.
pub(super) struct Column<'a> {
    rows: &'a [u32],
    start: usize,
    stride: usize,
}

impl Column<'_> {
    /// Each row below the diagonal, with the place of its value.
    #[inline(always)]
    pub fn entries(&self) -> impl Iterator<Item = (usize, usize)> {
        self.rows.iter().enumerate().map(|(index, &row)| (row as usize, self.start + index * self.stride))
    }
}

/// Calls a kernel that is compiled for the width of a panel.
macro_rules! by_width {
    ($width:expr, $kernel:ident($($argument:expr),*)) => {
        match $width {
            1 => $kernel::<LANES, 1>($($argument),*),
            2 => $kernel::<LANES, 2>($($argument),*),
            3 => $kernel::<LANES, 3>($($argument),*),
            _ => $kernel::<LANES, WIDEST>($($argument),*),
        }
    };
}

impl Panels {
    /// From a Cholesky factor without its diagonal, whose columns are the rows of `columns`.
    pub fn new(columns: &SparseMatrix) -> Self {
        let rows = |k: usize| &columns.indices[columns.starts[k]..columns.starts[k + 1]];
        let continues = |&k: &usize| rows(k - 1).split_first() == Some((&(k as u32), rows(k)));
        let (mut panels, mut first) = (Self::default(), 0);
        while first < columns.columns {
            let width = 1 + (first + 1..columns.columns.min(first + WIDEST)).take_while(continues).count();
            let (start, height) = (panels.values.len(), rows(first).len());
            panels.shapes.push((width as u32, height as u32));
            panels.rows.extend(rows(first));
            panels.values.resize(start + height * width, 0.0);
            for j in 0..width {
                for (i, (_, value)) in (j..).zip(columns.row(first + j)) {
                    panels.values[start + i * width + j] = value;
                }
            }
            first += width;
        }
        panels.values.shrink_to_fit();
        panels
    }

    /// Every column, from left to right.
    pub fn columns(&self) -> Vec<Column<'_>> {
        let (mut columns, mut rows, mut start) = (Vec::new(), &self.rows[..], 0);
        for &(width, height) in &self.shapes {
            let (stride, height) = (width as usize, height as usize);
            let column = |j| Column { rows: &rows[j..height], start: start + j * (stride + 1), stride };
            columns.extend((0..stride).map(column));
            (rows, start) = (&rows[height..], start + height * stride);
        }
        columns
    }

    /// Solves with the triangle, in each lane.
    #[inline(always)]
    pub fn forward<const LANES: usize>(&self, x: &mut [[f64; LANES]]) {
        let (mut first, mut rows, mut values) = (0, &self.rows[..], &self.values[..]);
        for &(width, height) in &self.shapes {
            let (width, height) = (width as usize, height as usize);
            by_width!(width, push_down(first, &rows[..height], &values[..height * width], x));
            (first, rows, values) = (first + width, &rows[height..], &values[height * width..]);
        }
    }

    /// Solves with its transpose.
    #[inline(always)]
    pub fn backward<const LANES: usize>(&self, x: &mut [[f64; LANES]]) {
        let (mut first, mut rows, mut values) = (x.len(), &self.rows[..], &self.values[..]);
        for &(width, height) in self.shapes.iter().rev() {
            let (width, height, own_rows, own_values) = (width as usize, height as usize, rows, values);
            first -= width;
            (rows, values) = (&rows[..rows.len() - height], &values[..values.len() - height * width]);
            by_width!(width, pull_up(first, &own_rows[rows.len()..], &own_values[values.len()..], x));
        }
    }
}

/// Solves for the `WIDTH` unknowns from `first` on, and takes them out of the rows below.
#[inline(always)]
fn push_down<const LANES: usize, const WIDTH: usize>(
    first: usize,
    rows: &[u32],
    values: &[f64],
    x: &mut [[f64; LANES]],
) {
    let (corner, below) = values.as_chunks::<WIDTH>().0.split_at(WIDTH - 1);
    let mut known = *x[first..].first_chunk::<WIDTH>().expect("a panel lies within the triangle");
    for i in 1..WIDTH {
        for j in 0..i {
            known[i] = less(known[i], corner[i - 1][j], known[j]);
        }
        x[first + i] = known[i];
    }
    for (&row, values) in rows[WIDTH - 1..].iter().zip(below) {
        let mut sum = x[row as usize];
        for j in 0..WIDTH {
            sum = less(sum, values[j], known[j]);
        }
        x[row as usize] = sum;
    }
}

/// The transpose of [`push_down`].
#[inline(always)]
fn pull_up<const LANES: usize, const WIDTH: usize>(
    first: usize,
    rows: &[u32],
    values: &[f64],
    x: &mut [[f64; LANES]],
) {
    let (corner, below) = values.as_chunks::<WIDTH>().0.split_at(WIDTH - 1);
    let mut sums = *x[first..].first_chunk::<WIDTH>().expect("a panel lies within the triangle");
    // The rows nearest the diagonal were solved last, so they come last.
    for (&row, values) in rows[WIDTH - 1..].iter().zip(below).rev() {
        let known = x[row as usize];
        for j in 0..WIDTH {
            sums[j] = less(sums[j], values[j], known);
        }
    }
    x[first..][..WIDTH].copy_from_slice(&sums);
    // Doing this on `sums` makes the compiler keep them in memory, in the loop above too.
    for (i, values) in (first + 1..first + WIDTH).zip(corner).rev() {
        for (j, &value) in (first..i).zip(values) {
            x[j] = less(x[j], value, x[i]);
        }
    }
}

/// `sum − factor · term` in each lane.
#[inline(always)]
fn less<const LANES: usize>(mut sum: [f64; LANES], factor: f64, term: [f64; LANES]) -> [f64; LANES] {
    for (sum, term) in sum.iter_mut().zip(term) {
        *sum = (-factor).mul_add(term, *sum);
    }
    sum
}
