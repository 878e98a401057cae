//! The criteria that a family's scores must meet.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::RangeInclusive;

use super::Family;
use super::score::{Count, Ending, Score};
use crate::statistics::{FALSE_ALARM, largest, mean_and_error, threshold, too_many};

/// The confidence of every interval that is judged.
const NOMINAL: f64 = 0.95;
/// The accepted coverage.
const BAND: RangeInclusive<f64> = 0.93..=0.97;
/// A family that is owed answers is refused in less than this share of its draws.
const REFUSED: f64 = 0.005;
/// From so many draws on, the share of refusals is taken as it stands, with no allowance for noise.
const FULL_SIZE: usize = 1000;

/// A criterion that failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    /// An `ok` run is off by more than chance allows.
    Wrong,
    /// Too many draws were refused.
    Refused,
    /// A run outlasted its patience.
    TooSlow,
    /// A run ended with an error.
    Errors,
    /// The Monte Carlo intervals of the means cover too seldom or too often.
    MeanCoverage,
    /// So do those of the sds.
    SdCoverage,
    /// So do the posterior intervals, of the parameters that made the data.
    PosteriorCoverage,
    /// The posterior probabilities below those parameters are not uniform.
    Ranks,
}

/// How often intervals hold the truth, averaged within each run first so that large draws do not dominate.
#[derive(Clone, Copy, Debug)]
pub struct Coverage {
    /// The share, which is NaN with no runs.
    pub share: f64,
    /// The runs that had an interval to judge.
    pub runs: usize,
    /// How far chance may carry the share from the nominal one.
    noise: f64,
}

impl Coverage {
    fn of(counts: impl Iterator<Item = Count>) -> Self {
        let counts: Vec<_> = counts.filter(|count| count.of > 0).collect();
        let shares: Vec<_> = counts.iter().map(|count| count.held as f64 / count.of as f64).collect();
        let (runs, (share, spread)) = (shares.len(), mean_and_error(&shares));
        // A run's intervals are correlated, so the error comes from the spread, and is at least the binomial one.
        let binomial: f64 = counts.iter().map(|count| NOMINAL * (1.0 - NOMINAL) / count.of as f64).sum();
        Self { share, runs, noise: threshold(1, runs) * spread.max(binomial.sqrt() / runs as f64) }
    }

    /// Whether the share is outside the band, and there are runs enough to tell it from the nominal one.
    fn fails(self) -> bool {
        // A run's intervals may all miss together, and a few runs with no miss then show no spread either.
        let misses_are_due = NOMINAL.powi(self.runs as i32) < FALSE_ALARM;
        !BAND.contains(&self.share)
            && (self.share - NOMINAL).abs() > self.noise
            && (self.share < NOMINAL || misses_are_due)
    }
}

impl fmt::Display for Coverage {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.runs {
            0 => write!(out, "–"),
            runs => write!(out, "{:.1}% ({runs})", 100.0 * self.share),
        }
    }
}

/// A statistic, and the size that chance allows it.
#[derive(Clone, Copy, Debug)]
struct Bounded {
    size: f64,
    limit: f64,
}

impl Bounded {
    /// The one that comes nearest to its limit, or passes it by most.
    fn worst(all: impl Iterator<Item = Self>) -> Option<Self> {
        all.max_by(|a, b| (a.size / a.limit).total_cmp(&(b.size / b.limit)))
    }
}

/// Kolmogorov's distance from the uniform law, for the worst class of ranks. The limit is from the
/// Dvoretzky–Kiefer–Wolfowitz inequality.
fn rank_distance(scores: &[Score]) -> Option<Bounded> {
    let mut classes = BTreeMap::<_, Vec<f64>>::new();
    for rank in scores.iter().flat_map(|score| &score.ranks) {
        classes.entry(rank.class).or_default().push(rank.probability);
    }
    let tests = classes.len() as f64;
    Bounded::worst(classes.into_values().map(|mut ranks| {
        ranks.sort_by(f64::total_cmp);
        let count = ranks.len() as f64;
        let gap = |(below, rank): (usize, &f64)| (rank - (below as f64 + 0.5) / count).abs() + 0.5 / count;
        Bounded {
            size: largest(ranks.iter().enumerate().map(gap)),
            limit: ((2.0 * tests / FALSE_ALARM).ln() / (2.0 * count)).sqrt(),
        }
    }))
}

