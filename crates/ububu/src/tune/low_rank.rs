//! A diagonal plus low-rank reference, from gradients alone.
//!
//! Lanczos iteration finds the few directions whose curvature stands out from the rest. They spoil any
//! estimate of the diagonal, and a poor diagonal hides them, so the two are estimated in turn.

use ndarray::{Array1, Array2, ArrayRef2, Axis, s};
use ububu_core::linalg::{multiply_add, product, symmetric_eigen};
use ububu_core::{Reference, Result, flat};

use super::laplace::Mode;
use super::large::LARGE;
use super::{Tuner, largest};

/// Lanczos takes this many steps at a time, and goes on while they find more directions.
const STRIDE: usize = 12;
const MAX_STEPS: usize = 6 * STRIDE;
const ROUNDS: usize = 6;
/// A direction stands out if its curvature differs from the common one by this factor.
const OUTLYING: f64 = 1.5;
/// The step of a difference, in sds.
const STEP: f64 = 1e-3;

/// The Hessian of U, as seen through a diagonal reference.
struct Spectrum {
    /// The curvature in most directions.
    common: f64,
    /// The orthonormal directions that stand out, and the curvature along each.
    directions: Array2<f64>,
    curvatures: Array1<f64>,
}

impl Tuner<'_> {
    /// Gives a large model's diagonal fit the directions that it misses, if there are any.
    pub(super) fn with_low_rank(&self, mode: Mode) -> Result<Mode> {
        let is_chosen = self.settings.reference.is_some() || self.settings.unwhitened;
        let is_diagonal = !mode.reference.is_factored() && mode.reference.dense_dim() == 0;
        let may_correlate = self.model.target.correlated_coordinates().is_none();
        if self.model.dim() <= LARGE || is_chosen || !is_diagonal || !may_correlate {
            return Ok(mode);
        }
        self.scheduler.observer().phase("finding the correlated directions");
        let mut diagonal = mode.reference.clone();
        let mut spectrum = self.spectrum(&diagonal)?;
        for _ in 0..ROUNDS {
            let Some(known) = spectrum.as_ref().filter(|known| !known.curvatures.is_empty()) else { break };
            let sds = self.remaining_sds(&diagonal, known)?;
            let change = largest(sds.iter().map(|sd| (sd * known.common.sqrt()).ln().abs()));
            let Ok(inner) = Reference::diagonal(vec![0.0; sds.len()], sds) else { break };
            if change < 0.02 {
                break;
            }
            diagonal = diagonal.compose(&inner)?;
            spectrum = self.spectrum(&diagonal)?;
        }
        let Some(Spectrum { common, directions, curvatures }) = spectrum else { return Ok(mode) };
        if curvatures.is_empty() {
            return Ok(Mode { reference: diagonal, ..mode });
        }
        let sds = diagonal.variances().iter().map(|variance| (variance / common).sqrt()).collect();
        let stretches = curvatures.iter().map(|curvature| (common / curvature).sqrt()).collect();
        let Ok(reference) = Reference::low_rank(diagonal.mean().to_vec(), sds, directions, stretches) else {
            return Ok(mode);
        };
        // A descent that did not know of a flat direction may have stopped far along it.
        Ok(self.descend_from(&reference, 30)?.map_or(mode, |(lower, _)| lower))
    }

    /// The Hessian times each row of `directions`, by central differences.
    fn curve(&self, reference: &Reference, directions: &ArrayRef2<f64>) -> Result<Array2<f64>> {
        let gradient = |step: f64| self.evaluate(reference, &(directions * step)).map(|at| at.gradient);
        Ok((gradient(STEP)? - gradient(-STEP)?) / (2.0 * STEP))
    }

    /// `None` if the curvature is not finite, or mostly not positive.
    fn spectrum(&self, reference: &Reference) -> Result<Option<Spectrum>> {
        let dim = reference.dim();
        let (mut basis, mut images) = (Array2::zeros((MAX_STEPS, dim)), Array2::zeros((MAX_STEPS, dim)));
        let (mut next, mut found) = (Array2::zeros((1, dim)), 0);
        for step in 0..MAX_STEPS {
            // A little noise restarts an iteration that has run dry, and so finds repeated curvatures too.
            next += &self.draw(1, 1e-6 / (dim as f64).sqrt());
            let known = basis.slice(s![..step, ..]);
            for _ in 0..2 {
                let overlaps = product(&next, &known.t());
                multiply_add(&mut next, -1.0, &overlaps, &known);
            }
            next /= next.pow2().sum().sqrt();
            basis.row_mut(step).assign(&next.row(0));
            next = self.curve(reference, &next)?;
            images.row_mut(step).assign(&next.row(0));
            if (step + 1) % STRIDE == 0 {
                let so_far = s![..=step, ..];
                let Some((spectrum, is_open)) = Spectrum::within(&basis.slice(so_far), &images.slice(so_far))
                else {
                    break;
                };
                let before = std::mem::replace(&mut found, spectrum.curvatures.len());
                if (found <= before && !is_open) || step + 1 == MAX_STEPS {
                    return Ok(Some(spectrum));
                }
            }
        }
        Ok(None)
    }

    /// Each coordinate's sd once the spectrum's directions are given the common curvature.
    fn remaining_sds(&self, reference: &Reference, spectrum: &Spectrum) -> Result<Vec<f64>> {
        let Spectrum { common, directions, curvatures } = spectrum;
        let signs = self.draw(4, 1.0).mapv(f64::signum);
        let mut images = self.curve(reference, &signs)?;
        let mut parts = product(&signs, &directions.t()) * (curvatures - *common);
        for (mut part, direction) in parts.axis_iter_mut(Axis(1)).zip(flat(directions).chunks(signs.ncols()))
        {
            // A direction along a few coordinates shows only that their own scales are wrong.
            if largest(direction.iter().map(|entry| entry * entry)) > 0.1 {
                part.fill(0.0);
            }
        }
        multiply_add(&mut images, -1.0, &parts, directions);
        Ok(images.pow2().sum_axis(Axis(0)).iter().map(|sum| (sum / 4.0).powf(-0.25)).collect())
    }
}

