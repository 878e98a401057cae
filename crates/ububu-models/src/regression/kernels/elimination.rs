//! A sparse Cholesky factor for several chains at once, and the chain rule through it.
//!
//! The matrix is a precision P = RRᵀ with one more row, the pull h, which is the precision times the mean. Its pattern
//! never changes, so the place of every product is listed beforehand. faer's factors take one matrix at a time, and
//! have no derivative.

use ububu_core::simd::ln;

use super::lanes::{LANES, Lanes, ZERO};

/// One entry for each chain, as working space holds it.
pub(crate) type Cell = [f64; LANES];

/// What a column's root and copies, and each of its entries, cost beside the products, counted in products.
const COLUMN_COST: usize = 20;
const ENTRY_COST: usize = 3;

/// The pattern of R. Its entries lie in *slots*, column by column, with the diagonal first.
pub(crate) struct Elimination {
    /// The first slot of each column, and then a spare one for the pull's product with itself.
    starts: Vec<usize>,
    /// Each slot's row.
    rows: Vec<u32>,
    /// For each column and each pair of its entries, how far past the column's end their product goes.
    targets: Vec<u32>,
}

impl Elimination {
    /// The pattern for a matrix with these rows below the diagonal of each column, or `None` if factoring it takes
    /// more than `budget` products. The pattern grows along the elimination tree, as in chapter 4 of Davis, *Direct
    /// Methods for Sparse Linear Systems*.
    pub fn new(mut columns: Vec<Vec<u32>>, mut budget: usize) -> Option<Self> {
        let side = columns.len();
        let mut pattern = Self { starts: vec![0], rows: Vec::new(), targets: Vec::new() };
        for column in 0..side {
            let mut below = std::mem::take(&mut columns[column]);
            below.push(side as u32);
            below.sort_unstable();
            below.dedup();
            budget = budget.checked_sub(pairs(below.len()) + ENTRY_COST * below.len() + COLUMN_COST)?;
            if let Some(parent) = columns.get_mut(below[0] as usize) {
                parent.extend(&below[1..]);
            }
            pattern.rows.push(column as u32);
            pattern.rows.extend(below);
            pattern.starts.push(pattern.rows.len());
        }
        pattern.rows.push(side as u32);
        let mut targets = Vec::new();
        for column in 0..side {
            let (below, end) = (pattern.below(column), pattern.starts[column + 1]);
            for (last, &row) in below.iter().enumerate() {
                let slots = below[..=last].iter().map(|&other| pattern.slot(row as usize, other as usize));
                targets.extend(slots.map(|slot| (slot - end) as u32));
            }
        }
        Some(Self { targets, ..pattern })
    }

    /// The number of variables, which is also the pull's row.
    pub fn side(&self) -> usize {
        self.starts.len() - 1
    }

    pub fn slots(&self) -> usize {
        self.rows.len()
    }

    /// The slot of an entry of the symmetric matrix, which must be in the pattern.
    pub fn slot(&self, i: usize, j: usize) -> usize {
        let (row, column) = (i.max(j), i.min(j));
        if row == column {
            return self.diagonal(column);
        }
        let place = self.below(column).binary_search(&(row as u32)).expect("the entry is in the pattern");
        self.diagonal(column) + 1 + place
    }

    #[inline(always)]
    pub fn diagonal(&self, column: usize) -> usize {
        self.starts[column]
    }

    /// The slot of a variable's pull.
    #[inline(always)]
    pub fn pull(&self, column: usize) -> usize {
        self.starts[column + 1] - 1
    }

    #[inline(always)]
    fn below(&self, column: usize) -> &[u32] {
        &self.rows[self.starts[column] + 1..self.starts[column + 1]]
    }

