use serde::{Deserialize, Serialize};
use ububu_mlmc::Estimate;

use super::tally::Tally;
use super::verdict::Evidence;
use crate::estimands::{Affine, Kind, Shape, Standardised};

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

/// A histogram of one quantity's posterior, over all but a thousandth at each end.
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

    fn corrected_shape(&self) -> Option<(&Shape, Affine)> {
        let shape = self.shape.as_ref()?;
        Some((
            shape,
            if self.is_truncated {
                shape.matching(self.moments.mean.value, self.sd())
            } else {
                Affine::IDENTITY
            },
        ))
    }

    pub fn bins(&self) -> Option<Bins> {
        let (shape, correction) = self.corrected_shape().filter(|_| !self.kind.may_be_rare())?;
        let [low, high] = [0.001, 0.999].map(|share| shape.quantile(share, correction));
        (low < high).then(|| Bins {
            name: self.name.clone(),
            low: self.centre + self.scale * low,
            high: self.centre + self.scale * high,
            masses: shape.masses(low, high, 32, correction),
        })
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
        let shape = tally.corrected_shape();
        let [q_low, median, q_high] = shares
            .map(|share| shape.map(|(shape, correction)| centre + scale * shape.quantile(share, correction)));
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
            sd_trusted: kind == Kind::Ordinary
                && !self.is_heavy_tailed(tally)
                && error <= 0.5 * variance.value,
            ess: (sd > rounding).then(|| variance.value / mean.variance),
            q_low,
            median,
            q_high,
        };
        match kind {
            Kind::Indicator => self.probability(quantity, mean, shares),
            _ => quantity,
        }
    }

    /// Whether a quantity has heavy tails, by tuning's verdict or because the run went twice as far out as
    /// an exponential tail would.
    pub fn is_heavy_tailed(&self, tally: &Tally) -> bool {
        let reach = tally.shape.as_ref().map_or(0.0, Shape::reach);
        match tally.kind {
            Kind::Ordinary => {
                reach - tally.jump > 2.0 * self.evidence.draws.max(1e3).ln() * tally.sd().max(1e-3)
            }
            kind => kind == Kind::HeavyTailed,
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
