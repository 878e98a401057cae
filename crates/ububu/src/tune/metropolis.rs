use ndarray::s;
use ububu_core::Result;
use ububu_coupling::{Meetings, Schedule};
use ububu_dynamics::metropolis::{MetropolisChains, Move, Proposal, States};
use ububu_mlmc::{LevelLaw, Sum};

use super::ensemble::{BLOCK_WIDTH, BLOCKS, adapt};
use super::{LEAST_REPLICAS, Survey, Tuner, WIDE, largest, least_replicas};
use crate::goal::Goal;
use crate::readout::Kind;
use crate::sampler::{Extra, Setting, slow_meeting};
use crate::{Method, Metropolis, Plan, Sampler};

/// Once wide starts have been seen to meet, replicas start only a little wider than the posterior. A chain
/// that lingers far out would give a huge correction.
const NEAR: f64 = 1.5;

/// Tunes a method whose chains meet.
pub(super) fn plan(tuner: &Tuner<'_>, survey: &Survey, method: Method) -> Result<Plan> {
    let settings = tuner.settings;
    let dim = tuner.model.dim() as f64;
    // The iterations in which a pair should meet, on any posterior that the method suits.
    let (proposals, patience): (&[_], _) = match method {
        Method::CoupledRwm => (&[Proposal::RandomWalk], 5000.0 + 1000.0 * dim),
        Method::CoupledMala => (&[Proposal::Langevin], 3000.0 + 1000.0 * dim.sqrt()),
        _ => (&[Proposal::Hamiltonian, Proposal::Langevin], 500.0 + 20.0 * dim.sqrt()),
    };
    let moves =
        proposals.iter().map(|&proposal| tuned_move(tuner, survey, proposal)).collect::<Result<Vec<_>>>()?;
    // A start on a wall far steeper than a Gaussian's tells nothing of the posterior, and can stick for ever.
    let lowest = survey.sample.energy.iter().copied().fold(f64::INFINITY, f64::min);
    let ceiling = lowest + 50.0 + 2.0 * WIDE * WIDE * dim;
    // Controls pay only where they take out most of the variance, and long tails make them erratic. As in
    // UBUBU, some ordinary noise is left.
    let residual = largest(survey.readout.residuals.iter().map(|residuals| residuals[0]));
    let uses_gradient_controls = survey.defect.is_none()
        && !tuner.has_met_boundary.get()
        && !survey.has_heavy_tails
        && residual < 0.5
        && largest(survey.readout.kurtoses.iter().copied()) < 6.0;
    let readout = survey.readout.weakened(0.3);
    let metropolis = |schedule, (start_spread, start_ceiling), block_width| {
        let moves = moves.clone();
        Sampler::Metropolis(Metropolis {
            moves,
            schedule,
            start_spread,
            start_ceiling,
            uses_gradient_controls,
            uses_rough_gradient: survey.has_rough_gradient,
            block_width,
        })
    };
    let pilot = |schedule: Schedule, start_spread: f64, pairs: u64| {
        let sampler = metropolis(schedule, (start_spread, ceiling), tuner.block_width().min(16));
        tuner.pilot(&sampler, Setting { readout: &readout, ..survey.setting(tuner) }, &[pairs])
    };

    let mut schedule = timed_schedule(tuner, patience, |schedule, pairs| pilot(schedule, WIDE, pairs))?;
    let sum = pilot(schedule, NEAR, 32)?;
    let pilot_samples = schedule.samples as f64;
    let cost_of_precision =
        largest(survey.readout.squared_errors(&sum, schedule.samples)) * 32.0 * pilot_samples;
    // The outer quantiles of a heavy tail lie where the density is low, and are the noisier for it.
    let is_heavy = survey.readout.kinds.contains(&Kind::HeavyTailed);
    let least_draws = if is_heavy { 5.0 } else { 1.0 } * tuner.draws_for_quantiles(1.0);
    let draws = cost_of_precision / tuner.precision().powi(2);
    let samples = match tuner.goal.get() {
        Goal::Replicas(_) => 5.0 * pilot_samples,
        Goal::Precision(_) | Goal::Seconds(_) => {
            (draws.max(least_draws) / (2.0 * LEAST_REPLICAS)).clamp(pilot_samples, 10.0 * pilot_samples)
        }
    };
    schedule.samples = settings.samples.unwrap_or(samples as u64);
    let (samples, replicas) = (schedule.samples as f64, draws / schedule.samples as f64);
    schedule.patience = tuner.patience_for(replicas, schedule.patience);
    // A coarse run has too few pairs to come upon a funnel's slow ones. Where meeting times are spread out, and
    // either they or the tails are long, time more of them.
    let is_spread = schedule.burn_in >= (3 * Meetings::of(&sum).quantile(0.5)).max(12);
    let is_long = schedule.burn_in >= 40 || largest(survey.readout.kurtoses.iter().copied()) > 5.0;
    if tuner.precision() > 0.01 && is_spread && is_long {
        // With heavy tails they must be as quick as a main run's pairs would have to be.
        let patience = if is_heavy {
            slow_meeting(&Meetings::of(&sum)).min(schedule.patience)
        } else {
            schedule.patience
        };
        pilot(Schedule { burn_in: 3, samples: 1, lag: 3, patience }, NEAR, 2048)?;
    }
    // Among the many starts of a fine run, one would lie far enough up a tail to swamp the rest. A coarser run
    // needs such starts, since it has few other chances to come upon a funnel.
    let highest = survey.sample.energy.iter().copied().fold(lowest, f64::max);
    let ceiling = if tuner.precision() < 0.01 { ceiling.min(highest + 1.0) } else { ceiling };
    Ok(Plan {
        sampler: metropolis(schedule, (NEAR, ceiling), tuner.main_block_width(replicas)),
        law: LevelLaw::single_level(),
        least_replicas: least_replicas(replicas, least_draws / samples),
        variance_forecast: cost_of_precision / samples,
        method,
        reference: survey.reference.clone(),
        readout,
        unseen_correction: 0.0,
        messages: survey.defect.iter().filter(|_| tuner.requested != Method::Auto).cloned().collect(),
        posterior: Default::default(),
    })
}

