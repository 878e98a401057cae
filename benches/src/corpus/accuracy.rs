//! Coverage and bias over the seeds, against a reference that has an error of its own.

use statrs::statistics::Statistics;
use ububu::Quantity;
use ububu_tests::statistics::{mean_and_error, threshold};

use super::reference::Truth;
use crate::compare::{Run, is_constant};

/// The headings of [`Accuracy::cells`].
pub const HEADINGS: &str =
    "coverage of means | of sds | of quantiles | worst bias, in standard errors | in | detectable above";

/// Half the width of a 95% interval, in standard errors.
const REACH: f64 = 1.96;

#[derive(Clone, Copy)]
struct Reading {
    value: f64,
    se: f64,
}

impl Reading {
    /// The interval is what a run promises, and with few replicas it is wider than its standard error implies.
    fn within(value: f64, low: f64, high: f64) -> Self {
        Self { value, se: (high - low) / (2.0 * REACH) }
    }
}

/// One summary of one quantity: what each seed said, and what the reference says.
struct Comparison {
    label: String,
    readings: Vec<Reading>,
    reference: Reading,
}

impl Comparison {
    /// The share of seeds within reach of the reference, whose error widens each interval. A reference that is
    /// rougher than one run would hide a wrong error, so the other seeds stand in for it, and only
    /// [`bias`](Self::bias) ties them to it.
    fn coverage(&self) -> f64 {
        let typical = self.readings.iter().map(|one| one.se).quadratic_mean();
        let total: f64 = self.readings.iter().map(|one| one.value).sum();
        let others = self.readings.len() as f64 - 1.0;
        let covers = |one: &Reading| {
            let stand_in = Reading { value: (total - one.value) / others, se: typical / others.sqrt() };
            let goal = if self.reference.se > typical { stand_in } else { self.reference };
            f64::from((one.value - goal.value).abs() <= REACH * one.se.hypot(goal.se))
        };
        self.readings.iter().map(covers).mean()
    }

    /// The error of the seeds' mean, in standard errors from their spread and from the reference.
    fn bias(&self) -> f64 {
        let (mean, se) = mean_and_error(&Vec::from_iter(self.readings.iter().map(|one| one.value)));
        (mean - self.reference.value) / se.hypot(self.reference.se)
    }
}

/// The comparisons of one posterior's means, sds and quantiles.
#[derive(Default)]
pub struct Accuracy {
    means: Vec<Comparison>,
    sds: Vec<Comparison>,
    quantiles: Vec<Comparison>,
    seeds: usize,
}

impl Accuracy {
    /// It takes two answers to have a spread. A constant, such as the diagonal of a correlation, is left out.
    pub fn of(answers: &[Run], truths: &[Truth]) -> Option<Self> {
        if answers.len() < 2 {
            return None;
        }
        let mut accuracy = Self { seeds: answers.len(), ..Self::default() };
        for (index, truth) in
            truths.iter().enumerate().filter(|(_, truth)| !is_constant(truth.mean, truth.sd))
        {
            let compare = |summary: &str, value, se, read: &dyn Fn(&Quantity) -> Option<Reading>| {
                let readings = answers.iter().map(|run| read(&run.estimates.quantities[index]));
                Some(Comparison {
                    label: format!("{summary} of {}", truth.name),
                    readings: readings.collect::<Option<_>>()?,
                    reference: Reading { value, se },
                })
            };
            let mean = |one: &Quantity| Some(Reading::within(one.mean, one.ci_low, one.ci_high));
            let sd = |one: &Quantity| Some(Reading::within(one.sd, one.sd_ci_low, one.sd_ci_high));
            accuracy.means.extend(compare("mean", truth.mean, truth.se, &mean));
            accuracy.sds.extend(compare("sd", truth.sd, truth.sd_se, &sd));
            for (place, value) in truth.quantiles.into_iter().flatten().enumerate() {
                let quantile = |one: &Quantity| {
                    let value = [one.q_low, one.median, one.q_high][place]?;
                    Some(Reading { value, se: [one.q_low_se, one.median_se, one.q_high_se][place]? })
                };
                let summary = ["low quantile", "median", "high quantile"][place];
                accuracy.quantiles.extend(compare(summary, value, truth.quantile_se[place], &quantile));
            }
        }
        Some(accuracy)
    }

    pub fn cells(&self) -> String {
        let kinds = [&self.means, &self.sds, &self.quantiles];
        let coverage = kinds.map(|all| match all[..] {
            [] => String::new(),
            _ => format!("{:.1}%", 100.0 * all.iter().map(Comparison::coverage).mean()),
        });
        let all = Vec::from_iter(kinds.into_iter().flatten());
        let worst = all.iter().max_by(|a, b| a.bias().abs().total_cmp(&b.bias().abs()));
        let bias = worst.map_or(" |".into(), |worst| format!("{:+.1} | {}", worst.bias(), worst.label));
        format!("{} | {bias} | {:.1}", coverage.join(" | "), threshold(all.len().max(1), self.seeds))
    }
}

#[cfg(test)]
mod tests {
    use ububu::base::Stream;

    use super::*;

    /// Comparisons of 20 readings with this bias and sd, each claiming an error of 1, to a reference with this error.
    fn experiments(bias: f64, sd: f64, error: f64) -> Vec<Comparison> {
        let mut stream = Stream::from_seed(1);
        let experiment = |_| Comparison {
            label: String::new(),
            readings: (0..20).map(|_| Reading { value: bias + sd * stream.normal(), se: 1.0 }).collect(),
            reference: Reading { value: error * stream.normal(), se: error },
        };
        (0..2000).map(experiment).collect()
    }

    #[test]
    fn coverage_is_nominal_only_for_true_errors_however_rough_the_reference() {
        for error in [0.0, 0.9, 5.0] {
            let coverage = |sd| experiments(0.0, sd, error).iter().map(Comparison::coverage).mean();
            assert!((coverage(1.0) - 0.95).abs() < 0.01, "{error}");
            assert!(coverage(1.5) < 0.9, "{error}");
        }
    }

    #[test]
    fn bias_allows_for_the_error_of_the_reference() {
        let size = |bias| experiments(bias, 1.0, 2.0).iter().map(Comparison::bias).quadratic_mean();
        assert!((size(0.0) - 1.0).abs() < 0.06);
        assert!(size(10.0) > 4.0);
    }
}
