use ndarray::ArrayRef2;
use serde::{Deserialize, Serialize};

use super::{Operator, with_scratch};
use crate::simd::vectorized;
use crate::{Error, Result, SparseMatrix, flat_mut, require};

/// A factor with more entries would take 4 GB with its selected inverse.
const MAX_ENTRIES: usize = 200_000_000;
/// The most multiplications in a factorisation, which take some minutes.
const MAX_WORK: f64 = 2e11;

const NONE: usize = usize::MAX;

/// M = C⁻ᵀ, where a sparse precision is C diag(pivots) Cᵀ, and C is unit lower triangular once its
/// coordinates are put in `order`.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct SparseFactor {
    order: Vec<usize>,
    /// Row k is C's column for the coordinate `order[k]`, without its 1. Its indices are coordinates.
    below: SparseMatrix,
}

impl SparseFactor {
    /// The factor of a symmetric matrix, and each coordinate's pivot.
    pub fn new(precision: &SparseMatrix) -> Result<(Self, Vec<f64>)> {
        let dim = precision.columns;
        let indices: Vec<_> = precision.indices.iter().map(|&index| index as usize).collect();
        let indefinite = || Error::Input("the reference's precision is not positive definite".into());
        if indices.len() < dim.max(1) {
            return Err(indefinite());
        }
        let (order, ranks, _) = amd::order(dim, &precision.starts, &indices, &amd::Control::default())
            .map_err(|status| Error::Input(format!("cannot order the sparse precision: {status:?}")))?;
        let earlier = |k: usize| {
            precision.row(order[k]).map(|(i, value)| (ranks[i], value)).filter(move |&(rank, _)| rank <= k)
        };

        // Row k of C has an entry in each column on the elimination tree's paths up from the precision's own.
        let (mut parents, mut visits, mut counts) = (vec![NONE; dim], vec![NONE; dim], vec![0usize; dim]);
        let mut entries = 0;
        for k in 0..dim {
            visits[k] = k;
            for (mut column, _) in earlier(k) {
                while std::mem::replace(&mut visits[column], k) != k {
                    parents[column] = parents[column].min(k);
                    counts[column] += 1;
                    entries += 1;
                    column = parents[column];
                }
            }
            require(entries <= MAX_ENTRIES, "the size of a sparse factor", "at most 2·10⁸", "larger")?;
        }
        let work: f64 = counts.iter().map(|&count| (count as f64).powi(2)).sum();
        require(work <= MAX_WORK, "the work of a sparse factor", "at most 2e11", format!("{work:.1e}"))?;

        let mut starts = vec![0];
        counts.iter().for_each(|count| starts.push(starts[starts.len() - 1] + count));
        let (mut ends, mut rows, mut values) = (starts.clone(), vec![0u32; entries], vec![0.0; entries]);
        let (mut pivots, mut dense, mut pattern) = (vec![0.0; dim], vec![0.0; dim], Vec::new());
        visits.fill(NONE);
        for k in 0..dim {
            visits[k] = k;
            for (mut column, value) in earlier(k) {
                dense[column] = value;
                let path = pattern.len();
                while std::mem::replace(&mut visits[column], k) != k {
                    pattern.push(column);
                    column = parents[column];
                }
                // Popping then yields every column before its ancestors.
                pattern[path..].reverse();
            }
            let mut pivot = std::mem::take(&mut dense[k]);
            while let Some(column) = pattern.pop() {
                let (entry, filled) = (std::mem::take(&mut dense[column]), starts[column]..ends[column]);
                for (&row, value) in rows[filled.clone()].iter().zip(&values[filled.clone()]) {
                    dense[row as usize] -= value * entry;
                }
                (rows[filled.end], values[filled.end]) = (k as u32, entry / pivots[order[column]]);
                pivot -= values[filled.end] * entry;
                ends[column] += 1;
            }
            if pivot <= 0.0 || !pivot.is_finite() {
                return Err(indefinite());
            }
            pivots[order[k]] = pivot;
        }
        rows.iter_mut().for_each(|row| *row = order[*row as usize] as u32);
        Ok((Self { order, below: SparseMatrix { columns: dim, starts, indices: rows, values } }, pivots))
    }

    /// Solves with C or its transpose. Chains go side by side, so that one entry of C serves a whole vector.
    fn solve(&self, rows: &mut ArrayRef2<f64>, transposed: bool) {
        let dim = self.order.len();
        for chains in flat_mut(rows).chunks_mut(8 * dim) {
            match chains.len() / dim {
                1 => self.solve_lanes::<1>(chains, transposed),
                2..=4 => self.solve_lanes::<4>(chains, transposed),
                _ => self.solve_lanes::<8>(chains, transposed),
            }
        }
    }

