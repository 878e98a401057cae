//! Telling the observer which quantity a run is waiting for. This reads the clock, and changes no result.

use std::time::{Duration, Instant};

use ububu_mlmc::{Observer, Progress};

use crate::goal::Goal;
use crate::methods::Extra;
use crate::run::MainRun;

/// The replicas are first looked at after this long, and then whenever the time has doubled.
const FIRST_LOOK: Duration = Duration::from_secs(1);

pub(crate) struct Bottleneck<'a> {
    run: &'a MainRun,
    names: &'a [String],
    observer: &'a dyn Observer,
    start: Instant,
    /// `None` unless the run is to a precision.
    due: Option<Duration>,
}

impl<'a> Bottleneck<'a> {
    /// Begins with tuning's guess.
    pub fn new(run: &'a MainRun, names: &'a [String], observer: &'a dyn Observer) -> Self {
        let due = matches!(run.goal, Goal::Precision(_)).then_some(FIRST_LOOK);
        let own = Self { run, names, observer, start: Instant::now(), due };
        own.name_largest((0..names.len()).map(|quantity| run.plan.estimands.variance_guess(quantity)));
        own
    }

    pub fn update(&mut self, progress: &Progress<Extra>) {
        let elapsed = self.start.elapsed();
        if self.due.is_some_and(|due| elapsed >= due) {
            self.due = Some(2 * elapsed);
            if let Some(sum) = progress.clone().into_sum() {
                let plan = &self.run.plan;
                self.name_largest(plan.estimands.squared_errors(&sum, plan.sampler.samples()));
            }
        }
    }

    fn name_largest(&self, errors: impl IntoIterator<Item = f64>) {
        let largest = errors.into_iter().zip(self.names).max_by(|a, b| a.0.total_cmp(&b.0));
        if let Some((_, name)) = largest.filter(|_| self.due.is_some()) {
            self.observer.limited_by(name);
        }
    }
}
