//! The quadratic approximations of the likelihood from which the effects' coordinates are made.
//!
//! The coefficients and the terms of the [`Joint`] map are the *head*. The other terms, the *tail*, have many groups,
//! so their scales are well known. They are integrated out at the mode's scales for the head's sake, and each is
//! centred on its exact mean given the head at those scales.

use std::collections::HashMap;

use ndarray::{Array1, Array2, Axis, s};
use ububu_core::simd::add_scaled;
use ububu_core::{linalg, row, row_mut};

use super::covariance::Covariance;
use super::groups::{Groups, MOST_EFFECTS};
use super::groupwise::Groupwise;
use super::joint::{Coefficients, Joint};
use super::quadratic::{Entry, Quadratic, RIDGE};
use crate::regression::kernels::cholesky::Cholesky;
use crate::regression::kernels::gram::Gram;
use crate::regression::kernels::tiles::Tiles;

/// Conjugate gradients stop when each residual has fallen by this much, or after so many steps. What they leave
/// undone costs speed only.
const TOLERANCE: f64 = 1e-9;
const MOST_STEPS: usize = 500;
/// The steps that crossed terms take when their groups are well mixed, and whitening each on its own is enough.
const USUAL_STEPS: f64 = 30.0;

/// The log likelihood Σ pullᵢᵀηᵢ − ½ ηᵢᵀweightᵢηᵢ, in the rows' linear predictors η.
pub(crate) struct Expansion {
    /// By linear predictor, and then by row.
    pub pulls: Vec<Vec<f64>>,
    /// By two linear predictors, and then by row.
    pub weights: Vec<Vec<Vec<f64>>>,
}

/// How the tail's mean follows the head. Each matrix has a row for each effect of the tail, and a column for each
/// parameter of the head and then one for the pull.
struct Response {
    /// The likelihood's entries between the two.
    coupling: Array2<f64>,
    /// The tail's precision solved against them, and what that leaves of them.
    solution: Array2<f64>,
    residual: Array2<f64>,
    steps: usize,
}

impl Expansion {
    /// Sets the likelihood of the joint map, and the `quadratics` of the terms, at these parameters.
    ///
    /// Returns how many times slower than usual the chains are likely to be in the tail. That goes with its condition
    /// number, and so with the square of the steps that conjugate gradients take.
    pub fn approximate(
        &self,
        design: &Tiles,
        terms: &[Groups],
        quadratics: &mut Vec<Quadratic>,
        joint: Option<&mut Joint>,
        parameters: &[f64],
    ) -> f64 {
        let weights_of = |index: usize| &self.weights[terms[index].predictor];
        let quadratic = |index: usize, weights: &[Vec<f64>]| {
            Quadratic::new(design, &terms[..=index], weights, &self.pulls[terms[index].predictor])
        };
        quadratics.clear();
        quadratics.extend((0..terms.len()).map(|index| quadratic(index, weights_of(index))));
        let maps = Vec::from_iter(Groupwise::each(terms, quadratics));
        let (first, tail) = maps.split_at(joint.as_ref().map_or(0, |joint| joint.terms));
        let coefficients = 0..self.pulls.len() * design.columns;
        let head = Vec::from_iter(coefficients.chain(first.iter().flat_map(|map| map.term.effects())));
        let response = (terms.len() > 1 && !tail.is_empty()).then(|| Response::new(&head, tail, parameters));
        if let Some(joint) = joint {
            let mut entries = Vec::from_iter(first.iter().flat_map(|map| map.quadratic.entries(map.term)));
            let own_pulls =
                first.iter().flat_map(|map| map.term.effects().zip(map.quadratic.pull.iter().copied()));
            let mut pulls = Vec::from_iter(own_pulls);
            let mut add_block = |block: Array2<f64>| {
                for (i, own) in block.outer_iter().enumerate().take(block.ncols() - 1) {
                    entries.extend((0..=i).map(|j| Entry { row: head[i], column: head[j], weight: own[j] }));
                    pulls.push((head[i], own[block.ncols() - 1]));
                }
            };
            if joint.coefficients == Coefficients::Whitened {
                add_block(self.in_coefficients(design));
            }
            if let Some(Response { coupling, solution, residual, .. }) = &response {
                // The residual's part keeps the precision positive definite, however poor the solution is.
                add_block(
                    -linalg::product(&coupling.t(), solution) - linalg::product(&solution.t(), residual),
                );
            }
            joint.set_likelihood(entries.into_iter(), pulls.into_iter());
        }
        let Some(Response { solution, steps, .. }) = response else { return 1.0 };
        let start = tail[0].term.start;
        for index in first.len()..terms.len() - 1 {
            let (term, mut weights) = (&terms[index], weights_of(index).clone());
            for later in terms[index + 1..].iter().rev().filter(|later| later.predictor == term.predictor) {
                absorb(term, later, parameters, &mut weights[term.predictor]);
            }
            let mut own = quadratic(index, &weights);
            // Following a crossed term group by group would pin the mean of its effects, which the later terms free.
            for earlier in terms[..index].iter().filter(|earlier| !term.is_nested_in(earlier)) {
                own.ignore(earlier.effects());
            }
            let entries = own.entries(term).chain(prior_entries(term, parameters));
            let pulls = product(&Vec::from_iter(entries.filter_map(|entry| entry.from(start))), &solution);
            own.follow(&head, &pulls.slice(s![term.start - start..term.effects().end - start, ..]));
            quadratics[index] = own;
        }
        (steps as f64 / USUAL_STEPS).max(1.0).powi(2)
    }

