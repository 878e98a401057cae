//! The chains behind each method, as hierarchies for the telescope.

pub(crate) mod inexact;
mod langevin;
mod metropolis;
mod uld;

use serde::{Deserialize, Serialize};
use ububu_core::{Reference, Result, require};
use ububu_coupling::Meetings;
use ububu_mlmc::{Block, Hierarchy, Job, Sum};

pub use inexact::Gradients;
pub use langevin::{Control, Langevin};
pub use metropolis::Metropolis;
pub use uld::Uld;

use crate::model::Model;
use crate::readout::{Histogram, Readout};

/// What every method's blocks give beside their differences.
pub(crate) type Extra = (Meetings, Histogram);

pub(crate) const NO_DECAY: &str = "the differences between step sizes do not shrink fast enough";

/// Heavy tails together with a meeting that takes longer than this are the mark of a funnel.
pub(crate) fn slow_meeting(meetings: &Meetings) -> u64 {
    meetings.quantile(0.5).saturating_mul(15).max(100)
}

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
    /// Whether to keep a histogram, which a pilot has no use for.
    pub has_quantiles: bool,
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

    /// These chains as a hierarchy.
    pub(crate) fn levels<'a>(&'a self, setting: Setting<'a>) -> Result<impl Hierarchy<Extra = Extra> + 'a> {
        let (chains, block_width): (Box<dyn Hierarchy<Extra = Extra>>, _) = match self {
            Self::Langevin(langevin) => (Box::new(langevin.levels(setting)?), langevin.block_width),
            Self::Metropolis(metropolis) => (Box::new(metropolis.levels(setting)?), metropolis.block_width),
            Self::Uld(uld) => (Box::new(uld.levels(setting)?), uld.block_width),
        };
        require((1..=4096).contains(&block_width), "block_width", "from 1 to 4096", block_width)?;
        Ok(Judged { chains, readout: setting.readout, samples: self.samples(), block_width })
    }
}

/// A hierarchy whose outputs are those of a [`Readout`], so that its errors are judged in posterior sds.
struct Judged<'a> {
    chains: Box<dyn Hierarchy<Extra = Extra> + 'a>,
    readout: &'a Readout,
    samples: u64,
    block_width: usize,
}

impl Hierarchy for Judged<'_> {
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
