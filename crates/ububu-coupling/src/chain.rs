use ububu_core::ndarray::ArrayRef2;
use ububu_core::simd::add_scaled;
use ububu_core::{Result, Stream, row_mut};
use ububu_mlmc::Job;

use crate::{CoupledKernel, Pace, Pairs, Side, Term};

/// A Markov chain on any state space, with a coupling under which two copies meet.
pub trait MarkovChain: Sync {
    /// A state. Two chains have met when their states are equal.
    type State: PartialEq;

    /// The number of functions whose stationary means are wanted.
    fn outputs(&self) -> usize;

    /// Overwrites `values` with those functions at `state`.
    fn observe(&self, state: &Self::State, values: &mut [f64]);

    /// A draw from the start law.
    fn start(&self, stream: &mut Stream) -> Self::State;

    /// One transition.
    fn step(&self, state: &mut Self::State, stream: &mut Stream);

    /// One transition of two chains, each of which must have the law of [`step`](Self::step).
    fn coupled_step(&self, leader: &mut Self::State, follower: &mut Self::State, stream: &mut Stream);
}

/// Runs a [`MarkovChain`] as a [`CoupledKernel`], one pair after another. Work is counted in transitions.
pub struct OneAtATime<C>(pub C);

struct Block<'a, C: MarkovChain> {
    chain: &'a C,
    job: &'a Job<'a>,
    pairs: Vec<(C::State, C::State)>,
    values: Vec<f64>,
}

impl<C: MarkovChain> CoupledKernel for OneAtATime<C> {
    type Extra = ();

    fn outputs(&self) -> usize {
        self.0.outputs()
    }

    fn start<'a>(
        &'a self,
        width: usize,
        stream: &mut Stream,
        job: &'a Job<'a>,
    ) -> Result<impl Pairs<Extra = ()> + use<'a, C>> {
        let pairs = (0..width).map(|_| (self.0.start(stream), self.0.start(stream))).collect();
        Ok(Block { chain: &self.0, job, pairs, values: vec![0.0; self.outputs()] })
    }
}

impl<C: MarkovChain> Pairs for Block<'_, C> {
    type Extra = ();

    fn advance(&mut self, paces: &[Pace], stream: &mut Stream) -> Result<()> {
        let mut transitions = 0;
        for ((leader, follower), pace) in self.pairs.iter_mut().zip(paces) {
            match pace {
                Pace::Alone => self.chain.step(leader, stream),
                Pace::Together => self.chain.coupled_step(leader, follower, stream),
                Pace::Resting => continue,
            }
            transitions += 1 + u64::from(*pace == Pace::Together);
        }
        self.job.spend(transitions)
    }

    fn have_met(&self, pair: usize) -> bool {
        self.pairs[pair].0 == self.pairs[pair].1
    }

    fn observe(&mut self, terms: &[Term], sums: &mut ArrayRef2<f64>) -> Result<()> {
        for &Term { pair, side, weight } in terms {
            let (leader, follower) = &self.pairs[pair];
            self.chain.observe(if side == Side::Leader { leader } else { follower }, &mut self.values);
            add_scaled(row_mut(sums, pair), weight, &self.values);
        }
        Ok(())
    }

    fn finish(self) {}
}
