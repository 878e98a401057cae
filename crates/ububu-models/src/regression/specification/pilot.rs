//! A quick, rough fit under wide priors, which shows where the data would put each parameter.
//!
//! The coefficients come from Fisher scoring without the groups. The varying effects are then fitted to what is left
//! by penalised quasi-likelihood (Breslow and Clayton, 1993), and any dispersion by moments.

use ndarray::{Array1, Array2};
use ububu_core::linalg;
use ububu_core::simd::dot;

use super::family::{Family, Link};
use crate::regression::kernels::gram::Gram;
use crate::regression::kernels::tiles::Tiles;
use crate::regression::likelihood::sigmoid::{Cloglog, Logit, Sigmoid};
use crate::regression::reparameterisation::groups::Groups;

const MOST_ITERATIONS: usize = 25;
/// The coefficients have settled once a step is shorter than this many sds. Under separation the sds grow as they go.
const SETTLED: f64 = 0.01;
/// The same for the varying effects, of which only the spread is wanted.
const EFFECTS_SETTLED: f64 = 0.1;
/// The most that one step changes a linear predictor under a curved link, where Newton's method may overshoot.
const LONGEST_STEP: f64 = 3.0;
/// The logistic function of this multiple of x is within 0.01 of the normal distribution function (Haley, 1952).
const PROBIT_SLOPE: f64 = 1.702;
/// The least variance, which keeps a precision finite. The response's own is about 1.
const LEAST_VARIANCE: f64 = 1e-20;

/// Standardised data for one linear predictor. Under the identity link, the response is already without its offset.
#[derive(Clone, Copy)]
pub(crate) struct Sample<'a> {
    pub family: Family,
    pub link: Link,
    pub design: &'a Tiles,
    /// Those of the design's columns.
    pub names: &'a [String],
    pub intercept: bool,
    /// Each group term, and whether its first effect is an intercept.
    pub groups: &'a [(&'a Groups, bool)],
    /// The index of sigma, the shape or phi among the parameters.
    pub dispersion: usize,
    pub offset: &'a [f64],
    pub y: &'a [f64],
    pub trials: &'a [f64],
    pub weights: &'a [f64],
}

/// The first derivative of one row's log likelihood in its linear predictor, and minus the expected second.
#[derive(Clone, Copy)]
struct Score {
    slope: f64,
    weight: f64,
}

impl Sample<'_> {
    fn steepness(&self) -> f64 {
        if self.link == Link::Probit { PROBIT_SLOPE } else { 1.0 }
    }

    pub fn has_dispersion(&self) -> bool {
        matches!(self.family, Family::Gaussian | Family::NegativeBinomial | Family::Gamma | Family::Beta)
    }

    /// The link of a mean.
    fn linked(&self, mean: f64) -> f64 {
        if self.link == Link::Probit { Link::Logit.of(mean) / PROBIT_SLOPE } else { self.link.of(mean) }
    }

    /// About the intercept of a model with nothing else. There is none if, say, no event occurred.
    pub fn level(&self) -> Option<f64> {
        let offset = self.offset.iter().sum::<f64>() / self.y.len() as f64;
        let level = self.linked(dot(self.y, self.weights) / dot(self.trials, self.weights)) - offset;
        level.is_finite().then_some(level)
    }

    /// The linear predictor that one row suggests, as in R's `glm`.
    fn guess(&self, row: usize) -> f64 {
        let y = self.y[row];
        self.linked(match (self.family, self.link) {
            (Family::Gamma, _) | (_, Link::Identity) => y,
            (Family::Gaussian, _) => y.max(0.1),
            (_, Link::Log) => y + 0.5,
            _ => (y + 0.5) / (self.trials[row] + 1.0),
        })
    }

    /// `dispersion` is σ², the reciprocal of the shape, or that of 1 + phi.
    fn score(&self, row: usize, eta: f64, dispersion: f64) -> Score {
        let trials = self.trials[row];
        // The mean, its derivative, and that over the variance.
        let (mean, rise, gain) = match (self.family, self.link) {
            (_, Link::Identity) => (eta, 1.0, 1.0 / dispersion),
            (family, Link::Log) => {
                let mean = eta.exp();
                let gain = match family {
                    Family::Gaussian => mean / dispersion,
                    Family::Gamma => 1.0 / (dispersion * mean),
                    _ => 1.0 / (1.0 + dispersion * mean),
                };
                (mean, mean, gain)
            }
            (family, link) => {
                let (chances, gain) = match link {
                    Link::Cloglog => (Cloglog::chances(eta), Cloglog::tail(eta, false).hazard + eta.exp()),
                    _ => (Logit::chances(self.steepness() * eta), self.steepness()),
                };
                let gain = if family == Family::Beta { gain / dispersion } else { gain };
                (trials * chances.below, trials * self.steepness() * chances.density, gain)
            }
        };
        let gain = gain * self.weights[row];
        Score { slope: gain * (self.y[row] - mean), weight: gain * rise }
    }

    fn longest_step(&self) -> f64 {
        if self.link == Link::Identity { f64::INFINITY } else { LONGEST_STEP }
    }
}

