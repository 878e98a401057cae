//! Straightens the ridges among the scales.
//!
//! The data often fix a sum of variances and hardly its split, so the log scales lie on a bent ridge. The maps here take
//! ratios for all the scales but one, and what the data fix for that one. Their Jacobians are 1.
//!
//! - For the gaussian family, each sd becomes its ratio to sigma, and sigma becomes the geometric mean of the residual
//!   sds along all directions. In a balanced design the two are orthogonal.
//! - Among correlated effects, each sd becomes its ratio to the largest, and that becomes the sd of what the term adds
//!   to a row. This matters most for the slope of a predictor that is far from zero.

use std::ops::Range;

use super::covariance::Covariance;
use super::groups::{Groups, MOST_EFFECTS};
use crate::regression::kernels::cholesky::Cholesky;

pub(crate) struct Ratios {
    sigma: Option<usize>,
    terms: Vec<Term>,
    /// They act in order on the ratios to sigma.
    shears: Vec<Shear>,
}

/// Adds to one coordinate a multiple of a term's volume, which does not depend on it.
struct Shear {
    coordinate: usize,
    term: usize,
    weight: f64,
}

struct Term {
    /// Where its covariance's parameters lie, of which the first `size` are log sds.
    covariance: Range<usize>,
    size: usize,
    /// A, the mean over the groups of the products of their columns.
    products: [[f64; MOST_EFFECTS]; MOST_EFFECTS],
    /// The effect whose sd is the largest at the mode.
    largest: usize,
}

/// A measure of a term's covariance LLᵀ, by M = LᵀAL.
#[derive(Clone, Copy)]
enum Measure {
    /// ½ log tr M.
    Total,
    /// ½ log det(I + M).
    Volume,
}

/// A gradient to which a measure's is added, times a weight.
struct Sum<'a> {
    weight: f64,
    gradient: &'a mut [f64],
}

impl Term {
    fn new(term: &Groups, mode: &[f64]) -> Self {
        let (size, mut products) = (term.size(), [[0.0; MOST_EFFECTS]; MOST_EFFECTS]);
        for (i, j) in (0..size).flat_map(|i| (0..size).map(move |j| (i, j))) {
            let product = |row| term.columns.get(row, i) * term.columns.get(row, j);
            products[i][j] = (0..term.codes.len()).map(product).sum::<f64>() / term.count as f64;
        }
        let log_sds = &mode[term.log_sds()];
        let largest = (0..size).max_by(|&a, &b| log_sds[a].total_cmp(&log_sds[b])).unwrap_or(0);
        Self { covariance: term.covariance(), size, products, largest }
    }

    fn log_sds(&self) -> Range<usize> {
        self.covariance.start..self.covariance.start + self.size
    }

    fn measure(&self, measure: Measure, x: &[f64], sum: Option<Sum>) -> f64 {
        match self.size {
            1 => self.measure_sized::<1>(1, measure, x, sum),
            2 => self.measure_sized::<2>(2, measure, x, sum),
            size => self.measure_sized::<MOST_EFFECTS>(size, measure, x, sum),
        }
    }

    #[inline(always)]
    fn measure_sized<const N: usize>(
        &self,
        size: usize,
        measure: Measure,
        x: &[f64],
        sum: Option<Sum>,
    ) -> f64 {
        let covariance = Covariance::<N>::new(&x[self.covariance.clone()], size);

        // AL, which becomes the gradient in L, and M.
        let [mut bent, mut matrix] = [[[0.0; N]; N]; 2];
        for i in 0..size {
            for j in 0..size {
                for k in j..size {
                    bent[i][j] += self.products[i][k] * covariance.root[k][j];
                }
                for k in 0..i + 1 {
                    matrix[k][j] += covariance.root[i][k] * bent[i][j];
                }
            }
        }
        let weight = sum.as_ref().map_or(0.0, |sum| sum.weight);
        let value = if let Measure::Total = measure {
            let trace: f64 = (0..size).map(|i| matrix[i][i]).sum();
            bent[..size].as_flattened_mut().iter_mut().for_each(|entry| *entry *= weight / trace);
            0.5 * trace.ln()
        } else {
            (0..size).for_each(|i| matrix[i][i] += 1.0);
            let root = Cholesky::new(&mut matrix, size);
            for row in &mut bent[..size] {
                *row = root.solve_transposed(root.solve(*row)).map(|entry| weight * entry);
            }
            -root.inverse_determinant().ln()
        };
        if let Some(Sum { gradient, .. }) = sum {
            covariance.pull_back(&bent, &mut gradient[self.covariance.clone()]);
        }
        value
    }
}

