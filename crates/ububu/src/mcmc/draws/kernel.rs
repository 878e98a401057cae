//! The Markov kernel of the draws, and the time that it takes to forget its start.

use ndarray::Array2;
use ububu_core::{Error, Result, Stream};
use ububu_coupling::{Meetings, MetropolisPairs, Pace, Side};
use ububu_dynamics::metropolis::{MetropolisChains, Move, Proposal, States};
use ububu_mlmc::{Job, Scheduler};

use super::{Step, Streams};
use crate::approximation::ensemble::adapt;
use crate::metered::Metered;
use crate::model::Model;
use crate::{Gradients, Plan, Sampler};

/// The lanes, or pairs, in a block. Below 8 a matrix product loses its speed, and more would leave cores idle.
pub(super) const WIDTH: usize = 8;
/// Budget: the pilot's blocks, and the iterations in which each adapts a step size and then tries jumps.
const PILOT_BLOCKS: usize = 2;
const PILOT_ITERATIONS: u32 = 12;
/// The iterations by which one chain of a pair leads, as in the pilots of the methods that meet.
const LAG: usize = 3;
/// About the iterations of local moves for each effective sample of a square.
const LOCAL_REPEATS: f64 = 2.0;
/// Local moves keep the rest of the work, to free a chain from where the proposals are too sparse.
const MOST_WORK_IN_JUMPS: f64 = 0.7;

/// In each iteration, either a jump by independent Metropolis or some local moves.
pub(super) struct Kernel<'a> {
    /// In the transport's coordinates.
    pub model: &'a Model<'a>,
    pub plan: &'a Plan,
    pub streams: Streams,
    pub moves: Vec<Move>,
    jump_share: f64,
    /// A start is drawn in until its energy is below this.
    ceiling: f64,
    /// The iterations in which a pair must meet.
    patience: u64,
    is_rough: bool,
}

impl<'a> Kernel<'a> {
    /// The plan's own kernel, if that is Metropolis-adjusted. Otherwise a short pilot tunes one.
    pub fn new(
        model: &'a Model<'a>,
        plan: &'a Plan,
        streams: Streams,
        scheduler: &Scheduler<'_>,
    ) -> Result<Self> {
        let dim = model.dim() as f64;
        let hamiltonian = Move::new(Proposal::Hamiltonian, 1.0);
        let untuned = Self {
            model,
            plan,
            streams,
            moves: vec![hamiltonian],
            jump_share: 0.0,
            ceiling: f64::INFINITY,
            patience: (1000.0 + 40.0 * dim.sqrt()) as u64,
            is_rough: matches!(&plan.sampler, Sampler::Langevin(own) if own.gradients == Gradients::RoughFirst),
        };
        let Sampler::Metropolis(own) = &plan.sampler else { return untuned.tuned(scheduler) };
        Ok(Self {
            moves: own.moves.clone(),
            jump_share: own.proposals as f64 / (1 + own.proposals) as f64,
            ceiling: own.start_ceiling,
            patience: own
                .chances_to_meet(own.schedule.patience)
                .saturating_mul(1 + own.proposals as u64)
                .max(untuned.patience),
            is_rough: own.uses_rough_gradient,
            ..untuned
        })
    }

    fn tuned(self, scheduler: &Scheduler<'_>) -> Result<Self> {
        let pilots = scheduler.map(0..PILOT_BLOCKS, |block, job| self.pilot(block, job))?;
        let mean = |part: fn(&(f64, f64)) -> f64| pilots.iter().map(part).sum::<f64>() / PILOT_BLOCKS as f64;
        let (step_size, acceptance) = (mean(|pilot| pilot.0.ln()).exp(), mean(|pilot| pilot.1));
        // HMC draws a pair together, and a single step makes it meet.
        let moves =
            [Proposal::Hamiltonian, Proposal::CrankNicolson].map(|proposal| Move::new(proposal, step_size));
        let jump_share = jump_share(acceptance, moves.iter().map(Move::mean_steps).sum());
        let patience = (self.patience as f64 / (1.0 - jump_share)) as u64;
        Ok(Self { moves: moves.into(), jump_share, patience, ..self })
    }

    /// A step size for HMC, and the share of jumps that are accepted.
    fn pilot(&self, block: usize, job: &Job<'_>) -> Result<(f64, f64)> {
        let (mut stream, mut potential) = (self.streams.of(Step::Tuning, block), self.potential(job));
        let mut chains = MetropolisChains::new(self.starts(&mut stream, &mut potential)?);
        let mut kind = self.moves[0];
        for iteration in 0..PILOT_ITERATIONS {
            adapt(
                &mut chains,
                &mut kind,
                (8.0 / f64::from(iteration + 3), u32::MAX),
                &mut stream,
                &mut potential,
            )?;
        }
        let (mut pairs, mut moved) = (MetropolisPairs::new(chains.states), [0.0; WIDTH]);
        for _ in 0..PILOT_ITERATIONS {
            self.advance_leaders(&mut pairs, true, &mut moved, &mut stream, &mut potential)?;
        }
        Ok((kind.step_size, moved.iter().sum::<f64>() / (WIDTH as f64 * f64::from(PILOT_ITERATIONS))))
    }

