//! The exact posterior of a mixed model, from its data and priors alone.
//!
//! The variables of integration are log sigma and the log of each term's sd over sigma. Given them, the model is
//! Gaussian, and its unknowns are eliminated in turn:
//!
//! 1. the effects of the larger term, which are independent given the rest;
//! 2. those of the smaller term, in the eigenbasis of their precision, which serves every value of their ratio;
//! 3. the two coefficients. Without a covariate the slope's column is zero, and it keeps its prior.

use std::array::from_fn;
use std::collections::BTreeMap;

use ndarray::Array2;
use ububu::base::linalg::{product, symmetric_eigen};

use super::quadrature::{Moments, Slice, integrate};
use super::{Model, Term};
use crate::families::Known;
use crate::truth::Truth;

/// How many of each term's effects are reported. Labels are assigned at random, so the first are as good as any.
const EFFECTS: usize = 2;

/// One number for each of the columns 1, x and y.
type Columns = [f64; 3];

/// Adds `weight · v vᵀ`.
fn add_outer(gram: &mut [Columns; 3], weight: f64, v: Columns) {
    *gram = from_fn(|i| from_fn(|j| gram[i][j] + weight * v[i] * v[j]));
}

/// Adds `weight · v`.
fn add(sum: &mut Columns, weight: f64, v: Columns) {
    *sum = from_fn(|i| sum[i] + weight * v[i]);
}

/// The rows of one group of the larger term.
#[derive(Clone, Default)]
struct Group {
    size: f64,
    means: Columns,
    /// How many lie in each group of the smaller term.
    shared: BTreeMap<usize, f64>,
}

/// An effect given the coefficients β: its mean is `fit · (−β, 1)`, and its variance is `variance · σ²`.
#[derive(Clone, Copy, Default)]
struct Effect {
    fit: Columns,
    variance: f64,
}

/// What is left once some effects are eliminated. V is the covariance that they and the noise give y, over σ².
#[derive(Clone)]
struct Reduced {
    /// The columns' products under V⁻¹.
    gram: [Columns; 3],
    /// ln det V.
    log_determinant: f64,
    effects: Vec<Effect>,
    /// Each eliminated term's sd over sigma.
    ratios: Vec<f64>,
}

/// One eigenvector of the precision that the data give the smaller term's effects.
struct Component {
    precision: f64,
    /// Its products with the columns under V⁻¹.
    products: Columns,
    /// How it moves each reported effect.
    loadings: Vec<f64>,
}

/// The sums that do not depend on the scales.
struct Sums<'a> {
    model: &'a Model,
    groups: Vec<Group>,
    /// The columns' products, about the means of the larger term's groups.
    within: [Columns; 3],
    /// The columns' sums about those means, for each group of the smaller term.
    smaller: Vec<Columns>,
}

impl Model {
    /// The posterior moments of the coefficients, the scales and the first effects of each term.
    pub fn known(&self, tolerance: f64) -> Vec<Known> {
        let mut terms: Vec<_> = self.design.terms.iter().collect();
        terms.sort_by_key(|term| std::cmp::Reverse(term.count()));
        let sums = Sums::new(self, terms[0], terms.get(1).copied());
        // The values that made the data only tell the search for each peak where to start.
        let start = |term: &Term| (term.sd / self.design.sigma).ln();
        let whole = integrate(start(terms[0]), 0.5, tolerance, |log_ratio| {
            let (reduced, components) = sums.eliminate_larger(log_ratio.exp());
            let Some(smaller) = terms.get(1) else { return sums.integrate_sigma(&reduced, tolerance) };
            integrate(start(smaller), 0.5, tolerance, |log_ratio| {
                sums.integrate_sigma(&eliminate_smaller(&reduced, &components, log_ratio.exp()), tolerance)
            })
        });

        let mut names = Vec::from(["Intercept", "x", "sigma"].map(String::from));
        names.extend(terms.iter().map(|term| format!("sd({})", term.name)));
        names.extend(
            terms.iter().flat_map(|term| (0..EFFECTS).map(|group| format!("{}[{group}]", term.name))),
        );
        let known = |(name, moments): (String, Moments)| Known {
            name,
            truth: Truth::exact(moments.mean, moments.variance.sqrt()),
        };
        let all = names.into_iter().zip(whole.moments).map(known);
        all.filter(|known| known.name != "x" || self.design.covariate.is_some()).collect()
    }
}

impl<'a> Sums<'a> {
    fn new(model: &'a Model, larger: &Term, smaller: Option<&Term>) -> Self {
        let columns =
            |row: usize| [1.0, model.design.covariate.as_ref().map_or(0.0, |x| x[row]), model.response[row]];
        let mut groups = vec![Group::default(); larger.count()];
        for (row, &group) in larger.groups.iter().enumerate() {
            let Group { size, means, shared } = &mut groups[group];
            *size += 1.0;
            *means = from_fn(|i| means[i] + (columns(row)[i] - means[i]) / *size);
            if let Some(term) = smaller {
                *shared.entry(term.groups[row]).or_default() += 1.0;
            }
        }
        let (mut within, mut sums) = ([[0.0; 3]; 3], vec![[0.0; 3]; smaller.map_or(0, Term::count)]);
        for (row, &group) in larger.groups.iter().enumerate() {
            let deviation = from_fn(|i| columns(row)[i] - groups[group].means[i]);
            add_outer(&mut within, 1.0, deviation);
            if let Some(term) = smaller {
                add(&mut sums[term.groups[row]], 1.0, deviation);
            }
        }
        Self { model, groups, within, smaller: sums }
    }