    /// The lower triangle of the likelihood's precision in the coefficients, with their pull at its right.
    fn in_coefficients(&self, design: &Tiles) -> Array2<f64> {
        let (gram, side) = (Gram::new(design), self.pulls.len() * design.columns);
        let own = |predictor: usize| predictor * design.columns..(predictor + 1) * design.columns;
        let mut block = Array2::zeros((side, side + 1));
        for (a, pulls) in self.pulls.iter().enumerate() {
            (0..=a).for_each(|b| {
                block.slice_mut(s![own(a), own(b)]).assign(&gram.weighted(&self.weights[a][b]))
            });
            block.slice_mut(s![own(a), side]).assign(&design.transposed_times(pulls));
        }
        block
    }
}

impl Response {
    /// Solves by conjugate gradients, with each group's own block as the preconditioner.
    fn new(head: &[usize], tail: &[Groupwise], parameters: &[f64]) -> Self {
        let (start, end) = (tail[0].term.start, tail[tail.len() - 1].term.effects().end);
        let (mut precision, mut inverses) = (Vec::new(), Vec::new());
        let mut coupling = Array2::zeros((end - start, head.len() + 1));
        for map @ &Groupwise { term, quadratic } in tail {
            for entry in quadratic.entries(term).chain(prior_entries(term, parameters)) {
                match head.binary_search(&entry.column) {
                    Ok(column) => coupling[(entry.row - start, column)] += entry.weight,
                    Err(_) => precision.extend(entry.from(start)),
                }
            }
            for (effect, &pull) in term.effects().zip(&quadratic.pull) {
                coupling[(effect - start, head.len())] = pull;
            }
            inverses
                .extend(block_inverses(*map, parameters).into_iter().filter_map(|entry| entry.from(start)));
        }
        let dots = |a: &Array2<f64>, b: &Array2<f64>| (a * b).sum_axis(Axis(0));
        let (mut solution, mut residual) = (Array2::zeros(coupling.dim()), coupling.clone());
        let mut direction = product(&inverses, &residual);
        let mut sizes = dots(&residual, &direction);
        let goals = &sizes * TOLERANCE.powi(2);
        let mut steps = 0;
        while steps < MOST_STEPS {
            let is_open = Vec::from_iter(sizes.iter().zip(&goals).map(|(size, goal)| size > goal));
            if !is_open.contains(&true) {
                break;
            }
            let ratios = |above: &Array1<f64>, below: &Array1<f64>| {
                Array1::from_shape_fn(above.len(), |k| {
                    if is_open[k] && below[k] > 0.0 { above[k] / below[k] } else { 0.0 }
                })
            };
            let bent = product(&precision, &direction);
            let lengths = ratios(&sizes, &dots(&direction, &bent));
            solution += &(&direction * &lengths);
            residual -= &(bent * &lengths);
            let preconditioned = product(&inverses, &residual);
            let next = dots(&residual, &preconditioned);
            direction = preconditioned + direction * ratios(&next, &sizes);
            (sizes, steps) = (next, steps + 1);
        }

        Self { coupling, solution, residual, steps }
    }
}

