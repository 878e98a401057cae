//! Monotone interpolation of a quantile function against normal scores.
//!
//! On that scale a normal law is a line and a lognormal one an exponential. Each piece is a Möbius map, bent as its
//! neighbours suggest, so it rises, follows an exponential to fourth order, and has an inverse of the same kind.
//! Where values of one sign change by orders of magnitude, the piece joins their logarithms.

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

/// The stretch between two neighbouring points.
struct Piece {
    low: Point,
    high: Point,
    is_logarithmic: bool,
    /// As the neighbour on each side would have it.
    bends: [f64; 2],
}

impl Piece {
    /// How far from the low value to the high one a `value` lies.
    fn fraction(&self, value: f64) -> f64 {
        let (low, high) = (self.low.value, self.high.value);
        if self.is_logarithmic {
            (value / low).ln() / (high / low).ln()
        } else {
            (value - low) / (high - low)
        }
    }

    fn value(&self, fraction: f64) -> f64 {
        let (low, high) = (self.low.value, self.high.value);
        if self.is_logarithmic { low * (high / low).powf(fraction) } else { low + (high - low) * fraction }
    }

    fn bend(&self) -> f64 {
        (self.bends[0] * self.bends[1]).sqrt()
    }

    /// Bends it so that it would pass through each neighbour. One with an equal value lies in an atom, and says nothing.
    fn bent_through(self, neighbours: [Option<&Point>; 2]) -> Self {
        let through = |third: &Point| {
            let x = (third.score - self.low.score) / (self.high.score - self.low.score);
            let y = self.fraction(third.value);
            Some(x * (1.0 - y) / (y * (1.0 - x))).filter(|bend| (1e-100..1e100).contains(bend))
        };
        let [left, right] = neighbours.map(|third| third.and_then(through));
        Self { bends: [left.or(right).unwrap_or(1.0), right.or(left).unwrap_or(1.0)], ..self }
    }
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
        let piece = self.piece(above);
        let along = (score - piece.low.score) / (piece.high.score - piece.low.score);
        let [left, right] = piece.bends.map(|bend| piece.value(bent(along, bend)));
        // Where the two sides nearly agree, their errors cancel in the mean.
        let discord = (piece.bends[0] / piece.bends[1]).ln().abs().min(1.0);
        (piece.value(bent(along, piece.bend())), 0.5 * discord * (left - right).abs())
    }

    /// The score of a `value`. It is infinite beyond the ends.
    pub fn score(&self, value: f64) -> f64 {
        let above = self.0.partition_point(|point| point.value <= value);
        if above == 0 || above == self.0.len() {
            return if above == 0 { f64::NEG_INFINITY } else { f64::INFINITY };
        }
        let piece = self.piece(above);
        let along = bent(piece.fraction(value), piece.bend().recip());
        piece.low.score + (piece.high.score - piece.low.score) * along
    }

    /// The piece that ends at `above`. A neighbour very near it would give mostly noise, and is passed over.
    fn piece(&self, above: usize) -> Piece {
        /// Beyond this a Möbius map is a poor stand-in for an exponential.
        const SHARP: f64 = 1.5;
        let (low, high) = (self.0[above - 1], self.0[above]);
        let near = 0.25 * (high.score - low.score);
        let neighbours = [
            self.0[..above - 1].iter().rfind(|point| low.score - point.score > near),
            self.0[above + 1..].iter().find(|point| point.score - high.score > near),
        ];
        let piece =
            |is_logarithmic| Piece { low, high, is_logarithmic, bends: [1.0; 2] }.bent_through(neighbours);
        let sharpness = |piece: &Piece| piece.bend().max(piece.bend().recip());
        let plain = piece(false);
        let has_one_sign = neighbours.into_iter().flatten().chain([&high]).all(|point| {
            let ratio = point.value / low.value;
            ratio > 0.0 && ratio.is_normal()
        });
        if sharpness(&plain) > SHARP && has_one_sign {
            std::cmp::min_by(plain, piece(true), |a, b| sharpness(a).total_cmp(&sharpness(b)))
        } else {
            plain
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_steep_lognormal_is_followed_far_better_than_by_lines() {
        [1.5, 3.0, 40.0].into_iter().for_each(follows_lognormal);
    }

    fn follows_lognormal(sigma: f64) {
        let point = |score: f64| Point { score, value: (sigma * score).exp() };
        let curve = Curve((-16..=16).map(|node| point(0.23 * f64::from(node))).collect());
        for score in (-300..300).map(|step| f64::from(step) / 100.0) {
            // A straight line would be off by 0.01 or more.
            assert!((curve.value(score).ln() / sigma - score).abs() < 5e-4, "{score}");
            assert!((curve.score(curve.value(score)) - score).abs() < 1e-9, "{score}");
        }
    }
}
