//! Each family's log likelihood on one tile of rows, and its derivative in the linear predictor.

use ububu_core::simd::{exp, ln};

use super::special::{STIRLING_FROM, log_gamma, logistic, normal_tail};
use super::tiles::{ROWS, Strip};

/// The offset of the rows that pad the last tile. With a response of zero, they add nothing in any family.
pub(super) const PADDING: f64 = -1000.0;
const LANES: usize = 8;
/// The standard normal density at zero.
const BELL_HEIGHT: f64 = 0.398_942_280_401_432_7;

/// A family and its link.
pub(super) enum Outcome {
    Logit { bernoulli: bool },
    Probit { bernoulli: bool },
    Poisson,
    NegativeBinomial(Counts),
    Categorical,
}

/// What a set of rows adds to the log likelihood, and to its derivative in the log of the shape.
#[derive(Clone, Copy, Default)]
pub(super) struct Sums {
    pub value: f64,
    pub by_shape: f64,
}

/// The strip of `entry(row)`. Unlike `array::from_fn`, it is sure to be inlined, and so vectorised.
macro_rules! strip {
    (|$row:ident| $entry:expr) => {{
        let mut strip = [0.0; ROWS];
        for $row in 0..ROWS {
            strip[$row] = $entry;
        }
        strip
    }};
}

#[inline(always)]
fn total(terms: &Strip) -> f64 {
    let mut lanes = [0.0; LANES];
    for terms in terms.as_chunks::<LANES>().0 {
        for lane in 0..LANES {
            lanes[lane] += terms[lane];
        }
    }
    lanes.iter().sum()
}

/// Σ ln(factor), with one logarithm for every `ROWS / LOGS` factors, whose product must not overflow.
#[inline(always)]
fn total_log<const LOGS: usize>(factors: &Strip) -> f64 {
    let mut lanes = [1.0; LANES];
    for factors in factors.as_chunks::<LANES>().0 {
        for lane in 0..LANES {
            lanes[lane] *= factors[lane];
        }
    }
    let mut logs = [1.0; LOGS];
    for lane in 0..LANES {
        logs[lane % LOGS] *= lanes[lane];
    }
    for log in &mut logs {
        *log = ln(*log);
    }
    logs.iter().sum()
}

/// `max` without its care for NaN, which costs two more instructions.
#[inline(always)]
fn larger(a: f64, b: f64) -> f64 {
    if a > b { a } else { b }
}

impl Outcome {
    /// Replaces one chain's linear predictors with the log likelihood's derivatives in them.
    ///
    /// `y` is the count, or the number of the class. The value is left out unless it is `wanted`.
    #[inline(always)]
    pub fn residuals(
        &self,
        predictors: &mut [Strip],
        y: &Strip,
        trials: &Strip,
        shape: f64,
        wanted: bool,
    ) -> Sums {
        let eta = &mut predictors[0];
        let mut sums = Sums::default();
        match self {
            Self::Logit { bernoulli: true } if !wanted => {
                for row in 0..ROWS {
                    eta[row] = y[row] - logistic(eta[row]);
                }
            }
            Self::Logit { bernoulli: true } => {
                let (mut likelier, mut linear) = ([0.0; ROWS], [0.0; ROWS]);
                for row in 0..ROWS {
                    let p = logistic(eta[row]);
                    likelier[row] = larger(p, 1.0 - p);
                    linear[row] = y[row].mul_add(eta[row], -larger(eta[row], 0.0));
                    eta[row] = y[row] - p;
                }
                sums.value = total(&linear) + total_log::<1>(&likelier);
            }
            Self::Logit { bernoulli: false } => sums.value = binomial(eta, y, trials, wanted).0,
            Self::Probit { bernoulli } => sums.value = probit(eta, y, trials, *bernoulli, wanted),
            Self::Poisson => {
                let mean = strip!(|row| exp(eta[row]));
                if wanted {
                    sums.value = total(&strip!(|row| y[row].mul_add(eta[row], -mean[row])));
                }
                *eta = strip!(|row| y[row] - mean[row]);
            }
            Self::NegativeBinomial(_) => {
                // In η − ln(shape), which the caller passes, this is a binomial with y + shape trials.
                let excess = total(&strip!(|row| larger(eta[row], 0.0)));
                let (value, likelier) = binomial(eta, y, &strip!(|row| y[row] + shape), wanted);
                sums = Sums { value, by_shape: shape * (total_log::<1>(&likelier) - excess) - total(eta) };
            }
            Self::Categorical => sums.value = categorical(predictors, y, wanted),
        }
        sums
    }
}

/// Returns the value, and the probability of each row's likelier outcome.
#[inline(always)]
fn binomial(eta: &mut Strip, y: &Strip, trials: &Strip, wanted: bool) -> (f64, Strip) {
    let p = strip!(|row| logistic(eta[row]));
    let likelier = strip!(|row| larger(p[row], 1.0 - p[row]));
    let mut value = 0.0;
    if wanted {
        let unlikely = strip!(|row| if eta[row] > 0.0 { trials[row] - y[row] } else { y[row] });
        value = total(&strip!(|row| trials[row] * ln(likelier[row]) - unlikely[row] * eta[row].abs()));
    }
    *eta = strip!(|row| trials[row].mul_add(-p[row], y[row]));
    (value, likelier)
}

