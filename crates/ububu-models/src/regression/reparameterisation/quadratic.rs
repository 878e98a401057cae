//! The log likelihood as a quadratic in one term's varying effects.

use std::ops::Range;

use ndarray::{ArrayRef2, s};
use ububu_core::simd::{add_scaled, dot};

use super::groups::Groups;
use crate::regression::kernels::tiles::{ROWS, Tiles};

/// The share by which a diagonal grows before it is factored, which covers the rounding in sums over many rows.
pub(crate) const RIDGE: f64 = 1e-12;

/// cᵀu − ½uᵀAu, with c = pull − by_shared·(shared parameters) − by_effect·(earlier effects).
///
/// Every array runs over the groups fastest, then over the term's effects.
#[derive(Default)]
pub(crate) struct Quadratic {
    /// A, which has a block for each group.
    pub curvature: Vec<f64>,
    pub pull: Vec<f64>,
    /// The parameters that reach every group, such as the coefficients.
    shared: Vec<usize>,
    by_shared: Vec<f64>,
    /// The index of an effect here, of an earlier parameter, and their weight.
    by_effect: Vec<(u32, u32, f64)>,
}

/// An entry of a symmetric matrix over the parameters, on or below its diagonal.
#[derive(Clone, Copy)]
pub(crate) struct Entry {
    pub row: usize,
    pub column: usize,
    pub weight: f64,
}

impl Entry {
    /// Its place in the block of the parameters from `start` on, if it has one.
    pub fn from(self, start: usize) -> Option<Self> {
        Some(Self { column: self.column.checked_sub(start)?, row: self.row - start, ..self })
    }
}

impl Groups {
    /// The lower triangle of a matrix that links only effects i and j of one group, by `weight(group, i, j)`.
    pub fn block_entries(&self, weight: impl Fn(usize, usize, usize) -> f64) -> impl Iterator<Item = Entry> {
        let pairs = (0..self.size()).flat_map(|i| (0..=i).map(move |j| (i, j)));
        pairs.flat_map(|(i, j)| (0..self.count).map(move |group| (group, i, j))).map(move |(group, i, j)| {
            Entry {
                row: self.start + i * self.count + group,
                column: self.start + j * self.count + group,
                weight: weight(group, i, j),
            }
        })
    }
}

impl Quadratic {
    /// The last of `terms` under Σ pullᵢηᵢ − ½ weightᵢηᵢ², where η leaves out any later terms. There are `weights`
    /// between the term's linear predictor and each one.
    pub fn new(design: &Tiles, terms: &[Groups], weights: &[Vec<f64>], pulls: &[f64]) -> Self {
        let Some((term, earlier)) = terms.split_last() else { return Self::default() };
        let (size, length) = (term.size(), term.effects().len());
        let mut quadratic = Self {
            curvature: vec![0.0; size * length],
            pull: vec![0.0; length],
            shared: (0..weights.len() * design.columns).collect(),
            by_shared: vec![0.0; weights.len() * design.columns * length],
            by_effect: Vec::new(),
        };
        for (row, k) in (0..design.rows).flat_map(|row| (0..size).map(move |k| (row, k))) {
            let effect = term.index(row, k) - term.start;
            let weight = |predictor: usize| weights[predictor][row] * term.columns.get(row, k);
            quadratic.pull[effect] += pulls[row] * term.columns.get(row, k);
            for other in 0..size {
                quadratic.curvature[other * length + effect] +=
                    weight(term.predictor) * term.columns.get(row, other);
            }
            for (predictor, weight) in (0..weights.len()).map(weight).enumerate() {
                for (column, strip) in (predictor * design.columns..).zip(design.tile(row / ROWS)) {
                    quadratic.by_shared[column * length + effect] += weight * strip[row % ROWS];
                }
            }
            for (before, other) in earlier.iter().flat_map(|term| (0..term.size()).map(move |k| (term, k))) {
                let weight = weight(before.predictor) * before.columns.get(row, other);
                quadratic.by_effect.push((effect as u32, before.index(row, other) as u32, weight));
            }
        }
        // Along diagonals, neighbouring entries touch different effects, so their sums do not wait on each other.
        quadratic.by_effect.sort_by_key(|&(effect, parameter, _)| (effect.wrapping_sub(parameter), effect));
        quadratic.by_effect.dedup_by(|next, kept| {
            let same = (next.0, next.1) == (kept.0, kept.1);
            kept.2 += if same { next.2 } else { 0.0 };
            same
        });
        quadratic
    }

