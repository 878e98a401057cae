//! Climbs the density in the coefficients and scales, with the engine's optimiser.

use std::ops::Range;

use ndarray::{Array1, Array2, ArrayRef2, aview1};
use ububu_core::optimiser::{End, descend};
use ububu_core::simd::{add_scaled, dot};
use ububu_core::{Potential, Result, linalg, row, row_mut};

use super::density::{Density, Likelihood};

/// The most times that a climb takes a new curvature and a new expansion, and the most gradients in between.
const MOST_ROUNDS: usize = 40;
const ROUND_LENGTH: usize = 30;
/// A climb ends when a round gains less than this, and a new expansion changes the log density by less than that.
const LEAST_GAIN: f64 = 0.02;
const LEAST_CHANGE: f64 = 0.1;

/// A point on its way uphill.
pub(crate) struct Climber {
    pub x: Vec<f64>,
    /// A coordinate that stays as it is.
    pub held: Option<usize>,
    /// The log density at `x`, and how much the last climb gained.
    pub value: f64,
    pub gain: f64,
    pub is_at_top: bool,
}

impl Climber {
    pub fn new(x: &[f64], held: Option<usize>) -> Self {
        Self { x: x.to_vec(), held, value: f64::NEG_INFINITY, gain: 0.0, is_at_top: false }
    }
}

/// The density in the `free` coordinates, which `root` whitens.
pub(crate) struct Slope<'a> {
    density: &'a Density,
    free: Range<usize>,
    root: &'a Array2<f64>,
    scratch: Vec<f64>,
}

/// Minus the log density at a climber's point plus z·`root`. A position is z and then the climber's number, which has no
/// gradient and so never moves.
struct Whitened<'a, 'b> {
    slope: &'a mut Slope<'b>,
    climbers: &'a [&'a mut Climber],
}

impl<'a> Slope<'a> {
    pub fn new(density: &'a Density, free: Range<usize>, root: &'a Array2<f64>) -> Self {
        Self { density, free, root, scratch: Vec::new() }
    }

    /// Moves the climbers uphill in one block, with at most so many `evaluations` each.
    pub fn climb(&mut self, climbers: &mut [&mut Climber], evaluations: usize) {
        let side = self.free.len();
        let starts =
            Array2::from_shape_fn(
                (climbers.len(), side + 1),
                |(number, k)| if k == side { number as f64 } else { 0.0 },
            );
        let descents = descend(&starts, evaluations, |_, _| false, &mut Whitened { slope: self, climbers });
        for (climber, descent) in
            climbers.iter_mut().zip(descents.expect("a regression's density gives no error"))
        {
            self.displace(&mut climber.x, climber.held, &descent.position[..side]);
            (climber.value, climber.gain) = (-descent.energy, descent.fall.max(0.0));
            climber.is_at_top = descent.end == End::Converged;
        }
    }

    /// Adds z·`root` to `x`, but for the part of z that would move the `held` coordinate.
    fn displace(&self, x: &mut [f64], held: Option<usize>, z: &[f64]) {
        let mut z = z.to_vec();
        self.project(held, &mut z);
        for (direction, &length) in z.iter().enumerate() {
            add_scaled(&mut x[self.free.clone()], length, row(self.root, direction));
        }
    }

    fn project(&self, held: Option<usize>, z: &mut [f64]) {
        if let Some(held) = held {
            let normal = self.root.column(held - self.free.start).to_vec();
            add_scaled(z, -dot(z, &normal) / dot(&normal, &normal), &normal);
        }
    }
}

impl Potential for Whitened<'_, '_> {
    fn evaluate(
        &mut self,
        positions: &ArrayRef2<f64>,
        gradients: &mut ArrayRef2<f64>,
        mut energies: Option<&mut [f64]>,
    ) -> Result<()> {
        let (slope, width) = (&mut *self.slope, positions.nrows());
        let (dim, side) = (slope.density.dim(), slope.free.len());
        let climber = |lane: usize| &self.climbers[positions[(lane, side)] as usize];
        let mut points = Vec::with_capacity(width * dim);
        for lane in 0..width {
            points.extend(&climber(lane).x);
            slope.displace(&mut points[lane * dim..], climber(lane).held, &row(positions, lane)[..side]);
        }
        let (mut raw, mut values) = (points.clone(), vec![0.0; width]);
        slope.density.evaluate(&points, &mut raw, Some(&mut values), &mut slope.scratch);
        gradients.fill(0.0);
        for (lane, value) in values.into_iter().enumerate() {
            let (raw, gradient) =
                (&raw[lane * dim..][slope.free.clone()], &mut row_mut(gradients, lane)[..side]);
            let is_finite = value.is_finite() && raw.iter().all(|entry| entry.is_finite());
            if is_finite {
                gradient.iter_mut().enumerate().for_each(|(k, entry)| *entry = -dot(row(slope.root, k), raw));
                slope.project(climber(lane).held, gradient);
            }
            if let Some(energies) = &mut energies {
                energies[lane] = if is_finite { -value } else { f64::INFINITY };
            }
        }
        Ok(())
    }
}

