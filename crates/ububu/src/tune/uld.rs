use ububu_core::{Error, Result};
use ububu_coupling::Schedule;
use ububu_mlmc::LevelLaw;

use super::langevin::unseen_correction;
use super::metropolis::timed_schedule;
use super::pilot::Pilot;
use super::{LEAST_REPLICAS, Survey, Tuner, WIDE, least_replicas};
use crate::estimator::Goal;
use crate::readout::Readout;
use crate::sampler::{Setting, Task};
use crate::{Method, Plan, Sampler, Uld};

/// The transitions in which a pilot's pairs must meet.
const PATIENCE: f64 = 600.0;
/// The base levels that tuning tries.
const BASE_LEVELS: std::ops::RangeInclusive<u32> = 2..=5;

/// Tunes `uld`. Euler steps that are too long are unstable, and their pairs do not meet, so it shortens them
/// until pairs meet and the finer levels are small corrections.
pub(super) fn plan(tuner: &Tuner<'_>, survey: &Survey) -> Result<Plan> {
    if let Some(defect) = &survey.defect {
        return Err(Error::Unreliable(defect.clone()));
    }
    let (mut base_level, last) =
        tuner.settings.base_level.map_or(BASE_LEVELS.into_inner(), |level| (level, level));
    let (mut uld, readout, pilot) = loop {
        match piloted(tuner, survey, base_level) {
            Ok((_, _, pilot)) if base_level < last && pilot.is_too_coarse(tuner) => base_level += 1,
            Err(Error::Unreliable(_)) if base_level < last => base_level += 1,
            outcome => break outcome?,
        }
    };
    if pilot.fall <= 2.0 && pilot.is_too_coarse(tuner) {
        return Err(Error::Unreliable("the differences between step sizes do not shrink fast enough".into()));
    }

    let decay = tuner.decay(Uld::FALL, pilot.fall);
    // The deeper levels cost and vary several times as much as level 1, in about equal measure.
    let first_share =
        tuner.settings.first_share.unwrap_or(pilot.best_share(uld.cost(1) / uld.cost(0)).max(0.125));
    let pilot_samples = uld.schedule.samples as f64;
    let cost_of_precision = pilot.worst_variance(first_share, decay) * pilot_samples;
    let draws = cost_of_precision / tuner.precision().powi(2);
    let samples = match tuner.goal {
        Goal::Replicas(_) => 2.0 * pilot_samples,
        Goal::Precision(_) => (draws / (2.0 * LEAST_REPLICAS)).clamp(pilot_samples, 4.0 * pilot_samples),
    };
    uld.schedule.samples = tuner.settings.samples.unwrap_or(samples as u64);
    let (samples, replicas) = (uld.schedule.samples as f64, draws / uld.schedule.samples as f64);
    uld.schedule.patience = tuner.patience_for(replicas, uld.schedule.patience);
    uld.block_width = tuner.main_block_width(replicas);
    Ok(Plan {
        sampler: Sampler::Uld(uld),
        law: LevelLaw { first_share, decay, sampling: tuner.settings.sampling.unwrap_or_default() },
        least_replicas: least_replicas(replicas, tuner.draws_for_quantiles(1.0) / samples),
        variance_forecast: cost_of_precision / samples,
        method: Method::Uld,
        reference: survey.reference.clone(),
        readout,
        unseen_correction: unseen_correction(tuner, survey)?,
        messages: Vec::new(),
    })
}

/// Times the meetings at one base level, forecasts the levels' means, and then measures their sizes.
fn piloted(tuner: &Tuner<'_>, survey: &Survey, base_level: u32) -> Result<(Uld, Readout, Pilot)> {
    let uld = |schedule: Schedule| Uld {
        base_level,
        friction: tuner.settings.friction.unwrap_or(2.0),
        schedule,
        start_spread: WIDE,
        block_width: tuner.block_width().min(16),
    };
    let run = |schedule, readout, counts: &[u64]| {
        let setting = Setting { readout, ..survey.setting(tuner) };
        Sampler::Uld(uld(schedule)).run(setting, Task::Pilot { counts, key: tuner.key() }, tuner.scheduler)
    };
    let schedule =
        timed_schedule(tuner, PATIENCE, |schedule, pairs| run(schedule, &survey.readout, &[pairs]))?;
    let first = run(schedule, &survey.readout, &[1, 1, 8])?;
    let mut readout = survey.readout.clone();
    let deepest = &first.stages()[0].levels[2].moments;
    // A mean that the pilot cannot tell from zero would only add noise.
    let is_clear = |output: usize| deepest.mean(output).powi(2) > deepest.variance(output);
    readout.forecast = (0..readout.outputs())
        .map(|output| 2.0 * deepest.mean(output) * f64::from(is_clear(output)))
        .collect();
    let pilot = Pilot::new(survey, &run(schedule, &readout, &[16, 16, 8])?, schedule.samples, Uld::FALL);
    Ok((uld(schedule), readout, pilot))
}
