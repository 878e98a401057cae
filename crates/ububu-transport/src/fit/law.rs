//! Fitting one child's law, given its parents.
//!
//! Where x is standardised and g is minus its score, the residual is sg − y. Its mean square is Fisher's divergence, and
//! is zero in any sample if the law is right. Some functions of x stand in for the spline that will follow, so that a
//! skewed child does not look to its parents for the cause. Parents and ridges join one at a time, while they clearly lower it.

use ndarray::{Array1, Array2, Axis, s};
use ububu_core::linalg::{product, solve};
use ububu_core::simd::{dot, vectorized};
use ububu_core::{row, row_mut};

use crate::lanes::{LANES, Lanes, ZERO, add_product, combination, times};
use crate::local::{FEATURES, Law, PARENTS, RIDGES};

/// Budget: the steps of Levenberg and Marquardt's method after each addition.
const STEPS: usize = 8;
/// A term must take this much from the mean squared residual. It is about what it then takes from the acceptance rate.
const LEAST_GAIN: f64 = 0.002;
/// A step that promises less than this, or than a useless term would give, is not taken.
const NEGLIGIBLE_FALL: f64 = LEAST_GAIN / 20.0;
/// A term must also take this many times what a useless one would, were the states independent and the residuals normal. They are neither.
const LEAST_SIGNIFICANCE: f64 = 25.0;
/// Most states must gain, and not just a few far ones: the residuals' sizes must fall by this many standard errors.
const LEAST_ERRORS: f64 = 3.0;
/// The functions of x: a bend, a step and a wall.
const SKEWS: usize = 3;
/// A new ridge bends over about three sds of its parent.
const FIRST_SHARPNESS: f64 = 0.7;

/// One of a law's numbers.
#[derive(Clone, Copy)]
enum Weight {
    Mean(usize),
    LogSd(usize),
    Ridge(usize, usize),
    Offset,
    Skew(usize),
}

impl Weight {
    fn of(self, Fit { law, skews, .. }: &mut Fit) -> &mut f64 {
        match self {
            Self::Mean(feature) => &mut law.mean[feature],
            Self::LogSd(feature) => &mut law.log_sd[feature],
            Self::Ridge(ridge, feature) => &mut law.ridges[ridge][feature],
            Self::Offset => &mut law.offset,
            Self::Skew(index) => &mut skews[index],
        }
    }
}

/// A child's standardised values and pulls, and the inputs of all that could be its parents. Their number is a
/// multiple of eight.
#[derive(Clone, Copy)]
pub(super) struct Data<'a> {
    pub values: &'a [f64],
    pub pulls: &'a [f64],
    pub inputs: &'a [&'a [f64]],
}

/// A law, with the places of its parents among the inputs.
#[derive(Clone)]
pub(super) struct Fit {
    pub law: Law,
    pub parents: Vec<usize>,
    ridges: usize,
    skews: [f64; SKEWS],
    residuals: Vec<f64>,
}

impl Fit {
    /// The mean squared residual.
    pub fn misfit(&self) -> f64 {
        dot(&self.residuals, &self.residuals) / self.residuals.len() as f64
    }

    fn is_worth(&self, gain: f64) -> bool {
        gain > LEAST_GAIN.max(LEAST_SIGNIFICANCE * self.misfit() / self.residuals.len() as f64)
    }

    fn beats(&self, other: &Self) -> bool {
        let falls =
            Array1::from_iter(other.residuals.iter().zip(&self.residuals).map(|(a, b)| a.abs() - b.abs()));
        self.is_worth(other.misfit() - self.misfit()) && falls.sum() > LEAST_ERRORS * falls.dot(&falls).sqrt()
    }
}

