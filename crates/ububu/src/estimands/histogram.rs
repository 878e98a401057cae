//! Counting the states at or below each node.
//!
//! A replica's share of them, less a [control](super::stein), is one more difference for the telescoping sum. Only
//! the sums and the sums of squares over replicas are kept.

use ndarray::ArrayRef2;
use statrs::distribution::{ContinuousCDF, Normal};
use ububu_core::flat;
use ububu_core::simd::{add_scaled, vectorized};
use ububu_mlmc::Merge;

use super::nodes::{LANES, MAX_QUANTITIES, Nodes};
use super::stein::{MILLS, floor};
use super::tails::{Extremes, THRESHOLD};

/// Beyond level 0 an indicator is smoothed over this many mean gaps between nodes, so that its differences shrink as fast
/// as a mean's. That misses a few percent of the correction, and less as the nodes get closer.
const RAMP: f64 = 2.0;

/// The cumulative histograms of some replicas of one level.
#[derive(Clone, Debug, Default)]
pub(crate) struct Histogram {
    /// For each node of each quantity.
    pub sums: Vec<f64>,
    pub squares: Vec<f64>,
    pub extremes: Vec<Extremes>,
}

impl Histogram {
    /// The memory that one histogram takes, and that each replica of a block under way takes.
    pub fn bytes(quantities: usize, nodes: usize) -> [usize; 2] {
        let kept = if quantities <= MAX_QUANTITIES { quantities } else { 0 };
        [kept * (16 * nodes + size_of::<Extremes>()), kept * 4 * nodes]
    }
}

impl Merge for Histogram {
    fn merge(&mut self, other: Self) {
        if self.sums.is_empty() {
            *self = other;
        } else if !other.sums.is_empty() {
            add_scaled(&mut self.sums, 1.0, &other.sums);
            add_scaled(&mut self.squares, 1.0, &other.squares);
            self.extremes.iter_mut().zip(&other.extremes).for_each(|(own, new)| own.absorb(new));
        }
    }
}

/// The histogram of each replica in a block.
pub(super) struct Counter<'a> {
    nodes: &'a Nodes,
    /// Each node's score, in widths of the ramp.
    scores: Vec<f32>,
    /// Φ(z) at each node's score z.
    below: Vec<f32>,
    /// As many zeros as there are nodes, and then as many ones. A window on them is an indicator.
    steps: Vec<f32>,
    /// Whether a replica is a difference between step sizes.
    pub is_difference: bool,
    /// By quantity, replica and node.
    counts: Vec<[f32; LANES]>,
    /// The weight that counts as 1, so that single precision adds whole numbers.
    unit: Option<f64>,
    /// Where states have importance weights, the extremes see one for each unit of those, as in a plain sample. This is
    /// the weight that has gone by since.
    unseen: Option<f32>,
    /// The replica and the weight of each state in hand.
    destinations: Vec<(usize, f32)>,
    extremes: Vec<Extremes>,
}

impl<'a> Counter<'a> {
    pub fn new(nodes: &'a Nodes) -> Self {
        Self {
            nodes,
            scores: (0..nodes.count)
                .map(|node| (nodes.score(node) / (RAMP * nodes.spacing())) as f32)
                .collect(),
            below: (0..nodes.count).map(|node| Normal::standard().cdf(nodes.score(node)) as f32).collect(),
            steps: [0.0, 1.0].iter().flat_map(|&step| std::iter::repeat_n(step, nodes.count)).collect(),
            is_difference: false,
            counts: Vec::new(),
            unit: None,
            unseen: None,
            destinations: Vec::new(),
            extremes: vec![Extremes::default(); nodes.usages.len()],
        }
    }

    pub fn weigh_by(&mut self, unit: f64) {
        (self.unit, self.unseen) = (Some(unit), Some(1.0));
    }