    /// Replaces the `matrix` with R, whose diagonal is kept as reciprocals, and the standard normal `values` e with
    /// R⁻ᵀ(R⁻¹h + e). The values have room for one more.
    #[inline(always)]
    pub fn unwhiten(&self, matrix: &mut [Cell], values: &mut [Cell]) {
        let mut targets = &self.targets[..];
        for column in 0..self.side() {
            let (pivot, entries, later) = self.split(matrix, column);
            let inverse = Lanes(*pivot).map(|pivot| 1.0 / pivot.sqrt());
            *pivot = inverse.0;
            for last in 0..entries.len() {
                let entry = Lanes(entries[last]) * inverse;
                entries[last] = entry.0;
                let own;
                (own, targets) = targets.split_at(last + 1);
                for (&target, &other) in own.iter().zip(&*entries) {
                    let sum = &mut later[target as usize];
                    *sum = (Lanes(*sum) - entry * Lanes(other)).0;
                }
            }
        }
        values[self.side()] = [-1.0; LANES];
        for column in (0..self.side()).rev() {
            let (inverse, entries, _) = self.split(matrix, column);
            let mut value = Lanes(values[column]);
            for (&entry, &row) in entries.iter().zip(self.below(column)) {
                value -= Lanes(entry) * Lanes(values[row as usize]);
            }
            values[column] = (value * Lanes(*inverse)).0;
        }
    }

    /// The log Jacobian of [`unwhiten`](Self::unwhiten), from the factor that it left.
    #[inline(always)]
    pub fn log_jacobian(&self, factor: &[Cell]) -> Lanes {
        let mut sum = ZERO;
        for column in 0..self.side() {
            sum += Lanes(factor[self.diagonal(column)]).map(ln);
        }
        sum
    }

    /// From a function's `gradient` in the `values`, the gradient of that function plus the log Jacobian: in e,
    /// which replaces it, and in the matrix, which replaces the `factor`. `spare` is as long as the values.
    #[inline(always)]
    pub fn pull_back(&self, factor: &mut [Cell], values: &[Cell], gradient: &mut [Cell], spare: &mut [Cell]) {
        for column in 0..self.side() {
            let (inverse, entries, _) = self.split(factor, column);
            let by_e = Lanes(gradient[column]) * Lanes(*inverse);
            gradient[column] = by_e.0;
            for (&entry, &row) in entries.iter().zip(self.below(column)) {
                let sum = &mut gradient[row as usize];
                *sum = (Lanes(*sum) - Lanes(entry) * by_e).0;
            }
        }
        factor[self.slots() - 1] = ZERO.0;
        let mut remaining = &self.targets[..];
        for column in (0..self.side()).rev() {
            let (pivot, entries, later) = self.split(factor, column);
            let (inverse, by_e) = (Lanes(*pivot), Lanes(gradient[column]));
            let mut targets;
            (remaining, targets) = remaining.split_at(remaining.len() - pairs(entries.len()));
            for (last, &row) in self.below(column).iter().enumerate() {
                let (entry, mut sum) = (Lanes(entries[last]), by_e * Lanes(values[row as usize]));
                spare[last] = ZERO.0;
                let own;
                (own, targets) = targets.split_at(last + 1);
                for ((&target, &other), by_other) in own.iter().zip(&*entries).zip(&mut *spare) {
                    let by_product = Lanes(later[target as usize]);
                    sum += by_product * Lanes(other);
                    *by_other = (Lanes(*by_other) - by_product * entry).0;
                }
                spare[last] = (Lanes(spare[last]) - sum).0;
            }
            let mut by_log_inverse = ZERO + 1.0;
            for (entry, &by_entry) in entries.iter_mut().zip(&*spare) {
                by_log_inverse += Lanes(by_entry) * Lanes(*entry);
                *entry = (Lanes(by_entry) * inverse).0;
            }
            *pivot = ((by_log_inverse * inverse + by_e * Lanes(values[column])) * inverse * -0.5).0;
        }
    }

    /// A column's diagonal entry, the entries below it, and the later columns.
    #[inline(always)]
    fn split<'a>(
        &self,
        matrix: &'a mut [Cell],
        column: usize,
    ) -> (&'a mut Cell, &'a mut [Cell], &'a mut [Cell]) {
        let (earlier, later) = matrix.split_at_mut(self.starts[column + 1]);
        let (pivot, entries) = earlier[self.starts[column]..].split_first_mut().expect("there is a diagonal");
        (pivot, entries, later)
    }
}

/// The number of pairs among some entries, each with itself included.
#[inline(always)]
fn pairs(count: usize) -> usize {
    count * (count + 1) / 2
}