    fn eliminate_larger(&self, ratio: f64) -> (Reduced, Vec<Component>) {
        let mut reduced =
            Reduced { gram: self.within, log_determinant: 0.0, effects: Vec::new(), ratios: vec![ratio] };
        let count = self.smaller.len();
        let reported = if count == 0 { EFFECTS } else { 2 * EFFECTS };
        reduced.effects.resize(reported, Effect::default());
        let mut products = Array2::from_shape_fn((count, 3), |(group, column)| self.smaller[group][column]);
        let mut loadings =
            Array2::from_shape_fn((count, reported), |(group, effect)| f64::from(effect == EFFECTS + group));
        let is_nested = self.groups.iter().all(|group| group.shared.len() <= 1);
        // Nested terms leave the precision diagonal, and then only that is stored.
        let mut precision = Array2::zeros((count, if is_nested { 1 } else { count }));
        for (index, Group { size, means, shared }) in self.groups.iter().enumerate() {
            // The share of the group's mean that its own effect leaves unexplained.
            let left = 1.0 / (1.0 + size * ratio * ratio);
            let variance = ratio * ratio * left;
            add_outer(&mut reduced.gram, size * left, *means);
            reduced.log_determinant -= left.ln();
            for (&one, rows) in shared {
                (0..3).for_each(|column| products[(one, column)] += rows * left * means[column]);
                for (&other, other_rows) in shared {
                    let within = f64::from(one == other) - other_rows / size;
                    precision[(one, if is_nested { 0 } else { other })] +=
                        rows * (within + left * other_rows / size);
                }
            }
            if index < EFFECTS {
                reduced.effects[index] = Effect { fit: means.map(|mean| variance * size * mean), variance };
                shared.iter().for_each(|(&one, rows)| loadings[(one, index)] = -variance * rows);
            }
        }
        let spectrum = if is_nested {
            precision.into_iter().collect()
        } else {
            let (spectrum, basis) = symmetric_eigen(&precision).expect("the precision is finite");
            (products, loadings) = (product(&basis.t(), &products), product(&basis.t(), &loadings));
            spectrum
        };
        let component = |(index, precision): (usize, f64)| Component {
            precision: precision.max(0.0),
            products: from_fn(|column| products[(index, column)]),
            loadings: loadings.row(index).to_vec(),
        };
        (reduced, spectrum.into_iter().enumerate().map(component).collect())
    }

    fn integrate_sigma(&self, reduced: &Reduced, tolerance: f64) -> Slice {
        let width = (2.0 * self.model.response.len() as f64).sqrt().recip();
        integrate(self.model.design.sigma.ln(), width, tolerance, |log_sigma| {
            self.given_scales(reduced, log_sigma)
        })
    }

    /// Eliminates the coefficients, by the Cholesky factor of their precision.
    fn given_scales(&self, reduced: &Reduced, log_sigma: f64) -> Slice {
        let sigma = log_sigma.exp();
        let gram = reduced.gram.map(|row| row.map(|entry| entry / (sigma * sigma)));
        let priors = self.model.coefficient_sds.map(|sd| sd.powi(-2));
        let first = (gram[0][0] + priors[0]).sqrt();
        let cross = gram[0][1] / first;
        let second = (gram[1][1] + priors[1] - cross * cross).sqrt();
        let whiten = |[a, b]: [f64; 2]| [a / first, (b - cross * a / first) / second];
        let fitted = whiten([gram[0][2], gram[1][2]]);
        // The moments of `constant + weights · β`, plus independent noise.
        let linear = |constant: f64, weights: [f64; 2], noise: f64| {
            let [a, b] = whiten(weights);
            Moments { mean: constant + a * fitted[0] + b * fitted[1], variance: noise + a * a + b * b }
        };

        let scales = || [sigma].into_iter().chain(reduced.ratios.iter().map(|ratio| sigma * ratio));
        let log_prior: f64 =
            scales().map(|scale| self.model.scale_prior.log_density(scale) + scale.ln()).sum();
        let squares = gram[2][2] - fitted[0].powi(2) - fitted[1].powi(2);
        let rows = self.model.response.len() as f64;
        let log_likelihood =
            -rows * log_sigma - (first * second).ln() - 0.5 * (reduced.log_determinant + squares);

        let coefficients = [[1.0, 0.0], [0.0, 1.0]].map(|weights| linear(0.0, weights, 0.0));
        let effect = |&Effect { fit, variance }| linear(fit[2], [-fit[0], -fit[1]], variance * sigma * sigma);
        let moments = coefficients.into_iter().chain(scales().map(|mean| Moments { mean, variance: 0.0 }));
        Slice {
            log_mass: log_prior + log_likelihood,
            moments: moments.chain(reduced.effects.iter().map(effect)).collect(),
        }
    }
}

fn eliminate_smaller(before: &Reduced, components: &[Component], ratio: f64) -> Reduced {
    let mut reduced = before.clone();
    reduced.ratios.push(ratio);
    for Component { precision, products, loadings } in components {
        let inflation = 1.0 + precision * ratio * ratio;
        let variance = ratio * ratio / inflation;
        add_outer(&mut reduced.gram, -variance, *products);
        reduced.log_determinant += inflation.ln();
        for (effect, loading) in reduced.effects.iter_mut().zip(loadings) {
            add(&mut effect.fit, loading * variance, *products);
            effect.variance += loading * loading * variance;
        }
    }
    reduced
}
