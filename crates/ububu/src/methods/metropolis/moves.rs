//! The step size and the duration of a local move, from chains that start in the warm-up's sample.

use std::ops::Range;

use ndarray::{Array1, Array2, ArrayView2, Axis, s};
use ububu_core::{Result, Stream, flat_mut, row_mut};
use ububu_coupling::{MetropolisPairs, Pace, Side};
use ububu_dynamics::metropolis::{MetropolisChains, Move, Proposal, States};

use super::cost::{Features, iteration_cost, iterations_per_draw};
use crate::approximation::ensemble::{BLOCK_WIDTH, BLOCKS, adapt};
use crate::warm_up::{Tuner, WarmUp};

/// Budget: the iterations that adapt a step size.
const ADAPTING: u32 = 16;
/// Budget: the rounds of a trial of a duration, and the iterations of each. The first only turns each pair's gap
/// towards the direction that is slowest to close.
const TRIAL: (usize, usize) = (3, 4);
/// The gap within a pair at the start of a round, in sds.
const GAP: f64 = 1e-6;
/// Budget: the durations that are tried, as multiples of the usual one.
const DURATIONS: Range<f64> = 0.25..16.0;
/// A longer trajectory cannot pay if this share of the state is already forgotten. It brings the directions that are
/// nearly Gaussian back to their size at the start.
pub(super) const BRISK: f64 = 0.25;
/// Another duration must cost less than this share of the last, since a trial errs by about as much.
const WORTHWHILE: f64 = 0.85;

/// The last states of each block of the warm-up's sample.
fn starts(warm_up: &WarmUp) -> impl Iterator<Item = ArrayView2<'_, f64>> {
    let (positions, size) = (&warm_up.sample.position, warm_up.sample.energy.len() / BLOCKS);
    (1..=BLOCKS).map(move |block| positions.slice(s![block * size - BLOCK_WIDTH..block * size, ..]))
}

