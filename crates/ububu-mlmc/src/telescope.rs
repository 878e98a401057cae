use ububu_core::ndarray::Array2;
use ububu_core::{Error, Purpose, Result, StreamKey};

use crate::law::Quota;
use crate::{Block, Budget, Hierarchy, Level, LevelLaw, Merge, Moments, Progress, Scheduler, Stage, Sum};

/// Runs a [`Hierarchy`] at random levels.
#[derive(Clone, Copy, Debug)]
pub struct Telescope {
    law: LevelLaw,
    key: StreamKey,
}

impl Telescope {
    /// A telescope whose randomness all comes from `seed`.
    pub fn new(law: LevelLaw, seed: u64) -> Self {
        Self { law, key: StreamKey { seed, ..StreamKey::default() } }
    }

    /// A telescope that is independent of those with the same seed and another `shard`. The default is 0.
    #[must_use]
    pub fn shard(self, shard: u32) -> Self {
        Self { key: StreamKey { shard, ..self.key }, ..self }
    }

    /// Runs stages until the budget is spent.
    pub fn run<H: Hierarchy>(
        &self,
        hierarchy: &H,
        budget: Budget,
        scheduler: &Scheduler<'_>,
    ) -> Result<Sum<H::Extra>> {
        let mut progress = Progress::default();
        self.resume(hierarchy, budget, scheduler, &mut progress, &mut |_| Ok(()))?;
        Ok(progress.finished)
    }

    /// Takes `progress` to the end of the budget, and shows it to `after_block` whenever it has grown. After
    /// an error it is still whole, and can be resumed again.
    pub fn resume<H: Hierarchy>(
        &self,
        hierarchy: &H,
        budget: Budget,
        scheduler: &Scheduler<'_>,
        progress: &mut Progress<H::Extra>,
        after_block: &mut dyn FnMut(&Progress<H::Extra>) -> Result<()>,
    ) -> Result<()> {
        self.law.validate()?;
        budget.validate()?;
        progress.finished.pairs = hierarchy.paired_outputs();
        let observer = scheduler.observer();
        let cost_per_replica: f64 = (0..8).map(|level| self.law.share(level) * hierarchy.cost(level)).sum();
        let cost = |progress: &Progress<H::Extra>, count: fn(&Level<H::Extra>) -> u64| -> f64 {
            let levels = progress.stages().flat_map(|stage| stage.levels.iter().zip(0..));
            levels.map(|(level, index)| count(level) as f64 * hierarchy.cost(index)).sum()
        };
        while !progress.is_complete {
            let key = StreamKey { stage: progress.finished.stages.len() as u32, ..self.key };
            observer.phase(&format!("stage {}", key.stage + 1));
            let (next, stage) = match progress.open.take() {
                Some(open) => open,
                None => {
                    let next = budget.next_stage(progress.history(hierarchy))?;
                    let mut stream = StreamKey { purpose: Purpose::Levels, ..key }.stream();
                    let levels = empty_levels(hierarchy, self.law.draw(next.replicas, &mut stream));
                    (next, Stage { weight: next.weight, levels, law: self.law })
                }
            };
            let blocks = remaining_blocks(hierarchy, &stage.levels, key);
            progress.open = Some((next, stage));
            let later = (next.remaining_replicas - next.replicas as f64).max(0.0) * cost_per_replica;
            let expected = cost(progress, |level| level.quota.count) + later;
            run_blocks(hierarchy, blocks, scheduler, |block| {
                let (_, stage) = progress.open.as_mut().expect("the stage is open");
                block.add_to(&mut stage.levels, &progress.finished.pairs);
                observer.progress(cost(progress, |level| level.moments.count()), expected);
                after_block(progress)
            })?;
            progress.finished.stages.extend(progress.open.take().map(|(_, stage)| stage));
            progress.is_complete = next.is_last;
        }
        Ok(())
    }

