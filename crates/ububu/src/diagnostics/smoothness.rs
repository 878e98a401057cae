//! Boundaries, kinks, jumps and wrong gradients, any of which defeats dynamics that see only the gradient.

use ndarray::{Array2, Axis, s};
use serde::{Deserialize, Serialize};
use ububu_core::{Reference, Result};
use ububu_dynamics::metropolis::States;

use crate::warm_up::{Tuner, largest};

/// A way in which a gradient does not tell the whole story of its density.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Defect {
    /// The support ends.
    #[error("the density or its gradient is not finite at points that the chains reach")]
    Boundary,
    /// The gradient jumps.
    #[error("the log density has a kink, or a very sharp bend")]
    Kink,
    /// The density jumps, or the gradient is wrong.
    #[error(
        "the gradient disagrees with the log density, so either the gradient is wrong or the density has a jump. The \
         log density is taken as right"
    )]
    Mismatch,
}

/// Budget: the number of chords, each from a typical point to a wide one.
const CHORDS: usize = 32;
/// A stretch that still fails Simpson's rule at this length, in sds of each coordinate, is not smooth. A smooth one
/// would need a feature a hundred times narrower than the posterior.
const SHORTEST: f64 = 1.0 / 64.0;

/// U and its slope at a distance along a chord.
#[derive(Clone, Copy)]
struct Knot {
    distance: f64,
    energy: f64,
    slope: f64,
}

/// Part of a chord, known at its ends and its middle.
#[derive(Clone, Copy)]
struct Stretch {
    chord: usize,
    knots: [Knot; 3],
}

impl Stretch {
    fn length(&self) -> f64 {
        self.knots[2].distance - self.knots[0].distance
    }

    fn crosses_boundary(&self) -> bool {
        self.knots.iter().any(|knot| knot.energy == f64::INFINITY)
    }

    /// By how much Simpson's rule on the slopes misses the change in U, in units of what can be tolerated.
    fn suspicion(&self, slope_tolerance: f64, dim: usize) -> f64 {
        let [start, middle, end] = self.knots;
        let inside = || self.knots.iter().filter(|knot| knot.energy.is_finite());
        let steepest = largest(inside().map(|knot| knot.slope.abs()));
        if self.crosses_boundary() {
            // Behind a wall too steep for any chain, U may overflow without harm.
            return if inside().any(|knot| knot.slope.abs() < 1e6) { f64::INFINITY } else { 0.0 };
        }
        let predicted = self.length() * (start.slope + 4.0 * middle.slope + end.slope) / 6.0;
        // The slope is a sum over the coordinates, and a fault in one of them must still show.
        let rounding = 1e-6 + 1e-13 * start.energy.abs();
        (end.energy - start.energy - predicted).abs()
            / (rounding + self.length() * (slope_tolerance + 1e-4 * steepest / dim as f64))
    }
}

impl Tuner<'_> {
    /// Integrates the gradient along chords by adaptive quadrature, which on a smooth U soon agrees with U itself.
    pub(crate) fn find_defect(&self, reference: &Reference, sample: &States) -> Result<Option<Defect>> {
        let (model, dim) = (self.model, self.model.dim());
        let origins = sample.position.slice(s![-(CHORDS as isize).., ..]);
        let mut ends = self.draw("chords", CHORDS, self.options.wide_spread);
        // Random ends can all fall short on one side, so two chords take every coordinate far out both ways.
        let corner = ends.row(0).mapv(|entry| 1.5 * self.options.wide_spread * entry.signum());
        ends.row_mut(0).assign(&corner);
        ends.row_mut(1).assign(&-corner);
        let mut directions = self.model.within_range(reference, ends) - origins;
        let lengths =
            directions.mapv(|entry| entry * entry).sum_axis(Axis(1)).mapv(|sum| (sum / dim as f64).sqrt());
        directions /= &lengths.view().insert_axis(Axis(1));
        // Each block keeps only its knots, since all the points of a large model would not fit in memory.
        let knots_at = |places: Vec<(usize, f64)>| -> Result<Vec<Knot>> {
            let blocks =
                self.scheduler.map(places.chunks(self.evaluation_width(places.len())), |places, job| {
                    let mut positions = Array2::zeros((places.len(), dim));
                    for (mut row, &(chord, distance)) in positions.rows_mut().into_iter().zip(places) {
                        row.assign(&origins.row(chord));
                        row.scaled_add(distance, &directions.row(chord));
                    }
                    let States { gradient, energy, .. } =
                        States::new(positions, &mut model.potential(reference, job))?;
                    let knot = |(i, &(chord, distance)): (usize, &(usize, f64))| Knot {
                        distance,
                        energy: energy[i],
                        slope: gradient.row(i).dot(&directions.row(chord)),
                    };
                    Ok(Vec::from_iter(places.iter().enumerate().map(knot)))
                })?;
            Ok(blocks.concat())
        };

        let knots = knots_at(
            (0..CHORDS)
                .flat_map(|chord| [0.0, 0.5, 1.0].map(|part| (chord, part * lengths[chord])))
                .collect(),
        )?;
        let mut suspects: Vec<_> = knots
            .as_chunks::<3>()
            .0
            .iter()
            .enumerate()
            .map(|(chord, &knots)| Stretch { chord, knots })
            .collect();
        let tolerance = self.options.negligible * self.strict_precision();
        loop {
            suspects.retain(|stretch| stretch.suspicion(tolerance, dim) > 1.0);
            suspects.sort_by(|a, b| b.suspicion(tolerance, dim).total_cmp(&a.suspicion(tolerance, dim)));
            suspects.truncate(CHORDS);
            if let Some(stretch) = suspects.iter().find(|stretch| stretch.length() < SHORTEST) {
                return Ok(Some(classify(stretch)));
            }
            if suspects.is_empty() {
                return Ok(None);
            }
            let quarters = suspects.iter().flat_map(|stretch| {
                [0.25, 0.75].map(|part| (stretch.chord, stretch.knots[0].distance + part * stretch.length()))
            });
            let quarters = knots_at(quarters.collect())?;
            let halves =
                suspects.iter().zip(quarters.as_chunks::<2>().0).flat_map(|(stretch, &[early, late])| {
                    let [start, middle, end] = stretch.knots;
                    [[start, early, middle], [middle, late, end]].map(|knots| Stretch { knots, ..*stretch })
                });
            suspects = halves.collect();
        }
    }
}

fn classify(stretch: &Stretch) -> Defect {
    let [start, middle, end] = stretch.knots;
    let slopes = [start.slope, middle.slope, end.slope];
    let secant = (end.energy - start.energy) / stretch.length();
    if stretch.crosses_boundary() {
        Defect::Boundary
    } else if slopes.iter().any(|&slope| slope <= secant) && slopes.iter().any(|&slope| slope >= secant) {
        Defect::Kink
    } else {
        Defect::Mismatch
    }
}
