use std::sync::LazyLock;

use ndarray::ArrayRef2;
use statrs::distribution::{ContinuousCDF, Normal};
use ububu_core::flat;
use ububu_core::simd::{add_scaled, vectorized};
use ububu_mlmc::{Merge, Stage, Sum};

use super::Shape;
use crate::Plan;
use crate::methods::Extra;

/// The grid's nodes cover the whole line. They are 0.08 sds apart at the centre, and 0.19 at two sds.
pub(super) const NODES: usize = 96;
const HALF: f64 = (NODES - 1) as f64 / 2.0;
const KNEE: f64 = 4.0;

/// A model with more quantities keeps no histogram, and reports no quantiles.
const MAX_QUANTITIES: usize = 120_000;

/// Where a standardised value lies on the grid, from 0 to `NODES` − 1.
#[inline(always)]
pub(super) fn place_of(value: f64) -> f64 {
    HALF + HALF * value / (KNEE + value.abs())
}

pub(super) fn value_at(place: f64) -> f64 {
    let fraction = ((place - HALF) / HALF).clamp(-1.0, 1.0);
    KNEE * fraction / (1.0 - fraction.abs())
}

/// The mass that N(0, 1) puts on each node and those below it.
static GAUSSIAN_CDF: LazyLock<[f64; NODES]> = LazyLock::new(|| {
    let cdf = |node: usize, part: u32| {
        Normal::standard().cdf(value_at(node as f64 + (f64::from(part) + 0.5) / 16.0))
    };
    std::array::from_fn(|node| (0..16).map(|part| cdf(node, part)).sum::<f64>() / 16.0)
});

/// A signed histogram of each standardised quantity.
///
/// A value is shared between its two nearest nodes. That makes each node's mass a continuous function of the
/// value, whose differences between levels shrink as fast as those of a mean.
#[derive(Clone, Debug, Default)]
pub(crate) struct Histogram {
    pub masses: Vec<f64>,
    /// The weight of the N(0, 1) draws that were taken out.
    pub gaussian_weight: f64,
    /// The extreme values seen.
    pub lowest: Vec<f64>,
    pub highest: Vec<f64>,
}

impl Histogram {
    pub fn new(quantities: usize) -> Self {
        let kept = if quantities <= MAX_QUANTITIES { quantities } else { 0 };
        Self {
            // Unlike 0.0, this is really written. A fresh page that is read before it is written faults twice, and
            // interrupts every other core.
            masses: vec![-0.0; kept * NODES],
            gaussian_weight: 0.0,
            lowest: vec![f64::INFINITY; kept],
            highest: vec![f64::NEG_INFINITY; kept],
        }
    }

    /// The memory that one histogram takes.
    pub fn bytes(quantities: usize) -> usize {
        if quantities <= MAX_QUANTITIES { 8 * (NODES + 2) * quantities } else { 0 }
    }

    /// The telescoped histogram of a run, or of one of a job's `shards`. A level that expects few states in the
    /// whole job would add more noise than it takes away bias, and is left out.
    pub fn of(sum: &Sum<Extra>, plan: &Plan, shards: u32) -> Self {
        let (quantities, samples) = (plan.estimands.len(), plan.sampler.samples() as f64);
        let draws = sum.stages().iter().map(Stage::size).sum::<f64>() * samples * f64::from(shards);
        let depth = 1 + (1..).take_while(|&level| draws * plan.law.share(level) >= 300.0).count();
        let (mut all, total) = (Self::new(quantities), sum.total_weight());
        for stage in sum.stages() {
            for level in stage.levels.iter().take(depth) {
                all.absorb(stage.weight / total / level.expected(), &level.extra.1.histogram);
            }
        }
        all
    }

    pub fn is_kept(&self) -> bool {
        !self.masses.is_empty()
    }

    /// Counts states, which are rows with one value for each quantity.
    pub fn add(&mut self, values: &ArrayRef2<f64>, weights: impl Iterator<Item = f64> + Clone) {
        vectorized(
            #[inline(always)]
            || flat(values).chunks_exact(values.ncols()).for_each(|state| self.extend_range(state, state)),
        );
        self.spread(values, weights);
    }

    /// Takes out rows of values that are each N(0, 1), or always 0.
    pub fn subtract_gaussian(&mut self, values: &ArrayRef2<f64>, weight: f64) {
        self.gaussian_weight += weight * values.nrows() as f64;
        self.spread(values, std::iter::repeat(-weight));
    }

    fn spread(&mut self, values: &ArrayRef2<f64>, weights: impl Iterator<Item = f64> + Clone) {
        /// The states visit this many quantities in turn, whose masses stay in cache meanwhile.
        const TILE: usize = 32;
        let (tiles, mut places) = (self.masses.as_chunks_mut::<NODES>().0.chunks_mut(TILE), [0.0; TILE]);
        vectorized(
            #[inline(always)]
            || {
                for (index, tile) in tiles.enumerate() {
                    for (state, weight) in flat(values).chunks_exact(values.ncols()).zip(weights.clone()) {
                        let state = &state[index * TILE..];
                        places.iter_mut().zip(state).for_each(|(place, &value)| *place = place_of(value));
                        for (masses, &place) in tile.iter_mut().zip(&places) {
                            let node = (place as u8).min(NODES as u8 - 2);
                            let upper = weight * (place - f64::from(node));
                            masses[usize::from(node)] += weight - upper;
                            masses[usize::from(node) + 1] += upper;
                        }
                    }
                }
            },
        );
    }

    #[inline(always)]
    fn extend_range(&mut self, lowest: &[f64], highest: &[f64]) {
        self.lowest.iter_mut().zip(lowest).for_each(|(own, &new)| *own = if new < *own { new } else { *own });
        self.highest
            .iter_mut()
            .zip(highest)
            .for_each(|(own, &new)| *own = if new > *own { new } else { *own });
    }

    fn absorb(&mut self, factor: f64, other: &Self) {
        add_scaled(&mut self.masses, factor, &other.masses);
        self.gaussian_weight += factor * other.gaussian_weight;
        self.extend_range(&other.lowest, &other.highest);
    }

    /// One quantity's distribution. `control_is_zero` says that what was taken out of it was the constant 0.
    pub fn shape(&self, quantity: usize, control_is_zero: bool) -> Option<Shape> {
        let masses = self.masses.as_chunks::<NODES>().0.get(quantity)?;
        let mut below = 0.0;
        let cdf = (0..NODES).map(|node| {
            below += masses[node];
            let control =
                if control_is_zero { (node as f64 + 1.0 - HALF).clamp(0.0, 1.0) } else { GAUSSIAN_CDF[node] };
            (below + self.gaussian_weight * control) as f32
        });
        Some(Shape { cdf: cdf.collect(), lowest: self.lowest[quantity], highest: self.highest[quantity] })
    }
}

impl Merge for Histogram {
    fn merge(&mut self, other: Self) {
        if self.is_kept() { self.absorb(1.0, &other) } else { *self = other }
    }
}
