//! Widens the default priors where they would move an answer that the data determine.
//!
//! The usual prior of a coefficient lets its column, by itself, span the response's range. That is too narrow when
//! columns must cancel one another, as in an interaction with a year or in raw powers, or must carry the response's
//! level, as without an intercept. The wide prior allows for both. It takes the usual one's place only if a
//! [pilot fit](super::pilot) shows that the choice matters.

use std::ops::Range;

use ndarray::{Array1, Array2, aview1, s};
use ububu_core::simd::dot;
use ububu_core::{Result, linalg};

use super::family::{Family, Link};
use super::parameters::DEFAULT_WIDTH;
use super::pilot::{Pilot, Sample, Scale, inverse};
use crate::regression::kernels::gram::Gram;
use crate::regression::posterior::distribution::Distribution;
use ububu_formula::message::{input, listed};

/// A prior is harmless if it moves no prediction by more than this many posterior sds. The manual promises a
/// quarter, and half of that is left for the pilot's roughness and the priors that stay.
const HARMLESS: f64 = 0.125;
/// A prior is replaced only by one at least this many times as wide. A gaussian coefficient whose prior stays then
/// lies within 0.8 prior sds of zero, and is moved by at most 0.64/√n posterior sds.
const WIDER: f64 = 2.0;
/// Beyond this many prior sds, a free scale may absorb the misfit and leave the coefficient at its prior.
const CONFLICT: f64 = 3.0;
/// Under separation the prior supplies about 1/(1 + |η|) of a coefficient's variance, however wide it is, and the
/// linear predictor η stays within 20. Where the data determine a coefficient, a wide prior supplies about 1/n.
const SEPARATED: f64 = 0.05;
/// An eigenvalue of XᵀX below this share of the largest is rounding error.
const ROUNDING: f64 = 1e-13;
/// A combination of standardised columns that stays below this is zero but for their own rounding.
const ZERO: f64 = 1e-12;
/// A score this many sds from zero arises by chance in one model of two million.
const CLEAR: f64 = 5.0;

/// The index and the new sd of each of the usual `priors` that is too narrow, all in standardised units. Only a
/// prior that `is_default` can be.
pub(crate) fn wider_priors(
    sample: &Sample,
    predictors: usize,
    priors: &[Distribution],
    is_default: &dyn Fn(usize) -> bool,
) -> Result<Vec<(usize, f64)>> {
    let (spans, columns) = (Spans::new(sample), sample.design.columns);
    let each =
        |indicator: &dyn Fn(f64) -> bool| Vec::from_iter(sample.y.iter().map(|&y| f64::from(indicator(y))));
    let widen = |sample: Sample, k: usize| {
        for_predictor(&sample, &spans, priors, k * columns..(k + 1) * columns, is_default)
    };
    // The pilot fits the nearest generalised linear model.
    match sample.family {
        Family::Student | Family::Lognormal => widen(Sample { family: Family::Gaussian, ..*sample }, 0),
        Family::ZeroInflatedPoisson | Family::ZeroInflatedNegativeBinomial => {
            let is_poisson = sample.family == Family::ZeroInflatedPoisson;
            let family = if is_poisson { Family::Poisson } else { Family::NegativeBinomial };
            let weights = Vec::from_iter(each(&|y| y > 0.0).iter().zip(sample.weights).map(|(a, b)| a * b));
            widen(Sample { family, weights: &weights, ..*sample }, 0)
        }
        Family::Ordinal => {
            let middle = dot(sample.y, sample.weights) / sample.weights.iter().sum::<f64>();
            let link = if sample.link == Link::Logit { Link::Logit } else { Link::Probit };
            widen(Sample { family: Family::Bernoulli, link, y: &each(&|y| y > middle), ..*sample }, 0)
        }
        // Each class is set against the first in a logistic regression of its own (Begg and Gray, 1984).
        Family::Categorical => {
            let for_class = |k: usize| {
                let class = (k + 1) as f64;
                let (y, trials) = (each(&|y| y == class), each(&|y| y == class || y == 0.0));
                let groups =
                    Vec::from_iter(sample.groups.iter().copied().filter(|(term, _)| term.predictor == k));
                widen(Sample { y: &y, trials: &trials, groups: &groups, ..*sample }, k)
            };
            Ok((0..predictors).map(for_class).collect::<Result<Vec<_>>>()?.concat())
        }
        _ => widen(*sample, 0),
    }
}

