//! References that correlate all of a large model's coordinates.

use ndarray::{Array2, ArrayRef2, Axis, s};

use super::Reference;
use crate::factor::{Factor, Operator, Shared, SparseFactor, Triangle};
use crate::{Error, Result, SparseMatrix, require};

impl Reference {
    /// The Gaussian with this sparse, symmetric precision. L is a solve with its Cholesky factor, in an
    /// approximate minimum degree order. A factor of more than 2·10⁸ entries is refused before it is made.
    pub fn from_sparse_precision(mean: Vec<f64>, precision: &SparseMatrix) -> Result<Self> {
        Self::from_sparse_precision_within(mean, precision, usize::MAX)
    }

    /// As [`from_sparse_precision`](Self::from_sparse_precision), but also refuses a factor of more than
    /// `most_entries`.
    pub fn from_sparse_precision_within(
        mean: Vec<f64>,
        precision: &SparseMatrix,
        most_entries: usize,
    ) -> Result<Self> {
        require(precision.is_symmetric(), "the reference's precision", "symmetric", "not")?;
        let (factor, pivots) = SparseFactor::new(precision, most_entries)?;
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

    fn with_factor(mean: Vec<f64>, factor: Factor, scales: Vec<f64>) -> Result<Self> {
        Ok(Self { factor: Some(Shared::new(factor)), ..Self::diagonal(mean, scales)? })
    }

    /// Whether this has a sparse, triangular or low-rank part, and so correlates every coordinate.
    pub fn is_factored(&self) -> bool {
        self.factor.is_some() || self.low_rank.is_some()
    }

    pub(super) fn operator(&self) -> Option<&dyn Operator> {
        self.factor.as_ref().map(Shared::operator)
    }

    /// The dense block's columns go through the factor one by one. The rest are a diagonal covariance.
    pub(super) fn factored_variances(&self, factor: &dyn Operator) -> Vec<f64> {
        let dense = self.dense_dim();
        let mut columns = Array2::zeros((dense, self.dim()));
        if dense > 0 {
            columns.slice_mut(s![.., ..dense]).assign(&self.dense_block.t());
            factor.apply(&mut columns);
        }
        let rest: Vec<_> = std::iter::repeat_n(0.0, dense).chain(self.scales.iter().map(|s| s * s)).collect();
        (columns.pow2().sum_axis(Axis(0)) + ndarray::aview1(&factor.variances(&rest))).to_vec()
    }

    pub(super) fn factored_variances_of(&self, combinations: &[Vec<(usize, f64)>]) -> Vec<f64> {
        let mut weights = Array2::zeros((combinations.len(), self.dim()));
        for (index, own) in combinations.iter().enumerate() {
            own.iter().for_each(|&(i, weight)| weights[(index, i)] = weight);
        }
        self.apply_transpose(&weights.clone(), &mut weights);
        weights.pow2().sum_axis(Axis(1)).to_vec()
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
            self.transform(&self.dense_block, &out.to_owned(), out);
        }
    }
}
