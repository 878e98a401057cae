//! One term of varying effects, and where it lies among the parameters.

use std::ops::Range;

use super::covariance::{lkj_normaliser, parameter_count};
use crate::regression::kernels::special::LOG_ROOT_TAU;
use crate::regression::kernels::tiles::Tiles;

/// The most correlated effects in one term.
pub(crate) const MOST_EFFECTS: usize = 8;

pub(crate) struct Groups {
    pub count: usize,
    /// Each row's group.
    pub codes: Vec<u32>,
    /// The column that multiplies each effect.
    pub columns: Tiles,
    /// Where the covariance's parameters start.
    pub covariance: usize,
    /// Where the effects start. They run over the groups fastest.
    pub start: usize,
    /// Where the log of sigma is, if the likelihood's curvature goes with 1/σ².
    pub sigma: Option<usize>,
    /// The linear predictor that it adds to.
    pub predictor: usize,
    /// The parameter of its correlations' LKJ prior.
    pub concentration: f64,
}

impl Groups {
    /// The number of effects in each group.
    pub fn size(&self) -> usize {
        self.columns.columns
    }

    pub fn effects(&self) -> Range<usize> {
        self.start..self.start + self.size() * self.count
    }

    pub fn covariance(&self) -> Range<usize> {
        self.covariance..self.covariance + parameter_count(self.size())
    }

    pub fn log_sds(&self) -> Range<usize> {
        self.covariance..self.covariance + self.size()
    }

    /// Where a row's effect `k` lies among the parameters.
    pub fn index(&self, row: usize, k: usize) -> usize {
        self.start + k * self.count + self.codes[row] as usize
    }

    /// Whether each of these groups lies in one group of `outer`.
    pub fn is_nested_in(&self, outer: &Self) -> bool {
        let mut parents = vec![None; self.count];
        self.codes
            .iter()
            .zip(&outer.codes)
            .all(|(&code, parent)| *parents[code as usize].get_or_insert(parent) == parent)
    }

    /// What this term adds to a row's linear predictor.
    pub fn effect_on(&self, row: usize, parameters: &[f64]) -> f64 {
        (0..self.size()).map(|k| self.columns.get(row, k) * parameters[self.index(row, k)]).sum()
    }

    /// λ, which is 1/σ² or else 1.
    pub fn precision(&self, parameters: &[f64]) -> f64 {
        self.sigma.map_or(1.0, |sigma| (-2.0 * parameters[sigma]).exp())
    }

    /// Adds a derivative in log λ to the gradient.
    pub fn pull_back_precision(&self, slope: f64, gradient: &mut [f64]) {
        if let Some(sigma) = self.sigma {
            gradient[sigma] -= 2.0 * slope;
        }
    }

    /// What the priors of the effects and their correlations lack of a density.
    pub fn log_normaliser(&self) -> f64 {
        lkj_normaliser(self.concentration, self.size()) - LOG_ROOT_TAU * self.effects().len() as f64
    }
}
