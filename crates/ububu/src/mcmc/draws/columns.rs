//! Functions of the draws, computed a few rows at a time.

use std::ops::Range;

use ndarray::{Array2, Axis, s};
use ububu_core::{Quantities, Result, Target};
use ububu_mlmc::{Observer, Scheduler};

use super::Draws;
use crate::model::{Coordinates, evaluate_all};

/// The most rows, and about the most values, that one job computes.
const ROWS_PER_JOB: usize = 64;
const VALUES_PER_JOB: usize = 1 << 16;

/// A table with a row for each draw, and a column for each of some quantities. A draw's random quantities share a
/// seed, which follows from the run's.
#[derive(Clone)]
#[must_use]
pub struct Columns<'a> {
    pub(super) draws: &'a Draws,
    /// Each with its number of columns.
    sources: Vec<(&'a dyn Quantities, usize)>,
    pub(super) names: Vec<String>,
    /// For each column, its name in Stan's own form, if that is known.
    pub(super) stan_names: Vec<Option<String>>,
    threads: Option<usize>,
    observer: &'a dyn Observer,
}

impl<'a> Columns<'a> {
    pub(super) fn new(draws: &'a Draws) -> Self {
        let (sources, names, stan_names) = Default::default();
        Self { draws, sources, names, stan_names, threads: None, observer: &() }
    }

    /// Adds what the target reports: its own quantities, or else its coordinates.
    pub fn of_target(self, target: &'a dyn Target) -> Self {
        match target.quantities() {
            Some(own) => self.of(own),
            None => self.with(&Coordinates, (0..target.dim()).map(|index| target.name(index)).collect()),
        }
    }

    /// Adds some quantities.
    pub fn of(self, quantities: &'a dyn Quantities) -> Self {
        self.with(quantities, quantities.names())
    }

    /// Adds some quantities, with the name that Stan's CSV files give each, such as `M.2.1`.
    pub fn of_stan(mut self, quantities: &'a dyn Quantities, stan_names: Vec<String>) -> Self {
        self.stan_names.extend(stan_names.into_iter().map(Some));
        self.of(quantities)
    }

    fn with(mut self, source: &'a dyn Quantities, names: Vec<String>) -> Self {
        self.sources.push((source, names.len()));
        self.names.extend(names);
        self.stan_names.resize(self.names.len(), None);
        self
    }

    /// The number of threads, as for [`Estimator::threads`](crate::Estimator::threads). `None` is the default.
    pub fn threads(self, threads: Option<usize>) -> Self {
        Self { threads, ..self }
    }

    /// Lets `observer` cancel the work.
    pub fn observer(self, observer: &'a dyn Observer) -> Self {
        Self { observer, ..self }
    }

    /// The name of each column.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// The whole table.
    pub fn values(&self) -> Result<Array2<f64>> {
        self.excerpt(usize::MAX, &Vec::from_iter(0..self.names.len()))
    }

    /// The columns at these `places`, in the first `count` rows or all that there are.
    ///
    /// # Panics
    /// If there is no such column.
    pub fn excerpt(&self, count: usize, places: &[usize]) -> Result<Array2<f64>> {
        assert!(places.iter().all(|&place| place < self.names.len()), "there is no such column");
        let mut table = Array2::zeros((count.min(self.draws.points.nrows()), places.len()));
        self.stream(
            0..table.nrows(),
            |rows, values| (rows, values.select(Axis(1), places)),
            |(rows, values)| {
                table.slice_mut(s![rows, ..]).assign(&values);
                Ok(())
            },
        )?;
        Ok(table)
    }

    /// Computes these `rows` in pieces, on all threads. Each piece goes through `finish`, and then in order to `fold`.
    pub(super) fn stream<T: Send>(
        &self,
        rows: Range<usize>,
        finish: impl Fn(Range<usize>, Array2<f64>) -> T + Sync,
        fold: impl FnMut(T) -> Result<()>,
    ) -> Result<()> {
        let step = (VALUES_PER_JOB / self.names.len().max(1)).clamp(1, ROWS_PER_JOB);
        let pieces = rows.clone().step_by(step).map(|first| first..rows.end.min(first + step));
        let first_seed = self.draws.first_seed();
        let compute = |piece: Range<usize>| {
            let points = self.draws.points.slice(s![piece.clone(), ..]);
            let seeds = piece.clone().map(|draw| first_seed.wrapping_add(draw as u64));
            let mut values = Array2::zeros((piece.len(), self.names.len()));
            evaluate_all(&self.sources, &points, seeds, &mut values, &mut Vec::new())?;
            Ok(finish(piece, values))
        };
        Scheduler::new(self.threads, self.observer)?.try_fold(pieces, |piece, _| compute(piece), fold)
    }
}
