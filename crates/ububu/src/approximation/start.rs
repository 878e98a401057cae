//! Where chains start on a posterior whose mode may be of no use.
//!
//! A hierarchical density rises all the way down its funnel. The evidence lower bound of a Gaussian does not, since it
//! counts the Gaussian's volume. With its draws held fixed it is an ordinary function of the means and the log sds, which
//! L-BFGS can climb from far away. This is deterministic ADVI. A step of it costs a few gradients, where one of the chains
//! costs hundreds.

use ndarray::{Array2, ArrayRef2, Axis, aview1, concatenate};
use ububu_core::optimiser::descend;
use ububu_core::{Potential, Reference, Result};
use ububu_dynamics::metropolis::States;

use super::Mode;
use crate::warm_up::{Tuner, with_opposites};

/// Budget: the descents, after each of which the coordinates are whitened again, and the steps of each.
const DESCENTS: usize = 24;
const STEPS: usize = 32;
/// The pairs of opposite draws in the bound. With two, a descent finds Gaussians that suit those draws alone. Fitted.
const PAIRS: usize = 4;
/// A descent that gains less than this has all but arrived. It is the gain of a step of one sd.
const ARRIVED: f64 = 0.5;
/// Budget: the draws that judge each Gaussian.
const DRAWS: usize = 16;
/// The first sds, as a share of the start's. Most densities explode within a few sds of a poor start. Fitted, on a
/// Poisson model with bounded coefficients.
const FIRST_SD: f64 = 0.1;
/// The factor on the sds when a draw lies outside the support. Convention.
const NARROWING: f64 = 0.25;

/// Minus the evidence lower bound of a Gaussian with independent coordinates. A position has its means, and then the
/// logarithms of its sds.
struct Bound<'a> {
    tuner: &'a Tuner<'a>,
    reference: &'a Reference,
    draws: &'a Array2<f64>,
}

impl Potential for Bound<'_> {
    fn evaluate(
        &mut self,
        positions: &ArrayRef2<f64>,
        gradients: &mut ArrayRef2<f64>,
        mut energies: Option<&mut [f64]>,
    ) -> Result<()> {
        let (count, dim) = (self.draws.nrows() as f64, self.draws.ncols());
        for (lane, position) in positions.rows().into_iter().enumerate() {
            let (means, log_sds) = position.split_at(Axis(0), dim);
            let offsets = self.draws * &log_sds.exp();
            let States { gradient, energy, .. } =
                self.tuner.evaluate_in(PAIRS, self.reference, &(&offsets + &means))?;
            let by_mean = gradient.sum_axis(Axis(0)) / count;
            let by_log_sd = (gradient * offsets).sum_axis(Axis(0)) / count - 1.0;
            gradients.row_mut(lane).assign(&concatenate![Axis(0), by_mean, by_log_sd]);
            if let Some(energies) = &mut energies {
                energies[lane] = energy.iter().sum::<f64>() / count - log_sds.sum();
            }
        }
        Ok(())
    }
}

impl Tuner<'_> {
    /// The best of the `mode`, the Gaussian that is reached from the `initial` point, and that with the curvature there.
    pub(super) fn best_start(&self, initial: &Mode, mode: Option<&Mode>) -> Result<Mode> {
        // A formula's model has chosen coordinates in which its mode is of use.
        if let Some(mode) = mode.filter(|_| self.model.has_fitted_coordinates()) {
            return Ok(mode.clone());
        }
        let draws = self.draw("best start", DRAWS, 1.0);
        let judged = |reference: Reference| -> Result<(f64, Mode)> {
            let mut energies = self.evaluate(&reference, &draws)?.energy;
            let typical = *energies.select_nth_unstable_by(DRAWS / 2, f64::total_cmp).1;
            let start = Mode { reference, energy: typical - 0.5 * self.model.dim() as f64 };
            Ok((start.log_mass(), start))
        };
        let first = mode.unwrap_or(initial);
        let mut best = (judged(first.reference.clone())?.0, first.clone());
        let independent = self.variational(&initial.reference)?;
        let (curved, _) = self.differenced_reference(&independent, self.options.wide_step)?;
        for reference in [independent, curved] {
            let candidate = judged(reference)?;
            best = if candidate.0 > best.0 { candidate } else { best };
        }
        Ok(best.1)
    }

    /// The Gaussian with the highest bound that descents reach from `start`.
    fn variational(&self, start: &Reference) -> Result<Reference> {
        let dim = self.model.dim();
        // Signs make the bound exact for a Gaussian with independent coordinates.
        let draws = with_opposites(&self.draw("bound", PAIRS, 1.0).mapv(f64::signum));
        let mut reference = start.compose(&Reference::diagonal(vec![0.0; dim], vec![FIRST_SD; dim])?)?;
        for _ in 0..DESCENTS {
            let mut bound = Bound { tuner: self, reference: &reference, draws: &draws };
            let end = descend(&Array2::zeros((1, 2 * dim)), STEPS, |_, _| false, &mut bound)?.remove(0);
            // A draw that lies outside the support stalls the descent at once, so the Gaussian must narrow.
            let narrowing = if end.energy.is_finite() { 1.0 } else { NARROWING };
            let (means, log_sds) = end.position.split_at(dim);
            let inner = Reference::diagonal(means.to_vec(), (aview1(log_sds).exp() * narrowing).to_vec());
            let Ok(next) = inner.and_then(|inner| reference.compose(&inner)) else { break };
            reference = next;
            if end.fall < ARRIVED {
                break;
            }
        }
        Ok(reference)
    }
}
