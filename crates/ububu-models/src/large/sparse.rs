use ndarray::ArrayRef2;
use ububu_core::simd::{Real, dot, exp, larger, ln, ln_1p, vectorized};
use ububu_core::{ModelError, Result, SparseMatrix, Target, require, require_positive, row, row_mut};
use ububu_formula::message::input;

use crate::regression::likelihood::families::{Binomial, Normal, Poisson};
use crate::regression::likelihood::outcome::{CONSTANTS, Rowwise, Terms};
use crate::regression::likelihood::sigmoid::Logit;

/// The most products that may be added up into a Hessian. Rows with more are not sparse enough to gain.
const MAX_HESSIAN_TERMS: usize = 100_000_000;

/// How a response y depends on its linear predictor η.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Response {
    /// Normal with mean η.
    Gaussian {
        /// The known standard deviation.
        sd: f64,
    },
    /// 1 with probability 1 / (1 + e^−η), and otherwise 0.
    Bernoulli,
    /// Poisson with mean e^η.
    Poisson,
    /// Poisson with mean ln(1 + e^η).
    SoftplusPoisson,
}

/// Poisson counts under the softplus link, which no formula has.
struct SoftplusPoisson;

impl Rowwise for SoftplusPoisson {
    #[inline(always)]
    fn terms<R: Real>(eta: R, [y, _]: [R; 2], _: [R; CONSTANTS]) -> Terms<R> {
        // Further down the mean would underflow, and its logarithm is η to the last digit.
        let floored = larger(-R::REACH, eta);
        let small = exp(-floored.abs());
        let mean = larger(R::ZERO, floored) + ln_1p(small);
        let rise = if floored > R::ZERO { R::ONE } else { small } / (R::ONE + small);
        Terms::new(y * (ln(mean) + (eta - floored)) - mean, y * (rise / mean) - rise)
    }
}

/// Replaces each η by its slope, and writes each row's log likelihood up to a constant.
fn differentiate<F: Rowwise>(constant: f64, responses: &[f64], etas: &mut [f64], values: &mut [f64]) {
    vectorized(
        #[inline(always)]
        || {
            let mut constants = [0.0; CONSTANTS];
            constants[0] = constant;
            for ((&y, eta), value) in responses.iter().zip(etas).zip(values) {
                let terms = F::whole_terms(*eta, [y, 1.0], constants);
                (*value, *eta) = (terms.value, terms.slope);
            }
        },
    );
}

impl Response {
    fn differentiate(self, responses: &[f64], etas: &mut [f64], values: &mut [f64]) {
        match self {
            Self::Gaussian { sd } => differentiate::<Normal<false>>(1.0 / sd, responses, etas, values),
            Self::Bernoulli => differentiate::<Binomial<Logit, true>>(0.0, responses, etas, values),
            Self::Poisson => differentiate::<Poisson>(0.0, responses, etas, values),
            Self::SoftplusPoisson => differentiate::<SoftplusPoisson>(0.0, responses, etas, values),
        }
    }

    /// Minus each row's second derivative in η. Differences are accurate enough, since these only guide the tuning.
    fn curvatures(self, responses: &[f64], etas: &[f64]) -> Vec<f64> {
        let step = |eta: f64| 1e-4 * if let Self::Gaussian { sd } = self { sd + eta.abs() } else { 1.0 };
        let [below, above] = [-1.0, 1.0].map(|sign| {
            let mut slopes = Vec::from_iter(etas.iter().map(|&eta| eta + sign * step(eta)));
            self.differentiate(responses, &mut slopes, &mut vec![0.0; etas.len()]);
            slopes
        });
        (0..etas.len()).map(|row| ((below[row] - above[row]) / (2.0 * step(etas[row]))).max(0.0)).collect()
    }

    fn require_possible(self, row: usize, y: f64) -> Result<()> {
        let (holds, rule) = match self {
            Self::Gaussian { .. } => (y.is_finite(), "finite"),
            Self::Bernoulli => (y == 0.0 || y == 1.0, "0 or 1"),
            Self::Poisson | Self::SoftplusPoisson => (y >= 0.0 && y.fract() == 0.0, "a count"),
        };
        if holds { Ok(()) } else { require(false, &format!("the response in row {}", row + 1), rule, y) }
    }
}

/// A regression with a sparse design matrix X, so that η = Xx, and the prior x ~ N(0, Q⁻¹) with Q sparse.
///
/// Its Hessian is sparse too, so the estimator's reference correlates every coefficient.
///
/// ```
/// use ububu_core::{SparseMatrix, Target};
/// use ububu_models::large::{Response, SparseRegression};
///
/// let design = SparseMatrix::new(3, 2, [(0, 0, 1.0), (1, 0, 1.0), (2, 1, 1.0)])?;
/// let prior = SparseMatrix::new(2, 2, [(0, 0, 2.0), (0, 1, -1.0), (1, 0, -1.0), (1, 1, 2.0)])?;
/// let model = SparseRegression::new(design, Response::Poisson, vec![3.0, 1.0, 0.0], prior)?;
/// assert_eq!(model.dim(), 2);
/// # Ok::<(), ububu_core::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct SparseRegression {
    design: SparseMatrix,
    response: Response,
    responses: Vec<f64>,
    prior_precision: SparseMatrix,
    names: Vec<String>,
}

