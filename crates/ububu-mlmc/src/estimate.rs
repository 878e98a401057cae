use statrs::distribution::{ContinuousCDF, Normal, StudentsT};

/// An unbiased estimate, with what is known of its error.
#[derive(Clone, Copy, Debug, PartialEq)]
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

impl Estimate {
    /// How many standard errors a symmetric interval spans on each side, by Student's t.
    pub fn critical_value(&self, confidence: f64) -> f64 {
        let level = 0.5 + 0.5 * confidence;
        match StudentsT::new(0.0, 1.0, self.degrees_of_freedom) {
            Ok(student) if self.degrees_of_freedom < 2000.0 => student.inverse_cdf(level),
            _ => Normal::standard().inverse_cdf(level),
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
