use ndarray::{Array1, Array2, ArrayRef2, Axis};
use ububu_core::linalg::{cholesky, product, solve_lower};
use ububu_core::simd::dot;
use ububu_core::{DataSum, ModelError, Quantities, Stream, Target, row};

use super::coordinates::coordinate_names;
use crate::{Column, Family, Regression, Specification, Table};

const DIM: usize = 5;
const ROWS: usize = 100;

/// A logistic regression with 5 coefficients and 100 rows, generated from a fixed seed.
///
/// The covariates are random signs, standardised. The true coefficients are uniform on (0, 1), and the prior is
/// normal with precision XᵀX/n. It reports the coefficients as `x[1]` to `x[5]`; its coordinates are those of
/// a [`Regression`].
pub struct Logistic {
    /// With XᵀX/n = LLᵀ, this regression is on XL⁻ᵀ, whose coefficients Lᵀx have a standard normal prior.
    regression: Regression,
    /// L⁻ᵀ.
    unwhiten: Array2<f64>,
}

impl Logistic {
    /// The covariates, with one row for each response, and the responses.
    pub fn data() -> (Array2<f64>, Vec<f64>) {
        let mut stream = Stream::from_seed(1);
        let signs = Array2::from_shape_simple_fn((ROWS, DIM), || stream.normal().signum());
        let covariates = (&signs - signs.sum_axis(Axis(0)) / ROWS as f64) / signs.std_axis(Axis(0), 1.0);
        let predictors = covariates.dot(&Array1::from_shape_simple_fn(DIM, || stream.uniform()));
        let responses = predictors.iter().map(|eta| f64::from(stream.uniform() * (1.0 + (-eta).exp()) < 1.0));
        (covariates, responses.collect())
    }
}

impl Default for Logistic {
    fn default() -> Self {
        let (covariates, responses) = Self::data();
        let precision = product(&covariates.t(), &covariates) / ROWS as f64;
        let mut unwhiten = Array2::eye(DIM);
        let lower = cholesky(&precision).expect("the fixed covariates have full rank");
        solve_lower(&lower, &mut unwhiten.view_mut().reversed_axes());
        let whitened = product(&covariates, &unwhiten);
        let columns = (0..DIM).map(|j| (format!("z{j}"), Column::numbers(whitened.column(j).to_vec())));
        let specification =
            Specification { prior_sd: Some(1.0), ..Specification::new("y ~ 0 + .", Family::Bernoulli) };
        let regression = Table::from_columns(columns.chain([("y".into(), Column::numbers(responses))]))
            .and_then(|table| Regression::new(&table, &specification))
            .expect("the fixed data make a valid regression");
        Self { regression, unwhiten }
    }
}

impl Target for Logistic {
    fn dim(&self) -> usize {
        DIM
    }

    fn log_density(&self, x: &[f64], gradient: &mut [f64]) -> Result<f64, ModelError> {
        self.regression.log_density(x, gradient)
    }

    fn log_density_block(
        &self,
        points: &ArrayRef2<f64>,
        gradients: &mut ArrayRef2<f64>,
        values: Option<&mut [f64]>,
        scratch: &mut Vec<f64>,
    ) -> Result<(), ModelError> {
        self.regression.log_density_block(points, gradients, values, scratch)
    }

    fn hessian(&self, x: &[f64]) -> Result<Option<Array2<f64>>, ModelError> {
        self.regression.hessian(x)
    }

    fn data_sum(&self) -> Option<&dyn DataSum> {
        self.regression.data_sum()
    }

    fn quantities(&self) -> Option<&dyn Quantities> {
        Some(self)
    }

    fn is_log_concave(&self) -> bool {
        true
    }

    fn is_smooth(&self) -> bool {
        true
    }
}

impl Quantities for Logistic {
    fn names(&self) -> Vec<String> {
        coordinate_names(DIM).collect()
    }

    fn evaluate(&self, x: &[f64], values: &mut [f64]) -> Result<(), ModelError> {
        let mut whitened = [0.0; DIM];
        self.regression.evaluate(x, &mut whitened)?;
        values.iter_mut().enumerate().for_each(|(i, value)| *value = dot(row(&self.unwhiten, i), &whitened));
        Ok(())
    }
}
