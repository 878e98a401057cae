mod large;
mod low_rank;
mod stored;

use ndarray::{Array1, Array2, ArrayRef2, s};
use serde::{Deserialize, Serialize};

use self::low_rank::LowRank;
pub use self::stored::ReferenceFormat1;
use crate::factor::Shared;
use crate::linalg::{cholesky, invert_lower, multiply, product, solve_lower};
use crate::simd::vectorized;
use crate::{Error, Result, flat, flat_mut, require, require_positive, single};

/// A Gaussian N(μ, LLᵀ) that approximates a target. Chains run in z, where x = μ + Lz.
///
/// L is lower triangular on the leading coordinates and diagonal on the rest. Either part may be empty.
/// In a large model that is followed by a sparse or triangular factor. A low-rank term may be added to either.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "stored::Format2", into = "stored::Format2")]
pub struct Reference {
    mean: Vec<f64>,
    dense_block: Array2<f64>,
    scales: Vec<f64>,
    factor: Option<Shared>,
    low_rank: Option<LowRank>,
}

impl Reference {
    /// N(0, I), under which z is x.
    pub fn standard(dim: usize) -> Self {
        Self {
            mean: vec![0.0; dim],
            dense_block: Array2::zeros((0, 0)),
            scales: vec![1.0; dim],
            factor: None,
            low_rank: None,
        }
    }

    /// Independent coordinates with these means and standard deviations.
    pub fn diagonal(mean: Vec<f64>, sds: Vec<f64>) -> Result<Self> {
        Self::new(mean, &Array2::zeros((0, 0)), sds)
    }

    /// A Gaussian with a full covariance matrix.
    pub fn dense(mean: Vec<f64>, covariance: &ArrayRef2<f64>) -> Result<Self> {
        Self::new(mean, covariance, Vec::new())
    }

    /// The leading coordinates have this `covariance`. The rest are independent, with these `sds`.
    pub fn new(mean: Vec<f64>, covariance: &ArrayRef2<f64>, sds: Vec<f64>) -> Result<Self> {
        Self::from_parts(mean, factor(covariance, "covariance")?, sds)
    }

    /// As [`new`](Self::new), from the inverse of the covariance.
    pub fn from_precision(mean: Vec<f64>, precision: &ArrayRef2<f64>, sds: Vec<f64>) -> Result<Self> {
        // Factoring in reverse order makes the inverse transpose lower triangular, with no second factoring.
        let reversed = factor(&precision.slice(s![..;-1, ..;-1]), "precision")?;
        let dense_block =
            invert_lower(&reversed).t().slice(s![..;-1, ..;-1]).as_standard_layout().into_owned();
        Self::from_parts(mean, dense_block, sds)
    }

    fn from_parts(mean: Vec<f64>, dense_block: Array2<f64>, scales: Vec<f64>) -> Result<Self> {
        let dim = dense_block.nrows() + scales.len();
        require(mean.len() == dim, "the length of the reference's mean", &dim.to_string(), mean.len())?;
        mean.iter().try_for_each(|mean| require(mean.is_finite(), "a reference mean", "finite", mean))?;
        scales.iter().chain(dense_block.diag()).try_for_each(|&sd| require_positive("a reference sd", sd))?;
        Ok(Self { mean, dense_block, scales, factor: None, low_rank: None })
    }

    /// The number of coordinates.
    pub fn dim(&self) -> usize {
        self.mean.len()
    }

    /// The number of leading coordinates that are correlated, apart from any [factor](Self::is_factored).
    pub fn dense_dim(&self) -> usize {
        self.dense_block.nrows()
    }

    /// The mean, μ.
    pub fn mean(&self) -> &[f64] {
        &self.mean
    }

    /// The variance of each coordinate.
    pub fn variances(&self) -> Vec<f64> {
        let variances = match self.operator() {
            Some(factor) => self.factored_variances(factor),
            None => {
                let leading = self.dense_block.rows().into_iter().map(|row| row.dot(&row));
                leading.chain(self.scales.iter().map(|scale| scale * scale)).collect()
            }
        };
        let Some(term) = &self.low_rank else { return variances };
        let mut mapped_duals = term.duals.clone();
        self.apply_base(&term.duals, &mut mapped_duals);
        (term.variances(mapped_duals) + Array1::from(variances)).to_vec()
    }