#[inline(always)]
fn probit(eta: &mut Strip, y: &Strip, trials: &Strip, bernoulli: bool, wanted: bool) -> f64 {
    // The unlikelier outcome has probability bell · factor, which is kept in two parts lest it underflow.
    let bell = strip!(|row| normal_tail(eta[row].abs()).0);
    let factor = strip!(|row| normal_tail(eta[row].abs()).1);
    let likelier = strip!(|row| bell[row].mul_add(-factor[row], 1.0));
    let unlikely = strip!(|row| if eta[row] > 0.0 { trials[row] - y[row] } else { y[row] });
    let mut value = 0.0;
    if wanted {
        value = -0.5 * total(&strip!(|row| unlikely[row] * eta[row] * eta[row]));
        value += if bernoulli {
            total_log::<4>(&strip!(|row| if unlikely[row] > 0.0 { factor[row] } else { likelier[row] }))
        } else {
            total(&strip!(
                |row| unlikely[row] * ln(factor[row]) + (trials[row] - unlikely[row]) * ln(likelier[row])
            ))
        };
    }
    for row in 0..ROWS {
        let pull = (trials[row] - unlikely[row]) * bell[row] * factor[row] - unlikely[row] * likelier[row];
        let outwards = BELL_HEIGHT * pull / (factor[row] * likelier[row]);
        eta[row] = if eta[row] > 0.0 { outwards } else { -outwards };
    }
    value
}

/// Class 0 has the predictor 0, and class k has `predictors[k − 1]`.
#[inline(always)]
fn categorical(predictors: &mut [Strip], y: &Strip, wanted: bool) -> f64 {
    let (mut top, mut chosen) = ([0.0; ROWS], [0.0; ROWS]);
    for (eta, class) in predictors.iter().zip(1..) {
        for row in 0..ROWS {
            top[row] = larger(eta[row], top[row]);
            chosen[row] += if y[row] == f64::from(class) { eta[row] } else { 0.0 };
        }
    }
    let mut sum = strip!(|row| exp(-top[row]));
    for eta in predictors.iter_mut() {
        for row in 0..ROWS {
            eta[row] = exp(eta[row] - top[row]);
            sum[row] += eta[row];
        }
    }
    let inverse = strip!(|row| 1.0 / sum[row]);
    for (weight, class) in predictors.iter_mut().zip(1..) {
        for row in 0..ROWS {
            weight[row] =
                weight[row].mul_add(-inverse[row], if y[row] == f64::from(class) { 1.0 } else { 0.0 });
        }
    }
    if wanted { total(&strip!(|row| chosen[row] - top[row])) - total_log::<1>(&sum) } else { 0.0 }
}

/// The counts of a negative binomial, arranged for the sum of ln Γ(y + shape) − ln Γ(shape).
pub(super) struct Counts {
    /// How many counts exceed 0, 1, 2, …: each has the factor shape + k in its ratio of gamma functions.
    above: [f64; STIRLING_FROM],
    /// The distinct larger counts with their frequencies, and the argument where their factors start.
    large: Vec<([f64; LANES], [f64; LANES])>,
}

impl Counts {
    pub fn new(y: &[f64]) -> Self {
        let above = std::array::from_fn(|k| y.iter().filter(|&&y| y > k as f64).count() as f64);
        let mut large: Vec<f64> = y.iter().copied().filter(|&y| y > STIRLING_FROM as f64).collect();
        large.sort_by(f64::total_cmp);
        let mut terms: Vec<(f64, f64)> =
            large.chunk_by(|a, b| a == b).map(|run| (run[0], run.len() as f64)).collect();
        terms.push((STIRLING_FROM as f64, -(large.len() as f64)));
        terms.resize(terms.len().next_multiple_of(LANES), (STIRLING_FROM as f64, 0.0));
        let lanes = |terms: &[(f64, f64); LANES]| (terms.map(|term| term.0), terms.map(|term| term.1));
        Self { above, large: terms.as_chunks().0.iter().map(lanes).collect() }
    }

    #[inline(always)]
    pub fn sums(&self, shape: f64) -> Sums {
        let (mut values, mut slopes) = ([0.0; STIRLING_FROM], [0.0; STIRLING_FROM]);
        for k in 0..STIRLING_FROM {
            values[k] = self.above[k] * ln(shape + k as f64);
            slopes[k] = self.above[k] / (shape + k as f64);
        }
        for (counts, frequencies) in &self.large {
            for lane in 0..LANES {
                let (value, slope) = log_gamma(counts[lane] + shape);
                values[lane] += frequencies[lane] * value;
                slopes[lane] += frequencies[lane] * slope;
            }
        }
        Sums { value: values.iter().sum(), by_shape: shape * slopes.iter().sum::<f64>() }
    }
}
