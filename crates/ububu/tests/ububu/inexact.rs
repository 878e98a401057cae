//! The telescope with inexact gradients and with integrators of strong order 1.

use ububu::base::DataSum;
use ububu::dynamics::{Dynamics, Scheme};
use ububu::ndarray::{Array2, arr2};
use ububu::{Error, Estimator, Method, ModelError, Sampler, Settings, Target, TestFunction};

use crate::{errors_off, log_gamma_moments, standard_normal};

/// The log rate of Poisson counts with unequal exposures that add up to 1, under a flat prior. Its posterior is
/// log-gamma.
pub struct Counts {
    exposures: Vec<f64>,
}

impl Counts {
    const ROWS: usize = 16;
    const TOTAL: f64 = 8.0;

    pub fn new() -> Self {
        Self { exposures: (1..=Self::ROWS).map(|row| row as f64 / 136.0).collect() }
    }

    pub fn mean() -> f64 {
        log_gamma_moments(Self::TOTAL).0
    }
}

impl Target for Counts {
    fn dim(&self) -> usize {
        1
    }

    fn log_density(&self, x: &[f64], gradient: &mut [f64]) -> Result<f64, ModelError> {
        gradient[0] = Self::TOTAL - x[0].exp();
        Ok(Self::TOTAL * x[0] - x[0].exp())
    }

    fn hessian(&self, x: &[f64]) -> Result<Option<Array2<f64>>, ModelError> {
        Ok(Some(arr2(&[[-x[0].exp()]])))
    }

    fn data_sum(&self) -> Option<&dyn DataSum> {
        Some(self)
    }
}

impl DataSum for Counts {
    fn rows(&self) -> usize {
        Self::ROWS
    }

    fn batch_gradient(
        &self,
        x: &[f64],
        batch: &[usize],
        weight: f64,
        gradient: &mut [f64],
        _: &mut Vec<f64>,
    ) -> Result<(), ModelError> {
        let rate = x[0].exp();
        gradient[0] =
            weight * batch.iter().map(|&row| (row % 2) as f64 - self.exposures[row] * rate).sum::<f64>();
        Ok(())
    }
}

fn with_scheme(scheme: Scheme) -> Settings {
    Settings {
        dynamics: Some(Dynamics { taming: Some(4.0), ..Dynamics::plain(scheme, 1.5) }),
        ..Settings::default()
    }
}

#[test]
fn tiny_runs_average_to_the_truth_and_level_zero_alone_does_not() {
    let target = Counts::new();
    let inexact = [Method::UbubuSvrg, Method::UbubuApprox].map(|method| (method, Settings::default()));
    let published = (Method::Ububu, Settings::published(0.2, 2.0, 10, 3));
    let schemes = Scheme::ALL.into_iter().filter(|scheme| scheme.strong_order() == 1);
    for (method, settings) in
        schemes.map(|scheme| (Method::Ububu, with_scheme(scheme))).chain(inexact).chain([published])
    {
        let estimator = Estimator::new(&target).method(method).replicas(128).threads(1);
        let mut plan = estimator.clone().settings(settings.clone()).seed(1).plan().unwrap();
        let Sampler::Langevin(langevin) = &mut plan.sampler else { panic!("UBUBU has Langevin chains") };
        (langevin.burn_in, langevin.samples) = (0, 3);
        let [full, level_zero] = [0.5, 0.0].map(|first_share| {
            plan.law.first_share = first_share;
            let runs =
                Vec::from_iter((0..300).map(|seed| estimator.clone().seed(seed).run_plan(&plan).unwrap()));
            if runs.iter().any(crate::failed_audit) {
                return f64::INFINITY;
            }
            let runs = Vec::from_iter(runs.iter().map(|run| &run.quantities[0]));
            let (mean, variance) = log_gamma_moments(Counts::TOTAL);
            errors_off(runs.iter().map(|x| x.mean), mean)
                .max(errors_off(runs.iter().map(|x| x.sd * x.sd), variance))
        });
        assert!(full < 4.0 && level_zero > 8.0, "{full} and {level_zero} for {method} with {settings:?}");
    }
}

