//! A long job on many cores, simulated from measured block costs. `docs/benchmarks.md` gives the method.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use ububu::mlmc::{Block, Budget, Hierarchy, Job, LevelLaw, Scheduler, Sum, Telescope};
use ububu::{Estimator, ModelError, Observer, Plan, Sampler, Settings, Target};

use crate::timing::{gradient_seconds, thread_seconds};

/// The engine's narrowest full block.
const NARROWEST: usize = 8;

/// What a real job costs, piece by piece.
pub struct Costs {
    plan: Plan,
    /// The seconds of tuning on one thread.
    pub tuning: f64,
    /// At least the seconds that it takes to fold a block.
    pub folding: f64,
    /// By level, the seconds for each replica of every block that was timed.
    replicas: Vec<Vec<f64>>,
    /// By width from 1, how much dearer a gradient is than in the narrowest full block.
    penalties: Vec<f64>,
}

impl Costs {
    /// Tunes `target` for a job of about this many core-seconds, and times some of its blocks.
    pub fn measure(target: &dyn Target, settings: &Settings, core_seconds: f64) -> Result<Self, ModelError> {
        let precision = Self::at(target, settings, 1e-3, 0.0)?.precision_for(core_seconds);
        Self::at(target, settings, precision, 1.0)
    }

    /// Times blocks for about `seconds`, or the least that gives a full block of level 0.
    fn at(
        target: &dyn Target,
        settings: &Settings,
        precision: f64,
        seconds: f64,
    ) -> Result<Self, ModelError> {
        let estimator = Estimator::new(target).settings(settings.clone()).seed(1).threads(1);
        let clock = thread_seconds();
        let plan = estimator.clone().precision(precision.max(1e-6)).plan()?;
        let tuning = thread_seconds() - clock;
        let pace = |width| gradient_seconds(target, width, false, 20);
        let penalties = Vec::from_iter((1..=NARROWEST).map(|width| (pace(width) / pace(NARROWEST)).max(1.0)));
        let mut costs = Self { plan, tuning, folding: 0.0, replicas: Vec::new(), penalties };

        // Deep levels are made common, so that a short run times them too.
        let mut trial = costs.plan.clone();
        if trial.law.first_share > 0.0 {
            trial.law = LevelLaw::stratified(0.25, 4.0);
        }
        let mut count = 256;
        loop {
            let clock = thread_seconds();
            costs.replicas = costs.time_blocks(&estimator, &trial, count)?;
            if thread_seconds() - clock > seconds / 3.0 {
                break;
            }
            count *= 4;
        }
        if seconds > 0.0 {
            let folding = Folding::default();
            estimator.replicas(count).observer(&folding).run_plan(&costs.plan)?;
            let (_, seconds, blocks) = folding.0.into_inner()?;
            costs.folding = seconds / blocks;
        }
        Ok(costs)
    }

    /// Runs `count` replicas on one thread. A dry run with the same seed says which block was which.
    fn time_blocks(
        &self,
        estimator: &Estimator<'_>,
        plan: &Plan,
        count: u64,
    ) -> Result<Vec<Vec<f64>>, ModelError> {
        let stamps = Stamps::default();
        estimator.clone().replicas(count).observer(&stamps).run_plan(plan)?;
        let (stamps, blocks) =
            (stamps.0.into_inner()?, self.order(plan.law, Budget::Replicas(count), 1)?.concat());
        if stamps.len() != blocks.len() + 1 {
            return Err(
                format!("a run had {} blocks, and its dry run {}", stamps.len() - 1, blocks.len()).into()
            );
        }
        let mut levels = Vec::new();
        for (&(level, width), ends) in
            blocks.iter().zip(stamps.windows(2)).filter(|(block, _)| block.1 >= NARROWEST)
        {
            levels.resize(levels.len().max(level as usize + 1), Vec::new());
            levels[level as usize].push((ends[1] - ends[0]) / width as f64);
        }
        Ok(levels.into_iter().take_while(|level| !level.is_empty()).collect())
    }

    /// The seconds of the `index`th block of a run. Levels too deep to have been timed go by their gradients.
    pub fn block(&self, level: u32, width: usize, index: usize) -> f64 {
        let timed = level.min(self.replicas.len() as u32 - 1);
        let growth = match &self.plan.sampler {
            Sampler::Langevin(langevin) => langevin.cost(level) / langevin.cost(timed),
            _ => f64::from(level - timed).exp2(),
        };
        let times = &self.replicas[timed as usize];
        times[index % times.len()] * growth * width as f64 * self.penalties[width.min(NARROWEST) - 1]
    }

    /// The most replicas in a block, by the engine's rule. Timing the blocks fails if the two part.
    pub fn block_width(&self, level: u32) -> usize {
        let widest = match &self.plan.sampler {
            Sampler::Langevin(langevin) => langevin.block_width,
            Sampler::Metropolis(metropolis) => metropolis.block_width,
            _ => unreachable!("auto picks one of those two"),
        };
        (widest >> level.min(16)).max(widest.min(NARROWEST))
    }

