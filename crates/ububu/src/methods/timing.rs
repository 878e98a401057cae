//! Turning a time into a number of replicas. Stopping the main run by the clock would favour cheap replicas.

use std::time::Instant;

use ububu_core::Result;
use ububu_mlmc::{Hierarchy, Telescope};

use crate::Plan;
use crate::goal::Goal;
use crate::warm_up::Tuner;

impl Tuner<'_> {
    /// Under a time budget, tunes for about the precision that the pace so far would reach in it.
    pub fn take_pace(&self, seconds_so_far: f64) {
        if let Goal::Seconds(seconds) = self.goal.get() {
            let gradients = self.scheduler.work() as f64 / seconds_so_far * seconds;
            self.goal.set(Goal::Precision((3.0 / (1.0 + gradients)).sqrt().clamp(1e-6, 0.1)));
        }
    }

    /// The replicas of `plan` that fit into the next `seconds`, from the time that some discarded ones take.
    pub fn replicas_within(&self, plan: &Plan, seconds: f64) -> Result<u64> {
        self.scheduler.observer().phase("timing the chains");
        self.with_transport(&plan.transport, |tuner| tuner.timed_replicas(plan, seconds))
    }

    fn timed_replicas(&self, plan: &Plan, seconds: f64) -> Result<u64> {
        let (clock, mut size) = (Instant::now(), 8.0);
        let setting = plan.setting(self.model);
        let levels = plan.sampler.levels(setting)?;
        let cost_per_replica: f64 = (0..12).map(|level| plan.law.share(level) * levels.cost(level)).sum();
        while clock.elapsed().as_secs_f64() < seconds {
            let counts =
                (0..).map(|level| (size * plan.law.share(level)) as u64).take_while(|&count| count > 0);
            let (counts, trial) = (Vec::from_iter(counts), Instant::now());
            Telescope::pilot(&levels, &counts, self.key("timing"), self.scheduler)?;
            let taken = trial.elapsed().as_secs_f64();
            if taken > (0.03 * seconds).min(10.0) {
                let done: f64 =
                    (0..).zip(counts).map(|(level, count)| count as f64 * levels.cost(level)).sum();
                let left = seconds - clock.elapsed().as_secs_f64();
                return Ok((0.95 * left / taken * done / cost_per_replica).min(1e12) as u64);
            }
            size *= 3.0;
        }
        Ok(0)
    }
}
