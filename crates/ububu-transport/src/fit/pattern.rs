//! Which coordinates meet in the density, and how few gradients give its whole Hessian.

use ndarray::{Array2, Axis, concatenate};
use ububu_core::Result;
use ububu_core::sparsity::{SPARSE_ROW, slopes};

use super::{Sample, Scores};

/// Budget: the most gradients for one Hessian.
const MOST_COLOURS: usize = 128;
/// A smaller change than this share of a score is none.
const ROUNDING: f64 = 1e-13;
/// A partial correlation that may be left out, where they fade with distance as a time series' do.
const FAINT: f64 = 0.003;

/// The entries of a Hessian that are not always zero.
///
/// Coordinates of one *colour* can be stepped along together, and their entries still told apart (Curtis, Powell and
/// Reid, 1974). A *dense* coordinate, which meets many, has a colour to itself, and its row follows from its column.
#[derive(Clone, Debug)]
pub struct Pattern {
    /// For each coordinate, the others that it meets, in order.
    pub(super) neighbours: Vec<Vec<u32>>,
    pub(super) colours: Vec<usize>,
    pub(super) is_dense: Vec<bool>,
}

impl Pattern {
    /// Sees which scores change at all with each coordinate. `None` if too many do.
    pub fn find(sample: &Sample, scores: &Scores<'_>) -> Result<Option<Self>> {
        let (dim, point) = (sample.points.ncols(), sample.points.row(0));
        let rows = slopes(&sample.steps(), dim, SPARSE_ROW, |steps| {
            // The point itself goes in the same block, since blocks of other widths may round differently.
            let stepped = scores(
                &(concatenate![Axis(0), steps.view(), Array2::zeros((1, dim))] + point).as_standard_layout(),
            )?;
            let change = |(k, i): (usize, usize)| {
                let (before, after) = (stepped[(steps.nrows(), i)], stepped[(k, i)]);
                if (after - before).abs() > ROUNDING * before.abs() { after - before } else { 0.0 }
            };
            Ok(Array2::from_shape_fn(steps.dim(), change))
        })?;
        let dense = Vec::from_iter((0..dim).filter(|&i| rows[i].is_none()));
        if dense.len() > MOST_COLOURS {
            return Ok(None);
        }
        // The rest of a dense row is in its column.
        let mut links = Vec::from_iter(
            dense.iter().flat_map(|&i| dense.iter().map(move |&j| (i as u32, j as u32, f64::INFINITY))),
        );
        let mut curvatures = vec![0.0; dim];
        for (i, row) in rows.iter().enumerate() {
            for &(j, slope) in row.iter().flatten() {
                links.push((i as u32, j as u32, slope.abs()));
                curvatures[i] = if i == j { slope.abs() } else { curvatures[i] };
            }
        }
        links.retain(|(i, j, _)| i != j);
        let whole = Self::of(dim, links.iter().map(|&(i, j, _)| (i, j)));
        links.retain(|&(i, j, entry)| {
            entry > FAINT * (curvatures[i as usize] * curvatures[j as usize]).sqrt()
        });
        let clear = Self::of(dim, links.iter().map(|&(i, j, _)| (i, j)));
        // An entry may be faint at this point alone, and a funnel's neck needs every one. So they go only to save much.
        let is_dear =
            whole.colour_count() > MOST_COLOURS / 2 && 3 * clear.colour_count() < 2 * whole.colour_count();
        let pattern = if is_dear { clear } else { whole };
        Ok((pattern.colour_count() <= MOST_COLOURS).then_some(pattern))
    }

    fn of(dim: usize, links: impl Iterator<Item = (u32, u32)>) -> Self {
        let mut neighbours = vec![Vec::new(); dim];
        for (i, j) in links {
            neighbours[i as usize].push(j);
            neighbours[j as usize].push(i);
        }
        for own in &mut neighbours {
            own.sort_unstable();
            own.dedup();
        }
        let is_dense = dense_coordinates(&neighbours);
        Self { colours: colours(&neighbours, &is_dense), neighbours, is_dense }
    }

    /// The gradients that a Hessian takes, beside the one at its point.
    pub fn colour_count(&self) -> usize {
        self.colours.iter().max().map_or(0, |last| last + 1)
    }
}

/// The best-connected coordinates, as many as make the colours fewest. The rest need one more than their most neighbours.
fn dense_coordinates(neighbours: &[Vec<u32>]) -> Vec<bool> {
    let mut degrees = Vec::from_iter(neighbours.iter().map(|own| Some(own.len())));
    let (mut removed, mut best) = (Vec::new(), (usize::MAX, 0));
    while let Some((Some(degree), next)) = degrees.iter().copied().zip(0..).max()
        && removed.len() <= MOST_COLOURS
    {
        best = best.min((removed.len() + degree, removed.len()));
        removed.push(next);
        degrees[next] = None;
        for &other in &neighbours[next] {
            degrees[other as usize] = degrees[other as usize].map(|degree| degree - 1);
        }
    }
    let mut is_dense = vec![false; neighbours.len()];
    removed[..best.1].iter().for_each(|&coordinate| is_dense[coordinate] = true);
    is_dense
}

/// Greedy colours under which no sparse row has two entries of one colour.
fn colours(neighbours: &[Vec<u32>], is_dense: &[bool]) -> Vec<usize> {
    let (mut colours, mut dense) = (vec![usize::MAX; neighbours.len()], 0);
    for coordinate in (0..neighbours.len()).filter(|&i| is_dense[i]) {
        (colours[coordinate], dense) = (dense, dense + 1);
    }
    let sparse = |i: usize| neighbours[i].iter().map(|&j| j as usize).filter(|&j| !is_dense[j]);
    for coordinate in (0..neighbours.len()).filter(|&i| !is_dense[i]) {
        let mut is_taken = [false; MOST_COLOURS];
        for other in sparse(coordinate).flat_map(|row| sparse(row).chain([row])) {
            is_taken.get_mut(colours[other]).into_iter().for_each(|is_taken| *is_taken = true);
        }
        colours[coordinate] = (dense..MOST_COLOURS).find(|&colour| !is_taken[colour]).unwrap_or(MOST_COLOURS);
    }
    colours
}
