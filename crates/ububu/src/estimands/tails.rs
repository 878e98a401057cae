//! What a main run saw of a quantity's extremes, and what that says of its moments.

use super::Kind;

/// A tail begins at the node nearest this normal score, beyond which a default run has some 50 states.
pub(super) const THRESHOLD: f64 = 2.6;
/// Where a variance is infinite, the furthest state carries a good part of the sum of squares however long the run.
/// A distant cluster, which can feign a power law, does not once it has this many states.
const CLUSTER: f64 = 20.0;

/// The states in one tail. Distances are from the middle node.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Tail {
    pub count: f64,
    /// Σ log(distance / the threshold's distance).
    pub logarithms: f64,
    /// Σ distance².
    pub squares: f64,
}

impl Tail {
    #[cold]
    pub(super) fn add(&mut self, distance: f64, threshold: f64) {
        self.count += 1.0;
        self.logarithms += (distance / threshold).ln();
        self.squares += distance * distance;
    }

    /// Whether Hill's estimate of the tail index is below 2. Two states are imagined at the threshold, so that a few
    /// real ones cannot decide.
    fn lacks_variance(&self, furthest: f64) -> bool {
        self.count + 2.0 < 2.0 * self.logarithms && CLUSTER * furthest * furthest > self.squares
    }
}

/// The extremes of one quantity, over the states of every level.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Extremes {
    pub lowest: f64,
    pub highest: f64,
    /// The lower and the upper one.
    pub tails: [Tail; 2],
    /// Whether every value was a whole number.
    pub is_whole: bool,
}

impl Default for Extremes {
    fn default() -> Self {
        Self { lowest: f64::INFINITY, highest: f64::NEG_INFINITY, tails: Default::default(), is_whole: true }
    }
}

impl Extremes {
    pub fn absorb(&mut self, other: &Self) {
        self.lowest = self.lowest.min(other.lowest);
        self.highest = self.highest.max(other.highest);
        self.is_whole &= other.is_whole;
        for (own, new) in self.tails.iter_mut().zip(other.tails) {
            own.count += new.count;
            own.logarithms += new.logarithms;
            own.squares += new.squares;
        }
    }

    /// Whether every value was `value`, up to rounding.
    pub fn stay_at(&self, value: f64) -> bool {
        [self.lowest, self.highest].iter().all(|&end| super::constants::is_rounding(end, value))
    }

    /// What a quantity that tuning took for this `kind` turned out to be, in so many `draws`. `jump` is the known size
    /// of its jumps, and `middle` the middle node.
    pub fn revise(&self, kind: Kind, middle: f64, sd: f64, jump: f64, draws: f64) -> Kind {
        let reaches = [middle - self.lowest, self.highest - middle].map(|reach| (reach - jump).max(0.0));
        let lacks_variance = self.tails.iter().zip(reaches).any(|(tail, reach)| tail.lacks_variance(reach));
        // The run went twice as far out as an exponential tail would.
        let is_far = reaches[0].max(reaches[1]) > 2.0 * draws.max(1e3).ln() * sd;
        match kind {
            Kind::Ordinary | Kind::HeavyTailed if lacks_variance => Kind::NoVariance,
            Kind::Ordinary if is_far => Kind::HeavyTailed,
            kind => kind,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The verdict on a quantity whose upper tail, beyond 1, has 60 states at these quantiles.
    fn verdict(quantile: impl Fn(f64) -> f64) -> Kind {
        let mut seen = Extremes { lowest: -1.0, ..Extremes::default() };
        for value in (0..60).map(|rank| quantile((f64::from(rank) + 0.5) / 60.0)) {
            seen.tails[1].add(value, 1.0);
            seen.highest = seen.highest.max(value);
        }
        seen.revise(Kind::Ordinary, 0.0, 0.4, 0.0, 1e4)
    }

    #[test]
    fn a_power_law_is_told_from_a_lighter_tail_and_from_a_cluster() {
        assert_eq!(verdict(|beyond| beyond.powf(-1.0 / 1.5)), Kind::NoVariance);
        assert_eq!(verdict(|beyond| beyond.powf(-1.0 / 2.2)), Kind::HeavyTailed);
        assert_eq!(verdict(|beyond| 1.0 - 0.2 * beyond.ln()), Kind::Ordinary);
        assert_eq!(verdict(|beyond| if beyond < 0.5 { 100.0 } else { 1.1 }), Kind::HeavyTailed);
    }
}
