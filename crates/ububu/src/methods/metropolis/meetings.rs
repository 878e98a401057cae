//! How long pairs take to meet, from starts that are meant to find trouble.

use ndarray::{Array2, Axis};
use ububu_core::{Potential, Result, Stream};
use ububu_coupling::{Meetings, MetropolisPairs, Pace};
use ububu_dynamics::metropolis::States;

use crate::Metropolis;
use crate::model::Model;
use crate::warm_up::{Tuner, WarmUp};

/// A start is wide in this many coordinates that fit worst, as a funnel's scale does, and in about as many others. One that
/// is wide in hundreds lies where there is no mass, and tells nothing of the posterior.
const WIDE_COORDINATES: usize = 4;

impl Tuner<'_> {
    /// The meetings of so many `pairs`. It fails if one takes longer than the `kernel`'s patience.
    pub(crate) fn timed_pairs(&self, warm_up: &WarmUp, kernel: &Metropolis, pairs: u64) -> Result<Meetings> {
        kernel.validate()?;
        let (model, width) = (self.model, kernel.block_width);
        let blocks = (0..(pairs as usize).div_ceil(width)).map(|_| self.stream("meetings"));
        let times = self.scheduler.map(blocks, |mut stream, job| {
            let mut potential = model.potential(&warm_up.reference, job).rough(kernel.uses_rough_gradient);
            let starts = warm_up.wide_starts(model, kernel, 2 * width, &mut stream, &mut potential)?;
            warm_up.meeting_times(kernel, starts, &mut stream, &mut potential)
        })?;
        Ok(times.into_iter().flatten().map(|time| (time, 1)).collect())
    }
}

impl WarmUp {
    /// So many of the `kernel`'s starts, with its spread in only some of their coordinates.
    pub(crate) fn wide_starts(
        &self,
        model: &Model<'_>,
        kernel: &Metropolis,
        count: usize,
        stream: &mut Stream,
        potential: &mut dyn Potential,
    ) -> Result<States> {
        let forces = (&self.sample.gradient - &self.sample.position).abs().sum_axis(Axis(0));
        let mut sorted = forces.to_vec();
        sorted.sort_unstable_by(|a, b| b.total_cmp(a));
        let others = sorted.len().saturating_sub(WIDE_COORDINATES);
        let least = sorted[sorted.len() - others - 1];
        let positions = Array2::from_shape_fn((count, forces.len()), |(_, i)| {
            let is_wide = forces[i] >= least || stream.uniform() * (others as f64) < WIDE_COORDINATES as f64;
            stream.normal() * if is_wide { kernel.start_spread } else { 1.0 }
        });
        kernel.starts(model, (&self.mixture, &self.reference), positions, stream, potential)
    }

    /// The iterations in which each pair of the `starts` meets.
    pub(crate) fn meeting_times(
        &self,
        kernel: &Metropolis,
        starts: States,
        stream: &mut Stream,
        potential: &mut dyn Potential,
    ) -> Result<Vec<u64>> {
        let mut times = vec![0; starts.energy.len() / 2];
        let mut pairs = MetropolisPairs::with_proposals(starts, kernel.proposals);
        for _ in 0..kernel.schedule.patience {
            let pace = |pair: usize| if pairs.have_met(pair) { Pace::Resting } else { Pace::Together };
            let paces = Vec::from_iter((0..times.len()).map(pace));
            times.iter_mut().zip(&paces).for_each(|(time, &pace)| *time += u64::from(pace == Pace::Together));
            kernel.advance(&mut pairs, (&self.mixture, &self.reference), (0, &paces), stream, potential)?;
            if (0..times.len()).all(|pair| pairs.have_met(pair)) {
                return Ok(times);
            }
        }
        Err(Meetings::too_slow(kernel.schedule.patience))
    }
}
