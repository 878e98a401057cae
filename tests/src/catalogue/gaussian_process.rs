//! Poisson counts over a latent Gaussian process, in ln ρ, ln α and the standardised effects.
//!
//! The model takes millions of gradients a run, so it works on several points at once, one in each lane.

use std::array::from_fn;

use ndarray::ArrayRef2;
use serde::Deserialize;
use ububu::base::simd::{exp, vectorized};
use ububu::base::{flat, flat_mut};
use ububu::{ModelError, Quantities, Target};

use super::{Problem, indexed};
use crate::data;
use crate::truth::{Truth, importance_sample, integrand};

const SITES: usize = 11;
const DIM: usize = SITES + 2;
const LANES: usize = 8;

type Lanes = [f64; LANES];
type Matrix = [[Lanes; SITES]; SITES];

#[derive(Clone, Copy, Deserialize)]
struct Process {
    x: [f64; SITES],
    k: [f64; SITES],
}

#[inline(always)]
fn each(value: impl Fn(usize) -> f64) -> Lanes {
    let mut lanes = [0.0; LANES];
    for (lane, entry) in lanes.iter_mut().enumerate() {
        *entry = value(lane);
    }
    lanes
}

#[inline(always)]
fn dot(a: &[Lanes], b: &[Lanes]) -> Lanes {
    let mut sum = [0.0; LANES];
    for (a, b) in a.iter().zip(b) {
        sum = each(|lane| a[lane].mul_add(b[lane], sum[lane]));
    }
    sum
}

/// Up to `LANES` points that lie end to end, as coordinates. The last point fills any spare lanes.
#[inline(always)]
fn load(points: &[f64]) -> [Lanes; DIM] {
    from_fn(|i| each(|lane| points[(lane * DIM).min(points.len() - DIM) + i]))
}

#[inline(always)]
fn store(coordinates: &[Lanes; DIM], points: &mut [f64]) {
    points.iter_mut().enumerate().for_each(|(at, entry)| *entry = coordinates[at % DIM][at / DIM]);
}

/// The lower Cholesky factor of `matrix` + `jitter` · I, from its lower triangle. It holds NaN if there is none.
#[inline(always)]
fn cholesky(matrix: &Matrix, jitter: f64) -> Matrix {
    let mut lower = *matrix;
    for j in 0..SITES {
        let known = dot(&lower[j][..j], &lower[j][..j]);
        lower[j][j] = each(|lane| (lower[j][j][lane] + jitter - known[lane]).sqrt());
        let inverse = each(|lane| 1.0 / lower[j][j][lane]);
        for i in j + 1..SITES {
            let known = dot(&lower[i][..j], &lower[j][..j]);
            lower[i][j] = each(|lane| (lower[i][j][lane] - known[lane]) * inverse[lane]);
        }
    }
    lower
}

/// Turns the derivatives of something in a Cholesky factor into those in the lower triangle of its matrix, by
/// undoing the factorisation step by step.
#[inline(always)]
fn pull_back(lower: &Matrix, slopes: &mut Matrix) {
    for j in (0..SITES).rev() {
        let inverse = each(|lane| 1.0 / lower[j][j][lane]);
        for i in (j..SITES).rev() {
            let slope = each(|lane| slopes[i][j][lane] * inverse[lane] * if i == j { 0.5 } else { 1.0 });
            slopes[i][j] = slope;
            for k in 0..j + usize::from(i > j) {
                slopes[j][k] = each(|lane| slopes[j][k][lane] - slope[lane] * lower[i][k][lane]);
            }
            for k in 0..j {
                slopes[i][k] = each(|lane| slopes[i][k][lane] - slope[lane] * lower[j][k][lane]);
            }
        }
    }
}

impl Process {
    /// The lower triangle of the kernel, and its Cholesky factor with the model's jitter. The sites are evenly
    /// spaced, so the kernel is constant along its diagonals.
    #[inline(always)]
    fn kernel(&self, x: &[Lanes; DIM]) -> (Matrix, Matrix) {
        let inverse_square = each(|lane| exp(-2.0 * x[0][lane]));
        let mut kernel = [[[0.0; LANES]; SITES]; SITES];
        for gap in 0..SITES {
            let half_square = 0.5 * (self.x[gap] - self.x[0]).powi(2);
            let entry = each(|lane| exp(2.0 * x[1][lane] - half_square * inverse_square[lane]));
            (gap..SITES).for_each(|i| kernel[i][i - gap] = entry);
        }
        (kernel, cholesky(&kernel, 1e-10))
    }

    #[inline(always)]
    fn density(&self, x: &[Lanes; DIM]) -> (Lanes, [Lanes; DIM]) {
        let ((kernel, lower), effects) = (self.kernel(x), &x[2..]);
        let (rho, alpha_squared, squares) =
            (each(|lane| exp(x[0][lane])), kernel[0][0], dot(effects, effects));
        // The priors, with the Jacobians of the two logarithms.
        let mut value = each(|lane| {
            25.0 * x[0][lane] - 4.0 * rho[lane] + x[1][lane] - alpha_squared[lane] / 8.0 - 0.5 * squares[lane]
        });
        let mut gradient = x.map(|x| each(|lane| -x[lane]));
        (gradient[0], gradient[1]) =
            (each(|lane| 25.0 - 4.0 * rho[lane]), each(|lane| 1.0 - alpha_squared[lane] / 4.0));
        let mut slopes = kernel;
        for i in 0..SITES {
            let latent = dot(&lower[i][..=i], effects);
            let rate = each(|lane| exp(latent[lane]));
            value = each(|lane| value[lane] + self.k[i] * latent[lane] - rate[lane]);
            for j in 0..=i {
                gradient[2 + j] =
                    each(|lane| gradient[2 + j][lane] + (self.k[i] - rate[lane]) * lower[i][j][lane]);
                slopes[i][j] = each(|lane| (self.k[i] - rate[lane]) * effects[j][lane]);
            }
        }
        pull_back(&lower, &mut slopes);
        let inverse_square = each(|lane| rho[lane].powi(-2));
        for i in 0..SITES {
            for j in 0..=i {
                let (part, square) =
                    (each(|lane| slopes[i][j][lane] * kernel[i][j][lane]), (self.x[i] - self.x[j]).powi(2));
                gradient[0] = each(|lane| gradient[0][lane] + part[lane] * square * inverse_square[lane]);
                gradient[1] = each(|lane| gradient[1][lane] + 2.0 * part[lane]);
            }
        }
        (value, gradient)
    }

