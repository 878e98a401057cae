//! The audit of a main run.
//!
//! Under a smooth posterior, integration by parts gives E[v·∇U] = 0 and E[(v·z)(v·∇U)] = 1 for every unit vector v.
//! The run estimates both as it does any mean, with no control variate. Chains that are stuck, or have not crossed a
//! direction, fail by far. The audit cannot see a mode that no chain visited.

use ndarray::{Array2, ArrayRef2, Axis, concatenate};
use ububu_core::flat;
use ububu_core::simd::dot;
use ububu_dynamics::metropolis::States;
use ububu_mlmc::{Estimate, Sum};

use super::Diagnosis;
use crate::warm_up::{Options, largest};

/// Where the identities are tested: along every coordinate, and these directions.
#[derive(Clone, Debug)]
pub(crate) struct Audit {
    /// Unit rows, in whitened coordinates.
    pub directions: Array2<f64>,
}

impl Audit {
    /// Adds the direction of the sample's mean gradient to the `slowest` ones.
    pub fn new(slowest: &ArrayRef2<f64>, sample: &States) -> Self {
        let mean = sample.gradient.sum_axis(Axis(0));
        let length = mean.dot(&mean).sqrt();
        let directions = match length.is_normal() {
            true => concatenate![Axis(0), slowest.view(), (mean / length).insert_axis(Axis(0))],
            false => slowest.to_owned(),
        };
        Self { directions: directions.as_standard_layout().into_owned() }
    }

    /// The first identity along each coordinate and direction, and then the second.
    pub fn outputs(&self) -> usize {
        2 * (self.directions.ncols() + self.directions.nrows())
    }

    /// Adds one state's outputs to `sums`. Its `force` is ∇U − z.
    #[inline(always)]
    pub fn add(&self, z: &[f64], force: &[f64], weight: f64, sums: &mut [f64]) {
        let dim = z.len();
        let (first, second) = sums.split_at_mut(self.outputs() / 2);
        let add = |first: &mut f64, second: &mut f64, z: f64, force: f64| {
            *first += weight * (z + force);
            *second += weight * (z * (z + force) - 1.0);
        };
        for ((first, second), (&z, &force)) in first.iter_mut().zip(&mut *second).zip(z.iter().zip(force)) {
            add(first, second, z, force);
        }
        for (k, direction) in flat(&self.directions).chunks_exact(dim).enumerate() {
            add(&mut first[dim + k], &mut second[dim + k], dot(direction, z), dot(direction, force));
        }
    }
}

/// Estimates of things that must be zero. There are none for a run that was not audited.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Audited(pub Vec<Estimate>);

impl Audited {
    /// From some `outputs` of a run, which averaged them over this many `states`.
    ///
    /// Under the posterior each has a variance of at least 1 a state. That is added, so that a run which merely
    /// missed a long tail does not fail for the small variance that it saw.
    pub fn of<E>(sum: &Sum<E>, outputs: std::ops::Range<usize>, states: f64) -> Self {
        let floored = |seen: Estimate| {
            let variance = seen.variance + 1.0 / states;
            let share = seen.variance / variance;
            Estimate {
                value: seen.value,
                variance,
                skewness: seen.skewness * share.powf(1.5),
                degrees_of_freedom: (seen.degrees_of_freedom / (share * share))
                    .min(states.max(seen.degrees_of_freedom)),
            }
        };
        Self(outputs.map(|output| floored(sum.estimate(output))).collect())
    }

    /// The plain mean of the parts that were audited as the first such was. Each identity holds under any plan.
    pub fn mean_of(parts: &[&Self]) -> Self {
        let length = parts.iter().map(|part| part.0.len()).find(|&length| length > 0).unwrap_or(0);
        let alike = Vec::from_iter(parts.iter().filter(|part| part.0.len() == length));
        let weight = 1.0 / alike.len() as f64;
        Self((0..length).map(|k| Estimate::mean_of(alike.iter().map(|part| (weight, part.0[k])))).collect())
    }

    /// The largest departure from zero, in standard errors.
    pub fn worst_error(&self) -> Option<f64> {
        (!self.0.is_empty()).then(|| largest(self.0.iter().map(errors)).min(f64::MAX))
    }

    /// A diagnosis if an estimate is further from zero than so many tests allow.
    pub fn verdict(&self, options: &Options) -> Option<Diagnosis> {
        let failed = self.0.iter().filter(|estimate| is_beyond_chance(estimate, self.0.len(), options));
        failed.map(errors).reduce(f64::max).map(|errors| Diagnosis::Audit { errors: errors.min(f64::MAX) })
    }
}

fn errors(estimate: &Estimate) -> f64 {
    estimate.value.abs() / estimate.variance.sqrt()
}

/// Whether one of this many `tests` of things that should be zero has failed.
pub(crate) fn is_beyond_chance(estimate: &Estimate, tests: usize, options: &Options) -> bool {
    // No interval is narrower than the normal's, which saves working most of them out.
    let chance = (options.false_alarm / tests as f64).max(16.0 * f64::EPSILON);
    errors(estimate).powi(2) > -chance.ln() && {
        let (low, high) = estimate.interval(1.0 - chance);
        low > 0.0 || high < 0.0
    }
}
