//! Tuning and its checks. Every draw made here is discarded, and every gradient is counted.
//!
//! A [`Survey`] fits the reference Gaussian and looks for what could defeat a method. Each method then makes
//! its plan from the survey, or refuses with [`Error::Unreliable`](ububu_core::Error::Unreliable).

mod descent;
mod ensemble;
mod inexact;
mod langevin;
mod laplace;
mod large;
mod low_rank;
mod metropolis;
mod modes;
mod pilot;
mod probe;
mod refit;
mod smoothness;
mod suitability;
mod survey;
mod tails;
mod timing;
mod uld;
mod width;

use std::cell::Cell;

use ndarray::{Array2, ArrayRef2, Axis};
use rand::RngExt;
use ububu_core::{Purpose, Reference, Result, Stream, StreamKey, flat_mut};
use ububu_dynamics::metropolis::States;
use ububu_mlmc::{Scheduler, Sum, Telescope};

pub(crate) use survey::Survey;

use crate::goal::Goal;
use crate::model::Model;
use crate::sampler::{Extra, Setting};
use crate::{Method, Plan, Sampler, Settings};

/// Wide starts lie this many reference sds out.
const WIDE: f64 = 3.0;

/// The fewest replicas in a stage for which the intervals hold.
const LEAST_REPLICAS: f64 = 128.0;

/// What every step of tuning needs.
pub(crate) struct Tuner<'a> {
    pub model: &'a Model<'a>,
    pub scheduler: &'a Scheduler<'a>,
    seed: u64,
    settings: &'a Settings,
    goal: Cell<Goal>,
    /// The method that the user asked for.
    requested: Method,
    keys_used: Cell<u32>,
    has_run: Cell<bool>,
    /// Whether an earlier attempt found a boundary that the survey missed.
    pub has_met_boundary: Cell<bool>,
    /// The narrowest block that suits the reference.
    least_width: Cell<usize>,
}

impl<'a> Tuner<'a> {
    pub fn new(
        model: &'a Model<'a>,
        scheduler: &'a Scheduler<'a>,
        settings: &'a Settings,
        goal: Goal,
        requested: Method,
        seed: u64,
    ) -> Self {
        Self {
            model,
            scheduler,
            seed,
            settings,
            goal: Cell::new(goal),
            requested,
            keys_used: Cell::new(0),
            has_run: Cell::new(false),
            has_met_boundary: Cell::new(false),
            least_width: Cell::new(1),
        }
    }

    /// Tunes `method`, which is not `auto`.
    pub fn plan(&self, method: Method, survey: &Survey) -> Result<Plan> {
        self.scheduler.observer().phase(&format!("tuning {method}"));
        match method {
            Method::Auto | Method::Ububu => langevin::plan(self, survey),
            Method::UbubuSvrg | Method::UbubuApprox => inexact::plan(self, survey, method),
            Method::Uld => uld::plan(self, survey),
            Method::CoupledHmc | Method::CoupledMala | Method::CoupledRwm => {
                metropolis::plan(self, survey, method)
            }
        }
    }

    /// The seed of a main run. One that follows a failed run must not reuse the noise that made it fail.
    pub fn main_seed(&self) -> u64 {
        if self.has_run.replace(true) { self.stream().generator().random() } else { self.seed }
    }

    /// A key that nothing else in the run uses.
    fn key(&self) -> StreamKey {
        let stage = self.keys_used.replace(self.keys_used.get() + 1);
        StreamKey { seed: self.seed, stage, purpose: Purpose::Tuning, ..StreamKey::default() }
    }

    /// Runs `counts[l]` replicas of each level l.
    fn pilot(&self, sampler: &Sampler, setting: Setting<'_>, counts: &[u64]) -> Result<Sum<Extra>> {
        Telescope::pilot(&sampler.levels(setting)?, counts, self.key(), self.scheduler)
    }

    fn stream(&self) -> Stream {
        self.key().stream()
    }

    /// `count` whitened positions from N(0, `spread`² I).
    fn draw(&self, count: usize, spread: f64) -> Array2<f64> {
        let mut positions = Array2::zeros((count, self.model.dim()));
        self.stream().fill_normal(flat_mut(&mut positions));
        positions * spread
    }

    /// U and ∇U at each whitened position, on all threads.
    fn evaluate(&self, reference: &Reference, positions: &ArrayRef2<f64>) -> Result<States> {
        let model = self.model;
        let width = self.evaluation_width(positions.nrows());
        let blocks = self.scheduler.map(positions.axis_chunks_iter(Axis(0), width), |block, job| {
            States::new(block.to_owned(), &mut model.potential(reference, job))
        })?;
        Ok(joined(&blocks))
    }

    /// The size of the first stage of such a run.
    fn first_stage(&self, forecast: f64) -> f64 {
        match self.goal.get() {
            Goal::Precision(_) | Goal::Seconds(_) => forecast / 2.0,
            Goal::Replicas(replicas) => replicas as f64,
        }
    }

    /// p₁, given the best value for a long run. Level 1 needs a fixed count, from which the deeper levels'
    /// variance is forecast.
    fn first_share(&self, best: f64) -> f64 {
        let least = if let Goal::Replicas(replicas) = self.goal.get() { 8.01 / replicas as f64 } else { 0.0 };
        self.settings.first_share.unwrap_or(best.max(least))
    }

    /// The precision that tuning should assume.
    fn precision(&self) -> f64 {
        match self.goal.get() {
            Goal::Precision(precision) => precision,
            Goal::Replicas(_) | Goal::Seconds(_) => 0.01,
        }
    }

    /// The states that level 0 must average for the outer quantiles to have errors of about three times the
    /// precision, if the controls leave this share of a quantity's variance. Quantiles are a by-product, so
    /// they ask for no more beyond the default precision.
    fn draws_for_quantiles(&self, residual: f64) -> f64 {
        (10.0 * residual).min(1.5 * residual.sqrt()).min(1.2) / self.precision().max(0.01).powi(2)
    }
}

/// The least size of a stage, for a run that is forecast to need `needed` replicas for its precision, and
/// needs `in_any_case`.
fn least_replicas(needed: f64, in_any_case: f64) -> u64 {
    // A run that may need more takes two stages or more, which together reach that number.
    let least = if 3.0 * needed < in_any_case { in_any_case.max(LEAST_REPLICAS) } else { LEAST_REPLICAS };
    (least as u64).next_multiple_of(16)
}

/// The chains of several blocks as one block.
fn joined(blocks: &[States]) -> States {
    let stack = |part: fn(&States) -> &Array2<f64>| {
        let dim = blocks.first().map_or(1, |block| block.position.ncols());
        let entries: Vec<_> =
            blocks.iter().flat_map(|block| ububu_core::flat(part(block))).copied().collect();
        Array2::from_shape_vec((entries.len() / dim, dim), entries).expect("the blocks have one dimension")
    };
    States {
        position: stack(|block| &block.position),
        gradient: stack(|block| &block.gradient),
        energy: blocks.iter().flat_map(|block| &block.energy).copied().collect(),
    }
}

/// One point as a block.
fn single(point: &[f64]) -> Array2<f64> {
    ndarray::aview1(point).insert_axis(Axis(0)).to_owned()
}

/// The largest of some numbers that are not negative.
fn largest(values: impl IntoIterator<Item = f64>) -> f64 {
    values.into_iter().fold(0.0, f64::max)
}