    fn precision_for(&self, core_seconds: f64) -> f64 {
        let replica = |level| self.plan.law.share(level) * self.block(level, NARROWEST, 0) / NARROWEST as f64;
        // The stages together run about half as much again as the forecast says.
        (1.5 * self.plan.variance_forecast * (0..12).map(replica).sum::<f64>() / core_seconds).sqrt()
    }

    /// The level and width of each block of each stage, in the order that the real telescope hands them out.
    fn order(&self, law: LevelLaw, budget: Budget, seed: u64) -> Result<Vec<Vec<(u32, usize)>>, ModelError> {
        let dry = DryRun { costs: self, stages: Mutex::default() };
        Telescope::new(law, seed).run(&dry, budget, &Scheduler::new(Some(1), &dry)?)?;
        Ok(dry.stages.into_inner()?)
    }

    /// The job's blocks by stage, as seconds, when the levels' counts come from `seed`.
    pub fn stages(&self, core_seconds: f64, seed: u64) -> Result<Vec<Vec<f64>>, ModelError> {
        let Plan { law, variance_forecast, least_replicas, .. } = self.plan;
        let precision = self.precision_for(core_seconds);
        let stages =
            self.order(law, Budget::Precision { precision, variance_forecast, least_replicas }, seed)?;
        let seconds = |(index, &(level, width))| self.block(level, width, index);
        Ok(stages.iter().map(|blocks| blocks.iter().enumerate().map(seconds).collect()).collect())
    }
}

/// On one thread, the time from each block's last step until it has been folded. It holds the time of the latest
/// step, the sum of those times, and their number.
#[derive(Default)]
struct Folding(Mutex<(Option<Instant>, f64, f64)>);

impl Observer for Folding {
    fn cancelled(&self) -> bool {
        self.0.lock().expect("no panic").0 = Some(Instant::now());
        false
    }

    fn progress(&self, _: f64, _: f64) {
        let (step, seconds, blocks) = &mut *self.0.lock().expect("no panic");
        *seconds += step.map_or(0.0, |step| step.elapsed().as_secs_f64());
        *blocks += 1.0;
    }
}

/// The calling thread's CPU time, at the start of a run's one stage and after each block.
#[derive(Default)]
struct Stamps(Mutex<Vec<f64>>);

impl Observer for Stamps {
    fn phase(&self, _: &str) {
        *self.0.lock().expect("no panic") = vec![thread_seconds()];
    }

    fn progress(&self, _: f64, _: f64) {
        self.0.lock().expect("no panic").push(thread_seconds());
    }
}

/// A hierarchy that only notes its blocks, and whose errors are just as forecast.
struct DryRun<'a> {
    costs: &'a Costs,
    stages: Mutex<Vec<Vec<(u32, usize)>>>,
}

impl Observer for DryRun<'_> {
    fn phase(&self, _: &str) {
        self.stages.lock().expect("no panic").push(Vec::new());
    }
}

impl Hierarchy for DryRun<'_> {
    type Extra = ();

    fn outputs(&self) -> usize {
        0
    }

    fn run_block(&self, block: Block<'_>, _: &Job<'_>) -> ububu::Result<()> {
        let mut stages = self.stages.lock().expect("no panic");
        stages.last_mut().expect("a stage is open").push((block.level, block.differences.nrows()));
        Ok(())
    }

    fn block_width(&self, level: u32) -> usize {
        self.costs.block_width(level)
    }

    fn squared_errors(&self, sum: &Sum<()>) -> Vec<f64> {
        vec![self.costs.plan.variance_forecast / sum.effective_size()]
    }
}

/// The seconds that a stage takes. Each block goes to the first free core, but not before the block `window` places
/// earlier has been folded, and one thread folds the blocks in order.
pub fn makespan(blocks: &[f64], cores: usize, window: usize, folding: f64) -> f64 {
    let mut free = BinaryHeap::from(vec![Reverse(Duration::ZERO); cores]);
    let (mut folds, mut folded) = (VecDeque::new(), Duration::ZERO);
    for &block in blocks {
        let released = if folds.len() == window { folds.pop_front() } else { None };
        let Reverse(idle) = free.pop().expect("there is a core");
        let end = idle.max(released.unwrap_or_default()) + Duration::from_secs_f64(block);
        free.push(Reverse(end));
        folded = folded.max(end) + Duration::from_secs_f64(folding);
        folds.push_back(folded);
    }
    folded.as_secs_f64()
}

#[cfg(test)]
mod tests {
    use super::makespan;

    #[test]
    fn a_stage_waits_for_cores_for_its_window_and_for_folding() {
        let blocks = [4.0, 1.0, 1.0, 1.0, 1.0];
        assert_eq!(makespan(&blocks, 1, 100, 0.0), 8.0);
        assert_eq!(makespan(&blocks, 2, 100, 0.0), 4.0);
        // Only two short blocks fit behind the long one.
        assert_eq!(makespan(&blocks, 2, 3, 0.0), 5.0);
        assert_eq!(makespan(&blocks, 5, 100, 2.0), 14.0);
    }
}
