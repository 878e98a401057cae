//! Where chains start on a posterior whose mode may be of no use.
//!
//! A hierarchical density rises all the way down its funnel. So the optimiser here descends a blurred one, and of the
//! Gaussians along its way the best by the evidence lower bound is taken, as in Pathfinder (Zhang, Carpenter, Gelman and
//! Vehtari, 2022).

use ndarray::{Array2, ArrayRef2, Axis};
use ububu_core::optimiser::descend;
use ububu_core::{Potential, Result};
use ububu_dynamics::metropolis::States;

use super::Mode;
use super::laplace::shifted;
use crate::warm_up::{Tuner, with_opposites};

/// Budget: the steps of each descent, after which the curvature is measured again.
const DESCENTS: [usize; 7] = [4, 8, 16, 32, 32, 64, 64];
/// Budget: the draws that judge each Gaussian.
const DRAWS: usize = 16;

/// The mean of a potential at some offsets from a point.
struct Blurred<P> {
    potential: P,
    offsets: Array2<f64>,
}

impl<P: Potential> Potential for Blurred<P> {
    fn evaluate(
        &mut self,
        positions: &ArrayRef2<f64>,
        gradients: &mut ArrayRef2<f64>,
        mut energies: Option<&mut [f64]>,
    ) -> Result<()> {
        let count = self.offsets.nrows() as f64;
        for (chain, position) in positions.rows().into_iter().enumerate() {
            let near = States::new(&self.offsets + &position, &mut self.potential)?;
            gradients.row_mut(chain).assign(&(near.gradient.sum_axis(Axis(0)) / count));
            if let Some(energies) = &mut energies {
                energies[chain] = near.energy.iter().sum::<f64>() / count;
            }
        }
        Ok(())
    }
}

impl Tuner<'_> {
    /// The best of the `mode` and the Gaussians on the way from the `initial` point.
    pub(super) fn best_start(&self, initial: &Mode, mode: Option<&Mode>) -> Result<Mode> {
        // A formula's model has chosen coordinates in which its mode is of use.
        if let Some(mode) = mode.filter(|_| self.model.has_fitted_coordinates()) {
            return Ok(mode.clone());
        }
        let (model, draws) = (self.model, self.draw("best start", DRAWS, 1.0));
        let judged = |start: Mode| -> Result<(f64, Mode)> {
            let mut energies = self.evaluate(&start.reference, &draws)?.energy;
            energies.sort_by(f64::total_cmp);
            Ok((start.reference.log_volume() - energies[DRAWS / 2], start))
        };
        let (mut best, mut latest) = (judged(mode.unwrap_or(initial).clone())?, initial.clone());
        for steps in DESCENTS {
            let (reference, _) = self.differenced_reference(&latest.reference, self.options.narrow_step)?;
            let candidate = judged(Mode { reference: reference.clone(), ..latest })?;
            best = if candidate.0 > best.0 { candidate } else { best };
            let offsets =
                with_opposites(&(self.draw("blur", 1, 1.0).mapv(f64::signum) * self.options.wide_step));
            let end = self.scheduler.inline(|job| {
                let mut blurred = Blurred { potential: model.potential(&reference, job), offsets };
                Ok(descend(&Array2::zeros((1, model.dim())), steps, |_, _| false, &mut blurred)?.remove(0))
            })?;
            match shifted(&reference, &end.position) {
                Some(reference) if end.energy.is_finite() => latest = Mode { reference, energy: end.energy },
                _ => break,
            }
        }
        Ok(best.1)
    }
}
