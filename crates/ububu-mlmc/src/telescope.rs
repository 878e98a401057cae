use ububu_core::ndarray::Array2;
use ububu_core::{Error, Purpose, Result, StreamKey};

use crate::law::Quota;
use crate::staging::History;
use crate::{Block, Budget, Hierarchy, Level, LevelLaw, Merge, Moments, Scheduler, Stage, Sum};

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

    /// Runs stages until the budget is spent.
    pub fn run<H: Hierarchy>(
        &self,
        hierarchy: &H,
        budget: Budget,
        scheduler: &Scheduler<'_>,
    ) -> Result<Sum<H::Extra>> {
        self.law.validate()?;
        budget.validate()?;
        let observer = scheduler.observer();
        let cost_of = |level: usize, replicas: f64| replicas * hierarchy.cost(level as u32);
        let cost_per_replica: f64 = (0..8).map(|level| cost_of(level, self.law.share(level as u32))).sum();
        let mut sum = Sum { stages: Vec::new(), pairs: hierarchy.paired_outputs() };
        let (mut history, mut done) = (None, 0.0);
        loop {
            let next = budget.next_stage(history)?;
            observer.phase(&format!("stage {}", sum.stages.len() + 1));
            let key = StreamKey { stage: sum.stages.len() as u32, ..self.key };
            let quotas =
                self.law.draw(next.replicas, &mut StreamKey { purpose: Purpose::Levels, ..key }.stream());
            let cost: f64 =
                quotas.iter().enumerate().map(|(level, quota)| cost_of(level, quota.count as f64)).sum();
            let expected =
                done + cost + (next.remaining_replicas - next.replicas as f64).max(0.0) * cost_per_replica;
            let levels = run_levels(hierarchy, &quotas, key, scheduler, |level, replicas| {
                done += cost_of(level, replicas as f64);
                observer.progress(done.min(expected), expected);
            })?;
            sum.stages.push(Stage { weight: next.weight, levels, law: self.law });
            if next.is_last {
                return Ok(sum);
            }
            history = Some(History {
                stages: sum.stages.len(),
                weight: sum.total_weight(),
                effective_size: sum.effective_size(),
                worst_squared_error: hierarchy.squared_errors(&sum).into_iter().fold(0.0, f64::max),
            });
        }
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
        let quotas: Vec<_> = counts.iter().map(|&count| Quota::fixed(count)).collect();
        let levels = run_levels(hierarchy, &quotas, key, scheduler, |_, _| ())?;
        // No level follows, as if they became infinitely rare.
        let stage = Stage { weight: 1.0, levels, law: LevelLaw::stratified(0.0, f64::INFINITY) };
        Ok(Sum { stages: vec![stage], pairs: hierarchy.paired_outputs() })
    }
}

/// Runs every level's quota in blocks, and tells `finished` the level and width of each.
fn run_levels<H: Hierarchy>(
    hierarchy: &H,
    quotas: &[Quota],
    key: StreamKey,
    scheduler: &Scheduler<'_>,
    mut finished: impl FnMut(usize, u64),
) -> Result<Vec<Level<H::Extra>>> {
    let (outputs, pairs) = (hierarchy.outputs(), hierarchy.paired_outputs());
    let empty = Moments::of(&Array2::zeros((0, outputs)), &pairs);
    let mut levels: Vec<Level<H::Extra>> = quotas
        .iter()
        .map(|&quota| Level { moments: empty.clone(), extra: Default::default(), work: 0, quota })
        .collect();
    // Deep blocks take longest, so they start first.
    let blocks = quotas.iter().enumerate().rev().flat_map(|(level, quota)| {
        let width = hierarchy.block_width(level as u32).max(1) as u64;
        (0..quota.count.div_ceil(width)).map(move |index| {
            (StreamKey { level: level as u32, index, ..key }, width.min(quota.count - index * width) as usize)
        })
    });
    let mut work_before = scheduler.work();
    scheduler.fold(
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
            Ok((key.level as usize, Moments::of(&differences, &pairs), extra))
        },
        |(level, moments, extra)| {
            levels[level].moments.merge(&moments, &pairs);
            levels[level].extra.merge(extra);
            levels[level].work += scheduler.work() - std::mem::replace(&mut work_before, scheduler.work());
            finished(level, moments.count());
        },
    )?;
    Ok(levels)
}
