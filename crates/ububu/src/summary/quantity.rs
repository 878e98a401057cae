use serde::{Deserialize, Serialize};
use ububu_mlmc::Estimate;

use super::tally::Tally;
use super::verdict::Evidence;
use crate::estimands::{Kind, Standardised};

/// What is known of one quantity.
///
/// `mean` is unbiased. So is the variance behind `sd`, but `sd` and the quantiles are only consistent. They
/// carry a bias that is small beside their errors.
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
    /// The Monte Carlo standard error of `q_low`. A result of format 1 has none.
    pub q_low_se: Option<f64>,
    /// The Monte Carlo standard error of `median`.
    pub median_se: Option<f64>,
    /// The Monte Carlo standard error of `q_high`.
    pub q_high_se: Option<f64>,
    /// False where the mean may not exist, or its error cannot be known. The quantiles hold all the same.
    #[serde(default = "trusted")]
    pub mean_trusted: bool,
    /// Whether the quantity is always 0 or 1, so that its mean is a probability.
    #[serde(default)]
    pub is_probability: bool,
}

/// Format 1 refused a run in which it found a quantity with no variance.
fn trusted() -> bool {
    true
}

impl Quantity {
    /// A quantity that had one `value` throughout. It is trusted unless a rare event may change it.
    fn constant(name: String, value: f64, is_trusted: bool) -> Self {
        Self {
            name,
            mean: value,
            se: 0.0,
            ci_low: value,
            ci_high: value,
            sd: 0.0,
            sd_se: 0.0,
            sd_ci_low: 0.0,
            sd_ci_high: 0.0,
            sd_trusted: is_trusted,
            ess: None,
            q_low: Some(value),
            median: Some(value),
            q_high: Some(value),
            q_low_se: Some(0.0),
            median_se: Some(0.0),
            q_high_se: Some(0.0),
            mean_trusted: is_trusted,
            is_probability: false,
        }
    }

    pub(super) fn is_finite(&self) -> bool {
        [self.ci_low, self.ci_high, self.se, self.sd, self.sd_se, self.sd_ci_high]
            .iter()
            .all(|value| value.is_finite())
    }
}

/// A histogram of one quantity's posterior, over all but a thousandth at each end. If its mean is not trusted,
/// it spans the central 95%.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Bins {
    /// The quantity's name.
    pub name: String,
    /// The lower edge of the first bin.
    pub low: f64,
    /// The upper edge of the last bin.
    pub high: f64,
    /// The posterior mass in each of the equally wide bins.
    pub masses: Vec<f32>,
}

impl Tally {
    fn sd(&self) -> f64 {
        self.moments.variance.value.max(0.0).sqrt()
    }

    pub fn bins(&self) -> Option<Bins> {
        const BINS: u32 = 32;
        let function = self.distribution.as_ref().filter(|_| !self.kind.may_be_rare())?.function();
        // A heavy tail would leave all else in one bin.
        let tail = if self.kind == Kind::NoVariance { 0.025 } else { 0.001 };
        let [low, high] = [tail, 1.0 - tail].map(|share| function.value(share));
        let edge = |edge| {
            if edge == 0 { low.next_down() } else { low + (high - low) * f64::from(edge) / f64::from(BINS) }
        };
        let shares = Vec::from_iter((0..=BINS).map(|index| function.share(edge(index))));
        let masses =
            shares.array_windows().map(|[below, above]| (((above - below) * 1e5).round() / 1e5) as f32);
        (low < high).then(|| Bins { name: self.name.clone(), low, high, masses: masses.collect() })
    }
}

/// How a [`Quantity`] is read from its tally.
pub(super) struct Summary<'a> {
    pub evidence: &'a Evidence,
    pub confidence: f64,
    pub interval: f64,
}

