use serde::{Deserialize, Serialize};
use ububu::{Error, Estimates, Estimator, Method, Observer, Quantities, Result, Target};
use ububu_models::Derived;

/// What every estimating job can set. `None` leaves the [`Estimator`]'s default.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Options {
    /// The largest standard error wanted, in posterior sds.
    pub precision: Option<f64>,
    /// A fixed budget in place of a precision.
    pub replicas: Option<u64>,
    /// The estimator.
    pub method: Method,
    /// Further quantities, such as `odds = exp(age)`.
    pub estimates: Vec<String>,
    /// The confidence of the Monte Carlo intervals.
    pub confidence: Option<f64>,
    /// The mass of the posterior intervals.
    pub interval: Option<f64>,
    /// The seed.
    pub seed: Option<u64>,
    /// The number of threads.
    pub threads: Option<usize>,
}

impl Options {
    /// Estimates a target's own quantities, any `further` ones, and then those that these options define.
    pub fn estimate(
        &self,
        target: &dyn Target,
        further: Option<&dyn Quantities>,
        observer: &dyn Observer,
    ) -> Result<Estimates> {
        if self.precision.is_some() && self.replicas.is_some() {
            return Err(Error::Input("give either a precision or a number of replicas, not both".into()));
        }
        let derived = (!self.estimates.is_empty())
            .then(|| Derived::new(target, further, &self.estimates))
            .transpose()?;
        let mut estimator = Estimator::new(target).method(self.method).observer(observer);
        estimator = self.precision.into_iter().fold(estimator, Estimator::precision);
        estimator = self.replicas.into_iter().fold(estimator, Estimator::replicas);
        estimator = self.confidence.into_iter().fold(estimator, Estimator::confidence);
        estimator = self.interval.into_iter().fold(estimator, Estimator::interval);
        estimator = self.seed.into_iter().fold(estimator, Estimator::seed);
        estimator = self.threads.into_iter().fold(estimator, Estimator::threads);
        estimator =
            further.into_iter().fold(estimator, |estimator, further| estimator.test_function(further));
        derived.iter().fold(estimator, |estimator, derived| estimator.test_function(derived)).run()
    }
}