impl Data<'_> {
    /// `None` if no law is clearly better than a normal whose mean is linear in the parents.
    pub fn fit(&self) -> Option<Fit> {
        let mut plain = Fit {
            law: Law::default(),
            parents: Vec::new(),
            ridges: 0,
            skews: [0.0; _],
            residuals: Vec::new(),
        };
        plain.law.log_sd[0] = -0.25 * (dot(self.pulls, self.pulls) / self.count()).ln();
        plain = self.linear(plain);
        let mut fit = plain.clone();
        while fit.parents.len() < PARENTS
            && let Some(parent) = self.next_parent(&fit)
        {
            let mut wider = fit.clone();
            wider.parents.push(parent);
            wider = self.refined(wider, STEPS);
            if wider.ridges < RIDGES && wider.misfit() > 2.0 * LEAST_GAIN {
                let mut bent = wider.clone();
                bent.law.ridges[bent.ridges][bent.parents.len()] = FIRST_SHARPNESS;
                bent.ridges += 1;
                bent = self.refined(bent, 2 * STEPS);
                wider = if bent.beats(&wider) { bent } else { wider };
            }
            if !wider.beats(&fit) {
                break;
            }
            fit = wider;
        }
        (!fit.parents.is_empty() && fit.beats(&self.linear(Fit { parents: fit.parents.clone(), ..plain })))
            .then_some(fit)
    }

    fn count(&self) -> f64 {
        self.values.len() as f64
    }

    /// The input that promises most, by the residual's slope along the terms that it would bring. A first parent must
    /// bring more than a linear mean, which the Gaussian has.
    fn next_parent(&self, fit: &Fit) -> Option<usize> {
        let slopes = self.slopes(fit, &[Weight::Mean(0), Weight::LogSd(0)]);
        let [by_mean, by_log_sd, residuals] = [0, 1, 2].map(|index| row(&slopes, index));
        let terms = if fit.parents.is_empty() { 2 } else { 3 };
        let gain = |input: &[f64]| {
            let square = dot(input, input) / self.count();
            let [mut overlaps, mut sizes] = [[ZERO; 3]; 2];
            vectorized(
                #[inline(always)]
                || {
                    for group in 0..input.len() / LANES {
                        let [input, by_mean, by_log_sd, residual] =
                            [input, by_mean, by_log_sd, residuals].map(|column| lanes(column, group));
                        let bend = times(input, input).map(|own| own - square);
                        let values = [times(by_log_sd, input), times(by_mean, bend), times(by_mean, input)];
                        for (term, value) in values.into_iter().enumerate() {
                            add_product(&mut overlaps[term], value, residual);
                            add_product(&mut sizes[term], value, value);
                        }
                    }
                },
            );
            let sum = |lanes: Lanes| lanes.iter().sum::<f64>();
            (0..terms).map(|term| sum(overlaps[term]).powi(2) / sum(sizes[term])).sum::<f64>() / self.count()
        };
        let others = (0..self.inputs.len()).filter(|index| !fit.parents.contains(index));
        let gains =
            others.map(|index| (gain(self.inputs[index]), index)).filter(|(gain, _)| gain.is_finite());
        let (gain, best) = gains.max_by(|a, b| a.0.total_cmp(&b.0))?;
        // A slope shows only part of what a term can do.
        fit.is_worth(2.0 * gain).then_some(best)
    }

    /// The best law with a linear mean and one sd.
    fn linear(&self, fit: Fit) -> Fit {
        let means = (0..=fit.parents.len()).map(Weight::Mean);
        let weights = Vec::from_iter(means.chain([Weight::LogSd(0)]).chain((0..SKEWS).map(Weight::Skew)));
        self.descended(fit, &weights, STEPS)
    }

    fn refined(&self, fit: Fit, steps: usize) -> Fit {
        let features = (0..=fit.parents.len()).chain(1 + PARENTS..FEATURES - RIDGES + fit.ridges);
        let mut weights =
            Vec::from_iter(features.flat_map(|feature| [Weight::Mean(feature), Weight::LogSd(feature)]));
        for ridge in 0..fit.ridges {
            weights.extend((0..=fit.parents.len()).map(|feature| Weight::Ridge(ridge, feature)));
        }
        weights.extend((0..SKEWS).map(Weight::Skew).chain([Weight::Offset]));
        self.descended(fit, &weights, steps)
    }

    /// Adjusts these `weights`. Each is drawn to zero as by one more residual, which keeps a ridge from becoming a kink.
    fn descended(&self, mut fit: Fit, weights: &[Weight], steps: usize) -> Fit {
        let (last, mut damping) = (weights.len(), 1e-3);
        let products = |fit: &mut Fit| {
            let slopes = self.slopes(fit, weights);
            fit.residuals = row(&slopes, last).to_vec();
            product(&slopes, &slopes.t()) / self.count()
        };
        let mut here = products(&mut fit);
        for _ in 0..steps {
            let prior = here[(last, last)] / self.count();
            let before = Array1::from_iter(weights.iter().map(|weight| *weight.of(&mut fit)));
            let mut curvature = here.slice(s![..last, ..last]).to_owned();
            curvature.diag_mut().mapv_inplace(|entry| entry * (1.0 + damping) + prior + damping * damping);
            let slope = &here.row(last).slice(s![..last]) + &before * prior;
            let after = &before - &solve(&curvature, &slope.view().insert_axis(Axis(1))).column(0);
            if slope.dot(&(&before - &after)) < prior.max(NEGLIGIBLE_FALL) {
                break;
            }
            let mut trial = fit.clone();
            weights.iter().zip(&after).for_each(|(weight, &value)| *weight.of(&mut trial) = value);
            let there = products(&mut trial);
            let fall =
                here[(last, last)] - there[(last, last)] + prior * (before.dot(&before) - after.dot(&after));
            if fall > 0.0 {
                (fit, here, damping) = (trial, there, 0.2 * damping);
            } else {
                damping *= 10.0;
            }
        }
        fit
    }

    /// A row with the residuals' derivatives in each of the `weights`, and then one with the residuals.
    fn slopes(&self, Fit { law, parents, skews, .. }: &Fit, weights: &[Weight]) -> Array2<f64> {
        let mut slopes = Array2::zeros((weights.len() + 1, self.values.len()));
        vectorized(
            #[inline(always)]
            || {
                for group in 0..self.values.len() / LANES {
                    let mut inputs = [ZERO; PARENTS];
                    inputs
                        .iter_mut()
                        .zip(parents)
                        .for_each(|(input, &parent)| *input = lanes(self.inputs[parent], group));
                    let (given, x, pull) =
                        (law.given(&inputs), lanes(self.values, group), lanes(self.pulls, group));
                    let ([mut by_mean, mut by_log_sd, mut residual], mut shapes) = ([ZERO; 3], [ZERO; SKEWS]);
                    for lane in 0..LANES {
                        let (force, inverse) = (given.sd[lane] * pull[lane], given.sd[lane].recip());
                        let y = (x[lane] - given.mean[lane]) * inverse - law.offset;
                        let (square, height) = (x[lane] * x[lane], (1.0 + x[lane] * x[lane]).sqrt());
                        // Each has about the mean zero. Functions of y would let a fit cancel y itself.
                        [shapes[0][lane], shapes[1][lane], shapes[2][lane]] =
                            [height - 1.35, x[lane] / height, 0.5 * (square - 1.0)];
                        residual[lane] = force - y;
                        (by_mean[lane], by_log_sd[lane]) = (inverse, force + y + law.offset);
                    }
                    add_product(&mut residual, combination(&shapes, skews), [1.0; _]);
                    for (index, &weight) in weights.iter().enumerate() {
                        let slope: Lanes = match weight {
                            Weight::Mean(feature) => times(by_mean, given.features[feature]),
                            Weight::LogSd(feature) => times(by_log_sd, given.features[feature]),
                            Weight::Ridge(ridge, feature) => {
                                let mut by_ridge = times(by_mean, [law.mean[1 + PARENTS + ridge]; _]);
                                add_product(&mut by_ridge, by_log_sd, [law.log_sd[1 + PARENTS + ridge]; _]);
                                times(by_ridge, times(given.ridge_slopes[ridge], given.features[feature]))
                            }
                            Weight::Offset => [1.0; _],
                            Weight::Skew(index) => shapes[index],
                        };
                        row_mut(&mut slopes, index).as_chunks_mut().0[group] = slope;
                    }
                    row_mut(&mut slopes, weights.len()).as_chunks_mut().0[group] = residual;
                }
            },
        );
        slopes
    }
}

#[inline(always)]
fn lanes(column: &[f64], group: usize) -> Lanes {
    column.as_chunks().0[group]
}
