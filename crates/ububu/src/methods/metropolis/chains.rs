use ndarray::{Array2, ArrayRef2, s};
use serde::{Deserialize, Serialize};
use ububu_core::{Potential, Reference, Result, Stream, flat_mut, require, require_positive, row_mut};
use ububu_coupling::{
    CoupledKernel, MeetingEstimator, MetropolisPairs, Mixture, Pace, Pairs, Schedule, Term,
};
use ububu_dynamics::metropolis::{Move, States};
use ububu_mlmc::Job;

use crate::estimands::{Controls, Histogram, Reader};
use crate::metered::Metered;
use crate::methods::{Chains, Setting};
use crate::model::Model;

/// Pairs of Metropolis-adjusted chains that meet.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Metropolis {
    /// The moves of one iteration, in order.
    pub moves: Vec<Move>,
    /// The moves of independent Metropolis that come before those, from the reference Gaussian or from a mixture with
    /// one for each mode. Their proposals are averaged along with the state, each by its importance weight.
    #[serde(default)]
    pub proposals: usize,
    /// Another duration for the HMC moves of some iterations. In each lag's worth of them, it holds after the burn-in.
    #[serde(default)]
    pub sampling_duration: Option<f64>,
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
        self.validate()?;
        MeetingEstimator::new(Kernel { metropolis: self, setting }, self.schedule)
    }

    pub(super) fn validate(&self) -> Result<()> {
        require(!self.moves.is_empty(), "the number of moves", "at least 1", 0)?;
        for kind in &self.moves {
            require_positive("step_size", kind.step_size)?;
            require_positive("duration", kind.duration)?;
        }
        self.sampling_duration.map_or(Ok(()), |duration| require_positive("sampling_duration", duration))?;
        require(self.proposals <= 64, "proposals", "at most 64", self.proposals)?;
        require_positive("start_spread", self.start_spread)
    }

    /// Chains at these whitened `positions`, drawn in to where there is mass. Where there are separate modes, as many
    /// proposals take their place.
    pub(crate) fn starts(
        &self,
        model: &Model<'_>,
        (mixture, reference): (&Mixture, &Reference),
        positions: Array2<f64>,
        stream: &mut Stream,
        potential: &mut dyn Potential,
    ) -> Result<States> {
        if mixture.modes.is_empty() {
            States::drawn_in(model.within_range(reference, positions), self.start_ceiling, potential)
        } else {
            States::new(mixture.draw(reference, positions.nrows(), stream), potential)
        }
    }

    /// The iteration at this `time` of each of the `pairs`, at its pace. A lag apart they are alike, as coupling needs.
    pub(crate) fn advance(
        &self,
        pairs: &mut MetropolisPairs,
        source: (&Mixture, &Reference),
        (time, paces): (u64, &[Pace]),
        stream: &mut Stream,
        potential: &mut dyn Potential,
    ) -> Result<()> {
        if self.proposals > 0 {
            pairs.jump(source, paces, stream, potential)?;
        }
        self.walk(pairs, (time, paces), stream, potential)
    }

    /// The local moves with which that iteration ends.
    fn walk(
        &self,
        pairs: &mut MetropolisPairs,
        (time, paces): (u64, &[Pace]),
        stream: &mut Stream,
        potential: &mut dyn Potential,
    ) -> Result<()> {
        let other = self.sampling_duration.filter(|_| time % self.schedule.lag >= self.schedule.burn_in);
        self.moves.iter().try_for_each(|kind| {
            pairs.step(&Move { duration: other.unwrap_or(kind.duration), ..*kind }, paces, stream, potential)
        })
    }

    /// How many of the first `iterations` of a pair have the duration at which it can meet.
    pub(crate) fn chances_to_meet(&self, iterations: u64) -> u64 {
        let Schedule { burn_in, lag, .. } = self.schedule;
        match self.sampling_duration {
            Some(_) => iterations / lag * burn_in.min(lag) + (iterations % lag).min(burn_in),
            None => iterations,
        }
    }

    /// The points that a replica averages.
    pub(crate) fn states(&self) -> u64 {
        self.schedule.samples * (1 + self.proposals as u64)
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
    /// That of independent proposals. They go far beyond the mass, where a boundary does no harm.
    proposing: Metered<'a>,
    reader: Reader<'a>,
    /// The positions of the chains being read.
    positions: Array2<f64>,
    /// Their forces, ∇U − z.
    forces: Array2<f64>,
    /// For the proposals that are drawn while the chains are read.
    stream: Stream,
    /// The iterations so far.
    time: u64,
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
        stream.fill_normal(flat_mut(&mut starts));
        let positions = &starts * self.metropolis.start_spread;
        let states =
            self.metropolis.starts(model, (mixture, reference), positions, stream, &mut potential)?;
        let (reader, proposals) = (Reader::new(self.setting, 2 * width, stream), self.metropolis.proposals);
        Ok(Running {
            metropolis: self.metropolis,
            setting: self.setting,
            pairs: MetropolisPairs::with_proposals(states, proposals),
            potential,
            proposing: model.potential(reference, job),
            reader: if proposals > 0 {
                reader.weighing(1.0 / self.metropolis.states() as f64)
            } else {
                reader
            },
            stream: stream.split(),
            time: 0,
            forces: starts.clone(),
            positions: starts,
        })
    }
}

