use ububu_core::{Error, Result};
use ububu_coupling::Schedule;
use ububu_mlmc::{LevelLaw, Sum};

use super::langevin::unseen_correction;
use super::metropolis::timed_schedule;
use super::pilot::Pilot;
use super::{LEAST_REPLICAS, Survey, Tuner, WIDE, least_replicas};
use crate::goal::Goal;
use crate::readout::{Forecast, Readout};
use crate::sampler::{Extra, Setting};
use crate::{Method, Plan, Sampler, Uld};

/// The transitions in which a pilot's pairs must meet.
const PATIENCE: f64 = 600.0;
/// A pilot's replicas at each level.
const COUNTS: [u64; 3] = [16, 16, 8];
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
    let (mut uld, sum) = loop {
        match piloted(tuner, survey, base_level) {
            Ok((uld, sum)) if base_level < last && is_too_coarse(tuner, survey, &uld, &sum) => {
                base_level += 1
            }
            Err(Error::Unreliable(_)) if base_level < last => base_level += 1,
            outcome => break outcome?,
        }
    };
    let sizes = |sum: &Sum<Extra>| Pilot::new(survey, sum, uld.schedule.samples, Uld::FALL);
    let mut pilot = sizes(&sum);
    pilot.require_decay(tuner)?;
    let decay = tuner.decay(Uld::FALL, pilot.fall);

    let mut readout = survey.readout.clone();
    let first_level = &sum.stages()[0].levels[1].moments;
    let wanted: Vec<_> =
        (0..readout.outputs()).map(|output| Forecast::is_needed(first_level, output)).collect();
    if wanted.contains(&true) {
        readout.forecast =
            Some(Forecast::new(&run(tuner, survey, &readout, uld, &Forecast::COUNTS)?, &wanted));
        pilot = sizes(&run(tuner, survey, &readout, uld, &COUNTS)?);
    }
    // The deeper levels cost and vary several times as much as level 1, in about equal measure.
    let first_share = tuner.first_share(pilot.best_share(uld.cost(1) / uld.cost(0)).max(0.125));
    let pilot_samples = uld.schedule.samples as f64;
    let cost_of_precision = pilot.worst_variance(first_share, decay) * pilot_samples;
    let draws = cost_of_precision / tuner.precision().powi(2);
    let samples = match tuner.goal.get() {
        Goal::Replicas(_) => 2.0 * pilot_samples,
        Goal::Precision(_) | Goal::Seconds(_) => {
            (draws / (2.0 * LEAST_REPLICAS)).clamp(pilot_samples, 4.0 * pilot_samples)
        }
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
        posterior: Default::default(),
    })
}

/// Times the meetings at one base level, and then runs the first levels.
fn piloted(tuner: &Tuner<'_>, survey: &Survey, base_level: u32) -> Result<(Uld, Sum<Extra>)> {
    let uld = |schedule: Schedule| Uld {
        base_level,
        friction: tuner.settings.friction.unwrap_or(2.0),
        schedule,
        start_spread: WIDE,
        block_width: tuner.block_width().min(16),
    };
    let pilot = |schedule, counts: &[u64]| run(tuner, survey, &survey.readout, uld(schedule), counts);
    let schedule = timed_schedule(tuner, PATIENCE, |schedule, pairs| pilot(schedule, &[pairs]))?;
    Ok((uld(schedule), pilot(schedule, &COUNTS)?))
}

fn run(
    tuner: &Tuner<'_>,
    survey: &Survey,
    readout: &Readout,
    uld: Uld,
    counts: &[u64],
) -> Result<Sum<Extra>> {
    let setting = Setting { readout, ..survey.setting(tuner) };
    tuner.pilot(&Sampler::Uld(uld), setting, counts)
}

/// A base level that is several sds off also spoils the sd and the quantiles of a quantity.
fn is_too_coarse(tuner: &Tuner<'_>, survey: &Survey, uld: &Uld, sum: &Sum<Extra>) -> bool {
    let first_level = &sum.stages()[0].levels[1].moments;
    (0..survey.readout.len()).any(|quantity| first_level.mean(quantity).abs() > 1.5)
        || Pilot::new(survey, sum, uld.schedule.samples, Uld::FALL).is_too_coarse(tuner)
}
