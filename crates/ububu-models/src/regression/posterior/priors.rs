//! The priors of the coefficients and scales together.

use ndarray::Array2;
use statrs::function::factorial::ln_factorial;
use ububu_core::simd::{add_scaled, dot};

use super::distribution::Distribution;
use crate::regression::reparameterisation::own::{MOST_OWN, Support, Thresholds};

/// The prior of a parameter that is free on another scale.
#[derive(Clone, Copy)]
pub(crate) struct Bounded {
    pub distribution: Distribution,
    pub support: Support,
}

/// Thresholds that are independent draws from one distribution, put in order. Each is less the intercept, whose own
/// prior then only guides the fitting of the map.
pub(crate) struct Ordered {
    pub distribution: Distribution,
    pub thresholds: Thresholds,
}

impl Ordered {
    /// That guide: about the law of minus the thresholds' mean.
    pub fn intercept(&self) -> Distribution {
        let (centre, sd) = self.distribution.moments();
        Distribution::Normal { mean: -centre, sd: sd / (self.thresholds.count() as f64).sqrt() }
    }

    /// Returns the log prior with its Jacobian, and its derivative in the intercept. Adds those in the logs of the gaps.
    fn evaluate(&self, intercept: f64, log_gaps: &[f64], gradient: &mut [f64]) -> (f64, f64) {
        let count = self.thresholds.count();
        let (slots, mut sum) = (&mut [0.0; MOST_OWN][..count], log_gaps[..count - 1].iter().sum::<f64>());
        self.thresholds.decode(log_gaps, slots);
        for slot in slots.iter_mut() {
            let (value, slope) = self.distribution.log_density(*slot - intercept);
            (sum, *slot) = (sum + value, slope);
        }
        self.thresholds.pull_back(log_gaps, slots, gradient);
        gradient[..count - 1].iter_mut().for_each(|entry| *entry += 1.0);
        (sum, -slots.iter().sum::<f64>())
    }
}

/// The priors, in the units of the parameters.
pub(crate) struct Priors {
    pub coefficients: Vec<Distribution>,
    /// Correlations and the gaps between thresholds have none of their own.
    pub scales: Vec<Option<Bounded>>,
    pub ordered: Option<Ordered>,
    /// The intercepts whose prior is at zero, and not at the predictors' means.
    pub uncentred: Vec<usize>,
    /// Each standardised column's value at zero, and 0 for the intercept.
    pub origin: Vec<f64>,
}

impl Priors {
    /// The linear function of the coefficients that prior `index` is about.
    #[inline(always)]
    fn argument(&self, index: usize, parameters: &[f64]) -> f64 {
        let moved = self.uncentred.contains(&index);
        parameters[index]
            + if moved { dot(&self.origin, &parameters[index..][..self.origin.len()]) } else { 0.0 }
    }

    /// The same function, as the indices and weights of a sum.
    pub fn weights(&self, index: usize) -> Vec<(usize, f64)> {
        let moved = (index..).zip(self.origin.iter().copied()).filter(|_| self.uncentred.contains(&index));
        [(index, 1.0)].into_iter().chain(moved).collect()
    }

    /// Returns the log prior of the coefficients and log scales, and adds its gradient.
    #[inline(always)]
    pub fn evaluate(&self, parameters: &[f64], gradient: &mut [f64]) -> f64 {
        let (count, mut sum) = (self.coefficients.len(), 0.0);
        for (index, prior) in self.coefficients.iter().enumerate() {
            let argument = self.argument(index, parameters);
            let (value, slope) = match &self.ordered {
                Some(ordered) if index == 0 => {
                    ordered.evaluate(argument, &parameters[count..], &mut gradient[count..])
                }
                _ => prior.log_density(argument),
            };
            sum += value;
            gradient[index] += slope;
            if self.uncentred.contains(&index) {
                add_scaled(&mut gradient[index..], slope, &self.origin);
            }
        }
        for (index, prior) in (count..).zip(&self.scales) {
            if let Some(Bounded { distribution, support }) = prior {
                let scale = support.constrain(parameters[index]);
                let (value, slope) = distribution.log_density(scale.value);
                sum += value + scale.log_jacobian;
                gradient[index] += slope * scale.slope + scale.bend;
            }
        }
        sum
    }

    /// What [`evaluate`](Self::evaluate) leaves out of a density.
    pub fn log_normaliser(&self) -> f64 {
        let coefficients =
            self.coefficients.iter().skip(self.ordered.iter().len()).map(|prior| prior.log_normaliser());
        let scales = self.scales.iter().flatten().map(|Bounded { distribution, support }| {
            distribution.log_normaliser() - distribution.log_mass_above(support.lower_bound())
        });
        let ordered = self.ordered.iter().map(|Ordered { distribution, thresholds }| {
            thresholds.count() as f64 * distribution.log_normaliser()
                + ln_factorial(thresholds.count() as u64)
        });
        coefficients.chain(scales).chain(ordered).sum()
    }

    /// The precision matrix of the normal prior that matches the coefficients' prior near `parameters`.
    pub fn precision(&self, parameters: &[f64]) -> Array2<f64> {
        let mut matrix = Array2::zeros((self.coefficients.len(), self.coefficients.len()));
        for (index, prior) in self.coefficients.iter().enumerate() {
            let precision = prior.precision_at(self.argument(index, parameters));
            let weights = self.weights(index);
            for &(i, a) in &weights {
                weights.iter().for_each(|&(j, b)| matrix[(i, j)] += precision * a * b);
            }
        }
        matrix
    }

    /// The coefficients at the centre of the prior.
    pub fn centre(&self) -> Vec<f64> {
        let mut centre: Vec<f64> = self.coefficients.iter().map(|prior| prior.moments().0).collect();
        for &index in &self.uncentred {
            centre[index] -= dot(&self.origin, &centre[index..][..self.origin.len()]);
        }
        centre
    }

    pub fn are_normal(&self) -> bool {
        let ordered = self.ordered.iter().map(|ordered| &ordered.distribution);
        self.coefficients.iter().chain(ordered).all(|prior| matches!(prior, Distribution::Normal { .. }))
    }
}