impl Density {
    /// The log density at `x`, which is −∞ where it is not a number, and its gradient.
    pub(crate) fn at(&self, x: &[f64]) -> (f64, Vec<f64>) {
        let (mut gradient, mut value) = (vec![0.0; x.len()], [0.0]);
        self.evaluate(x, &mut gradient, Some(&mut value), &mut Vec::new());
        (if value[0].is_finite() { value[0] } else { f64::NEG_INFINITY }, gradient)
    }

    /// Minus the Hessian in some coordinates, by differences of gradients.
    pub(crate) fn curvature(&self, x: &[f64], moved: Range<usize>, against: Range<usize>) -> Array2<f64> {
        const STEP: f64 = 1e-5;
        let (mut matrix, mut scratch) = (Array2::zeros((moved.len(), against.len())), Vec::new());
        let here = self.at(x).1;
        for first in moved.clone().step_by(8) {
            let width = 8.min(moved.end - first);
            let (mut points, mut gradients) = (x.repeat(width), x.repeat(width));
            (0..width).for_each(|chain| points[chain * x.len() + first + chain] += STEP);
            self.evaluate(&points, &mut gradients, None, &mut scratch);
            for (chain, gradient) in gradients.chunks(x.len()).enumerate() {
                let change = (&aview1(&here[against.clone()]) - &aview1(&gradient[against.clone()])) / STEP;
                matrix.row_mut(first + chain - moved.start).assign(&change);
            }
        }
        matrix
    }

    /// The C for which CᵀC is the covariance that the curvature in the `free` coordinates implies, made positive
    /// definite.
    fn root(&self, x: &[f64], free: Range<usize>) -> Option<Array2<f64>> {
        let inverse_root = |curvature: f64| curvature.abs().max(1e-12).sqrt().recip();
        let curvature = self.curvature(x, free.clone(), free);
        let units: Array1<f64> = curvature.diag().mapv(inverse_root);
        let scaled = |(i, j)| 0.5 * (curvature[(i, j)] + curvature[(j, i)]) * units[i] * units[j];
        let (values, vectors) = linalg::symmetric_eigen(&Array2::from_shape_fn(curvature.dim(), scaled))?;
        Some(Array2::from_shape_fn(curvature.dim(), |(k, j)| {
            inverse_root(values[k]) * vectors[(j, k)] * units[j]
        }))
    }

    pub(crate) fn covariance(&self, x: &[f64], free: Range<usize>) -> Option<Array2<f64>> {
        self.root(x, free).map(|root| linalg::product(&root.t(), &root))
    }

    /// Moves `x` to a top in the `free` coordinates, and expands the likelihood there. Returns the
    /// [`root`](Self::root) at the top.
    pub(crate) fn maximise(&mut self, x: &mut [f64], free: Range<usize>) -> Option<Array2<f64>> {
        let mut root = None;
        let is_gaussian = matches!(self.likelihood, Likelihood::Squares(_));
        for _ in 0..MOST_ROUNDS {
            let here = root.insert(self.root(x, free.clone())?);
            let mut climber = Climber::new(x, None);
            Slope::new(self, free.clone(), here).climb(&mut [&mut climber], ROUND_LENGTH);
            x.copy_from_slice(&climber.x);
            let is_still = climber.gain < LEAST_GAIN;
            // A gaussian expansion depends on the scales alone, so it stands if they do.
            let is_settled = is_gaussian && is_still
                || !self.expand(x)
                || (self.at(x).0 - climber.value).abs() < LEAST_CHANGE;
            if is_still && is_settled {
                break;
            }
        }
        root
    }
}
