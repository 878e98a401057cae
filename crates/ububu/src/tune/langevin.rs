use ububu_core::{Error, Result};
use ububu_dynamics::Dynamics;
use ububu_mlmc::LevelLaw;

use super::large::LARGE;
use super::pilot::Pilot;
use super::refit::misfit;
use super::suitability::full_fall;
use super::{LEAST_REPLICAS, Survey, Tuner, WIDE, largest, least_replicas};
use crate::goal::Goal;
use crate::readout::{Kind, Readout};
use crate::sampler::Setting;
use crate::{Control, Gradients, Langevin, Method, Plan, Sampler};

/// Below this misfit, theory predicts the finer levels better than a small pilot would.
pub(super) const NEARLY_GAUSSIAN: f64 = 0.12;

/// Above this misfit the differences between levels have long tails, and coupled HMC is quicker.
const FAR_FROM_GAUSSIAN: f64 = 0.45;

/// In more dimensions than this, HMC's steps are so short that UBUBU is worth a slower plan.
const HIGH_DIMENSION: usize = 200;

/// The replicas of a run that needs no pilot.
const FEW_REPLICAS: u64 = 64;

/// Tunes UBUBU.
pub(super) fn plan(tuner: &Tuner<'_>, survey: &Survey) -> Result<Plan> {
    let contraction = contracting_dynamics(tuner, survey)?;
    match unpiloted(tuner, survey, contraction)? {
        Some(plan) => Ok(plan),
        None => plan_with(tuner, survey, contraction, survey.gradients()),
    }
}

/// The plan for a posterior so near its Gaussian that the smallest run will do. A pilot would cost as much as
/// that run, and only confirm what the survey's sample shows.
fn unpiloted(tuner: &Tuner<'_>, survey: &Survey, contraction: (Dynamics, f64, f64)) -> Result<Option<Plan>> {
    let (Goal::Precision(precision), Readout { kinds, residuals, remainders, kurtoses, .. }) =
        (tuner.goal.get(), &survey.readout)
    else {
        return Ok(None);
    };
    let is_plain = tuner.requested == Method::Auto
        && tuner.model.dim() <= LARGE
        && !tuner.model.has_jumps
        && kinds.iter().all(|&kind| kind == Kind::Ordinary);
    // A quantity such as |x|² gathers the step's error from every coordinate, and only a pilot shows how much.
    let is_nearly_linear = residuals.as_flattened().iter().all(|&share| share < 0.2);
    if !is_plain || !is_nearly_linear || survey.misfit >= NEARLY_GAUSSIAN {
        return Ok(None);
    }
    // As in any plan some ordinary noise is left, and more of it where there is precision to spare.
    let kept = (5.0 * precision.min(0.01)).clamp(0.6 * survey.misfit, 3.0 * survey.misfit);
    let left = |(shares, kurtosis): (&[f64; 2], &f64)| shares[0].max(shares[1] * (kurtosis - 1.0) / 4.0);
    // Successive states are correlated, which at this step size about doubles the variance of their mean.
    let cost = 2.0 * (largest(remainders.iter().zip(kurtoses).map(left)) + kept * kept);
    let draws = (3.0 * cost / precision.powi(2)).max(least_draws(
        tuner,
        survey.misfit,
        &survey.readout,
        Control::Gradient,
    ));
    if draws > 2048.0 {
        return Ok(None);
    }
    let samples = ((draws / FEW_REPLICAS as f64).ceil() as u64).max(6);
    let langevin = Langevin { samples, ..short_chains(tuner, contraction, survey.gradients())? };
    Ok(Some(Plan {
        sampler: Sampler::Langevin(langevin),
        law: LevelLaw::stratified(8.0 / FEW_REPLICAS as f64, tuner.decay(16.0, 16.0)),
        least_replicas: FEW_REPLICAS,
        variance_forecast: cost / samples as f64,
        method: Method::Ububu,
        reference: survey.reference.clone(),
        readout: survey.readout.weakened(kept),
        unseen_correction: unseen_correction(tuner, survey)?,
        messages: Vec::new(),
        posterior: Default::default(),
    }))
}

/// The states that level 0 must average, whatever the precision, for the quantiles and for the long tail.
fn least_draws(tuner: &Tuner<'_>, misfit: f64, readout: &Readout, control: Control) -> f64 {
    let residual = match control {
        Control::None => 1.0,
        _ => largest(readout.residuals.iter().map(|residuals| residuals[0])),
    };
    tuner.draws_for_quantiles(residual).max(1e5 * misfit.powi(2))
}

