//! What is learnt of a posterior before any method is considered.
//!
//! 1. *Start*: find a mode. If the posterior is far from its Gaussian, fit a transport map, and go on in its coordinates.
//! 2. *Explore*: find the other modes, and whether chains cross between them.
//! 3. *Approximate*: fit the reference Gaussian, and take a rough sample.
//! 4. *Diagnose*: look for what could defeat a method. A slow direction sends the warm-up back to step 3.
//!
//! Each step only measures, into [`Diagnostics`]. [`select`](crate::select) decides what the numbers mean.

mod blocks;
mod explored;
mod options;
mod tuner;

use ndarray::s;
pub(crate) use options::{Check, Options};
pub(crate) use tuner::{Tuner, joined, largest, smallest, with_opposites};
use ububu_core::{Potential, Reference, Result, flat, single};
use ububu_coupling::Mixture;
use ububu_dynamics::metropolis::{Move, States};
use ububu_transport::{Layer, Transport};

use self::explored::Explored;
use crate::approximation::{
    Approximation, Leads, Mapped, Mode, Rivals, crowded_tails, score_residual, score_residuals,
};
use crate::diagnostics::{Audit, Contraction, Diagnosis, Diagnostics};
use crate::estimands::{Estimands, Linearisation};
use crate::methods::metropolis::{Features, Mixing};
use crate::methods::{self, Setting};
use crate::{Method, select};

/// Budget: how often slow directions send the warm-up back.
const MOST_RETURNS: usize = 3;
/// The points at which a cheap check looks: one block of the single-precision gradient.
const FEW_POINTS: usize = 16;

pub(crate) struct WarmUp {
    pub transport: Transport,
    /// A Gaussian in the target's own coordinates, if there is a map. All else is in the map's.
    pub plain: Option<Reference>,
    pub reference: Reference,
    /// What independent proposals come from, and how they fare. They are not tried where draws from a mode suffice.
    pub mixture: Mixture,
    pub mixing: Mixing,
    /// A rough sample of the posterior, whitened by the reference.
    pub sample: States,
    /// The move of the chains that made it, if any did.
    pub chains: Option<Move>,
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
        tuner.require_suitable()?;
        tuner.fit_in_memory(tuner.block_width())?;

