use ndarray::ArrayRef2;
use ububu_core::simd::{dot, exp, ln, ln_1p, vectorized};
use ububu_core::{ModelError, Result, SparseMatrix, Target, require, require_positive, row, row_mut};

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

/// ln(1 + e^η) and its derivative.
#[inline(always)]
fn softplus(predictor: f64) -> (f64, f64) {
    let small = exp(-predictor.abs());
    (predictor.max(0.0) + ln_1p(small), if predictor > 0.0 { 1.0 } else { small } / (1.0 + small))
}

impl Response {
    /// One row's log likelihood, its slope in η, and minus its second derivative.
    #[inline(always)]
    fn terms(self, y: f64, predictor: f64) -> [f64; 3] {
        match self {
            Self::Gaussian { sd } => {
                let (gap, precision) = (y - predictor, 1.0 / (sd * sd));
                [-0.5 * precision * gap * gap, precision * gap, precision]
            }
            Self::Bernoulli => {
                let (normaliser, chance) = softplus(predictor);
                [y * predictor - normaliser, y - chance, chance * (1.0 - chance)]
            }
            Self::Poisson => {
                let mean = exp(predictor);
                [y * predictor - mean, y - mean, mean]
            }
            Self::SoftplusPoisson => {
                // Further down the mean would underflow, and its logarithm is η to the last digit.
                let floored = predictor.max(-500.0);
                let (mean, slope) = softplus(floored);
                let ratio = slope / mean;
                let curvature = (slope - y * ratio) * (1.0 - slope) + y * ratio * ratio;
                [y * (ln(mean) + (predictor - floored)) - mean, y * ratio - slope, curvature]
            }
        }
    }

    /// Replaces each η by its slope, and writes each row's log likelihood.
    #[inline(always)]
    fn differentiate(self, responses: &[f64], predictors: &mut [f64], values: &mut [f64]) {
        for ((&y, predictor), value) in responses.iter().zip(predictors).zip(values) {
            [*value, *predictor, _] = self.terms(y, *predictor);
        }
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
        let names = crate::examples::coordinate_names(dim).collect();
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
    ububu_core::Reference::from_sparse_precision(vec![0.0; dim], &nudged).map(drop).map_err(|cause| {
        crate::message::input!("the prior precision must be positive semi-definite: {cause}")
    })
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
            // Naming the family in each arm keeps the choice out of the vector loop.
            vectorized(
                #[inline(always)]
                || match self.response {
                    Response::Gaussian { sd } => {
                        Response::Gaussian { sd }.differentiate(responses, predictors, terms)
                    }
                    Response::Bernoulli => Response::Bernoulli.differentiate(responses, predictors, terms),
                    Response::Poisson => Response::Poisson.differentiate(responses, predictors, terms),
                    Response::SoftplusPoisson => {
                        Response::SoftplusPoisson.differentiate(responses, predictors, terms)
                    }
                },
            );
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
        let from_data = rows.flat_map(|row| {
            let predictor = self.design.row(row).map(|(i, value)| value * x[i]).sum();
            let [.., curvature] = self.response.terms(self.responses[row], predictor);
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
