//! Sparse Hessians at many points, from differences of the gradient.

use ndarray::{Array2, ArrayRef2, Axis};
use ububu_core::{Result, flat, row};

use super::{Pattern, Sample, Scores};

/// Budget: the most numbers in the points of one call of the density.
const MOST_NUMBERS: usize = 1 << 20;

/// The Hessian of −log π at those of some points where it is finite.
pub(super) struct Hessians {
    pub sample: Sample,
    /// The row and column of each entry: every diagonal one in order, and then one of each other pair.
    pub places: Vec<(usize, usize)>,
    /// One row for each point.
    pub entries: Array2<f64>,
}

impl Hessians {
    pub fn at(
        points: &ArrayRef2<f64>,
        steps: &[f64],
        pattern: &Pattern,
        scores: &Scores<'_>,
    ) -> Result<Self> {
        let (dim, colours) = (points.ncols(), pattern.colour_count());
        let mut places = Vec::from_iter((0..dim).map(|i| (i, i)));
        for (i, own) in pattern.neighbours.iter().enumerate() {
            let later = own.iter().map(|&j| j as usize).filter(|&j| j > i);
            places.extend(later.map(|j| if pattern.is_dense[i] { (j, i) } else { (i, j) }));
        }
        let (mut kept, mut own_scores, mut entries) = (Vec::new(), Vec::new(), Vec::new());
        for block in points.axis_chunks_iter(Axis(0), (MOST_NUMBERS / (dim * (colours + 1))).max(1)) {
            let stepped = Array2::from_shape_fn((block.nrows() * (colours + 1), dim), |(k, i)| {
                let is_stepped = pattern.colours[i] == k % (colours + 1);
                block[(k / (colours + 1), i)] + if is_stepped { steps[i] } else { 0.0 }
            });
            let stepped = scores(&stepped)?;
            for (index, near) in stepped.axis_chunks_iter(Axis(0), colours + 1).enumerate() {
                if !flat(&near).iter().all(|score| score.is_finite()) {
                    continue;
                }
                let (point, centre) = (block.row(index), row(&near, colours));
                // The step as it was rounded, since a neck's entries must cancel to the last digits.
                let entry = |&(i, j): &(usize, usize)| {
                    (centre[i] - near[(pattern.colours[j], i)]) / (point[j] + steps[j] - point[j])
                };
                entries.extend(places.iter().map(entry));
                kept.extend(point);
                own_scores.extend(centre);
            }
        }
        let count = kept.len() / dim;
        let rows =
            |values, width| Array2::from_shape_vec((count, width), values).expect("each point has a row");
        let sample = Sample { points: rows(kept, dim), scores: rows(own_scores, dim) };
        Ok(Self { sample, entries: rows(entries, places.len()), places })
    }
}