    /// Counts states, which are rows with one value for each quantity. `linearised` holds u and w, if there are
    /// controls. `destinations` gives each state's replica, of so many `replicas`, and its weight.
    pub fn add(
        &mut self,
        values: &ArrayRef2<f64>,
        linearised: Option<[&[f64]; 2]>,
        destinations: impl Iterator<Item = (usize, f64)> + Clone,
        replicas: usize,
    ) {
        let (nodes, quantities, vectors) = (self.nodes, values.ncols(), self.nodes.count / LANES);
        if self.counts.is_empty() {
            // Unlike 0.0, this is really written. A fresh page that is read before it is written faults twice, and
            // interrupts every other core.
            self.counts = vec![[-0.0; LANES]; quantities * replicas * vectors];
        }
        let first = destinations.clone().next().map_or(1.0, |(_, weight)| weight.abs());
        let unit = *self.unit.get_or_insert(first);
        self.destinations.clear();
        self.destinations.extend(destinations.map(|(replica, weight)| (replica, (weight / unit) as f32)));
        let is_seen = |&state: &usize| {
            self.unseen.as_mut().is_none_or(|unseen| {
                let sum = *unseen + self.destinations[state].1.abs();
                *unseen = sum.fract();
                sum >= 1.0
            })
        };
        let seen = Vec::from_iter((0..self.destinations.len()).filter(is_seen));
        let (values, mills, count) = (flat(values), &*MILLS, nodes.count);
        let (below, steps) = (self.below.as_chunks::<LANES>().0, &self.steps[..]);
        let tail = nodes.place(-THRESHOLD).round() as usize;
        let (scores, per_unit) = (&self.scores[..], (RAMP * nodes.spacing()).recip());
        let furthest = score_of(&[0.0, 1.0], &scores[count - 2..], f64::INFINITY, 2);
        vectorized(
            #[inline(always)]
            || {
                for (quantity, counts) in self.counts.chunks_exact_mut(replicas * vectors).enumerate() {
                    let (own, usage) = (nodes.of(quantity), nodes.usages[quantity]);
                    let column =
                        (0..self.destinations.len()).map(|state| values[state * quantities + quantity]);
                    observe(
                        &mut self.extremes[quantity],
                        own,
                        tail,
                        usage.is_whole,
                        seen.iter().map(|state| values[state * quantities + quantity]),
                    );
                    let is_smoothed = self.is_difference && !usage.is_whole;
                    let states = column.zip(&self.destinations);
                    let Some([u, w]) = linearised.filter(|_| usage.control != 0.0) else {
                        for (value, &(replica, weight)) in states {
                            let counts = &mut counts[replica * vectors..][..vectors];
                            if is_smoothed {
                                add_ramp(
                                    counts,
                                    scores,
                                    score_of(own, scores, value, rank(own, value)),
                                    weight,
                                );
                            } else {
                                add_step(counts, own, value, weight);
                            }
                        }
                        continue;
                    };
                    for (state, (value, &(replica, weight))) in states.enumerate() {
                        let counts = &mut counts[replica * vectors..][..vectors];
                        let (u, w) = (u[state * quantities + quantity], w[state * quantities + quantity]);
                        let rank_of_u = floor(nodes.place(u) + 1.0, count);
                        // Mostly the value lies between the same nodes as u, and one pass serves for both.
                        let is_alike = own.get(rank_of_u).is_none_or(|&node| value <= node)
                            && own.get(rank_of_u.wrapping_sub(1)).is_none_or(|&node| node < value);
                        let share = weight * usage.control as f32;
                        let [left, right] = mills.ratios(u);
                        let [left, right] = [share * (w - u) as f32 * left, share * (w - u) as f32 * right];
                        let control = if is_smoothed {
                            let rank = if is_alike { rank_of_u } else { rank(own, value) };
                            add_ramp(counts, scores, score_of(own, scores, value, rank), weight);
                            add_ramp(
                                counts,
                                scores,
                                ((per_unit * u) as f32).clamp(-furthest, furthest),
                                -share,
                            );
                            [0.0, left, right]
                        } else if is_alike {
                            [weight, left - share, right + share]
                        } else {
                            add_step(counts, own, value, weight);
                            [0.0, left - share, right + share]
                        };
                        add_control(counts, below, steps[count - rank_of_u..].as_chunks().0, control);
                    }
                }
            },
        );
    }