/// An estimate of sigma, the shape, phi or a group term's sd.
pub(crate) struct Scale {
    /// Its index among the parameters.
    pub index: usize,
    pub estimate: f64,
    /// The standard error of its log.
    pub log_se: f64,
}

/// One varying effect. Those of a term are made orthogonal over the rows, and then taken to be independent.
struct Effect<'a> {
    codes: &'a [u32],
    column: Vec<f64>,
    values: Vec<f64>,
    variance: f64,
    /// The degrees of freedom that its values use up.
    degrees: f64,
    /// Whether the fixed intercept takes up its mean.
    is_centred: bool,
    /// How much of it is in each of the term's own effects, by the index of that effect's sd.
    shares: Vec<(usize, f64)>,
}

pub(crate) struct Pilot<'a> {
    sample: &'a Sample<'a>,
    pub coefficients: Array1<f64>,
    /// That of the coefficients, given the varying effects.
    pub covariance: Array2<f64>,
    effects: Vec<Effect<'a>>,
    /// The linear predictor in each row.
    eta: Vec<f64>,
    dispersion: f64,
    dispersion_se: f64,
    /// The rows' weights when the covariance was found.
    weights: Vec<f64>,
}

impl<'a> Pilot<'a> {
    /// The fit under independent normal priors, unless it fails in floating point.
    pub fn fit(sample: &'a Sample<'a>, centres: &[f64], sds: &[f64]) -> Option<Self> {
        let mut pilot = Self {
            sample,
            coefficients: centres.to_vec().into(),
            covariance: Array2::zeros((0, 0)),
            effects: Vec::new(),
            eta: (0..sample.y.len()).map(|row| sample.guess(row)).collect(),
            dispersion: f64::from(sample.has_dispersion()),
            dispersion_se: 0.0,
            weights: Vec::new(),
        };
        for iteration in 0..MOST_ITERATIONS {
            let step = pilot.update_coefficients(centres, sds, iteration == 0)?;
            pilot.update_dispersion();
            if iteration > 0 && step < SETTLED {
                break;
            }
        }
        for &(term, has_intercept) in sample.groups {
            pilot.effects.extend(effects_of(term, has_intercept && sample.intercept)?);
        }
        for _ in 0..MOST_ITERATIONS {
            let steps = (0..pilot.effects.len()).map(|effect| pilot.update_effect(effect));
            let longest = steps.fold(0.0, f64::max);
            pilot.update_dispersion();
            if longest < EFFECTS_SETTLED {
                break;
            }
        }
        Some(pilot)
    }

    fn scores(&self) -> impl Iterator<Item = Score> {
        self.eta.iter().enumerate().map(|(row, &eta)| self.sample.score(row, eta, self.dispersion))
    }

