use ndarray::ArrayRef2;
use serde::{Deserialize, Serialize};

use super::panels::Panels;
use super::{Operator, with_scratch};
use crate::simd::vectorized;
use crate::{Error, Result, SparseMatrix, flat_mut, require};

/// A factor with more entries would take 4 GB with its selected inverse.
const MAX_ENTRIES: usize = 200_000_000;
/// The most multiplications in a factorisation, which take some minutes.
const MAX_WORK: f64 = 2e11;

const NONE: usize = usize::MAX;

/// M = C⁻ᵀ, where a sparse precision is C diag(pivots) Cᵀ, and C is unit lower triangular once its
/// coordinates are sorted by their `ranks`.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct SparseFactor {
    ranks: Vec<u32>,
    /// C in that order, where the unknowns that a column touches lie close together.
    panels: Panels,
}

impl SparseFactor {
    /// The factor of a symmetric matrix, and each coordinate's pivot.
    pub fn new(precision: &SparseMatrix, most_entries: usize) -> Result<(Self, Vec<f64>)> {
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
        let (mut entries, most_entries) = (0, most_entries.min(MAX_ENTRIES));
        let rule = format!("at most {most_entries}");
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
            require(entries <= most_entries, "the size of a sparse factor", &rule, "larger")?;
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
        let panels = Panels::new(&SparseMatrix { columns: dim, starts, indices: rows, values });
        Ok((Self { ranks: ranks.iter().map(|&rank| rank as u32).collect(), panels }, pivots))
    }

    /// One value for each coordinate, in C's order.
    fn sorted(&self, values: &[f64]) -> Vec<f64> {
        let mut sorted = vec![0.0; values.len()];
        self.ranks.iter().zip(values).for_each(|(&rank, &value)| sorted[rank as usize] = value);
        sorted
    }

    /// Solves with C or its transpose. Chains go side by side, so that one entry of C serves a whole vector.
    fn solve(&self, rows: &mut ArrayRef2<f64>, transposed: bool) {
        let dim = self.ranks.len();
        for chains in flat_mut(rows).chunks_mut(8 * dim) {
            match chains.len() / dim {
                1 => self.solve_lanes::<1>(chains, transposed),
                2..=4 => self.solve_lanes::<4>(chains, transposed),
                _ => self.solve_lanes::<8>(chains, transposed),
            }
        }
    }

    fn solve_lanes<const LANES: usize>(&self, chains: &mut [f64], transposed: bool) {
        /// Coordinates are interleaved this many at a time, in the first cache. The loop that moves them to or
        /// from their ranks is then so short that many of its cache misses overlap.
        const TILE: usize = 128;
        let (dim, mut tile) = (self.ranks.len(), [[0.0; LANES]; TILE]);
        with_scratch(LANES * dim, |scratch| {
            let x = scratch.as_chunks_mut::<LANES>().0;
            vectorized(
                #[inline(always)]
                || {
                    for (index, ranks) in self.ranks.chunks(TILE).enumerate() {
                        for (lane, chain) in (0..LANES).zip(chains.chunks_exact(dim)) {
                            tile.iter_mut()
                                .zip(&chain[index * TILE..])
                                .for_each(|(x, &value)| x[lane] = value);
                        }
                        ranks.iter().zip(&tile).for_each(|(&rank, &lanes)| x[rank as usize] = lanes);
                    }
                    if transposed {
                        self.panels.backward(x)
                    } else {
                        self.panels.forward(x)
                    }
                    for (index, ranks) in self.ranks.chunks(TILE).enumerate() {
                        ranks.iter().zip(&mut tile).for_each(|(&rank, lanes)| *lanes = x[rank as usize]);
                        for (lane, chain) in (0..LANES).zip(chains.chunks_exact_mut(dim)) {
                            tile.iter()
                                .zip(&mut chain[index * TILE..])
                                .for_each(|(x, value)| *value = x[lane]);
                        }
                    }
                },
            );
        });
    }
}

impl Operator for SparseFactor {
    fn apply(&self, rows: &mut ArrayRef2<f64>) {
        self.solve(rows, true);
    }

    fn apply_transpose(&self, rows: &mut ArrayRef2<f64>) {
        self.solve(rows, false);
    }

    fn invert(&self, rows: &mut ArrayRef2<f64>) {
        let (columns, values) = (self.panels.columns(), &self.panels.values);
        for x in flat_mut(rows).chunks_exact_mut(self.ranks.len()) {
            let sorted = self.sorted(x);
            for (x, &rank) in x.iter_mut().zip(&self.ranks) {
                *x +=
                    columns[rank as usize].entries().map(|(i, entry)| values[entry] * sorted[i]).sum::<f64>();
            }
        }
    }

    /// Selected inversion, by Takahashi's recurrence: the covariances on C's pattern depend only on each other.
    fn variances(&self, variances: &[f64]) -> Vec<f64> {
        let (columns, values) = (self.panels.columns(), &self.panels.values);
        let (mut diagonal, mut covariances) = (self.sorted(variances), vec![0.0; values.len()]);
        // Where each row stands in the present column, if it does.
        let mut places = vec![NONE; columns.len()];
        for (k, column) in columns.iter().enumerate().rev() {
            column.entries().for_each(|(row, entry)| places[row] = entry);
            for (other, entry) in column.entries() {
                let mut sum = diagonal[other] * values[entry];
                for (row, known) in columns[other].entries() {
                    let place = places[row];
                    if place != NONE {
                        covariances[place] -= covariances[known] * values[entry];
                        sum += covariances[known] * values[place];
                    }
                }
                covariances[entry] -= sum;
            }
            for (row, entry) in column.entries() {
                diagonal[k] -= values[entry] * covariances[entry];
                places[row] = NONE;
            }
        }
        self.ranks.iter().map(|&rank| diagonal[rank as usize]).collect()
    }

    fn log_volume(&self) -> f64 {
        0.0
    }
}