    pub fn finish(self) -> Histogram {
        let (count, quantities, unit) = (self.nodes.count, self.extremes.len(), self.unit.unwrap_or(1.0));
        let (mut sums, mut squares) = (vec![-0.0; count * quantities], vec![-0.0; count * quantities]);
        let by_quantity = self.counts.as_flattened().chunks((self.counts.len() * LANES / quantities).max(1));
        vectorized(
            #[inline(always)]
            || {
                for ((counts, sums), squares) in
                    by_quantity.zip(sums.chunks_mut(count)).zip(squares.chunks_mut(count))
                {
                    for replica in counts.chunks_exact(count) {
                        for ((sum, square), &share) in sums.iter_mut().zip(&mut *squares).zip(replica) {
                            let share = unit * f64::from(share);
                            *sum += share;
                            *square += share * share;
                        }
                    }
                }
            },
        );
        Histogram { sums, squares, extremes: self.extremes }
    }
}

/// Notes the extremes of some `values`. Each tail begins at the node that is `tail` from its end.
#[inline(always)]
fn observe(
    extremes: &mut Extremes,
    nodes: &[f64],
    tail: usize,
    is_whole: bool,
    values: impl Iterator<Item = f64>,
) {
    let (last, half) = (nodes.len() - 1, nodes.len() / 2);
    let (middle, inner) = (nodes[half], tail.midpoint(half));
    // Distances from an atom say nothing of a tail.
    let low = if nodes[inner] < middle.next_down() { nodes[tail] } else { f64::NEG_INFINITY };
    let high = if nodes[last - inner] > middle { nodes[last - tail] } else { f64::INFINITY };
    let (mut lowest, mut highest) = (extremes.lowest, extremes.highest);
    extremes.is_whole &= is_whole;
    for value in values {
        lowest = if value < lowest { value } else { lowest };
        highest = if value > highest { value } else { highest };
        if value < low {
            extremes.tails[0].add(middle - value, middle - low);
        } else if value > high {
            extremes.tails[1].add(value - middle, high - middle);
        }
        if is_whole {
            extremes.is_whole &= value.fract() == 0.0;
        }
    }
    (extremes.lowest, extremes.highest) = (lowest, highest);
}

/// The number of nodes below a value.
#[inline(always)]
fn rank(nodes: &[f64], value: f64) -> usize {
    nodes.iter().filter(|&&node| node < value).count()
}

/// The score of a value of this `rank`, from the nodes' `scores`. It is at most half a gap beyond an end.
#[inline(always)]
fn score_of(nodes: &[f64], scores: &[f32], value: f64, rank: usize) -> f32 {
    let below = rank.max(1).min(nodes.len() - 1) - 1;
    let fraction = (value - nodes[below]) / (nodes[below + 1] - nodes[below] + f64::MIN_POSITIVE);
    scores[below] + (scores[below + 1] - scores[below]) * fraction.clamp(-0.5, 1.5) as f32
}

#[inline(always)]
fn add_step(counts: &mut [[f32; LANES]], nodes: &[f64], value: f64, weight: f32) {
    for (counts, &nodes) in counts.iter_mut().zip(nodes.as_chunks::<LANES>().0) {
        add(
            counts,
            #[inline(always)]
            |lane| if value <= nodes[lane] { weight } else { 0.0 },
        );
    }
}

#[inline(always)]
fn add_ramp(counts: &mut [[f32; LANES]], scores: &[f32], score: f32, weight: f32) {
    for (counts, &scores) in counts.iter_mut().zip(scores.as_chunks::<LANES>().0) {
        add(
            counts,
            #[inline(always)]
            |lane| weight * (scores[lane] + (0.5 - score)).clamp(0.0, 1.0),
        );
    }
}

/// Adds `step` + `left` (1 − Φ(z)) at the nodes where the `indicator` is 1, and `right` Φ(z) at the others.
#[inline(always)]
fn add_control(
    counts: &mut [[f32; LANES]],
    below: &[[f32; LANES]],
    indicator: &[[f32; LANES]],
    [step, left, right]: [f32; 3],
) {
    let (height, slope) = (step + left, -left - right);
    for ((counts, &below), &indicator) in counts.iter_mut().zip(below).zip(indicator) {
        add(
            counts,
            #[inline(always)]
            |lane| indicator[lane].mul_add(slope.mul_add(below[lane], height), right * below[lane]),
        );
    }
}

/// Written so that it becomes one vector addition.
#[inline(always)]
fn add(counts: &mut [f32; LANES], term: impl Fn(usize) -> f32) {
    let mut sums = *counts;
    for (lane, sum) in sums.iter_mut().enumerate() {
        *sum += term(lane);
    }
    *counts = sums;
}
