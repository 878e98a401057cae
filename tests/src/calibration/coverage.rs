//! Coverage and bias over the runs that gave an answer.

use statrs::statistics::Statistics;
use ububu::{Estimates, Quantity};

use crate::statistics::{mean_and_error, threshold, too_many};
use crate::truth::Truth;

/// The accepted coverage of a nominal 95% interval.
const BAND: (f64, f64) = (0.93, 0.97);
/// A bound on the error of a quadrature, in posterior sds.
const QUADRATURE_ERROR: f64 = 1e-6;

/// An estimate, its standard error and its interval.
pub struct Reading {
    pub value: f64,
    pub se: f64,
    low: f64,
    high: f64,
}

/// Which summary of a quantity is judged.
#[derive(Clone, Copy)]
pub enum Moment {
    Mean,
    Sd,
}

impl Moment {
    pub fn read(self, of: &Quantity) -> Reading {
        match self {
            Self::Mean => Reading { value: of.mean, se: of.se, low: of.ci_low, high: of.ci_high },
            Self::Sd => Reading { value: of.sd, se: of.sd_se, low: of.sd_ci_low, high: of.sd_ci_high },
        }
    }

    /// The true value and its own standard error.
    pub fn truth(self, truth: &Truth) -> (f64, f64) {
        let (value, error) = match self {
            Self::Mean => (truth.mean, truth.se),
            Self::Sd => (truth.sd, truth.sd_se),
        };
        (value, error.max(QUADRATURE_ERROR * truth.sd))
    }

    fn readings(self, answers: &[&Estimates], quantity: usize) -> Vec<Reading> {
        answers.iter().map(|answer| self.read(&answer.quantities[quantity])).collect()
    }

    /// The pooled error of one quantity, in standard errors that come from the spread over runs. An sd is
    /// judged through its square, since that is the unbiased estimate.
    pub fn bias(self, answers: &[&Estimates], quantity: usize, truth: &Truth) -> f64 {
        let power = if matches!(self, Self::Sd) { 2 } else { 1 };
        let values = Vec::from_iter(self.readings(answers, quantity).iter().map(|one| one.value.powi(power)));
        let ((pooled, error), (exact, own_error)) = (mean_and_error(&values), self.truth(truth));
        (pooled - exact.powi(power)) / error.hypot(f64::from(power) * exact.powi(power - 1) * own_error)
    }
}

/// For each quantity and run, whether something held.
pub struct Tally(pub Vec<Vec<bool>>);

impl Tally {
    /// Whether each interval holds the truth. Where the truth's own error is over a quarter of the runs', the
    /// mean of the other runs stands in for it, and only the test of bias ties the runs to the truth.
    pub fn covered(moment: Moment, answers: &[&Estimates], truths: &[Truth]) -> Self {
        let column = |(quantity, truth): (usize, &Truth)| {
            let (readings, (exact, error)) = (moment.readings(answers, quantity), moment.truth(truth));
            let rough = truth.se > 0.0 && error > 0.25 * readings.iter().map(|one| one.se).quadratic_mean();
            let total: f64 = readings.iter().map(|one| one.value).sum();
            let slack = QUADRATURE_ERROR * truth.sd;
            let holds = |one: &Reading| {
                let goal = if rough { (total - one.value) / (readings.len() - 1) as f64 } else { exact };
                (one.low - slack..=one.high + slack).contains(&goal)
            };
            readings.iter().map(holds).collect()
        };
        Self(truths.iter().enumerate().map(column).collect())
    }

    /// Whether each sd is marked as not to be trusted.
    pub fn marked(answers: &[&Estimates], quantities: usize) -> Self {
        let column = |i: usize| answers.iter().map(|answer| !answer.quantities[i].sd_trusted).collect();
        Self((0..quantities).map(column).collect())
    }

    pub fn or(&self, other: &Self) -> Self {
        let column = |(a, b): (&Vec<bool>, &Vec<bool>)| a.iter().zip(b).map(|(a, b)| a | b).collect();
        Self(self.0.iter().zip(&other.0).map(column).collect())
    }

    fn runs(&self) -> usize {
        self.0.first().map_or(0, Vec::len)
    }

    fn most_misses(&self) -> usize {
        self.0.iter().map(|column| column.iter().filter(|&&held| !held).count()).max().unwrap_or(0)
    }

    pub fn share(&self) -> f64 {
        self.0.iter().flatten().map(|&held| f64::from(held)).mean()
    }

    /// The share for the quantity where it is lowest.
    pub fn lowest_share(&self) -> f64 {
        1.0 - self.most_misses() as f64 / self.runs() as f64
    }

    /// How far noise may carry the overall share from `edge`. Quantities of one run are correlated, so the
    /// error comes from the spread of each run's own share, and is at least the binomial one.
    fn noise(&self, edge: f64) -> f64 {
        let share = |run: usize| self.0.iter().map(|column| f64::from(column[run])).mean();
        let spread = mean_and_error(&Vec::from_iter((0..self.runs()).map(share))).1;
        let binomial = (edge * (1.0 - edge) / (self.runs() * self.0.len()) as f64).sqrt();
        threshold(1, self.runs()) * spread.max(binomial)
    }

    /// Whether the overall share, or any one quantity's, is below the band by more than noise.
    pub fn too_low(&self) -> bool {
        self.share() < BAND.0 - self.noise(BAND.0)
            || too_many(self.most_misses(), self.runs(), 1.0 - BAND.0, self.0.len())
    }

    /// Whether the overall share is above the band by more than noise.
    pub fn too_high(&self) -> bool {
        self.share() > BAND.1 + self.noise(BAND.1)
    }
}