    fn solve_lanes<const LANES: usize>(&self, chains: &mut [f64], transposed: bool) {
        /// Coordinates are interleaved this many at a time, which stay in the first cache.
        const TILE: usize = 256;
        let dim = self.order.len();
        with_scratch(LANES * dim, |scratch| {
            let x = scratch.as_chunks_mut::<LANES>().0;
            for (index, tile) in x.chunks_mut(TILE).enumerate() {
                tile.fill([0.0; LANES]);
                for (lane, chain) in chains.chunks_exact(dim).enumerate() {
                    tile.iter_mut().zip(&chain[index * TILE..]).for_each(|(x, &value)| x[lane] = value);
                }
            }
            vectorized(
                #[inline(always)]
                || if transposed { self.backward(x) } else { self.forward(x) },
            );
            for (index, tile) in x.chunks(TILE).enumerate() {
                for (lane, chain) in chains.chunks_exact_mut(dim).enumerate() {
                    tile.iter().zip(&mut chain[index * TILE..]).for_each(|(x, value)| *value = x[lane]);
                }
            }
        });
    }

    #[inline(always)]
    fn forward<const LANES: usize>(&self, x: &mut [[f64; LANES]]) {
        for (k, &coordinate) in self.order.iter().enumerate() {
            let known = x[coordinate];
            for (i, value) in self.below.row(k) {
                x[i] = less(x[i], value, known);
            }
        }
    }

    #[inline(always)]
    fn backward<const LANES: usize>(&self, x: &mut [[f64; LANES]]) {
        for (k, &coordinate) in self.order.iter().enumerate().rev() {
            let mut sum = x[coordinate];
            // The entries nearest the diagonal were solved last, so they come last.
            for entry in (self.below.starts[k]..self.below.starts[k + 1]).rev() {
                sum = less(sum, self.below.values[entry], x[self.below.indices[entry] as usize]);
            }
            x[coordinate] = sum;
        }
    }
}

/// `sum − factor · term` in each lane.
#[inline(always)]
fn less<const LANES: usize>(mut sum: [f64; LANES], factor: f64, term: [f64; LANES]) -> [f64; LANES] {
    for (sum, term) in sum.iter_mut().zip(term) {
        *sum -= factor * term;
    }
    sum
}

impl Operator for SparseFactor {
    fn apply(&self, rows: &mut ArrayRef2<f64>) {
        self.solve(rows, true);
    }

    fn apply_transpose(&self, rows: &mut ArrayRef2<f64>) {
        self.solve(rows, false);
    }

    fn invert(&self, rows: &mut ArrayRef2<f64>) {
        for x in flat_mut(rows).chunks_exact_mut(self.order.len()) {
            for (k, &coordinate) in self.order.iter().enumerate() {
                x[coordinate] += self.below.row(k).map(|(i, value)| value * x[i]).sum::<f64>();
            }
        }
    }

    /// Selected inversion, by Takahashi's recurrence: the covariances on C's pattern depend only on each other.
    fn variances(&self, variances: &[f64]) -> Vec<f64> {
        let SparseMatrix { starts, indices, values, .. } = &self.below;
        let mut ranks = vec![0; self.order.len()];
        self.order.iter().enumerate().for_each(|(k, &coordinate)| ranks[coordinate] = k);
        let (mut diagonal, mut covariances) = (variances.to_vec(), vec![0.0; values.len()]);
        // Where each coordinate stands in the present column, if it does.
        let mut places = vec![NONE; self.order.len()];
        for (k, &coordinate) in self.order.iter().enumerate().rev() {
            let column = starts[k]..starts[k + 1];
            column.clone().for_each(|entry| places[indices[entry] as usize] = entry);
            for entry in column.clone() {
                let other = indices[entry] as usize;
                let mut sum = diagonal[other] * values[entry];
                for known in starts[ranks[other]]..starts[ranks[other] + 1] {
                    let place = places[indices[known] as usize];
                    if column.contains(&place) {
                        covariances[place] -= covariances[known] * values[entry];
                        sum += covariances[known] * values[place];
                    }
                }
                covariances[entry] -= sum;
            }
            diagonal[coordinate] -= column.map(|entry| values[entry] * covariances[entry]).sum::<f64>();
        }
        diagonal
    }

    fn log_volume(&self) -> f64 {
        0.0
    }
}
