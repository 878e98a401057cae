//! Bulk and tail effective sample sizes, from ranks and split chains (Vehtari, Gelman, Simpson, Carpenter and
//! Bürkner, 2021), and the thinning that they call for.

use ndarray::ArrayRef2;
use statrs::distribution::{ContinuousCDF, Normal};
use ububu_core::simd::dot;

/// The mass of each tail.
const TAIL: f64 = 0.05;
/// The draws for each effective one that are good enough: 2, with a margin for the ways in which programs differ.
const ENOUGH: f64 = 1.85;
/// Below this many draws the measure is so noisy that independent ones would miss that mark, so it eases.
const PRECISE_COUNT: f64 = 3000.0;
/// The autocorrelation that thinning aims for. It is low, since a second round at least doubles the cost.
const AIM: f64 = 0.15;
/// Short lanes understate a long memory, so one round thins by no more than this.
const MOST_FACTOR: u64 = 16;

/// The least effective sample sizes of some quantities' draws.
#[derive(Clone, Copy, Debug)]
pub struct EffectiveSizes {
    /// Of their ranks.
    pub bulk: f64,
    /// Of their 5% and 95% quantiles.
    pub tail: f64,
}

impl EffectiveSizes {
    /// Over the columns of a `table` in which some `chains` of equal lengths stand end to end. Constants do not count.
    ///
    /// # Panics
    /// If there is no chain, or a chain has fewer than four draws.
    pub fn of(table: &ArrayRef2<f64>, chains: usize) -> Self {
        assert!(chains > 0 && table.nrows() / chains >= 4, "each chain has at least four draws");
        let ranking = Ranking::new(table.nrows(), chains);
        let sizes = table.columns().into_iter().map(|column| ranking.sizes(column.iter().copied()));
        sizes.fold(Self::of_independent(table.nrows()), Self::least)
    }

    pub(super) fn of_independent(count: usize) -> Self {
        Self { bulk: count as f64, tail: count as f64 }
    }

    /// A NaN, which a constant has, does not count.
    pub(super) fn least(self, other: Self) -> Self {
        Self { bulk: self.bulk.min(other.bulk), tail: self.tail.min(other.tail) }
    }
}

/// By how much more to thin `count` draws, were they autoregressive. It is 1 if they will do.
pub(super) fn further_thinning(sizes: EffectiveSizes, count: usize) -> u64 {
    let time = count as f64 / sizes.bulk.min(sizes.tail);
    if time - 1.0 <= (ENOUGH - 1.0) * (PRECISE_COUNT / count as f64).sqrt().max(1.0) {
        return 1;
    }
    let autocorrelation = (time - 1.0) / (time + 1.0);
    ((AIM.ln() / autocorrelation.ln()).round() as u64).clamp(2, MOST_FACTOR)
}

/// Measures series of one length, in which chains of equal lengths stand end to end.
pub(super) struct Ranking {
    /// The normal score of each rank, and of each halfway between two.
    scores: Vec<f64>,
    chains: usize,
}

impl Ranking {
    pub fn new(count: usize, chains: usize) -> Self {
        let score =
            |doubled| Normal::standard().inverse_cdf((0.5 * doubled as f64 + 0.625) / (count as f64 + 0.25));
        Self { scores: (0..2 * count - 1).map(score).collect(), chains }
    }

    pub fn sizes(&self, series: impl Iterator<Item = f64>) -> EffectiveSizes {
        let mut order = Vec::from_iter(series.zip(0..));
        order.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        let (mut scores, mut rank) = (vec![0.0; order.len()], 0);
        for tied in order.chunk_by(|a, b| a.0.total_cmp(&b.0).is_eq()) {
            tied.iter().for_each(|&(_, draw)| scores[draw] = self.scores[2 * rank + tied.len() - 1]);
            rank += tied.len();
        }
        let tail = |share: f64| {
            let quantile = scores[order[(share * (order.len() - 1) as f64) as usize].1];
            self.size(scores.iter().map(|&score| f64::from(score <= quantile)).collect())
        };
        EffectiveSizes { tail: tail(TAIL).min(tail(1.0 - TAIL)), bulk: self.size(scores.clone()) }
    }

    /// Geyer's initial monotone sequence estimator, over the halves of the chains.
    fn size(&self, mut series: Vec<f64>) -> f64 {
        if series.iter().all(|&value| value == series[0]) {
            return f64::NAN;
        }
        let (halves, length) = (2 * self.chains, series.len() / (2 * self.chains));
        series.truncate(halves * length);
        let centre = |half: &mut [f64]| {
            let mean = half.iter().sum::<f64>() / half.len() as f64;
            half.iter_mut().for_each(|value| *value -= mean);
            mean
        };
        let mut means = Vec::from_iter(series.chunks_mut(length).map(centre));
        centre(&mut means);
        let covariance = |lag: usize| {
            let products = series.chunks(length).map(|half| dot(&half[lag..], &half[..length - lag]));
            products.sum::<f64>() / series.len() as f64
        };
        let within = covariance(0) * length as f64 / (length - 1) as f64;
        let total = covariance(0) + dot(&means, &means) / (halves - 1) as f64;
        let correlation = |lag| if lag == 0 { 1.0 } else { 1.0 - (within - covariance(lag)) / total };
        let (mut time, mut least) = (-1.0, f64::INFINITY);
        for lag in (0..length - 1).step_by(2) {
            least = least.min(correlation(lag) + correlation(lag + 1));
            if least <= 0.0 {
                break;
            }
            time += 2.0 * least;
        }
        series.len() as f64 / f64::max(time, 1.0)
    }
}

#[cfg(test)]
mod tests {
    use ububu_core::Stream;

    use super::*;

    fn autoregression(count: usize, correlation: f64) -> Vec<f64> {
        let (mut stream, mut state) = (Stream::from_seed(1), 0.0);
        let next = |_| {
            state = correlation * state + (1.0 - correlation * correlation).sqrt() * stream.normal();
            state
        };
        (0..count).map(next).collect()
    }

    #[test]
    fn an_autoregression_has_its_known_size_and_is_thinned_until_it_will_do() {
        let count = 40_000;
        let (ranking, series) = (Ranking::new(count, 4), autoregression(16 * count, 0.8));
        // Ranks make the measure blind to a monotone map.
        let sizes = ranking.sizes(series[..count].iter().map(|value| (3.0 * value).exp()));
        assert!((sizes.bulk * 9.0 / count as f64 - 1.0).abs() < 0.15, "{sizes:?}");
        let factor = further_thinning(sizes, count) as usize;
        assert!((7..=10).contains(&factor), "{factor}");
        let thinned = ranking.sizes(series.into_iter().step_by(factor).take(count));
        assert_eq!(further_thinning(thinned, count), 1, "{thinned:?}");
    }

    #[test]
    fn a_stay_in_a_tail_is_seen_and_a_constant_does_not_count() {
        let (ranking, mut series) = (Ranking::new(4000, 4), autoregression(4000, 0.0));
        assert_eq!(further_thinning(ranking.sizes(series.iter().copied()), 4000), 1);
        series[100..130].fill(-3.0);
        assert!(ranking.sizes(series.into_iter()).tail < 1500.0);
        let constant = ranking.sizes([2.0; 4000].into_iter());
        assert_eq!(EffectiveSizes::of_independent(4000).least(constant).tail, 4000.0);
    }
}
