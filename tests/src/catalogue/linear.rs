//! The four normal linear models of posteriordb, in their coefficients and ln σ.

use ndarray::{Array1, Array2, Axis as Along};
use serde::Deserialize;
use ububu::base::linalg::{cholesky, product, solve_lower};
use ububu::base::simd::{add_scaled, dot};
use ububu::{Density, TestFunction};

use super::{Constrained, Problem, ScalePrior, indexed};
use crate::data;
use crate::truth::{Axis, Conditional, scale_mixture};

#[derive(Clone)]
struct Linear {
    rows: Vec<Vec<f64>>,
    responses: Vec<f64>,
    /// Each coefficient's prior mean and sd. An infinite sd is a flat prior.
    priors: Vec<(f64, f64)>,
    sigma: ScalePrior,
}

impl Linear {
    fn log_density(&self, x: &[f64], gradient: &mut [f64]) -> f64 {
        let (beta, log_sigma) = (&x[..self.priors.len()], x[self.priors.len()]);
        let (precision, count) = ((-2.0 * log_sigma).exp(), self.rows.len() as f64);
        let (mut total, slope) = self.sigma.of_logarithm(log_sigma);
        for ((gradient, beta), (mean, sd)) in gradient.iter_mut().zip(beta).zip(&self.priors) {
            *gradient = (mean - beta) / (sd * sd);
            total -= 0.5 * ((beta - mean) / sd).powi(2);
        }
        let mut misfit = 0.0;
        for (row, response) in self.rows.iter().zip(&self.responses) {
            let residual = response - dot(row, beta);
            misfit += precision * residual * residual;
            add_scaled(gradient, precision * residual, row);
        }
        gradient[beta.len()] = slope + misfit - count;
        total - 0.5 * misfit - count * log_sigma
    }

    /// Given σ the coefficients are Gaussian, so Laplace's formula for the marginal density is exact.
    fn given(&self, sigma: f64) -> Conditional {
        let width = self.priors.len();
        let design = Array2::from_shape_fn((self.rows.len(), width), |(i, j)| self.rows[i][j] / sigma);
        let prior = Array1::from_iter(self.priors.iter().map(|prior| prior.1.powi(-2)));
        let precision = product(&design.t(), &design) + Array2::from_diag(&prior);
        let (lower, mut inverse) = (cholesky(&precision).expect("a design of full rank"), Array2::eye(width));
        solve_lower(&lower, &mut inverse);
        let covariance = product(&inverse.t(), &inverse);
        let from_prior = Array1::from_iter(self.priors.iter().map(|prior| prior.0)) * prior;
        let from_data = (Array1::from(self.responses.clone()) / sigma).dot(&design);
        let mut point = covariance.dot(&(from_data + from_prior));
        let normals = point.iter().copied().zip(covariance.diag().sqrt()).collect();
        point.append(Along(0), ndarray::aview1(&[sigma.ln()])).expect("one axis");
        let peak = self.log_density(&point.to_vec(), &mut vec![0.0; width + 1]);
        Conditional { log_density: peak - lower.diag().ln().sum(), normals }
    }

    /// `rough_sigma` only centres the quadrature.
    fn problem(self, names: impl Iterator<Item = String>, rough_sigma: f64) -> Problem {
        let (model, width) = (self.clone(), self.priors.len());
        let density = Density::new(width + 1, move |x, gradient| model.log_density(x, gradient));
        let reported = TestFunction::new(names.chain(["sigma".into()]), move |x, values| {
            values.copy_from_slice(x);
            values[width] = x[width].exp();
        });
        Problem::new(Constrained { density, reported }, move |_| {
            scale_mixture(Axis::widening(rough_sigma.ln(), 0.1, 15.0, 400), |sigma| self.given(sigma))
        })
    }
}

fn with_intercept(predictor: &[f64]) -> Vec<Vec<f64>> {
    predictor.iter().map(|&x| vec![1.0, x]).collect()
}

/// An autoregression of order K.
pub fn ark() -> Option<Problem> {
    #[derive(Deserialize)]
    struct Data {
        #[serde(rename = "K")]
        order: usize,
        y: Vec<f64>,
    }
    let Data { order, y } = data::json("posteriors/ark.data.json")?;
    let lagged = |t: usize| std::iter::once(1.0).chain((1..=order).map(|lag| y[t - lag])).collect();
    let model = Linear {
        rows: (order..y.len()).map(lagged).collect(),
        responses: y[order..].to_vec(),
        priors: vec![(0.0, 10.0); order + 1],
        sigma: ScalePrior::HalfCauchy(2.5),
    };
    Some(model.problem(std::iter::once("alpha".into()).chain(indexed("beta", order)), 0.15))
}

/// Children's test scores against their mothers' IQ.
pub fn kidiq() -> Option<Problem> {
    #[derive(Deserialize)]
    struct Data {
        kid_score: Vec<f64>,
        mom_iq: Vec<f64>,
    }
    let Data { kid_score, mom_iq } = data::json("posteriors/kidiq.data.json")?;
    let model = Linear {
        rows: with_intercept(&mom_iq),
        responses: kid_score,
        priors: vec![(0.0, f64::INFINITY); 2],
        sigma: ScalePrior::HalfCauchy(2.5),
    };
    Some(model.problem(indexed("beta", 2), 18.0))
}

/// A temperature trend whose predictor is far from zero, so the two coefficients are almost collinear.
pub fn kilpisjarvi() -> Option<Problem> {
    #[derive(Deserialize)]
    struct Data {
        x: Vec<f64>,
        y: Vec<f64>,
        pmualpha: f64,
        psalpha: f64,
        pmubeta: f64,
        psbeta: f64,
    }
    let data: Data = data::json("posteriors/kilpisjarvi.data.json")?;
    let model = Linear {
        rows: with_intercept(&data.x),
        responses: data.y,
        priors: vec![(data.pmualpha, data.psalpha), (data.pmubeta, data.psbeta)],
        sigma: ScalePrior::Flat,
    };
    Some(model.problem(["alpha".into(), "beta".into()].into_iter(), 1.1))
}

/// Five correlated predictors on a large scale.
pub fn sblrc() -> Option<Problem> {
    #[derive(Deserialize)]
    struct Data {
        #[serde(rename = "X")]
        rows: Vec<Vec<f64>>,
        y: Vec<f64>,
    }
    let Data { rows, y } = data::json("posteriors/sblrc.data.json")?;
    let width = rows[0].len();
    let model =
        Linear { rows, responses: y, priors: vec![(0.0, 10.0); width], sigma: ScalePrior::HalfNormal(10.0) };
    Some(model.problem(indexed("beta", width), 1.0))
}
