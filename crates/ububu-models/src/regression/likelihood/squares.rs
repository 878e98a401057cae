//! The gaussian family's likelihood from sufficient statistics, so that a gradient does not touch the rows.

use ndarray::{Array1, Array2, Axis};
use ububu_core::simd::{dot, vectorized};
use ububu_core::{Result, linalg};

use crate::regression::kernels::gram::Gram;
use crate::regression::kernels::operator::Operator;
use crate::regression::kernels::special::LOG_ROOT_TAU;
use crate::regression::kernels::tiles::{ROWS, Tiles};
use crate::regression::reparameterisation::expansion::Expansion;
use crate::regression::reparameterisation::groups::Groups;
use crate::regression::reparameterisation::quadratic::Quadratic;
use crate::regression::reparameterisation::whitening::{Law, Whitening};
use ububu_formula::message::input;

/// The least ratio of a sum of squares to the parts that cancel in it: the root of the rounding unit, so that
/// half the digits survive.
const LEAST_REMAINDER: f64 = 1.5e-8;

/// The weighted residual sum of squares.
///
/// Without groups it is `floor + |root · θ − aim|²`, which rounding cannot make negative. Group terms subtract from
/// that, and where they leave too little of it the sum is taken over the rows.
pub(crate) struct Squares {
    /// The sum of the weights.
    rows: f64,
    columns: usize,
    root: Operator,
    transposed: Operator,
    aim: Vec<f64>,
    floor: f64,
    /// What each group term adds to minus half the sum.
    terms: Vec<Quadratic>,
    /// The rows of a model with groups.
    pub observed: Option<Observed>,
}

pub(crate) struct Observed {
    pub design: Tiles,
    pub y: Vec<f64>,
    pub weights: Vec<f64>,
}

impl Observed {
    /// The log likelihood times σ², which is its own expansion.
    pub fn expansion(&self) -> Expansion {
        let pulls = self.y.iter().zip(&self.weights).map(|(y, weight)| y * weight).collect();
        Expansion { pulls: vec![pulls], weights: vec![vec![self.weights.clone()]] }
    }
}

impl Squares {
    /// Summarises the rows. Also returns the whitening that is exact under a normal prior with this
    /// precision matrix and mean.
    pub fn new(
        observed: Observed,
        groups: &[Groups],
        precision: &Array2<f64>,
        mean: &Array1<f64>,
    ) -> Result<(Self, Whitening)> {
        let Observed { design, y, weights } = &observed;
        let (columns, rows) = (design.columns, weights.iter().sum::<f64>());
        let gram = Gram::new(design).weighted(weights);
        // The rows of `basis` diagonalise both matrices. The ridge keeps a very wide prior from making their
        // sum singular in floating point.
        let mut sum = &gram + precision;
        sum.diag_mut().mapv_inplace(|entry| entry * (1.0 + 1e-10));
        let singular = || input!("the predictors or their priors are on scales too extreme to compute with");
        let lower = linalg::cholesky(&sum).ok_or_else(singular)?;
        let inverse = linalg::invert_lower(&lower);
        let whitened = linalg::product(&linalg::product(&inverse, &gram), &inverse.t());
        let (shares, vectors) = linalg::symmetric_eigen(&whitened).ok_or_else(singular)?;
        let basis = linalg::product(&vectors.t(), &inverse);
        let dual = linalg::product(&vectors.t(), &lower.t());

        // Along a direction that the rows do not span, the share is rounding error.
        let lengths = basis.map_axis(Axis(1), |row| (&row * &row).dot(&gram.diag()));
        let spanned = |k: usize| shares[k] > 1e-14 * lengths[k] && k + design.rows >= columns;
        let data = Array1::from_shape_fn(columns, |k| if spanned(k) { shares[k] } else { 0.0 });
        // Least squares, refined once, so that the floor comes from the residuals and not from a difference.
        let mut best = Array1::zeros(columns);
        for _ in 0..2 {
            let pull = basis.dot(&residuals(&observed, &best.dot(&basis).to_vec()).1);
            best += &Array1::from_shape_fn(columns, |k| if spanned(k) { pull[k] / data[k] } else { 0.0 });
        }
        let floor = residuals(&observed, &best.dot(&basis).to_vec()).0;
        let kept: Vec<usize> = (0..columns).filter(|&k| spanned(k)).collect();
        if floor < 1e-24 * rows && rows.max(y.len() as f64) > kept.len() as f64 {
            return Err(input!("the predictors give the response exactly, so there is no noise to estimate"));
        }
        let root =
            Array2::from_shape_fn((kept.len(), columns), |(i, j)| data[kept[i]].sqrt() * dual[(kept[i], j)]);
        let [root, transposed] = Operator::pair(&root)?;
        let Expansion { pulls, weights } = observed.expansion();
        let term = |last: usize| Quadratic::new(design, &groups[..=last], &weights[0], &pulls[0]);
        let terms = (0..groups.len()).map(term).collect();
        let squares = Self {
            rows,
            columns,
            root,
            transposed,
            aim: kept.iter().map(|&k| data[k].sqrt() * best[k]).collect(),
            floor: if y.len() > kept.len() { floor } else { 0.0 },
            terms,
            observed: (!groups.is_empty()).then_some(observed),
        };
        let weighted = linalg::product(&basis, precision);
        let law = Law::Conjugate {
            data_pull: (&data * &best).to_vec(),
            data: data.to_vec(),
            prior: (&weighted * &basis).sum_axis(Axis(1)).mapv(|entry| entry.max(1e-300)).to_vec(),
            prior_pull: weighted.dot(mean).to_vec(),
        };
        Ok((squares, Whitening::new(vec![0.0; columns], &basis, -lower.diag().ln().sum(), law)?))
    }

