//! Seeded runs of one target, and the verdict on them.

mod coverage;
mod quantiles;
mod row;

pub use quantiles::Quantiles;
pub use row::{HOSTILE_HEADER, Row, STANDARD_HEADER, judge};

use std::ops::Range;
use std::time::{Duration, Instant};

use rayon::prelude::*;
use ububu::{Estimates, Estimator, Method, Observer, Shard, Target};

/// One run's result and its wall time in seconds.
pub type Run = (ububu::Result<Estimates>, f64);

/// What to run. Everything else keeps its default.
#[derive(Clone, Debug)]
pub struct Trial {
    /// The precision to ask for.
    pub precision: f64,
    /// The method to ask for.
    pub method: Method,
    /// A fixed budget, which replaces the precision.
    pub replicas: Option<u64>,
    /// The number of parts that each run is merged from, if it is not run whole.
    pub shards: Option<u32>,
    /// One run for each.
    pub seeds: Range<u64>,
    /// A run that takes longer is interrupted, which fails its row.
    pub patience: Duration,
}

impl Trial {
    /// Default runs with seeds from 1.
    pub fn new(precision: f64, runs: u64) -> Self {
        Self {
            precision,
            method: Method::Auto,
            replicas: None,
            shards: None,
            seeds: 1..runs + 1,
            patience: Duration::from_secs(600),
        }
    }

    /// Spreads the seeds over the current rayon pool, with each run on one thread.
    pub fn run(&self, target: &dyn Target) -> Vec<Run> {
        let one = |seed| {
            let timer = Timer { start: Instant::now(), patience: self.patience };
            let estimator = Estimator::new(target).precision(self.precision).method(self.method);
            let estimator = self.replicas.into_iter().fold(estimator, Estimator::replicas);
            let estimator = estimator.seed(seed).threads(1).observer(&timer);
            let result = self.shards.map_or_else(|| estimator.run(), |count| merged(&estimator, count));
            (result, timer.start.elapsed().as_secs_f64())
        };
        // A rayon worker that waits on another pool takes up further seeds, which would stretch its own time.
        let apart =
            |seed| std::thread::scope(|scope| scope.spawn(|| one(seed)).join().expect("no run panics"));
        self.seeds.clone().into_par_iter().map(apart).collect()
    }
}

/// Shards of one seed would all tune alike, so they share a plan.
fn merged(estimator: &Estimator<'_>, count: u32) -> ububu::Result<Estimates> {
    let plan = estimator.plan()?;
    let part = |index| estimator.clone().shard(Shard::new(index, count)?).run_plan(&plan);
    Estimates::merge(&(0..count).map(part).collect::<ububu::Result<Vec<_>>>()?)
}

pub(crate) struct Timer {
    pub start: Instant,
    pub patience: Duration,
}

impl Observer for Timer {
    fn cancelled(&self) -> bool {
        self.start.elapsed() > self.patience
    }
}