    pub fn potential<'b>(&'b self, job: &'b Job<'b>) -> Metered<'b> {
        self.model.potential(&self.plan.reference, job).rough(self.is_rough)
    }

    /// Whitened draws from the plan's Gaussian or mixture.
    pub fn proposals(&self, count: usize, stream: &mut Stream) -> Array2<f64> {
        self.plan.mixture.draw(&self.plan.reference, count, stream)
    }

    /// The starts of a block of pairs.
    pub fn starts(&self, stream: &mut Stream, potential: &mut Metered<'_>) -> Result<States> {
        let positions = self.proposals(2 * WIDTH, stream);
        if !self.plan.mixture.modes.is_empty() {
            return States::new(positions, potential);
        }
        States::drawn_in(self.model.within_range(&self.plan.reference, positions), self.ceiling, potential)
    }

    /// Tosses the coin of one iteration.
    pub fn is_jump(&self, stream: &mut Stream) -> bool {
        stream.uniform() < self.jump_share
    }

    /// One iteration, in which the pairs at a pace in `jumps` jump, and those at a pace in `walks` move locally.
    fn advance(
        &self,
        pairs: &mut MetropolisPairs,
        [jumps, walks]: [&[Pace; WIDTH]; 2],
        stream: &mut Stream,
        potential: &mut Metered<'_>,
    ) -> Result<()> {
        if *jumps != [Pace::Resting; WIDTH] {
            pairs.jump((&self.plan.mixture, &self.plan.reference), jumps, stream, potential)?;
        }
        self.moves.iter().try_for_each(|kind| pairs.step(kind, walks, stream, potential))
    }

    /// One iteration of the leaders alone, which adds 1 to the entry in `moved` of each that moves. They share the
    /// coin, which leaves each one's law as it was, and keeps the block full.
    pub fn advance_leaders(
        &self,
        pairs: &mut MetropolisPairs,
        is_jump: bool,
        moved: &mut [f64; WIDTH],
        stream: &mut Stream,
        potential: &mut Metered<'_>,
    ) -> Result<()> {
        let mark = |pairs: &MetropolisPairs, lane| pairs.state(lane, Side::Leader).0[0];
        let before: [f64; WIDTH] = std::array::from_fn(|lane| mark(pairs, lane));
        let (all, none) = (&[Pace::Alone; WIDTH], &[Pace::Resting; WIDTH]);
        self.advance(pairs, if is_jump { [all, none] } else { [none, all] }, stream, potential)?;
        (0..WIDTH).for_each(|lane| moved[lane] += f64::from(mark(pairs, lane) != before[lane]));
        Ok(())
    }

    /// The meeting times of at least `count` independent pairs.
    pub fn meetings(&self, count: usize, scheduler: &Scheduler<'_>) -> Result<Meetings> {
        let times = scheduler.map(0..count.div_ceil(WIDTH), |block, job| self.meet(block, job))?;
        Ok(times.into_iter().flatten().map(|time| (time, 1)).collect())
    }

    fn meet(&self, block: usize, job: &Job<'_>) -> Result<[u64; WIDTH]> {
        let (mut stream, mut potential) = (self.streams.of(Step::Meetings, block), self.potential(job));
        let mut pairs = MetropolisPairs::new(self.starts(&mut stream, &mut potential)?);
        let mut times = [0; WIDTH];
        for iteration in 0..LAG + self.patience as usize {
            let (mut jumps, mut walks) = ([Pace::Resting; WIDTH], [Pace::Resting; WIDTH]);
            for pair in (0..WIDTH).filter(|&pair| !pairs.have_met(pair)) {
                let paces = if self.is_jump(&mut stream) { &mut jumps } else { &mut walks };
                paces[pair] = if iteration < LAG { Pace::Alone } else { Pace::Together };
                times[pair] += u64::from(iteration >= LAG);
            }
            self.advance(&mut pairs, [&jumps, &walks], &mut stream, &mut potential)?;
            if (0..WIDTH).all(|pair| pairs.have_met(pair)) {
                return Ok(times);
            }
        }
        Err(Error::Unreliable(format!(
            "two Metropolis-adjusted chains did not meet in {} iterations, so no burn-in is known to be long enough",
            self.patience
        )))
    }
}

/// The share of iterations that jump, if jumps are accepted at this rate and local moves take `local_cost` gradients.
/// Each kind gets work by the square of its effective samples for a gradient.
fn jump_share(acceptance: f64, local_cost: f64) -> f64 {
    // The states that are hardest to leave count most, so the rate enters twice.
    let (jump, local) = (acceptance.powi(2) / (2.0 - acceptance), 1.0 / (LOCAL_REPEATS * local_cost));
    let work = (jump.powi(2) / (jump.powi(2) + local.powi(2))).min(MOST_WORK_IN_JUMPS);
    work * local_cost / (1.0 - work + work * local_cost)
}
