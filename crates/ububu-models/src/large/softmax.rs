use std::ops::Range;

use ndarray::{Array2, ArrayRef2, ArrayView2, ArrayViewMut2, s};
use ububu_core::linalg::{multiply, multiply_add};
use ububu_core::parallel::share;
use ububu_core::simd::{add_scaled, dot, exp, ln, vectorized};
use ububu_core::{ModelError, Quantities, Result, Target, flat, flat_mut, require, require_positive};

/// The rows whose logits stay in cache between the two matrix products.
const TILE: usize = 256;
/// The multiplications for one chain that make a part worth handing to another thread.
const PART_WORK: usize = 1 << 23;
/// The most parts of a gradient. Each has its own copy of the gradient to add into.
const MAX_PARTS: usize = 16;
const MAX_CLASSES: usize = 10_000;

/// Softmax regression on dense features, with independent normal priors on every class's coefficients.
///
/// The coordinates are the coefficients, class after class, named `beta[class,feature]` with both counted
/// from zero. For an intercept, give the features a column of ones.
///
/// ```
/// use ububu_core::{Quantities, Target, ndarray::array};
/// use ububu_models::large::SoftmaxRegression;
///
/// let model = SoftmaxRegression::new(array![[1.0, 0.2], [1.0, 0.9], [1.0, 0.5]], vec![0, 2, 1], 3, 10.0)?;
/// assert_eq!(model.dim(), 6);
/// assert_eq!(model.probabilities(array![[1.0, 0.7]])?.names(), ["p[0,0]", "p[0,1]", "p[0,2]"]);
/// # Ok::<(), ububu_core::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct SoftmaxRegression {
    pub(super) features: Array2<f64>,
    labels: Vec<usize>,
    pub(super) classes: usize,
    pub(super) prior_precision: f64,
}

fn require_finite(features: &ArrayRef2<f64>) -> Result<()> {
    let Some(((row, column), value)) = features.indexed_iter().find(|(_, value)| !value.is_finite()) else {
        return Ok(());
    };
    require(false, &format!("feature {column} of row {row}"), "finite", value)
}

impl SoftmaxRegression {
    /// A model with one label, from 0 to `classes` − 1, for each row of `features`.
    pub fn new(
        features: Array2<f64>,
        labels: Vec<usize>,
        classes: usize,
        prior_precision: f64,
    ) -> Result<Self> {
        let (rows, columns) = features.dim();
        require(labels.len() == rows, "the number of labels", &rows.to_string(), labels.len())?;
        require(columns > 0, "the number of features", "at least 1", columns)?;
        require((2..=MAX_CLASSES).contains(&classes), "the number of classes", "from 2 to 10,000", classes)?;
        let highest = labels.iter().copied().max().unwrap_or(0);
        require(highest < classes, "a label", &format!("below {classes}"), highest)?;
        require_positive("the prior precision", prior_precision)?;
        require_finite(&features)?;
        Ok(Self { features, labels, classes, prior_precision })
    }

    /// The probability of each class for each new row, as test functions named `p[row,class]`.
    pub fn probabilities(&self, features: Array2<f64>) -> Result<ClassProbabilities> {
        let columns = self.features.ncols();
        require(
            features.ncols() == columns,
            "the number of features",
            &columns.to_string(),
            features.ncols(),
        )?;
        require_finite(&features)?;
        Ok(ClassProbabilities { features, classes: self.classes })
    }

    /// Overwrites `gradient` and `values` with these rows' part of the likelihood. `coefficients` has a row
    /// for each class of each chain.
    fn add_rows(&self, rows: Range<usize>, coefficients: &ArrayRef2<f64>, scratch: &mut [f64]) {
        let (gradient, rest) = scratch.split_at_mut(coefficients.len());
        let (values, logits) = rest.split_at_mut(coefficients.nrows() / self.classes);
        let mut gradient = ArrayViewMut2::from_shape(coefficients.dim(), gradient).expect("sizes agree");
        gradient.fill(0.0);
        values.fill(0.0);
        for start in rows.clone().step_by(TILE) {
            let tile = start..rows.end.min(start + TILE);
            let (features, labels) = (self.features.slice(s![tile.clone(), ..]), &self.labels[tile]);
            let mut logits = ArrayViewMut2::from_shape((coefficients.nrows(), labels.len()), &mut *logits)
                .expect("a tile fits");
            multiply(&mut logits, coefficients, &features.t());
            for (logits, value) in
                flat_mut(&mut logits).chunks_mut(self.classes * labels.len()).zip(&mut *values)
            {
                let observed = || labels.iter().enumerate().map(|(row, label)| label * labels.len() + row);
                *value += observed().map(|place| logits[place]).sum::<f64>();
                *value -= softmax(logits, labels.len());
                observed().for_each(|place| logits[place] -= 1.0);
            }
            multiply_add(&mut gradient, -1.0, &logits, &features);
        }
    }
}