impl SparseRegression {
    /// A model with one response for each row of `design`. Q must be symmetric and positive semi-definite,
    /// and the data must pin down any direction that it leaves free.
    pub fn new(
        design: SparseMatrix,
        response: Response,
        responses: Vec<f64>,
        prior_precision: SparseMatrix,
    ) -> Result<Self> {
        let (rows, dim) = design.shape();
        require(responses.len() == rows, "the number of responses", &rows.to_string(), responses.len())?;
        responses.iter().enumerate().try_for_each(|(row, &y)| response.require_possible(row, y))?;
        if let Response::Gaussian { sd } = response {
            require_positive("the response's sd", sd)?;
        }
        let (name, shape) = ("the prior precision", prior_precision.shape());
        require(shape == (dim, dim), name, &format!("{dim} × {dim}"), format!("{} × {}", shape.0, shape.1))?;
        require(prior_precision.is_symmetric(), name, "symmetric", "not")?;
        require_semidefinite(&prior_precision)?;
        let names = crate::examples::coordinates::coordinate_names(dim).collect();
        Ok(Self { design, response, responses, prior_precision, names })
    }

    /// Names the coefficients.
    pub fn with_names(self, names: Vec<String>) -> Result<Self> {
        require(names.len() == self.dim(), "the number of names", &self.dim().to_string(), names.len())?;
        Ok(Self { names, ..self })
    }
}

/// The model promises to be log-concave, which a negative eigenvalue would make untrue.
fn require_semidefinite(precision: &SparseMatrix) -> Result<()> {
    let dim = precision.shape().0;
    let diagonal = |i: usize| precision.row(i).find(|&(j, _)| j == i).map_or(0.0, |(_, value)| value);
    let size = |i: usize| precision.row(i).map(|(_, value)| value.abs()).sum::<f64>();
    // A dominant diagonal, as in random walks and lattices, settles it without a factor.
    if (0..dim).all(|i| (2.0 + 1e-9) * diagonal(i) >= size(i)) {
        return Ok(());
    }
    let nudges = (0..dim).map(|i| (i, i, 1e-9 * size(i) + f64::MIN_POSITIVE));
    let nudged = SparseMatrix::new(dim, dim, precision.entries().chain(nudges))?;
    ububu_core::Reference::from_sparse_precision(vec![0.0; dim], &nudged)
        .map(drop)
        .map_err(|cause| input!("the prior precision must be positive semi-definite: {cause}"))
}

impl Target for SparseRegression {
    fn dim(&self) -> usize {
        self.names.len()
    }

    fn log_density(&self, x: &[f64], gradient: &mut [f64]) -> Result<f64, ModelError> {
        super::as_block(self, x, gradient)
    }

    fn log_density_block(
        &self,
        points: &ArrayRef2<f64>,
        gradients: &mut ArrayRef2<f64>,
        mut values: Option<&mut [f64]>,
        scratch: &mut Vec<f64>,
    ) -> Result<(), ModelError> {
        let responses = &self.responses;
        scratch.resize(2 * responses.len(), 0.0);
        let (predictors, terms) = scratch.split_at_mut(responses.len());
        for chain in 0..points.nrows() {
            let (x, gradient) = (row(points, chain), row_mut(gradients, chain));
            self.design.multiply(x, predictors);
            self.response.differentiate(responses, predictors, terms);
            self.prior_precision.multiply(x, gradient);
            if let Some(values) = &mut values {
                values[chain] = terms.iter().sum::<f64>() - 0.5 * dot(x, gradient);
            }
            gradient.iter_mut().for_each(|entry| *entry = -*entry);
            self.design.add_transposed(predictors, gradient);
        }
        Ok(())
    }

    fn sparse_hessian(&self, x: &[f64]) -> Result<Option<SparseMatrix>, ModelError> {
        let rows = 0..self.responses.len();
        if rows.clone().map(|row| self.design.row(row).count().pow(2)).sum::<usize>() > MAX_HESSIAN_TERMS {
            return Ok(None);
        }
        let mut predictors = vec![0.0; rows.len()];
        self.design.multiply(x, &mut predictors);
        let curvatures = self.response.curvatures(&self.responses, &predictors);
        let from_data = rows.zip(curvatures).flat_map(|(row, curvature)| {
            let pairs =
                move |(i, a): (usize, f64)| self.design.row(row).map(move |(j, b)| (i, j, a * b * curvature));
            self.design.row(row).flat_map(pairs)
        });
        // Only a curvature that overflowed can fail here.
        let precision = SparseMatrix::new(x.len(), x.len(), self.prior_precision.entries().chain(from_data));
        Ok(precision.ok().map(|precision| -precision))
    }

    fn name(&self, coordinate: usize) -> String {
        self.names[coordinate].clone()
    }

    fn is_log_concave(&self) -> bool {
        true
    }

    fn is_smooth(&self) -> bool {
        true
    }
}
