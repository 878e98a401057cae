//! The Cholesky factorisation of a sparse matrix whose pattern is fixed, and its derivative, for eight matrices at once.
//!
//! A library's sparse factorisation takes one matrix at a time, and cannot be run backwards.

use std::array::from_fn;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use ububu_core::simd::exp;

use crate::lanes::{Lanes, ZERO, add_product, subtract_product, times};

/// Added to the size of each pivot, so that a matrix with a typical diagonal of 1 always has a factor.
const LEAST_PIVOT: f64 = 1e-30;

/// The pattern of L, where Q = LLᵀ. A right-hand side h is a last row, and so becomes L⁻¹h.
///
/// A column's *entries* are its diagonal, those below it, and then that of h.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Elimination {
    starts: Vec<usize>,
    rows: Vec<u32>,
    /// The entry that each pair of one column's entries updates, column after column.
    updated: Vec<u32>,
}

impl Elimination {
    /// From the rows below each diagonal entry of Q. `None` if it takes more than `most_updates`.
    pub fn new(mut below: Vec<Vec<u32>>, most_updates: usize) -> Option<Self> {
        let (dim, mut updates) = (below.len(), 0);
        let (mut starts, mut rows) = (vec![0], Vec::new());
        for column in 0..dim {
            let mut own = std::mem::take(&mut below[column]);
            own.sort_unstable();
            own.dedup();
            updates += own.len() * (own.len() + 3) / 2;
            if updates > most_updates {
                return None;
            }
            if let Some((&parent, rest)) = own.split_first() {
                below[parent as usize].extend(rest);
            }
            rows.extend([column as u32].into_iter().chain(own).chain([dim as u32]));
            starts.push(rows.len());
        }
        let mut pattern = Self { starts, rows, updated: Vec::new() };
        let pairs = (0..dim).flat_map(|column| {
            let below = pattern.below(column);
            below.clone().flat_map(move |a| (a..=below.end).map(move |b| (a, b)))
        });
        let updated = pairs.map(|(a, b)| pattern.entry(pattern.row(b), pattern.row(a)) as u32);
        pattern.updated = updated.collect();
        Some(pattern)
    }

    pub fn dim(&self) -> usize {
        self.starts.len() - 1
    }

    /// The multiplications of a factorisation.
    pub fn updates(&self) -> usize {
        self.updated.len()
    }

    pub fn entries(&self) -> usize {
        self.rows.len()
    }

    /// The entry in this row and column, which must be in the pattern. That of h has the row [`dim`](Self::dim).
    pub fn entry(&self, row: usize, column: usize) -> usize {
        let rows = &self.rows[self.starts[column]..self.starts[column + 1]];
        self.starts[column] + rows.partition_point(|&other| (other as usize) < row)
    }

    /// The entries between the diagonal's, which comes before them, and that of h, which is at their end.
    #[inline(always)]
    pub fn below(&self, column: usize) -> Range<usize> {
        self.starts[column] + 1..self.starts[column + 1] - 1
    }

    #[inline(always)]
    pub fn row(&self, entry: usize) -> usize {
        self.rows[entry] as usize
    }

    /// Turns Q and h into L and L⁻¹h, with each diagonal entry inverted. A negative pivot counts as positive, and
    /// `signs` gets each one's.
    #[inline(always)]
    pub fn factor(&self, entries: &mut [Lanes], signs: &mut [Lanes]) {
        let mut updated = &self.updated[..];
        for (column, sign) in signs.iter_mut().enumerate() {
            let below = self.below(column);
            let pivot = entries[below.start - 1];
            let inverse = pivot.map(|pivot| 1.0 / (pivot.abs() + LEAST_PIVOT).sqrt());
            *sign = pivot.map(|pivot| 1f64.copysign(pivot));
            entries[below.start - 1] = inverse;
            let (own, later) = entries.split_at_mut(below.end + 1);
            let own = &mut own[below.start..];
            own.iter_mut().for_each(|entry| *entry = times(*entry, inverse));
            for a in 0..below.len() {
                let targets = updated.split_off(..own.len() - a).expect("each pair updates an entry");
                for (&target, &other) in targets.iter().zip(&own[a..]) {
                    subtract_product(&mut later[target as usize - below.end - 1], own[a], other);
                }
            }
        }
    }

