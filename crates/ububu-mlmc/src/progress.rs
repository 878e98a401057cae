use crate::law::{FIXED_FROM, Quota};
use crate::staging::{History, NextStage};
use crate::{Hierarchy, Stage, Sum};

/// A stage that was cut short counts only once its level 0 has this many replicas.
const LEAST_PART: u64 = 128;

/// A run, as far as it has got. It is plain data, from which [`Telescope::resume`](crate::Telescope::resume)
/// ends with the same bits as a run that never stopped. Files hold it as a [`StoredProgress`](crate::StoredProgress).
#[derive(Clone, Debug)]
pub struct Progress<E> {
    pub(crate) finished: Sum<E>,
    /// The stage under way. Each of its levels holds its first blocks, with no gaps.
    pub(crate) open: Option<(NextStage, Stage<E>)>,
    /// How many stages belong to the budgets before the present one.
    pub(crate) inherited: usize,
    pub(crate) is_complete: bool,
}

impl<E> Default for Progress<E> {
    fn default() -> Self {
        let finished = Sum { stages: Vec::new(), pairs: Vec::new() };
        Self { finished, open: None, inherited: 0, is_complete: false }
    }
}

impl<E> Progress<E> {
    /// The work that its replicas have [spent](crate::Job::spend).
    pub fn work(&self) -> u64 {
        self.stages().flat_map(|stage| &stage.levels).map(|level| level.work).sum()
    }

    /// The by-product of each level of each stage.
    pub fn extras(&self) -> impl Iterator<Item = &E> {
        self.stages().flat_map(|stage| &stage.levels).map(|level| &level.extra)
    }

    /// Whether its budget is spent.
    pub fn is_complete(&self) -> bool {
        self.is_complete
    }

    /// The sum as it stood before the last [extension](Self::extend), if there was one.
    pub fn into_earlier_sum(mut self) -> Option<Sum<E>> {
        self.finished.stages.truncate(self.inherited);
        Self { open: None, is_complete: false, ..self }.into_sum()
    }

    /// Reopens a complete run for a further budget. What it holds keeps the weight `kept`, which is below 1
    /// and must not depend on its replicas, and the stages to come share the rest.
    pub fn extend(&mut self, kept: f64) {
        assert!(self.is_complete, "only a complete run can be extended");
        self.finished.stages.iter_mut().for_each(|stage| stage.weight *= kept);
        (self.inherited, self.is_complete) = (self.finished.stages.len(), false);
    }

    /// The sum of a complete run, or the most that can be said of one that stopped. `None` if that is nothing.
    ///
    /// Replicas count in the order of their indices, never in the order that they finished, and only once
    /// every level with a random count is whole. So cheap replicas are not favoured.
    pub fn into_sum(self) -> Option<Sum<E>> {
        let Self { finished: mut sum, open, inherited, is_complete } = self;
        if is_complete {
            return Some(sum);
        }
        // The weight left over goes to one end. Spreading it would make a stage's weight depend on the
        // size of the next, and so on its own replicas.
        let total = sum.total_weight();
        let least_size = if sum.stages.is_empty() { 0.0 } else { 0.5 * sum.effective_size() };
        match open.and_then(|(_, stage)| cut_short(stage)).filter(|stage| stage.size() >= least_size) {
            Some(stage) => sum.stages.push(Stage { weight: 1.0 - total, ..stage }),
            None if sum.stages.len() > inherited => sum.stages.last_mut()?.weight += 1.0 - total,
            None => sum.stages.iter_mut().for_each(|stage| stage.weight /= total),
        }
        (!sum.stages.is_empty()).then_some(sum)
    }

    /// The sum so far, and the weight that it was given, for a run that other chains are to finish. A stage that
    /// was cut short keeps the part of its weight that it ran. `None` if nothing can be kept.
    pub fn into_share(self) -> Option<(Sum<E>, f64)> {
        let Self { finished: mut sum, open, .. } = self;
        if let Some((next, stage)) = open
            && let Some(stage) = cut_short(stage)
        {
            let weight = stage.weight * (stage.size() / next.replicas as f64).min(1.0);
            sum.stages.push(Stage { weight, ..stage });
        }
        let weight = sum.total_weight();
        (weight > 0.0).then_some((sum, weight))
    }

    pub(crate) fn stages(&self) -> impl Iterator<Item = &Stage<E>> {
        self.finished.stages.iter().chain(self.open.as_ref().map(|(_, stage)| stage))
    }

    pub(crate) fn history(&mut self, hierarchy: &impl Hierarchy<Extra = E>) -> Option<History> {
        let sum = &mut self.finished;
        if sum.stages.is_empty() {
            return None;
        }
        let worst = |sum: &Sum<E>| hierarchy.squared_errors(sum).into_iter().fold(0.0, f64::max);
        // Pooled stages would give a biased estimate, but are the best guide to the next stage's variance.
        let pool = |stage: &mut Stage<E>| std::mem::replace(&mut stage.weight, stage.levels[0].expected());
        let weights = Vec::from_iter(sum.stages.iter_mut().map(pool));
        let (replicas, pooled) = (sum.total_weight(), worst(sum));
        sum.stages.iter_mut().zip(weights).for_each(|(stage, weight)| stage.weight = weight);
        Some(History {
            stages: sum.stages.len() - self.inherited,
            weight: sum.total_weight(),
            worst_squared_error: worst(sum),
            replicas,
            variance: pooled * replicas,
        })
    }
}

/// The stage as if its fixed counts had been those that it reached.
fn cut_short<E>(mut stage: Stage<E>) -> Option<Stage<E>> {
    for (index, level) in stage.levels.iter_mut().enumerate() {
        let (reached, least) =
            (level.moments.count(), if index == 0 { LEAST_PART } else { FIXED_FROM as u64 });
        if reached < level.quota.count {
            if !level.quota.fixed || reached < least {
                return None;
            }
            level.quota = Quota::fixed(reached);
        }
    }
    Some(stage)
}
