//! Monotone interpolation of a quantile function against normal scores.
//!
//! On that scale a normal law is a line and a lognormal one an exponential. Each piece is a Möbius map, bent as its
//! neighbours suggest, so it rises, follows an exponential to fourth order, and has an inverse of the same kind.

/// A value of a quantity, and the normal score of the mass up to it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Point {
    pub score: f64,
    pub value: f64,
}

/// One point or more, along which neither the scores nor the values fall.
pub(super) struct Curve(pub Vec<Point>);

/// Where a piece with this `bend` has risen to, a `fraction` of the way along.
fn bent(fraction: f64, bend: f64) -> f64 {
    fraction / (fraction + bend * (1.0 - fraction))
}

impl Curve {
    pub fn ends(&self) -> [Point; 2] {
        [self.0[0], self.0[self.0.len() - 1]]
    }

    /// The value at a `score`. It stops at the ends.
    pub fn value(&self, score: f64) -> f64 {
        self.value_and_doubt(score).0
    }

    /// The value, and the likely error of interpolation.
    pub fn value_and_doubt(&self, score: f64) -> (f64, f64) {
        let above = self.0.partition_point(|point| point.score < score);
        if above == 0 || above == self.0.len() {
            return (self.0[above.saturating_sub(1)].value, 0.0);
        }
        let (low, high, [left, right]) = (self.0[above - 1], self.0[above], self.bends(above));
        let (fraction, rise) = ((score - low.score) / (high.score - low.score), high.value - low.value);
        // Where the two sides nearly agree, their errors cancel in the mean.
        let discord = (left / right).ln().abs().min(1.0);
        let doubt = 0.5 * discord * (bent(fraction, left) - bent(fraction, right)).abs();
        (low.value + rise * bent(fraction, (left * right).sqrt()), rise * doubt)
    }

    /// The score of a `value`. It is infinite beyond the ends.
    pub fn score(&self, value: f64) -> f64 {
        let above = self.0.partition_point(|point| point.value <= value);
        if above == 0 || above == self.0.len() {
            return if above == 0 { f64::NEG_INFINITY } else { f64::INFINITY };
        }
        let (low, high, [left, right]) = (self.0[above - 1], self.0[above], self.bends(above));
        let fraction = (value - low.value) / (high.value - low.value);
        low.score + (high.score - low.score) * bent(fraction, (left * right).sqrt().recip())
    }

    /// The bends that take the piece which ends at `above` through a third point, on each side. A point very near
    /// the piece would give mostly noise, and one with an equal value lies in an atom.
    fn bends(&self, above: usize) -> [f64; 2] {
        let (low, high) = (self.0[above - 1], self.0[above]);
        let width = high.score - low.score;
        let through = |third: &Point| {
            let x = (third.score - low.score) / width;
            let y = (third.value - low.value) / (high.value - low.value);
            Some(x * (1.0 - y) / (y * (1.0 - x))).filter(|bend| (1e-6..1e6).contains(bend))
        };
        let left = self.0[..above - 1].iter().rfind(|point| low.score - point.score > 0.25 * width);
        let right = self.0[above + 1..].iter().find(|point| point.score - high.score > 0.25 * width);
        let (left, right) = (left.and_then(through), right.and_then(through));
        [left.or(right).unwrap_or(1.0), right.or(left).unwrap_or(1.0)]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_steep_lognormal_is_followed_far_better_than_by_lines() {
        let point = |score: f64| Point { score, value: (3.0 * score).exp() };
        let curve = Curve((-16..=16).map(|node| point(0.23 * f64::from(node))).collect());
        for score in (-300..300).map(|step| f64::from(step) / 100.0) {
            // A straight line would be off by 0.02.
            assert!((curve.value(score).ln() / 3.0 - score).abs() < 5e-4, "{score}");
            assert!((curve.score(curve.value(score)) - score).abs() < 1e-9, "{score}");
        }
    }
}
