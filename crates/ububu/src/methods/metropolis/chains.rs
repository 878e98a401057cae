use std::borrow::Cow;

use ndarray::{Array2, ArrayRef2, s};
use serde::{Deserialize, Serialize};
use ububu_core::{Result, Stream, flat_mut, require, require_positive, row_mut};
use ububu_coupling::{CoupledKernel, MeetingEstimator, MetropolisPairs, Pace, Pairs, Schedule, Term};
use ububu_dynamics::metropolis::{Move, States};
use ububu_mlmc::Job;

use crate::estimands::{Controls, Histogram, Reader};
use crate::metered::Metered;
use crate::methods::{Chains, Setting};

/// Pairs of Metropolis-adjusted chains that meet.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Metropolis {
    /// The moves of one iteration, in order.
    pub moves: Vec<Move>,
    /// The share of iterations that are instead one move of independent Metropolis, from the reference Gaussian or
    /// from a mixture with one for each mode.
    #[serde(default)]
    pub jump_share: f64,
    /// Which iterations are averaged.
    pub schedule: Schedule,
    /// Chains start from the reference Gaussian, widened by this factor, or else from the mixture.
    pub start_spread: f64,
    /// A start is drawn in towards the reference's mean until its energy, −log density, is below this.
    pub start_ceiling: f64,
    /// Whether to subtract [control variates from the gradient](crate::Control::Gradient). They need a right
    /// gradient and no boundary. A chain that meets one fails the run.
    pub uses_gradient_controls: bool,
    /// Whether a trajectory's inner steps take the target's [rough gradient](crate::Target::rough_gradient).
    pub uses_rough_gradient: bool,
    /// The most pairs in a block.
    pub block_width: usize,
}

impl Metropolis {
    pub(crate) fn levels<'a>(&'a self, setting: Setting<'a>) -> Result<impl Chains + 'a> {
        require(!self.moves.is_empty(), "the number of moves", "at least 1", 0)?;
        self.moves.iter().try_for_each(|kind| require_positive("step_size", kind.step_size))?;
        require((0.0..=1.0).contains(&self.jump_share), "jump_share", "from 0 to 1", self.jump_share)?;
        require_positive("start_spread", self.start_spread)?;
        MeetingEstimator::new(Kernel { metropolis: self, setting }, self.schedule)
    }
}

struct Kernel<'a> {
    metropolis: &'a Metropolis,
    setting: Setting<'a>,
}

struct Running<'a> {
    metropolis: &'a Metropolis,
    setting: Setting<'a>,
    pairs: MetropolisPairs,
    potential: Metered<'a>,
    reader: Reader<'a>,
    /// The positions of the chains being read.
    positions: Array2<f64>,
    /// Their forces, ∇U − z.
    forces: Array2<f64>,
}

impl<'k> CoupledKernel for Kernel<'k> {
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
        let mut potential = self
            .setting
            .model
            .potential(self.setting.reference, job)
            .rough(self.metropolis.uses_rough_gradient);
        if self.metropolis.uses_gradient_controls {
            potential = potential.needing_full_support();
        }
        let Setting { model, reference, mixture, .. } = self.setting;
        let mut starts = Array2::zeros((2 * width, reference.dim()));
        let states = if mixture.modes.is_empty() {
            stream.fill_normal(flat_mut(&mut starts));
            States::drawn_in(
                model.within_range(reference, &starts * self.metropolis.start_spread),
                self.metropolis.start_ceiling,
                &mut potential,
            )?
        } else {
            States::new(mixture.draw(reference, 2 * width, stream), &mut potential)?
        };
        Ok(Running {
            metropolis: self.metropolis,
            setting: self.setting,
            pairs: MetropolisPairs::new(states),
            potential,
            reader: Reader::new(self.setting, 2 * width, stream),
            forces: starts.clone(),
            positions: starts,
        })
    }
}

impl Pairs for Running<'_> {
    type Extra = Histogram;

    fn advance(&mut self, paces: &[Pace], stream: &mut Stream) -> Result<()> {
        let Metropolis { moves, jump_share, .. } = self.metropolis;
        let mut walks = Cow::Borrowed(paces);
        if *jump_share > 0.0 {
            let mut jumps = vec![Pace::Resting; paces.len()];
            for (walk, jump) in
                walks.to_mut().iter_mut().zip(&mut jumps).filter(|_| stream.uniform() < *jump_share)
            {
                std::mem::swap(walk, jump);
            }
            self.pairs.jump(
                (self.setting.mixture, self.setting.reference),
                &jumps,
                stream,
                &mut self.potential,
            )?;
        }
        moves.iter().try_for_each(|kind| self.pairs.step(kind, &walks, stream, &mut self.potential))
    }

    fn have_met(&self, pair: usize) -> bool {
        self.pairs.have_met(pair)
    }

    fn observe(&mut self, terms: &[Term], sums: &mut ArrayRef2<f64>) -> Result<()> {
        self.reader.seeds.renew();
        for (index, term) in terms.iter().enumerate() {
            let (position, gradient) = self.pairs.state(term.pair, term.side);
            row_mut(&mut self.positions, index).copy_from_slice(position);
            let forces = row_mut(&mut self.forces, index).iter_mut();
            forces.zip(gradient.iter().zip(position)).for_each(|(force, (g, z))| *force = g - z);
        }
        let rows = s![..terms.len(), ..];
        let (positions, forces) = (self.positions.slice(rows), self.forces.slice(rows));
        let destinations = terms.iter().map(|term| (term.pair, term.weight));
        self.reader.audit(&positions, &forces, destinations.clone(), sums);
        let controls =
            if self.metropolis.uses_gradient_controls { Controls::Force(&forces) } else { Controls::None };
        self.reader.add(&positions, controls, destinations, sums)
    }

    fn finish(self) -> Histogram {
        self.reader.finish()
    }
}
