use ububu_core::Result;
use ububu_coupling::{Meetings, Schedule};
use ububu_mlmc::{LevelLaw, Sum};

use crate::diagnostics::Diagnosis;
use crate::estimands::{Estimands, Forecast};
use crate::methods::Extra;
use crate::methods::allocation::Needs;
use crate::methods::metropolis::{PILOT_PAIRS, TIMING, timed_schedule};
use crate::methods::pilot::Pilot;
use crate::warm_up::{Tuner, WarmUp};
use crate::{Method, Plan, Sampler, Uld, select};

/// Budget: the transitions in which a pilot's pairs must meet.
const PATIENCE: f64 = 600.0;
/// Budget: a pilot's replicas at each level.
const COUNTS: [u64; 3] = [16, 16, 8];
/// Budget: the base levels that tuning tries.
const BASE_LEVELS: std::ops::RangeInclusive<u32> = 2..=5;

/// Tunes `uld`. Euler steps that are too long are unstable, and their pairs do not meet, so it shortens them
/// until pairs meet and the finer levels are small corrections.
pub(crate) fn plan(tuner: &Tuner<'_>, warm_up: &WarmUp) -> Result<Plan> {
    select::objection_to_unadjusted(&warm_up.diagnostics).map_or(Ok(()), Err)?;
    let (mut base_level, last) =
        tuner.settings.base_level.map_or(BASE_LEVELS.into_inner(), |level| (level, level));
    let (mut uld, sum) = loop {
        match piloted(tuner, warm_up, base_level) {
            Ok((uld, sum)) if base_level < last && is_too_coarse(tuner, warm_up, &uld, &sum) => {
                base_level += 1
            }
            Err(error) if base_level < last => base_level += Diagnosis::of(error).map(|_| 1)?,
            outcome => break outcome?,
        }
    };
    let sizes =
        |sum: &Sum<Extra>| Pilot::new(&warm_up.estimands, sum, uld.schedule.samples, Uld::VARIANCE_DECAY);
    let mut pilot = sizes(&sum);
    pilot.require_decay(tuner)?;
    let decay = tuner.decay(Uld::VARIANCE_DECAY, pilot.seen_decay);

    let mut estimands = warm_up.estimands.clone();
    let first_level = &sum.stages()[0].levels[1].moments;
    let wanted: Vec<_> =
        (0..estimands.outputs()).map(|output| Forecast::is_needed(first_level, output)).collect();
    if wanted.contains(&true) {
        estimands.forecast =
            Some(Forecast::new(&run(tuner, warm_up, &estimands, uld, &Forecast::COUNTS)?, &wanted));
        pilot = sizes(&run(tuner, warm_up, &estimands, uld, &COUNTS)?);
    }
    // The deeper levels cost and vary several times as much as level 1, in about equal measure.
    let first_share = tuner.first_share(pilot.best_share(uld.cost(1) / uld.cost(0)).max(0.125));
    let pilot_samples = uld.schedule.samples as f64;
    let needs = Needs {
        variance: (pilot.worst_variance(first_share, decay) * pilot_samples)
            .max(estimands.quantile_variance(false)),
        least_states: tuner.states_for_quantiles(1.0),
        shortest: pilot_samples,
        longest: 4.0 * pilot_samples,
    };
    let allocation = tuner.allocate(needs, &estimands);
    uld.schedule.samples = allocation.samples;
    uld.schedule.patience = tuner.patience_for(allocation.replicas, uld.schedule.patience);
    uld.block_width = tuner.main_block_width(allocation.replicas);
    let law = LevelLaw { first_share, decay, sampling: tuner.settings.sampling.unwrap_or_default() };
    Ok(tuner.assemble(warm_up, Method::Uld, (Sampler::Uld(uld), law), estimands, allocation))
}

/// Times the meetings at one base level, and then runs the first levels.
fn piloted(tuner: &Tuner<'_>, warm_up: &WarmUp, base_level: u32) -> Result<(Uld, Sum<Extra>)> {
    let uld = |schedule: Schedule| Uld {
        base_level,
        friction: tuner.settings.friction.unwrap_or(2.0),
        schedule,
        start_spread: tuner.options.wide_spread,
        block_width: tuner.block_width().min(16),
    };
    let pilot = |schedule, counts: &[u64]| run(tuner, warm_up, &warm_up.estimands, uld(schedule), counts);
    let timing = pilot(Schedule { patience: PATIENCE as u64, ..TIMING }, &[PILOT_PAIRS])?;
    let schedule = timed_schedule(tuner, PATIENCE, &Meetings::of(&timing));
    Ok((uld(schedule), pilot(schedule, &COUNTS)?))
}

fn run(
    tuner: &Tuner<'_>,
    warm_up: &WarmUp,
    estimands: &Estimands,
    uld: Uld,
    counts: &[u64],
) -> Result<Sum<Extra>> {
    tuner.pilot(&Sampler::Uld(uld), warm_up.setting(tuner, estimands), counts)
}

/// A base level that is several sds off also spoils the sd and the quantiles of a quantity.
fn is_too_coarse(tuner: &Tuner<'_>, warm_up: &WarmUp, uld: &Uld, sum: &Sum<Extra>) -> bool {
    let first_level = &sum.stages()[0].levels[1].moments;
    (0..warm_up.estimands.len()).any(|quantity| first_level.mean(quantity).abs() > 1.5)
        || Pilot::new(&warm_up.estimands, sum, uld.schedule.samples, Uld::VARIANCE_DECAY).is_too_coarse(tuner)
}