        tuner.scheduler.observer().phase("finding the mode");
        let initial = tuner.initial_mode()?;
        let mode = tuner.first_mode(&initial)?;
        let mut found = mode.as_ref().map(|mode| tuner.approximate_by_draws(mode)).transpose()?.flatten();
        if found.is_none()
            && let Some(mapped) = tuner.fit_transport(&initial, mode.as_ref())?
        {
            return Self::under_map(tuner, mapped, mode.as_ref(), diagnostics);
        }
        if mode.is_none() {
            found = Some(tuner.approximate_by_chains(std::slice::from_ref(&initial))?);
        }
        let is_drawn = found.as_ref().is_some_and(|found| found.chains.is_none());
        let explored = Explored::new(tuner, mode.clone(), found.as_ref(), &Leads::default(), diagnostics)?;
        let heavier = (!explored.has_first).then(|| explored.modes[0].clone());
        let warm_up = Self::approximate(tuner, explored, found, diagnostics)?;
        // No map has been tried if draws sufficed, or if the search led to another mode. The checks may since have found
        // tails that are far from a Gaussian's.
        let shape = (tuner.model.dim(), tuner.model.target.is_log_concave());
        if !(is_drawn || heavier.is_some())
            || !select::needs_chains(diagnostics, tuner.requested, shape, tuner.options)
        {
            return Ok(warm_up);
        }
        *diagnostics = Diagnostics::default();
        let (initial, mode) = heavier.map_or((initial, mode), |heavier| (heavier.clone(), Some(heavier)));
        match tuner.fit_transport(&initial, mode.as_ref())? {
            Some(mapped) => Self::under_map(tuner, mapped, mode.as_ref(), diagnostics),
            None => Self::approximate(
                tuner,
                Explored::new(tuner, mode, None, &Leads::default(), diagnostics)?,
                None,
                diagnostics,
            ),
        }
    }

    fn under_map(
        tuner: &Tuner<'_>,
        mapped: Mapped,
        mode: Option<&Mode>,
        diagnostics: &mut Diagnostics,
    ) -> Result<Self> {
        let Rivals { challenged, mut leads } = tuner.rivals(&mapped, mode)?;
        if let Some(bulk) = challenged {
            let leads = Leads { points: leads.points.clone(), has_scanned: false };
            let Explored { modes, .. } = Explored::new(tuner, Some(bulk), None, &leads, diagnostics)?;
            if diagnostics.separate_modes > 0 {
                return Self::diagnose(tuner, tuner.mix(&modes)?, None, diagnostics);
            }
            *diagnostics = Diagnostics::default();
        }
        for point in &mut leads.points {
            *point = flat(&mapped.transport.preimages(&single(point))).to_vec();
        }
        let explored = tuner.with_transport(&mapped.transport, |tuner| {
            Explored::new(tuner, None, Some(&mapped.approximation), &leads, diagnostics)
        });
        mapped.describe(tuner, diagnostics);
        let Mapped { transport, approximation, plain } = mapped;
        let mut warm_up = tuner.with_transport(&transport, |tuner| {
            Self::approximate(tuner, explored?, Some(approximation), diagnostics)
        })?;
        // Far beyond where it was fitted, a map twists valleys that are straight in the target's own coordinates.
        if tuner.options.runs(Check::Shelves) && !tuner.model.target.is_log_concave() {
            let valleys =
                tuner.valleys(&plain, &Linearisation::new(tuner.model, &plain)?, &warm_up.estimands)?;
            tuner.mark_shelves(&valleys, &mut warm_up.estimands);
        }
        Ok(Self { transport, plain: Some(plain), ..warm_up })
    }

    /// The last two steps. The start may have `found` an approximation.
    fn approximate(
        tuner: &Tuner<'_>,
        Explored { modes, mode, has_first }: Explored,
        found: Option<Approximation>,
        diagnostics: &mut Diagnostics,
    ) -> Result<Self> {
        let approximation = match (&modes[..], found) {
            _ if diagnostics.separate_modes > 0 => {
                return Self::diagnose(tuner, tuner.mix(&modes)?, None, diagnostics);
            }
            // The chains that fitted a map have had time to cross to any mode that is not separate.
            (_, Some(found)) if has_first && (modes.len() == 1 || tuner.model.transport.is_some()) => found,
            ([_], None) if has_first => tuner.approximate_by_chains(&modes)?,
            _ => tuner.approximate(&modes)?,
        };
        Self::diagnose(tuner, (Mixture::default(), approximation), mode, diagnostics)
    }

    /// The last step.
    fn diagnose(
        tuner: &Tuner<'_>,
        (mut mixture, approximation): (Mixture, Approximation),
        mode: Option<Mode>,
        diagnostics: &mut Diagnostics,
    ) -> Result<Self> {
        let (model, options) = (tuner.model, tuner.options);
        let (Approximation { reference, sample, chains, .. }, contraction) =
            tuner.probe(approximation, diagnostics)?;
        tuner.widen_blocks_for(&reference)?;
        diagnostics.low_rank_directions = reference.rank();

        if options.runs(Check::Propriety) && tuner.has_funnel_beyond_range(&reference, &sample)? {
            return Err(Diagnosis::Spreading.into());
        }
        if options.runs(Check::Smoothness) && !model.target.is_smooth() {
            diagnostics.defect = tuner.find_defect(&reference, &sample)?;
        }
        let mut mixing = Mixing::default();
        if chains.is_some() || tuner.requested == Method::CoupledIndependent {
            mixing = tuner.mixing(&reference, &mixture, &sample)?;
            diagnostics.independent_acceptance = Some(mixing.acceptance());
        }
        if let Some(kind) = chains.filter(|_| diagnostics.separate_modes == 0) {
            mixing.renewal = Features::new(&sample, &contraction.slowest).renewal(&sample.position);
            diagnostics.metropolis_cost = finite(mixing.best_count(&[kind]).1);
        }
        let is_mild = diagnostics.residual() < options.mild_residual();
        let has_controls = select::objection_to_unadjusted(diagnostics).is_none();
        let mut estimands =
            Estimands::fit(model, &reference, &sample, is_mild, has_controls, tuner.fineness())?;
        if options.runs(Check::Jumps) && model.has_jumps {
            estimands.measure_jumps(model, &reference, &sample.position.slice(s![..FEW_POINTS, ..]))?;
        }
        if options.runs(Check::Tails) {
            tuner.follow_tails(&reference, &sample, &mut estimands, diagnostics)?;
            tuner.find_poles(&reference, &sample, &mut estimands)?;
        }
        tuner.require_hope(diagnostics)?;
        mixture.has_heavy_tails = select::has_heavy_tails(diagnostics, options);
        // A log-concave density has no shelf, and valleys are then only of use to proposals.
        let is_close = select::is_close(diagnostics, options);
        if diagnostics.separate_modes == 0 && (is_close || !model.target.is_log_concave()) {
            let valleys = tuner.valleys(&reference, &estimands.linearisation, &estimands)?;
            if options.runs(Check::Shelves) {
                tuner.mark_shelves(&valleys, &mut estimands);
            }
            if is_close {
                mixture.tails = crowded_tails(&valleys, &estimands);
            }
        }
        if diagnostics.defect.is_none() {
            estimands.audit = Some(Audit::new(&contraction.slowest, &sample));
        }
        Ok(Self {
            transport: Transport::default(),
            plain: None,
            reference,
            mixture,
            mixing,
            sample,
            chains,
            mode: mode.filter(|_| chains.is_some()),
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
        Setting {
            model: tuner.model,
            reference: &self.reference,
            mixture: &self.mixture,
            estimands,
            has_quantiles: false,
        }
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

    /// Tries Langevin chains on the reference, and fits it again after each slow direction that it can take in.
    fn probe(
        &self,
        mut approximation: Approximation,
        diagnostics: &mut Diagnostics,
    ) -> Result<(Approximation, Contraction)> {
        let (options, settings) = (self.options, self.settings);
        self.scheduler.observer().phase("fitting a Gaussian");
        loop {
            let Approximation { reference, sample, .. } = &approximation;
            diagnostics.spreading = approximation.spreading;
            let residuals = score_residuals(sample);
            diagnostics.total_score_residual = finite(residuals.dot(&residuals).sqrt());
            diagnostics.score_residual = finite(largest(residuals));
            self.require_hope(diagnostics)?;

            let wide = with_opposites(&self.draw("wide points", FEW_POINTS, options.wide_spread));
            let wide = self.evaluate(reference, &self.model.within_range(reference, wide))?;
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
                && diagnostics.modes == 1
                && !settings.fixes_reference()
                && diagnostics.slow_refits < MOST_RETURNS;
            if may_refit
                && contraction.rate < options.least_rate
                && let Some(stretched) = self.stretch_slow(&approximation, &contraction)?
            {
                approximation = self.approximate(&[self.restart_from(stretched, &approximation)?])?;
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
