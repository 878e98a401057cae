//! The log likelihood as a quadratic in one term's varying effects.

use std::collections::HashMap;

use ububu_core::simd::{add_scaled, dot};

use super::groups::Groups;
use super::tiles::{ROWS, Tiles};

/// cᵀu − ½uᵀAu, with c = pull − by_coefficient·θ − by_effect·(earlier effects).
///
/// Every array runs over the groups fastest, then over the term's effects.
#[derive(Default)]
pub(super) struct Quadratic {
    /// A, which has a block for each group.
    pub curvature: Vec<f64>,
    pub pull: Vec<f64>,
    pub by_coefficient: Vec<f64>,
    /// The index of an effect here, of an earlier parameter, and their weight.
    by_effect: Vec<(u32, u32, f64)>,
}

/// A likelihood near some linear predictors: its slope and minus its second derivative in each row.
pub(super) struct Expansion {
    pub predictors: Vec<f64>,
    pub scores: Vec<f64>,
    pub weights: Vec<f64>,
}

impl Quadratic {
    /// The last of `terms` under Σ pullᵢηᵢ − ½ weightᵢηᵢ², where η leaves out any later terms.
    pub fn new(design: &Tiles, terms: &[Groups], weights: &[f64], pulls: &[f64]) -> Self {
        let Some((term, earlier)) = terms.split_last() else { return Self::default() };
        let (size, length) = (term.size(), term.effects().len());
        let mut quadratic = Self {
            curvature: vec![0.0; size * length],
            pull: vec![0.0; length],
            by_coefficient: vec![0.0; design.columns * length],
            by_effect: Vec::new(),
        };
        for (row, k) in (0..design.rows).flat_map(|row| (0..size).map(move |k| (row, k))) {
            let effect = term.index(row, k) - term.start;
            let weight = weights[row] * term.columns.get(row, k);
            quadratic.pull[effect] += pulls[row] * term.columns.get(row, k);
            for other in 0..size {
                quadratic.curvature[other * length + effect] += weight * term.columns.get(row, other);
            }
            for (column, strip) in design.tile(row / ROWS).iter().enumerate() {
                quadratic.by_coefficient[column * length + effect] += weight * strip[row % ROWS];
            }
            for (before, other) in earlier.iter().flat_map(|term| (0..term.size()).map(move |k| (term, k))) {
                let weight = weight * before.columns.get(row, other);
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

    /// Writes c.
    #[inline(always)]
    pub fn pull_at(&self, parameters: &[f64], pull: &mut [f64]) {
        pull.copy_from_slice(&self.pull);
        for (weights, coefficient) in self.by_coefficient.chunks_exact(pull.len()).zip(parameters) {
            add_scaled(pull, -coefficient, weights);
        }
        for &(effect, parameter, weight) in &self.by_effect {
            pull[effect as usize] -= weight * parameters[parameter as usize];
        }
    }

    /// Carries a gradient in c back to the earlier parameters.
    #[inline(always)]
    pub fn pull_back(&self, by_pull: &[f64], gradient: &mut [f64]) {
        for (weights, entry) in self.by_coefficient.chunks_exact(by_pull.len()).zip(&mut *gradient) {
            *entry -= dot(weights, by_pull);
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

impl Expansion {
    /// Sets each term's quadratic, with the later terms roughly integrated out at these parameters.
    pub fn approximate(&self, design: &Tiles, terms: &mut [Groups], parameters: &[f64]) {
        let mut predictors = self.predictors.clone();
        for index in (0..terms.len()).rev() {
            let mut weights = self.weights.clone();
            for later in terms[index + 1..].iter().rev() {
                absorb(&terms[index], later, parameters, &mut weights);
            }
            let pulls: Vec<f64> =
                (0..design.rows).map(|row| self.scores[row] + weights[row] * predictors[row]).collect();
            terms[index].quadratic = Quadratic::new(design, &terms[..=index], &weights, &pulls);
            for (row, predictor) in predictors.iter_mut().enumerate() {
                *predictor -= terms[index].effect_on(row, parameters);
            }
        }
    }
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