    /// One step of Fisher scoring. Returns its length in sds.
    fn update_coefficients(&mut self, centres: &[f64], sds: &[f64], is_first: bool) -> Option<f64> {
        let (sample, design) = (self.sample, self.sample.design);
        let (mut slopes, weights): (Vec<f64>, Vec<f64>) =
            self.scores().map(|score| (score.slope, score.weight)).unzip();
        let predictors = |coefficients: &Array1<f64>| -> Vec<f64> {
            design
                .times(&coefficients.to_vec())
                .into_iter()
                .enumerate()
                .map(|(row, sum)| sum + sample.offset[row])
                .collect()
        };
        if is_first {
            // The guesses are not yet the design's own predictors.
            for (row, eta) in predictors(&self.coefficients).into_iter().enumerate() {
                slopes[row] += weights[row] * (self.eta[row] - eta);
            }
        }
        let (mut gradient, mut precision) =
            (design.transposed_times(&slopes), Gram::new(design).weighted(&weights));
        for j in 0..design.columns {
            gradient[j] += (centres[j] - self.coefficients[j]) / sds[j].powi(2);
            // The last term keeps redundant columns from making it singular in floating point.
            precision[(j, j)] += sds[j].powi(-2) + 1e-14 * precision[(j, j)];
        }
        self.covariance = inverse(&precision)?;
        self.weights = weights;
        let step = self.covariance.dot(&gradient);
        let reach =
            design.times(&step.to_vec()).into_iter().fold(0.0, |most: f64, change| most.max(change.abs()));
        let fraction = if is_first { 1.0 } else { (sample.longest_step() / reach).min(1.0) };
        self.coefficients.scaled_add(fraction, &step);
        self.eta = predictors(&self.coefficients);
        Some(step.dot(&gradient).abs().sqrt())
    }

    /// One Newton step in each group, and then MacKay's (1992) update of the variance. Returns the longest step in sds.
    fn update_effect(&mut self, index: usize) -> f64 {
        let effect = &self.effects[index];
        let mut sums = vec![Score { slope: 0.0, weight: 0.0 }; effect.values.len()];
        for ((score, &code), z) in self.scores().zip(effect.codes).zip(&effect.column) {
            sums[code as usize].slope += z * score.slope;
            sums[code as usize].weight += z * z * score.weight;
        }
        let (effect, most) = (&mut self.effects[index], self.sample.longest_step());
        let (mut steps, mut longest) = (Vec::new(), 0.0_f64);
        effect.degrees = 0.0;
        for (value, sum) in effect.values.iter_mut().zip(sums) {
            let precision = sum.weight + 1.0 / effect.variance;
            let step = ((sum.slope - *value / effect.variance) / precision).clamp(-most, most);
            *value += step;
            effect.degrees += sum.weight / precision;
            longest = longest.max(step.abs() * precision.sqrt());
            steps.push(step);
        }
        for ((eta, &code), z) in self.eta.iter_mut().zip(effect.codes).zip(&effect.column) {
            *eta += z * steps[code as usize];
        }
        if effect.is_centred {
            let mean = effect.values.iter().sum::<f64>() / steps.len() as f64;
            effect.values.iter_mut().for_each(|value| *value -= mean);
            self.coefficients[0] += mean;
        }
        effect.variance = (dot(&effect.values, &effect.values) / effect.degrees).max(LEAST_VARIANCE);
        longest
    }

    /// Matches the squared residuals to their expectation. With no rows to spare, the dispersion stays at 1.
    fn update_dispersion(&mut self) {
        let Sample { y, weights, family, .. } = *self.sample;
        let rows: f64 = weights.iter().sum();
        let degrees = rows
            - self.coefficients.len() as f64
            - self.effects.iter().map(|effect| effect.degrees).sum::<f64>();
        if degrees < 1.0 || !self.sample.has_dispersion() {
            return;
        }
        if family == Family::NegativeBinomial {
            let (mut excess, mut information) = (0.0, 0.0);
            for ((y, weight), mean) in y.iter().zip(weights).zip(self.eta.iter().map(|eta| eta.exp())) {
                let weight = weight * (1.0 + self.dispersion * mean).powi(-2);
                excess += weight * ((y - mean).powi(2) * rows / degrees - mean);
                information += weight * mean * mean;
            }
            self.dispersion = (excess / information).max(0.0);
            self.dispersion_se = (2.0 / information * rows / degrees).sqrt();
        } else {
            let informative = self.scores().filter(|score| score.weight > 0.0);
            let pearson: f64 = informative.map(|score| score.slope * score.slope / score.weight).sum();
            self.dispersion = (self.dispersion * pearson / degrees).max(LEAST_VARIANCE);
            self.dispersion_se = self.dispersion * (2.0 / degrees).sqrt();
        }
    }

