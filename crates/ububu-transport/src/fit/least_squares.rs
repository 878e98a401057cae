//! Least squares by Gram–Schmidt, one column at a time. The columns here can span twenty powers of ten, which normal
//! equations would not survive.

use ububu_core::simd::{add_scaled, dot};

/// Orthonormal vectors that span some columns.
#[derive(Clone, Default)]
pub(super) struct Basis {
    pub vectors: Vec<Vec<f64>>,
    /// Each column's coordinates along the vectors up to its own.
    triangle: Vec<Vec<f64>>,
}

impl Basis {
    /// `None` if the columns are not independent.
    pub fn of(columns: impl IntoIterator<Item = Vec<f64>>) -> Option<Self> {
        let mut basis = Self::default();
        columns.into_iter().all(|column| basis.push(column)).then_some(basis)
    }

    /// Adds a column, unless the others already span it to within rounding.
    pub fn push(&mut self, mut column: Vec<f64>) -> bool {
        let before = dot(&column, &column).sqrt();
        let mut coordinates = self.remove_from(&mut column);
        let length = dot(&column, &column).sqrt();
        if !(length.is_normal() && length > 1e-12 * before) {
            return false;
        }
        column.iter_mut().for_each(|entry| *entry /= length);
        coordinates.push(length);
        self.vectors.push(column);
        self.triangle.push(coordinates);
        true
    }

    /// Turns `response` into its residual, and returns its coordinates along the vectors.
    #[inline(always)]
    pub fn remove_from(&self, response: &mut [f64]) -> Vec<f64> {
        let mut coordinates = vec![0.0; self.vectors.len()];
        // A second pass removes what rounding left of the first.
        for _ in 0..2 {
            for (coordinate, vector) in coordinates.iter_mut().zip(&self.vectors) {
                let overlap = dot(vector, response);
                add_scaled(response, -overlap, vector);
                *coordinate += overlap;
            }
        }
        coordinates
    }

    /// Turns `response` into its residual, and returns its coefficients on the columns.
    pub fn solve(&self, response: &mut [f64]) -> Vec<f64> {
        let mut coefficients = self.remove_from(response);
        for (k, column) in self.triangle.iter().enumerate().rev() {
            coefficients[k] /= column[k];
            let (earlier, own) = coefficients.split_at_mut(k);
            add_scaled(earlier, -own[0], &column[..k]);
        }
        coefficients
    }
}
