use ndarray::{Array2, s};
use ububu_core::{Error, Reference, Result};

use super::Tuner;
use crate::readout::{Kind, Readout};

/// The most quantities whose tails are followed.
const MAX_FOLLOWED: usize = 8;
/// The points on a ray. They begin 2 sds out, and each lies √2 times further than the last.
const POINTS: usize = 16;

/// Below this tail index the fourth moment is infinite or too large to estimate.
const HEAVY: f64 = 6.5;
/// Below this the variance is not finite.
const NO_VARIANCE: f64 = 2.2;

/// One side of one quantity.
struct Tail {
    quantity: usize,
    /// The α for which the mass beyond a value f falls like f^−α.
    index: f64,
    /// The same for the distance along the ray.
    radial_index: f64,
}

impl Tuner<'_> {
    /// Marks the quantities whose sd has an error that cannot be trusted.
    ///
    /// A sample cannot be relied on for this, since the runs that go wrong are those that saw no extreme
    /// value. So this follows the density itself outwards, along the direction in which a quantity grows.
    ///
    /// Returns whether the density itself has such a tail, and not just a function of its coordinates.
    pub(super) fn mark_heavy_tails(&self, reference: &Reference, readout: &mut Readout) -> Result<bool> {
        // The coordinates of a log-concave density have exponential tails at worst.
        let first = if self.model.target.is_log_concave() { self.model.coordinates } else { 0 };
        let ordinary = |quantity: &usize| readout.kinds[*quantity] == Kind::Ordinary;
        let ordinary: Vec<_> = (first..readout.len()).filter(ordinary).collect();
        let mut followed = ordinary.clone();
        followed.retain(|&quantity| {
            readout.residuals[quantity][1] > 1e-3 && !readout.linearisation.is_zero(quantity)
        });
        followed.sort_by(|&a, &b| readout.residuals[b][1].total_cmp(&readout.residuals[a][1]));
        followed.truncate(MAX_FOLLOWED);

        let tails = self.tails(reference, readout, &followed)?;
        if let Some(&Tail { quantity, index, .. }) = tails.iter().find(|tail| tail.index < NO_VARIANCE) {
            return Err(Error::Unreliable(format!(
                "`{}` seems to have no variance: far out along it the density hardly falls (its tail index is {:.1}). \
                 Try a firmer prior or a non-centred parameterisation, or report a transformation of it",
                self.model.names[quantity],
                index.max(0.0),
            )));
        }
        let heavy: Vec<_> =
            tails.iter().filter(|tail| tail.index < HEAVY).map(|tail| tail.quantity).collect();
        // One heavy tail spreads to others along curves that no ray follows, as from a scale to a location.
        for quantity in ordinary {
            // Its scale varies with other coordinates, as in a funnel, if the gradient says little of it.
            let is_mixed = readout.residuals[quantity][0] > 0.75 && !readout.linearisation.is_zero(quantity);
            let suspicious = if !heavy.is_empty() {
                3.5
            } else if is_mixed {
                8.0
            } else {
                40.0
            };
            if heavy.contains(&quantity) || readout.kurtoses[quantity] > suspicious {
                readout.kinds[quantity] = Kind::HeavyTailed;
            }
        }
        Ok(tails.iter().any(|tail| tail.radial_index < HEAVY))
    }

    /// Both tails of each quantity. They are measured where the mass beyond is about e⁻⁶, the region that a
    /// run only just reaches.
    fn tails(&self, reference: &Reference, readout: &Readout, quantities: &[usize]) -> Result<Vec<Tail>> {
        if quantities.is_empty() {
            return Ok(Vec::new());
        }
        let radius = |point: usize| (1.0 + 0.5 * point as f64).exp2();
        let directions = readout.linearisation.directions(reference, quantities);
        let origin = 2 * quantities.len() * POINTS;
        let positions = Array2::from_shape_fn((origin + 1, reference.dim()), |(row, i)| {
            let (ray, sign) = (row / POINTS, if (row / POINTS).is_multiple_of(2) { 1.0 } else { -1.0 });
            if row == origin { 0.0 } else { sign * radius(row % POINTS) * directions[(ray / 2, i)] }
        });
        let energy = self.evaluate(reference, &positions)?.energy;
        let mut tails = Vec::new();
        for ray in 0..2 * quantities.len() {
            let rarity = |point: usize| energy[ray * POINTS + point] - energy[origin] - radius(point).ln();
            let inner = (0..POINTS - 2).find(|&point| rarity(point) >= 6.0).unwrap_or(POINTS - 2);
            if rarity(inner + 1) > 50.0 {
                continue;
            }
            let (quantity, rows) = (quantities[ray / 2], ray * POINTS + inner);
            let values = self.model.values_at(
                reference,
                &positions.slice(s![rows..rows + 2, ..]),
                std::iter::repeat(0),
            )?;
            // A random quantity's noise may by chance cancel its rise.
            let least = if self.model.is_random() { readout.scales[quantity] } else { 0.0 };
            let [near, far] = [0, 1].map(|row| (values[(row, quantity)] - readout.centres[quantity]).abs());
            let near = if near < least { least } else { near };
            let fall = rarity(inner + 1) - rarity(inner);
            // A quantity that has levelled off is bounded on this side.
            let index = if far > 1.1 * near { fall / (far / near).ln() } else { f64::INFINITY };
            tails.push(Tail { quantity, index, radial_index: fall / (radius(1) / radius(0)).ln() });
        }
        Ok(tails)
    }
}