/// The symmetric matrix with this lower triangle, times some columns.
fn product(entries: &[Entry], columns: &Array2<f64>) -> Array2<f64> {
    let (mut sums, width) = (Array2::zeros(columns.dim()), columns.ncols());
    let (from, to) = (ububu_core::flat(columns), ububu_core::flat_mut(&mut sums));
    for &Entry { row, column, weight } in entries {
        add_scaled(&mut to[row * width..][..width], weight, &from[column * width..]);
        if row != column {
            add_scaled(&mut to[column * width..][..width], weight, &from[row * width..]);
        }
    }
    sums
}

/// The prior precision of one group's effects, over λ.
fn prior_precision(term: &Groups, parameters: &[f64]) -> [[f64; MOST_EFFECTS]; MOST_EFFECTS] {
    let inverse = Covariance::<MOST_EFFECTS>::new(&parameters[term.covariance()], term.size()).inverse_root();
    let entry = |i: usize, j: usize| inverse.iter().map(|row| row[i] * row[j]).sum::<f64>();
    std::array::from_fn(|i| std::array::from_fn(|j| entry(i, j) / term.precision(parameters)))
}

/// The lower triangle of that precision for all the groups.
fn prior_entries(term: &Groups, parameters: &[f64]) -> impl Iterator<Item = Entry> {
    let precision = prior_precision(term, parameters);
    term.block_entries(move |_, i, j| precision[i][j])
}

/// The lower triangle of the inverse of each group's precision, given everything else.
fn block_inverses(Groupwise { term, quadratic }: Groupwise, parameters: &[f64]) -> Vec<Entry> {
    let (size, prior) = (term.size(), prior_precision(term, parameters));
    let mut inverses = Array2::zeros((term.count * size, size));
    for group in 0..term.count {
        let mut block = prior;
        for i in 0..size {
            (0..=i).for_each(|j| block[i][j] += quadratic.curvature[(i * size + j) * term.count + group]);
            block[i][i] *= 1.0 + RIDGE;
        }
        let root = Cholesky::new(&mut block, size);
        for i in 0..size {
            let column = root.solve_transposed(root.solve(std::array::from_fn(|k| f64::from(k == i))));
            row_mut(&mut inverses, group * size + i).copy_from_slice(&column[..size]);
        }
    }
    term.block_entries(|group, i, j| row(&inverses, group * size + i)[j]).collect()
}

/// Lowers the rows' weights by what the first effect of a `later` term could explain in place of `term`. That
/// is much where the later groups are nested in these, and little where they are crossed with them.
fn absorb(term: &Groups, later: &Groups, parameters: &[f64], weights: &mut [f64]) {
    let variance = later.precision(parameters) * (2.0 * parameters[later.covariance]).exp();
    let (mut information, mut cells) = (vec![0.0; later.count], HashMap::<_, (f64, f64)>::new());
    let cell = |row: usize| (term.codes[row], later.codes[row]);
    for (row, weight) in weights.iter().enumerate() {
        let (value, sums) = (later.columns.get(row, 0), cells.entry(cell(row)).or_default());
        information[later.codes[row] as usize] += weight * value * value;
        *sums = (sums.0 + weight, sums.1 + weight * value);
    }
    for (row, weight) in weights.iter_mut().enumerate().filter(|(_, weight)| **weight > 0.0) {
        let (total, along) = cells[&cell(row)];
        let explained =
            variance * along * along / total / (1.0 + variance * information[later.codes[row] as usize]);
        *weight *= (1.0 - explained).max(0.0);
    }
}
