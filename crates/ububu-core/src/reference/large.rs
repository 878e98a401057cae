//! References that correlate all of a large model's coordinates.

use ndarray::{Array2, ArrayRef2, Axis, s};

use super::Reference;
use crate::factor::{Factor, LowRank, Operator, Shared, SparseFactor, Triangle};
use crate::linalg::product;
use crate::{Error, Result, SparseMatrix, require, require_positive};

impl Reference {
    /// The Gaussian with this sparse, symmetric precision. L is a solve with its Cholesky factor, in an
    /// approximate minimum degree order. A factor of more than 2·10⁸ entries is refused before it is made.
    pub fn from_sparse_precision(mean: Vec<f64>, precision: &SparseMatrix) -> Result<Self> {
        require(precision.is_symmetric(), "the reference's precision", "symmetric", "not")?;
        let (factor, pivots) = SparseFactor::new(precision)?;
        Self::with_factor(mean, Factor::Sparse(factor), pivots.iter().map(|pivot| pivot.powf(-0.5)).collect())
    }

    /// The Gaussian with this dense precision, for thousands of coordinates. The matrix is factored in place,
    /// on the threads that [`share`](crate::parallel::share) finds, and L is kept as half a matrix.
    pub fn from_large_precision(mean: Vec<f64>, precision: Array2<f64>) -> Result<Self> {
        let (rows, columns) = precision.dim();
        require(rows == columns, "the reference's precision", "square", format!("{rows} × {columns}"))?;
        let factor = Triangle::new(precision)
            .ok_or_else(|| Error::Input("the reference's precision is not positive definite".into()))?;
        Self::with_factor(mean, Factor::Triangle(factor), vec![1.0; rows])
    }

    /// A diagonal plus low-rank Gaussian: N(0, I) is stretched along each of the orthonormal rows of
    /// `directions` by that row's factor in `stretches`, and then each coordinate is scaled by its sd.
    pub fn low_rank(
        mean: Vec<f64>,
        sds: Vec<f64>,
        directions: Array2<f64>,
        stretches: Vec<f64>,
    ) -> Result<Self> {
        let (rank, dim) = (stretches.len(), sds.len());
        let shape = format!("{} × {}", directions.nrows(), directions.ncols());
        require(directions.dim() == (rank, dim), "the directions", &format!("{rank} × {dim}"), shape)?;
        sds.iter().chain(&stretches).try_for_each(|&scale| require_positive("a reference sd", scale))?;
        let error = (product(&directions, &directions.t()) - Array2::<f64>::eye(rank)).abs().sum();
        require(error < 1e-8, "the directions' distance from orthonormal", "below 1e-8", error)?;
        let factor = LowRank { sds: sds.into(), directions, stretches: stretches.into() };
        Self::with_factor(mean, Factor::LowRank(factor), vec![1.0; dim])
    }

    fn with_factor(mean: Vec<f64>, factor: Factor, scales: Vec<f64>) -> Result<Self> {
        Ok(Self { factor: Some(Shared::new(factor)), ..Self::diagonal(mean, scales)? })
    }

    /// Whether this came from a sparse, large or low-rank constructor, and so correlates every coordinate.
    pub fn is_factored(&self) -> bool {
        self.factor.is_some()
    }

    pub(super) fn operator(&self) -> Option<&dyn Operator> {
        self.factor.as_ref().map(Shared::operator)
    }

    /// The corner's columns go through the factor one by one. The rest are a diagonal covariance.
    pub(super) fn factored_variances(&self, factor: &dyn Operator) -> Vec<f64> {
        let dense = self.dense_dim();
        let mut columns = Array2::zeros((dense, self.dim()));
        if dense > 0 {
            columns.slice_mut(s![.., ..dense]).assign(&self.corner.t());
            factor.apply(&mut columns);
        }
        let rest: Vec<_> = std::iter::repeat_n(0.0, dense).chain(self.scales.iter().map(|s| s * s)).collect();
        (columns.pow2().sum_axis(Axis(0)) + ndarray::aview1(&factor.variances(&rest))).to_vec()
    }

    pub(super) fn factored_transpose(
        &self,
        factor: &dyn Operator,
        gradients: &ArrayRef2<f64>,
        out: &mut ArrayRef2<f64>,
    ) {
        out.assign(gradients);
        factor.apply_transpose(out);
        if self.dense_dim() == 0 {
            *out *= &*ndarray::aview1(&self.scales);
        } else {
            self.transform(&self.corner, &out.to_owned(), out);
        }
    }
}