    fn densities(&self, points: &[f64], gradients: &mut [f64], values: &mut [f64]) {
        let groups =
            points.chunks(LANES * DIM).zip(gradients.chunks_mut(LANES * DIM)).zip(values.chunks_mut(LANES));
        vectorized(
            #[inline(always)]
            || {
                for ((points, gradients), values) in groups {
                    let (value, gradient) = self.density(&load(points));
                    store(&gradient, gradients);
                    values.copy_from_slice(&value[..values.len()]);
                }
            },
        );
    }

    fn report(&self, points: &[f64], values: &mut [f64]) {
        vectorized(
            #[inline(always)]
            || {
                for (points, values) in points.chunks(LANES * DIM).zip(values.chunks_mut(LANES * DIM)) {
                    let x = load(points);
                    let (lower, mut reported) = (self.kernel(&x).1, x);
                    for (i, entry) in reported.iter_mut().enumerate() {
                        *entry =
                            if i < 2 { each(|lane| exp(x[i][lane])) } else { dot(&lower[i - 2], &x[2..]) };
                    }
                    store(&reported, values);
                }
            },
        );
    }

    /// Maps nearly Gaussian coordinates to the model's, and returns the log Jacobian too.
    ///
    /// If ln kᵢ were N(fᵢ, 1/kᵢ), the effects would be Gaussian given ρ and α. This whitens them by that law.
    fn straighten(&self, z: &[f64]) -> ([f64; DIM], f64) {
        let first_lane = |matrix: Matrix| matrix.map(|row| row.map(|lanes| lanes[0]));
        let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
        let lower = first_lane(vectorized(
            #[inline(always)]
            || self.kernel(&load(z)).1,
        ));
        let weighted =
            |of: &dyn Fn(usize) -> f64| (0..SITES).map(|site| self.k[site] * of(site)).sum::<f64>();
        let entry =
            |i: usize, j: usize| if j <= i { weighted(&|site| lower[site][i] * lower[site][j]) } else { 0.0 };
        let information: Matrix = from_fn(|i| from_fn(|j| [entry(i, j); LANES]));
        let root = first_lane(vectorized(
            #[inline(always)]
            || cholesky(&information, 1.0),
        ));
        let (logs, mut effects) = (self.k.map(f64::ln), [0.0; SITES]);
        for i in 0..SITES {
            effects[i] =
                (weighted(&|site| lower[site][i] * logs[site]) - dot(&root[i], &effects)) / root[i][i];
        }
        for i in (0..SITES).rev() {
            let known: f64 = (i + 1..SITES).map(|j| root[j][i] * effects[j]).sum();
            effects[i] = (effects[i] + z[2 + i] - known) / root[i][i];
        }
        let x = from_fn(|i| if i < 2 { z[i] } else { effects[i - 2] });
        (x, -(0..SITES).map(|i| root[i][i]).product::<f64>().ln())
    }

    fn truth(&self, target: &dyn Target) -> Vec<Truth> {
        let mut model = integrand(target);
        importance_sample(&[0.0; DIM], 1 << 20, |z: &[f64], values: &mut Vec<f64>| {
            let (x, log_jacobian) = self.straighten(z);
            model(&x, values) + log_jacobian
        })
    }
}

impl Target for Process {
    fn dim(&self) -> usize {
        DIM
    }

    fn log_density(&self, x: &[f64], gradient: &mut [f64]) -> Result<f64, ModelError> {
        let mut value = [0.0];
        self.densities(x, gradient, &mut value);
        Ok(value[0])
    }

    fn log_density_block(
        &self,
        points: &ArrayRef2<f64>,
        gradients: &mut ArrayRef2<f64>,
        values: Option<&mut [f64]>,
        scratch: &mut Vec<f64>,
    ) -> Result<(), ModelError> {
        scratch.resize(points.nrows(), 0.0);
        self.densities(flat(points), flat_mut(gradients), values.unwrap_or(scratch));
        Ok(())
    }

    fn quantities(&self) -> Option<&dyn Quantities> {
        Some(self)
    }
}

impl Quantities for Process {
    fn names(&self) -> Vec<String> {
        ["rho".into(), "alpha".into()].into_iter().chain(indexed("f", SITES)).collect()
    }

    fn evaluate(&self, x: &[f64], values: &mut [f64]) -> Result<(), ModelError> {
        self.report(x, values);
        Ok(())
    }

    fn evaluate_block(&self, points: &ArrayRef2<f64>, values: &mut ArrayRef2<f64>) -> Result<(), ModelError> {
        self.report(flat(points), flat_mut(values));
        Ok(())
    }
}

/// It reports ρ, α and the latent values f.
pub fn gp_pois_regr() -> Option<Problem> {
    let model: Process = data::json("posteriors/gp_pois_regr.data.json")?;
    assert!(
        model.x.windows(2).all(|pair| pair[1] - pair[0] == model.x[1] - model.x[0]),
        "the sites are evenly spaced"
    );
    Some(Problem::new(model, move |target| model.truth(target)))
}