    /// The variance of a weighted sum of the coefficients, with what the varying effects add to it.
    pub fn variance_along(&self, weights: &Array1<f64>) -> f64 {
        let direction = self.covariance.dot(weights);
        let influences = self.sample.design.times(&direction.to_vec());
        let mut variance = weights.dot(&direction);
        for effect in &self.effects {
            let mut sums = vec![0.0; effect.values.len()];
            for (row, &code) in effect.codes.iter().enumerate() {
                sums[code as usize] += influences[row] * self.weights[row] * effect.column[row];
            }
            variance += effect.variance * dot(&sums, &sums);
        }
        variance
    }

    /// How many sds from zero the score of a further column is, if the design does not span it.
    pub fn score_test(&self, column: &[f64]) -> f64 {
        let (mut slope, mut information) = (0.0, 0.0);
        for (score, entry) in self.scores().zip(column) {
            slope += entry * score.slope;
            information += entry * entry * score.weight;
        }
        slope / information.sqrt()
    }

    pub fn scales(&self) -> Vec<Scale> {
        let (index, dispersion, se) = (self.sample.dispersion, self.dispersion, self.dispersion_se);
        let mut scales = match self.sample.family {
            Family::Gaussian => {
                vec![Scale { index, estimate: dispersion.sqrt(), log_se: 0.5 * se / dispersion }]
            }
            // Counts that look Poisson put the shape at infinity. This is the largest that they can tell from it.
            Family::NegativeBinomial => {
                vec![Scale { index, estimate: 1.0 / (dispersion + se), log_se: se / (dispersion + se) }]
            }
            Family::Gamma => vec![Scale { index, estimate: 1.0 / dispersion, log_se: se / dispersion }],
            Family::Beta => vec![Scale { index, estimate: 1.0 / dispersion - 1.0, log_se: se / dispersion }],
            _ => Vec::new(),
        };
        for index in self.sample.groups.iter().flat_map(|(term, _)| term.log_sds()) {
            let (mut variance, mut squared_error) = (0.0, 0.0);
            for effect in &self.effects {
                for (_, share) in effect.shares.iter().filter(|(sd, _)| *sd == index) {
                    let part = share * share * effect.variance;
                    variance += part;
                    squared_error += 2.0 * part * part / effect.degrees;
                }
            }
            scales.push(Scale {
                index,
                estimate: variance.sqrt(),
                log_se: 0.5 * squared_error.sqrt() / variance,
            });
        }
        scales
    }
}

/// A term's effects before any fitting. The first `is_centred` if it is an intercept beside a fixed one.
fn effects_of(term: &Groups, is_centred: bool) -> Option<Vec<Effect<'_>>> {
    let mut gram = Gram::new(&term.columns).unweighted() / term.columns.rows as f64;
    // The ridge allows for redundant columns.
    gram.diag_mut().mapv_inplace(|entry| entry + 1e-12);
    let basis = linalg::invert_lower(&linalg::cholesky(&gram)?);
    let effect = |(k, shares): (usize, ndarray::ArrayView1<f64>)| Effect {
        codes: &term.codes,
        column: term.columns.times(&shares.to_vec()),
        values: vec![0.0; term.count],
        variance: 1.0,
        degrees: 0.0,
        is_centred: is_centred && k == 0,
        shares: term.log_sds().zip(shares.iter().copied()).collect(),
    };
    Some(basis.outer_iter().enumerate().map(effect).collect())
}

/// The inverse of a positive definite matrix.
pub(crate) fn inverse(matrix: &Array2<f64>) -> Option<Array2<f64>> {
    let root = linalg::invert_lower(&linalg::cholesky(matrix)?);
    Some(linalg::product(&root.t(), &root))
}
