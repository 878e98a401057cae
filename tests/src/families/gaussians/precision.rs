//! Precision matrices whose products and marginal variances are cheap in thousands of dimensions.

use rand::seq::{SliceRandom, index};
use ububu::base::Stream;

use crate::families::{Choices, normals};

/// An influence below this is dropped, before it becomes subnormal and slow.
const NEGLIGIBLE: f64 = 1e-100;

/// A symmetric positive definite matrix.
pub struct Precision {
    dim: usize,
    form: Form,
}

enum Form {
    /// The identity, but for some orthonormal directions.
    LowRank(Vec<Direction>),
    /// Each coordinate is a regression on earlier ones.
    Triangular(Vec<Row>),
    /// QᵀΛQ, where Q is a product of plane rotations.
    Rotated { rotations: Vec<Rotation>, spectrum: Vec<f64> },
}

struct Direction {
    vector: Vec<f64>,
    curvature: f64,
}

struct Row {
    links: Vec<Link>,
    residual_variance: f64,
}

struct Link {
    parent: usize,
    weight: f64,
}

impl Row {
    fn predict(&self, z: &[f64]) -> f64 {
        self.links.iter().map(|link| link.weight * z[link.parent]).sum()
    }
}

struct Rotation {
    plane: [usize; 2],
    sin: f64,
    cos: f64,
}

impl Rotation {
    /// Turns forwards for a `sign` of 1, and back for −1.
    fn turn(&self, z: &mut [f64], sign: f64) {
        let ([i, j], sin) = (self.plane, sign * self.sin);
        (z[i], z[j]) = (self.cos * z[i] - sin * z[j], sin * z[i] + self.cos * z[j]);
    }
}

/// Adds `share` times the part of `z` along a unit vector.
fn stretch(z: &mut [f64], unit: &[f64], share: f64) {
    let along = share * ububu::base::simd::dot(unit, z);
    z.iter_mut().zip(unit).for_each(|(z, unit)| *z += along * unit);
}

impl Precision {
    /// Every pair of coordinates has this correlation.
    pub fn equicorrelated(dim: usize, correlation: f64) -> Self {
        let curvature = (1.0 - correlation) / (1.0 + (dim - 1) as f64 * correlation);
        let vector = vec![(dim as f64).sqrt().recip(); dim];
        Self { dim, form: Form::LowRank(vec![Direction { vector, curvature }]) }
    }

    /// A stationary AR(1) series, in which neighbours have this correlation.
    pub fn autoregressive(dim: usize, correlation: f64) -> Self {
        let row = |i: usize| match i.checked_sub(1) {
            None => Row { links: Vec::new(), residual_variance: 1.0 },
            Some(parent) => Row {
                links: vec![Link { parent, weight: correlation }],
                residual_variance: 1.0 - correlation * correlation,
            },
        };
        Self { dim, form: Form::Triangular((0..dim).map(row).collect()) }
    }

    /// Each coordinate depends on `parents` of the `reach` before it, by weights whose sizes sum to `persistence`.
    pub(super) fn sparse(
        stream: &mut Stream,
        dim: usize,
        parents: usize,
        reach: usize,
        persistence: f64,
    ) -> Self {
        // Weights of one sign make slow directions, and mixed signs cancel.
        let negative = if stream.chance(0.5) { 0.0 } else { 0.5 };
        let row = |i: usize| {
            let lags = index::sample(stream.generator(), reach.min(i), parents.min(i));
            let sizes = Vec::from_iter(lags.iter().map(|_| stream.between(0.1, 1.0)));
            let scale = persistence / sizes.iter().sum::<f64>();
            let link = |(lag, size): (usize, f64)| Link {
                parent: i - 1 - lag,
                weight: if stream.chance(negative) { -scale * size } else { scale * size },
            };
            let links = lags.iter().zip(sizes).map(link).collect();
            Row { links, residual_variance: stream.log_uniform(0.1, 1.0) }
        };
        Self { dim, form: Form::Triangular((0..dim).map(row).collect()) }
    }

