//! Quantiles, judged in probability.

use statrs::statistics::Statistics;
use ububu::{Estimates, Quantity};

use super::coverage::Tally;
use crate::statistics::{largest, mean_and_error, threshold};
use crate::truth::Truth;

/// The most that the root mean square error may be at the default precision, at 2.5%, the median and 97.5%.
const LIMITS: [f64; 3] = [0.002, 0.006, 0.002];
/// A 95% interval spans this many standard errors to each side.
const CRITICAL: f64 = 1.96;

/// The errors of one quantile of one quantity, over the runs.
struct Column {
    /// 0, 1 or 2, for 2.5%, the median or 97.5%.
    place: usize,
    errors: Vec<f64>,
    covered: Vec<bool>,
}

/// The errors in probability of every quantile whose truth is known, and whether its interval held.
pub struct Quantiles(Vec<Column>);

impl Quantiles {
    /// Compares the `answers` with one truth for each of their quantities.
    pub fn new(answers: &[&Estimates], truths: &[Truth]) -> Self {
        let column = |(quantity, place): (usize, usize)| {
            let (exact, density) = (truths[quantity].quantiles?[place], truths[quantity].densities?[place]);
            let read = |of: &Quantity| {
                let (value, se) =
                    [(of.q_low, of.q_low_se), (of.median, of.median_se), (of.q_high, of.q_high_se)][place];
                // A quantile that is missing counts as one that is far off.
                let error = value.map_or(1.0, |value| (value - exact) * density);
                (error, se.is_some_and(|se| error.abs() <= CRITICAL * se * density))
            };
            let (errors, covered) = answers.iter().map(|answer| read(&answer.quantities[quantity])).unzip();
            Some(Column { place, errors, covered })
        };
        let all = (0..truths.len()).flat_map(|quantity| (0..3).map(move |place| (quantity, place)));
        Self(all.filter(|_| answers.len() > 1).filter_map(column).collect())
    }

    /// The largest root mean square error of an outer quantile and of a median, and the coverage.
    pub fn cells(&self) -> [String; 3] {
        let worst = |is_median: bool| {
            let columns = self.0.iter().filter(|column| (column.place == 1) == is_median);
            largest(columns.map(|column| column.errors.iter().quadratic_mean()))
        };
        match self.0.is_empty() {
            true => Default::default(),
            false => [
                format!("{:.4}", worst(false)),
                format!("{:.4}", worst(true)),
                format!("{:.1}%", 100.0 * self.coverage().share()),
            ],
        }
    }

    fn coverage(&self) -> Tally {
        Tally(self.0.iter().map(|column| column.covered.clone()).collect())
    }

    /// The criteria that fail by more than noise, if the limits are multiplied by `coarser`.
    pub fn failures(&self, coarser: f64) -> Vec<&'static str> {
        let is_imprecise = |column: &Column| {
            let (size, noise) =
                mean_and_error(&Vec::from_iter(column.errors.iter().map(|error| error * error)));
            // A few wild errors inflate their own noise, so it is at most thrice that of normal errors at the limit.
            let limit = (coarser * LIMITS[column.place]).powi(2);
            let noise = noise.min(3.0 * limit * (2.0 / column.errors.len() as f64).sqrt());
            size > limit + threshold(self.0.len(), column.errors.len()) * noise
        };
        let (coverage, is_judged) = (self.coverage(), !self.0.is_empty());
        let criteria = [
            (self.0.iter().any(is_imprecise), "quantiles imprecise"),
            (is_judged && coverage.too_low(), "quantiles undercovered"),
            (is_judged && coverage.too_high(), "quantiles overcovered"),
        ];
        criteria.into_iter().filter_map(|(failed, criterion)| failed.then_some(criterion)).collect()
    }
}
