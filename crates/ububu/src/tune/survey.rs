use ndarray::s;
use ububu_core::{Error, Potential, Reference, Result, require};
use ububu_dynamics::metropolis::States;

use super::laplace::Mode;
use super::refit::{misfit, refit};
use super::{Tuner, WIDE, largest, single};
use crate::readout::Readout;
use crate::sampler::Setting;
use crate::{Gradients, Method};

/// Below this misfit a posterior is a small perturbation of its Gaussian.
pub(super) const MILD_MISFIT: f64 = 0.25;

/// What tuning learns of a posterior before it considers any method.
pub(crate) struct Survey {
    pub(super) reference: Reference,
    /// A rough sample of the posterior, whitened by the reference.
    pub(super) sample: States,
    /// The sample's [`misfit`].
    pub(super) misfit: f64,
    pub(super) readout: Readout,
    /// Why the gradient does not tell the whole story of the density, if it does not.
    pub(super) defect: Option<String>,
    /// Whether the density falls only like a power of the distance, in some direction.
    pub(super) has_heavy_tails: bool,
    /// Whether the target has a rough gradient whose errors are too small to matter.
    pub(super) has_rough_gradient: bool,
    modes: usize,
}

impl Survey {
    pub fn of(tuner: &Tuner<'_>) -> Result<Self> {
        let (model, observer) = (tuner.model, tuner.scheduler.observer());
        tuner.require_suitable()?;
        tuner.fit_in_memory(tuner.block_width())?;
        observer.phase("finding the mode");
        let initial = tuner.initial_mode()?;
        let modes =
            match tuner.laplace(&initial.reference)?.map(|mode| tuner.with_low_rank(mode)).transpose()? {
                Some(mode) if model.target.is_log_concave() => vec![mode],
                Some(mode) => tuner.all_modes(mode)?,
                None => vec![initial],
            };

        tuner.widen_blocks_for(tuner.settings.reference.as_ref().unwrap_or(&modes[0].reference))?;

        observer.phase("fitting a Gaussian");
        let (reference, sample) = tuner.fit_reference(&modes)?;
        if modes.len() > 1 && modes.iter().any(|mode| is_out_of_reach(mode, &reference)) {
            return Err(Error::Unreliable(format!(
                "a distant mode matters, and chains do not stay in it. {MODES}"
            )));
        }
        let defect = if model.target.is_smooth() { None } else { tuner.find_defect(&reference, &sample)? };
        let misfit = misfit(&sample);
        let mut readout = Readout::fit(model, &reference, &sample, misfit < MILD_MISFIT)?;
        let has_heavy_tails = tuner.mark_heavy_tails(&reference, &mut readout)?;
        Ok(Self {
            misfit,
            has_rough_gradient: tuner.accepts_rough_gradient(&reference, &sample)?,
            reference,
            sample,
            readout,
            defect,
            has_heavy_tails,
            modes: modes.len(),
        })
    }

    pub(super) fn setting<'a>(&'a self, tuner: &Tuner<'a>) -> Setting<'a> {
        Setting {
            model: tuner.model,
            reference: &self.reference,
            readout: &self.readout,
            has_quantiles: false,
        }
    }

    /// UBUBU's cheapest gradients that keep its full order.
    pub(super) fn gradients(&self) -> Gradients {
        if self.has_rough_gradient { Gradients::RoughFirst } else { Gradients::Exact }
    }

    /// What to try after `method` has failed.
    pub fn advice(&self, method: Method) -> &'static str {
        match method {
            _ if self.modes > 1 => MODES,
            Method::CoupledHmc => {
                "The posterior may have a funnel, separate modes or very heavy tails. Try a non-centred \
                 parameterisation or firmer priors, and check the gradient"
            }
            _ => "Try the method auto or coupled-hmc",
        }
    }
}

const MODES: &str = "The posterior has separate modes, which no method here can weigh. Remove the symmetry that \
                     causes them, or restrict the model to one";

fn is_out_of_reach(mode: &Mode, reference: &Reference) -> bool {
    largest(reference.whiten(&single(mode.reference.mean())).iter().map(|z| z.abs())) > 3.0 * WIDE
}

impl Tuner<'_> {
    /// Compares the rough gradient with the exact one at some of the sample's points. Large counts or nearly
    /// collinear columns can defeat single precision.
    fn accepts_rough_gradient(&self, reference: &Reference, sample: &States) -> Result<bool> {
        let target = self.model.target;
        if !target.is_smooth() || target.rough_gradient().is_none() {
            return Ok(false);
        }
        let (positions, exact) = (sample.position.slice(s![..16, ..]), sample.gradient.slice(s![..16, ..]));
        let mut rough = exact.to_owned();
        self.scheduler.inline(|job| {
            self.model.potential(reference, job).rough(true).evaluate(&positions, &mut rough, None)
        })?;
        Ok(largest((rough - exact).abs()) < 0.1 * self.precision().min(0.01))
    }

    /// The reference and a sample. Draws from the Gaussian itself cost one gradient each, and do for a
    /// posterior that is close to it. Any other needs chains.
    fn fit_reference(&self, modes: &[Mode]) -> Result<(Reference, States)> {
        let unit = || Reference::diagonal(modes[0].reference.mean().to_vec(), vec![1.0; self.model.dim()]);
        let unit = self.settings.unwhitened.then(unit).transpose()?;
        let (dim, given) = (self.model.dim(), self.settings.reference.as_ref().or(unit.as_ref()));
        let mut reference = given.unwrap_or(&modes[0].reference).clone();
        require(reference.dim() == dim, "the reference's dimension", &dim.to_string(), reference.dim())?;
        let dense = self.dense_limit(false).max(reference.dense_dim());
        let count = (4 * dense).clamp(128, 1024).next_multiple_of(64).min(self.sample_limit());
        let mut sample = self.evaluate(&reference, &self.draw(count, 1.0))?;
        for _ in 0..2 {
            let before = misfit(&sample);
            let is_worthwhile = given.is_none() && (0.06..2.0).contains(&before);
            let Some(inner) = is_worthwhile.then(|| refit(&sample, dense, true)).flatten() else { break };
            reference = reference.compose(&inner)?;
            sample = self.evaluate(&reference, &self.draw(count, 1.0))?;
            if misfit(&sample) > 0.5 * before {
                break;
            }
        }
        if modes.len() == 1 && misfit(&sample) < 0.3 {
            return Ok((reference, sample));
        }
        self.ensemble(given.unwrap_or(&modes[0].reference).clone(), modes, given.is_some())
    }
}