impl Summary<'_> {
    pub fn quantity(&self, tally: &Tally) -> Quantity {
        if let Some(value) = tally.constant().filter(|_| tally.jump == 0.0) {
            return Quantity::constant(tally.name.clone(), value, tally.kind == Kind::Constant);
        }
        let Tally { centre, scale, kind, moments: Standardised { mut mean, mut variance }, .. } = *tally;
        // Control variates can leave nothing but rounding, which the replicas' spread does not show.
        let rounding = 16.0 * f64::EPSILON * (variance.value.abs().sqrt() + (centre / scale).abs());
        mean.variance += rounding.powi(2);
        variance.variance += 4.0 * variance.value.abs() * rounding.powi(2);

        let sd = tally.sd();
        // A correction that is too rare to have been seen is missing from both the estimate and its variance.
        let unseen = self.evidence.unseen_correction / self.evidence.draws;
        let (ci_low, ci_high) = self.widened_interval(mean, unseen * sd);
        let (variance_low, variance_high) = self.widened_interval(variance, 6.0 * unseen * sd * sd);
        let tail = 0.5 * (1.0 - self.interval);
        let shares = [tail, 0.5, 1.0 - tail];
        let function = tally.distribution.as_ref().map(|distribution| distribution.function());
        let quantiles = shares.map(|share| function.as_ref()?.quantile(share));
        let [q_low, median, q_high] = quantiles.map(|quantile| Some(quantile?.value));
        let [q_low_se, median_se, q_high_se] = quantiles.map(|quantile| quantile?.error);
        let error = variance.variance.sqrt();
        let quantity = Quantity {
            name: tally.name.clone(),
            mean: centre + scale * mean.value,
            se: scale * mean.variance.sqrt(),
            ci_low: centre + scale * ci_low,
            ci_high: centre + scale * ci_high,
            sd: scale * sd,
            sd_se: scale * (0.5 * error / sd).min(error.sqrt()),
            sd_ci_low: scale * variance_low.max(0.0).sqrt(),
            sd_ci_high: scale * variance_high.max(0.0).sqrt(),
            sd_trusted: kind == Kind::Ordinary && error <= 0.5 * variance.value,
            ess: (sd > rounding).then(|| variance.value / mean.variance),
            q_low,
            median,
            q_high,
            q_low_se,
            median_se,
            q_high_se,
            mean_trusted: kind != Kind::NoVariance,
            is_probability: kind == Kind::Indicator
                || tally
                    .distribution
                    .as_ref()
                    .is_some_and(|seen| seen.is_whole && (seen.lowest, seen.highest) == (0.0, 1.0)),
        };
        match kind {
            Kind::Indicator => self.probability(quantity, mean, shares),
            _ => quantity,
        }
    }

    fn widened_interval(&self, estimate: Estimate, allowance: f64) -> (f64, f64) {
        let ((low, high), value) = (estimate.interval(self.confidence), estimate.value);
        (value - (value - low).hypot(allowance), value + (high - value).hypot(allowance))
    }

    /// An indicator's summary follows from its probability.
    fn probability(&self, mut quantity: Quantity, mean: Estimate, shares: [f64; 3]) -> Quantity {
        let probability = quantity.mean.clamp(0.0, 1.0);
        let spread = |probability: f64| (probability * (1.0 - probability)).sqrt();
        quantity.sd_trusted = spread(probability).powi(2) * self.evidence.draws >= 30.0;
        if !quantity.sd_trusted {
            // With few events or none, the replicas' spread says little. Wilson's interval still bounds the
            // probability, given a cautious count of independent draws.
            let ratio = mean.critical_value(self.confidence).powi(2) / (self.evidence.draws / 4.0);
            let middle = (probability + 0.5 * ratio) / (1.0 + ratio);
            let half = (ratio * (spread(probability).powi(2) + 0.25 * ratio)).sqrt() / (1.0 + ratio);
            quantity.ci_low = quantity.ci_low.min(middle - half);
            quantity.ci_high = quantity.ci_high.max(middle + half);
            quantity.se = quantity.se.max(0.25 * ratio);
        }
        let (low, high) = (quantity.ci_low.clamp(0.0, 1.0), quantity.ci_high.clamp(0.0, 1.0));
        let [q_low, median, q_high] = shares.map(|share| Some(f64::from(share > 1.0 - probability)));
        // A quantile is in doubt only where the probability's interval holds its share. It may then be off by 1.
        let [q_low_se, median_se, q_high_se] =
            shares.map(|share| Some(0.5 * f64::from((low..=high).contains(&(1.0 - share)))));
        Quantity {
            ci_low: low,
            ci_high: high,
            sd_ci_low: spread(low).min(spread(high)),
            sd_ci_high: spread(0.5f64.clamp(low, high)),
            q_low,
            median,
            q_high,
            q_low_se,
            median_se,
            q_high_se,
            ..quantity
        }
    }
}
