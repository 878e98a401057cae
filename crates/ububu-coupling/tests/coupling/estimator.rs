use proptest::prelude::*;
use ububu_core::{Error, Result, Stream};
use ububu_coupling::{MarkovChain, MeetingEstimator, Meetings, OneAtATime, Schedule};
use ububu_mlmc::{Budget, LevelLaw, Scheduler, Sum, Telescope};

use crate::seeded;

/// A chain on {false, true} that starts false, and with probability `refresh` is redrawn from Bernoulli(0.7).
/// After t steps it is true with probability 0.7 (1 − (1 − refresh)ᵗ).
struct Sticky {
    refresh: f64,
}

impl MarkovChain for Sticky {
    type State = bool;

    fn outputs(&self) -> usize {
        1
    }

    fn observe(&self, &state: &bool, values: &mut [f64]) {
        values[0] = f64::from(state);
    }

    fn start(&self, _: &mut Stream) -> bool {
        false
    }

    fn step(&self, state: &mut bool, stream: &mut Stream) {
        self.coupled_step(state, &mut false, stream);
    }

    fn coupled_step(&self, leader: &mut bool, follower: &mut bool, stream: &mut Stream) {
        if stream.uniform() < self.refresh {
            *leader = stream.uniform() < 0.7;
            *follower = *leader;
        }
    }
}

fn run(schedule: Schedule) -> Result<Sum<(Meetings, ())>> {
    let estimator = MeetingEstimator::new(OneAtATime(Sticky { refresh: 0.1 }), schedule)?;
    Telescope::new(LevelLaw::single_level(), 1).run(
        &estimator,
        Budget::Replicas(40_000),
        &Scheduler::new(Some(1), &())?,
    )
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn every_schedule_is_unbiased(burn_in in 0..8u64, samples in 1..12u64, lag in 1..15u64) {
        let schedule = Schedule { burn_in, samples, lag, patience: 10_000 };
        let estimate = run(schedule).unwrap().estimate(0);
        let error = estimate.variance.sqrt();
        prop_assert!((estimate.value - 0.7).abs() < 4.0 * error);
        // The test has power: the plain average of the same iterations would fail it.
        let plain: f64 = (0..40).map(|t| schedule.average_weight(t) * 0.7 * (1.0 - 0.9f64.powi(t as i32))).sum();
        prop_assert!((plain - 0.7).abs() > 8.0 * error);
    }

    #[test]
    fn a_correction_counts_the_averaged_iterations_behind_it(burn_in in 0..20u64, samples in 1..20u64, lag in 1..9u64) {
        let schedule = Schedule { burn_in, samples, lag, patience: 0 };
        for time in 0..80 {
            let behind = (burn_in..=schedule.last()).filter(|&start| start < time && (time - start) % lag == 0).count();
            prop_assert_eq!(schedule.correction_weight(time), behind as f64 / samples as f64);
        }
    }
}

#[test]
fn the_total_variation_bound_lies_above_the_exact_distance_and_near_it() {
    let meetings = Meetings::of(&run(Schedule { burn_in: 0, samples: 1, lag: 5, patience: 10_000 }).unwrap());
    assert_eq!(meetings.pairs(), 40_000);
    for iterations in [1, 5, 10, 20] {
        // This coupling is optimal, so the bound is the distance itself. Its standard error is below 0.008.
        let exact = 0.7 * 0.9f64.powi(iterations as i32);
        assert!((meetings.total_variation_bound(5, iterations) - exact).abs() < 4.0 * 0.008, "{iterations}");
    }
}

#[test]
fn a_pair_that_does_not_meet_fails_the_run() {
    let outcome = run(Schedule { burn_in: 0, samples: 100, lag: 5, patience: 30 });
    assert!(matches!(outcome, Err(Error::Unreliable(cause)) if cause.contains("did not meet in 30")));
}
