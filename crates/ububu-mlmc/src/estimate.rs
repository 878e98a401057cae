use serde::{Deserialize, Serialize};
use statrs::distribution::{ContinuousCDF, Normal, StudentsT};

/// An unbiased estimate, with what is known of its error.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Estimate {
    /// The estimate.
    pub value: f64,
    /// Its estimated variance, raised where the deep levels drew less than a fixed level beyond 0 predicts.
    pub variance: f64,
    /// Its estimated skewness.
    pub skewness: f64,
    /// Welch's degrees of freedom for `variance`.
    pub degrees_of_freedom: f64,
}

/// Where a variance is zero, its degrees of freedom are as good as infinite. JSON has no such number.
const MOST_FREEDOM: f64 = 1e18;

impl Estimate {
    /// From the variance and third cumulant, and Σ variance² / degrees of freedom over the estimate's parts.
    pub(crate) fn new(value: f64, variance: f64, third: f64, spread: f64) -> Self {
        let finite_or = |ratio: f64, otherwise| if ratio.is_finite() { ratio } else { otherwise };
        Self {
            value,
            variance,
            skewness: finite_or(third / variance.powf(1.5), 0.0),
            degrees_of_freedom: finite_or(variance * variance / spread, MOST_FREEDOM).max(1.0),
        }
    }

    /// The weighted mean of independent estimates. The weights add up to 1, and must not depend on them.
    pub fn mean_of(parts: impl IntoIterator<Item = (f64, Self)>) -> Self {
        let (mut value, mut variance, mut third, mut spread) = (0.0, 0.0, 0.0, 0.0);
        for (weight, part) in parts {
            let share = weight * weight * part.variance;
            value += weight * part.value;
            variance += share;
            third += part.skewness * share.powf(1.5);
            spread += share * share / part.degrees_of_freedom;
        }
        Self::new(value, variance, third, spread)
    }

    /// How many standard errors a symmetric interval spans on each side, by Student's t.
    pub fn critical_value(&self, confidence: f64) -> f64 {
        let level = 0.5 + 0.5 * confidence;
        let (normal, freedom) = (Normal::standard().inverse_cdf(level), self.degrees_of_freedom);
        let square = normal * normal;
        match StudentsT::new(0.0, 1.0, freedom) {
            Ok(student) if freedom < 10.0 + 3.0 * square => student.inverse_cdf(level),
            // Fisher's series in 1/ν is then good to four digits, and a hundred times quicker than that search.
            _ => {
                let first = (square + 1.0) / 4.0;
                let second = ((5.0 * square + 16.0) * square + 3.0) / 96.0;
                let third = (((3.0 * square + 19.0) * square + 17.0) * square - 15.0) / 384.0;
                normal * (1.0 + (first + (second + third / freedom) / freedom) / freedom)
            }
        }
    }

    /// Student's interval, with the side of the longer tail extended by the Cornish–Fisher term for skew.
    ///
    /// The other side is not shortened: in a symmetric law with heavy tails the sample's skew points the
    /// same way as its error, and moving the whole interval would lose coverage.
    pub fn interval(&self, confidence: f64) -> (f64, f64) {
        let critical = self.critical_value(confidence);
        let extension = self.skewness.clamp(-1.0, 1.0) * (2.0 * critical * critical + 1.0) / 6.0;
        let error = self.variance.sqrt();
        (
            self.value - error * (critical - extension.min(0.0)),
            self.value + error * (critical + extension.max(0.0)),
        )
    }
}
