use ndarray::{Array2, ArrayRef2, s};
use serde::{Deserialize, Serialize};
use ububu_core::{Result, Stream, flat_mut, require, require_positive, row_mut};
use ububu_coupling::{CoupledKernel, MeetingEstimator, MetropolisPairs, Pace, Pairs, Schedule, Term};
use ububu_dynamics::metropolis::{Move, States};
use ububu_mlmc::{Job, Scheduler, Sum};

use super::{Extra, Judged, Setting, Task};
use crate::model::Metered;
use crate::readout::{Controls, Histogram, Reader};

/// Pairs of Metropolis-adjusted chains that meet.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Metropolis {
    /// The moves of one iteration, in order.
    pub moves: Vec<Move>,
    /// Which iterations are averaged.
    pub schedule: Schedule,
    /// Chains start from the reference Gaussian, widened by this factor.
    pub start_spread: f64,
    /// A start is drawn in towards the reference's mean until its energy, −log density, is below this.
    pub start_ceiling: f64,
    /// The most pairs in a block.
    pub block_width: usize,
}

impl Metropolis {
    pub(super) fn run(
        &self,
        setting: Setting<'_>,
        task: Task<'_>,
        scheduler: &Scheduler<'_>,
    ) -> Result<Sum<Extra>> {
        require(!self.moves.is_empty(), "the number of moves", "at least 1", 0)?;
        self.moves.iter().try_for_each(|kind| require_positive("step_size", kind.step_size))?;
        require_positive("start_spread", self.start_spread)?;
        let chains = MeetingEstimator::new(Kernel { metropolis: self, setting }, self.schedule)?;
        let samples = self.schedule.samples;
        Judged { chains, readout: setting.readout, samples, block_width: self.block_width }
            .run(task, scheduler)
    }
}

struct Kernel<'a> {
    metropolis: &'a Metropolis,
    setting: Setting<'a>,
}

struct Running<'a> {
    moves: &'a [Move],
    pairs: MetropolisPairs,
    potential: Metered<'a>,
    reader: Reader<'a>,
    /// The positions of the chains being read.
    gathered: Array2<f64>,
}

impl<'k> CoupledKernel for Kernel<'k> {
    type Extra = Histogram;

    fn outputs(&self) -> usize {
        self.setting.readout.outputs()
    }

    fn start<'a>(
        &'a self,
        width: usize,
        stream: &mut Stream,
        job: &'a Job<'a>,
    ) -> Result<impl Pairs<Extra = Histogram> + use<'a, 'k>> {
        let mut potential = self.setting.model.potential(self.setting.reference, job);
        let mut starts = Array2::zeros((2 * width, self.setting.model.dim()));
        stream.fill_normal(flat_mut(&mut starts));
        let states = States::drawn_in(
            &starts * self.metropolis.start_spread,
            self.metropolis.start_ceiling,
            &mut potential,
        )?;
        Ok(Running {
            moves: &self.metropolis.moves,
            pairs: MetropolisPairs::new(states),
            potential,
            reader: Reader::new(self.setting, 2 * width),
            gathered: starts,
        })
    }
}

impl Pairs for Running<'_> {
    type Extra = Histogram;

    fn advance(&mut self, paces: &[Pace], stream: &mut Stream) -> Result<()> {
        self.moves.iter().try_for_each(|kind| self.pairs.step(kind, paces, stream, &mut self.potential))
    }

    fn have_met(&self, pair: usize) -> bool {
        self.pairs.have_met(pair)
    }

    fn observe(&mut self, terms: &[Term], sums: &mut ArrayRef2<f64>) -> Result<()> {
        for (index, term) in terms.iter().enumerate() {
            row_mut(&mut self.gathered, index).copy_from_slice(self.pairs.position(term.pair, term.side));
        }
        let positions = self.gathered.slice(s![..terms.len(), ..]);
        self.reader.add(&positions, Controls::None, terms.iter().map(|term| (term.pair, term.weight)), sums)
    }

    fn finish(self) -> Histogram {
        self.reader.finish()
    }
}
