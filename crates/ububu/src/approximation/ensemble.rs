//! Rounds of HMC chains, which have the last word on where the mass is.

use ndarray::{Array2, Axis};
use ububu_core::{Potential, Reference, Result, Stream, flat, row_mut};
use ububu_dynamics::metropolis::{MetropolisChains, Move, Proposal, States};

use super::refit::Refit;
use super::{Approximation, Mode};
use crate::warm_up::{Tuner, joined, largest};

/// The ensemble is this many blocks, which share nothing.
pub(crate) const BLOCKS: usize = 2;
pub(crate) const BLOCK_WIDTH: usize = 16;

/// Budget: the iterations of each round. Early rounds are short, since their reference may be far off.
const ROUNDS: [usize; 14] = [6, 8, 12, 16, 16, 24, 24, 32, 32, 32, 32, 32, 32, 32];
/// The rounds over which a growth is measured, which are those after the short ones.
const LAST_ROUNDS: usize = 6;
/// Budget: the most numbers in a sample that tuning holds.
const MOST_HELD: usize = 4_000_000;

/// Makes one move of every chain, and nudges the step size towards the acceptance rate that suits the move.
/// The rates are high, since a pair is thrown apart when only one of its chains accepts.
pub(crate) fn adapt(
    chains: &mut MetropolisChains,
    kind: &mut Move,
    (gain, most_steps): (f64, u32),
    stream: &mut Stream,
    potential: &mut dyn Potential,
) -> Result<()> {
    let (wanted, longest) = match kind.proposal {
        Proposal::Hamiltonian => (0.85, Move::MAX_ANGLE),
        Proposal::CrankNicolson => (0.75, Move::MAX_ANGLE),
        Proposal::Langevin => (0.85, 2.0),
        Proposal::RandomWalk => (0.4, 5.0),
    };
    // No step is short enough to get past a jump or a wrong gradient, so short steps must settle for less.
    let natural = 0.3 * (chains.states.position.ncols() as f64).powf(-0.5);
    let wanted = (wanted + 0.1 * (kind.step_size / natural).log2().min(0.0)).max(0.3);
    let draw = |stream: &mut Stream| {
        let mut trajectory = kind.draw(stream);
        trajectory.steps = trajectory.steps.min(most_steps);
        trajectory
    };
    let accepted = chains.step(draw, stream, potential)?;
    kind.step_size = (kind.step_size * (gain * (accepted - wanted)).exp()).clamp(1e-8, longest);
    Ok(())
}

/// One block's chains between rounds.
pub(super) struct Group {
    pub positions: Array2<f64>,
    pub kind: Move,
    pub stream: Stream,
}

impl Group {
    /// Runs the chains from `starts`, adapting their step size, and returns the states of the last `kept` iterations.
    pub fn run(
        &mut self,
        starts: States,
        iterations: usize,
        kept: usize,
        most_steps: u32,
        potential: &mut dyn Potential,
    ) -> Result<States> {
        let (mut chains, mut states) = (MetropolisChains::new(starts), Vec::new());
        for left in (0..iterations).rev() {
            let gain = if 2 * left >= iterations { 2.0 } else { 1.0 };
            adapt(&mut chains, &mut self.kind, (gain, most_steps), &mut self.stream, potential)?;
            states.extend((left < kept).then(|| chains.states.clone()));
        }
        self.positions = chains.states.position;
        Ok(joined(&states))
    }
}

/// The move with the groups' geometric mean step size.
pub(super) fn mean_move(groups: &[Group]) -> Option<Move> {
    let logarithm = groups.iter().map(|group| group.kind.step_size.ln()).sum::<f64>() / groups.len() as f64;
    groups.first().map(|group| Move { step_size: logarithm.exp(), ..group.kind })
}

