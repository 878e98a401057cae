//! Removes the burn-in bias from your own Markov chain: here a Metropolis walk on the counts 0, 1, 2, …
//! whose stationary law is Poisson(4), started far away at 20.
//!
//! `cargo run --release -p ububu-examples --example own_chain`

use ububu::base::Stream;
use ububu::coupling::{MarkovChain, MeetingEstimator, Meetings, OneAtATime, Schedule};
use ububu::mlmc::{Budget, LevelLaw, Scheduler, Telescope};

const RATE: f64 = 4.0;

struct Walk;

impl Walk {
    /// One transition, given its two uniform numbers.
    fn moved(count: u32, direction: f64, acceptance: f64) -> u32 {
        if direction < 0.5 {
            count + u32::from(acceptance < RATE / f64::from(count + 1))
        } else {
            count - u32::from(acceptance < f64::from(count) / RATE)
        }
    }
}

impl MarkovChain for Walk {
    type State = u32;

    fn outputs(&self) -> usize {
        1
    }

    fn observe(&self, count: &u32, values: &mut [f64]) {
        values[0] = f64::from(*count);
    }

    fn start(&self, _: &mut Stream) -> u32 {
        20
    }

    fn step(&self, count: &mut u32, stream: &mut Stream) {
        *count = Self::moved(*count, stream.uniform(), stream.uniform());
    }

    /// Chains that share their random numbers drift together, and meet.
    fn coupled_step(&self, leader: &mut u32, follower: &mut u32, stream: &mut Stream) {
        let (direction, acceptance) = (stream.uniform(), stream.uniform());
        *leader = Self::moved(*leader, direction, acceptance);
        *follower = Self::moved(*follower, direction, acceptance);
    }
}

fn main() -> ububu::Result<()> {
    // This burn-in is far too short for the plain average to be right. The correction makes up for it.
    let schedule = Schedule { burn_in: 10, samples: 100, lag: 30, patience: 100_000 };
    let estimator = MeetingEstimator::new(OneAtATime(Walk), schedule)?;
    let telescope = Telescope::new(LevelLaw::single_level(), 1);
    let sum = telescope.run(&estimator, Budget::Replicas(20_000), &Scheduler::new(None, &())?)?;

    let (mean, meetings) = (sum.estimate(0), Meetings::of(&sum));
    let (low, high) = mean.interval(0.95);
    println!("mean {:.3}, with the 95% interval {low:.3} to {high:.3}", mean.value);
    println!("pairs met after {:.0} iterations on average", meetings.mean());
    println!(
        "after 150 iterations the chain is within {:.3} of its law",
        meetings.total_variation_bound(30, 150)
    );
    assert!((mean.value - RATE).abs() < 4.0 * mean.variance.sqrt());
    Ok(())
}