    /// What [`evaluate`](Self::evaluate) leaves out of the log likelihood.
    pub fn log_normaliser(&self) -> f64 {
        -LOG_ROOT_TAU * self.rows
    }

    /// Writes the gradient of the log likelihood over zeros and adds its value, for parameters that lie end to end.
    /// The log of sigma follows the coefficients, and `spare` is as long as the parameters.
    pub fn evaluate(
        &self,
        groups: &[Groups],
        parameters: &[f64],
        gradients: &mut [f64],
        values: &mut [f64],
        spare: &mut [f64],
    ) {
        let (width, dim) = (values.len(), parameters.len() / values.len());
        spare.fill(0.0);
        self.root.add_products(width, (parameters, dim), (spare, dim));
        vectorized(
            #[inline(always)]
            || {
                for (chain, total) in values.iter_mut().enumerate() {
                    let own = chain * dim..(chain + 1) * dim;
                    let (parameters, gradient) = (&parameters[own.clone()], &mut gradients[own.clone()]);
                    // Past the fitted values there is still room for any term's effects.
                    let (fitted, spare) = spare[own].split_at_mut(self.aim.len());
                    let log_sigma = parameters[self.columns];
                    let precision = (-2.0 * log_sigma).exp();
                    fitted.iter_mut().zip(&self.aim).for_each(|(fitted, aim)| *fitted = aim - *fitted);
                    let fixed = self.floor + dot(fitted, fitted);
                    let mut value = -0.5 * precision * fixed;
                    fitted.iter_mut().for_each(|residual| *residual *= precision);
                    let coefficients = &parameters[..self.columns];
                    let mut parts = fixed + self.rows * dot(coefficients, coefficients);
                    for (quadratic, term) in self.terms.iter().zip(groups) {
                        value += quadratic.evaluate(term, precision, parameters, gradient, spare);
                        parts += quadratic.size(term, parameters, spare);
                    }
                    if let Some(observed) = &self.observed
                        && -2.0 * value < LEAST_REMAINDER * precision * parts
                    {
                        fitted.fill(0.0);
                        value = over_rows(observed, groups, parameters, gradient);
                    }
                    gradient[self.columns] -= 2.0 * value + self.rows;
                    *total += value - self.rows * log_sigma;
                }
            },
        );
        self.transposed.add_products(width, (spare, dim), (gradients, dim));
    }
}

/// Minus half the sum of squares over σ², from the residuals themselves. Overwrites its gradient in the
/// coefficients and effects.
#[cold]
fn over_rows(observed: &Observed, groups: &[Groups], parameters: &[f64], gradient: &mut [f64]) -> f64 {
    let Observed { design, y, weights } = observed;
    let (precision, mut squares) = ((-2.0 * parameters[design.columns]).exp(), 0.0);
    gradient.fill(0.0);
    for (tile, y) in y.chunks(ROWS).enumerate() {
        let fixed = design.product(tile, parameters);
        let mut scores = [0.0; ROWS];
        for (lane, row) in (tile * ROWS..).take(y.len()).enumerate() {
            let varying: f64 = groups.iter().map(|term| term.effect_on(row, parameters)).sum();
            let residual = y[lane] - fixed[lane] - varying;
            squares += weights[row] * residual * residual;
            scores[lane] = precision * weights[row] * residual;
            for term in groups {
                for k in 0..term.size() {
                    gradient[term.index(row, k)] += scores[lane] * term.columns.get(row, k);
                }
            }
        }
        gradient.iter_mut().zip(design.tile(tile)).for_each(|(entry, column)| *entry += dot(column, &scores));
    }
    -0.5 * precision * squares
}

/// The weighted sum of squares of y − Xθ, and its weighted product with Xᵀ.
fn residuals(Observed { design, y, weights }: &Observed, theta: &[f64]) -> (f64, Array1<f64>) {
    let residuals = Vec::from_iter(y.iter().zip(design.times(theta)).map(|(y, fitted)| y - fitted));
    let weighted = Vec::from_iter(residuals.iter().zip(weights).map(|(residual, weight)| residual * weight));
    (dot(&residuals, &weighted), design.transposed_times(&weighted))
}
