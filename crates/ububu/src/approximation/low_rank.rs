//! A low-rank term for a reference, from gradients alone.
//!
//! Lanczos iteration finds the few directions whose curvature stands out from the rest. They spoil any
//! estimate of the diagonal, and a poor diagonal hides them, so the two are estimated in turn.

use ndarray::{Array1, Array2, ArrayRef2, Axis, s};
use ububu_core::linalg::{multiply_add, product, symmetric_eigen};
use ububu_core::{Reference, Result, flat};

use crate::warm_up::{Options, Tuner, largest};

/// Budget: Lanczos takes this many steps at a time, and goes on while they find more directions.
pub(super) const STRIDE: usize = 12;
/// Budget: the most strides of one iteration, and the most turns with the diagonal.
const MOST_TURNS: usize = 6;

/// What a search for directions found.
pub(super) struct LowRank {
    /// `None` if no direction stands out.
    pub reference: Option<Reference>,
    /// Whether it has every direction that does.
    pub is_complete: bool,
}

/// The Hessian of U, as seen through a reference.
struct Spectrum {
    /// The curvature in most directions.
    common: f64,
    /// The orthonormal directions that stand out, and the curvature along each.
    directions: Array2<f64>,
    curvatures: Array1<f64>,
    /// Whether no further direction stands out.
    is_complete: bool,
}

impl Tuner<'_> {
    pub(super) fn with_low_rank(&self, reference: &Reference) -> Result<LowRank> {
        let dim = reference.dim();
        let rescaled = |base: &Reference, sds| base.compose(&Reference::diagonal(vec![0.0; dim], sds)?);
        let mut base = reference.clone();
        let mut spectrum = self.spectrum(&base)?;
        for _ in 0..MOST_TURNS {
            let Some(known) = spectrum.as_ref().filter(|known| !known.curvatures.is_empty()) else { break };
            let sds = self.remaining_sds(&base, known)?;
            let change = largest(sds.iter().map(|sd| (sd * known.common.sqrt()).ln().abs()));
            let Ok(next) = rescaled(&base, sds) else { break };
            if change < 2.0 * self.options.usual_precision {
                break;
            }
            base = next;
            spectrum = self.spectrum(&base)?;
        }
        let Some(Spectrum { common, directions, curvatures, is_complete }) = spectrum else {
            return Ok(LowRank { reference: None, is_complete: false });
        };
        if curvatures.is_empty() {
            return Ok(LowRank { reference: None, is_complete });
        }
        let stretches = Vec::from_iter(curvatures.iter().map(|curvature| (common / curvature).sqrt()));
        let stretched = rescaled(&base, vec![common.powf(-0.5); dim])
            .and_then(|base| base.stretched(directions, &stretches));
        Ok(LowRank { is_complete: is_complete && stretched.is_ok(), reference: stretched.ok() })
    }

    /// `None` if the curvature is not finite, or mostly not positive.
    fn spectrum(&self, reference: &Reference) -> Result<Option<Spectrum>> {
        let (dim, options) = (reference.dim(), self.options);
        let most_steps = (MOST_TURNS * STRIDE).min(dim);
        let (mut basis, mut images) = (Array2::zeros((most_steps, dim)), Array2::zeros((most_steps, dim)));
        let (mut next, mut found) = (Array2::zeros((1, dim)), 0);
        for step in 0..most_steps {
            // Noise as large as a difference's error restarts an iteration that has run dry, and so finds repeated
            // curvatures too.
            next += &self.draw("Lanczos", 1, options.narrow_step.powi(2) / (dim as f64).sqrt());
            let known = basis.slice(s![..step, ..]);
            for _ in 0..2 {
                let overlaps = product(&next, &known.t());
                multiply_add(&mut next, -1.0, &overlaps, &known);
            }
            next /= next.pow2().sum().sqrt();
            basis.row_mut(step).assign(&next.row(0));
            next = self.curve(reference, &next)?;
            images.row_mut(step).assign(&next.row(0));
            let is_last = step + 1 == most_steps;
            if (step + 1) % STRIDE == 0 || is_last {
                let so_far = s![..=step, ..];
                let Some(spectrum) = Spectrum::within(&basis.slice(so_far), &images.slice(so_far), options)
                else {
                    break;
                };
                let before = std::mem::replace(&mut found, spectrum.curvatures.len());
                let is_complete = spectrum.is_complete && (found <= before || step + 1 == dim);
                if is_complete || is_last {
                    return Ok(Some(Spectrum { is_complete, ..spectrum }));
                }
            }
        }
        Ok(None)
    }

    /// Each coordinate's sd once the spectrum's directions are given the common curvature.
    fn remaining_sds(&self, reference: &Reference, spectrum: &Spectrum) -> Result<Vec<f64>> {
        let Spectrum { common, directions, curvatures, .. } = spectrum;
        let signs = self.draw("remaining sds", self.options.probes, 1.0).mapv(f64::signum);
        let mut images = self.curve(reference, &signs)?;
        let mut parts = product(&signs, &directions.t()) * (curvatures - *common);
        for (mut part, direction) in parts.axis_iter_mut(Axis(1)).zip(flat(directions).chunks(signs.ncols()))
        {
            // A direction along a few coordinates shows only that their own scales are wrong.
            if largest(direction.iter().map(|entry| entry * entry)) > self.options.negligible {
                part.fill(0.0);
            }
        }
        multiply_add(&mut images, -1.0, &parts, directions);
        Ok(images
            .pow2()
            .sum_axis(Axis(0))
            .iter()
            .map(|sum| (sum / signs.nrows() as f64).powf(-0.25))
            .collect())
    }
}

impl Spectrum {
    /// The Ritz pairs of an orthonormal `basis` whose first row is random, given the Hessian's `images` of it.
    fn within(basis: &ArrayRef2<f64>, images: &ArrayRef2<f64>, options: &Options) -> Option<Self> {
        let projected = product(basis, &images.t());
        let (values, vectors) = symmetric_eigen(&((&projected + &projected.t()) * 0.5))?;
        // A random vector weighs all directions alike, so its median curvature is the common one.
        let mut mass = 0.0;
        let median = vectors.row(0).iter().position(|entry| {
            mass += entry * entry;
            mass >= 0.5
        });
        let common = Some(values[median?]).filter(|&common| common > 0.0)?;
        let outlying: Vec<_> = (0..values.len())
            .filter(|&i| (values[i] / common).abs().ln().abs() > options.outlying.ln())
            .collect();
        let recipes = vectors.select(Axis(1), &outlying).reversed_axes();
        let (directions, curved) = (product(&recipes, basis), product(&recipes, images));
        let has_converged = |&k: &usize| {
            let value = values[outlying[k]];
            let residual = (&curved.row(k) - &directions.row(k) * value).pow2().sum();
            value > 0.0 && residual < options.narrow_step * value * value.min(common)
        };
        let kept: Vec<_> = (0..outlying.len()).filter(has_converged).collect();
        let curvatures = kept.iter().map(|&k| values[outlying[k]]).collect();
        let directions =
            Array2::from_shape_fn((kept.len(), basis.ncols()), |(k, i)| directions[(kept[k], i)]);
        Some(Self { common, directions, curvatures, is_complete: kept.len() == outlying.len() })
    }
}
