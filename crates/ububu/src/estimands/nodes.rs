//! The values at which each quantity's distribution function is estimated.
//!
//! They are its quantiles in the tuning sample, at fixed normal scores. So they follow its own law, however
//! skewed. Poor nodes cost some error of interpolation, and no bias at the nodes themselves.

use std::sync::Arc;

use statrs::distribution::{ContinuousCDF, Normal};

use super::curve::{Curve, Point};

/// The outermost scores. They hold a 99.9% interval.
const REACH: f64 = 3.5;
/// Nodes are evenly spaced in z/(`KNEE` + |z|). A peak, such as an effect has where its scale may be zero, is then crossed
/// in steps of 3% of the mass. Even scores would take 9%, and miss a median by a tenth of that.
const KNEE: f64 = 2.0;
/// The number of nodes is a multiple of this, which fills a vector.
pub(super) const LANES: usize = 16;
/// A model with more quantities has no nodes, and reports no quantiles.
pub(super) const MAX_QUANTITIES: usize = 120_000;

/// How one quantity's nodes are used.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Usage {
    /// The coefficient of its [control](super::stein).
    pub control: f64,
    /// The variance that the whole control leaves of an outer node's indicator, as a share.
    pub remainder: f64,
    /// Whether it took only whole values.
    pub is_whole: bool,
}

/// The nodes of every quantity.
#[derive(Clone, Debug, Default)]
pub(crate) struct Nodes {
    /// How many each has.
    pub count: usize,
    pub values: Arc<Vec<f64>>,
    pub usages: Vec<Usage>,
    /// What turns a quantile's squared error into one that the precision bounds.
    pub weight: f64,
}

impl Nodes {
    /// How many nodes suit a precision that is `finer` by this factor than the default. The error of interpolation
    /// falls with the fourth power of their spacing.
    pub fn count_for(finer: f64) -> usize {
        LANES * (2.0 * finer.powf(0.25)).round() as usize
    }

    /// Room for nodes at a precision that is `finer` by this factor than the default.
    pub fn new(quantities: usize, finer: f64) -> Self {
        let count = if quantities <= MAX_QUANTITIES { Self::count_for(finer) } else { 0 };
        // Controls do less for a quantile than for a mean. So that it does not take over a fine run, its error need
        // only fall with the root of the precision.
        Self {
            count,
            values: Vec::with_capacity(count * quantities).into(),
            usages: Vec::new(),
            weight: 1.0 / finer,
        }
    }

    pub fn of(&self, quantity: usize) -> &[f64] {
        &self.values[quantity * self.count..][..self.count]
    }

    /// The normal score at which a node is meant to lie.
    pub(super) fn score(&self, node: usize) -> f64 {
        let squeezed = (node as f64 - self.middle()) / self.per_unit();
        KNEE * squeezed / (1.0 - squeezed.abs())
    }

    /// Where a score lies among the nodes, with 0 at the first.
    #[inline(always)]
    pub(super) fn place(&self, score: f64) -> f64 {
        self.middle() + self.per_unit() * score / (KNEE + score.abs())
    }

    /// The mean gap between the nodes' scores.
    pub(super) fn spacing(&self) -> f64 {
        REACH / self.middle()
    }

    #[inline(always)]
    fn middle(&self) -> f64 {
        0.5 * (self.count - 1) as f64
    }

    #[inline(always)]
    fn per_unit(&self) -> f64 {
        self.middle() * (1.0 + KNEE / REACH)
    }

    /// Adds a quantity, from its `values` in a sample, and its u and w there if it may have a control. `ranks` is
    /// [`rank_scores`] of that size.
    pub(super) fn push(&mut self, values: &[f64], linearised: Option<[&[f64]; 2]>, ranks: &[f64]) {
        if self.count == 0 {
            return;
        }
        let scores = linearised.map_or(ranks, |[u, _]| u);
        let mut states =
            Vec::from_iter(values.iter().zip(scores).map(|(&value, &score)| Point { score, value }));
        states.sort_unstable_by(|a, b| a.value.total_cmp(&b.value));
        let is_whole = values.iter().all(|value| value.fract() == 0.0 && value.abs() < 1e15);
        let pairing = linearised.filter(|_| !is_whole).and_then(|[u, w]| Pairing::new(&states, u, w, ranks));
        let scores = pairing.as_ref().map_or(ranks, |pairing| &pairing.scores);
        states.iter_mut().zip(scores).for_each(|(state, &score)| state.score = score);

        let curve = Curve(knots(&states));
        let mut nodes = Vec::from_iter((0..self.count).map(|node| extended(&curve, self.score(node))));
        if is_whole {
            make_whole(&mut nodes, curve.ends().map(|end| end.value));
        }
        separate_atoms(&mut nodes, is_whole);
        Arc::make_mut(&mut self.values).extend(nodes);
        let (control, remainder) = pairing.map_or((0.0, 1.0), |pairing| (1.0, pairing.remainder));
        self.usages.push(Usage { control, remainder, is_whole });
    }
}

/// The sorted values of u, as the scores of a quantity's sorted values. That cancels the sample's noise, and is exact
/// for a rising function of u.
struct Pairing {
    scores: Vec<f64>,
    /// See [`Usage::remainder`].
    remainder: f64,
}

