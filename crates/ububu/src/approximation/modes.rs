//! The search for modes. No search is complete, so one that keeps finding more is given up.

use std::cmp::Ordering;
use std::collections::HashSet;

use ndarray::{Array2, ArrayRef2, Axis, concatenate};
use ububu_core::optimiser::{Descent, End, descend};
use ububu_core::simd::dot;
use ububu_core::{Reference, Result, flat, row};
use ububu_dynamics::metropolis::{MetropolisChains, States};

use super::Mode;
use super::ensemble::{BLOCK_WIDTH, adapt};
use super::laplace::shifted;
use crate::Method;
use crate::diagnostics::Diagnostics;
use crate::warm_up::{Check, Tuner, largest};

/// Budget: the ends that one round may polish in vain, before it keeps to descents that converged.
const MOST_FAILURES: usize = 3;
/// Budget: the HMC iterations in which half of a mode's chains must find their way to the heaviest.
const ESCAPE_ITERATIONS: usize = 32;
/// Budget: the leapfrog steps of each.
const ESCAPE_STEPS: u32 = 16;
/// A mode that could move no estimate by this many sds is below the finest precision's notice.
const UNNOTICED: f64 = 1e-8;
/// A share of the least influence that matters.
const FAR_TOO_LIGHT: f64 = 1e-3;
/// So many returns to the heaviest mode would all miss another with as wide a basin once in 20,000 searches.
const RETURNS: usize = 10;
/// The rounds after which wide starts lie some ten times as far out as the first modes that were found.
const LEAST_WIDENINGS: usize = 2;
/// A rise in U that parts two modes. It is that of one sd.
pub(super) const RIDGE: f64 = 0.5;

/// Where an earlier search left off.
#[derive(Default)]
pub(crate) struct Leads {
    /// Further starts.
    pub points: Vec<Vec<f64>>,
    /// Whether it made a scan, which need not be repeated.
    pub has_scanned: bool,
}

impl Mode {
    pub(super) fn heavier_first(&self, other: &Self) -> Ordering {
        other.log_mass().total_cmp(&self.log_mass())
    }

    /// By how many of the `heaviest` mode's sds this one could move an estimate. It moves a variance by its mass times
    /// its squared distance.
    pub(super) fn influence_on(&self, heaviest: &Self) -> f64 {
        let leverage = 1.0 + largest(heaviest.place_of(self.reference.mean()).pow2());
        ((self.log_mass() - heaviest.log_mass()).exp() * leverage).min(f64::MAX.sqrt())
    }
}

