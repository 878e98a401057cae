//! Poisson counts over a latent Gaussian process, in ln ρ, ln α and the standardised effects.

use std::array::from_fn;

use serde::Deserialize;
use ububu::{Density, Target, TestFunction};

use super::{Constrained, Problem, ScalePrior, indexed};
use crate::data;
use crate::truth::{Truth, importance_sample, integrand};

const SITES: usize = 11;
const DIM: usize = SITES + 2;

type Vector = [f64; SITES];
type Matrix = [Vector; SITES];

#[derive(Clone, Copy, Deserialize)]
struct Process {
    x: Vector,
    k: Vector,
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// The lower Cholesky factor of the matrix with these entries. It holds NaN if there is none.
fn cholesky(entry: impl Fn(usize, usize) -> f64) -> Matrix {
    let mut lower = [[0.0; SITES]; SITES];
    for j in 0..SITES {
        for i in j..SITES {
            let rest = entry(i, j) - dot(&lower[i][..j], &lower[j][..j]);
            lower[i][j] = if i == j { rest.sqrt() } else { rest / lower[j][j] };
        }
    }
    lower
}

/// The derivative of a Cholesky factor, from the derivatives of the matrix's entries.
fn cholesky_tangent(lower: &Matrix, entry: impl Fn(usize, usize) -> f64) -> Matrix {
    let mut tangent = [[0.0; SITES]; SITES];
    for j in 0..SITES {
        for i in j..SITES {
            let known = dot(&tangent[i][..j], &lower[j][..j]) + dot(&lower[i][..=j], &tangent[j][..=j]);
            tangent[i][j] = (entry(i, j) - known) / (lower[j][j] * if i == j { 2.0 } else { 1.0 });
        }
    }
    tangent
}

impl Process {
    /// The lower triangle of the kernel, and its Cholesky factor with the model's jitter.
    fn kernel(&self, x: &[f64]) -> (Matrix, Matrix) {
        let inverse_square = (-2.0 * x[0]).exp();
        let entry =
            |i: usize, j: usize| (2.0 * x[1] - 0.5 * (self.x[i] - self.x[j]).powi(2) * inverse_square).exp();
        let kernel: Matrix = from_fn(|i| from_fn(|j| if j <= i { entry(i, j) } else { 0.0 }));
        (kernel, cholesky(|i, j| kernel[i][j] + 1e-10 * f64::from(i == j)))
    }

    fn log_density(&self, x: &[f64], gradient: &mut [f64]) -> f64 {
        let ((kernel, lower), effects, rho) = (self.kernel(x), &x[2..], x[0].exp());
        let latent = lower.map(|row| dot(&row, effects));
        let rates = latent.map(f64::exp);
        let residuals: Vector = from_fn(|i| self.k[i] - rates[i]);
        let through = |entry: &dyn Fn(usize, usize) -> f64| {
            dot(&cholesky_tangent(&lower, entry).map(|row| dot(&row, effects)), &residuals)
        };
        let (alpha_prior, alpha_slope) = ScalePrior::HalfNormal(2.0).of_logarithm(x[1]);
        gradient[0] =
            through(&|i, j| kernel[i][j] * ((self.x[i] - self.x[j]) / rho).powi(2)) + 25.0 - 4.0 * rho;
        gradient[1] = through(&|i, j| 2.0 * kernel[i][j]) + alpha_slope;
        for j in 0..SITES {
            gradient[2 + j] = dot(&lower.map(|row| row[j]), &residuals) - effects[j];
        }
        let likelihood = dot(&self.k, &latent) - rates.iter().sum::<f64>();
        likelihood + 25.0 * x[0] - 4.0 * rho + alpha_prior - 0.5 * dot(effects, effects)
    }

    /// Maps nearly Gaussian coordinates to the model's, and returns the log Jacobian too.
    ///
    /// If ln kᵢ were N(fᵢ, 1/kᵢ), the effects would be Gaussian given ρ and α. This whitens them by that law.
    fn straighten(&self, z: &[f64]) -> ([f64; DIM], f64) {
        let lower = self.kernel(z).1;
        let weighted =
            |of: &dyn Fn(usize) -> f64| (0..SITES).map(|site| self.k[site] * of(site)).sum::<f64>();
        let root = cholesky(|i, j| f64::from(i == j) + weighted(&|site| lower[site][i] * lower[site][j]));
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

/// It reports ρ, α and the latent values f.
pub fn gp_pois_regr() -> Option<Problem> {
    let model: Process = data::json("posteriors/gp_pois_regr.data.json")?;
    let density = Density::new(DIM, move |x, gradient| model.log_density(x, gradient));
    let names = ["rho".into(), "alpha".into()].into_iter().chain(indexed("f", SITES));
    let reported = TestFunction::new(names, move |x, values| {
        (values[0], values[1]) = (x[0].exp(), x[1].exp());
        values[2..].copy_from_slice(&model.kernel(x).1.map(|row| dot(&row, &x[2..])));
    });
    Some(Problem::new(Constrained { density, reported }, move |target| model.truth(target)))
}