impl Pairing {
    /// `states` holds the sorted values, each with its own u. `None` if the control would not help.
    fn new(states: &[Point], u: &[f64], w: &[f64], ranks: &[f64]) -> Option<Self> {
        let (size, mut scores) = (u.len() as f64, u.to_vec());
        scores.sort_unstable_by(f64::total_cmp);
        // The indicators of the quantity and of u differ with probability φ(z) times the gap between their scores.
        let gap = states.iter().zip(&scores).map(|(state, u)| (state.score - u).abs()).sum::<f64>() / size;
        let force = u.iter().zip(w).map(|(u, w)| (w - u).powi(2)).sum::<f64>() / size;
        let remainder = OUTER_HAZARD * gap + force;
        // A u that is far from normal would put the nodes amiss.
        let misfit = scores.iter().zip(ranks).map(|(u, rank)| (u - rank).abs()).sum::<f64>() / size;
        let reach = scores[scores.len() - 1].min(-scores[0]);
        // A model with very many quantities has a small sample, and one that fails by chance holds up the whole run.
        let most_misfit = MOST_MISFIT * (USUAL_SIZE / size).sqrt().max(1.0);
        let least_reach = Normal::standard().inverse_cdf(BY_CHANCE.powf(1.0 / size.min(USUAL_SIZE)));
        (remainder < 1.0 && misfit < most_misfit && reach > least_reach).then_some(Self { scores, remainder })
    }
}

/// φ(z) / p(1 − p) at the 2.5% point.
const OUTER_HAZARD: f64 = 2.4;
/// A sample of the usual size lies this far from its normal scores on average, or fails to reach a given point on one
/// side, with about this chance.
const USUAL_SIZE: f64 = 128.0;
const MOST_MISFIT: f64 = 0.5;
const BY_CHANCE: f64 = 1e-8;

/// Blom's scores for the order statistics of a sample.
pub(super) fn rank_scores(size: usize) -> Vec<f64> {
    let share = |rank: usize| (rank as f64 + 0.625) / (size as f64 + 0.25);
    (0..size).map(|rank| Normal::standard().inverse_cdf(share(rank))).collect()
}

/// Some of the sorted `states`. Nodes that followed them all would bunch wherever the sample happens to. The ends
/// of each atom are kept.
fn knots(states: &[Point]) -> Vec<Point> {
    /// Knots are about this far apart in score, so that the chance spacing of single states averages out.
    const APART: f64 = 0.7;
    /// So many equal values are an atom, and not a chain that stayed where it was.
    const ATOM: usize = 5;
    let (mut knots, last) = (Vec::<Point>::new(), states[states.len() - 1]);
    for run in states.chunk_by(|a, b| a.value == b.value) {
        let (first, end) = (run[0], run[run.len() - 1]);
        let is_apart = |knot: &Point| end.score - knot.score > APART && last.score - end.score > 0.5 * APART;
        if run.len() >= ATOM {
            knots.extend([first, end]);
        } else if end == last || knots.last().is_none_or(is_apart) {
            knots.push(end);
        }
    }
    knots
}

/// The value at a `score`. Beyond the sample, gaps go on growing or shrinking as over its last two units of score,
/// as those of a normal or a shifted lognormal do.
fn extended(curve: &Curve, score: f64) -> f64 {
    const STEEP: f64 = 0.1;
    let [low, high] = curve.ends();
    if (low.score..=high.score).contains(&score) {
        return curve.value(score);
    }
    let (end, outwards) = if score < low.score { (low, -1.0) } else { (high, 1.0) };
    let [near, far] = [1.0, 2.0].map(|units| curve.value(end.score - outwards * units));
    let (gap, beyond) = (end.value - near, (score - end.score).abs());
    // Values that fall towards zero by orders of magnitude go on doing so. Their gaps would overshoot it.
    let ratios = [end.value / near, near / far];
    if ratios.iter().all(|ratio| (f64::MIN_POSITIVE..STEEP).contains(ratio)) {
        return end.value * ratios[0].powf(beyond);
    }
    let rate = (gap / (near - far)).ln();
    let growth = if rate.is_normal() { (rate * beyond).exp_m1() / -(-rate).exp_m1() } else { beyond };
    (end.value + gap * growth).clamp(f64::MIN, f64::MAX)
}

/// Gives every whole number in and about the sample's range a node, if there are enough.
fn make_whole(nodes: &mut [f64], [lowest, highest]: [f64; 2]) {
    let spare = nodes.len() as f64 - (highest - lowest + 1.0);
    if spare >= 0.25 * nodes.len() as f64 {
        let first = lowest - (0.5 * spare).floor();
        nodes.iter_mut().enumerate().for_each(|(index, node)| *node = first + index as f64);
    } else {
        nodes.iter_mut().for_each(|node| *node = node.floor());
    }
}

/// Equal nodes mark an atom. The first of them moves just below it, so that the jump is measured from both sides.
fn separate_atoms(nodes: &mut [f64], is_whole: bool) {
    let mut previous = f64::NEG_INFINITY;
    for index in 0..nodes.len() {
        let node = nodes[index].max(previous);
        let starts_atom = node > previous && nodes.get(index + 1).is_some_and(|&next| next <= node);
        let below = if is_whole { node - 1.0 } else { node.next_down() };
        nodes[index] = if starts_atom { below.max(previous) } else { node };
        previous = node;
    }
}
