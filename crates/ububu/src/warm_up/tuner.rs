use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use ndarray::{Array2, ArrayRef2, Axis};
use ububu_core::{Purpose, Reference, Result, Stream, StreamKey, flat, flat_mut, row};
use ububu_dynamics::metropolis::States;
use ububu_mlmc::Scheduler;
use ububu_transport::Transport;

use super::Options;
use crate::goal::Goal;
use crate::model::Model;
use crate::{Method, Settings};

/// What every step of tuning needs. Every draw made with it is discarded, and every gradient is counted.
pub(crate) struct Tuner<'a> {
    pub model: &'a Model<'a>,
    pub scheduler: &'a Scheduler<'a>,
    pub settings: &'a Settings,
    pub options: &'a Options,
    pub goal: Cell<Goal>,
    /// The method that the user asked for.
    pub requested: Method,
    pub seed: u64,
    /// How many keys each step has taken.
    pub keys_used: RefCell<BTreeMap<&'static str, u32>>,
    /// The narrowest block that suits the reference.
    pub least_width: Cell<usize>,
}

impl Tuner<'_> {
    /// Gives `work` this tuner, on the model in the coordinates of a `transport`.
    pub fn with_transport<T>(&self, transport: &Transport, work: impl FnOnce(&Tuner<'_>) -> T) -> T {
        self.model.with_transport(transport, |model| {
            let (goal, least_width) = (self.goal.clone(), self.least_width.clone());
            let mapped = Tuner { model, goal, least_width, keys_used: self.keys_used.take().into(), ..*self };
            let result = work(&mapped);
            self.keys_used.swap(&mapped.keys_used);
            self.least_width.swap(&mapped.least_width);
            result
        })
    }

    /// A key that nothing else in the run uses. It depends on the step's name and on that step's earlier keys
    /// alone, so a new step leaves the others' draws as they were.
    pub fn key(&self, step: &'static str) -> StreamKey {
        let mut keys_used = self.keys_used.borrow_mut();
        let used = keys_used.entry(step).or_default();
        *used += 1;
        // FNV-1a.
        let stage = step
            .bytes()
            .fold(0x811c_9dc5, |hash: u32, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
        StreamKey { seed: self.seed, stage, shard: *used, purpose: Purpose::Tuning, ..StreamKey::default() }
    }

    pub fn stream(&self, step: &'static str) -> Stream {
        self.key(step).stream()
    }

    /// `count` whitened positions from N(0, `spread`² I).
    pub fn draw(&self, step: &'static str, count: usize, spread: f64) -> Array2<f64> {
        let mut positions = Array2::zeros((count, self.model.dim()));
        self.stream(step).fill_normal(flat_mut(&mut positions));
        positions * spread
    }

    /// U and ∇U at each whitened position, on all threads.
    pub fn evaluate(&self, reference: &Reference, positions: &ArrayRef2<f64>) -> Result<States> {
        self.evaluate_in(self.evaluation_width(positions.nrows()), reference, positions)
    }

    /// The same, in blocks of this `width`.
    pub fn evaluate_in(
        &self,
        width: usize,
        reference: &Reference,
        positions: &ArrayRef2<f64>,
    ) -> Result<States> {
        let model = self.model;
        let blocks = self.scheduler.map(positions.axis_chunks_iter(Axis(0), width), |block, job| {
            States::new(block.as_standard_layout().into_owned(), &mut model.potential(reference, job))
        })?;
        Ok(joined(&blocks))
    }

    /// U at these distances along each ray, which starts at its row of `origins`. Only the rays under way are held. U
    /// counts as infinite beyond the range of a transport's hub.
    pub fn energies_along(
        &self,
        reference: &Reference,
        origins: &ArrayRef2<f64>,
        rays: &ArrayRef2<f64>,
        distances: &[f64],
    ) -> Result<Vec<Vec<f64>>> {
        let model = self.model;
        self.scheduler.map(0..rays.nrows(), |ray, job| {
            let point = |(k, i)| origins[(ray, i)] + distances[k] * rays[(ray, i)];
            let points = Array2::from_shape_fn((distances.len(), rays.ncols()), point);
            let mut states = States::new(points, &mut model.potential(reference, job))?;
            if model.transport.is_some() {
                let points = reference.points_at(&states.position);
                for beyond in (0..points.nrows()).filter(|&k| model.beyond_range(row(&points, k)).is_some()) {
                    states.energy[beyond] = f64::INFINITY;
                }
            }
            Ok(states.energy)
        })
    }

    /// The precision that tuning should assume.
    pub fn precision(&self) -> f64 {
        match self.goal.get() {
            Goal::Precision(precision) => precision,
            Goal::Replicas(_) | Goal::Seconds(_) => self.options.usual_precision,
        }
    }

    /// The precision that a check should assume. A coarse run often ends finer than it was asked to.
    pub fn strict_precision(&self) -> f64 {
        self.precision().min(self.options.usual_precision)
    }
}

/// The chains of several blocks as one block.
pub(crate) fn joined(blocks: &[States]) -> States {
    let stack = |part: fn(&States) -> &Array2<f64>| {
        let dim = blocks.first().map_or(1, |block| block.position.ncols());
        let entries = Vec::from_iter(blocks.iter().map(|block| flat(part(block)))).concat();
        Array2::from_shape_vec((entries.len() / dim, dim), entries).expect("the blocks have one dimension")
    };
    States {
        position: stack(|block| &block.position),
        gradient: stack(|block| &block.gradient),
        energy: blocks.iter().flat_map(|block| &block.energy).copied().collect(),
    }
}

/// The largest of some numbers that are not negative.
pub(crate) fn largest(values: impl IntoIterator<Item = f64>) -> f64 {
    values.into_iter().fold(0.0, f64::max)
}

/// The smallest of some numbers, which is infinite if there are none.
pub(crate) fn smallest(values: impl IntoIterator<Item = f64>) -> f64 {
    values.into_iter().fold(f64::INFINITY, f64::min)
}

/// The rows, and then their negatives. One of each pair lies on either side of any plane through zero.
pub(crate) fn with_opposites(rows: &ArrayRef2<f64>) -> Array2<f64> {
    let count = rows.nrows();
    Array2::from_shape_fn((2 * count, rows.ncols()), |(k, i)| {
        if k < count { rows[(k, i)] } else { -rows[(k - count, i)] }
    })
}
