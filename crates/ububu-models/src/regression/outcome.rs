//! Each family's log likelihood on one tile of rows, and its derivative in the linear predictor.

use ububu_core::simd::ln;

use super::special::{STIRLING_FROM, exp, log_gamma, logistic, normal_tail};
use super::tiles::{ROWS, Strip};

/// The offset of the rows that pad the last tile. With a response of zero, they add nothing in any family.
pub(super) const PADDING: f64 = -1000.0;
const LANES: usize = 8;
/// The standard normal density at zero.
pub(super) const BELL_HEIGHT: f64 = 0.398_942_280_401_432_7;

/// A family and its link.
pub(super) enum Outcome {
    Logit { bernoulli: bool },
    Probit { bernoulli: bool },
    Poisson,
    NegativeBinomial(Counts),
    Categorical,
}

/// One chain's running totals over a few tiles, lane by lane.
#[derive(Clone, Copy)]
pub(super) struct Totals {
    terms: [f64; LANES],
    /// Numbers whose logs are terms. Multiplying them saves nearly all the logarithms.
    factors: [f64; LANES],
    /// The negative binomial's derivative in the log of its shape, apart from `factors`.
    by_shape: [f64; LANES],
}

impl Totals {
    pub const ZERO: Self = Self { terms: [0.0; LANES], factors: [1.0; LANES], by_shape: [0.0; LANES] };
    /// The products of this many tiles stay in range while each factor is within 10^±4.
    pub const MOST_TILES: usize = 8;
}

