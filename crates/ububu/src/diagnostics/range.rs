//! Mass in a funnel beyond the range in which the transport follows a hub.
//!
//! No chain would find it, and it has no end if the hub is a scale with an improper posterior. But within that
//! range the hub's own log density can be measured, and from there it is continued along a line.

use ububu_core::{Reference, Result, single};
use ububu_dynamics::metropolis::States;
use ububu_transport::Layer;

use crate::warm_up::Tuner;

/// Budget: the states whose hub is moved.
const STATES: usize = 4;
/// The mass that the line may give. Chains go some way into a funnel, and so leave out a small part of that.
const NEGLIGIBLE: f64 = 0.01;
/// With this share of the chains beyond the range, no fit could follow them, and no line is needed.
const FALLEN: f64 = 0.25;
/// A smaller fall in log density, over a sixth of the way to the range's end, counts as this much.
const LEAST_FALL: f64 = 1e-3;
/// Two thirds of a range further down a funnel, U has risen by far more than this for each coordinate. At a wall that
/// chains can climb it has risen by far less.
const NARROW: f64 = 1e5;

impl Tuner<'_> {
    pub(crate) fn has_funnel_beyond_range(&self, reference: &Reference, sample: &States) -> Result<bool> {
        let Some((before, conditional)) = self.model.hubs() else { return Ok(false) };
        let states =
            sample.select(&Vec::from_iter((0..STATES).map(|k| k * sample.energy.len() / STATES + k)));
        let (points, log_volumes) = before.images(&reference.points_at(&states.position));
        let mean = before.points_at(&single(reference.mean()));
        let all = before.points_at(&reference.points_at(&sample.position));
        for (hub, range) in conditional.ranges(0.0) {
            let beyond = all.column(hub).into_iter().filter(|value| !range.contains(value)).count();
            if beyond as f64 > FALLEN * all.nrows() as f64 {
                return Ok(true);
            }
            // How far the log density of the hub itself falls, and not that of its preimage.
            let fall_to = |value: f64| -> Result<f64> {
                let mut moved = points.clone();
                moved.column_mut(hub).fill(value);
                let moved = before.preimages(&moved);
                let (energies, stretches) =
                    (self.evaluate(reference, &reference.whiten(&moved))?.energy, before.images(&moved).1);
                let fall = |k: usize| energies[k] + stretches[k] - states.energy[k] - log_volumes[k];
                Ok((0..STATES).map(fall).sum::<f64>() / STATES as f64)
            };
            let (low, centre, high) = (*range.start(), mean[(0, hub)], *range.end());
            for (end, other) in [(low, high), (high, low)] {
                // The map begins to level off in the last third of the way.
                let (inner, edge) = (centre.midpoint(end), end + (centre - end) / 3.0);
                let outer = end + (end - other) * 2.0 / 3.0;
                let at_edge = fall_to(edge)?;
                let fall = (at_edge - fall_to(inner)?).max(LEAST_FALL);
                let mass = (-at_edge - 2.0 * fall).exp() / fall;
                if mass > NEGLIGIBLE
                    && (NARROW * self.model.dim() as f64..f64::INFINITY).contains(&fall_to(outer)?)
                {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }
}