impl Tuner<'_> {
    /// Improves a reference from chains started at every mode. One that the settings fix is kept, and only the
    /// sample is new.
    pub(super) fn ensemble(&self, mut reference: Reference, modes: &[Mode]) -> Result<Approximation> {
        let model = self.model;
        let mut groups = (0..BLOCKS)
            .map(|_| self.start_group(&reference, modes, "ensemble"))
            .collect::<Result<Vec<_>>>()?;
        let most_kept = (self.sample_limit() / (BLOCKS * BLOCK_WIDTH)).max(1);
        let (mut sample, mut midway) = (joined(&[]), Vec::new());
        for (round, iterations) in ROUNDS.into_iter().enumerate() {
            let kept = (iterations * 3 / 4).min(most_kept);
            let outcomes = self.scheduler.map(&mut groups, |group, job| {
                let mut potential = model.potential(&reference, job);
                let starts = States::new(group.positions.clone(), &mut potential)?;
                let states = group.run(starts, iterations, kept, u32::MAX, &mut potential)?;
                Ok((states, potential.left_support()))
            })?;
            let (states, left_support): (Vec<_>, Vec<_>) = outcomes.into_iter().unzip();
            sample = joined(&states);
            let use_gradients = modes.len() == 1 && !left_support.contains(&true);
            let refit =
                (!self.settings.fixes_reference()).then(|| self.refit(&sample, &reference, use_gradients));
            let refit = refit.flatten();
            if let Some(refit @ Refit { inner, .. }) = &refit {
                reference = reference.compose(inner)?;
                groups.iter_mut().for_each(|group| group.positions = inner.whiten(&group.positions));
                sample = refit.whiten(sample);
            }
            if round >= 2 && refit.as_ref().is_none_or(|refit| self.is_small(refit)) {
                return Ok(Approximation { reference, sample, chains: mean_move(&groups), spreading: 0.0 });
            }
            if round + 1 == ROUNDS.len() - LAST_ROUNDS {
                midway = reference.variances();
            }
        }
        // One round's change is noisy, and among many coordinates some always seem to grow.
        let growths =
            reference.variances().into_iter().zip(midway).map(|(now, before)| 0.5 * (now / before).ln());
        let spreading = largest(growths).min(f64::MAX) / LAST_ROUNDS as f64;
        Ok(Approximation { reference, sample, chains: mean_move(&groups), spreading })
    }

    /// Whether a correction is no more than sampling noise.
    pub(super) fn is_small(&self, Refit { inner, variances, correlation }: &Refit) -> bool {
        let settled = self.options.settled;
        largest(variances.iter().map(|variance| variance.ln().abs())) < settled
            && largest(inner.mean().iter().map(|mean| mean.abs())) < settled
            && *correlation < settled * (4 + inner.dense_dim()) as f64 / 12.0
    }

    /// Chains around each mode in turn.
    pub(super) fn start_group(
        &self,
        reference: &Reference,
        modes: &[Mode],
        step: &'static str,
    ) -> Result<Group> {
        let mut points = Array2::zeros((BLOCK_WIDTH, self.model.dim()));
        for (index, mode) in modes.iter().enumerate() {
            let chains: Vec<_> = (index..BLOCK_WIDTH).step_by(modes.len()).collect();
            let states = self.starts_near(mode, chains.len(), step)?;
            let own = mode.reference.points_at(&states.position);
            for ((chain, point), energy) in
                chains.into_iter().zip(own.axis_chunks_iter(Axis(0), 1)).zip(states.energy)
            {
                let point = if energy.is_finite() { flat(&point) } else { mode.reference.mean() };
                row_mut(&mut points, chain).copy_from_slice(point);
            }
        }
        Ok(Group { positions: reference.whiten(&points), kind: self.first_move(), stream: self.stream(step) })
    }

    /// Draws from a mode's Gaussian, drawn in until their energies are ordinary: twice a Gaussian's mean, and more
    /// in a few dimensions.
    pub(super) fn starts_near(&self, mode: &Mode, count: usize, step: &'static str) -> Result<States> {
        let (model, draws) = (self.model, self.draw(step, count, 1.0));
        let ceiling = mode.energy + 5.0 + model.dim() as f64;
        self.scheduler
            .inline(|job| States::drawn_in(draws, ceiling, &mut model.potential(&mode.reference, job)))
    }

    /// HMC with the step size that theory gives, d^−¼.
    pub(crate) fn first_move(&self) -> Move {
        Move::new(Proposal::Hamiltonian, (self.model.dim() as f64).powf(-0.25))
    }

    /// The most states that tuning holds at once.
    pub(crate) fn sample_limit(&self) -> usize {
        (MOST_HELD / self.model.dim().max(self.model.names.len())).max(BLOCKS * BLOCK_WIDTH)
    }
}
