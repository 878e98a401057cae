//! Where independent proposals should crowd.
//!
//! The error of an sd comes from a quantity's far tail, which a plain sample seldom visits. For a standardised quantity g
//! the best proposal is in proportion to π|g² − 1|. So points 3 sds out, along a few directions, get a share of the
//! proposals by how far π g² there exceeds a normal's.

use ndarray::{Array2, ArrayRef2, Axis, concatenate};
use ububu_core::{Reference, Result, row};
use ububu_transport::Conditional;

use crate::estimands::{Estimands, Kind};
use crate::warm_up::{Tuner, largest, with_opposites};

/// How many sds out the points lie. The fourth moment of a lognormal with σ = ¾ centres there.
const DISTANCE: f64 = 3.0;
/// Budget: the quantities whose directions are tried, beside those of the transport's hubs.
const MOST_QUANTITIES: usize = 8;
/// Directions with a larger cosine than this count as one. Convention.
const ALIKE: f64 = 0.8;
/// The share of a point where π g² is twice a normal's. A normal's own tail holds about as much of π|g² − 1|.
const SHARE: f64 = 0.04;
/// The most for one point, and for all. The bulk then loses under a third of its sample.
const MOST_SHARES: (f64, f64) = (0.15, 0.3);

impl Tuner<'_> {
    /// Whitened points, each with its share of the proposals.
    pub(crate) fn crowded_tails(
        &self,
        reference: &Reference,
        estimands: &Estimands,
    ) -> Result<Vec<(f64, Vec<f64>)>> {
        let has_moments =
            |&quantity: &usize| matches!(estimands.kinds[quantity], Kind::Ordinary | Kind::HeavyTailed);
        let mut quantities = Vec::from_iter((0..estimands.len()).filter(has_moments));
        quantities.sort_by(|&a, &b| estimands.kurtoses[b].total_cmp(&estimands.kurtoses[a]));
        let longest = &quantities[..quantities.len().min(MOST_QUANTITIES)];
        let directions =
            [self.hub_directions(reference), estimands.linearisation.directions(reference, longest)];
        let centres =
            with_opposites(&distinct(&concatenate![Axis(0), directions[0], directions[1]])) * DISTANCE;

        let origin = Array2::zeros((1, reference.dim()));
        let energies = self.evaluate(reference, &concatenate![Axis(0), centres, origin])?.energy;
        let values = self.model.probe(&reference.points_at(&centres), 0.., f64::NAN);
        let share = |point: usize| {
            let square =
                |&q: &usize| ((values[(point, q)] - estimands.centres[q]) / estimands.scales[q]).powi(2);
            let weight = (energies[centres.nrows()] - energies[point] + 0.5 * DISTANCE * DISTANCE).exp();
            let excess = weight * largest(quantities.iter().map(square)) / (DISTANCE * DISTANCE) - 1.0;
            // A smaller excess is not worth the time that each point adds to every proposal.
            (excess > 0.5).then(|| ((SHARE * excess).min(MOST_SHARES.0), row(&centres, point).to_vec()))
        };
        let mut tails = Vec::from_iter((0..centres.nrows()).filter_map(share));
        let crowding = tails.iter().map(|tail| tail.0).sum::<f64>() / MOST_SHARES.1;
        tails.iter_mut().for_each(|tail| tail.0 /= crowding.max(1.0));
        Ok(tails)
    }

    fn hub_directions(&self, reference: &Reference) -> Array2<f64> {
        let conditional = self.model.transport.and_then(|transport| transport.conditional.as_ref());
        let hubs = Vec::from_iter(conditional.into_iter().flat_map(Conditional::hubs));
        let axes = Array2::from_shape_fn((hubs.len(), reference.dim()), |(k, i)| f64::from(hubs[k] == i));
        let mut directions = axes.clone();
        reference.apply_transpose(&axes, &mut directions);
        directions
    }
}

/// The rows, with length 1, less those that are zero or like an earlier one.
fn distinct(rows: &ArrayRef2<f64>) -> Array2<f64> {
    let mut kept = Array2::zeros((0, rows.ncols()));
    for direction in rows.rows().into_iter().map(|row| &row / row.dot(&row).sqrt()) {
        if direction.iter().all(|entry| entry.is_finite()) && largest(kept.dot(&direction).abs()) < ALIKE {
            kept.push_row(direction.view()).expect("the rows have one length");
        }
    }
    kept
}
