//! True posterior summaries, and three ways to compute them.

mod grid;
mod importance;
mod mixture;

pub use grid::{Axis, quadrature};
pub use importance::importance_sample;
pub use mixture::{Conditional, scale_mixture};

use serde::Deserialize;
use ububu::Target;

/// The probabilities of the quantiles that a default run reports.
pub const PROBABILITIES: [f64; 3] = [0.025, 0.5, 0.975];

/// What is known about one quantity.
#[derive(Clone, Debug, Deserialize)]
pub struct Truth {
    /// The posterior mean.
    pub mean: f64,
    /// The posterior sd.
    pub sd: f64,
    /// The standard error of `mean`, which is zero for a closed form or a quadrature.
    pub se: f64,
    /// The standard error of `sd`.
    pub sd_se: f64,
    /// The quantiles at [`PROBABILITIES`].
    pub quantiles: Option<[f64; 3]>,
    /// The density at each of them, which turns an error in a quantile into one in probability.
    pub densities: Option<[f64; 3]>,
}

impl Truth {
    /// Moments with no Monte Carlo error.
    pub fn exact(mean: f64, sd: f64) -> Self {
        Self { mean, sd, se: 0.0, sd_se: 0.0, quantiles: None, densities: None }
    }

    /// Adds quantiles from the inverse of the distribution function.
    pub fn with_quantiles(self, quantile: impl Fn(f64) -> f64) -> Self {
        /// About the size of the errors that are judged.
        const STEP: f64 = 0.002;
        let density =
            |probability: f64| 2.0 * STEP / (quantile(probability + STEP) - quantile(probability - STEP));
        Self {
            quantiles: Some(PROBABILITIES.map(&quantile)),
            densities: Some(PROBABILITIES.map(density)),
            ..self
        }
    }

    /// Adds quantiles from the distribution function, by bisection.
    pub fn with_distribution(self, distribution: impl Fn(f64) -> f64) -> Self {
        // By Cantelli's inequality these quantiles lie within 6.3 sds of the mean.
        let bracket = (self.mean - 7.0 * self.sd, self.mean + 7.0 * self.sd);
        self.with_quantiles(|probability| {
            let halve = |(low, high): (f64, f64), _| {
                let middle = low.midpoint(high);
                if distribution(middle) < probability { (middle, high) } else { (low, middle) }
            };
            (0..50).fold(bracket, halve).0
        })
    }
}

/// A function that returns the log density at a point and overwrites a vector with the quantities there.
pub trait Integrand: FnMut(&[f64], &mut Vec<f64>) -> f64 {}

impl<F: FnMut(&[f64], &mut Vec<f64>) -> f64> Integrand for F {}

/// A target's density and reported quantities. Its gradient plays no part.
pub fn integrand(target: &dyn Target) -> impl Integrand {
    let (mut gradient, count) = (vec![0.0; target.dim()], names(target).len());
    move |x: &[f64], values: &mut Vec<f64>| {
        values.resize(count, 0.0);
        match target.quantities() {
            Some(quantities) => quantities.evaluate(x, values).expect("the quantities are defined"),
            None => values.copy_from_slice(x),
        }
        target.log_density(x, &mut gradient).expect("the density is defined")
    }
}

/// The names of what a target reports.
pub fn names(target: &dyn Target) -> Vec<String> {
    let coordinates = || (0..target.dim()).map(|i| target.name(i)).collect();
    target.quantities().map_or_else(coordinates, |quantities| quantities.names())
}

/// Running weighted means and variances, with weights given by their logarithms.
#[derive(Clone, Default)]
struct Moments {
    /// The weights are held relative to the largest so far, whose logarithm this is.
    peak: f64,
    total: f64,
    means: Vec<f64>,
    squares: Vec<f64>,
}

impl Moments {
    fn add(&mut self, log_weight: f64, values: &[f64]) {
        if !log_weight.is_finite() {
            return;
        }
        if self.means.is_empty() {
            let squares = vec![0.0; values.len()];
            *self = Self { peak: log_weight, total: 0.0, means: values.to_vec(), squares };
        }
        if log_weight > self.peak {
            let shrink = (self.peak - log_weight).exp();
            self.squares.iter_mut().chain([&mut self.total]).for_each(|sum| *sum *= shrink);
            self.peak = log_weight;
        }
        let weight = (log_weight - self.peak).exp();
        if weight == 0.0 {
            return;
        }
        let before = self.total;
        self.total += weight;
        let share = weight / self.total;
        for ((mean, square), value) in self.means.iter_mut().zip(&mut self.squares).zip(values) {
            *square += before * share * (value - *mean).powi(2);
            *mean = *mean * (1.0 - share) + value * share;
        }
    }

    fn truths(&self) -> Vec<Truth> {
        let truth = |(&mean, square): (&f64, &f64)| Truth::exact(mean, (square / self.total).sqrt());
        self.means.iter().zip(&self.squares).map(truth).collect()
    }
}
