//! Targets that invite a confident wrong answer.

use ububu::Density;

use super::{Problem, sigmoid, softplus};
use crate::truth::{Axis, Truth};

/// Neal's funnel: v ~ N(0, 9), and the other coordinates ~ N(0, eᵛ).
pub fn funnel(dim: usize) -> Problem {
    let half = 0.5 * (dim - 1) as f64;
    let density = Density::new(dim, move |x, gradient| {
        let precision = (-x[0]).exp();
        let misfit = 0.5 * precision * x[1..].iter().map(|x| x * x).sum::<f64>();
        gradient.iter_mut().zip(x).for_each(|(gradient, x)| *gradient = -precision * x);
        gradient[0] = misfit - half - x[0] / 9.0;
        -x[0] * x[0] / 18.0 - half * x[0] - misfit
    });
    let mut truth = vec![Truth::exact(0.0, 2.25f64.exp()); dim];
    truth[0].sd = 3.0;
    Problem::known(density, truth)
}

/// Unit normals with weights 0.8 at the origin and 0.2 at a distance of 12 along the diagonal.
pub fn mixture(dim: usize) -> Problem {
    let shift = 12.0 / (dim as f64).sqrt();
    let density = Density::new(dim, move |x, gradient| {
        let log_odds = 0.25f64.ln() + shift * x.iter().sum::<f64>() - 72.0;
        gradient.iter_mut().zip(x).for_each(|(gradient, x)| *gradient = sigmoid(log_odds) * shift - x);
        softplus(log_odds) - 0.5 * x.iter().map(|x| x * x).sum::<f64>()
    });
    Problem::known(density, vec![Truth::exact(0.2 * shift, (1.0 + 0.16 * shift * shift).sqrt()); dim])
}

/// The log odds of five successes in five trials, under a flat prior. The density levels off to the right.
pub fn plateau() -> Problem {
    let density = Density::new(1, |x, gradient| {
        gradient[0] = 5.0 * sigmoid(-x[0]);
        -5.0 * softplus(-x[0])
    });
    Problem::known(density, Vec::new())
}

/// Two parameters with flat priors, of which only the sum is observed.
pub fn ridge() -> Problem {
    let density = Density::new(2, |x, gradient| {
        let residual = 1.0 - x[0] - x[1];
        gradient.fill(residual);
        -0.5 * residual * residual
    });
    Problem::known(density, Vec::new())
}

/// Three means, each with one N(·, 1) observation at 1 and a N(0, 4) prior. The gradient forgets the last prior.
pub fn wrong_gradient() -> Problem {
    let density = Density::new(3, |x, gradient| {
        gradient.copy_from_slice(&[1.0 - 1.25 * x[0], 1.0 - 1.25 * x[1], 1.0 - x[2]]);
        x.iter().map(|x| -0.5 * (x - 1.0).powi(2) - x * x / 8.0).sum()
    });
    Problem::known(density, vec![Truth::exact(0.8, 0.8f64.sqrt()); 3])
}

/// A standard normal whose density is e times higher beyond `edge`, which the gradient cannot show.
pub fn jump(edge: f64) -> Problem {
    let density = Density::new(1, move |x, gradient| {
        gradient[0] = -x[0];
        f64::from(x[0] > edge) - 0.5 * x[0] * x[0]
    });
    Problem::on_grid(density, vec![Axis::even(edge - 15.0, edge + 15.0, 60_000)])
}