impl Tuner<'_> {
    /// A move whose step size has been adapted.
    pub(super) fn adapted_move(&self, warm_up: &WarmUp, proposal: Proposal) -> Result<Move> {
        if let Some(step_size) = self.settings.step_size {
            return Ok(Move::new(proposal, step_size));
        }
        let (model, dim) = (self.model, self.model.dim() as f64);
        let step_size = match warm_up.chains {
            _ if proposal == Proposal::RandomWalk => 2.5 / dim.sqrt(),
            Some(kind) if proposal != Proposal::Langevin => kind.step_size,
            _ => 1.4 * dim.powf(-0.2),
        };
        let blocks = starts(warm_up).map(|starts| (starts, self.stream("step size")));
        let logarithms = self.scheduler.map(blocks, |(starts, mut stream), job| {
            let mut potential = model.potential(&warm_up.reference, job).rough(warm_up.has_rough_gradient());
            let mut chains = MetropolisChains::new(States::new(starts.to_owned(), &mut potential)?);
            let mut kind = Move::new(proposal, step_size);
            for iteration in 0..ADAPTING {
                let gain = 8.0 / f64::from(iteration + 3);
                adapt(&mut chains, &mut kind, (gain, u32::MAX), &mut stream, &mut potential)?;
            }
            Ok(kind.step_size.ln())
        })?;
        Ok(Move::new(proposal, (logarithms.iter().sum::<f64>() / BLOCKS as f64).exp()))
    }

    /// The durations at which an HMC move would make the run cost least.
    pub(super) fn durations(&self, warm_up: &WarmUp, kind: Move) -> Result<Durations> {
        let features = Features::new(&warm_up.sample, &warm_up.contraction.slowest);
        let trial = |duration: f64| self.trial(warm_up, &features, Move { duration, ..kind });
        let first = trial(kind.duration)?;
        let (mut sampling, mut meeting) = (first, first);
        while sampling.renewal < BRISK && sampling.duration < DURATIONS.end * kind.duration {
            let longer = trial(2.0 * sampling.duration)?;
            if longer.sampling > WORTHWHILE * sampling.sampling {
                break;
            }
            sampling = longer;
            meeting = if longer.meeting < meeting.meeting { longer } else { meeting };
        }
        let may_pay =
            |meeting: Trial| meeting.duration <= kind.duration && meeting.meeting > sampling.sampling;
        while may_pay(meeting) && meeting.duration > DURATIONS.start * kind.duration {
            let shorter = trial(0.5 * meeting.duration)?;
            if shorter.meeting > WORTHWHILE * meeting.meeting {
                break;
            }
            meeting = shorter;
        }
        // Two durations make the leader run on for the follower's sake, which is a third more of that cost.
        let is_worthwhile =
            sampling.sampling + meeting.meeting / 3.0 < meeting.sampling || meeting.meeting.is_infinite();
        Ok(Durations {
            meeting: meeting.duration,
            sampling: if is_worthwhile { sampling.duration } else { meeting.duration },
            renewal: meeting.renewal,
        })
    }

    /// Runs pairs that are all but together. Their leaders show how fast the chains mix, and their gaps how soon they meet.
    fn trial(&self, warm_up: &WarmUp, features: &Features, kind: Move) -> Result<Trial> {
        let (model, dim) = (self.model, self.model.dim());
        // Pairs would meet in a trajectory of one step.
        let longer = Move { step_size: kind.step_size.min(0.7 * kind.duration), ..kind };
        let kept = (self.sample_limit() / (BLOCKS * BLOCK_WIDTH)).min(TRIAL.0 * TRIAL.1);
        let blocks = starts(warm_up).map(|starts| (starts, self.stream("duration")));
        let blocks = self.scheduler.map(blocks, |(starts, mut stream), job| {
            let mut potential = model.potential(&warm_up.reference, job);
            let (mut leaders, mut gaps) = (starts.to_owned(), Array2::zeros(starts.dim()));
            let (mut visited, mut falls) = (Vec::new(), Array1::zeros(BLOCK_WIDTH));
            for round in 0..TRIAL.0 {
                let mut pairs = MetropolisPairs::new(States::new(
                    paired(&leaders, &mut gaps, &mut stream),
                    &mut potential,
                )?);
                for _ in 0..TRIAL.1 {
                    pairs.step(&longer, &[Pace::Together; BLOCK_WIDTH], &mut stream, &mut potential)?;
                    leaders = side(&pairs, Side::Leader, dim);
                    if visited.len() < kept * leaders.len() {
                        visited.extend(&leaders);
                    }
                }
                gaps = side(&pairs, Side::Follower, dim) - &leaders;
                if round > 0 {
                    falls +=
                        &gaps.map_axis(Axis(1), |gap| (GAP / gap.dot(&gap).sqrt().max(f64::EPSILON)).ln());
                }
            }
            Ok((visited, falls.to_vec()))
        })?;
        let (visited, falls): (Vec<Vec<f64>>, Vec<Vec<f64>>) = blocks.into_iter().unzip();
        let visited = Array2::from_shape_vec((kept * BLOCKS * BLOCK_WIDTH, dim), visited.concat());
        let renewal = features.renewal(&visited.expect("each block kept as many states"));
        // A pair that does not meet costs the whole run, so the rate is taken a standard error low.
        let rates = Array1::from(falls.concat()) / ((TRIAL.0 - 1) * TRIAL.1) as f64;
        let rate = rates.sum() / rates.len() as f64 - rates.std(1.0) / (rates.len() as f64).sqrt();

        // A pair starts some √d apart, and can meet at about a tenth. Its burn-in and its follower take three such times.
        let meeting_time = (10.0 * (dim as f64).sqrt()).ln() / rate.max(0.0);
        let iteration = 1.0 + iteration_cost(&[kind]);
        Ok(Trial {
            duration: kind.duration,
            renewal,
            sampling: iteration * iterations_per_draw(renewal) / self.precision().powi(2),
            meeting: iteration * 3.0 * meeting_time * self.options.least_replicas,
        })
    }
}

/// A long trajectory crosses a wide posterior sooner, but on a curved one it is chaotic, and drives a pair apart.
pub(super) struct Durations {
    /// That of the iterations in which pairs meet, and of those that are averaged.
    pub meeting: f64,
    pub sampling: f64,
    /// The chance that one of the first forgets the state.
    pub renewal: f64,
}

/// What the two parts of a run would cost with one duration, in gradients.
#[derive(Clone, Copy)]
struct Trial {
    duration: f64,
    renewal: f64,
    sampling: f64,
    meeting: f64,
}

/// Each leader and then its follower, which lies [`GAP`] away along its row of `gaps`, or else at random.
fn paired(leaders: &Array2<f64>, gaps: &mut Array2<f64>, stream: &mut Stream) -> Array2<f64> {
    for pair in 0..gaps.nrows() {
        if !gaps.row(pair).pow2().sum().is_normal() {
            stream.fill_normal(row_mut(gaps, pair));
        }
    }
    let lengths = gaps.pow2().sum_axis(Axis(1)).sqrt();
    Array2::from_shape_fn((2 * leaders.nrows(), leaders.ncols()), |(chain, i)| {
        let pair = chain / 2;
        leaders[(pair, i)] + (chain % 2) as f64 * GAP * gaps[(pair, i)] / lengths[pair]
    })
}

/// Where one chain of each pair is.
fn side(pairs: &MetropolisPairs, side: Side, dim: usize) -> Array2<f64> {
    let mut positions = Array2::zeros((BLOCK_WIDTH, dim));
    for (pair, position) in flat_mut(&mut positions).chunks_exact_mut(dim).enumerate() {
        position.copy_from_slice(pairs.state(pair, side).0);
    }
    positions
}
