use ububu_core::ndarray::ArrayViewMut2;
use ububu_core::{Result, Stream};

use crate::{Job, Sum};

/// A by-product of blocks, such as a histogram, that adds up over a level.
pub trait Merge: Default + Send {
    /// Adds `other` into `self`.
    fn merge(&mut self, other: Self);
}

impl Merge for () {
    fn merge(&mut self, (): Self) {}
}

impl<A: Merge, B: Merge> Merge for (A, B) {
    fn merge(&mut self, other: Self) {
        self.0.merge(other.0);
        self.1.merge(other.1);
    }
}

/// Some independent replicas of one level, to be filled in.
pub struct Block<'a> {
    /// The level, l.
    pub level: u32,
    /// The block's own randomness. Its replicas must not share any draw.
    pub stream: &'a mut Stream,
    /// Zeros, to become D_l: one row for each replica and one column for each output.
    pub differences: ArrayViewMut2<'a, f64>,
}

/// Vector-valued differences D₀, D₁, … whose means add up to the values wanted.
pub trait Hierarchy: Sync {
    /// What a block gives beside its differences. Use `()` for nothing.
    type Extra: Merge;

    /// The length of a difference.
    fn outputs(&self) -> usize;

    /// Draws every replica of the block. A replica that cannot be finished must be an error: leaving it
    /// out would bias the sum.
    fn run_block(&self, block: Block<'_>, job: &Job<'_>) -> Result<Self::Extra>;

    /// The most replicas in a block.
    fn block_width(&self, _level: u32) -> usize {
        64
    }

    /// The expected cost of one replica, in any unit. It serves the progress report.
    fn cost(&self, level: u32) -> f64 {
        f64::from(level).exp2()
    }

    /// The pairs of outputs whose covariance [`Sum::covariance`] should give.
    fn paired_outputs(&self) -> Vec<(usize, usize)> {
        Vec::new()
    }

    /// The squared errors that a requested precision bounds. By default, the variance of each output.
    fn squared_errors(&self, sum: &Sum<Self::Extra>) -> Vec<f64> {
        (0..self.outputs()).map(|output| sum.estimate(output).variance).collect()
    }
}