    /// Runs `counts[l]` replicas of each level l and none deeper, on the streams under `key`. The sum is
    /// biased, and serves to choose settings.
    pub fn pilot<H: Hierarchy>(
        hierarchy: &H,
        counts: &[u64],
        key: StreamKey,
        scheduler: &Scheduler<'_>,
    ) -> Result<Sum<H::Extra>> {
        if counts.is_empty() || counts.contains(&0) {
            return Err(Error::Input(format!("a pilot needs replicas at every level, but has {counts:?}")));
        }
        let pairs = hierarchy.paired_outputs();
        let mut levels = empty_levels(hierarchy, counts.iter().map(|&count| Quota::fixed(count)).collect());
        run_blocks(hierarchy, remaining_blocks(hierarchy, &levels, key), scheduler, |block| {
            block.add_to(&mut levels, &pairs);
            Ok(())
        })?;
        // No level follows, as if they became infinitely rare.
        let stage = Stage { weight: 1.0, levels, law: LevelLaw::stratified(0.0, f64::INFINITY) };
        Ok(Sum { stages: vec![stage], pairs })
    }
}

fn empty_levels<H: Hierarchy>(hierarchy: &H, quotas: Vec<Quota>) -> Vec<Level<H::Extra>> {
    let empty = Moments::of(&Array2::zeros((0, hierarchy.outputs())), &hierarchy.paired_outputs());
    let level = |quota| Level { moments: empty.clone(), extra: Default::default(), work: 0, quota };
    quotas.into_iter().map(level).collect()
}

/// The key and width of each block that the levels still lack.
///
/// The levels with random counts are the deepest and slowest, and go first. The others then advance abreast,
/// so that a stage that is cut short has some of each.
fn remaining_blocks<H: Hierarchy>(
    hierarchy: &H,
    levels: &[Level<H::Extra>],
    key: StreamKey,
) -> impl Iterator<Item = (StreamKey, usize)> + use<H> {
    let mut queues: Vec<_> = (0..)
        .zip(levels)
        .map(|(index, level)| {
            (level.quota, level.moments.count(), hierarchy.block_width(index).max(1) as u64)
        })
        .collect();
    std::iter::from_fn(move || {
        let rank = |&(quota, started, _): &(Quota, u64, u64)| match quota.fixed {
            true => started as f64 / quota.count as f64,
            false => -1.0,
        };
        let unfinished = queues.iter_mut().enumerate().rev().filter(|(_, queue)| queue.1 < queue.0.count);
        let (level, (quota, started, width)) = unfinished.min_by(|a, b| rank(a.1).total_cmp(&rank(b.1)))?;
        let (index, replicas) = (*started / *width, (*width).min(quota.count - *started));
        *started += replicas;
        Some((StreamKey { level: level as u32, index, ..key }, replicas as usize))
    })
}

/// What a block adds to its level.
struct Finished<E> {
    level: usize,
    moments: Moments,
    extra: E,
    work: u64,
}

impl<E: Merge> Finished<E> {
    fn add_to(self, levels: &mut [Level<E>], pairs: &[(usize, usize)]) {
        let level = &mut levels[self.level];
        level.moments.merge(&self.moments, pairs);
        level.extra.merge(self.extra);
        level.work += self.work;
    }
}

fn run_blocks<H: Hierarchy>(
    hierarchy: &H,
    blocks: impl Iterator<Item = (StreamKey, usize)>,
    scheduler: &Scheduler<'_>,
    finished: impl FnMut(Finished<H::Extra>) -> Result<()>,
) -> Result<()> {
    let (outputs, pairs) = (hierarchy.outputs(), hierarchy.paired_outputs());
    scheduler.try_fold(
        blocks,
        |(key, width), job| {
            let mut differences = Array2::zeros((width, outputs));
            let block =
                Block { level: key.level, stream: &mut key.stream(), differences: differences.view_mut() };
            let extra = hierarchy.run_block(block, job)?;
            if let Some(((_, output), value)) =
                differences.indexed_iter().find(|(_, value)| !value.is_finite())
            {
                return Err(Error::Unreliable(format!("output {output} of level {} was {value}", key.level)));
            }
            let moments = Moments::of(&differences, &pairs);
            // An observer that times a block's folding sees here that its own work has ended.
            job.spend(0)?;
            Ok(Finished { level: key.level as usize, moments, extra, work: job.spent() })
        },
        finished,
    )
}