impl Spectrum {
    /// The Ritz pairs of an orthonormal `basis` whose first row is random, given the Hessian's `images` of
    /// it. Also says whether a direction that stands out has yet to converge.
    fn within(basis: &ArrayRef2<f64>, images: &ArrayRef2<f64>) -> Option<(Self, bool)> {
        let projected = product(basis, &images.t());
        let (values, vectors) = symmetric_eigen(&((&projected + &projected.t()) * 0.5))?;
        // A random vector weighs all directions alike, so its median curvature is the common one.
        let mut mass = 0.0;
        let median = vectors.row(0).iter().position(|entry| {
            mass += entry * entry;
            mass >= 0.5
        });
        let common = Some(values[median?]).filter(|&common| common > 0.0)?;
        let outlying: Vec<_> =
            (0..values.len()).filter(|&i| (values[i] / common).ln().abs() > OUTLYING.ln()).collect();
        let recipes = vectors.select(Axis(1), &outlying).reversed_axes();
        let (directions, curved) = (product(&recipes, basis), product(&recipes, images));
        let has_converged = |&k: &usize| {
            let value = values[outlying[k]];
            (&curved.row(k) - &directions.row(k) * value).pow2().sum() < 1e-3 * value * value.min(common)
        };
        let kept: Vec<_> = (0..outlying.len()).filter(has_converged).collect();
        let curvatures = kept.iter().map(|&k| values[outlying[k]]).collect();
        let directions =
            Array2::from_shape_fn((kept.len(), basis.ncols()), |(k, i)| directions[(kept[k], i)]);
        Some((Self { common, directions, curvatures }, kept.len() < outlying.len()))
    }
}