/// The shears that turn sigma into the geometric mean of the residual sds.
///
/// Each term adds its volume in its share of the directions. An outer term's is measured against the terms nested in
/// it, so their volumes are taken from its ratio meanwhile.
fn shears(terms: &[Groups], sigma: usize) -> Vec<Shear> {
    let rows = terms[0].codes.len();
    let refines = |term: &Groups, outer: &Groups| {
        let is_alike = |row| term.columns.get(row, 0) == outer.columns.get(row, 0);
        term.size() == 1 && outer.size() == 1 && (0..rows).all(is_alike) && term.is_nested_in(outer)
    };
    let inner = |outer: usize| (outer + 1..terms.len()).find(|&term| refines(&terms[term], &terms[outer]));
    // The intercept takes one direction from each count.
    let directions = rows.max(terms.iter().map(|term| term.effects().len()).sum()) - 1;
    let (mut shears, mut undoing) = (Vec::new(), Vec::new());
    for (outer, groups) in terms.iter().enumerate().rev() {
        for term in std::iter::successors(inner(outer), |&term| inner(term)) {
            shears.push(Shear { coordinate: groups.covariance, term, weight: -1.0 });
            undoing.push(Shear { coordinate: groups.covariance, term, weight: 1.0 });
        }
        shears.push(Shear {
            coordinate: sigma,
            term: outer,
            weight: (groups.count - 1) as f64 / directions as f64,
        });
    }
    shears.into_iter().chain(undoing.into_iter().rev()).collect()
}

impl Ratios {
    pub fn new(terms: &[Groups], mode: &[f64]) -> Option<Self> {
        let sigma = terms.first()?.sigma;
        let shears = sigma.map_or(Vec::new(), |sigma| shears(terms, sigma));
        Some(Self { sigma, terms: terms.iter().map(|term| Term::new(term, mode)).collect(), shears })
    }

    fn correlated(&self) -> impl Iterator<Item = &Term> {
        self.terms.iter().filter(|term| term.size > 1)
    }

    /// Replaces the log scales with their coordinates.
    pub fn encode(&self, x: &mut [f64]) {
        if let Some(sigma) = self.sigma {
            self.terms.iter().flat_map(Term::log_sds).for_each(|index| x[index] -= x[sigma]);
        }
        for &Shear { coordinate, term, weight } in &self.shears {
            x[coordinate] += weight * self.terms[term].measure(Measure::Volume, x, None);
        }
        for term in self.correlated() {
            let (total, own) = (term.measure(Measure::Total, x, None), &mut x[term.log_sds()]);
            let largest = own[term.largest];
            own.iter_mut().for_each(|log_sd| *log_sd -= largest);
            own[term.largest] = total;
        }
    }

    /// The inverse of [`encode`](Self::encode).
    pub fn decode(&self, x: &mut [f64]) {
        for term in self.correlated() {
            let total = std::mem::take(&mut x[term.covariance.start + term.largest]);
            let shift = total - term.measure(Measure::Total, x, None);
            x[term.log_sds()].iter_mut().for_each(|log_sd| *log_sd += shift);
        }
        for &Shear { coordinate, term, weight } in self.shears.iter().rev() {
            x[coordinate] -= weight * self.terms[term].measure(Measure::Volume, x, None);
        }
        if let Some(sigma) = self.sigma {
            self.terms.iter().flat_map(Term::log_sds).for_each(|index| x[index] += x[sigma]);
        }
    }

    /// Turns a gradient in the log scales into one in their coordinates. The log scales in `x` are used up.
    pub fn pull_back(&self, x: &mut [f64], gradient: &mut [f64]) {
        if let Some(sigma) = self.sigma {
            for index in self.terms.iter().flat_map(Term::log_sds) {
                gradient[sigma] += gradient[index];
                x[index] -= x[sigma];
            }
        }
        for &Shear { coordinate, term, weight } in &self.shears {
            let sum = Sum { weight: -weight * gradient[coordinate], gradient };
            x[coordinate] += weight * self.terms[term].measure(Measure::Volume, x, Some(sum));
        }
        for term in self.correlated() {
            let by_total: f64 = gradient[term.log_sds()].iter().sum();
            term.measure(Measure::Total, x, Some(Sum { weight: -by_total, gradient }));
            gradient[term.covariance.start + term.largest] = by_total;
        }
    }
}
