//! The worst error among many summaries, from their spread over seeds.

use statrs::distribution::{ChiSquared, ContinuousCDF};
use statrs::statistics::Statistics;
use ububu_tests::statistics::largest;

/// Summaries whose claimed variance is at least this share of the largest count as tied for worst.
const TIED: f64 = 0.7;

/// One seed's estimate of one mean or sd, in posterior sds.
#[derive(Clone)]
pub struct Sample {
    pub value: f64,
    /// The run's own estimate of its variance. It only ranks the summaries.
    pub claimed_variance: f64,
}

/// The standard error of the worst summary, given each summary's samples.
///
/// The largest of many noisy spreads is too large, and more so for a sampler whose errors are all alike. So
/// the worst summaries are picked by their claimed variances, which do not share that noise, and their spreads
/// are pooled. In case a claim is false, the result is at least each spread's lower confidence limit.
pub fn worst_error(summaries: &[Vec<Sample>]) -> f64 {
    let claims: Vec<f64> =
        summaries.iter().map(|all| all.iter().map(|one| one.claimed_variance).mean()).collect();
    let spreads: Vec<f64> = summaries.iter().map(|all| all.iter().map(|one| one.value).variance()).collect();
    let cut = TIED * largest(claims.iter().copied());
    let pooled = spreads.iter().zip(claims).filter(|pair| pair.1 >= cut).map(|pair| pair.0).mean();

    let freedom = summaries[0].len() as f64 - 1.0;
    let law = ChiSquared::new(freedom).expect("there are at least two seeds");
    let luck = law.inverse_cdf(1.0 - 0.05 / summaries.len() as f64) / freedom;
    pooled.max(largest(spreads) / luck).sqrt()
}

#[cfg(test)]
mod tests {
    use ububu::base::Stream;

    use super::*;

    /// The mean result over many experiments, with 99 summaries of variance 1 and one that differs.
    fn typical_variance(variance: f64, claimed: f64) -> f64 {
        let mut stream = Stream::from_seed(1);
        let mut experiment = |_| {
            let mut summary = |variance: f64, claimed_variance| {
                (0..32)
                    .map(|_| Sample { value: variance.sqrt() * stream.normal(), claimed_variance })
                    .collect()
            };
            let mut summaries: Vec<Vec<Sample>> = (0..99).map(|_| summary(1.0, 1.0)).collect();
            summaries.push(summary(variance, claimed));
            worst_error(&summaries).powi(2)
        };
        (0..400).map(&mut experiment).mean()
    }

    #[test]
    fn neither_many_equal_errors_nor_one_large_one_is_favoured() {
        // The plain maximum would give about 1.75 for the first.
        assert!((typical_variance(1.0, 1.0) - 1.0).abs() < 0.02);
        assert!((typical_variance(4.0, 4.0) - 4.0).abs() < 0.2);
    }

    #[test]
    fn a_false_claim_does_not_hide_an_error() {
        assert!(typical_variance(9.0, 0.1) > 4.0);
    }
}
