//! Each kind of large reference, from the default settings, against known answers.

use ndarray::{Array2, ArrayRef2};
use statrs::function::gamma::digamma;
use ububu::{Density, Estimates, Estimator, Method, ModelError, SparseMatrix, Status, Target};
use ububu_models::large::SoftmaxRegression;
use ububu_models::{Column, Family, Regression, Specification, Table};

fn run(target: &dyn Target, threads: usize) -> Estimates {
    let result = Estimator::new(target).precision(0.05).seed(1).threads(threads).run().unwrap();
    assert_eq!((result.status, result.method), (Status::Ok, Method::Ububu), "{:?}", result.messages);
    assert_eq!(result.plan.as_ref().unwrap().correlated_coordinates, target.dim());
    result
}

fn trigamma(x: f64) -> f64 {
    (digamma(x + 1e-3) - digamma(x - 1e-3)) / 2e-3
}

/// Random walks of `LENGTH` steps, each step the logarithm of a Gamma(`SHAPE`) variable over `SHAPE`.
struct Walks {
    dim: usize,
    is_sparse: bool,
}

const LENGTH: usize = 3;
const SHAPE: f64 = 30.0;

impl Walks {
    /// Each coordinate's step, and the coordinate before it in its walk.
    fn steps(x: &[f64]) -> impl Iterator<Item = (usize, Option<usize>, f64)> {
        let before = |i: usize| (!i.is_multiple_of(LENGTH)).then(|| i - 1);
        (0..x.len()).map(move |i| (i, before(i), x[i] - before(i).map_or(0.0, |j| x[j])))
    }

    fn curvatures(x: &[f64]) -> impl Iterator<Item = (usize, usize, f64)> {
        Self::steps(x).flat_map(|(i, before, step)| {
            let bend = SHAPE * step.exp();
            before
                .into_iter()
                .flat_map(move |j| [(j, j, -bend), (i, j, bend), (j, i, bend)])
                .chain([(i, i, -bend)])
        })
    }

    /// The root mean square errors of the means and of the sds, in their own standard errors.
    fn errors(result: &Estimates) -> [f64; 2] {
        let (mean, variance) = (digamma(SHAPE) - SHAPE.ln(), trigamma(SHAPE));
        let mut sums = [0.0; 2];
        for (i, one) in result.quantities.iter().enumerate() {
            let steps = (i % LENGTH + 1) as f64;
            sums[0] += ((one.mean - steps * mean) / one.se).powi(2);
            sums[1] += ((one.sd - (steps * variance).sqrt()) / one.sd_se).powi(2);
        }
        sums.map(|sum| (sum / result.quantities.len() as f64).sqrt())
    }
}

impl Target for Walks {
    fn dim(&self) -> usize {
        self.dim
    }

    fn log_density(&self, x: &[f64], gradient: &mut [f64]) -> Result<f64, ModelError> {
        let mut value = 0.0;
        for (i, before, step) in Self::steps(x) {
            value += SHAPE * (step - step.exp());
            gradient[i] = SHAPE * (1.0 - step.exp());
            before.into_iter().for_each(|j| gradient[j] -= gradient[i]);
        }
        Ok(value)
    }

    fn hessian(&self, x: &[f64]) -> Result<Option<Array2<f64>>, ModelError> {
        let mut hessian = Array2::zeros((self.dim, self.dim));
        Self::curvatures(x).for_each(|(i, j, value)| hessian[(i, j)] += value);
        Ok(Some(hessian))
    }

    fn sparse_hessian(&self, x: &[f64]) -> Result<Option<SparseMatrix>, ModelError> {
        Ok(self.is_sparse.then(|| SparseMatrix::new(self.dim, self.dim, Self::curvatures(x))).transpose()?)
    }

    fn is_log_concave(&self) -> bool {
        true
    }
}

/// Honest errors have a root mean square of 1, give or take 0.03 for 700 independent walks, and somewhat more
/// since each standard error is itself an estimate.
#[test]
fn skewed_walks_are_unbiased_under_sparse_and_dense_references() {
    for is_sparse in [true, false] {
        let mut result = run(&Walks { dim: 2100, is_sparse }, 2);
        let errors = Walks::errors(&result);
        assert!(errors.iter().all(|error| (0.85..1.2).contains(error)), "{errors:?}");

        // Marginal variances that were wrong by 2% would move each sd by 1%, and that must show.
        result.quantities.iter_mut().for_each(|one| one.sd *= 1.01);
        assert!(Walks::errors(&result)[1] > 1.5);
    }
}

