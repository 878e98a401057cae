use ububu_core::{Error, Result};
use ububu_dynamics::Dynamics;
use ububu_mlmc::{LevelLaw, Sum};

use super::refit::misfit;
use super::suitability::full_fall;
use super::{LEAST_REPLICAS, Survey, Tuner, WIDE, largest, least_replicas};
use crate::estimator::Goal;
use crate::sampler::{Extra, Setting, Task};
use crate::{Control, Gradients, Langevin, Method, Plan, Sampler};

/// Below this misfit, theory predicts the finer levels better than a small pilot would.
const NEARLY_GAUSSIAN: f64 = 0.12;

/// Above this misfit the differences between levels have long tails, and coupled HMC is quicker.
const FAR_FROM_GAUSSIAN: f64 = 0.45;

/// In more dimensions than this, HMC's steps are so short that UBUBU is worth a slower plan.
const HIGH_DIMENSION: usize = 200;

/// Tunes UBUBU.
pub(super) fn plan(tuner: &Tuner<'_>, survey: &Survey) -> Result<Plan> {
    plan_with(tuner, survey, contracting_dynamics(tuner, survey)?, Gradients::Exact)
}

/// Tunes UBUBU with these gradients, from what [`contracting_dynamics`] found.
pub(super) fn plan_with(
    tuner: &Tuner<'_>,
    survey: &Survey,
    (dynamics, mut step_size, rate): (Dynamics, f64, f64),
    gradients: Gradients,
) -> Result<Plan> {
    let (settings, full_fall) = (tuner.settings, full_fall(dynamics.scheme, gradients));
    let counts: &[u64] =
        if survey.misfit < NEARLY_GAUSSIAN && full_fall == 16.0 { &[32, 8] } else { &[32, 16, 8] };
    // What perfect controls leave comes from rare excursions, whose variance a short run cannot measure. So
    // leave enough ordinary noise to drown them.
    let share = 0.6 * survey.misfit.min(FAR_FROM_GAUSSIAN) * (tuner.precision() / 0.01).min(1.0);
    let readout = survey.readout.weakened(share);
    let mut halvings_left = if settings.step_size.is_some() { 0 } else { 3 };
    let (mut langevin, pilot) = loop {
        // The error that burn-in leaves must fall faster than that of the step size.
        let growth = ((full_fall + 4.0).ln() / (rate * step_size)).ceil() as u64;
        let langevin = Langevin {
            dynamics,
            step_size,
            burn_in: settings.burn_in.unwrap_or((2 * growth).div_ceil(3)),
            burn_in_growth: settings.burn_in_growth.unwrap_or(growth),
            samples: (2 * growth).max(8),
            control: settings.control.unwrap_or(Langevin::best_control(dynamics, gradients)),
            gradients,
            block_width: tuner.block_width(0.0),
        };
        let task = Task::Pilot { counts, key: tuner.key() };
        let sum = Sampler::Langevin(langevin).run(
            Setting { readout: &readout, ..survey.setting(tuner) },
            task,
            tuner.scheduler,
        )?;
        let pilot = Pilot::new(survey, &sum, langevin.samples, full_fall);
        if halvings_left == 0 || !pilot.is_too_coarse(tuner) {
            break (langevin, pilot);
        }
        (halvings_left, step_size) = (halvings_left - 1, step_size / 2.0);
    };

    // Away from the Gaussian, rare excursions that a pilot does not see slow the fall.
    let decay = tuner.decay(full_fall, if survey.misfit < NEARLY_GAUSSIAN { pilot.fall } else { 0.0 });
    let best_share = pilot.best_share(langevin.cost(1) / langevin.cost(0));
    // The squared error times the number of states averaged at level 0.
    let pilot_samples = langevin.samples as f64;
    // What the controls leave has a long tail, which a pilot mostly misses. It grows with the misfit, by rules
    // of thumb fitted on log-gamma targets and logistic regressions.
    let misfit = survey.misfit.min(FAR_FROM_GAUSSIAN);
    let (tail_cost, tail_draws, tail_share) =
        (80.0 * misfit.powi(4), 1e5 * misfit.powi(2), 2.0 * misfit.powi(2));
    // Nor need the pilot have seen an event, whose probability needs its draws all the same.
    let least_cost = tail_cost.max(f64::from(tuner.model.indicators.contains(&true))) / step_size.min(1.0);
    let cost_of_precision = |share: f64| (pilot.worst_variance(share, decay) * pilot_samples).max(least_cost);
    let precision = tuner.precision();
    let residual = if langevin.control == Control::None {
        1.0
    } else {
        largest(survey.readout.residuals.iter().map(|r| r[0]))
    };
    let least_draws = tuner.draws_for_quantiles(residual).max(tail_draws) / step_size.min(1.0);
    let best_share = best_share.max(tail_share);
    let draws = cost_of_precision(best_share) / precision.powi(2);

    // Long replicas spread the burn-in, and many replicas make the intervals hold.
    let burn_in = langevin.burn_in.max(langevin.burn_in_growth) as f64;
    let (samples, first_stage) = match tuner.goal {
        Goal::Replicas(replicas) => (10.0 * burn_in, replicas as f64),
        Goal::Precision(_) => {
            let samples =
                (draws.max(least_draws) / (1.5 * LEAST_REPLICAS)).min(20.0 * burn_in).max(pilot_samples);
            (samples, draws / samples / 2.0)
        }
    };
    langevin.samples = settings.samples.unwrap_or(samples as u64);
    langevin.block_width = tuner.block_width(first_stage);
    let first_share = settings.first_share.unwrap_or(best_share);
    let variance_forecast = cost_of_precision(first_share) / langevin.samples as f64;
    Ok(Plan {
        sampler: Sampler::Langevin(langevin),
        law: LevelLaw { first_share, decay, sampling: settings.sampling.unwrap_or_default() },
        least_replicas: least_replicas(
            variance_forecast / precision.powi(2),
            least_draws / langevin.samples as f64,
        ),
        variance_forecast,
        method: Method::Ububu,
        reference: survey.reference.clone(),
        readout,
        unseen_correction: unseen_correction(tuner, survey)?,
        messages: Vec::new(),
    })
}