    /// The variance of each combination of the coordinates, given its few weights that are not zero.
    pub fn variances_of(&self, combinations: &[Vec<(usize, f64)>]) -> Vec<f64> {
        let (dense, no_term) = (self.dense_dim(), Array2::zeros((0, self.dim())));
        if self.factor.is_some() {
            return combinations.chunks(32).flat_map(|block| self.factored_variances_of(block)).collect();
        }
        let (images, duals) =
            self.low_rank.as_ref().map_or((&no_term, &no_term), |term| (&term.images, &term.duals));
        let overlaps = product(duals, &duals.t());
        // Lᵀa is Bᵀa, which is as sparse as a beyond the dense block, and a multiple of each dual.
        let variance = |weights: &Vec<(usize, f64)>| {
            let (mut leading, mut base, mut multiples) =
                (Array1::zeros(dense), Vec::new(), Array1::zeros(duals.nrows()));
            for &(i, weight) in weights {
                multiples.scaled_add(weight, &images.column(i));
                match i.checked_sub(dense) {
                    Some(later) => base.push((i, weight * self.scales[later])),
                    None => leading.scaled_add(weight, &self.dense_block.row(i)),
                }
            }
            let entries = leading.into_iter().enumerate().chain(base);
            let of_base = entries.map(|(i, entry)| entry * (entry + 2.0 * multiples.dot(&duals.column(i))));
            of_base.sum::<f64>() + multiples.dot(&overlaps.dot(&multiples))
        };
        combinations.iter().map(variance).collect()
    }

    /// ln det L, the logarithm of the Gaussian's volume up to a constant.
    pub fn log_volume(&self) -> f64 {
        self.dense_block.diag().iter().chain(&self.scales).map(|scale| scale.ln()).sum::<f64>()
            + self.operator().map_or(0.0, |factor| factor.log_volume())
            + self.low_rank.as_ref().map_or(0.0, |term| term.log_volume)
    }

    /// Writes Lz for each row z.
    pub fn apply(&self, z: &ArrayRef2<f64>, out: &mut ArrayRef2<f64>) {
        self.apply_base(z, out);
        if let Some(term) = &self.low_rank {
            term.add(z, out);
        }
    }

    /// Writes Lᵀg for each row g, which turns a gradient in x into one in z.
    pub fn apply_transpose(&self, gradients: &ArrayRef2<f64>, out: &mut ArrayRef2<f64>) {
        match self.operator() {
            Some(factor) => self.factored_transpose(factor, gradients, out),
            None => self.transform(&self.dense_block, gradients, out),
        }
        if let Some(term) = &self.low_rank {
            term.add_transpose(gradients, out);
        }
    }

    /// [`apply`](Self::apply) without the low-rank term.
    fn apply_base(&self, z: &ArrayRef2<f64>, out: &mut ArrayRef2<f64>) {
        self.transform(&self.dense_block.t(), z, out);
        if let Some(factor) = self.operator() {
            factor.apply(out);
        }
    }

    fn transform(&self, dense_block: &ArrayRef2<f64>, rows: &ArrayRef2<f64>, out: &mut ArrayRef2<f64>) {
        let (dense, dim) = (self.dense_dim(), self.dim());
        if dense == dim {
            return multiply(out, rows, dense_block);
        }
        if dense > 0 {
            multiply(&mut out.slice_mut(s![.., ..dense]), &rows.slice(s![.., ..dense]), dense_block);
        }
        vectorized(
            #[inline(always)]
            || {
                for (out, row) in flat_mut(out).chunks_exact_mut(dim).zip(flat(rows).chunks_exact(dim)) {
                    for ((out, entry), scale) in out[dense..].iter_mut().zip(&row[dense..]).zip(&self.scales)
                    {
                        *out = entry * scale;
                    }
                }
            },
        );
    }