impl Tuner<'_> {
    /// The modes that matter, heaviest first, given the `first` to be found. That may be a stand-in, and then
    /// the mode that it stands in for is given too, if the search came upon it.
    pub(crate) fn explore(
        &self,
        first: Mode,
        is_stand_in: bool,
        leads: &Leads,
        diagnostics: &mut Diagnostics,
    ) -> Result<(Vec<Mode>, Option<Mode>)> {
        // A map can bend a mode that it was not fitted to until Laplace's method makes far too much of it. So the mode
        // that it was fitted to is never given up as light.
        let mapped = self.model.transport.map(|_| first.energy);
        let (mut modes, mut own, options) = (vec![first], None, self.options);
        if options.runs(Check::Modes) && !self.model.target.is_log_concave() {
            diagnostics.is_rugged = !self.search(&mut modes, is_stand_in.then_some(&mut own), leads)?;
        }
        diagnostics.local_modes = modes.len() - usize::from(is_stand_in && own.is_none());
        let heaviest = modes.remove(0);
        let may_jump = [Method::Auto, Method::CoupledIndependent].contains(&self.requested);
        let (may_jump, mut kept) = (may_jump && !self.settings.fixes_reference(), Vec::new());
        let count = modes.len() as f64;
        for mode in modes.into_iter().filter(|_| !diagnostics.is_rugged) {
            let mut influence = mode.influence_on(&heaviest);
            if mapped == Some(mode.energy) || (!self.matters(influence) && self.is_neck(&mode, &heaviest)?) {
                influence = 1.0;
            }
            if influence < UNNOTICED {
                continue;
            }
            // Those that are left out must not matter together.
            let matters = self.matters(influence * if may_jump { count } else { 1.0 });
            // Chains might clear it, which is of no use if it is far too light to matter, or if there are to be jumps anyway.
            let is_separate = options.runs(Check::Escape)
                && (diagnostics.separate_modes > 0
                    || !self.matters(influence / FAR_TOO_LIGHT)
                    || !self.chains_escape(&mode, &heaviest)?);
            if matters && (may_jump || !is_separate) {
                diagnostics.separate_modes += usize::from(is_separate);
                kept.push(mode);
            } else if is_separate {
                diagnostics.unreached_influence += influence;
            }
        }
        kept.insert(0, heaviest);
        diagnostics.modes = kept.len();
        Ok((kept, own))
    }

    /// Whether a light mode may be the neck of a separate funnel, whose mass Laplace's method does not see. It is then
    /// denser than the `heaviest`, and far from its Gaussian, and its mouth opens elsewhere.
    fn is_neck(&self, mode: &Mode, heaviest: &Mode) -> Result<bool> {
        Ok(mode.energy < heaviest.energy
            && self.approximate_by_draws(mode)?.is_none()
            && !self.chains_escape(mode, heaviest)?
            && !self.chains_escape(&self.best_start(mode, None)?, heaviest)?)
    }

    pub(super) fn matters(&self, influence: f64) -> bool {
        influence > self.options.negligible.powi(2) * self.strict_precision()
    }

    /// Adds to `modes`, and sorts them by mass. Returns whether the search is likely to have all that matter.
    ///
    /// A second mode, however light, shows that the density is rugged, so each find calls for a wider round. Light modes
    /// may have no end, as a mixture model has one at each outlier. They are then let be, once so many wide starts have
    /// led back to the heaviest that they would have found its like.
    fn search(
        &self,
        modes: &mut Vec<Mode>,
        mut own: Option<&mut Option<Mode>>,
        leads: &Leads,
    ) -> Result<bool> {
        let options = self.options;
        let (mut sides_tried, mut returns) = (HashSet::new(), 0);
        for round in 0..options.search_rounds {
            let (centre, known) = (modes[0].clone(), modes.len());
            let within_range = |starts| self.model.within_range(&centre.reference, starts);
            let further = within_range(match round {
                0 => self.suggested_starts(&centre, &leads.points)?,
                _ => self.starts_among(modes, BLOCK_WIDTH << round),
            });
            let scanned = match round {
                0 if leads.has_scanned => Array2::zeros((0, further.ncols())),
                _ => self.scan(&centre)?,
            };
            let starts = concatenate![Axis(0), scanned, within_range(self.box_starts(&centre)), further];
            let ends = self.descents(&centre, &starts)?;
            if round > 0 {
                returns +=
                    ends.iter().rev().take(further.nrows()).filter(|end| end.end == End::Known).count();
            }
            let own = own.as_deref_mut().map(|own| (own, round == 0));
            self.polish(self.promising(&centre, ends), modes, own, &mut sides_tried)?;
            if modes.len() == known || !options.runs(Check::Widening) {
                modes.sort_by(Mode::heavier_first);
                return Ok(true);
            }
            if modes[known..].iter().any(|mode| self.matters(mode.influence_on(&centre))) {
                returns = 0;
            }
            modes.sort_by(Mode::heavier_first);
            if modes.iter().filter(|mode| self.matters(mode.influence_on(&modes[0]))).count()
                > options.most_modes
            {
                break;
            } else if round >= LEAST_WIDENINGS && returns >= RETURNS {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Adds to `modes` those that some `ends` lie near, which are whitened by the first mode. If that is a stand-in, it comes
    /// with a place for its `own` mode and whether to look for one. That is the first whose chains soon reach it.
    fn polish(
        &self,
        ends: Vec<Descent>,
        modes: &mut Vec<Mode>,
        mut own: Option<(&mut Option<Mode>, bool)>,
        sides_tried: &mut HashSet<(usize, bool)>,
    ) -> Result<()> {
        let (centre, most, mut failures) = (modes[0].clone(), modes.len() + self.options.most_modes, 0);
        for end in ends {
            let Some(start) = shifted(&centre.reference, &end.position) else { continue };
            let is_hopeless = failures >= MOST_FAILURES && end.end != End::Converged;
            let found = Vec::from_iter(modes.iter().chain(own.iter().filter_map(|(own, _)| own.as_ref())));
            if modes.len() > most || is_hopeless || !self.is_new(start.mean(), end.energy, &found)? {
                continue;
            }
            // Beyond its range a map leaves a funnel, into which many descents fall. One of them will do, and its
            // end is a sign of a rugged density only if it has mass.
            let beyond = self.model.beyond_range(start.mean());
            if beyond.is_some_and(|side| !sides_tried.insert(side)) {
                continue;
            }
            match self.polished(&start, &centre, end.end)? {
                Some(mode) if beyond.is_some() && mode.influence_on(&centre) < UNNOTICED => {}
                Some(mode)
                    if self.is_new(mode.reference.mean(), mode.energy, &found)?
                        && (!self.options.runs(Check::Belief) || self.is_believed(&mode, &centre)?) =>
                {
                    match &mut own {
                        Some((own @ None, true)) if self.chains_escape(&mode, &centre)? => **own = Some(mode),
                        _ => modes.push(mode),
                    }
                }
                _ => failures += 1,
            }
        }
        Ok(())
    }

    /// The mode near `start`, where a descent came to this `end`.
    pub(super) fn polished(&self, start: &Reference, heaviest: &Mode, end: End) -> Result<Option<Mode>> {
        match self.plainly_empty(start, heaviest)? {
            Some(glimpsed) => Ok((end == End::Converged).then_some(glimpsed)),
            None => self.laplace(start),
        }
    }

    /// The mode near `start`, if a glance shows that its mass is nothing beside the `heaviest` one's. That leaves out the
    /// correlations, which in many dimensions cost thousands of gradients, so it allows them a wide margin.
    fn plainly_empty(&self, start: &Reference, heaviest: &Mode) -> Result<Option<Mode>> {
        if self.leading_coordinates() == self.model.dim() || self.model.has_fitted_coordinates() {
            return Ok(None);
        }
        let mut glimpsed = Mode { reference: start.clone(), energy: f64::NEG_INFINITY };
        for _ in 0..2 {
            let (curved, _) = self.differenced_reference(&glimpsed.reference, self.options.narrow_step)?;
            let Some((lower, _)) = self.descend_from(&curved, self.options.descent_gradients / 4)? else {
                return Ok(None);
            };
            glimpsed = lower;
        }
        Ok(Some(glimpsed).filter(|mode| mode.influence_on(heaviest) < UNNOTICED * UNNOTICED))
    }

    /// Where descents from these whitened `starts` end.
    pub(super) fn descents(&self, centre: &Mode, starts: &ArrayRef2<f64>) -> Result<Vec<Descent>> {
        /// Descents run in this fraction of an sd. Their first step then stays inside a basin that much narrower.
        const UNIT: f64 = 0.125;
        let (model, dim, gradients) = (self.model, self.model.dim(), self.options.descent_gradients);
        let fine = centre.reference.compose(&Reference::diagonal(vec![0.0; dim], vec![UNIT; dim])?)?;
        let blocks = starts.axis_chunks_iter(Axis(0), self.evaluation_width(starts.nrows()));
        let blocks = self.scheduler.map(blocks, |starts, job| {
            let mut potential = model.potential(&fine, job);
            let starts = States::drawn_in(
                starts.as_standard_layout().into_owned() / UNIT,
                f64::INFINITY,
                &mut potential,
            )?;
            let coarse = |position: &[f64]| Vec::from_iter(position.iter().map(|z| z * UNIT));
            let ends =
                descend(&starts.position, gradients, |z, _| is_near_origin(&coarse(z)), &mut potential)?;
            Ok(Vec::from_iter(ends.into_iter().map(|end| Descent { position: coarse(&end.position), ..end })))
        })?;
        Ok(blocks.concat())
    }

    /// The `ends` that may be other modes, lowest first.
    fn promising(&self, centre: &Mode, mut ends: Vec<Descent>) -> Vec<Descent> {
        // A descent stalls at a kink, but also wherever the density is lost in rounding, far up a wall.
        let depth = -UNNOTICED.ln() + 2.0 * self.model.dim() as f64;
        ends.retain(|descent| match descent.end {
            End::Converged => true,
            End::Stalled => descent.energy < centre.energy + depth,
            End::Exhausted => descent.energy < centre.energy,
            End::Known => false,
        });
        ends.sort_by(|a, b| a.energy.total_cmp(&b.energy));
        ends
    }

    /// Whether a ridge lies on the straight line from `point` to each known mode that is about as low. A higher one
    /// may be a saddle, from which the way down to two separate modes has no ridge.
    pub(super) fn is_new(&self, point: &[f64], energy: f64, modes: &[&Mode]) -> Result<bool> {
        if modes.iter().any(|mode| is_near_origin(flat(&mode.place_of(point)))) {
            return Ok(false);
        }
        for mode in modes.iter().filter(|mode| mode.energy < energy + RIDGE) {
            // A narrow mode's ridge lies close to it, so the points crowd towards both ends.
            let shares =
                [1.0, 2.0, 4.0, 8.0, 12.0, 16.0, 20.0, 24.0, 28.0, 30.0, 31.0].map(|part| part / 32.0);
            let line = self.line(&mode.reference, &mode.place_of(point), &shares)?;
            if line.energy.iter().all(|&between| between < energy.max(mode.energy) + RIDGE) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The states at these shares of the way to a whitened `end`.
    fn line(&self, reference: &Reference, end: &ArrayRef2<f64>, shares: &[f64]) -> Result<States> {
        self.evaluate(
            reference,
            &Array2::from_shape_fn((shares.len(), end.ncols()), |(k, i)| shares[k] * end[(0, i)]),
        )
    }

    /// Whether a mode survives a second look, since far from the posterior a density may be nothing but rounding.
    /// If the target promises to be smooth, its height must agree with the integral of the gradient from a `known` mode.
    fn is_believed(&self, mode: &Mode, known: &Mode) -> Result<bool> {
        /// Budget: the intervals of Simpson's rule.
        const INTERVALS: usize = 64;
        if !self.model.target.is_smooth() {
            return Ok(true);
        }
        let end = known.place_of(mode.reference.mean());
        let shares = Vec::from_iter((0..=INTERVALS).map(|k| k as f64 / INTERVALS as f64));
        let States { gradient, energy, .. } = self.line(&known.reference, &end, &shares)?;
        let simpson = |stride: usize| {
            let slope = |k: usize| dot(row(&gradient, k), flat(&end));
            let panel = |k: usize| slope(k) + 4.0 * slope(k + stride) + slope(k + 2 * stride);
            (0..INTERVALS).step_by(2 * stride).map(panel).sum::<f64>() * stride as f64
                / (3 * INTERVALS) as f64
        };
        // To dismiss a real mode would give a wrong answer, so the rule's own error gets the benefit of the doubt.
        let doubt = (simpson(1) - simpson(2)).abs() / self.options.negligible + RIDGE;
        let doubt =
            doubt + self.options.narrow_step * (largest(energy.iter().map(|energy| energy - known.energy)));
        Ok((energy[INTERVALS] - energy[0] - simpson(1)).abs() <= doubt)
    }

    /// Whether most chains that start in `mode` soon reach the `heaviest`. The chains are reversible, so they then
    /// also come back as often as the mode's mass asks.
    fn chains_escape(&self, mode: &Mode, heaviest: &Mode) -> Result<bool> {
        let (model, mut kind, mut stream) = (self.model, self.first_move(), self.stream("escape"));
        let mut chains = MetropolisChains::new(self.starts_near(mode, BLOCK_WIDTH, "escape")?);
        let mut has_escaped = [false; BLOCK_WIDTH];
        self.scheduler.inline(|job| {
            let mut potential = model.potential(&mode.reference, job);
            for _ in 0..ESCAPE_ITERATIONS {
                adapt(&mut chains, &mut kind, (1.0, ESCAPE_STEPS), &mut stream, &mut potential)?;
                let places = heaviest.reference.whiten(&mode.reference.points_at(&chains.states.position));
                for (chain, has_escaped) in has_escaped.iter_mut().enumerate() {
                    let height = |mode: &Mode, z: &[f64]| mode.energy + 0.5 * dot(z, z);
                    *has_escaped |= height(heaviest, row(&places, chain))
                        < height(mode, row(&chains.states.position, chain))
                        && is_typical(row(&places, chain));
                }
                if 2 * has_escaped.iter().filter(|&&escaped| escaped).count() >= BLOCK_WIDTH {
                    return Ok(true);
                }
            }
            Ok(false)
        })
    }
}

/// Whether a position lies well inside the bulk of N(0, I), so that a descent from it leads to the origin.
fn is_near_origin(position: &[f64]) -> bool {
    position.iter().all(|z| z.abs() < 1.5) && dot(position, position) < 2.0 + 0.5 * position.len() as f64
}

/// Whether |z|² is within two of its sds of its mean under N(0, I).
pub(super) fn is_typical(position: &[f64]) -> bool {
    let dim = position.len() as f64;
    dot(position, position) < dim + 2.0 * (2.0 * dim).sqrt()
}
