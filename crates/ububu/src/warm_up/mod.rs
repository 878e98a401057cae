//! What is learnt of a posterior before any method is considered.
//!
//! 1. *Explore*: find the modes, and whether chains cross between them.
//! 2. *Approximate*: fit the reference Gaussian, and take a rough sample.
//! 3. *Diagnose*: look for what could defeat a method. A slow direction sends the warm-up back to step 2.
//!
//! Each step only measures, into [`Diagnostics`]. [`select`](crate::select) decides what the numbers mean.

mod blocks;
mod options;
mod tuner;

use ndarray::s;
pub(crate) use options::{Check, Options};
pub(crate) use tuner::{Tuner, joined, largest, smallest, with_opposites};
use ububu_core::{Potential, Reference, Result};
use ububu_dynamics::metropolis::States;

use crate::approximation::{Approximation, Mode, score_residual};
use crate::diagnostics::{Audit, Contraction, Diagnostics};
use crate::estimands::Estimands;
use crate::methods::{self, Setting};
use crate::select;

/// Budget: how often slow directions send the warm-up back.
const MOST_RETURNS: usize = 3;
/// The points at which a cheap check looks: one block of the single-precision gradient.
const FEW_POINTS: usize = 16;

pub(crate) struct WarmUp {
    pub reference: Reference,
    /// A rough sample of the posterior, whitened by the reference.
    pub sample: States,
    /// The heaviest mode, if there is one and the reference had to leave it.
    pub mode: Option<Mode>,
    pub estimands: Estimands,
    pub diagnostics: Diagnostics,
    /// How UBUBU's first choice of dynamics contracts.
    pub contraction: Contraction,
}

impl WarmUp {
    /// Fails with a diagnosis as soon as no method could serve. `diagnostics` then holds all that was measured.
    pub fn run(tuner: &Tuner<'_>, diagnostics: &mut Diagnostics) -> Result<Self> {
        let (model, options, observer) = (tuner.model, tuner.options, tuner.scheduler.observer());
        tuner.require_suitable()?;
        tuner.fit_in_memory(tuner.block_width())?;

        observer.phase("finding the mode");
        let modes = tuner.explore(diagnostics)?;
        tuner.require_hope(diagnostics)?;

        let mode = (diagnostics.local_modes > 0).then(|| modes[0].clone());
        let (Approximation { reference, sample, is_from_chains, .. }, contraction) =
            tuner.approximate_and_probe(modes, diagnostics)?;
        tuner.widen_blocks_for(&reference)?;
        diagnostics.low_rank_directions = reference.rank();

        if options.runs(Check::Smoothness) && !model.target.is_smooth() {
            diagnostics.defect = tuner.find_defect(&reference, &sample)?;
        }
        let is_mild = diagnostics.residual() < options.mild_residual();
        let has_controls = select::objection_to_unadjusted(diagnostics).is_none();
        let mut estimands =
            Estimands::fit(model, &reference, &sample, is_mild, has_controls, tuner.fineness())?;
        if options.runs(Check::Jumps) && model.has_jumps {
            estimands.measure_jumps(model, &reference, &sample.position.slice(s![..FEW_POINTS, ..]))?;
        }
        if options.runs(Check::Tails) {
            tuner.follow_tails(&reference, &mut estimands, diagnostics)?;
            tuner.find_poles(&reference, &sample, &mut estimands)?;
        }
        tuner.require_hope(diagnostics)?;
        if diagnostics.defect.is_none() {
            estimands.audit = Some(Audit::new(&contraction.slowest, &sample));
        }
        Ok(Self {
            reference,
            sample,
            mode: mode.filter(|_| is_from_chains),
            estimands,
            diagnostics: diagnostics.clone(),
            contraction,
        })
    }

    /// Whether the target has a rough gradient whose errors are too small to matter.
    pub fn has_rough_gradient(&self) -> bool {
        self.contraction.probe.is_rough
    }

    /// What a pilot's chains need.
    pub fn setting<'a>(&'a self, tuner: &Tuner<'a>, estimands: &'a Estimands) -> Setting<'a> {
        Setting { model: tuner.model, reference: &self.reference, estimands, has_quantiles: false }
    }
}

/// JSON has no infinity.
fn finite(value: f64) -> Option<f64> {
    value.is_finite().then_some(value)
}

impl Tuner<'_> {
    /// Fails if what has been measured so far rules out every method.
    fn require_hope(&self, diagnostics: &Diagnostics) -> Result<()> {
        Ok(select::refusal(diagnostics, self.strict_precision(), self.options).map_or(Ok(()), Err)?)
    }

    /// Fits the reference and tries Langevin chains on it, again after each slow direction that it can take in.
    fn approximate_and_probe(
        &self,
        mut modes: Vec<Mode>,
        diagnostics: &mut Diagnostics,
    ) -> Result<(Approximation, Contraction)> {
        let (options, settings) = (self.options, self.settings);
        loop {
            self.scheduler.observer().phase("fitting a Gaussian");
            self.widen_blocks_for(settings.reference.as_ref().unwrap_or(&modes[0].reference))?;
            let approximation = self.approximate(&modes)?;
            let Approximation { reference, sample, .. } = &approximation;
            diagnostics.spreading = approximation.spreading;
            diagnostics.score_residual = finite(score_residual(sample));
            self.require_hope(diagnostics)?;

            let wide = with_opposites(&self.draw("wide points", FEW_POINTS, options.wide_spread));
            let wide = self.evaluate(reference, &wide)?;
            diagnostics.wide_score_residual = finite(score_residual(&wide));
            if options.runs(Check::Reach) && !self.model.target.is_log_concave() && !settings.unwhitened {
                diagnostics.tail_excess = self.tail_excess(reference, &wide)?;
            }

            let probe =
                methods::ububu::first_probe(self, diagnostics, self.accepts_rough_gradient(&approximation)?);
            let contraction = self.contraction(reference, sample, probe)?;
            diagnostics.contraction_rate = finite(contraction.rate);
            diagnostics.left_support |= contraction.left_support;
            let may_refit = options.runs(Check::SlowDirections)
                && modes.len() == 1
                && !settings.fixes_reference()
                && diagnostics.slow_refits < MOST_RETURNS;
            if may_refit
                && contraction.rate < options.least_rate
                && let Some(stretched) = self.stretch_slow(&approximation, &contraction)?
            {
                modes = vec![self.restart_from(stretched, &approximation)?];
                diagnostics.slow_refits += 1;
            } else {
                return Ok((approximation, contraction));
            }
        }
    }

    /// Compares the rough gradient with the exact one at some of the sample's points. Large counts or nearly
    /// collinear columns can defeat single precision.
    fn accepts_rough_gradient(
        &self,
        Approximation { reference, sample, .. }: &Approximation,
    ) -> Result<bool> {
        let target = self.model.target;
        if !target.is_smooth() || target.rough_gradient().is_none() {
            return Ok(false);
        }
        let few = s![..FEW_POINTS, ..];
        let (positions, exact) = (sample.position.slice(few), sample.gradient.slice(few));
        let mut rough = exact.to_owned();
        self.scheduler.inline(|job| {
            self.model.potential(reference, job).rough(true).evaluate(&positions, &mut rough, None)
        })?;
        Ok(largest((rough - exact).abs()) < self.options.negligible * self.strict_precision())
    }
}
