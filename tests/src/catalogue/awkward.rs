//! Small targets, each unlike a Gaussian in one way.

use statrs::distribution::{ChiSquared, ContinuousCDF, Normal, StudentsT};
use statrs::function::gamma::{digamma, gamma, gamma_lr};
use statrs::statistics::Statistics;
use ububu::{Density, TestFunction};
use ububu_models::examples::{DoubleWell, LogGamma};

use super::{Constrained, Problem, sigmoid, softplus};
use crate::truth::{Axis, Truth, quadrature};

/// The sd of the normal priors on the two regressions' coefficients.
const PRIOR_SD: f64 = 5.0;

fn log_gamma_truth(dim: usize, shape: f64) -> Vec<Truth> {
    // ψ′(a) = Σ 1/(a + k)², with the sum's tail as an integral.
    let head: f64 = (0..1000).map(|k| (shape + f64::from(k)).powi(-2)).sum();
    let trigamma = head + 1.0 / (shape + 999.5);
    vec![Truth::exact(digamma(shape), trigamma.sqrt()).with_distribution(|x| gamma_lr(shape, x.exp())); dim]
}

/// The built-in example, which declares itself smooth and log-concave.
pub fn log_gamma(dim: usize, shape: f64) -> Problem {
    Problem::known(LogGamma::new(dim, shape).expect("valid parameters"), log_gamma_truth(dim, shape))
}

/// The same law from a closure, which declares nothing.
pub fn log_gamma_closure(dim: usize, shape: f64) -> Problem {
    let density = Density::new(dim, move |x, gradient| {
        let term = |(x, gradient): (&f64, &mut f64)| {
            *gradient = shape - x.exp();
            shape * x - x.exp()
        };
        x.iter().zip(gradient).map(term).sum()
    });
    Problem::known(density, log_gamma_truth(dim, shape))
}

/// An intercept and a slope. `likelihood` gives a row's log density and its derivative in the predictor.
fn line(rows: Vec<(f64, f64)>, likelihood: fn(f64, f64) -> (f64, f64), axes: Vec<Axis>) -> Problem {
    let density = Density::new(2, move |beta, gradient| {
        (gradient[0], gradient[1]) = (-beta[0] / PRIOR_SD.powi(2), -beta[1] / PRIOR_SD.powi(2));
        let mut total = 0.5 * (beta[0] * gradient[0] + beta[1] * gradient[1]);
        for &(x, y) in &rows {
            let (value, slope) = likelihood(beta[0] + beta[1] * x, y);
            total += value;
            gradient[0] += slope;
            gradient[1] += slope * x;
        }
        total
    });
    Problem::on_grid(density, axes)
}

/// Logistic regression on 20 rows that a threshold splits perfectly, so only the prior bounds the slope.
pub fn separation() -> Problem {
    let rows = (0..20).map(|i| ((f64::from(i) - 9.5) / 5.0, f64::from(i >= 12))).collect();
    let axes = vec![Axis::widening(-3.0, 2.0, 15.0, 300), Axis::widening(7.0, 3.0, 12.0, 300)];
    line(rows, |eta, y| (y * eta - softplus(eta), y - sigmoid(eta)), axes)
}

/// Poisson regression on two groups of eight, the second of which is all zeros.
pub fn zero_group() -> Problem {
    let counts = [3.0, 1.0, 4.0, 2.0, 0.0, 5.0, 2.0, 3.0];
    let rows = counts.iter().flat_map(|&count| [(0.0, count), (1.0, 0.0)]).collect();
    let axes = vec![Axis::widening(0.9, 0.25, 15.0, 300), Axis::widening(-5.0, 2.0, 18.0, 300)];
    line(rows, |eta, y| (y * eta - eta.exp(), y - eta.exp()), axes)
}

fn fine_line() -> Vec<Axis> {
    vec![Axis::even(-15.0, 15.0, 60_000)]
}

/// One unit-variance observation of x under a Laplace prior. Up to an observation of 1 the mode is the kink.
pub fn lasso(observed: f64) -> Problem {
    let density = Density::new(1, move |x, gradient| {
        gradient[0] = observed - x[0] - x[0].signum();
        -0.5 * (x[0] - observed).powi(2) - x[0].abs()
    });
    Problem::on_grid(density, fine_line())
}

