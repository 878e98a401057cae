//! A run's progress as files hold it. The order and types of these fields are fixed.

use serde::{Deserialize, Serialize};

use crate::law::Quota;
use crate::staging::NextStage;
use crate::{Level, LevelLaw, Moments, Progress, Stage, Sum};

/// A [`Progress`] in a layout that later releases will still read. `S` is the stored form of a by-product.
#[derive(Serialize, Deserialize)]
pub struct StoredProgress<S> {
    finished: Vec<StoredStage<S>>,
    pairs: Vec<(usize, usize)>,
    open: Option<(StoredNext, StoredStage<S>)>,
    inherited: usize,
    is_complete: bool,
}

#[derive(Serialize, Deserialize)]
struct StoredNext {
    replicas: u64,
    weight: f64,
    is_last: bool,
    remaining_replicas: f64,
}

#[derive(Serialize, Deserialize)]
struct StoredStage<S> {
    weight: f64,
    levels: Vec<StoredLevel<S>>,
    law: LevelLaw,
}

#[derive(Serialize, Deserialize)]
struct StoredLevel<S> {
    count: u64,
    means: Vec<f64>,
    squares: Vec<f64>,
    cubes: Vec<f64>,
    products: Vec<f64>,
    extra: S,
    work: u64,
    quota: u64,
    expected: f64,
    fixed: bool,
}

impl<S> StoredProgress<S> {
    /// A copy of `progress`, with each by-product as `store` gives it.
    pub fn new<E>(progress: &Progress<E>, store: impl Fn(&E) -> S) -> Self {
        let level = |level: &Level<E>| {
            let Moments { count, means, squares, cubes, products } = level.moments.clone();
            let Quota { count: quota, expected, fixed } = level.quota;
            let (extra, work) = (store(&level.extra), level.work);
            StoredLevel { count, means, squares, cubes, products, extra, work, quota, expected, fixed }
        };
        let stage = |stage: &Stage<E>| StoredStage {
            weight: stage.weight,
            levels: stage.levels.iter().map(level).collect(),
            law: stage.law,
        };
        let open = |(next, open): &(NextStage, Stage<E>)| {
            let NextStage { replicas, weight, is_last, remaining_replicas } = *next;
            (StoredNext { replicas, weight, is_last, remaining_replicas }, stage(open))
        };
        Self {
            finished: progress.finished.stages.iter().map(stage).collect(),
            pairs: progress.finished.pairs.clone(),
            open: progress.open.as_ref().map(open),
            inherited: progress.inherited,
            is_complete: progress.is_complete,
        }
    }

    /// The progress, with each by-product as `restore` gives it.
    pub fn restore<E>(self, restore: impl Fn(S) -> E) -> Progress<E> {
        let level = |stored: StoredLevel<S>| {
            let StoredLevel { count, means, squares, cubes, products, extra, work, quota, expected, fixed } =
                stored;
            let moments = Moments { count, means, squares, cubes, products };
            Level { moments, extra: restore(extra), work, quota: Quota { count: quota, expected, fixed } }
        };
        let stage = |StoredStage { weight, levels, law }: StoredStage<S>| Stage {
            weight,
            levels: levels.into_iter().map(level).collect(),
            law,
        };
        let open = |(StoredNext { replicas, weight, is_last, remaining_replicas }, open)| {
            (NextStage { replicas, weight, is_last, remaining_replicas }, stage(open))
        };
        Progress {
            finished: Sum { stages: self.finished.into_iter().map(stage).collect(), pairs: self.pairs },
            open: self.open.map(open),
            inherited: self.inherited,
            is_complete: self.is_complete,
        }
    }
}