impl Pairs for Running<'_> {
    type Extra = Histogram;

    fn advance(&mut self, paces: &[Pace], stream: &mut Stream) -> Result<()> {
        let source = (self.setting.mixture, self.setting.reference);
        self.time += 1;
        if self.metropolis.proposals > 0 {
            self.pairs.jump(source, paces, stream, &mut self.proposing)?;
        }
        // Nothing more is read of a pair that has met after the average has ended.
        let is_over = |pair: usize| self.time > self.metropolis.schedule.last() && self.pairs.have_met(pair);
        let paces = Vec::from_iter(
            (0..paces.len()).map(|pair| if is_over(pair) { Pace::Resting } else { paces[pair] }),
        );
        self.metropolis.walk(&mut self.pairs, (self.time - 1, &paces), stream, &mut self.potential)
    }

    fn have_met(&self, pair: usize) -> bool {
        self.pairs.have_met(pair)
    }

    fn observe(&mut self, terms: &[Term], sums: &mut ArrayRef2<f64>) -> Result<()> {
        let (chains, source) =
            (terms.iter().map(|term| (term.pair, term.side)), (self.setting.mixture, self.setting.reference));
        let shares = match self.metropolis.proposals {
            0 => Array2::ones((terms.len(), 1)),
            _ => self.pairs.weigh(chains, source, &mut self.stream, &mut self.proposing)?,
        };
        for (slot, shares) in shares.columns().into_iter().enumerate() {
            let mut weighed: Vec<Term> = Vec::with_capacity(terms.len());
            for (&term, share) in terms.iter().zip(shares) {
                match weighed.last_mut() {
                    // The chains of a pair have the same proposals.
                    Some(last) if slot > 0 && last.pair == term.pair => last.weight += term.weight * share,
                    _ => weighed.push(Term { weight: term.weight * share, ..term }),
                }
            }
            weighed.retain(|term| term.weight != 0.0);
            if !weighed.is_empty() {
                self.read(&weighed, slot.checked_sub(1), sums)?;
            }
        }
        Ok(())
    }

    fn finish(self) -> Histogram {
        self.reader.finish()
    }
}

impl Running<'_> {
    /// Adds the outputs at each term's state, or else at its pair's `proposal`.
    fn read(&mut self, terms: &[Term], proposal: Option<usize>, sums: &mut ArrayRef2<f64>) -> Result<()> {
        self.reader.seeds.renew();
        for (index, term) in terms.iter().enumerate() {
            let (position, gradient) = match proposal {
                Some(slot) => self.pairs.proposal(term.pair, slot),
                None => self.pairs.state(term.pair, term.side),
            };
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
}
