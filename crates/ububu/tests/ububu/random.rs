//! Quantities that are random given the point.

use ububu::base::Stream;
use ububu::{Estimates, Estimator, Method, ModelError, Quantities};

use crate::{errors_off, log_gamma, log_gamma_moments};

const SHAPE: f64 = 20.0;

/// x plus a standard normal, whose seed is this function of the point and of the seed on offer.
struct Prediction(fn(f64, u64) -> u64);

const HONEST: Prediction = Prediction(|_, seed| seed);

impl Quantities for Prediction {
    fn names(&self) -> Vec<String> {
        vec!["y".into()]
    }

    fn evaluate(&self, _: &[f64], _: &mut [f64]) -> Result<(), ModelError> {
        Err("a random quantity got no seed".into())
    }

    fn is_random(&self) -> bool {
        true
    }

    fn evaluate_seeded(&self, x: &[f64], seed: u64, values: &mut [f64]) -> Result<(), ModelError> {
        values[0] = x[0] + Stream::from_seed(self.0(x[0], seed)).normal();
        Ok(())
    }
}

fn run(prediction: &Prediction, method: Method, replicas: u64, seed: u64) -> Estimates {
    let target = log_gamma(1, SHAPE);
    Estimator::new(&target)
        .test_function(prediction)
        .method(method)
        .replicas(replicas)
        .seed(seed)
        .run()
        .unwrap()
}

#[test]
fn a_prediction_has_the_right_moments_and_honest_errors() {
    let (mean, variance) = log_gamma_moments(SHAPE);
    for method in [Method::Ububu, Method::CoupledHmc, Method::Uld] {
        let runs: Vec<_> = (0..40).map(|seed| run(&HONEST, method, 64, seed).quantities.remove(1)).collect();
        assert!(errors_off(runs.iter().map(|y| y.mean), mean) < 4.0, "{method}");
        assert!(errors_off(runs.iter().map(|y| y.sd.powi(2)), variance + 1.0) < 4.0, "{method}");
        // Seeds shared between replicas would make the errors too small, and between times too large.
        assert!(errors_off(runs.iter().map(|y| ((y.mean - mean) / y.se).powi(2)), 1.0) < 4.0, "{method}");
        assert!(runs.iter().all(|y| y.ess.unwrap() > 3.0 * 64.0), "{method}");
    }
}

#[test]
fn the_noise_cancels_between_levels() {
    let share = |prediction: &Prediction| {
        let levels = run(prediction, Method::Ububu, 512, 1).levels;
        levels.get(1).map_or(f64::INFINITY, |fine| fine.variance.unwrap() / levels[0].variance.unwrap())
    };
    assert!(share(&HONEST) < 0.01);
    // With a seed for each chain, a difference is noisier than level 0 itself, or tuning gives up.
    assert!(share(&Prediction(|x, seed| seed ^ x.to_bits())) > 1.0);
}
