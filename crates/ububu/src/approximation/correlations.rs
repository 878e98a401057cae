//! Correlations from gradients alone, at any dimension.
//!
//! A low-rank term costs some tens of gradients. If what it leaves would cost the run more than the whole Hessian
//! does, that is differenced column by column, and factored as a sparse or a dense matrix. Costs are counted in
//! steps of a chain.

use ndarray::{Array2, ArrayRef2, Axis};
use ububu_core::{Potential, Reference, Result, SparseMatrix, memory, row};

use super::hessian::dense_fits;
use crate::warm_up::{Tuner, largest};

/// Budget: the most entries of a Hessian to difference, which take some minutes.
const MOST_ENTRIES: f64 = 1e10;
/// The most bytes that one entry of a sparse Hessian takes on its way to a factor.
const ENTRY_BYTES: f64 = 96.0;

/// A symmetric matrix's entries that are not zero, as the rows and values of each column.
type Columns = Vec<Vec<(u32, f64)>>;

impl Tuner<'_> {
    /// A reference with the correlations at its mean that `reference` lacks. `None` if they are not worth their cost.
    pub(super) fn correlate(&self, reference: &Reference) -> Result<Option<Reference>> {
        let (dim, options) = (reference.dim() as f64, self.options);
        let leftover = self.leftover_correlations(reference)?;
        // One direction's curvature can be off by no more than their root sum.
        let is_plain = leftover.iter().sum::<f64>().sqrt() < options.nearly_gaussian;
        if is_plain || self.settings.fixes_reference() {
            return Ok(None);
        }
        self.scheduler.observer().phase("finding the correlations");
        let low_rank = self.with_low_rank(reference)?;
        let leftover = match &low_rank.reference {
            Some(reference) => self.leftover_correlations(reference)?,
            None => leftover,
        };
        // The control variates leave about this share of a variance. A run averages three times the states that it
        // forecasts, and two of them count as one.
        let needless_steps = match low_rank.is_complete {
            true => 6.0 * largest(leftover) / self.precision().powi(2),
            false => f64::INFINITY,
        };
        if needless_steps < 2.0 * dim || dim * dim > MOST_ENTRIES {
            return Ok(low_rank.reference);
        }
        // Factoring takes about as many flops as d/3 steps with the factor.
        let dense_steps = (options.least_gradients + dim / 3.0) * dim / options.dense_parity;
        let full = self.differenced_hessian(reference, dense_steps < needless_steps)?;
        Ok(full.or(low_rank.reference))
    }

    /// The Hessian times each row of `directions`, by central differences.
    pub(super) fn curve(&self, reference: &Reference, directions: &ArrayRef2<f64>) -> Result<Array2<f64>> {
        let step = self.options.narrow_step;
        let gradient = |step: f64| self.evaluate(reference, &(directions * step)).map(|at| at.gradient);
        Ok((gradient(step)? - gradient(-step)?) / (2.0 * step))
    }

    /// The sum of squares of each row of the whitened Hessian, off its diagonal. With random signs v, that is the
    /// variance of vᵢ(Hv)ᵢ.
    fn leftover_correlations(&self, reference: &Reference) -> Result<Vec<f64>> {
        let signs = self.draw("leftover correlations", self.options.probes, 1.0).mapv(f64::signum);
        Ok((self.curve(reference, &signs)? * signs).var_axis(Axis(0), 1.0).to_vec())
    }

    /// The Laplace fit from every column of the Hessian. `None` if that is indefinite or too large, or is dense when
    /// it may not be.
    fn differenced_hessian(&self, reference: &Reference, may_be_dense: bool) -> Result<Option<Reference>> {
        let (dim, mean) = (reference.dim(), reference.mean().to_vec());
        let may_be_dense = may_be_dense && dense_fits(dim);
        let sparse_limit = 0.5 * (dim as f64).powi(2) / self.options.sparse_penalty;
        let sparse_limit = sparse_limit.min(0.5 * memory::limit() / ENTRY_BYTES) as usize;
        // Steps along the target's own axes leave exact zeros where two coordinates never meet.
        let sds: Vec<_> = reference.variances().into_iter().map(f64::sqrt).collect();
        let Ok(axes) = Reference::diagonal(mean.clone(), sds.clone()) else { return Ok(None) };
        let most_entries = if may_be_dense { usize::MAX } else { 2 * sparse_limit };
        let Some(columns) = self.columns(&axes, most_entries)? else { return Ok(None) };
        // Each entry gives half of itself to either side, which makes the matrix symmetric.
        let halves = || {
            let entries =
                columns.iter().enumerate().flat_map(|(j, column)| column.iter().map(move |entry| (j, entry)));
            entries.flat_map(|(j, &(i, value))| {
                let (i, half) = (i as usize, 0.5 * value / (sds[i as usize] * sds[j]));
                [(i, j, half), (j, i, half)]
            })
        };
        if columns.iter().map(Vec::len).sum::<usize>() <= 2 * sparse_limit
            && let Ok(precision) = SparseMatrix::new(dim, dim, halves())
            && let Ok(sparse) =
                Reference::from_sparse_precision_within(mean.clone(), &precision, sparse_limit)
        {
            return Ok(Some(sparse));
        }
        if !may_be_dense {
            return Ok(None);
        }
        let mut precision = Array2::zeros((dim, dim));
        halves().for_each(|(i, j, half)| precision[(i, j)] += half);
        drop(columns);
        Ok(self.full_gaussian(mean, precision))
    }

    /// The whitened Hessian. `None` once it has more than `most_entries`.
    fn columns(&self, axes: &Reference, most_entries: usize) -> Result<Option<Columns>> {
        let (model, dim, step) = (self.model, axes.dim(), self.options.narrow_step);
        let width = self.block_width().div_ceil(2);
        let (mut all, mut entries) = (Vec::new(), 0);
        // Looking after so many columns is soon enough to give up on a dense matrix, before it fills the memory.
        let per_look = (most_entries / dim).min(dim).div_ceil(width).max(2);
        for firsts in Vec::from_iter((0..dim).step_by(width)).chunks(per_look) {
            let blocks = self.scheduler.map(firsts, |&first, job| {
                let count = width.min(dim - first);
                let mut positions = Array2::zeros((2 * count, dim));
                for k in 0..count {
                    positions[(2 * k, first + k)] = step;
                    positions[(2 * k + 1, first + k)] = -step;
                }
                let mut gradients = Array2::zeros(positions.dim());
                model.potential(axes, job).evaluate(&positions, &mut gradients, None)?;
                let column = |k: usize| {
                    let pairs = row(&gradients, 2 * k).iter().zip(row(&gradients, 2 * k + 1));
                    let changes = (0..).zip(pairs.map(|(above, below)| (above - below) / (2.0 * step)));
                    Vec::from_iter(changes.filter(|&(_, change)| change != 0.0))
                };
                Ok(Vec::from_iter((0..count).map(column)))
            })?;
            entries += blocks.iter().flatten().map(Vec::len).sum::<usize>();
            all.extend(blocks.into_iter().flatten());
            if entries > most_entries {
                return Ok(None);
            }
        }
        Ok(Some(all))
    }
}