/// The same for one linear predictor, which has these `coefficients`.
fn for_predictor(
    sample: &Sample,
    spans: &Spans,
    priors: &[Distribution],
    coefficients: Range<usize>,
    is_default: &dyn Fn(usize) -> bool,
) -> Result<Vec<(usize, f64)>> {
    let (centres, usual): (Vec<f64>, Vec<f64>) =
        priors[coefficients.clone()].iter().map(|prior| prior.moments()).unzip();
    let gap = sample.level().map_or(0.0, |level| level - centres.first().unwrap_or(&0.0));
    let wide = |j: usize| DEFAULT_WIDTH * (spans.inflations[j] + (gap * spans.constant[j]).powi(2)).sqrt();
    let is_narrow = |j: usize| is_default(coefficients.start + j) && wide(j) >= WIDER * usual[j];
    let narrow: Vec<usize> = (0..usual.len()).filter(|&j| is_narrow(j)).collect();
    let has_scales = !sample.groups.is_empty() || sample.has_dispersion();
    // With an intercept and no groups, sigma is at most the response's sd.
    let scales_are_safe =
        !has_scales || sample.family == Family::Gaussian && sample.intercept && sample.groups.is_empty();
    if narrow.is_empty() && scales_are_safe && spans.lost.is_empty() {
        return Ok(Vec::new());
    }
    let sds: Vec<f64> = (0..usual.len()).map(|j| wide(j).max(usual[j])).collect();
    let Some(pilot) = Pilot::fit(sample, &centres, &sds) else { return Ok(Vec::new()) };
    for direction in &spans.lost {
        let involved = Vec::from_iter((0..usual.len()).filter(|&j| direction[j].abs() > 1e-3));
        let column = sample.design.times(&direction.to_vec());
        if involved.iter().all(|j| is_default(coefficients.start + j))
            && column.iter().any(|entry| entry.abs() > ZERO)
            && pilot.score_test(&column).abs() > CLEAR
        {
            return Err(input!(
                "the response depends on a difference among {} that is too small to compute with. Centre a \
                 predictor before taking its powers or products, as in `I(scale(x)^3)`",
                listed(&Vec::from_iter(involved.iter().map(|&j| &sample.names[j])))
            ));
        }
    }

    let mut pull = Array1::zeros(usual.len());
    let mut is_harmful = false;
    for &j in &narrow {
        let (distance, precision) = (pilot.coefficients[j] - centres[j], usual[j].powi(-2) - sds[j].powi(-2));
        let (variance, conflicts) = (pilot.covariance[(j, j)], distance.abs() > CONFLICT * usual[j]);
        let from_prior: f64 =
            pilot.covariance.row(j).iter().zip(&sds).map(|(entry, sd)| (entry / sd).powi(2)).sum();
        if sample.link != Link::Identity && from_prior > SEPARATED * variance && !conflicts {
            // The data do not determine this one, so there is no answer to move.
            continue;
        }
        pull[j] = distance * precision;
        let narrowing = 0.5 * precision * variance;
        is_harmful |= narrowing > HARMLESS || has_scales && conflicts;
    }
    // The pull g moves the coefficients by Σg, and so some prediction by √(gᵀΣg) of its sd, and none by more.
    is_harmful |= pilot.variance_along(&pull).sqrt() > HARMLESS;

    let mut wider = Vec::new();
    if is_harmful {
        wider.extend(narrow.iter().map(|&j| (coefficients.start + j, sds[j])));
    }
    for Scale { index, estimate, log_se } in pilot.scales() {
        // On the log of the scale, an exponential prior pulls with the force 1 − ratio.
        let ratio = estimate / priors[index].moments().0;
        if is_default(index) && ratio >= WIDER && (ratio - 1.0) * log_se > HARMLESS {
            wider.push((index, estimate));
        }
    }
    Ok(wider)
}

/// How large the standardised coefficients must be to do their work.
struct Spans {
    /// The variance inflation factors. A coefficient of least squares is at most the root of its own, times the
    /// response's sd.
    inflations: Array1<f64>,
    /// The coefficients that come nearest to giving 1 in every row.
    constant: Array1<f64>,
    /// The combinations of columns that XᵀX cannot tell from zero. They keep their usual priors.
    lost: Vec<Array1<f64>>,
}

impl Spans {
    fn new(sample: &Sample) -> Self {
        let (design, rows) = (sample.design, sample.design.rows);
        let mut spans = Self {
            inflations: Array1::ones(design.columns),
            constant: Array1::zeros(design.columns),
            lost: Vec::new(),
        };
        // With no rows to spare, the data determine no single coefficient.
        let is_saturated = design.columns >= rows;
        if sample.intercept {
            spans.constant[0] = 1.0;
        }
        if design.columns == 0 || sample.intercept && is_saturated {
            return spans;
        }
        let Some((inverse, lost)) = pseudoinverse(&(Gram::new(design).unweighted() / rows as f64)) else {
            return spans;
        };
        if !sample.intercept {
            spans.constant = inverse.dot(&design.transposed_times(&vec![1.0 / rows as f64; rows]));
        }
        if !is_saturated {
            spans.inflations = inverse.diag().to_owned();
            spans.lost = lost;
        }
        spans
    }
}

/// The inverse on the directions that the rows span, and the other directions.
fn pseudoinverse(gram: &Array2<f64>) -> Option<(Array2<f64>, Vec<Array1<f64>>)> {
    // The trace of the Gram matrix bounds its largest eigenvalue, and that of the inverse its least.
    let is_sound = |inverse: &Array2<f64>| ROUNDING * gram.diag().sum() * inverse.diag().sum() < 1.0;
    if let Some(inverse) = inverse(gram).filter(is_sound) {
        return Some((inverse, Vec::new()));
    }
    let (values, vectors) = linalg::symmetric_eigen(gram)?;
    let least = ROUNDING * values.last()?;
    let lost = values.partition_point(|&value| value <= least);
    let spanned = vectors.slice(s![.., lost..]);
    let inverse = linalg::product(&(&spanned / &aview1(&values[lost..])), &spanned.t());
    Some((inverse, (0..lost).map(|k| vectors.column(k).to_owned()).collect()))
}