/// Independent normals on scales from 0.1 to 10, but for the sums of three interleaved groups.
#[test]
fn stiff_and_flat_directions_are_found_from_gradients() {
    const SIZE: usize = 1000;
    const CURVATURES: [f64; 3] = [1e-3, 1e3, 1e3];
    let scales: Vec<_> = (0..3 * SIZE).map(|i| 10f64.powf((i as f64).sin())).collect();
    let target = Density::new(3 * SIZE, |x, gradient| {
        let z: Vec<_> = x.iter().zip(&scales).map(|(x, scale)| x / scale - 1.0).collect();
        let pulls: [f64; 3] = std::array::from_fn(|k| {
            (CURVATURES[k] - 1.0) * z[k..].iter().step_by(3).sum::<f64>() / SIZE as f64
        });
        (0..x.len()).for_each(|i| gradient[i] = -(z[i] + pulls[i % 3]) / scales[i]);
        (0..x.len()).map(|i| -0.5 * z[i] * (z[i] + pulls[i % 3])).sum()
    });
    for (i, one) in run(&target, 2).quantities.iter().enumerate() {
        let sd = scales[i] * (1.0 + (1.0 / CURVATURES[i % 3] - 1.0) / SIZE as f64).sqrt();
        // Of 6,000 estimates, the worst should lie about 4 standard errors off.
        assert!(
            (one.mean - scales[i]).abs() < 6.0 * one.se && (one.sd - sd).abs() < 6.0 * one.sd_se,
            "{one:?}"
        );
    }
}

/// With one count in each cell of a table and a flat prior, the cells' rates are independent Gamma variables.
/// Each of the 2,116 coefficients is a contrast of their logarithms.
#[test]
fn a_formula_with_thousands_of_coefficients_matches_its_closed_form() {
    const SIDE: usize = 46;
    let count = |i: usize, j: usize| (100 + (i * 7 + j * j * 13 + i * j) % 200) as f64;
    let column = |entry: &dyn Fn(usize, usize) -> f64| {
        Column::numbers((0..SIDE * SIDE).map(|cell| entry(cell / SIDE, cell % SIDE)))
    };
    let columns = [("y", column(&count)), ("a", column(&|i, _| i as f64)), ("b", column(&|_, j| j as f64))];
    let formula = Specification::new("y ~ factor(a) * factor(b)", Family::Poisson);
    let specification = Specification { prior_sd: Some(1e3), ..formula };
    let result = run(&Regression::new(&Table::from_columns(columns).unwrap(), &specification).unwrap(), 2);

    let mut worst = [0.0f64; 3];
    for (i, j) in (1..SIDE).flat_map(|i| (1..SIDE).map(move |j| (i, j))) {
        let one = result.quantity(&format!("a[{i}]:b[{j}]")).unwrap();
        let counts = [count(i, j), count(0, 0), count(i, 0), count(0, j)];
        let contrast = |[a, b, c, d]: [f64; 4]| a + b - c - d;
        let errors = [
            (one.mean - contrast(counts.map(digamma))) / one.se,
            (one.sd - counts.map(trigamma).iter().sum::<f64>().sqrt()) / one.sd_se,
            (one.mean - contrast(counts.map(f64::ln))) / one.se,
        ];
        worst = std::array::from_fn(|k| worst[k].max(errors[k].abs()));
    }
    // Of 4,050 estimates, the worst should lie about 4 standard errors off. The mode must not pass for the mean.
    assert!(worst[0] < 6.0 && worst[1] < 6.0 && worst[2] > 9.0, "{worst:?}");
}

#[test]
fn threads_that_share_a_gradient_or_a_factor_change_no_bit() {
    let (rows, columns) = (12_000, 500);
    let features = Array2::from_shape_fn((rows, columns), |(i, j)| f64::from((i * 7 + j * j) % 31 == 0));
    let model = SoftmaxRegression::new(features, (0..rows).map(|i| i % 3).collect(), 3, 1.0).unwrap();
    let points = Array2::from_shape_fn((2, model.dim()), |(i, j)| ((i + j) as f64).sin());
    let whitened_gradients = |points: &ArrayRef2<f64>| {
        let (mut gradients, mut out) = (points.to_owned(), points.to_owned());
        model.log_density_block(points, &mut gradients, None, &mut Vec::new()).unwrap();
        let hessian = model.hessian(ububu::base::row(points, 0)).unwrap().unwrap();
        let reference = ububu::Reference::from_large_precision(vec![0.0; model.dim()], -hessian).unwrap();
        reference.apply_transpose(&gradients, &mut out);
        out
    };
    let pool = rayon::ThreadPoolBuilder::new().num_threads(3).build().unwrap();
    assert_eq!(whitened_gradients(&points), pool.install(|| whitened_gradients(&points)));

    let walks = Walks { dim: 2100, is_sparse: true };
    assert_eq!(run(&walks, 1).quantities, run(&walks, 3).quantities);
}

#[test]
#[cfg(target_os = "linux")]
fn a_run_too_large_for_memory_is_refused_with_the_figure() {
    let target = Density::new(3_000_000, |_, _| unreachable!("the refusal comes before any work"));
    let settings = ububu::Settings { block_width: Some(4096), ..Default::default() };
    let error = Estimator::new(&target).settings(settings).run().unwrap_err().to_string();
    assert!(error.contains("GB of memory"), "{error}");
}
