use ndarray::Array2;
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

impl Tuner<'_> {
    /// Marks the quantities whose sd has an error that cannot be trusted.
    ///
    /// A sample cannot be relied on for this, since the runs that go wrong are those that saw no extreme
    /// value. So this follows the density itself outwards, along the direction in which a quantity grows.
    pub(super) fn mark_heavy_tails(&self, reference: &Reference, readout: &mut Readout) -> Result<()> {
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

        let indices = self.tail_indices(reference, readout, &followed)?;
        if let Some((&quantity, index)) =
            followed.iter().zip(&indices).find(|(_, index)| **index < NO_VARIANCE)
        {
            return Err(Error::Unreliable(format!(
                "`{}` has tails so heavy that it seems to have no variance (its tail index is {:.1}), so no interval \
                 for its mean can hold. Try a firmer prior, or report a transformation of it",
                self.model.names[quantity],
                index.max(0.0),
            )));
        }
        let heavy: Vec<_> =
            followed.iter().zip(indices).filter(|(_, index)| *index < HEAVY).map(|(&q, _)| q).collect();
        // One heavy tail spreads to others along curves that no ray follows, as from a scale to a location.
        let suspicious = if heavy.is_empty() { 40.0 } else { 3.5 };
        for quantity in ordinary {
            if heavy.contains(&quantity) || readout.kurtoses[quantity] > suspicious {
                readout.kinds[quantity] = Kind::HeavyTailed;
            }
        }
        Ok(())
    }

    /// For each quantity, the α of its heavier side, where the mass beyond f falls like f^−α. It is measured
    /// where that mass is about e⁻⁶, the region that a run only just reaches.
    fn tail_indices(
        &self,
        reference: &Reference,
        readout: &Readout,
        quantities: &[usize],
    ) -> Result<Vec<f64>> {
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
        let index_of_ray = |ray: usize| -> Result<f64> {
            let rarity = |point: usize| energy[ray * POINTS + point] - energy[origin] - radius(point).ln();
            let inner = (0..POINTS - 2).find(|&point| rarity(point) >= 6.0).unwrap_or(POINTS - 2);
            if rarity(inner + 1) > 50.0 {
                return Ok(f64::INFINITY);
            }
            let rows = ray * POINTS + inner;
            let values =
                self.model.values_at(reference, &positions.slice(ndarray::s![rows..rows + 2, ..]))?;
            let quantity = quantities[ray / 2];
            let [near, far] = [0, 1].map(|row| (values[(row, quantity)] - readout.centres[quantity]).abs());
            // A quantity that has levelled off is bounded on this side.
            Ok(if far > 1.1 * near {
                (rarity(inner + 1) - rarity(inner)) / (far / near).ln()
            } else {
                f64::INFINITY
            })
        };
        (0..quantities.len()).map(|i| Ok(index_of_ray(2 * i)?.min(index_of_ray(2 * i + 1)?))).collect()
    }
}
