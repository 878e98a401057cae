use ndarray::{Array1, Array2, ArrayRef2, ArrayViewMut2, Axis, aview1};
use serde::{Deserialize, Serialize};

use super::{Operator, with_scratch};
use crate::linalg::{multiply, multiply_add, product};

/// M = diag(`sds`) (I + Uᵀ diag(`stretches` − 1) U), where U has a few orthonormal rows.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct LowRank {
    pub sds: Array1<f64>,
    pub directions: Array2<f64>,
    pub stretches: Array1<f64>,
}

impl LowRank {
    /// Multiplies each row's part along each direction by that direction's stretch, raised to `power`.
    fn stretch(&self, rows: &mut ArrayRef2<f64>, power: i32) {
        let shape = (rows.nrows(), self.stretches.len());
        with_scratch(shape.0 * shape.1, |scratch| {
            let mut parts = ArrayViewMut2::from_shape(shape, scratch).expect("sizes agree");
            multiply(&mut parts, rows, &self.directions.t());
            parts.zip_mut_with(&self.stretches, |part, stretch| *part *= stretch.powi(power) - 1.0);
            multiply_add(rows, 1.0, &parts, &self.directions);
        });
    }
}

impl Operator for LowRank {
    fn apply(&self, rows: &mut ArrayRef2<f64>) {
        self.stretch(rows, 1);
        *rows *= &*self.sds;
    }

    fn apply_transpose(&self, rows: &mut ArrayRef2<f64>) {
        *rows *= &*self.sds;
        self.stretch(rows, 1);
    }

    fn invert(&self, rows: &mut ArrayRef2<f64>) {
        *rows /= &*self.sds;
        self.stretch(rows, -1);
    }

    fn variances(&self, variances: &[f64]) -> Vec<f64> {
        // With A = diag(stretches − 1) U, this is the diagonal of V + 2 V UᵀA + Aᵀ (U V Uᵀ) A.
        let (directions, variances) = (&self.directions, aview1(variances));
        let changes = directions * &(&self.stretches - 1.0).insert_axis(Axis(1));
        let weighted = directions * &variances;
        let mut terms = product(&product(&weighted, &directions.t()), &changes);
        terms.scaled_add(2.0, &weighted);
        (((terms * changes).sum_axis(Axis(0)) + variances) * self.sds.pow2()).to_vec()
    }

    fn log_volume(&self) -> f64 {
        self.sds.iter().chain(&self.stretches).map(|scale| scale.ln()).sum()
    }
}
