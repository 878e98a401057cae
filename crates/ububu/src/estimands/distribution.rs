//! One quantity's distribution function, and the quantiles that follow from it.

use statrs::distribution::{ContinuousCDF, Normal};
use ububu_mlmc::Sum;

use super::curve::{Curve, Point};
use super::{Extremes, Nodes};
use crate::methods::Extra;

/// The shares whose quantiles a precision applies to, whatever interval is asked for.
const JUDGED: [f64; 3] = [0.025, 0.5, 0.975];
/// A variance is pooled over the nodes within this many of a quantile, since few states may lie beyond one node.
const POOLED: f64 = 2.5;
/// A quantile's error is read from the width of its 95% interval.
const CRITICAL: f64 = 1.96;
/// Single precision leaves this much error in a share.
const ROUNDING: f64 = 1e-7;

/// The estimated mass at or below a value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Node {
    pub value: f64,
    /// It need not rise from node to node, nor lie between 0 and 1.
    pub share: f64,
    pub variance: f64,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Distribution {
    pub nodes: Vec<Node>,
    /// The extreme values seen, among so many states at level 0.
    pub lowest: f64,
    pub highest: f64,
    pub draws: f64,
    pub is_whole: bool,
    /// False for what format 1 stored.
    pub has_errors: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Quantile {
    pub value: f64,
    pub error: Option<f64>,
}

impl Distribution {
    /// The telescoped distribution function of one quantity, and its extremes. `None` if no histogram was kept.
    pub(super) fn of(
        sum: &Sum<Extra>,
        grid: &Nodes,
        quantity: usize,
        draws: f64,
    ) -> Option<(Self, Extremes)> {
        sum.stages().first()?.levels[0].extra.1.histogram.extremes.get(quantity)?;
        let node = |&value| Node { value, share: 0.0, variance: 0.0 };
        let (mut nodes, mut extremes) =
            (Vec::from_iter(grid.of(quantity).iter().map(node)), Extremes::default());
        let total = sum.total_weight();
        for stage in sum.stages() {
            for level in &stage.levels {
                let histogram = &level.extra.1.histogram;
                let Some(seen) = histogram.extremes.get(quantity) else { continue };
                extremes.absorb(seen);
                let (first, weight) = (quantity * grid.count, stage.weight / total / level.expected());
                let sums = histogram.sums[first..].iter().zip(&histogram.squares[first..]);
                let (count, is_fixed) = stage.fixed_total(level);
                for (node, (sum, squares)) in nodes.iter_mut().zip(sums) {
                    let spread = if is_fixed {
                        (count * squares - sum * sum) / (count - 1.0).max(1.0)
                    } else {
                        *squares
                    };
                    node.share += weight * sum;
                    node.variance += weight * weight * spread.max(0.0);
                }
            }
        }
        let Extremes { lowest, highest, is_whole, .. } = extremes;
        Some((Self { nodes, lowest, highest, draws, is_whole, has_errors: true }, extremes))
    }

    /// The weighted mean of independent estimates, on the nodes of the first. Those with no errors are left out, unless
    /// all are so.
    pub fn mean_of(parts: &[(f64, &Self)]) -> Self {
        let has_errors = parts.iter().any(|(_, part)| part.has_errors);
        let parts = Vec::from_iter(parts.iter().filter(|(_, part)| part.has_errors == has_errors));
        let total: f64 = parts.iter().map(|(weight, _)| weight).sum();
        let mut mean = Self { draws: f64::INFINITY, ..parts[0].1.clone() };
        mean.nodes.iter_mut().for_each(|node| (node.share, node.variance) = (0.0, 0.0));
        for &&(weight, part) in &parts {
            let (weight, own) = (weight / total, part.on_nodes_of(&mean));
            for (node, own) in mean.nodes.iter_mut().zip(own) {
                node.share += weight * own.share;
                node.variance += weight * weight * own.variance;
            }
            mean.lowest = mean.lowest.min(part.lowest);
            mean.highest = mean.highest.max(part.highest);
            mean.draws = (mean.draws.recip() + weight * weight / part.draws).recip();
            mean.is_whole &= part.is_whole;
        }
        mean
    }

    /// Shards have the same nodes, unless their processors' rounding led them to different plans.
    fn on_nodes_of(&self, other: &Self) -> Vec<Node> {
        if self.nodes.iter().map(|node| node.value).eq(other.nodes.iter().map(|node| node.value)) {
            return self.nodes.clone();
        }
        let function = self.function();
        let node = |&Node { value, .. }| {
            let share = function.share(value);
            Node { value, share, variance: self.relative_variance(share) * share * (1.0 - share) }
        };
        other.nodes.iter().map(node).collect()
    }

    /// The variance of the estimate where it reaches `share`, as a multiple of one independent draw's.
    fn relative_variance(&self, share: f64) -> f64 {
        let middle = self.nodes.iter().filter(|node| node.share < share).count() as f64 - 0.5;
        let (mut variance, mut of_one_draw) = (0.0, 0.0);
        for (index, node) in self.nodes.iter().enumerate() {
            let weight = (POOLED - (index as f64 - middle).abs()).max(0.0);
            variance += weight * node.variance;
            of_one_draw += weight * (node.share * (1.0 - node.share)).max(0.0);
        }
        // Where no state fell on the other side of a node, the replicas' spread says nothing.
        if of_one_draw > ROUNDING { variance / of_one_draw } else { 1.0 / self.draws }
    }

    /// The largest squared error of the usual quantiles, as that of an indicator's mean in its own sds.
    pub fn squared_error(&self) -> f64 {
        JUDGED.iter().map(|&share| self.relative_variance(share)).fold(0.0, f64::max)
    }

    /// The nodes joined up. Their shares are sorted, which can only bring them nearer the truth (Chernozhukov,
    /// Fernández-Val and Galichon, 2009).
    pub fn function(&self) -> Function<'_> {
        let mut shares = Vec::from_iter(self.nodes.iter().map(|node| node.share));
        shares.sort_by(f64::total_cmp);
        let point = |value, share| Point { score: Normal::standard().inverse_cdf(share), value };
        let inner =
            self.nodes.iter().zip(shares).filter(|(_, share)| (ROUNDING..1.0 - ROUNDING).contains(share));
        let mut points = Vec::from_iter(inner.map(|(node, share)| point(node.value, share)));
        // The extreme values stand for the mass beyond the nodes. An atom at the top begins at the node below it.
        let rarest = 0.5 / self.draws.max(2.0);
        let (low, high) = (point(self.lowest, rarest), point(self.highest, 1.0 - rarest));
        if points.first().is_none_or(|first| low.score < first.score && low.value <= first.value) {
            points.insert(0, low);
        }
        if points.last().is_some_and(|last| high.score > last.score && high.value >= last.value) {
            points.push(high);
        }
        Function { distribution: self, curve: Curve(points) }
    }
}