/// Dynamics and a step size under which chains on shared noise come together, and the rate at which they do.
pub(super) fn contracting_dynamics(tuner: &Tuner<'_>, survey: &Survey) -> Result<(Dynamics, f64, f64)> {
    if let Some(defect) = &survey.defect {
        return Err(Error::Unreliable(defect.clone()));
    }
    if survey.has_heavy_tails {
        return Err(Error::Unreliable(
            "the density has heavy tails, in which chains on shared noise drift apart".into(),
        ));
    }
    if tuner.requested == Method::Auto
        && tuner.model.dim() <= HIGH_DIMENSION
        && survey.misfit > FAR_FROM_GAUSSIAN
    {
        return Err(Error::Unreliable("the posterior is far from any Gaussian".into()));
    }
    let least_rate = match tuner.requested {
        Method::Auto if tuner.model.dim() > HIGH_DIMENSION => 0.25,
        Method::Auto => 0.5,
        _ => 0.05,
    };
    let first_step_size = if survey.misfit < NEARLY_GAUSSIAN { 1.5 } else { 1.0 };
    // A scheme of strong order 1 needs far shorter steps, and the Euler schemes are unstable without them.
    let is_crude = tuner.settings.dynamics.is_some_and(|dynamics| dynamics.scheme.strong_order() < 2);
    let first_step_size = if is_crude { 0.25 * first_step_size } else { first_step_size };
    let mut tried = None;
    for (friction, step_size) in [(1.1, first_step_size), (1.6, 0.5 * first_step_size)] {
        let dynamics = tuner.settings.dynamics.unwrap_or(Dynamics::harmonic(friction));
        let step_size = tuner.settings.step_size.unwrap_or(step_size);
        if tried.replace((dynamics, step_size)) == Some((dynamics, step_size)) {
            break;
        }
        let rate = tuner.contraction_rate(survey, dynamics, step_size, least_rate)?;
        if rate >= least_rate {
            return Ok((dynamics, step_size, rate.min(dynamics.friction)));
        }
    }
    Err(Error::Unreliable("chains on shared noise come together too slowly, or not at all".into()))
}

/// The allowance for corrections that a run may not see. It is large where the force far out is out of all
/// proportion to that at typical points, as behind a wall in the tail.
pub(super) fn unseen_correction(tuner: &Tuner<'_>, survey: &Survey) -> Result<f64> {
    let wide = misfit(&tuner.evaluate(&survey.reference, &tuner.draw(32, WIDE))?);
    Ok(if wide > 0.01 && survey.misfit < (0.005 * wide).min(NEARLY_GAUSSIAN) { 4.0 } else { 0.2 })
}

/// What one replica of each of the first levels adds to each squared error.
pub(super) struct Pilot {
    /// For each output: the variances at levels 0 and 1, and the mean square at level 2.
    sizes: Vec<[f64; 3]>,
    /// The fall in mean square from level 1 to level 2, over all continuous quantities.
    pub fall: f64,
    /// The fall that theory gives.
    full_fall: f64,
}

impl Pilot {
    pub fn new(survey: &Survey, sum: &Sum<Extra>, samples: u64, full_fall: f64) -> Self {
        let levels: Vec<_> = sum.stages()[0].levels.iter().map(|level| &level.moments).collect();
        let weights = survey.readout.error_weights(sum, sum.effective_size() * samples as f64);
        let size = |(output, weight): (usize, f64)| {
            let deep = levels
                .get(2)
                .map_or(levels[1].mean_square(output) / full_fall, |level| level.mean_square(output));
            [levels[0].variance(output), levels[1].variance(output), deep].map(|size| weight * size)
        };
        let fall = levels.get(2).map_or(full_fall, |deep| {
            (survey.readout.continuous_size(levels[1]) + 1e-20 * full_fall)
                / (survey.readout.continuous_size(deep) + 1e-20)
        });
        Self { sizes: weights.into_iter().enumerate().map(size).collect(), fall, full_fall }
    }

    fn worst(&self, level: usize) -> f64 {
        largest(self.sizes.iter().map(|sizes| sizes[level]))
    }

    /// Whether level 0 is so far off that halving its step would be cheaper than correcting it.
    pub fn is_too_coarse(&self, tuner: &Tuner<'_>) -> bool {
        // A correction that a few replicas can afford is not worth another pilot.
        let negligible = 20.0 * tuner.precision().min(0.01).powi(2);
        self.worst(1) > 1.6 / self.full_fall * self.worst(0) + negligible
            || (self.fall < (0.75 * self.full_fall).min(4.0)
                && self.worst(2) > 0.05 * self.worst(0) + 0.1 * negligible)
    }

    /// The p₁ with the least cost times variance. A small pilot tends to miss the largest differences, so
    /// there is a floor.
    pub fn best_share(&self, relative_cost: f64) -> f64 {
        (self.worst(1) / self.worst(0) / relative_cost).sqrt().max(1.0 / 16.0).min(1.0)
    }

    /// The worst squared error times the number of replicas at level 0.
    pub fn worst_variance(&self, first_share: f64, decay: f64) -> f64 {
        let (share, tail) = (first_share.max(1e-3), decay / (1.0 - decay / self.full_fall));
        largest(self.sizes.iter().map(|[base, first, deep]| base + (first + tail * deep) / share))
    }
}
