use ndarray::{Array2, ArrayRef2, ArrayViewMut2, Axis, s};
use serde::{Deserialize, Serialize};

use super::{Operator, with_scratch};
use crate::linalg::{cholesky, multiply, multiply_add, solve_lower};
use crate::parallel::share;

/// The rows in a band. Bands are the parts that threads share.
const BAND: usize = 192;

/// M = C⁻ᵀ, where a dense precision is CCᵀ. It is upper triangular, and only that half is stored.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Triangle {
    /// M's rows, from each band's first diagonal entry to the right.
    bands: Vec<Array2<f64>>,
}

impl Triangle {
    /// Reads the lower half of `precision`. `None` unless it is positive definite.
    pub fn new(mut precision: Array2<f64>) -> Option<Self> {
        let dim = precision.nrows();
        for start in (0..dim).step_by(BAND) {
            let width = BAND.min(dim - start);
            let (left, mut rest) = precision.slice_mut(s![start.., start..]).split_at(Axis(1), width);
            let (mut corner, mut panel) = left.split_at(Axis(0), width);
            let factor = cholesky(&corner)?;
            corner.assign(&factor);
            share(panel.axis_chunks_iter_mut(Axis(0), BAND), |rows| {
                solve_lower(&factor, &mut rows.reversed_axes());
            });
            let mut rest = rest.slice_mut(s![width.., ..]);
            share(rest.axis_chunks_iter_mut(Axis(0), BAND).enumerate(), |(band, mut rows)| {
                let end = band * BAND + rows.nrows();
                let (own, above) = (panel.slice(s![band * BAND..end, ..]), panel.slice(s![..end, ..]));
                multiply_add(&mut rows.slice_mut(s![.., ..end]), -1.0, &own, &above.t());
            });
        }
        let bands = share((0..dim).step_by(BAND), |start| {
            let mut band = Array2::zeros((BAND.min(dim - start), dim - start));
            band.diag_mut().fill(1.0);
            solve_lower(&precision.slice(s![start.., start..]), &mut band.view_mut().reversed_axes());
            band
        });
        bands.iter().flatten().all(|entry| entry.is_finite()).then_some(Self { bands })
    }

    /// Each band with its first row.
    fn bands(&self) -> impl DoubleEndedIterator<Item = (usize, &Array2<f64>)> {
        self.bands.iter().enumerate().map(|(index, band)| (index * BAND, band))
    }
}

/// Lends a copy of `rows`.
fn with_copy(rows: &mut ArrayRef2<f64>, work: impl FnOnce(&ArrayRef2<f64>, &mut ArrayRef2<f64>)) {
    with_scratch(rows.len(), |scratch| {
        let mut copy = ArrayViewMut2::from_shape(rows.dim(), scratch).expect("sizes agree");
        copy.assign(rows);
        work(&copy, rows);
    });
}

impl Operator for Triangle {
    fn apply(&self, rows: &mut ArrayRef2<f64>) {
        with_copy(rows, |z, out| {
            for (start, band) in self.bands() {
                let mut out = out.slice_mut(s![.., start..start + band.nrows()]);
                multiply(&mut out, &z.slice(s![.., start..]), &band.t());
            }
        });
    }

    fn apply_transpose(&self, rows: &mut ArrayRef2<f64>) {
        with_copy(rows, |gradients, out| {
            out.fill(0.0);
            for (start, band) in self.bands() {
                let own = gradients.slice(s![.., start..start + band.nrows()]);
                multiply_add(&mut out.slice_mut(s![.., start..]), 1.0, &own, band);
            }
        });
    }

    fn invert(&self, rows: &mut ArrayRef2<f64>) {
        for (start, band) in self.bands().rev() {
            let (corner, right) = band.view().split_at(Axis(1), band.nrows());
            let (mut own, solved) = rows.slice_mut(s![.., start..]).split_at(Axis(1), band.nrows());
            multiply_add(&mut own, -1.0, &solved, &right.t());
            // Backwards, an upper triangle is a lower one.
            let mut columns = own.slice_mut(s![.., ..;-1]).reversed_axes();
            solve_lower(&corner.slice(s![..;-1, ..;-1]), &mut columns);
        }
    }

    fn variances(&self, variances: &[f64]) -> Vec<f64> {
        let rows = self.bands().flat_map(|(start, band)| band.outer_iter().map(move |row| (start, row)));
        rows.map(|(start, row)| row.iter().zip(&variances[start..]).map(|(m, v)| m * m * v).sum()).collect()
    }

    fn log_volume(&self) -> f64 {
        self.bands.iter().flat_map(|band| band.diag()).map(|entry| entry.ln()).sum()
    }
}