    /// Turns a factor into *ratios*: the logarithm of each diagonal entry, and the entries below it over that entry.
    pub fn to_ratios(&self, entries: &mut [Lanes]) {
        for below in (0..self.dim()).map(|column| self.below(column)) {
            let inverse = entries[below.start - 1];
            entries[below.start - 1] = inverse.map(|inverse| -inverse.ln());
            entries[below].iter_mut().for_each(|entry| *entry = times(*entry, inverse));
        }
    }

    /// The inverse of [`to_ratios`](Self::to_ratios).
    #[inline(always)]
    pub fn expand_ratios(&self, entries: &mut [Lanes]) {
        for below in (0..self.dim()).map(|column| self.below(column)) {
            let mut diagonal = entries[below.start - 1];
            for logarithm in &mut diagonal {
                *logarithm = exp(*logarithm);
            }
            entries[below.start - 1] = diagonal.map(f64::recip);
            entries[below].iter_mut().for_each(|entry| *entry = times(*entry, diagonal));
        }
    }

    /// As [`pull_back`](Self::pull_back), for a `factor` that was made from ratios.
    #[inline(always)]
    pub fn pull_back_ratios(&self, factor: &[Lanes], adjoints: &mut [Lanes]) {
        for below in (0..self.dim()).map(|column| self.below(column)) {
            let (place, diagonal) = (below.start - 1, factor[below.start - 1].map(f64::recip));
            let mut by_logarithm = adjoints[place].map(|by_inverse| -by_inverse);
            for entry in below {
                add_product(&mut by_logarithm, adjoints[entry], factor[entry]);
                adjoints[entry] = times(adjoints[entry], diagonal);
            }
            adjoints[place] = by_logarithm;
        }
    }

    /// For each column of a `factor`, what was taken from its diagonal entry, over the pivot that was left.
    pub fn cancellations(&self, factor: &[Lanes]) -> Vec<Lanes> {
        let mut taken = vec![ZERO; self.dim()];
        for column in 0..self.dim() {
            let below = self.below(column);
            let inverse = factor[below.start - 1];
            taken[column] = times(taken[column], times(inverse, inverse));
            below.for_each(|entry| add_product(&mut taken[self.row(entry)], factor[entry], factor[entry]));
        }
        taken
    }

    /// Turns derivatives with respect to the `factor` into those with respect to Q and h. On the diagonal they
    /// come in with respect to the entry's logarithm.
    #[inline(always)]
    pub fn pull_back(&self, factor: &[Lanes], signs: &[Lanes], adjoints: &mut [Lanes]) {
        let mut updated = &self.updated[..];
        for (column, sign) in signs.iter().enumerate().rev() {
            let below = self.below(column);
            let (inverse, own) = (factor[below.start - 1], &factor[below.start..=below.end]);
            let (earlier, later) = adjoints.split_at_mut(below.end + 1);
            let (diagonal, by_own) =
                earlier[below.start - 1..].split_first_mut().expect("a column has a diagonal");
            for a in (0..below.len()).rev() {
                let targets = updated.split_off(updated.len() - (own.len() - a)..).expect("as in `factor`");
                let mut by_first = [0.0; _];
                for ((&target, &other), by_other) in targets.iter().zip(&own[a..]).zip(&mut by_own[a..]) {
                    let by_target = later[target as usize - below.end - 1];
                    add_product(&mut by_first, by_target, other);
                    subtract_product(by_other, by_target, own[a]);
                }
                subtract_product(&mut by_own[a], by_first, [1.0; _]);
            }
            for (by_entry, &entry) in by_own.iter_mut().zip(own) {
                add_product(diagonal, *by_entry, entry);
                *by_entry = times(*by_entry, inverse);
            }
            *diagonal = from_fn(|lane| -0.5 * sign[lane] * inverse[lane] * inverse[lane] * diagonal[lane]);
        }
    }
}