    /// Random directions, each stiffer or slower than the rest by up to `factor`.
    pub(super) fn low_rank(stream: &mut Stream, dim: usize, rank: usize, factor: f64) -> Self {
        let mut directions = Vec::<Direction>::new();
        for _ in 0..rank {
            let mut vector = normals(stream, dim, 1.0);
            directions.iter().for_each(|earlier| stretch(&mut vector, &earlier.vector, -1.0));
            let length = vector.iter().copied().fold(0.0, f64::hypot);
            vector.iter_mut().for_each(|entry| *entry /= length);
            directions.push(Direction { vector, curvature: stream.log_uniform(1.0 / factor, factor) });
        }
        Self { dim, form: Form::LowRank(directions) }
    }

    /// A log-uniform spectrum, mixed within each block by enough rounds of random rotations to make it dense.
    pub(super) fn rotated(stream: &mut Stream, dim: usize, block: usize, condition: f64) -> Self {
        let (mut rotations, mut coordinates) = (Vec::new(), Vec::from_iter(0..dim));
        for members in coordinates.chunks_mut(block) {
            for _ in 0..block.ilog2() + 2 {
                members.shuffle(stream.generator());
                for &plane in members.as_chunks().0 {
                    let (sin, cos) = stream.between(0.0, std::f64::consts::TAU).sin_cos();
                    rotations.push(Rotation { plane, sin, cos });
                }
            }
        }
        let spectrum = (0..dim).map(|_| stream.log_uniform(1.0, condition)).collect();
        Self { dim, form: Form::Rotated { rotations, spectrum } }
    }

    /// Overwrites `z` with its product by the matrix.
    pub(super) fn multiply(&self, z: &mut [f64]) {
        match &self.form {
            Form::LowRank(directions) => {
                directions.iter().for_each(|one| stretch(z, &one.vector, one.curvature - 1.0));
            }
            Form::Triangular(rows) => {
                for (i, row) in rows.iter().enumerate().rev() {
                    z[i] = (z[i] - row.predict(z)) / row.residual_variance;
                }
                for (i, row) in rows.iter().enumerate() {
                    row.links.iter().for_each(|link| z[link.parent] -= link.weight * z[i]);
                }
            }
            Form::Rotated { rotations, spectrum } => {
                rotations.iter().for_each(|rotation| rotation.turn(z, 1.0));
                z.iter_mut().zip(spectrum).for_each(|(z, curvature)| *z *= curvature);
                rotations.iter().rev().for_each(|rotation| rotation.turn(z, -1.0));
            }
        }
    }

    /// The diagonal of the inverse.
    pub(super) fn variances(&self) -> Vec<f64> {
        match &self.form {
            Form::LowRank(directions) => {
                let excess = |i: usize, one: &Direction| (1.0 / one.curvature - 1.0) * one.vector[i].powi(2);
                (0..self.dim)
                    .map(|i| 1.0 + directions.iter().map(|one| excess(i, one)).sum::<f64>())
                    .collect()
            }
            Form::Triangular(rows) => {
                let mut variances = vec![0.0; self.dim];
                for (source, own) in rows.iter().enumerate() {
                    let mut influence = vec![0.0; self.dim];
                    for (i, row) in rows.iter().enumerate().skip(source) {
                        let value = if i == source { 1.0 } else { row.predict(&influence) };
                        influence[i] = if value.abs() < NEGLIGIBLE { 0.0 } else { value };
                        variances[i] += own.residual_variance * influence[i].powi(2);
                    }
                }
                variances
            }
            Form::Rotated { rotations, spectrum } => {
                let variance = |i: usize| {
                    let mut z = vec![0.0; self.dim];
                    z[i] = 1.0;
                    rotations.iter().for_each(|rotation| rotation.turn(&mut z, 1.0));
                    z.iter().zip(spectrum).map(|(z, curvature)| z * z / curvature).sum()
                };
                (0..self.dim).map(variance).collect()
            }
        }
    }
}
