//! A low-rank term, which can correct a reference of any kind and size along a few directions.

use ndarray::{Array1, Array2, ArrayRef2, ArrayViewMut2, Axis, aview1, concatenate};

use super::Reference;
use crate::factor::with_scratch;
use crate::linalg::{multiply, multiply_add, product, solve};
use crate::{Result, require, require_positive};

/// L = B + Σₖ imageₖ dualₖᵀ, where B is the rest of the reference. Both matrices have one row for each k.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct LowRank {
    pub images: Array2<f64>,
    pub duals: Array2<f64>,
    /// ln det L − ln det B.
    pub log_volume: f64,
}

impl LowRank {
    /// Adds the term's part of Lz to `out`.
    pub fn add(&self, z: &ArrayRef2<f64>, out: &mut ArrayRef2<f64>) {
        add_through(z, &self.duals, &self.images, out);
    }

    /// Adds the term's part of Lᵀg to `out`.
    pub fn add_transpose(&self, gradients: &ArrayRef2<f64>, out: &mut ArrayRef2<f64>) {
        add_through(gradients, &self.images, &self.duals, out);
    }

    /// The sum of two terms.
    pub fn plus(&self, other: &Self) -> Self {
        let stack = |a: &Array2<f64>, b: &Array2<f64>| concatenate![Axis(0), *a, *b];
        Self {
            images: stack(&self.images, &other.images),
            duals: stack(&self.duals, &other.duals),
            log_volume: self.log_volume + other.log_volume,
        }
    }

    /// What the term adds to each coordinate's variance, given B times each dual.
    pub fn variances(&self, mapped_duals: Array2<f64>) -> Array1<f64> {
        let mut terms = mapped_duals * 2.0;
        multiply_add(&mut terms, 1.0, &product(&self.duals, &self.duals.t()), &self.images);
        (terms * &self.images).sum_axis(Axis(0))
    }

    /// Turns B⁻¹x into L⁻¹x by Woodbury's identity, given B⁻¹ times each image.
    pub fn invert(&self, rows: &mut ArrayRef2<f64>, whitened_images: &ArrayRef2<f64>) {
        let capacitance = product(whitened_images, &self.duals.t()) + Array2::<f64>::eye(self.duals.nrows());
        let parts = product(rows, &self.duals.t());
        multiply_add(rows, -1.0, &parts, &solve(&capacitance, whitened_images));
    }
}

/// `out += rows · firstᵀ · second`.
fn add_through(rows: &ArrayRef2<f64>, first: &Array2<f64>, second: &Array2<f64>, out: &mut ArrayRef2<f64>) {
    let shape = (rows.nrows(), first.nrows());
    with_scratch(shape.0 * shape.1, |scratch| {
        let mut parts = ArrayViewMut2::from_shape(shape, scratch).expect("sizes agree");
        multiply(&mut parts, rows, &first.t());
        multiply_add(out, 1.0, &parts, second);
    });
}

impl Reference {
    /// A diagonal plus low-rank Gaussian: N(0, I) is stretched along each of the orthonormal rows of
    /// `directions` by that row's factor in `stretches`, and then each coordinate is scaled by its sd.
    pub fn low_rank(
        mean: Vec<f64>,
        sds: Vec<f64>,
        directions: Array2<f64>,
        stretches: Vec<f64>,
    ) -> Result<Self> {
        Self::diagonal(mean, sds)?.stretched(directions, &stretches)
    }

    /// The Gaussian of x when z is stretched along each of the orthonormal rows of `directions` by that row's
    /// factor in `stretches`.
    pub fn stretched(mut self, directions: Array2<f64>, stretches: &[f64]) -> Result<Self> {
        let (rank, dim) = (stretches.len(), self.dim());
        let shape = format!("{} × {}", directions.nrows(), directions.ncols());
        require(directions.dim() == (rank, dim), "the directions", &format!("{rank} × {dim}"), shape)?;
        stretches.iter().try_for_each(|&stretch| require_positive("a reference sd", stretch))?;
        if rank == 0 {
            return Ok(self);
        }
        let error = (product(&directions, &directions.t()) - Array2::<f64>::eye(rank)).abs().sum();
        require(error < 1e-6, "the directions' distance from orthonormal", "below 1e-6", error)?;
        let duals = directions.as_standard_layout().into_owned();
        let mut images = duals.clone();
        self.apply(&duals, &mut images);
        images *= &(&aview1(stretches) - 1.0).insert_axis(Axis(1));
        self.add_term(LowRank {
            images,
            duals,
            log_volume: stretches.iter().map(|stretch| stretch.ln()).sum(),
        });
        Ok(self)
    }

    /// The number of directions in the low-rank term.
    pub fn rank(&self) -> usize {
        self.low_rank.as_ref().map_or(0, |term| term.duals.nrows())
    }

    pub(super) fn add_term(&mut self, term: LowRank) {
        self.low_rank = Some(match &self.low_rank {
            Some(earlier) => earlier.plus(&term),
            None => term,
        });
    }
}