/// Turns logits into probabilities, for up to [`TILE`] `rows` laid out class after class. Returns the sum of
/// the logarithms of the normalisers.
fn softmax(logits: &mut [f64], rows: usize) -> f64 {
    let (mut peaks, mut totals) = ([f64::NEG_INFINITY; TILE], [0.0; TILE]);
    let (peaks, totals) = (&mut peaks[..rows], &mut totals[..rows]);
    vectorized(
        #[inline(always)]
        || {
            for class in logits.chunks_exact(rows) {
                for (peak, &logit) in peaks.iter_mut().zip(class) {
                    *peak = if logit > *peak { logit } else { *peak };
                }
            }
            for class in logits.chunks_exact_mut(rows) {
                for ((logit, peak), total) in class.iter_mut().zip(&*peaks).zip(&mut *totals) {
                    *logit = exp(*logit - peak);
                    *total += *logit;
                }
            }
            for (peak, total) in peaks.iter_mut().zip(&mut *totals) {
                (*peak, *total) = (*peak + ln(*total), 1.0 / *total);
            }
            for class in logits.chunks_exact_mut(rows) {
                class.iter_mut().zip(&*totals).for_each(|(chance, scale)| *chance *= scale);
            }
        },
    );
    peaks.iter().sum()
}

/// Writes the probability of each class for each row of `features`, row after row.
pub(super) fn write_probabilities(features: &ArrayRef2<f64>, x: &[f64], out: &mut [f64]) {
    let classes = x.len() / features.ncols();
    let coefficients = ArrayView2::from_shape((classes, features.ncols()), x).expect("sizes agree");
    let mut table = ArrayViewMut2::from_shape((features.nrows(), classes), &mut *out).expect("sizes agree");
    multiply(&mut table, features, &coefficients.t());
    for logits in out.chunks_exact_mut(classes) {
        softmax(logits, 1);
    }
}

impl Target for SoftmaxRegression {
    fn dim(&self) -> usize {
        self.classes * self.features.ncols()
    }

    fn log_density(&self, x: &[f64], gradient: &mut [f64]) -> Result<f64, ModelError> {
        super::as_block(self, x, gradient)
    }

    fn log_density_block(
        &self,
        points: &ArrayRef2<f64>,
        gradients: &mut ArrayRef2<f64>,
        values: Option<&mut [f64]>,
        scratch: &mut Vec<f64>,
    ) -> Result<(), ModelError> {
        let ((rows, columns), (width, dim)) = (self.features.dim(), points.dim());
        let coefficients = ArrayView2::from_shape((width * self.classes, columns), flat(points))?;
        let part_rows = rows.div_ceil(MAX_PARTS).max(PART_WORK / dim).max(1).next_multiple_of(TILE);
        let part_size = (width * (dim + 1 + self.classes * TILE)).max(1);
        scratch.resize(rows.div_ceil(part_rows) * part_size, 0.0);
        share(scratch.chunks_mut(part_size).zip((0..rows).step_by(part_rows)), |(scratch, start)| {
            self.add_rows(start..rows.min(start + part_rows), &coefficients, scratch);
        });
        let gradients = flat_mut(gradients);
        gradients.iter_mut().zip(flat(points)).for_each(|(entry, x)| *entry = -self.prior_precision * x);
        scratch.chunks(part_size).for_each(|part| add_scaled(gradients, 1.0, &part[..width * dim]));
        for (chain, (value, x)) in values.into_iter().flatten().zip(flat(points).chunks(dim)).enumerate() {
            let likelihood: f64 = scratch.chunks(part_size).map(|part| part[width * dim + chain]).sum();
            *value = likelihood - 0.5 * self.prior_precision * dot(x, x);
        }
        Ok(())
    }

    fn hessian(&self, x: &[f64]) -> Result<Option<Array2<f64>>, ModelError> {
        Ok(Some(self.exact_hessian(x)))
    }

    fn name(&self, coordinate: usize) -> String {
        let columns = self.features.ncols();
        format!("beta[{},{}]", coordinate / columns, coordinate % columns)
    }

    fn is_log_concave(&self) -> bool {
        true
    }

    fn is_smooth(&self) -> bool {
        true
    }
}

/// The predictive probabilities of a [`SoftmaxRegression`] at new rows.
#[derive(Clone, Debug)]
pub struct ClassProbabilities {
    features: Array2<f64>,
    classes: usize,
}

impl Quantities for ClassProbabilities {
    fn names(&self) -> Vec<String> {
        let name = |index| format!("p[{},{}]", index / self.classes, index % self.classes);
        (0..self.features.nrows() * self.classes).map(name).collect()
    }

    fn evaluate(&self, x: &[f64], values: &mut [f64]) -> Result<(), ModelError> {
        write_probabilities(&self.features, x, values);
        Ok(())
    }
}
