//! The methods. Each is one folder, with its chains and its tuning.
//!
//! Tuning turns a [`WarmUp`] into a [`Plan`], or fails with a diagnosis. A plan's [`Sampler`] is a hierarchy for the
//! telescope.

mod allocation;
pub(crate) mod metropolis;
mod pilot;
mod suitability;
mod timing;
pub(crate) mod ububu;
mod uld;

use serde::{Deserialize, Serialize};
use ububu_core::{Reference, Result, require};
use ububu_coupling::{Meetings, Mixture};
use ububu_mlmc::{Block, Hierarchy, Job, Merge, Sum, Telescope};

pub use self::metropolis::Metropolis;
pub use self::ububu::{Control, Gradients, Langevin};
pub use self::uld::Uld;
use crate::estimands::{Estimands, Histogram};
use crate::model::Model;
use crate::select::Attempt;
use crate::warm_up::{Tuner, WarmUp};
use crate::{Method, Plan};

/// What every method's blocks give beside their differences.
pub(crate) type Extra = (Meetings, Observed);

#[derive(Clone, Debug, Default)]
pub(crate) struct Observed {
    pub histogram: Histogram,
    /// The evaluations at which the density or its gradient was not finite.
    pub non_finite: u64,
}

impl Merge for Observed {
    fn merge(&mut self, other: Self) {
        self.histogram.merge(other.histogram);
        self.non_finite += other.non_finite;
    }
}

impl Tuner<'_> {
    /// Tunes `method`, which is not `auto`, after some failed `attempts`.
    pub(crate) fn plan(&self, method: Method, warm_up: &WarmUp, attempts: &[Attempt]) -> Result<Plan> {
        self.scheduler.observer().phase(&format!("tuning {method}"));
        self.with_transport(&warm_up.transport, |tuner| match method {
            Method::Auto | Method::Ububu => ububu::plan(tuner, warm_up),
            Method::UbubuSvrg | Method::UbubuApprox => ububu::inexact::plan(tuner, warm_up, method),
            Method::Uld => uld::plan(tuner, warm_up),
            Method::CoupledIndependent | Method::CoupledHmc | Method::CoupledMala | Method::CoupledRwm => {
                metropolis::plan(tuner, warm_up, method, attempts)
            }
        })
    }

    /// Runs `counts[l]` replicas of each level l.
    fn pilot(&self, sampler: &Sampler, setting: Setting<'_>, counts: &[u64]) -> Result<Sum<Extra>> {
        Telescope::pilot(&sampler.levels(setting)?, counts, self.key("pilot"), self.scheduler)
    }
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
    pub mixture: &'a Mixture,
    pub estimands: &'a Estimands,
    /// Whether to keep a histogram, which a pilot has no use for.
    pub has_quantiles: bool,
}

impl Sampler {
    /// The number of states that a replica averages.
    pub fn samples(&self) -> u64 {
        match self {
            Self::Langevin(langevin) => langevin.samples,
            Self::Metropolis(metropolis) => metropolis.states(),
            Self::Uld(uld) => uld.schedule.samples,
        }
    }

    /// The number of them that the audit sees.
    pub(crate) fn audited_samples(&self) -> u64 {
        match self {
            Self::Langevin(langevin) if !langevin.has_exact_force() => 1,
            _ => self.samples(),
        }
    }

    /// These chains as a hierarchy.
    pub(crate) fn levels<'a>(&'a self, setting: Setting<'a>) -> Result<impl Hierarchy<Extra = Extra> + 'a> {
        let (chains, block_width): (Box<dyn Chains>, _) = match self {
            Self::Langevin(langevin) => (Box::new(langevin.levels(setting)?), langevin.block_width),
            Self::Metropolis(metropolis) => (Box::new(metropolis.levels(setting)?), metropolis.block_width),
            Self::Uld(uld) => (Box::new(uld.levels(setting)?), uld.block_width),
        };
        require((1..=4096).contains(&block_width), "block_width", "from 1 to 4096", block_width)?;
        Ok(Judged { chains, estimands: setting.estimands, samples: self.samples(), block_width })
    }
}

/// One method's levels.
pub(crate) trait Chains: Hierarchy<Extra = (Meetings, Histogram)> {}

impl<H: Hierarchy<Extra = (Meetings, Histogram)>> Chains for H {}

/// A hierarchy whose outputs are those of the [`Estimands`], so that its errors are judged in posterior sds.
struct Judged<'a> {
    chains: Box<dyn Chains + 'a>,
    estimands: &'a Estimands,
    samples: u64,
    block_width: usize,
}

impl Hierarchy for Judged<'_> {
    type Extra = Extra;

    fn outputs(&self) -> usize {
        self.chains.outputs()
    }

    fn run_block(&self, block: Block<'_>, job: &Job<'_>) -> Result<Extra> {
        let (meetings, histogram) = self.chains.run_block(block, job)?;
        Ok((meetings, Observed { histogram, non_finite: job.faults() }))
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
        self.estimands.paired_outputs()
    }

    fn squared_errors(&self, sum: &Sum<Extra>) -> Vec<f64> {
        self.estimands.squared_errors(sum, self.samples)
    }
}
