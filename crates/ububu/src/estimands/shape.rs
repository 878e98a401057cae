//! One quantity's distribution, read from its [`Histogram`](super::Histogram).

use super::histogram::{NODES, place_of, value_at};

/// The distribution of a standardised quantity.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Shape {
    /// The mass on each node and those below it. Masses are signed, so it need not rise everywhere.
    pub cdf: Vec<f32>,
    /// The extreme values seen, so that a quantile does not spill over a boundary.
    pub lowest: f64,
    pub highest: f64,
}

/// Turns x into `shift` + `stretch` x.
#[derive(Clone, Copy)]
pub(crate) struct Affine {
    pub shift: f64,
    pub stretch: f64,
}

impl Affine {
    pub const IDENTITY: Self = Self { shift: 0.0, stretch: 1.0 };

    pub fn apply(self, value: f64) -> f64 {
        self.shift + self.stretch * value
    }

    fn invert(self, value: f64) -> f64 {
        (value - self.shift) / self.stretch
    }
}

impl Shape {
    /// A mixture of shapes, each of which comes with its weight and the way from its units to the mixture's.
    pub fn mixture(parts: &[(f64, &Self, Affine)]) -> Self {
        let below = |node: usize| {
            let value = value_at(node as f64 + 0.5);
            parts
                .iter()
                .map(|(weight, shape, units)| weight * shape.mass_below(units.invert(value)))
                .sum::<f64>()
        };
        let ends =
            parts.iter().map(|(_, shape, units)| (units.apply(shape.lowest), units.apply(shape.highest)));
        let (lowest, highest) = ends.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).unwrap_or_default();
        Self { cdf: (0..NODES).map(|node| below(node) as f32).collect(), lowest, highest }
    }

    /// The largest size that the quantity reached.
    pub fn reach(&self) -> f64 {
        self.lowest.abs().max(self.highest.abs())
    }

    /// What moves and stretches the shape to a better mean and sd than its own.
    pub fn matching(&self, mean: f64, sd: f64) -> Affine {
        let (mut below, mut first, mut second) = (0.0, 0.0, 0.0);
        for (node, &cdf) in self.cdf.iter().enumerate() {
            let mass = f64::from(cdf) - std::mem::replace(&mut below, cdf.into());
            let value = self.within_range(value_at(node as f64));
            (first, second) = (first + mass * value, second + mass * value * value);
        }
        let stretch = sd / (second - first * first).sqrt();
        if stretch.is_finite() { Affine { shift: mean - stretch * first, stretch } } else { Affine::IDENTITY }
    }

    /// A quantile, after a `correction` to the shape.
    pub fn quantile(&self, share: f64, correction: Affine) -> f64 {
        // Signed masses can make the CDF cross a share more than once, so add up the length that lies below.
        let part_below = |ends: &[f32]| {
            let (low, high) = (f64::from(ends[0].min(ends[1])), f64::from(ends[0].max(ends[1])));
            if high <= share { 1.0 } else { ((share - low) / (high - low)).max(0.0) }
        };
        self.within_range(correction.apply(value_at(0.5 + self.cdf.windows(2).map(part_below).sum::<f64>())))
    }

    /// The masses of `count` equal bins from `low` to `high`, after a `correction` to the shape.
    pub fn masses(&self, low: f64, high: f64, count: usize, correction: Affine) -> Vec<f32> {
        let below =
            |edge: usize| self.mass_below(correction.invert(low + (high - low) * edge as f64 / count as f64));
        (0..count).map(|bin| (((below(bin + 1) - below(bin)).max(0.0) * 1e5).round() / 1e5) as f32).collect()
    }

    fn mass_below(&self, value: f64) -> f64 {
        let place = if value.is_finite() { place_of(value) - 0.5 } else { value };
        let node = (place as usize).min(NODES - 2);
        let (lower, upper) = (f64::from(self.cdf[node]), f64::from(self.cdf[node + 1]));
        lower + (upper - lower) * (place - node as f64).clamp(0.0, 1.0)
    }

    fn within_range(&self, value: f64) -> f64 {
        value.max(self.lowest).min(self.highest)
    }
}