    /// Minus the Hessian, in this term's rows and on or below the diagonal.
    pub fn entries(&self, term: &Groups) -> impl Iterator<Item = Entry> {
        let own =
            term.block_entries(|group, i, j| self.curvature[(i * term.size() + j) * term.count + group]);
        let shared = self.shared.iter().zip(self.by_shared.chunks_exact(self.pull.len()));
        let shared = shared.flat_map(|(&column, weights)| {
            term.effects().zip(weights).map(move |(row, &weight)| Entry { row, column, weight })
        });
        let earlier = self.by_effect.iter().map(|&(effect, parameter, weight)| Entry {
            row: term.start + effect as usize,
            column: parameter as usize,
            weight,
        });
        own.chain(shared).chain(earlier)
    }

    /// Drops the weights of some earlier effects.
    pub fn ignore(&mut self, effects: Range<usize>) {
        self.by_effect.retain(|&(_, parameter, _)| !effects.contains(&(parameter as usize)));
    }

    /// Makes the first of the `columns` the weights of these ascending `shared` parameters, and the last the pull.
    pub fn follow(&mut self, shared: &[usize], columns: &ArrayRef2<f64>) {
        self.by_effect.retain(|&(_, parameter, _)| shared.binary_search(&(parameter as usize)).is_err());
        self.shared = shared.to_vec();
        self.by_shared = columns.slice(s![.., ..shared.len()]).t().iter().copied().collect();
        self.pull = columns.column(shared.len()).to_vec();
    }

    /// Writes c.
    #[inline(always)]
    pub fn pull_at(&self, parameters: &[f64], pull: &mut [f64]) {
        pull.copy_from_slice(&self.pull);
        for (weights, &parameter) in self.by_shared.chunks_exact(pull.len()).zip(&self.shared) {
            add_scaled(pull, -parameters[parameter], weights);
        }
        for &(effect, parameter, weight) in &self.by_effect {
            pull[effect as usize] -= weight * parameters[parameter as usize];
        }
    }

    /// Carries a gradient in c back to the earlier parameters.
    #[inline(always)]
    pub fn pull_back(&self, by_pull: &[f64], gradient: &mut [f64]) {
        for (weights, &parameter) in self.by_shared.chunks_exact(by_pull.len()).zip(&self.shared) {
            gradient[parameter] -= dot(weights, by_pull);
        }
        for &(effect, parameter, weight) in &self.by_effect {
            gradient[parameter as usize] -= weight * by_pull[effect as usize];
        }
    }

    /// uᵀ diag(A) u, which bounds the products that the quadratic sums. `spare` has room for the effects.
    #[inline(always)]
    pub fn size(&self, term: &Groups, parameters: &[f64], spare: &mut [f64]) -> f64 {
        let mut sum = 0.0;
        for (k, effects) in parameters[term.effects()].chunks_exact(term.count).enumerate() {
            let diagonal = &self.curvature[k * (term.size() + 1) * term.count..];
            for ((weighted, effect), curvature) in spare.iter_mut().zip(effects).zip(diagonal) {
                *weighted = curvature * effect;
            }
            sum += dot(&spare[..term.count], effects);
        }
        sum
    }

    /// Returns `factor` times the quadratic and adds its gradient. `spare` has room for the effects.
    #[inline(always)]
    pub fn evaluate(
        &self,
        term: &Groups,
        factor: f64,
        parameters: &[f64],
        gradient: &mut [f64],
        spare: &mut [f64],
    ) -> f64 {
        let effects = &parameters[term.effects()];
        let slopes = &mut spare[..effects.len()];
        self.pull_at(parameters, slopes);
        let linear = dot(slopes, effects);
        for (block, curvatures) in self.curvature.chunks_exact(term.count).enumerate() {
            let (from, to) = (block / term.size() * term.count, block % term.size() * term.count);
            for ((slope, curvature), effect) in slopes[to..].iter_mut().zip(curvatures).zip(&effects[from..])
            {
                *slope -= curvature * effect;
            }
        }
        let value = 0.5 * factor * (linear + dot(slopes, effects));
        add_scaled(&mut gradient[term.effects()], factor, slopes);
        slopes.iter_mut().zip(effects).for_each(|(by_pull, effect)| *by_pull = factor * effect);
        self.pull_back(slopes, gradient);
        value
    }
}
