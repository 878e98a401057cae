//! The evidence and its error, on targets where it is known.

use std::f64::consts::TAU;

use rayon::prelude::*;
use statrs::function::gamma::ln_gamma;
use statrs::statistics::Statistics;
use ububu::{Density, Estimator, Target};

/// The estimates beside the evidence need only be rough.
const PRECISION: f64 = 0.05;

/// A target with its name and its log evidence.
pub struct Case {
    /// What it is called.
    pub name: &'static str,
    target: Box<dyn Target>,
    truth: f64,
}

/// One case of each kind.
pub fn cases() -> [Case; 4] {
    [conjugate(), skewed(), hierarchical(), two_modes()]
}

fn log_normal(x: f64, variance: f64) -> f64 {
    -0.5 * (x * x / variance + (TAU * variance).ln())
}

/// y ~ N(μ, v), μ ~ N(0, v) and v ~ InvGamma(2, 1), in μ and log v.
fn conjugate() -> Case {
    const Y: [f64; 6] = [1.2, -0.4, 2.9, 0.8, 1.7, 3.5];
    let target = Density::new(2, |x, gradient| {
        let (mean, variance) = (x[0], x[1].exp());
        let gaps = Y.iter().chain(&[0.0]).map(|y| y - mean);
        gradient[0] = gaps.clone().sum::<f64>() / variance;
        gradient[1] =
            gaps.clone().map(|gap| 0.5 * (gap * gap / variance - 1.0)).sum::<f64>() - 2.0 + 1.0 / variance;
        gaps.map(|gap| log_normal(gap, variance)).sum::<f64>() - 2.0 * x[1] - 1.0 / variance
    });
    let (count, sum) = (Y.len() as f64, Y.iter().sum::<f64>());
    let scale = 1.0 + 0.5 * (Y.iter().map(|y| y * y).sum::<f64>() - sum * sum / (count + 1.0));
    let shape = 2.0 + 0.5 * count;
    let truth = ln_gamma(shape) - shape * scale.ln() - 0.5 * ((count + 1.0).ln() + count * TAU.ln());
    Case { name: "conjugate", target: Box::new(target), truth }
}

/// The logarithms of five Gamma(0.7) variables.
fn skewed() -> Case {
    let target = ububu_models::examples::LogGamma::new(5, 0.7).expect("the shape is positive");
    Case { name: "skewed", target: Box::new(target), truth: 5.0 * ln_gamma(0.7) }
}

/// Eight groups in the centred form: y ~ N(θ, 1), θ ~ N(μ, τ²), μ ~ N(0, 1) and log τ ~ N(0, 1).
fn hierarchical() -> Case {
    const Y: [f64; 8] = [2.1, 0.6, -0.4, 0.5, -0.2, 0.1, 1.6, 0.9];
    let target = Density::new(2 + Y.len(), |x, gradient| {
        let (mean, variance) = (x[0], (2.0 * x[1]).exp());
        let mut density = log_normal(x[0], 1.0) + log_normal(x[1], 1.0);
        (gradient[0], gradient[1]) = (-x[0], -x[1]);
        for (group, y) in (2..).zip(Y) {
            let gap = x[group] - mean;
            density += log_normal(gap, variance) + log_normal(y - x[group], 1.0);
            gradient[0] += gap / variance;
            gradient[1] += gap * gap / variance - 1.0;
            gradient[group] = y - x[group] - gap / variance;
        }
        density
    });
    // Given τ all else integrates in closed form, and the trapezoid rule is exact to rounding for what is left.
    let given = |log_scale: f64| {
        let (variance, count) = (1.0 + (2.0 * log_scale).exp(), Y.len() as f64);
        let within = Y.iter().map(|y| log_normal(y - Y.mean(), variance)).sum::<f64>();
        let between = log_normal(Y.mean(), 1.0 + variance / count) - log_normal(0.0, variance / count);
        (within + between + log_normal(log_scale, 1.0)).exp()
    };
    let truth = (-200..=200).map(|step| 0.05 * given(0.05 * f64::from(step))).sum::<f64>().ln();
    Case { name: "hierarchical", target: Box::new(target), truth }
}

/// A normalised mixture of two spherical normals in three dimensions, with unequal masses and widths.
fn two_modes() -> Case {
    let target = Density::new(3, |x, gradient| {
        let modes = [(0.75_f64, 3.0, 1.0), (0.25, -3.0, 0.5)];
        let heights = modes.map(|(mass, at, variance)| {
            mass.ln() + x.iter().map(|x| log_normal(x - at, variance)).sum::<f64>()
        });
        let density = heights[0].max(heights[1]) + (-(heights[0] - heights[1]).abs()).exp().ln_1p();
        for (gradient, x) in gradient.iter_mut().zip(x) {
            let pulls = modes
                .iter()
                .zip(heights)
                .map(|((_, at, variance), height)| (height - density).exp() * (at - x) / variance);
            *gradient = pulls.sum();
        }
        density
    });
    Case { name: "two modes", target: Box::new(target), truth: 0.0 }
}

impl Case {
    /// The error and the standard error of each seed's log evidence, or `None` where it was refused.
    pub fn errors(&self, seeds: std::ops::Range<u64>) -> Vec<Option<(f64, f64)>> {
        let run = |seed| {
            let job = Estimator::new(&*self.target).precision(PRECISION).evidence().seed(seed).threads(1);
            let estimates = job.run().expect("the job is valid");
            Some((estimates.log_evidence? - self.truth, estimates.log_evidence_se?))
        };
        seeds.into_par_iter().map(run).collect()
    }
}
