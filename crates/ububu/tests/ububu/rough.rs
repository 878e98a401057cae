//! A rough gradient may be as wrong as it likes.

use ububu::ndarray::ArrayRef2;
use ububu::{Estimator, Gradients, Method, ModelError, Plan, RoughGradient, Sampler, Target};

use crate::{failed_audit, log_gamma_moments};

const SHAPE: f64 = 8.0;

/// A log-gamma variable, whose rough gradient is off by this much.
struct Shifted(f64);

impl Target for Shifted {
    fn dim(&self) -> usize {
        1
    }

    fn log_density(&self, x: &[f64], gradient: &mut [f64]) -> Result<f64, ModelError> {
        gradient[0] = SHAPE - x[0].exp();
        Ok(SHAPE * x[0] - x[0].exp())
    }

    fn rough_gradient(&self) -> Option<&dyn RoughGradient> {
        Some(self)
    }

    fn is_smooth(&self) -> bool {
        true
    }
}

impl RoughGradient for Shifted {
    fn rough_gradients(&self, points: &ArrayRef2<f64>, gradients: &mut ArrayRef2<f64>, _: &mut Vec<f64>) {
        gradients.zip_mut_with(points, |gradient, x| *gradient = SHAPE + self.0 - x.exp());
    }
}

fn plan(target: &Shifted, method: Method) -> Plan {
    Estimator::new(target).method(method).seed(1).plan().unwrap()
}

/// Says whether a plan took the rough gradient, and makes it do so.
fn roughen(plan: &mut Plan) -> bool {
    match &mut plan.sampler {
        Sampler::Langevin(langevin) => {
            std::mem::replace(&mut langevin.gradients, Gradients::RoughFirst) == Gradients::RoughFirst
        }
        Sampler::Metropolis(metropolis) => std::mem::replace(&mut metropolis.uses_rough_gradient, true),
        _ => panic!("neither method has other chains"),
    }
}

/// How many standard errors a run's mean and sd lie from the truth.
fn errors(target: &Shifted, plan: &Plan) -> [f64; 2] {
    let x = Estimator::new(target).replicas(20_000).seed(2).run_plan(plan).unwrap().quantities.remove(0);
    let (mean, variance) = log_gamma_moments(SHAPE);
    [(x.mean - mean).abs() / x.se, (x.sd - variance.sqrt()).abs() / x.sd_se]
}

#[test]
fn tuning_takes_only_an_accurate_one() {
    for method in [Method::Ububu, Method::CoupledHmc] {
        assert!(roughen(&mut plan(&Shifted(1e-5), method)));
        assert!(!roughen(&mut plan(&Shifted(1e-2), method)));
    }
}

#[test]
fn a_wrong_one_biases_level_zero_and_no_result() {
    let target = Shifted(1.0);
    let [mut ububu, mut hmc] = [Method::Ububu, Method::CoupledHmc].map(|method| plan(&target, method));
    for plan in [&mut ububu, &mut hmc] {
        roughen(plan);
        let errors = errors(&target, plan);
        assert!(errors[0] < 4.0 && errors[1] < 4.0, "{errors:?} with {}", plan.method());
    }
    ububu.law.first_share = 0.0;
    assert!(failed_audit(&Estimator::new(&target).replicas(20_000).seed(2).run_plan(&ububu).unwrap()));
}