/// Tunes UBUBU with these gradients, from what [`contracting_dynamics`] found.
///
/// What the controls leave has a long tail, which a pilot mostly misses. The allowances for it grow with the
/// misfit, by rules of thumb that were fitted on log-gamma targets and small regressions.
pub(super) fn plan_with(
    tuner: &Tuner<'_>,
    survey: &Survey,
    contraction: (Dynamics, f64, f64),
    gradients: Gradients,
) -> Result<Plan> {
    let (settings, precision, misfit) =
        (tuner.settings, tuner.precision(), survey.misfit.min(FAR_FROM_GAUSSIAN));
    // A short run cannot measure the variance of rare excursions, so leave enough ordinary noise to drown them.
    let readout = survey.readout.weakened(0.6 * misfit * (precision / 0.01).min(1.0));
    let (mut langevin, pilot) = piloted(tuner, survey, &readout, contraction, gradients)?;

    let trusted_fall = if misfit < NEARLY_GAUSSIAN { pilot.fall } else { 0.0 };
    let decay = tuner.decay(full_fall(langevin.dynamics.scheme, gradients), trusted_fall);
    let best_share = pilot.best_share(langevin.cost(1) / langevin.cost(0)).max(2.0 * misfit.powi(2));
    let first_share = tuner.first_share(best_share);

    // Draws are the states averaged at level 0. Those of a short step are worth less.
    let (pilot_samples, worth) = (langevin.samples as f64, langevin.step_size.min(1.0));
    let has_events = readout.kinds.iter().any(|kind| kind.may_be_rare());
    let least_cost = (80.0 * misfit.powi(4)).max(f64::from(has_events)) / worth;
    let draws =
        (pilot.worst_variance(first_share, decay) * pilot_samples).max(least_cost) / precision.powi(2);
    let least_draws = least_draws(tuner, misfit, &readout, langevin.control) / worth;

    // Long replicas spread the burn-in, and many replicas make the intervals hold.
    let burn_in = langevin.burn_in.max(langevin.burn_in_growth) as f64;
    langevin.samples = settings.samples.unwrap_or(match tuner.goal.get() {
        Goal::Replicas(_) => 10.0 * burn_in,
        Goal::Precision(_) | Goal::Seconds(_) => {
            (draws.max(least_draws) / (1.5 * LEAST_REPLICAS)).min(20.0 * burn_in).max(pilot_samples)
        }
    } as u64);
    let replicas = draws / langevin.samples as f64;
    langevin.block_width = tuner.main_block_width(replicas);
    Ok(Plan {
        sampler: Sampler::Langevin(langevin),
        law: LevelLaw { first_share, decay, sampling: settings.sampling.unwrap_or_default() },
        least_replicas: least_replicas(replicas, least_draws / langevin.samples as f64),
        variance_forecast: replicas * precision.powi(2),
        method: Method::Ububu,
        reference: survey.reference.clone(),
        readout,
        unseen_correction: unseen_correction(tuner, survey)?,
        messages: Vec::new(),
        posterior: Default::default(),
    })
}

/// Chains with just enough burn-in for the rate at which they contract.
fn short_chains(
    tuner: &Tuner<'_>,
    (dynamics, step_size, rate): (Dynamics, f64, f64),
    gradients: Gradients,
) -> Result<Langevin> {
    let (settings, full_fall) = (tuner.settings, full_fall(dynamics.scheme, gradients));
    // The error that burn-in leaves must fall faster than that of the step size.
    let growth = ((full_fall + 4.0).ln() / (rate * step_size)).ceil() as u64;
    if let Some(given) = settings.burn_in_growth.filter(|&given| given > 0 && 3 * given < growth) {
        return Err(Error::Unreliable(format!(
            "a burn_in_growth of {given} is too short for the levels to converge here: it needs about {growth}"
        )));
    }
    Ok(Langevin {
        dynamics,
        step_size,
        burn_in: settings.burn_in.unwrap_or((2 * growth).div_ceil(3)),
        burn_in_growth: settings.burn_in_growth.unwrap_or(growth),
        samples: (2 * growth).max(8),
        control: settings.control.unwrap_or(Langevin::best_control(dynamics, gradients)),
        gradients,
        block_width: tuner.block_width(),
    })
}

/// Pilots the first levels, and halves the step size until the finer ones are small corrections.
fn piloted(
    tuner: &Tuner<'_>,
    survey: &Survey,
    readout: &Readout,
    (dynamics, mut step_size, rate): (Dynamics, f64, f64),
    gradients: Gradients,
) -> Result<(Langevin, Pilot)> {
    let (settings, full_fall) = (tuner.settings, full_fall(dynamics.scheme, gradients));
    let counts: &[u64] =
        if survey.misfit < NEARLY_GAUSSIAN && full_fall == 16.0 { &[32, 8] } else { &[32, 16, 8] };
    let mut halvings_left = if settings.step_size.is_some() { 0 } else { 3 };
    loop {
        let langevin = short_chains(tuner, (dynamics, step_size, rate), gradients)?;
        let sum = tuner.pilot(
            &Sampler::Langevin(langevin),
            Setting { readout, ..survey.setting(tuner) },
            counts,
        )?;
        let pilot = Pilot::new(survey, &sum, langevin.samples, full_fall);
        if halvings_left == 0 || !pilot.is_too_coarse(tuner) {
            pilot.require_decay(tuner)?;
            return Ok((langevin, pilot));
        }
        (halvings_left, step_size) = (halvings_left - 1, step_size / 2.0);
    }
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
