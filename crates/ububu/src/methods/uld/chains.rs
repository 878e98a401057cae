use ndarray::{Array2, ArrayRef2, s};
use serde::{Deserialize, Serialize};
use ububu_core::{Result, Stream, require, require_positive, row_mut};
use ububu_coupling::{CoupledKernel, EulerPairs, MeetingEstimator, Meetings, Pace, Pairs, Schedule, Term};
use ububu_dynamics::Phase;
use ububu_mlmc::{Block, Hierarchy, Job};

use crate::estimands::{Controls, Histogram, Reader};
use crate::metered::Metered;
use crate::methods::{Chains, Setting};

/// Underdamped Langevin chains that meet, at random step sizes (Ruzayqat, Chada and Jasra, 2023).
///
/// A replica of level 0 is the meeting-time estimator H for Euler steps of 2^−l*. One of level l is H for
/// steps of 2^−(l* + l) less H for twice that, from the four chains of an [`EulerPairs`].
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Uld {
    /// l*.
    pub base_level: u32,
    /// γ.
    pub friction: f64,
    /// Which transitions are averaged. Each is one unit of time.
    pub schedule: Schedule,
    /// Chains start this many reference sds wide.
    pub start_spread: f64,
    /// The most replicas in a block.
    pub block_width: usize,
}

impl Uld {
    /// The factor by which the mean square of the differences falls with each level.
    pub(crate) const VARIANCE_DECAY: f64 = 4.0;

    /// Roughly the gradients in one replica.
    pub(crate) fn cost(&self, level: u32) -> f64 {
        let chains = if level == 0 { 1.0 } else { 1.5 };
        chains
            * (self.schedule.last() + self.schedule.burn_in / 2) as f64
            * f64::from(self.base_level + level).exp2()
    }

    pub(crate) fn levels<'a>(&self, setting: Setting<'a>) -> Result<impl Chains + use<'a>> {
        self.schedule.validate()?;
        require(self.base_level <= 20, "base_level", "at most 20", self.base_level)?;
        require_positive("start_spread", self.start_spread)?;
        Ok(Level { uld: *self, setting, level: 0 })
    }
}

/// One level. Its fine and coarse pairs act as one pair, whose output is their difference and which has met
/// when both have. So the meeting-time estimator of that pair is the difference of their two estimators.
#[derive(Clone, Copy)]
struct Level<'a> {
    uld: Uld,
    setting: Setting<'a>,
    level: u32,
}

impl Hierarchy for Level<'_> {
    type Extra = (Meetings, Histogram);

    fn outputs(&self) -> usize {
        self.setting.estimands.outputs()
    }

    fn cost(&self, level: u32) -> f64 {
        self.uld.cost(level)
    }

    fn run_block(&self, mut block: Block<'_>, job: &Job<'_>) -> Result<(Meetings, Histogram)> {
        let level = std::mem::take(&mut block.level);
        if let Some(forecast) = &self.setting.estimands.forecast {
            block.differences += &forecast.shift(level);
        }
        // Finer chains must come closer before they can meet.
        let patience = self.uld.schedule.patience.saturating_mul(4 + u64::from(level)) / 4;
        MeetingEstimator::new(Self { level, ..*self }, Schedule { patience, ..self.uld.schedule })?
            .run_block(block, job)
    }
}

impl<'k> CoupledKernel for Level<'k> {
    type Extra = Histogram;

    fn outputs(&self) -> usize {
        self.setting.estimands.outputs()
    }

    fn start<'a>(
        &'a self,
        width: usize,
        stream: &mut Stream,
        job: &'a Job<'a>,
    ) -> Result<impl Pairs<Extra = Histogram> + use<'a, 'k>> {
        let Self { uld, setting, level } = *self;
        let start = Phase::random(2 * width, setting.model.dim(), uld.start_spread, stream);
        Ok(Running {
            pairs: EulerPairs::new(uld.base_level + level, level > 0, uld.friction, &start)?,
            potential: setting.model.potential(setting.reference, job).needing_full_support(),
            reader: Reader::new(setting, 2 * width, stream).at_level(level),
            gathered: [start.position, start.velocity],
        })
    }
}

struct Running<'a> {
    pairs: EulerPairs,
    potential: Metered<'a>,
    reader: Reader<'a>,
    /// The fine and the coarse positions of the chains being read.
    gathered: [Array2<f64>; 2],
}

impl Pairs for Running<'_> {
    type Extra = Histogram;

    fn advance(&mut self, paces: &[Pace], stream: &mut Stream) -> Result<()> {
        self.pairs.step(paces, stream, &mut self.potential)
    }

    fn have_met(&self, pair: usize) -> bool {
        self.pairs.have_met(pair)
    }

    fn observe(&mut self, terms: &[Term], sums: &mut ArrayRef2<f64>) -> Result<()> {
        self.reader.seeds.renew();
        let mut grids = 0;
        for (index, term) in terms.iter().enumerate() {
            let (fine, coarse) = self.pairs.positions(term.pair, term.side);
            grids = 1 + usize::from(coarse.is_some());
            for (gathered, position) in self.gathered.iter_mut().zip([fine].into_iter().chain(coarse)) {
                row_mut(gathered, index).copy_from_slice(position);
            }
        }
        self.gathered[..grids].iter().zip([1.0, -1.0]).try_for_each(|(gathered, sign)| {
            let destinations = terms.iter().map(|term| (term.pair, sign * term.weight));
            let positions = gathered.slice(s![..terms.len(), ..]);
            self.reader.audit_afresh(&positions, &mut self.potential, destinations.clone(), sums)?;
            self.reader.add(&positions, Controls::None, destinations, sums)
        })
    }

    fn finish(self) -> Histogram {
        self.reader.finish()
    }
}
