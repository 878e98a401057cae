use ndarray::{Array2, Axis, concatenate};
use ububu_core::simd::dot;
use ububu_core::{Result, flat};
use ububu_dynamics::metropolis::States;

use super::descent::descend;
use super::laplace::{Mode, shifted};
use super::{Tuner, largest, single};

/// The most further modes that are looked at closely.
const MAX_EXAMINED: usize = 4;

impl Tuner<'_> {
    /// Descends from 24 distant starts. Returns the modes that could move an estimate, heaviest first.
    pub(super) fn all_modes(&self, first: Mode) -> Result<Vec<Mode>> {
        let (model, reference) = (self.model, first.reference.clone());
        let (near, far) = (self.draw(6, 10.0), self.draw(6, 30.0));
        let starts = concatenate![Axis(0), near, -&near, far, -&far];
        let descents = self.scheduler.map(starts.rows(), |start, job| {
            let mut potential = model.potential(&reference, job);
            let start = States::drawn_in(single(&start.to_vec()), first.energy + 1e8, &mut potential)?;
            descend(start, 80, is_near_origin, &mut potential)
        })?;
        let mut ends: Vec<_> =
            descents.into_iter().filter(|descent| descent.finished).map(|descent| descent.end).collect();
        // Even a far wider mode cannot make up for more than this.
        ends.retain(|end| end.energy[0] < first.energy + 30.0 + 2.0 * model.dim() as f64);
        ends.sort_by(|a, b| a.energy[0].total_cmp(&b.energy[0]));

        let (mut modes, mut examined) = (vec![first], 0);
        for end in ends {
            let Some(start) = shifted(&reference, flat(&end.position)) else { continue };
            if examined < MAX_EXAMINED && self.is_new(start.mean(), end.energy[0], &modes)? {
                examined += 1;
                if let Some(mode) = self.laplace(&start)?
                    && self.is_new(mode.reference.mean(), mode.energy, &modes)?
                {
                    modes.push(mode);
                }
            }
        }
        modes.sort_by(|a, b| b.log_mass().total_cmp(&a.log_mass()));
        let heaviest = modes[0].clone();
        modes.retain(|mode| {
            // A light mode moves a variance by its mass times its squared distance.
            let place = heaviest.reference.whiten(&single(mode.reference.mean()));
            let leverage = 1.0 + largest(place.iter().map(|z| z * z));
            (mode.log_mass() - heaviest.log_mass()).exp() * leverage >= 0.01 * self.precision()
        });
        Ok(modes)
    }

    /// Whether a ridge lies on the straight line from `point` to each known mode.
    fn is_new(&self, point: &[f64], energy: f64, modes: &[Mode]) -> Result<bool> {
        for mode in modes {
            let place = mode.reference.whiten(&single(point));
            if is_near_origin(flat(&place)) {
                return Ok(false);
            }
            let line = Array2::from_shape_fn((7, point.len()), |(k, i)| place[(0, i)] * (k + 1) as f64 / 8.0);
            let ridge = energy.max(mode.energy) + 0.5;
            if self.evaluate(&mode.reference, &line)?.energy.iter().all(|&energy| energy < ridge) {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

fn is_near_origin(position: &[f64]) -> bool {
    position.iter().all(|z| z.abs() < 1.5) && dot(position, position) < 2.0 + 0.5 * position.len() as f64
}
