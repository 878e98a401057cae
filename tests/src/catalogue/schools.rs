//! Eight schools, non-centred, in the standardised effects, μ and ln τ.

use serde::Deserialize;
use ububu::{Density, TestFunction};

use super::{Constrained, Problem, ScalePrior, indexed};
use crate::data;
use crate::truth::{Axis, Conditional, scale_mixture};

const SCHOOLS: usize = 8;
const MU_VARIANCE: f64 = 25.0;
const TAU_PRIOR: ScalePrior = ScalePrior::HalfCauchy(5.0);

#[derive(Clone, Copy, Deserialize)]
struct Schools {
    y: [f64; SCHOOLS],
    sigma: [f64; SCHOOLS],
}

impl Schools {
    fn log_density(&self, x: &[f64], gradient: &mut [f64]) -> f64 {
        let (mu, tau) = (x[SCHOOLS], x[SCHOOLS + 1].exp());
        let (mut total, mut by_log_tau) = TAU_PRIOR.of_logarithm(x[SCHOOLS + 1]);
        let mut by_mu = -mu / MU_VARIANCE;
        total += 0.5 * mu * by_mu;
        for j in 0..SCHOOLS {
            let residual = self.y[j] - mu - tau * x[j];
            let pull = residual / self.sigma[j].powi(2);
            total -= 0.5 * (residual * pull + x[j] * x[j]);
            gradient[j] = tau * pull - x[j];
            by_mu += pull;
            by_log_tau += tau * x[j] * pull;
        }
        (gradient[SCHOOLS], gradient[SCHOOLS + 1]) = (by_mu, by_log_tau);
        total
    }

    /// With the effects integrated out, yⱼ ~ N(μ, σⱼ² + τ²).
    fn given(&self, tau: f64) -> Conditional {
        let weights = self.sigma.map(|sigma| 1.0 / (sigma * sigma + tau * tau));
        let weighted =
            |power| weights.iter().zip(&self.y).map(|(weight, y)| weight * y.powi(power)).sum::<f64>();
        let variance = 1.0 / (1.0 / MU_VARIANCE + weighted(0));
        let mean = variance * weighted(1);
        let log_volume = variance.ln() + weights.iter().map(|weight| weight.ln()).sum::<f64>();
        let effect = |j: usize| {
            let pooling = weights[j] * self.sigma[j].powi(2);
            let spread = pooling * tau * tau + pooling * pooling * variance;
            (pooling * mean + (1.0 - pooling) * self.y[j], spread.sqrt())
        };
        Conditional {
            log_density: TAU_PRIOR.of_logarithm(tau.ln()).0
                + 0.5 * (log_volume - weighted(2) + mean * weighted(1)),
            normals: (0..SCHOOLS).map(effect).chain([(mean, variance.sqrt())]).collect(),
        }
    }
}

/// It reports the effects θ, then μ and τ.
pub fn eight_schools() -> Option<Problem> {
    let model: Schools = data::json("posteriors/eight_schools.data.json")?;
    let density = Density::new(SCHOOLS + 2, move |x, gradient| model.log_density(x, gradient));
    let names = indexed("theta", SCHOOLS).chain(["mu".into(), "tau".into()]);
    let reported = TestFunction::new(names, |x, values| {
        let (mu, tau) = (x[SCHOOLS], x[SCHOOLS + 1].exp());
        values.iter_mut().zip(x).for_each(|(theta, effect)| *theta = mu + tau * effect);
        (values[SCHOOLS], values[SCHOOLS + 1]) = (mu, tau);
    });
    Some(Problem::new(Constrained { density, reported }, move |_| {
        scale_mixture(Axis::widening(1.0, 1.0, 25.0, 600), |tau| model.given(tau))
    }))
}
