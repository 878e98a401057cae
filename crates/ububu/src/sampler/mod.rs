//! The chains behind each method, as hierarchies for the telescope.

pub(crate) mod inexact;
mod langevin;
mod metropolis;
mod uld;

use serde::{Deserialize, Serialize};
use ububu_core::{Reference, Result, StreamKey, require};
use ububu_coupling::Meetings;
use ububu_mlmc::{Block, Budget, Hierarchy, Job, LevelLaw, Scheduler, Sum, Telescope};

pub use inexact::Gradients;
pub use langevin::{Control, Langevin};
pub use metropolis::Metropolis;
pub use uld::Uld;

use crate::model::Model;
use crate::readout::{Histogram, Readout};

/// What every method's blocks give beside their differences.
pub(crate) type Extra = (Meetings, Histogram);

pub(crate) const NO_DECAY: &str = "the differences between step sizes do not shrink fast enough";

/// The chains that make one replica.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Sampler {
    /// Unadjusted kinetic Langevin chains at two step sizes.
    Langevin(Langevin),
    /// Two Metropolis-adjusted chains that meet.
    Metropolis(Metropolis),
    /// Euler chains that meet, at two step sizes.
    Uld(Uld),
}

/// What the chains run on, and what is read from them.
#[derive(Clone, Copy)]
pub(crate) struct Setting<'a> {
    pub model: &'a Model<'a>,
    pub reference: &'a Reference,
    pub readout: &'a Readout,
}

/// Which replicas to run.
#[derive(Clone, Copy)]
pub(crate) enum Task<'a> {
    Main { law: LevelLaw, budget: Budget, seed: u64 },
    Pilot { counts: &'a [u64], key: StreamKey },
}

impl Sampler {
    /// The number of states that a replica averages.
    pub fn samples(&self) -> u64 {
        match self {
            Self::Langevin(langevin) => langevin.samples,
            Self::Metropolis(metropolis) => metropolis.schedule.samples,
            Self::Uld(uld) => uld.schedule.samples,
        }
    }

    pub(crate) fn run(
        &self,
        setting: Setting<'_>,
        task: Task<'_>,
        scheduler: &Scheduler<'_>,
    ) -> Result<Sum<Extra>> {
        match self {
            Self::Langevin(langevin) => langevin.run(setting, task, scheduler),
            Self::Metropolis(metropolis) => metropolis.run(setting, task, scheduler),
            Self::Uld(uld) => uld.run(setting, task, scheduler),
        }
    }
}

/// A hierarchy whose outputs are those of a [`Readout`], so that its errors are judged in posterior sds.
struct Judged<'a, H> {
    chains: H,
    readout: &'a Readout,
    samples: u64,
    block_width: usize,
}

impl<H: Hierarchy<Extra = Extra>> Judged<'_, H> {
    fn run(&self, task: Task<'_>, scheduler: &Scheduler<'_>) -> Result<Sum<Extra>> {
        require((1..=4096).contains(&self.block_width), "block_width", "from 1 to 4096", self.block_width)?;
        match task {
            Task::Main { law, budget, seed } => Telescope::new(law, seed).run(self, budget, scheduler),
            Task::Pilot { counts, key } => Telescope::pilot(self, counts, key, scheduler),
        }
    }
}

impl<H: Hierarchy<Extra = Extra>> Hierarchy for Judged<'_, H> {
    type Extra = Extra;

    fn outputs(&self) -> usize {
        self.chains.outputs()
    }

    fn run_block(&self, block: Block<'_>, job: &Job<'_>) -> Result<Extra> {
        self.chains.run_block(block, job)
    }

    /// Finer levels get narrower blocks, so that blocks take about equally long. Below 8 chains a matrix
    /// product loses its speed.
    fn block_width(&self, level: u32) -> usize {
        (self.block_width >> level.min(16)).max(self.block_width.min(8))
    }

    fn cost(&self, level: u32) -> f64 {
        self.chains.cost(level)
    }

    fn paired_outputs(&self) -> Vec<(usize, usize)> {
        self.readout.paired_outputs()
    }

    fn squared_errors(&self, sum: &Sum<Extra>) -> Vec<f64> {
        self.readout.squared_errors(sum, self.samples)
    }
}
