//! What an effective sample costs Metropolis chains, and so how many independent proposals should go with each local move.

use ndarray::{Array1, Array2, ArrayRef2, Axis, concatenate, s};
use ububu_core::linalg::product;
use ububu_core::{Reference, Result};
use ububu_coupling::Mixture;
use ububu_dynamics::metropolis::{Move, States};

use crate::approximation::Approximation;
use crate::approximation::ensemble::{BLOCK_WIDTH, BLOCKS};
use crate::warm_up::{Tuner, WarmUp, smallest};

/// The independent proposals that an iteration may have. It always has local moves too, to free a chain from where the
/// proposals are too sparse.
const COUNTS: [usize; 5] = [1, 2, 3, 5, MOST_PROPOSALS];
pub(super) const MOST_PROPOSALS: usize = 7;
/// The renewal of local moves where none was measured. Convention.
const USUAL_RENEWAL: f64 = 0.5;
/// Reading a state's quantities takes about this many gradients' time, on the corpus.
const READING: f64 = 0.5;

/// The gradients' time that an iteration of these `moves` takes.
pub(super) fn iteration_cost(moves: &[Move]) -> f64 {
    READING + moves.iter().map(Move::mean_steps).sum::<f64>()
}

/// The iterations that are worth one independent draw, if each forgets the state with the chance `renewal`.
pub(super) fn iterations_per_draw(renewal: f64) -> f64 {
    2.0 / renewal - 1.0
}

/// Functions of the state that chains may be slow to forget: each coordinate, each of some slow directions, their
/// sizes, and the whole length.
pub(crate) struct Features {
    directions: Array2<f64>,
    variances: Array1<f64>,
}

impl Features {
    pub fn new(sample: &States, directions: &ArrayRef2<f64>) -> Self {
        let features = Self { directions: directions.to_owned(), variances: Array1::zeros(0) };
        Self { variances: features.at(&sample.position).var_axis(Axis(0), 0.0), ..features }
    }

    fn at(&self, positions: &ArrayRef2<f64>) -> Array2<f64> {
        let signed = concatenate![Axis(1), positions.view(), product(positions, &self.directions.t())];
        let lengths = positions.pow2().sum_axis(Axis(1)).sqrt().insert_axis(Axis(1));
        concatenate![Axis(1), signed, signed.abs(), lengths]
    }

    /// One less the largest autocorrelation. Each of the [`BLOCKS`] lists all its chains at one iteration after another.
    pub fn renewal(&self, positions: &ArrayRef2<f64>) -> f64 {
        let moves = positions.nrows().saturating_sub(BLOCKS * BLOCK_WIDTH);
        if moves == 0 {
            return USUAL_RENEWAL;
        }
        let mut squares = Array1::zeros(self.variances.len());
        for block in positions.axis_chunks_iter(Axis(0), positions.nrows() / BLOCKS) {
            let values = self.at(&block);
            let (earlier, later) = (s![..-(BLOCK_WIDTH as isize), ..], s![BLOCK_WIDTH.., ..]);
            squares += &(&values.slice(later) - &values.slice(earlier)).pow2().sum_axis(Axis(0));
        }
        smallest(squares / &self.variances / (2 * moves) as f64).clamp(1.0 / moves as f64, 1.0)
    }
}

/// How the warm-up's states fare under each kind of move.
#[derive(Clone, Debug)]
pub(crate) struct Mixing {
    /// The log importance weights of the states, and of some independent proposals.
    states: Vec<f64>,
    proposals: Vec<f64>,
    /// The chance that a local move forgets the state.
    pub renewal: f64,
}

impl Default for Mixing {
    fn default() -> Self {
        Self { states: Vec::new(), proposals: Vec::new(), renewal: USUAL_RENEWAL }
    }
}

impl Mixing {
    /// The share of independent proposals that would be accepted.
    pub fn acceptance(&self) -> f64 {
        let chances =
            |own: &f64| self.proposals.iter().map(|weight| (weight - own).min(0.0).exp()).sum::<f64>();
        self.states.iter().map(chances).sum::<f64>()
            / (self.states.len() * self.proposals.len()).max(1) as f64
    }

    /// The cheapest number of proposals to go with these `moves`, and the gradients' time for each effective sample.
    ///
    /// An iteration's mean has as much of a draw's variance as the state has of its weight, and the state outlives the
    /// jumps with that chance. The sample misses rare states that have all the weight, whose part in the variance is taken
    /// to be the rejection rate squared.
    pub fn best_count(&self, moves: &[Move]) -> (usize, f64) {
        let variance = |share: f64| share * iterations_per_draw(1.0 - share * (1.0 - self.renewal));
        let unseen = (1.0 - self.acceptance()).powi(2);
        let cost = |count: usize| {
            let turns = self.proposals.chunks_exact(count).cycle();
            let share = |(own, others): (&f64, &[f64])| {
                1.0 / (1.0 + others.iter().map(|other| (other - own).exp().min(f64::MAX)).sum::<f64>())
            };
            let seen = self.states.iter().zip(turns).map(share).map(variance).sum::<f64>()
                / self.states.len() as f64;
            let iteration = count as f64 * (1.0 + READING) + iteration_cost(moves);
            (count, ((1.0 - unseen) * seen + unseen * variance(1.0)) * iteration)
        };
        let costs = COUNTS.map(cost);
        costs.into_iter().fold(costs[0], |best, next| if next.1 < best.1 { next } else { best })
    }
}

impl Tuner<'_> {
    /// Sets a `sample` of the posterior against fresh proposals.
    pub(crate) fn mixing(&self, reference: &Reference, mixture: &Mixture, sample: &States) -> Result<Mixing> {
        let count = self.options.sample_size.min(self.sample_limit());
        let (_, proposals) = self.proposals(reference, mixture, count)?;
        Ok(Mixing { states: mixture.log_weights(reference, sample), proposals, ..Mixing::default() })
    }

    /// The gradients' time that an effective sample would take the chains that made an approximation.
    pub(crate) fn cost_of_draw(
        &self,
        Approximation { reference, sample, chains, .. }: &Approximation,
    ) -> Result<f64> {
        let renewal = Features::new(sample, &Array2::zeros((0, reference.dim()))).renewal(&sample.position);
        let mixing = Mixing { renewal, ..self.mixing(reference, &Mixture::default(), sample)? };
        Ok(mixing.best_count(chains.as_slice()).1)
    }

    /// Independent proposals that a run would look at, with importance weights whose mean is about 1.
    pub(super) fn weighed_proposals(&self, warm_up: &WarmUp) -> Result<(States, Vec<f64>)> {
        /// Budget: their number, as a share of the effective sample that is wanted, and at the least and the most.
        const COUNT: (f64, usize, usize) = (0.05, 256, 4096);
        /// A run seldom looks at a lighter proposal, and a heavier one is no more than all of an iteration's weight.
        const WEIGHTS: (f64, f64) = (0.01, 8.0);
        let count =
            ((COUNT.0 / self.precision().powi(2)) as usize).clamp(COUNT.1, COUNT.2).min(self.sample_limit());
        let (proposals, logarithms) = self.proposals(&warm_up.reference, &warm_up.mixture, count)?;
        let top = logarithms.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        let mut weights = Array1::from_iter(logarithms.iter().map(|logarithm| (logarithm - top).exp()));
        weights *= count as f64 / weights.sum();
        let kept = Vec::from_iter((0..count).filter(|&proposal| weights[proposal] > WEIGHTS.0));
        Ok((proposals.select(&kept), kept.iter().map(|&proposal| weights[proposal].min(WEIGHTS.1)).collect()))
    }
}