    /// Writes x = μ + Lz for each row z.
    pub fn unwhiten(&self, z: &ArrayRef2<f64>, points: &mut ArrayRef2<f64>) {
        self.apply(z, points);
        for point in flat_mut(points).chunks_exact_mut(self.dim()) {
            point.iter_mut().zip(&self.mean).for_each(|(x, mean)| *x += mean);
        }
    }

    /// [`unwhiten`](Self::unwhiten), into a new block.
    pub fn points_at(&self, z: &ArrayRef2<f64>) -> Array2<f64> {
        let mut points = Array2::zeros(z.dim());
        self.unwhiten(z, &mut points);
        points
    }

    /// z = L⁻¹(x − μ) for each row x.
    pub fn whiten(&self, points: &ArrayRef2<f64>) -> Array2<f64> {
        let gaps = Array2::from_shape_fn(points.dim(), |(chain, i)| points[(chain, i)] - self.mean[i]);
        let mut z = self.invert_base(gaps);
        if let Some(term) = &self.low_rank {
            term.invert(&mut z, &self.invert_base(term.images.clone()));
        }
        z
    }

    fn invert_base(&self, mut rows: Array2<f64>) -> Array2<f64> {
        if let Some(factor) = self.operator() {
            factor.invert(&mut rows);
        }
        let (leading, mut rest) = rows.view_mut().split_at(ndarray::Axis(1), self.dense_dim());
        solve_lower(&self.dense_block, &mut leading.reversed_axes());
        rest /= &ndarray::aview1(&self.scales);
        rows
    }

    /// The Gaussian of x when z follows `inner` and not N(0, I). `inner` must have the same dimension, and no
    /// sparse or triangular factor.
    pub fn compose(&self, inner: &Self) -> Result<Self> {
        require(inner.factor.is_none(), "the inner reference", "diagonal, dense or low-rank", "factored")?;
        let dim = self.dim();
        require(inner.dim() == dim, "the inner reference's dimension", &dim.to_string(), inner.dim())?;
        let mean = self.points_at(&single(&inner.mean));
        let dense = self.dense_dim().max(inner.dense_dim());
        let ((outer_block, outer_scales), (inner_block, inner_scales)) =
            (self.split(dense), inner.split(dense));
        let mut composed = Self {
            mean: mean.into_iter().collect(),
            dense_block: product(&outer_block, &inner_block),
            scales: outer_scales.iter().zip(inner_scales).map(|(outer, inner)| outer * inner).collect(),
            factor: self.factor.clone(),
            low_rank: self.low_rank.clone(),
        };
        // (B + T)(D + S) = BD + TD + LS, for the outer term T and the inner term S.
        if let Some(term) = &mut composed.low_rank {
            inner.transform(&inner.dense_block, &term.duals.clone(), &mut term.duals);
        }
        if let Some(mut term) = inner.low_rank.clone() {
            self.apply(&term.images.clone(), &mut term.images);
            composed.add_term(term);
        }
        Ok(composed)
    }

    /// The same Gaussian about another mean, which must be finite and have its dimension.
    pub fn centred_at(&self, mean: Vec<f64>) -> Result<Self> {
        let centred = Self::from_parts(mean, self.dense_block.clone(), self.scales.clone())?;
        Ok(Self { factor: self.factor.clone(), low_rank: self.low_rank.clone(), ..centred })
    }

    /// L with its dense block grown to `dense` coordinates.
    fn split(&self, dense: usize) -> (Array2<f64>, &[f64]) {
        let own = self.dense_dim();
        let (absorbed, rest) = self.scales.split_at(dense - own);
        let mut dense_block = Array2::zeros((dense, dense));
        dense_block.slice_mut(s![..own, ..own]).assign(&self.dense_block);
        dense_block.diag_mut().slice_mut(s![own..]).assign(&Array1::from(absorbed.to_vec()));
        (dense_block, rest)
    }
}

fn factor(matrix: &ArrayRef2<f64>, name: &str) -> Result<Array2<f64>> {
    let shape = format!("{} × {}", matrix.nrows(), matrix.ncols());
    require(matrix.is_square(), &format!("the reference's {name}"), "square", shape)?;
    cholesky(matrix).ok_or_else(|| Error::Input(format!("the reference's {name} is not positive definite")))
}