/// A distribution function that rises.
pub(crate) struct Function<'a> {
    distribution: &'a Distribution,
    curve: Curve,
}

impl Function<'_> {
    /// The mass at or below a value.
    pub fn share(&self, value: f64) -> f64 {
        Normal::standard().cdf(self.curve.score(value))
    }

    /// The least value with this `share` at or below it, or the nearest to that which the run reached.
    pub fn value(&self, share: f64) -> f64 {
        let value = self.curve.value(Normal::standard().inverse_cdf(share.clamp(0.0, 1.0)));
        if self.distribution.is_whole { value.ceil() + 0.0 } else { value }
    }

    /// `None` if the run did not reach so far into the tail. The error is Woodruff's: the interval for the share,
    /// taken through the quantile function.
    pub fn quantile(&self, share: f64) -> Option<Quantile> {
        let (score, [first, last]) = (Normal::standard().inverse_cdf(share), self.curve.ends());
        if !(first.score..=last.score).contains(&score) {
            return None;
        }
        let variance = self.distribution.relative_variance(share) * share * (1.0 - share);
        let margin = CRITICAL * (variance + ROUNDING * ROUNDING).sqrt();
        let [low, value, high] = [share - margin, share, share + margin].map(|share| self.value(share));
        let error = if self.distribution.is_whole {
            (high - value).max(value - low) / CRITICAL
        } else {
            (0.5 * (high - low) / CRITICAL).hypot(self.curve.value_and_doubt(score).1)
        };
        Some(Quantile { value, error: self.distribution.has_errors.then_some(error) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The exact law of exp(2z + `shift`), with the errors of 10,000 draws, on nodes that are moved by `offset`.
    fn lognormal(shift: f64, offset: f64) -> Distribution {
        let node = |index: i32| {
            let score = 0.23 * f64::from(index) + offset;
            let share = Normal::standard().cdf(score);
            Node { value: (2.0 * score + shift).exp(), share, variance: share * (1.0 - share) / 1e4 }
        };
        let nodes = (-15..=15).map(node).collect();
        Distribution { nodes, lowest: 1e-4, highest: 1e4, draws: 1e4, is_whole: false, has_errors: true }
    }

    #[test]
    fn parts_on_different_nodes_merge_to_their_mixture() {
        let parts = [lognormal(0.1, 0.0), lognormal(-0.1, 0.07)];
        let merged = Distribution::mean_of(&[(0.5, &parts[0]), (0.5, &parts[1])]);
        let median = merged.function().quantile(0.5).unwrap();
        // The density at the median is φ(0)/2.
        let error = (0.25f64 / 2e4).sqrt() * 2.0 * std::f64::consts::TAU.sqrt();
        assert!(
            (median.value - 1.0).abs() < 1e-3 && (median.error.unwrap() / error - 1.0).abs() < 0.02,
            "{median:?}"
        );
        assert!(merged.function().quantile(1e-6).is_none());
    }
}
