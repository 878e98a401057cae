//! A hierarchical model as a `Target`, reported on its natural scale. `auto` finds that it is not
//! log-concave enough for UBUBU, and says so.
//!
//! `cargo run --release -p ububu-examples --example eight_schools`

use ububu::{Estimator, ModelError, Quantities, Status, Target};

/// The effects of coaching in eight schools, with their standard errors (Rubin, 1981).
const EFFECTS: [f64; 8] = [28.0, 8.0, -3.0, 7.0, -1.0, 1.0, 18.0, 12.0];
const ERRORS: [f64; 8] = [15.0, 10.0, 16.0, 11.0, 9.0, 11.0, 10.0, 18.0];

/// The coordinates are μ, log τ and eight standard normals e, where a school's effect is μ + τe.
/// The priors are μ ~ Normal(0, 5) and τ ~ half-Cauchy(0, 5).
struct EightSchools;

impl Target for EightSchools {
    fn dim(&self) -> usize {
        10
    }

    fn log_density(&self, x: &[f64], gradient: &mut [f64]) -> Result<f64, ModelError> {
        let (mu, tau) = (x[0], x[1].exp());
        let mut log_density = -mu * mu / 50.0 - (25.0 + tau * tau).ln() + x[1];
        gradient[0] = -mu / 25.0;
        gradient[1] = 1.0 - 2.0 * tau * tau / (25.0 + tau * tau);
        for school in 0..8 {
            let e = x[2 + school];
            let residual = EFFECTS[school] - mu - tau * e;
            let pull = residual / ERRORS[school].powi(2);
            log_density -= 0.5 * (e * e + residual * pull);
            gradient[0] += pull;
            gradient[1] += pull * tau * e;
            gradient[2 + school] = pull * tau - e;
        }
        Ok(log_density)
    }

    fn quantities(&self) -> Option<&dyn Quantities> {
        Some(self)
    }
}

impl Quantities for EightSchools {
    fn names(&self) -> Vec<String> {
        ["mu".into(), "tau".into()]
            .into_iter()
            .chain((1..=8).map(|school| format!("theta[{school}]")))
            .collect()
    }

    fn evaluate(&self, x: &[f64], values: &mut [f64]) -> Result<(), ModelError> {
        (values[0], values[1]) = (x[0], x[1].exp());
        for school in 2..10 {
            values[school] = values[0] + values[1] * x[school];
        }
        Ok(())
    }
}

fn main() -> ububu::Result<()> {
    let estimates = Estimator::new(&EightSchools).seed(1).run()?;
    estimates.messages.iter().for_each(|message| eprintln!("{message}"));
    println!("{estimates}");
    assert_eq!(estimates.status, Status::Ok);
    Ok(())
}
