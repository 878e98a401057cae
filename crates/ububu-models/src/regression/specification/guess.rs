//! Where the search for a model's mode begins.

use ububu_core::simd::dot;
use ububu_formula::moments;

use super::family::{Family, Link};
use super::response::Response;
use crate::regression::posterior::assemble::Guess;
use crate::regression::reparameterisation::own::{Own, Support};

/// For a standardised response, and so many `coefficients` in all.
pub(crate) fn guess(
    response: &Response,
    link: Link,
    own: &Own,
    coefficients: usize,
    has_intercept: bool,
) -> Guess {
    let Response { family, y, trials, weights, offset, .. } = response;
    let (total, all) = (dot(y, weights), dot(trials, weights));
    // The link of `y` in so many `trials`, drawn in from where it would be infinite.
    let linked = |y: f64, trials: f64| match (family, link) {
        (Family::Categorical, _) => 0.0,
        (_, Link::Identity) | (Family::Beta | Family::Gamma, _) => link.of(y / trials),
        (Family::Gaussian, _) => (y / trials).max(0.1).ln(),
        (_, Link::Log) => ((y + 0.5) / trials).ln(),
        (_, Link::Cloglog) => link.of((y + 0.5) / (trials + 1.0)),
        _ => ((y + 0.5) / (trials - y + 0.5)).ln() * if link == Link::Probit { 0.5 } else { 1.0 },
    };
    // Under the log link the largest offsets rule the total, and ignoring them could overflow it.
    let top = offset.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    let typical = match link {
        Link::Log => {
            top + (offset.iter().map(|offset| (offset - top).exp()).sum::<f64>() / offset.len() as f64).ln()
        }
        _ => moments(offset).0,
    };
    let (level, each, own): (f64, Vec<f64>, Vec<f64>) = match own {
        Own::Thresholds(thresholds) => {
            let sizes = response.class_sizes();
            // Half a row more in each class keeps the thresholds apart, whatever the weights.
            let padding = 0.5 * all / y.len() as f64;
            let share = |count: usize| sizes[..count].iter().map(|size| size + padding).sum::<f64>();
            let bounds = (1..sizes.len()).map(|count| link.of(share(count) / share(sizes.len())));
            let (mean, log_gaps) = thresholds.encode(&Vec::from_iter(bounds));
            (-mean, vec![-mean; y.len()], log_gaps)
        }
        Own::Scalars(supports) => {
            let start = |support: &Support| match support {
                Support::Positive => 0.0,
                Support::AboveOne => 2.0,
                Support::Probability => -1.0,
            };
            // A Student's response is measured from its median.
            let level = if link == Link::Identity { 0.0 } else { linked(total, all) };
            (
                level,
                y.iter().zip(trials).map(|(&y, &trials)| linked(y, trials)).collect(),
                supports.iter().map(start).collect(),
            )
        }
    };
    let mut parameters = [vec![0.0; coefficients], own].concat();
    if has_intercept {
        parameters[0] = level - typical;
    }
    let each = Vec::from_iter(each.iter().zip(offset).map(|(eta, offset)| eta - offset));
    Guess { predictors: vec![each; response.predictors()], parameters }
}
