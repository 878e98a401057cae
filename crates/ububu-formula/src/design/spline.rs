//! B-splines, and the natural splines that R's `ns` makes of them.

use ububu_core::simd::{add_scaled, dot};

/// The B-splines of some degree but for the first, which an intercept stands for.
#[derive(Clone, Debug)]
pub(super) struct Splines {
    degree: usize,
    /// The inner knots, with `degree` + 1 copies of each end.
    knots: Vec<f64>,
}

impl Splines {
    /// The `inner` knots must ascend, and lie strictly between the ends.
    pub fn new(degree: usize, [low, high]: [f64; 2], inner: &[f64]) -> Self {
        Self { degree, knots: [&vec![low; degree + 1], inner, &vec![high; degree + 1]].concat() }
    }

    pub fn size(&self) -> usize {
        self.knots.len() - self.degree - 2
    }

    fn ends(&self) -> [f64; 2] {
        [self.knots[0], self.knots[self.knots.len() - 1]]
    }

    /// A derivative of each spline, by the recurrence of Cox and de Boor. Beyond an end, the last piece goes on.
    pub fn at(&self, x: f64, derivative: usize) -> Vec<f64> {
        let knots = &self.knots;
        let piece = knots.partition_point(|&knot| knot <= x).clamp(self.degree + 1, self.size() + 1) - 1;
        let mut values = vec![0.0; self.size() + 2];
        values[piece] = 1.0;
        for degree in 1..=self.degree {
            for i in piece - degree..=piece {
                let share = |i: usize| {
                    if values[i] == 0.0 { 0.0 } else { values[i] / (knots[i + degree] - knots[i]) }
                };
                values[i] = match degree + derivative > self.degree {
                    true => degree as f64 * (share(i) - share(i + 1)),
                    false => (x - knots[i]) * share(i) + (knots[i + degree + 1] - x) * share(i + 1),
                };
            }
        }
        values[1..=self.size()].to_vec()
    }
}

/// The cubic splines that are straight at their ends, and beyond them.
#[derive(Clone, Debug)]
pub(super) struct Natural {
    splines: Splines,
    /// Two of Householder's reflections, which turn the curvatures at the ends into the first two coordinates.
    normals: Vec<Vec<f64>>,
}

impl Natural {
    pub fn new(ends: [f64; 2], inner: &[f64]) -> Self {
        let mut natural = Self { splines: Splines::new(3, ends, inner), normals: Vec::new() };
        for (index, end) in ends.into_iter().enumerate() {
            let mut normal = natural.reflected(natural.splines.at(end, 2));
            normal[..index].fill(0.0);
            // The sign is LINPACK's, and so R's.
            let length = dot(&normal, &normal).sqrt();
            normal[index] += if normal[index] < 0.0 { -length } else { length };
            natural.normals.push(normal);
        }
        natural
    }

    pub fn size(&self) -> usize {
        self.splines.size() - 2
    }

    fn reflected(&self, mut vector: Vec<f64>) -> Vec<f64> {
        for normal in &self.normals {
            let factor = -2.0 * dot(normal, &vector) / dot(normal, normal);
            add_scaled(&mut vector, factor, normal);
        }
        vector
    }

    pub fn at(&self, x: f64) -> Vec<f64> {
        let [low, high] = self.splines.ends();
        let inside = x.clamp(low, high);
        let mut values = self.splines.at(inside, 0);
        if inside != x {
            add_scaled(&mut values, x - inside, &self.splines.at(inside, 1));
        }
        self.reflected(values).split_off(2)
    }
}