/// x ~ N(0, 1) and y ~ N((x² − 1)/2, ¼).
pub fn banana() -> Problem {
    let density = Density::new(2, |x, gradient| {
        let residual = x[1] - 0.5 * (x[0] * x[0] - 1.0);
        (gradient[0], gradient[1]) = (x[0] * (4.0 * residual - 1.0), -4.0 * residual);
        -0.5 * x[0] * x[0] - 2.0 * residual * residual
    });
    Problem::on_grid(density, vec![Axis::even(-8.0, 8.0, 400), Axis::even(-5.0, 35.0, 800)])
}

/// U = (x² − 1)² + 0.3x: two unequal wells, with a barrier of about 1 between them.
pub fn tilted_well() -> Problem {
    let density = Density::new(1, |x, gradient| {
        let offset = x[0] * x[0] - 1.0;
        gradient[0] = -4.0 * x[0] * offset - 0.3;
        -offset * offset - 0.3 * x[0]
    });
    Problem::on_grid(density, fine_line())
}

/// The built-in double well, whose truth is a quadrature over the radius. The last quantity is |x|².
pub fn double_well(dim: usize) -> Problem {
    let radial = |r: &[f64], values: &mut Vec<f64>| {
        *values = vec![r[0] * r[0]];
        (dim - 1) as f64 * r[0].ln() - 0.25 * r[0].powi(4) + 0.5 * r[0] * r[0]
    };
    let norm2 = quadrature(&[Axis::even(0.0, 8.0, 4000)], radial).remove(0);
    let mut truth = vec![Truth::exact(0.0, (norm2.mean / dim as f64).sqrt()); dim];
    truth.push(norm2);
    Problem::known(DoubleWell::new(dim).expect("a valid dimension"), truth)
}

/// A standard normal confined to x > 0. The gradient stays finite beyond the boundary.
pub fn half_line() -> Problem {
    let density = Density::starting_at(vec![1.0], |x, gradient| {
        gradient[0] = -x[0];
        if x[0] > 0.0 { -0.5 * x[0] * x[0] } else { f64::NEG_INFINITY }
    });
    let mean = std::f64::consts::FRAC_2_PI.sqrt();
    let truth = Truth::exact(mean, (1.0 - mean * mean).sqrt())
        .with_quantiles(|probability| Normal::standard().inverse_cdf(0.5 + probability / 2.0));
    Problem::known(density, vec![truth])
}

fn student_truth(centre: f64, scale: f64, freedom: f64) -> Truth {
    let law = StudentsT::new(centre, scale, freedom).expect("valid parameters");
    Truth::exact(centre, scale * (freedom / (freedom - 2.0)).sqrt()).with_distribution(|x| law.cdf(x))
}

/// Student's t.
pub fn student(freedom: f64) -> Problem {
    let density = Density::new(1, move |x, gradient| {
        gradient[0] = -(freedom + 1.0) * x[0] / (freedom + x[0] * x[0]);
        -0.5 * (freedom + 1.0) * (x[0] * x[0] / freedom).ln_1p()
    });
    Problem::known(density, vec![student_truth(0.0, 1.0, freedom)])
}

/// Five normal observations, with a flat prior on μ and ln σ. Neither μ nor σ has a fourth moment.
pub fn five_observations() -> Problem {
    let observed = [2.1, 0.4, 1.7, 3.2, 1.1];
    let (mean, squares) = (observed.mean(), 4.0 * observed.variance());
    let density = Density::new(2, move |x, gradient| {
        let precision = (-2.0 * x[1]).exp();
        let misfit = precision * (squares + 5.0 * (x[0] - mean).powi(2));
        (gradient[0], gradient[1]) = (5.0 * precision * (mean - x[0]), misfit - 5.0);
        -5.0 * x[1] - 0.5 * misfit
    });
    let reported =
        TestFunction::new(["mu", "sigma"], |x, values| values.copy_from_slice(&[x[0], x[1].exp()]));
    // squares/σ² is χ² with 4 degrees of freedom.
    let (law, sigma) = (ChiSquared::new(4.0).expect("valid parameters"), (squares / 2.0).sqrt() * gamma(1.5));
    let sigma = Truth::exact(sigma, (squares / 2.0 - sigma * sigma).sqrt())
        .with_distribution(|x| if x > 0.0 { law.sf(squares / (x * x)) } else { 0.0 });
    let mu = student_truth(mean, (squares / 20.0).sqrt(), 4.0);
    Problem::known(Constrained { density, reported }, vec![mu, sigma])
}
