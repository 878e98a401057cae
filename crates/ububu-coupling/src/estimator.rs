use serde::{Deserialize, Serialize};
use ububu_core::ndarray::ArrayRef2;
use ububu_core::{Result, Stream, require};
use ububu_mlmc::{Block, Hierarchy, Job, Merge};

use crate::Meetings;

/// Which iterations a meeting-time estimator averages. Fix it before the run, from a pilot.
///
/// Chains X and Y have the same start law and kernel. X runs L iterations ahead, and X_t = Y_{t−L} from the
/// meeting time τ on. Then
///
/// H = mean of f(X_k), …, f(X_m) + Σ_{t = k+L}^{τ−1} w_t (f(X_t) − f(Y_{t−L}))
///
/// has the stationary mean of f as its expectation (Jacob, O'Leary and Atchadé, 2020). With one sample and
/// a lag of 1 it is the estimator of Glynn and Rhee (2014).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Schedule {
    /// k, the first iteration averaged. A high quantile of the meeting times is a good choice.
    pub burn_in: u64,
    /// m − k + 1, the number of iterations averaged.
    pub samples: u64,
    /// L. A lag near k keeps the corrections small, at no extra cost.
    pub lag: u64,
    /// A pair that has run this many iterations together without meeting fails the run.
    pub patience: u64,
}

impl Schedule {
    /// Refuses a schedule that averages nothing or would overflow.
    pub fn validate(&self) -> Result<()> {
        const MOST: u64 = 1_000_000_000;
        require(self.burn_in <= MOST, "burn_in", "at most 10⁹", self.burn_in)?;
        require((1..=MOST).contains(&self.samples), "samples", "from 1 to 10⁹", self.samples)?;
        require((1..=MOST).contains(&self.lag), "lag", "from 1 to 10⁹", self.lag)
    }

    /// m, the last iteration averaged.
    pub fn last(&self) -> u64 {
        self.burn_in + self.samples - 1
    }

    /// The weight of f(X_t) in the plain average.
    pub fn average_weight(&self, time: u64) -> f64 {
        if (self.burn_in..=self.last()).contains(&time) { 1.0 / self.samples as f64 } else { 0.0 }
    }

    /// w_t, the weight of f(X_t) − f(Y_{t−L}) for a pair that has not met by time t.
    pub fn correction_weight(&self, time: u64) -> f64 {
        // The number of averaged iterations that lie a whole, positive number of lags before t.
        let furthest = time.saturating_sub(self.burn_in) / self.lag;
        let nearest = time.saturating_sub(self.last()).max(self.lag).div_ceil(self.lag);
        (furthest + 1).saturating_sub(nearest) as f64 / self.samples as f64
    }
}

/// What one pair does in an iteration.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pace {
    /// X moves and Y does not: it has not begun, or has met X.
    Alone,
    /// X and Y make a coupled move.
    Together,
    /// The pair has finished.
    Resting,
}

/// One chain of a pair.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// X.
    Leader,
    /// Y.
    Follower,
}

/// A chain whose present outputs count towards its pair's estimate.
#[derive(Clone, Copy, Debug)]
pub struct Term {
    /// The pair's place in its block.
    pub pair: usize,
    /// Which of its chains.
    pub side: Side,
    /// The factor on the outputs.
    pub weight: f64,
}

/// A block of independent pairs of chains, in flight.
pub trait Pairs {
    /// What the block gives beside its estimates.
    type Extra: Merge;

    /// Makes one iteration of each pair at its pace. Each chain must move by the same kernel at any pace.
    fn advance(&mut self, paces: &[Pace], stream: &mut Stream) -> Result<()>;

    /// Whether a pair's chains are equal, after an iteration together.
    fn have_met(&self, pair: usize) -> bool;

    /// Adds each term's weighted outputs to its pair's row of `sums`.
    fn observe(&mut self, terms: &[Term], sums: &mut ArrayRef2<f64>) -> Result<()>;

    /// Ends the block.
    fn finish(self) -> Self::Extra;
}

/// A Markov kernel with a coupling, run in blocks. [`MarkovChain`](crate::MarkovChain) is the simple form.
pub trait CoupledKernel: Sync {
    /// What a block gives beside its estimates.
    type Extra: Merge;

    /// The number of functions averaged.
    fn outputs(&self) -> usize;

    /// Starts `width` pairs, with all their chains drawn from one law.
    fn start<'a>(
        &'a self,
        width: usize,
        stream: &mut Stream,
        job: &'a Job<'a>,
    ) -> Result<impl Pairs<Extra = Self::Extra> + use<'a, Self>>;
}

/// The time-averaged, lagged Glynn–Rhee estimator, as a hierarchy with one level. Run it with
/// [`LevelLaw::single_level`](ububu_mlmc::LevelLaw::single_level).
pub struct MeetingEstimator<K> {
    kernel: K,
    schedule: Schedule,
}

impl<K: CoupledKernel> MeetingEstimator<K> {
    /// Checks the schedule.
    pub fn new(kernel: K, schedule: Schedule) -> Result<Self> {
        schedule.validate()?;
        Ok(Self { kernel, schedule })
    }
}

impl<K: CoupledKernel> Hierarchy for MeetingEstimator<K> {
    type Extra = (Meetings, K::Extra);

    fn outputs(&self) -> usize {
        self.kernel.outputs()
    }

    fn run_block(&self, mut block: Block<'_>, job: &Job<'_>) -> Result<Self::Extra> {
        if block.level > 0 {
            return Ok(Default::default());
        }
        let schedule = self.schedule;
        let width = block.differences.nrows();
        let mut pairs = self.kernel.start(width, block.stream, job)?;
        let mut meetings = Meetings::default();
        let (mut met, mut paces, mut terms) = (vec![false; width], vec![Pace::Alone; width], Vec::new());
        for time in 0.. {
            let (average, correction) = (schedule.average_weight(time), schedule.correction_weight(time));
            terms.clear();
            for (pair, (met, pace)) in met.iter_mut().zip(&mut paces).enumerate() {
                if *pace == Pace::Together && pairs.have_met(pair) {
                    *met = true;
                    meetings.record(time - schedule.lag);
                }
                let correction = if *met { 0.0 } else { correction };
                let weights = [(Side::Leader, average + correction), (Side::Follower, -correction)];
                let counted = weights.into_iter().filter(|&(_, weight)| weight != 0.0);
                terms.extend(counted.map(|(side, weight)| Term { pair, side, weight }));
                *pace = match *met {
                    false if time >= schedule.lag => Pace::Together,
                    true if time >= schedule.last() => Pace::Resting,
                    _ => Pace::Alone,
                };
            }
            if !terms.is_empty() {
                pairs.observe(&terms, &mut block.differences)?;
            }
            if paces.iter().all(|&pace| pace == Pace::Resting) {
                break;
            }
            if time >= schedule.lag.saturating_add(schedule.patience) && met.contains(&false) {
                return Err(Meetings::too_slow(schedule.patience));
            }
            job.spend(0)?;
            pairs.advance(&paces, block.stream)?;
        }
        Ok((meetings, pairs.finish()))
    }
}