/// Folds a strip into lanes with `+=` or `*=`.
macro_rules! fold {
    ($lanes:expr, $operator:tt, $strip:expr) => {{
        let (mut lanes, strip): (_, Strip) = ($lanes, $strip);
        for entries in strip.as_chunks::<LANES>().0 {
            for lane in 0..LANES {
                lanes[lane] $operator entries[lane];
            }
        }
        $lanes = lanes;
    }};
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

/// `max` without its care for NaN, which costs two more instructions.
#[inline(always)]
fn larger(a: f64, b: f64) -> f64 {
    if a > b { a } else { b }
}

impl Outcome {
    /// Whether a log shape follows the coefficients.
    pub fn has_shape(&self) -> bool {
        matches!(self, Self::NegativeBinomial(_))
    }

    /// Replaces one chain's linear predictors with the log likelihood's derivatives in them.
    ///
    /// `responses` is a tile of [`Rows::responses`](super::rows::Rows::responses). The value's part of the totals
    /// is left out unless it is `wanted`.
    #[inline(always)]
    pub fn residuals(
        &self,
        predictors: &mut [Strip],
        responses: &[Strip],
        shape: f64,
        wanted: bool,
        totals: &mut Totals,
    ) {
        let (eta, y, trials) = (&mut predictors[0], &responses[1], &responses[2]);
        match self {
            Self::Logit { bernoulli: true } => {
                let p = strip!(|row| logistic(eta[row]));
                if wanted {
                    fold!(totals.terms, +=, strip!(|row| y[row].mul_add(eta[row], -larger(eta[row], 0.0))));
                    fold!(totals.factors, *=, strip!(|row| larger(p[row], 1.0 - p[row])));
                }
                *eta = strip!(|row| y[row] - p[row]);
            }
            Self::Logit { bernoulli: false } => _ = binomial(eta, y, trials, wanted, totals),
            Self::Probit { bernoulli } => probit(eta, y, trials, *bernoulli, wanted, totals),
            Self::Poisson => {
                let mean = strip!(|row| exp(eta[row]));
                if wanted {
                    fold!(totals.terms, +=, strip!(|row| y[row].mul_add(eta[row], -mean[row])));
                }
                *eta = strip!(|row| y[row] - mean[row]);
            }
            Self::NegativeBinomial(_) => {
                // In η − ln(shape), which the caller passes, this is a binomial with y + shape trials.
                let before = *eta;
                let p = binomial(eta, y, &strip!(|row| y[row] + shape), wanted, totals);
                fold!(totals.factors, *=, strip!(|row| larger(p[row], 1.0 - p[row])));
                fold!(totals.by_shape, -=, strip!(|row| shape.mul_add(larger(before[row], 0.0), eta[row])));
            }
            Self::Categorical => categorical(predictors, y, wanted, totals),
        }
    }

    /// The log likelihood in some totals, and its derivative in the log of the shape.
    #[inline(always)]
    pub fn finish(&self, totals: &Totals, shape: f64) -> (f64, f64) {
        let mut logs = totals.factors;
        for log in &mut logs {
            *log = ln(*log);
        }
        let (terms, logs) = (totals.terms.iter().sum(), logs.iter().sum::<f64>());
        if self.has_shape() {
            (terms, shape * logs + totals.by_shape.iter().sum::<f64>())
        } else {
            (terms + logs, 0.0)
        }
    }
}

/// Returns each row's probability of a success.
#[inline(always)]
fn binomial(eta: &mut Strip, y: &Strip, trials: &Strip, wanted: bool, totals: &mut Totals) -> Strip {
    let p = strip!(|row| logistic(eta[row]));
    if wanted {
        let logs = strip!(|row| ln(larger(p[row], 1.0 - p[row])));
        let unlikely = strip!(|row| if eta[row] > 0.0 { trials[row] - y[row] } else { y[row] });
        fold!(totals.terms, +=, strip!(|row| trials[row] * logs[row] - unlikely[row] * eta[row].abs()));
    }
    *eta = strip!(|row| trials[row].mul_add(-p[row], y[row]));
    p
}

#[inline(always)]
fn probit(eta: &mut Strip, y: &Strip, trials: &Strip, bernoulli: bool, wanted: bool, totals: &mut Totals) {
    // The unlikelier outcome has probability bell · factor, which is kept in two parts lest it underflow.
    let bell = strip!(|row| normal_tail(eta[row].abs()).0);
    let factor = strip!(|row| normal_tail(eta[row].abs()).1);
    let likelier = strip!(|row| bell[row].mul_add(-factor[row], 1.0));
    let unlikely = strip!(|row| if eta[row] > 0.0 { trials[row] - y[row] } else { y[row] });
    if wanted {
        fold!(totals.terms, -=, strip!(|row| 0.5 * unlikely[row] * eta[row] * eta[row]));
        if bernoulli {
            fold!(totals.factors, *=, strip!(|row| if unlikely[row] > 0.0 { factor[row] } else { likelier[row] }));
        } else {
            fold!(totals.terms, +=, strip!(|row| unlikely[row] * ln(factor[row])));
            fold!(totals.terms, +=, strip!(|row| (trials[row] - unlikely[row]) * ln(likelier[row])));
        }
    }
    for row in 0..ROWS {
        let pull = (trials[row] - unlikely[row]) * bell[row] * factor[row] - unlikely[row] * likelier[row];
        let outwards = BELL_HEIGHT * pull / (factor[row] * likelier[row]);
        eta[row] = if eta[row] > 0.0 { outwards } else { -outwards };
    }
}

/// Class 0 has the predictor 0, and class k has `predictors[k − 1]`.
#[inline(always)]
fn categorical(predictors: &mut [Strip], y: &Strip, wanted: bool, totals: &mut Totals) {
    let mut top = [0.0; ROWS];
    for (eta, class) in predictors.iter().zip(1..) {
        top = strip!(|row| larger(eta[row], top[row]));
        if wanted {
            fold!(totals.terms, +=, strip!(|row| if y[row] == f64::from(class) { eta[row] } else { 0.0 }));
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
        *weight = strip!(
            |row| weight[row].mul_add(-inverse[row], if y[row] == f64::from(class) { 1.0 } else { 0.0 })
        );
    }
    if wanted {
        fold!(totals.terms, -=, top);
        fold!(totals.factors, *=, inverse);
    }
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

    /// The sum, and its derivative in the log of the shape.
    #[inline(always)]
    pub fn sums(&self, shape: f64) -> (f64, f64) {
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
        (values.iter().sum(), shape * slopes.iter().sum::<f64>())
    }
}
