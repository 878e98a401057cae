//! Tests of the front door.

mod biased;
mod checkpoints;
mod draws;
mod errors;
mod inexact;
mod modes;
mod quantities;
mod random;
mod reproducibility;
mod rough;
mod shards;
mod stored;
mod transport;
mod uld;
mod unbiased;

use std::sync::atomic::{AtomicI64, Ordering};

use statrs::function::gamma::digamma;
use ububu::{Density, Estimates, Estimator, Observer, Quantity, Status, Target};

/// Independent logarithms of Gamma(`shape`) variables.
fn log_gamma(dim: usize, shape: f64) -> impl Target {
    Density::new(dim, move |x, gradient| {
        gradient.iter_mut().zip(x).for_each(|(gradient, x)| *gradient = shape - x.exp());
        x.iter().map(|x| shape * x - x.exp()).sum()
    })
}

/// The mean and variance of each of its coordinates.
fn log_gamma_moments(shape: f64) -> (f64, f64) {
    (digamma(shape), (digamma(shape + 1e-4) - digamma(shape - 1e-4)) / 2e-4)
}

fn standard_normal(dim: usize) -> impl Target {
    Density::new(dim, |x, gradient| {
        gradient.iter_mut().zip(x).for_each(|(gradient, x)| *gradient = -x);
        x.iter().map(|x| -0.5 * x * x).sum()
    })
}

/// The gap in its support is so narrow that only a long main run meets it.
fn normal_with_a_gap() -> impl Target {
    Density::new(1, |x, gradient| {
        gradient[0] = -x[0];
        if (0.5..0.50002).contains(&x[0]) { f64::NAN } else { -0.5 * x[0] * x[0] }
    })
}

/// How many standard errors the mean of `values` lies from `truth`.
fn errors_off(values: impl IntoIterator<Item = f64>, truth: f64) -> f64 {
    let values: Vec<_> = values.into_iter().collect();
    let mean = values.iter().sum::<f64>() / values.len() as f64;
    (mean - truth).abs() * values.len() as f64
        / values.iter().map(|value| (value - mean).powi(2)).sum::<f64>().sqrt()
}

/// The mean and sd of a law, from its log density at these `hundredths`.
fn moments(hundredths: std::ops::Range<i32>, log_density: impl Fn(f64) -> f64) -> (f64, f64) {
    let points = Vec::from_iter(hundredths.map(|k| f64::from(k) / 100.0).map(|u| (u, log_density(u))));
    let top = points.iter().map(|point| point.1).fold(f64::NEG_INFINITY, f64::max);
    let moment = |power| points.iter().map(|(u, height)| (height - top).exp() * u.powi(power)).sum::<f64>();
    let mean = moment(1) / moment(0);
    (mean, (moment(2) / moment(0) - mean * mean).sqrt())
}

fn is_right(quantity: &Quantity, (mean, sd): (f64, f64)) -> bool {
    (quantity.mean - mean).abs() < 4.0 * quantity.se && (quantity.sd - sd).abs() < 4.0 * quantity.sd_se
}

fn answer(estimator: Estimator<'_>) -> Estimates {
    let result = estimator.run().unwrap();
    assert_eq!(result.status, Status::Ok, "{:?}", result.messages);
    result
}

/// Whether the audit found a run's bias.
fn failed_audit(run: &Estimates) -> bool {
    run.messages.last().is_some_and(|message| message.contains("must be zero"))
}

/// Cancels a run once it has asked this many times, which it does at every step of a block.
struct Fuse(AtomicI64);

impl Fuse {
    fn after(steps: i64) -> Self {
        Self(steps.into())
    }
}

impl Observer for Fuse {
    fn cancelled(&self) -> bool {
        self.0.fetch_sub(1, Ordering::Relaxed) <= 0
    }
}

/// A result without the one field that differs from run to run.
fn timeless(mut estimates: Estimates) -> Estimates {
    estimates.seconds = 0.0;
    estimates
}

/// How many times an undisturbed run asks whether to stop.
fn steps(estimator: &Estimator<'_>) -> i64 {
    let counter = Fuse::after(i64::MAX);
    estimator.clone().observer(&counter).threads(1).run().unwrap();
    i64::MAX - counter.0.load(Ordering::Relaxed)
}