#[test]
fn level_variances_fall_at_each_methods_rate() {
    let target = Counts::new();
    for (method, settings, rate) in [
        (
            Method::UbubuSvrg,
            Settings { batch_size: Some(1), anchor_period: Some(4), ..Settings::default() },
            8.0,
        ),
        (Method::UbubuApprox, Settings { anchor_period: Some(4), ..Settings::default() }, 4.0),
        (Method::Ububu, with_scheme(Scheme::EulerMaruyama), 4.0),
    ] {
        let settings = Settings {
            step_size: Some(0.1),
            samples: Some(1),
            burn_in: Some(40),
            burn_in_growth: Some(40),
            first_share: Some(1.0),
            decay: Some(2.5),
            ..settings
        };
        let run =
            Estimator::new(&target).method(method).settings(settings).replicas(4000).seed(1).run().unwrap();
        let fall = (run.levels[2].variance.unwrap() / run.levels[5].variance.unwrap()).cbrt();
        assert!((0.75..1.33).contains(&(fall / rate)), "{method}: {fall} from {:?}", run.levels);
    }
}

#[test]
fn self_tuned_runs_are_right_and_do_not_depend_on_the_threads() {
    let target = Counts::new();
    for method in [Method::UbubuSvrg, Method::UbubuApprox] {
        let [one, five] = [1, 5]
            .map(|threads| Estimator::new(&target).method(method).seed(1).threads(threads).run().unwrap());
        let x = &one.quantities[0];
        assert!((x.mean - Counts::mean()).abs() < 4.0 * x.se && x.se < 0.01 * x.sd, "{method}: {x:?}");
        assert_eq!(
            (&one.quantities, one.gradient_evaluations, one.method),
            (&five.quantities, five.gradient_evaluations, method)
        );
    }
}

#[test]
fn an_unsuitable_method_is_refused_with_the_reason() {
    let (counts, normal) = (Counts::new(), standard_normal(1));
    let large = TestFunction::indicators(["large"], |x, values| values[0] = f64::from(x[0] > 2.0));
    let on_counts = |method, settings| Estimator::new(&counts).method(method).settings(settings).seed(1);
    let plain = |method| on_counts(method, Settings::default());
    for (estimator, words) in [
        (
            Estimator::new(&normal).method(Method::UbubuSvrg),
            "ububu-svrg needs a model that is a sum over rows",
        ),
        (
            Estimator::new(&normal).method(Method::UbubuApprox),
            "ububu-approx needs a model that has a Hessian",
        ),
        (
            on_counts(Method::Ububu, with_scheme(Scheme::Baoab)).test_function(&large),
            "the baoab integrator has strong order 1",
        ),
        (plain(Method::UbubuApprox).test_function(&large), "ububu-approx has strong order 1"),
        (plain(Method::Uld).test_function(&large), "uld has strong order 1"),
        (on_counts(Method::Ububu, Settings { decay: Some(4.0), ..with_scheme(Scheme::Bbk) }), "below 4.00"),
        (
            on_counts(Method::UbubuSvrg, Settings { batch_size: Some(17), ..Settings::default() }),
            "batch_size",
        ),
        (
            on_counts(Method::UbubuSvrg, Settings { anchor_period: Some(0), ..Settings::default() }),
            "anchor_period",
        ),
        (
            on_counts(Method::Ububu, Settings { anchor_period: Some(2), ..Settings::default() }),
            "does not use",
        ),
    ] {
        assert!(matches!(estimator.run(), Err(Error::Input(message)) if message.contains(words)), "{words}");
    }
    assert_eq!(
        plain(Method::UbubuSvrg).test_function(&large).precision(0.05).run().unwrap().quantities.len(),
        2
    );
}
