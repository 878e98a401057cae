use ndarray::{Array2, ArrayRef2, s};
use ububu_core::linalg::multiply;
use ububu_core::simd::{dot, vectorized};
use ububu_core::{Reference, flat, flat_mut, row, row_mut};

use crate::model::Model;

/// Each quantity's slope at the reference's mean, scaled so that its linearisation is N(0, 1) under the
/// reference. A quantity with no slope, such as an indicator, has the linearisation 0.
#[derive(Clone, Debug, Default)]
pub(crate) struct Linearisation {
    /// One over the sd of each coordinate, if the coordinates are the leading quantities.
    pub coordinates: Vec<f64>,
    /// The other quantities' slopes, as a sparse matrix: most depend on few coordinates.
    pub slopes: Vec<Vec<(usize, f64)>>,
    /// The same matrix in full, if so few entries are zero that a matrix product is quicker.
    pub dense: Option<Array2<f64>>,
}

impl Linearisation {
    /// Differences take d × max(d, Q) values, so a larger model leaves its test functions without a slope.
    const MAX_VALUES: usize = 400_000_000;
    /// So does one with more slopes than this that are not zero.
    const MAX_SLOPES: usize = 20_000_000;
    const BLOCK: usize = 32;

    pub fn new(model: &Model<'_>, reference: &Reference) -> Self {
        let sds: Vec<_> = reference.variances().into_iter().map(f64::sqrt).collect();
        let mut own = Self {
            coordinates: sds[..model.coordinates].iter().map(|sd| 1.0 / sd).collect(),
            slopes: vec![Vec::new(); model.names.len() - model.coordinates],
            dense: None,
        };
        if !own.slopes.is_empty() && model.dim() * model.names.len().max(model.dim()) <= Self::MAX_VALUES {
            own.differentiate(model, reference, &sds);
            own.normalise(reference);
            if 10 * own.slopes.iter().map(Vec::len).sum::<usize>() > own.slopes.len() * model.dim() {
                own.dense =
                    Some(own.in_full(model.dim(), &Vec::from_iter(model.coordinates..model.names.len())));
            }
        }
        own
    }

    fn differentiate(&mut self, model: &Model<'_>, reference: &Reference, sds: &[f64]) {
        for first in (0..model.dim()).step_by(Self::BLOCK) {
            let count = Self::BLOCK.min(model.dim() - first);
            let mut points = Array2::from_shape_fn((2 * count, model.dim()), |(_, i)| reference.mean()[i]);
            let steps = || (first..first + count).map(|i| (i, 1e-3 * sds[i])).enumerate();
            for (offset, (i, step)) in steps() {
                points[(2 * offset, i)] += step;
                points[(2 * offset + 1, i)] -= step;
            }
            let mut values = Array2::zeros((2 * count, model.names.len()));
            // The reference's mean may lie where the posterior does not, and a quantity need have no value there.
            if model.evaluate(&points, std::iter::repeat(0), &mut values, &mut Vec::new()).is_err() {
                values = model.probe(&points, std::iter::repeat(0), f64::NAN);
            }
            for (offset, (i, step)) in steps() {
                let (above, below) = (row(&values, 2 * offset), row(&values, 2 * offset + 1));
                for (slopes, quantity) in self.slopes.iter_mut().zip(model.coordinates..) {
                    let slope = (above[quantity] - below[quantity]) / (2.0 * step);
                    if slope.is_normal() && !model.indicators[quantity] {
                        slopes.push((i, slope));
                    }
                }
            }
            if self.slopes.iter().map(Vec::len).sum::<usize>() > Self::MAX_SLOPES {
                self.slopes.fill(Vec::new());
                break;
            }
        }
    }

    fn normalise(&mut self, reference: &Reference) {
        for first in (0..self.slopes.len()).step_by(Self::BLOCK) {
            let quantities: Vec<_> =
                (first..self.slopes.len()).take(Self::BLOCK).map(|i| i + self.coordinates.len()).collect();
            let directions = self.directions(reference, &quantities);
            for (slopes, direction) in
                self.slopes[first..].iter_mut().zip(flat(&directions).chunks(reference.dim()))
            {
                let sd = dot(direction, direction).sqrt();
                slopes.iter_mut().for_each(|(_, slope)| *slope /= sd);
                slopes.retain(|_| sd.is_normal());
            }
        }
    }

    /// The slopes of these quantities in whitened coordinates, as rows of length 1 or 0.
    pub fn directions(&self, reference: &Reference, quantities: &[usize]) -> Array2<f64> {
        let slopes = self.in_full(reference.dim(), quantities);
        let mut directions = slopes.clone();
        reference.apply_transpose(&slopes, &mut directions);
        directions
    }

    fn in_full(&self, dim: usize, quantities: &[usize]) -> Array2<f64> {
        let mut slopes = Array2::zeros((quantities.len(), dim));
        for (index, &quantity) in quantities.iter().enumerate() {
            let dense = row_mut(&mut slopes, index);
            match quantity.checked_sub(self.coordinates.len()) {
                None => dense[quantity] = self.coordinates[quantity],
                Some(other) => self.slopes[other].iter().for_each(|&(i, slope)| dense[i] = slope),
            }
        }
        slopes
    }

    pub fn is_zero(&self, quantity: usize) -> bool {
        quantity.checked_sub(self.coordinates.len()).is_some_and(|other| self.slopes[other].is_empty())
    }

    /// Writes every linearisation at each row of `displacements`, which are x − μ.
    pub fn apply(&self, displacements: &ArrayRef2<f64>, out: &mut ArrayRef2<f64>) {
        let (dim, quantities) = (displacements.ncols(), out.ncols());
        let sparse = if self.dense.is_some() { &[] } else { &self.slopes[..] };
        if let Some(dense) = &self.dense {
            multiply(
                &mut out.slice_mut(s![..displacements.nrows(), self.coordinates.len()..]),
                displacements,
                &dense.t(),
            );
        }
        vectorized(
            #[inline(always)]
            || {
                for (x, out) in
                    flat(displacements).chunks_exact(dim).zip(flat_mut(out).chunks_exact_mut(quantities))
                {
                    let (leading, others) = out.split_at_mut(self.coordinates.len());
                    leading
                        .iter_mut()
                        .zip(x.iter().zip(&self.coordinates))
                        .for_each(|(out, (x, scale))| *out = x * scale);
                    for (out, slopes) in others.iter_mut().zip(sparse) {
                        *out = slopes.iter().map(|&(i, slope)| slope * x[i]).sum();
                    }
                }
            },
        );
    }
}