/// A short schedule from a pilot's meeting times. Its pairs must meet within `patience` iterations.
pub(super) fn timed_schedule(
    tuner: &Tuner<'_>,
    patience: f64,
    pilot: impl Fn(Schedule, u64) -> Result<Sum<Extra>>,
) -> Result<Schedule> {
    let settings = tuner.settings;
    // The first pilot only times meetings, so it gives no weight to the wide starts themselves.
    let timing = Schedule { burn_in: 3, samples: 1, lag: 3, patience: patience as u64 };
    let meetings = Meetings::of(&pilot(timing, 64)?);
    // Few pairs should need a correction, so go some way past the pilot's 90% point.
    let (middle, high) = (meetings.quantile(0.5), meetings.quantile(0.9));
    let burn_in = settings.burn_in.unwrap_or((2 * high - middle).max(4));
    // A funnel can slip through a pilot, and then shows as a few pairs that take far longer than the rest.
    // These pairs start nearer, so they get less time than the pilot's.
    let patience = (30 * middle).max(16 * meetings.quantile(0.75)).max(timing.patience * 2 / 5);
    let lag = settings.lag.unwrap_or(burn_in.max(1));
    Ok(Schedule { burn_in, samples: (2 * burn_in).max(8), lag, patience })
}

impl Tuner<'_> {
    /// The patience for a run of about `forecast` pairs, since the slowest of many pairs is slower.
    pub(super) fn patience_for(&self, forecast: f64, patience: u64) -> u64 {
        (patience as f64 * (self.first_stage(forecast) / 256.0).sqrt().max(1.0)) as u64
    }
}

/// Adapts a step size on chains taken from the survey's sample.
fn tuned_move(tuner: &Tuner<'_>, survey: &Survey, proposal: Proposal) -> Result<Move> {
    if let Some(step_size) = tuner.settings.step_size {
        return Ok(Move { proposal, step_size });
    }
    let (model, dim) = (tuner.model, tuner.model.dim() as f64);
    let step_size = if proposal == Proposal::RandomWalk { 2.5 / dim.sqrt() } else { 1.4 * dim.powf(-0.2) };
    let half = survey.sample.energy.len() / BLOCKS;
    let starts = (1..=BLOCKS).map(|block| (block * half - BLOCK_WIDTH..block * half, tuner.stream()));
    let step_sizes = tuner.scheduler.map(starts, |(rows, mut stream), job| {
        let mut potential = model.potential(&survey.reference, job).rough(survey.has_rough_gradient);
        let states = States::new(survey.sample.position.slice(s![rows, ..]).to_owned(), &mut potential)?;
        let (mut chains, mut kind) = (MetropolisChains::new(states), Move { proposal, step_size });
        for iteration in 0..16 {
            adapt(&mut chains, &mut kind, 8.0 / f64::from(iteration + 3), &mut stream, &mut potential)?;
        }
        Ok(kind.step_size.ln())
    })?;
    Ok(Move { proposal, step_size: (step_sizes.iter().sum::<f64>() / BLOCKS as f64).exp() })
}
