//! Starts for the search for modes.
//!
//! A descent costs tens of gradients and can leap over a narrow basin, so many single points are tried first. Where
//! the density is far above the Gaussian's, there is mass that the Gaussian lacks, and those points become starts.

use ndarray::{Array2, Axis, concatenate};
use ububu_core::{Result, Written, flat_mut, require, row, row_mut, single};

use super::Mode;
use crate::warm_up::{Tuner, with_opposites};

/// The scan is cut into this many bands of distance, and each gives starts of its own.
const BANDS: usize = 4;
/// Budget: the most numbers in all the points of a scan. Random directions find little in many dimensions.
const MOST_NUMBERS: usize = 1 << 17;
/// Budget: the points of a scan under a map, beyond a few dimensions. The map twists all that lies far out, so they find little.
const MAPPED_POINTS: usize = 128;
const FEW_DIMENSIONS: usize = 4;

impl Tuner<'_> {
    /// A formula's model lists where its other modes can be, so the search need only guard against surprises.
    fn is_search_brief(&self) -> bool {
        self.model.target.written() == Written::Formula
    }

    /// The most promising points from one sd to `far_spread` sds out, whitened by the mode.
    pub(super) fn scan(&self, mode: &Mode) -> Result<Array2<f64>> {
        let (dim, options) = (self.model.dim(), self.options);
        let wanted = match self.model.transport {
            Some(_) => (options.scan_points * FEW_DIMENSIONS / dim).clamp(MAPPED_POINTS, options.scan_points),
            None => options.scan_points,
        };
        let points = if self.is_search_brief() { 0 } else { wanted.min(MOST_NUMBERS / dim) };
        let pairs = (points / (2 * BANDS)).max(2);
        let (mut starts, mut stream) = (Array2::zeros((2 * BANDS, dim)), self.stream("scan"));
        for band in 0..BANDS {
            let spread = |pair: usize| {
                let place = (band as f64 + (pair as f64 + stream.uniform()) / pairs as f64) / BANDS as f64;
                options.far_spread.powf(place)
            };
            let spreads = Vec::from_iter((0..pairs).map(spread)).repeat(2);
            let mut directions = with_opposites(&self.draw("scan directions", pairs, 1.0));
            // The second turn looks where the force pulls, which is towards any mass that the Gaussian lacks.
            for turn in 0..2 {
                for (direction, spread) in flat_mut(&mut directions).chunks_exact_mut(dim).zip(&spreads) {
                    let size = (direction.iter().map(|entry| entry * entry).sum::<f64>() / dim as f64).sqrt();
                    let factor = if size.is_normal() { spread / size } else { 0.0 };
                    direction.iter_mut().for_each(|entry| *entry *= factor);
                }
                directions = self.model.within_range(&mode.reference, directions);
                let states = self.evaluate(&mode.reference, &directions)?;
                let steepness = |point: usize| match row(&directions, point).iter().any(|&entry| entry != 0.0)
                {
                    true => (states.energy[point] - mode.energy) / spreads[point].powi(2),
                    false => f64::INFINITY,
                };
                let best = (0..2 * pairs).min_by(|&a, &b| steepness(a).total_cmp(&steepness(b))).unwrap_or(0);
                row_mut(&mut starts, 2 * band + turn).copy_from_slice(row(&directions, best));
                directions = states.position - states.gradient;
            }
        }
        Ok(starts)
    }

    /// Starts that owe nothing to the modes found: points of a box about zero, whitened by `mode`.
    pub(super) fn box_starts(&self, mode: &Mode) -> Array2<f64> {
        let pairs = if self.is_search_brief() { 1 } else { BANDS };
        let mut stream = self.stream("box");
        let mut corner = || self.options.start_box * (2.0 * stream.uniform() - 1.0);
        let points = with_opposites(&Array2::from_shape_simple_fn((pairs, self.model.dim()), &mut corner));
        mode.reference.whiten(&self.model.preimages(points))
    }

    /// The model's own suggestions and some `leads`, whitened by `mode`.
    pub(super) fn suggested_starts(&self, mode: &Mode, leads: &[Vec<f64>]) -> Result<Array2<f64>> {
        let dim = self.model.dim();
        let mut points = Array2::zeros((0, dim));
        for start in self.model.target.other_starts().into_iter().chain(leads.iter().cloned()) {
            require(start.len() == dim, "the length of another start", &dim.to_string(), start.len())?;
            points = concatenate![Axis(0), points, single(&start)];
        }
        Ok(mode.reference.whiten(&points))
    }

    /// Points between and beyond the known modes, whitened by the first.
    pub(super) fn starts_among(&self, modes: &[Mode], count: usize) -> Array2<f64> {
        let (mut starts, mut stream) = (self.draw("among modes", count, 1.0), self.stream("mode weights"));
        let spread = self.options.wide_spread / (modes.len() as f64).sqrt();
        for mode in &modes[1..] {
            let place = modes[0].place_of(mode.reference.mean());
            starts
                .rows_mut()
                .into_iter()
                .for_each(|mut start| start.scaled_add(spread * stream.normal(), &place.row(0)));
        }
        starts
    }
}
