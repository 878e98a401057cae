use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use ububu_core::Error;
use ububu_mlmc::{Merge, Sum};

/// How long pairs took to meet. A time here is τ − L: the number of iterations that the two chains ran
/// together, after the first had run alone for the lag L.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Meetings {
    counts: BTreeMap<u64, u64>,
}

impl Meetings {
    /// The meetings of a whole run.
    pub fn of<E>(sum: &Sum<(Self, E)>) -> Self {
        sum.extras().flat_map(|(_, (meetings, _))| meetings.counts()).collect()
    }

    /// The error for a pair that has not met within its `patience`.
    pub fn too_slow(patience: u64) -> Error {
        Error::Unreliable(format!("two coupled chains did not meet in {patience} iterations"))
    }

    /// Counts one more pair.
    pub(crate) fn record(&mut self, time: u64) {
        *self.counts.entry(time).or_default() += 1;
    }

    /// Each time that occurred, ascending, with its number of pairs.
    pub fn counts(&self) -> impl Iterator<Item = (u64, u64)> {
        self.counts.iter().map(|(&time, &count)| (time, count))
    }

    /// The number of pairs.
    pub fn pairs(&self) -> u64 {
        self.counts.values().sum()
    }

    /// The mean time.
    pub fn mean(&self) -> f64 {
        self.average(|time| time)
    }

    /// The time by which this share of the pairs had met.
    pub fn quantile(&self, share: f64) -> u64 {
        let (wanted, mut met) = (share * self.pairs() as f64, 0);
        let reached = self.counts().find(|&(_, count)| {
            met += count;
            met as f64 >= wanted
        });
        reached.map_or(0, |(time, _)| time)
    }

    /// An estimate of E max(0, ⌈(τ − L − t)/L⌉), which bounds the total-variation distance between the chain
    /// after t = `iterations` and its stationary law (Biswas, Jacob and Vanetti, 2019).
    pub fn total_variation_bound(&self, lag: u64, iterations: u64) -> f64 {
        self.average(|time| time.saturating_sub(iterations).div_ceil(lag.max(1)))
    }

    fn average(&self, function: impl Fn(u64) -> u64) -> f64 {
        self.counts().map(|(time, count)| function(time) as f64 * count as f64).sum::<f64>()
            / self.pairs() as f64
    }
}

impl FromIterator<(u64, u64)> for Meetings {
    /// From times, each with its number of pairs.
    fn from_iter<I: IntoIterator<Item = (u64, u64)>>(counts: I) -> Self {
        let mut all = Self::default();
        counts.into_iter().for_each(|(time, count)| *all.counts.entry(time).or_default() += count);
        all
    }
}

impl Merge for Meetings {
    fn merge(&mut self, other: Self) {
        other.counts().for_each(|(time, count)| *self.counts.entry(time).or_default() += count);
    }
}