/// The verdict on one family. It prints as a row under [`HEADER`](Self::HEADER).
#[derive(Clone, Debug)]
pub struct Verdict {
    /// The criteria that failed.
    pub failures: Vec<Failure>,
    /// The coverage of the means.
    pub means: Coverage,
    /// The coverage of the sds.
    pub sds: Coverage,
    family: Family,
    refused: usize,
    error: Option<Bounded>,
    posterior_intervals: Coverage,
    ranks: Option<Bounded>,
    /// Each draw's, in ascending order.
    gradients: Vec<u64>,
    seconds: f64,
}

impl Verdict {
    /// The first two lines of the table.
    pub const HEADER: &str = "| family | draws | refused | means covered (runs) | sds covered (runs) \
        | worst error in se (limit) | posterior intervals (runs) | ranks' distance (limit) \
        | gradients, median / largest | seconds | verdict |\n|---|---|---|---|---|---|---|---|---|---|---|";

    /// Judges the scores of one draw or more.
    pub fn new(family: Family, scores: &[Score]) -> Self {
        let draws = scores.len();
        let ended = |ending| scores.iter().filter(|score| score.ending == ending).count();
        let coverage = |count: fn(&Score) -> Count| Coverage::of(scores.iter().map(count));
        let (means, sds) = (coverage(|score| score.means), coverage(|score| score.sds));
        let posterior_intervals = coverage(|score| score.posterior_intervals);
        let answers = scores.iter().filter(|score| score.ending == Ending::Answered);
        let error =
            Bounded::worst(answers.map(|it| Bounded { size: it.worst_error(), limit: it.limit(draws) }));
        let ranks = rank_distance(scores);
        let refused = ended(Ending::Refused);
        let often_refused = match draws {
            FULL_SIZE.. => refused as f64 >= REFUSED * draws as f64,
            _ => too_many(refused, draws, REFUSED, 1),
        };
        let criteria = [
            (Failure::Wrong, error.is_some_and(|error| error.size > error.limit)),
            (Failure::Refused, family.is_owed_an_answer() && often_refused),
            (Failure::TooSlow, ended(Ending::TooSlow) > 0),
            (Failure::Errors, ended(Ending::Failed) > 0),
            (Failure::MeanCoverage, means.fails()),
            (Failure::SdCoverage, sds.fails()),
            (Failure::PosteriorCoverage, posterior_intervals.fails()),
            (Failure::Ranks, ranks.is_some_and(|ranks| ranks.size > ranks.limit)),
        ];
        let failures =
            criteria.into_iter().filter_map(|(failure, failed)| failed.then_some(failure)).collect();
        let mut gradients: Vec<_> = scores.iter().map(|score| score.gradients).collect();
        gradients.sort_unstable();
        let seconds = scores.iter().map(|score| score.seconds).sum();
        Self { failures, means, sds, family, refused, error, posterior_intervals, ranks, gradients, seconds }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bounded = |statistic: Option<Bounded>, digits: usize| {
            statistic
                .map_or("–".into(), |Bounded { size, limit }| format!("{size:.digits$} ({limit:.digits$})"))
        };
        let draws = self.gradients.len();
        let cells = [
            self.family.name(),
            draws.to_string(),
            self.refused.to_string(),
            self.means.to_string(),
            self.sds.to_string(),
            bounded(self.error, 1),
            self.posterior_intervals.to_string(),
            bounded(self.ranks, 3),
            format!("{} / {}", self.gradients[draws / 2], self.gradients[draws - 1]),
            format!("{:.0}", self.seconds),
            if self.failures.is_empty() { "ok".into() } else { format!("**{:?}**", self.failures) },
        ];
        write!(out, "| {} |", cells.join(" | "))
    }
}
