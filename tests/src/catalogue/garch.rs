//! GARCH(1, 1), with Stan's transforms for α₀ > 0, 0 < α₁ < 1 and 0 < β₁ < 1 − α₁.

use serde::Deserialize;
use ububu::{Density, TestFunction};

use super::{Constrained, Problem, sigmoid, softplus};
use crate::data;
use crate::truth::Axis;

#[derive(Deserialize)]
struct Garch {
    y: Vec<f64>,
    sigma1: f64,
}

/// μ, α₀, α₁ and β₁.
fn constrain(x: &[f64]) -> [f64; 4] {
    [x[0], x[1].exp(), sigmoid(x[2]), sigmoid(-x[2]) * sigmoid(x[3])]
}

impl Garch {
    fn log_density(&self, x: &[f64], gradient: &mut [f64]) -> f64 {
        let [mu, alpha0, alpha1, beta1] = constrain(x);
        // The variance's derivatives in the four parameters follow their own recursion.
        let (mut variance, mut tangent) = (self.sigma1.powi(2), [0.0; 4]);
        let (mut total, mut slopes) = (0.0, [0.0; 4]);
        for y in &self.y {
            let (residual, precision) = (y - mu, 1.0 / variance);
            let misfit = residual * residual * precision;
            total -= 0.5 * (misfit + variance.ln());
            slopes[0] += residual * precision;
            let direct = [-2.0 * alpha1 * residual, 1.0, residual * residual, variance];
            for i in 0..4 {
                slopes[i] += 0.5 * (misfit - 1.0) * precision * tangent[i];
                tangent[i] = direct[i] + beta1 * tangent[i];
            }
            variance = alpha0 + alpha1 * residual * residual + beta1 * variance;
        }
        let share = sigmoid(x[3]);
        gradient[0] = slopes[0];
        gradient[1] = slopes[1] * alpha0 + 1.0;
        gradient[2] = (slopes[2] - slopes[3] * share) * alpha1 * (1.0 - alpha1) + 1.0 - 3.0 * alpha1;
        gradient[3] = slopes[3] * beta1 * (1.0 - share) + 1.0 - 2.0 * share;
        let log_jacobian = x[1] + x[2] - 3.0 * softplus(x[2]) + x[3] - 2.0 * softplus(x[3]);
        total + log_jacobian
    }
}

/// Four dimensions are few enough for a grid.
pub fn garch() -> Option<Problem> {
    let model: Garch = data::json("posteriors/garch.data.json")?;
    let density = Density::new(4, move |x, gradient| model.log_density(x, gradient));
    let reported = TestFunction::new(["mu", "alpha0", "alpha1", "beta1"], |x, values| {
        values.copy_from_slice(&constrain(x));
    });
    let axes = vec![
        Axis::even(4.3, 5.8, 16),
        Axis::widening(0.3, 0.6, 10.0, 36),
        Axis::widening(0.3, 0.8, 8.0, 32),
        Axis::widening(1.0, 2.0, 8.0, 32),
    ];
    Some(Problem::on_grid(Constrained { density, reported }, axes))
}
