use serde::{Deserialize, Serialize};
use ububu_mlmc::{Estimate, Sum};

use crate::Plan;
use crate::readout::{Histogram, Kind, Standardised};
use crate::sampler::Extra;

/// What is known of one quantity.
///
/// `mean` is unbiased. So is the variance behind `sd`, but `sd` and the quantiles are smooth functions of
/// unbiased estimates, and carry a bias far below their errors.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Quantity {
    /// Its name.
    pub name: String,
    /// The posterior mean.
    pub mean: f64,
    /// The Monte Carlo standard error of `mean`.
    pub se: f64,
    /// The lower end of the Monte Carlo interval for `mean`. It is not a posterior interval.
    pub ci_low: f64,
    /// The upper end of that interval.
    pub ci_high: f64,
    /// The posterior standard deviation.
    pub sd: f64,
    /// The Monte Carlo standard error of `sd`.
    pub sd_se: f64,
    /// The lower end of the Monte Carlo interval for `sd`.
    pub sd_ci_low: f64,
    /// The upper end of that interval.
    pub sd_ci_high: f64,
    /// False where the tails are so heavy, or an event so rare, that `sd_se` cannot be trusted.
    pub sd_trusted: bool,
    /// The number of independent draws whose mean would be as precise. `None` if the quantity never varied.
    pub ess: Option<f64>,
    /// The lower end of the central posterior interval.
    pub q_low: Option<f64>,
    /// The posterior median.
    pub median: Option<f64>,
    /// The upper end of the central posterior interval.
    pub q_high: Option<f64>,
}

impl Quantity {
    pub(super) fn is_finite(&self) -> bool {
        [self.ci_low, self.ci_high, self.se, self.sd, self.sd_se, self.sd_ci_high]
            .iter()
            .all(|value| value.is_finite())
    }
}

/// A finished run, from which each [`Quantity`] is read.
pub(super) struct Summary<'a> {
    pub plan: &'a Plan,
    pub sum: &'a Sum<Extra>,
    pub histogram: Histogram,
    pub confidence: f64,
    pub interval: f64,
}

impl Summary<'_> {
    pub fn quantity(&self, index: usize, name: &str) -> Quantity {
        let readout = &self.plan.readout;
        let (centre, scale) = (readout.centres[index], readout.scales[index]);
        let Standardised { mut mean, mut variance } = readout.standardised(self.sum, index);
        // Control variates can leave nothing but rounding, which the replicas' spread does not show.
        let rounding = 16.0 * f64::EPSILON * (variance.value.abs().sqrt() + (centre / scale).abs());
        mean.variance += rounding.powi(2);
        variance.variance += 4.0 * variance.value.abs() * rounding.powi(2);

        let sd = variance.value.max(0.0).sqrt();
        // A correction that is too rare to have been seen is missing from both the estimate and its variance.
        let unseen = self.plan.unseen_correction / self.draws();
        let (ci_low, ci_high) = self.widened_interval(mean, unseen * sd);
        let (variance_low, variance_high) = self.widened_interval(variance, 6.0 * unseen * sd * sd);
        let tail = 0.5 * (1.0 - self.interval);
        let shares = [tail, 0.5, 1.0 - tail];
        // The histogram leaves out the deep levels, whose main effect is on the mean and the sd.
        let is_truncated = self.plan.law.first_share > 0.0 && readout.kinds[index] == Kind::Ordinary;
        let moments = is_truncated.then_some((mean.value, sd));
        let quantiles =
            self.histogram.quantiles(index, readout.linearisation.is_zero(index), moments, shares);
        let [q_low, median, q_high] =
            [0, 1, 2].map(|i| quantiles.map(|quantiles| centre + scale * quantiles[i]));
        let error = variance.variance.sqrt();
        let quantity = Quantity {
            name: name.to_owned(),
            mean: centre + scale * mean.value,
            se: scale * mean.variance.sqrt(),
            ci_low: centre + scale * ci_low,
            ci_high: centre + scale * ci_high,
            sd: scale * sd,
            sd_se: scale * (0.5 * error / sd).min(error.sqrt()),
            sd_ci_low: scale * variance_low.max(0.0).sqrt(),
            sd_ci_high: scale * variance_high.max(0.0).sqrt(),
            sd_trusted: readout.kinds[index] == Kind::Ordinary
                && !self.is_heavy_tailed(index)
                && error <= 0.5 * variance.value,
            ess: (sd > rounding).then(|| variance.value / mean.variance),
            q_low,
            median,
            q_high,
        };
        match readout.kinds[index] {
            Kind::Indicator => self.probability(quantity, mean, shares),
            _ => quantity,
        }
    }

    /// Whether a quantity has heavy tails, by tuning's verdict or because the run went twice as far out as
    /// an exponential tail would.
    pub fn is_heavy_tailed(&self, index: usize) -> bool {
        let sd = || self.plan.readout.standardised(self.sum, index).variance.value.max(0.0).sqrt();
        match self.plan.readout.kinds[index] {
            Kind::Ordinary => self.histogram.reach(index) > 2.0 * self.draws().max(1e3).ln() * sd().max(1e-3),
            kind => kind == Kind::HeavyTailed,
        }
    }

    /// The number of states averaged at level 0.
    fn draws(&self) -> f64 {
        self.sum.effective_size() * self.plan.sampler.samples() as f64
    }

    fn widened_interval(&self, estimate: Estimate, allowance: f64) -> (f64, f64) {
        let ((low, high), value) = (estimate.interval(self.confidence), estimate.value);
        (value - (value - low).hypot(allowance), value + (high - value).hypot(allowance))
    }

    /// An indicator's summary follows from its probability.
    fn probability(&self, mut quantity: Quantity, mean: Estimate, shares: [f64; 3]) -> Quantity {
        let probability = quantity.mean.clamp(0.0, 1.0);
        let spread = |probability: f64| (probability * (1.0 - probability)).sqrt();
        quantity.sd_trusted = spread(probability).powi(2) * self.draws() >= 30.0;
        if !quantity.sd_trusted {
            // With few events or none, the replicas' spread says little. Wilson's interval still bounds the
            // probability, given a cautious count of independent draws.
            let ratio = mean.critical_value(self.confidence).powi(2) / (self.draws() / 4.0);
            let middle = (probability + 0.5 * ratio) / (1.0 + ratio);
            let half = (ratio * (spread(probability).powi(2) + 0.25 * ratio)).sqrt() / (1.0 + ratio);
            quantity.ci_low = quantity.ci_low.min(middle - half);
            quantity.ci_high = quantity.ci_high.max(middle + half);
            quantity.se = quantity.se.max(0.25 * ratio);
        }
        let (low, high) = (quantity.ci_low.clamp(0.0, 1.0), quantity.ci_high.clamp(0.0, 1.0));
        let [q_low, median, q_high] = shares.map(|share| Some(f64::from(share > 1.0 - probability)));
        Quantity {
            ci_low: low,
            ci_high: high,
            sd_ci_low: spread(low).min(spread(high)),
            sd_ci_high: spread(0.5f64.clamp(low, high)),
            q_low,
            median,
            q_high,
            ..quantity
        }
    }
}
