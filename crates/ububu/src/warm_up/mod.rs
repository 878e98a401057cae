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
pub(crate) use tuner::{Tuner, joined, largest, single, smallest, with_opposites};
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
    /// Whether the target has a rough gradient whose errors are too small to matter.
    pub has_rough_gradient: bool,
}

impl WarmUp {
    /// Fails with a diagnosis as soon as no method could serve. `diagnostics` then holds all that was measured.
    pub fn run(tuner: &Tuner<'_>, diagnostics: &mut Diagnostics) -> Result<Self> {
        let (model, options, observer) = (tuner.model, tuner.options, tuner.scheduler.observer());
        let require_hope = |diagnostics: &Diagnostics| -> Result<()> {
            select::refusal(diagnostics, tuner.strict_precision(), options)
                .map_or(Ok(()), |found| Err(found.into()))
        };
        tuner.require_suitable()?;
        tuner.fit_in_memory(tuner.block_width())?;

        observer.phase("finding the mode");
        let mut modes = tuner.explore(diagnostics)?;
        require_hope(diagnostics)?;

        let mode = (diagnostics.local_modes > 0).then(|| modes[0].clone());
        let (Approximation { reference, sample, is_from_chains, .. }, contraction, has_rough_gradient) = loop {
            observer.phase("fitting a Gaussian");
            tuner.widen_blocks_for(tuner.settings.reference.as_ref().unwrap_or(&modes[0].reference))?;
            let approximation = tuner.approximate(&modes)?;
            diagnostics.spreading = approximation.spreading;
            diagnostics.score_residual = finite(score_residual(&approximation.sample));
            require_hope(diagnostics)?;

            let wide = tuner.draw("wide points", FEW_POINTS, options.wide_spread);
            let wide = tuner.evaluate(&approximation.reference, &with_opposites(&wide))?;
            diagnostics.wide_score_residual = finite(score_residual(&wide));
            if options.runs(Check::Reach) && !model.target.is_log_concave() && !tuner.settings.unwhitened {
                diagnostics.tail_excess = tuner.tail_excess(&approximation.reference, &wide)?;
            }
            let has_rough_gradient = tuner.accepts_rough_gradient(&approximation)?;
            let probe = methods::ububu::first_probe(tuner, diagnostics, has_rough_gradient);
            let contraction = tuner.contraction(&approximation.reference, &approximation.sample, probe)?;
            diagnostics.contraction_rate = finite(contraction.rate);
            diagnostics.left_support |= contraction.left_support;
            let may_return = options.runs(Check::SlowDirections)
                && contraction.rate < options.least_rate
                && modes.len() == 1
                && !tuner.settings.fixes_reference()
                && diagnostics.slow_refits < MOST_RETURNS;
            match if may_return { tuner.stretch_slow(&approximation, &contraction)? } else { None } {
                Some(stretched) => modes = vec![tuner.restart_from(stretched, &approximation)?],
                None => break (approximation, contraction, has_rough_gradient),
            }
            diagnostics.slow_refits += 1;
        };
        drop(modes);
        tuner.widen_blocks_for(&reference)?;
        diagnostics.low_rank_directions = reference.rank();

        if options.runs(Check::Smoothness) && !model.target.is_smooth() {
            diagnostics.defect = tuner.find_defect(&reference, &sample)?;
        }
        let is_mild = diagnostics.residual() < options.mild_residual();
        let mut estimands = Estimands::fit(model, &reference, &sample, is_mild)?;
        if options.runs(Check::Jumps) && model.has_jumps {
            estimands.measure_jumps(model, &reference, &sample.position.slice(s![..FEW_POINTS, ..]))?;
        }
        if options.runs(Check::Tails) {
            tuner.follow_tails(&reference, &mut estimands, diagnostics)?;
        }
        require_hope(diagnostics)?;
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
            has_rough_gradient,
        })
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
