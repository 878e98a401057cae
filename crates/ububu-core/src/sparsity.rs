//! A sparse Jacobian whose pattern is not known, from far fewer differences than it has columns.
//!
//! Ranges of coordinates are split until they are single, and each keeps a list of the outputs that it moves. Ranges that
//! share no output are stepped along together.

use std::ops::Range;

use ndarray::{Array2, ArrayRef2};

use crate::{Result, row};

/// Up to this many coordinates are simply taken one by one.
const FEW: usize = 512;
/// The parts into which a range is split.
const PARTS: usize = 16;
/// An output is *dense* once this many ranges move it. It is below 16², so two rounds show that.
pub const SPARSE_ROW: usize = 200;
/// Budget: the most numbers in the steps of one call.
const MOST_NUMBERS: usize = 1 << 18;

/// An output's slopes that are not zero, by coordinate. `None` if it is dense.
pub type SlopeRow = Option<Vec<(usize, f64)>>;

/// Some coordinates, and the outputs that they move, with the change in each.
struct Group {
    range: Range<usize>,
    moved: Vec<(usize, f64)>,
}

/// The slopes of so many `outputs`, from a step of about `steps` in each coordinate. An output that more than `most` of
/// many coordinates move is given up. `changes` gives the change in the outputs for each row of steps, which must be
/// exactly zero where nothing changed.
pub fn slopes(
    steps: &[f64],
    outputs: usize,
    most: usize,
    mut changes: impl FnMut(&ArrayRef2<f64>) -> Result<Array2<f64>>,
) -> Result<Vec<SlopeRow>> {
    let dim = steps.len();
    let (parts, most) = if dim <= FEW { (dim, dim) } else { (PARTS, most) };
    // Uneven steps keep the coordinates of a range from cancelling.
    let step = |i: usize| steps[i] * (1.0 + 0.5 * (i as f64 * std::f64::consts::GOLDEN_RATIO).fract());
    let mut groups = vec![Group { range: 0..dim, moved: (0..outputs).map(|output| (output, 0.0)).collect() }];
    let mut counts = vec![0; outputs];
    loop {
        let probes = Vec::from_iter(apart(&groups, outputs).into_iter().flat_map(|together| {
            let longest = together.iter().map(|group| group.range.len()).max().unwrap_or(0);
            (0..parts.min(longest)).map(move |index| (together.clone(), index))
        }));
        let mut finer = Vec::new();
        // An output that has been given up stays so.
        counts.iter_mut().filter(|count| **count <= most).for_each(|count| *count = 0);
        for probes in probes.chunks((MOST_NUMBERS / dim.max(outputs)).clamp(1, 64)) {
            let mut block = Array2::zeros((probes.len(), dim));
            for (probe, (together, index)) in probes.iter().enumerate() {
                together
                    .iter()
                    .flat_map(|group| group.part(*index, parts))
                    .for_each(|i| block[(probe, i)] = step(i));
            }
            let changes = changes(&block)?;
            for (probe, (together, index)) in probes.iter().enumerate() {
                for group in together.iter().filter(|group| !group.part(*index, parts).is_empty()) {
                    let changed =
                        group.moved.iter().map(|&(output, _)| (output, row(&changes, probe)[output]));
                    let moved = Vec::from_iter(
                        changed.filter(|&(output, change)| change != 0.0 && counts[output] <= most),
                    );
                    moved.iter().for_each(|&(output, _)| counts[output] += 1);
                    finer.push(Group { range: group.part(*index, parts), moved });
                }
            }
        }
        finer.iter_mut().for_each(|group| group.moved.retain(|&(output, _)| counts[output] <= most));
        finer.retain(|group| !group.moved.is_empty());
        groups = finer;
        if groups.iter().all(|group| group.range.len() == 1) {
            break;
        }
    }
    groups.sort_by_key(|group| group.range.start);
    let mut rows = Vec::from_iter(counts.iter().map(|&count| (count <= most).then(Vec::new)));
    for Group { range, moved } in groups {
        for (output, change) in moved {
            rows[output].iter_mut().for_each(|row| row.push((range.start, change / step(range.start))));
        }
    }
    Ok(rows)
}

impl Group {
    /// One of so many `parts` of its range.
    fn part(&self, index: usize, parts: usize) -> Range<usize> {
        let Range { start, end } = self.range;
        let length = (end - start).div_ceil(parts);
        (start + index * length).min(end)..(start + (index + 1) * length).min(end)
    }
}

/// The `groups` in few sets, within each of which no two move one output.
fn apart(groups: &[Group], outputs: usize) -> Vec<Vec<&Group>> {
    // For each output, a bit for each set that moves it.
    let (mut sets, mut taken) = (Vec::<Vec<_>>::new(), vec![Vec::<u64>::new(); outputs]);
    for group in groups {
        let word = |index: usize| {
            group.moved.iter().fold(0, |bits, &(output, _)| bits | taken[output].get(index).unwrap_or(&0))
        };
        let (index, bits) =
            (0..).map(|index| (index, word(index))).find(|&(_, bits)| bits != u64::MAX).expect("words end");
        let bit = bits.trailing_ones() as usize;
        for &(output, _) in &group.moved {
            let words = taken[output].len().max(index + 1);
            taken[output].resize(words, 0);
            taken[output][index] |= 1 << bit;
        }
        sets.resize_with(sets.len().max(64 * index + bit + 1), Vec::new);
        sets[64 * index + bit].push(group);
    }
    sets
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Stream;

    /// Each output has a few coordinates of its own and two that all share, and the last has them all.
    #[test]
    fn a_random_sparse_matrix_is_found_in_few_probes() {
        for (seed, dim) in [(1, 1), (2, 40), (3, 513), (4, 3000), (5, 20_011)] {
            let (mut stream, mut probes) = (Stream::from_seed(seed), 0);
            let mut rows = Vec::from_iter((0..dim).map(|_| {
                let mut columns = vec![0, dim / 2, stream.index(dim), stream.index(dim)];
                columns.sort_unstable();
                columns.dedup();
                Vec::from_iter(columns.into_iter().map(|column| (column, 1f64.copysign(stream.normal()))))
            }));
            rows.push((0..dim).map(|column| (column, 1.0)).collect());
            let found = slopes(&vec![0.1; dim], dim + 1, SPARSE_ROW, |steps| {
                probes += steps.nrows();
                let change = |(k, output): (usize, usize)| {
                    rows[output].iter().map(|&(i, slope)| slope * steps[(k, i)]).sum()
                };
                Ok(Array2::from_shape_fn((steps.nrows(), dim + 1), change))
            });
            for (found, row) in found.unwrap().into_iter().zip(rows) {
                assert_eq!(found, (row.len() <= FEW).then_some(row), "{dim}");
            }
            assert!(probes <= (2 * dim).min(1500), "{probes} for {dim}");
        }
    }
}
