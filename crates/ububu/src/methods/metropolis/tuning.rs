use ndarray::{Array2, s};
use ububu_core::Result;
use ububu_coupling::{Meetings, Schedule};
use ububu_dynamics::metropolis::{MetropolisChains, Move, Proposal, States};
use ububu_mlmc::{LevelLaw, Sum};

use crate::approximation::ensemble::{BLOCK_WIDTH, BLOCKS, adapt};
use crate::diagnostics::{Diagnosis, Diagnostics};
use crate::estimands::Kind;
use crate::methods::Extra;
use crate::methods::allocation::Needs;
use crate::select::{self, Attempt, FunnelSearch, MeetingSigns};
use crate::warm_up::{Check, Tuner, WarmUp, largest, smallest};
use crate::{Method, Metropolis, Plan, Sampler};

/// Budget: the pairs that time meetings from wide starts, and then half as many that measure the variance.
const PILOT_PAIRS: u64 = 64;
/// A schedule that only times meetings, and gives no weight to the starts themselves.
const TIMING: Schedule = Schedule { burn_in: 3, samples: 1, lag: 3, patience: 0 };

/// Heavy tails together with a meeting that takes longer than this are the mark of a funnel. Were meeting times
/// geometric, one pair in 30,000 would take 15 medians. Jumps do not count towards the least time, since it is local
/// moves that must free a chain from a tail.
pub(crate) fn slow_meeting(meetings: &Meetings, jump_share: f64) -> u64 {
    meetings.quantile(0.5).saturating_mul(15).max((100.0 / (1.0 - jump_share)) as u64)
}

/// Tunes a method whose chains meet, after some failed `attempts`.
pub(crate) fn plan(
    tuner: &Tuner<'_>,
    warm_up: &WarmUp,
    method: Method,
    attempts: &[Attempt],
) -> Result<Plan> {
    let (options, diagnostics) = (tuner.options, &warm_up.diagnostics);
    let dim = tuner.model.dim() as f64;
    let is_close = method == Method::CoupledIndependent && select::is_close(diagnostics, options);
    // Budget: the local iterations in which a pair should meet, on any posterior that the method suits.
    let (proposals, patience): (&[_], _) = match method {
        Method::CoupledRwm => (&[Proposal::RandomWalk], 5000.0 + 1000.0 * dim),
        Method::CoupledMala => (&[Proposal::Langevin], 3000.0 + 1000.0 * dim.sqrt()),
        _ => (&[Proposal::Hamiltonian, Proposal::Langevin], 500.0 + 20.0 * dim.sqrt()),
    };
    let moves = match warm_up.chains.filter(|_| is_close && tuner.settings.step_size.is_none()) {
        // Jumps make these pairs meet. Local moves are rare, and need no better step size than the warm-up's.
        Some(kind) => vec![kind],
        None => {
            proposals.iter().map(|&proposal| tuned_move(tuner, warm_up, proposal)).collect::<Result<_>>()?
        }
    };
    let jump_share = match method {
        Method::CoupledIndependent => warm_up.acceptances.best_share(local_cost(&moves)),
        _ => 0.0,
    };
    let patience = patience / (1.0 - jump_share);
    // Proposals are as good as starts can be.
    let near_spread = if is_close { 1.0 } else { options.near_spread };
    // A start on a wall far steeper than a Gaussian's tells nothing of the posterior, and can stick for ever.
    let lowest = smallest(warm_up.sample.energy.iter().copied());
    let ceiling = lowest + 50.0 + 2.0 * options.wide_spread.powi(2) * dim;
    // Starts are drawn in towards the reference's mean. If that is itself too high, the warm-up's chains lay on two
    // sides of a barrier, and every start would fall to one of them.
    if tuner.evaluate(&warm_up.reference, &Array2::zeros((1, tuner.model.dim())))?.energy[0] > ceiling {
        return Err(Diagnosis::SeparateModes.into());
    }
    // Unless the approximation is close, controls pay only where they take out most of the variance, and long tails
    // make them erratic. As in UBUBU, some ordinary noise is left.
    let residual = largest(warm_up.estimands.residuals.iter().map(|residuals| residuals[0]));
    let kurtosis = largest(warm_up.estimands.kurtoses.iter().copied());
    let uses_gradient_controls = select::objection_to_unadjusted(diagnostics).is_none()
        && !select::have_met_boundary(attempts)
        && !select::has_heavy_tails(diagnostics, options)
        && (is_close || (residual < 0.5 && kurtosis < 6.0));
    let estimands = warm_up.estimands.weakened(options.kept_noise * options.far_from_gaussian);
    let metropolis = |schedule, (start_spread, start_ceiling), block_width| {
        let moves = moves.clone();
        Sampler::Metropolis(Metropolis {
            moves,
            jump_share,
            schedule,
            start_spread,
            start_ceiling,
            uses_gradient_controls,
            uses_rough_gradient: warm_up.has_rough_gradient(),
            block_width,
        })
    };
    let pilot = |schedule: Schedule, start_spread: f64, pairs: u64| {
        let sampler = metropolis(schedule, (start_spread, ceiling), tuner.block_width().min(16));
        tuner.pilot(&sampler, warm_up.setting(tuner, &estimands), &[pairs])
    };

    let mut schedule =
        timed_schedule(tuner, patience, |schedule, pairs| pilot(schedule, options.wide_spread, pairs))?;
    let sum = pilot(schedule, near_spread, PILOT_PAIRS / 2)?;
    let (meetings, pilot_samples) = (Meetings::of(&sum), schedule.samples as f64);
    // The mean of a heavy tail needs many states before its interval holds.
    let own_kinds = &estimands.kinds[..tuner.model.own_quantities()];
    let is_heavy = own_kinds.contains(&Kind::HeavyTailed);
    let needs = Needs {
        variance: (largest(estimands.squared_errors(&sum, schedule.samples))
            * sum.effective_size()
            * pilot_samples)
            .max(estimands.quantile_variance(uses_gradient_controls)),
        least_states: if is_heavy { 2.0 } else { 1.0 } * tuner.states_for_quantiles(1.0),
        shortest: pilot_samples,
        longest: 10.0 * pilot_samples,
    };
    let allocation = tuner.allocate(needs, &estimands);
    schedule.samples = allocation.samples;

    schedule.patience = tuner.patience_for(allocation.replicas, schedule.patience);

    // A plan may be run for any goal, and a short run has too few pairs to come upon a funnel's slow ones.
    let stuck_mass = tuner.stuck_mass(warm_up, &moves)?;
    let (median_time, burn_in) = (meetings.quantile(0.5), schedule.burn_in);
    let has_heavy_quantity = own_kinds.iter().any(|kind| kind.has_heavy_tails());
    let signs = MeetingSigns { median_time, burn_in, kurtosis, has_heavy_quantity, stuck_mass };
    let search_patience = match select::funnel_search(signs, options) {
        FunnelSearch::Needless => None,
        FunnelSearch::Patient => Some(schedule.patience),
        FunnelSearch::Strict => Some(slow_meeting(&meetings, jump_share).min(schedule.patience)),
    };
    if let Some(patience) = search_patience.filter(|_| options.runs(Check::Funnels)) {
        pilot(Schedule { patience, ..TIMING }, options.near_spread, options.funnel_pairs)?;
    }
    // Among the many starts of a fine run, one would lie far enough up a tail to swamp the rest. A coarser run
    // needs such starts, since it has few other chances to come upon a funnel.
    let highest = warm_up.sample.energy.iter().copied().fold(lowest, f64::max);
    let ceiling =
        if tuner.precision() < options.usual_precision { ceiling.min(highest + 1.0) } else { ceiling };
    let sampler = metropolis(schedule, (near_spread, ceiling), tuner.main_block_width(allocation.replicas));
    let mut plan =
        tuner.assemble(warm_up, method, (sampler, LevelLaw::single_level()), estimands, allocation);
    plan.diagnostics = Some(Diagnostics { stuck_mass: Some(stuck_mass), ..diagnostics.clone() });
    if let Some(defect) = diagnostics.defect.filter(|_| tuner.requested != Method::Auto) {
        plan.messages.push(Diagnosis::Defect(defect).cause(tuner.model.target.written()));
    }
    Ok(plan)
}

/// About the gradients of one iteration.
fn local_cost(moves: &[Move]) -> f64 {
    moves.iter().map(Move::mean_steps).sum()
}

/// A short schedule from a pilot's meeting times. Its pairs must meet within `patience` iterations.
pub(crate) fn timed_schedule(
    tuner: &Tuner<'_>,
    patience: f64,
    pilot: impl Fn(Schedule, u64) -> Result<Sum<Extra>>,
) -> Result<Schedule> {
    let settings = tuner.settings;
    let timing = Schedule { patience: patience as u64, ..TIMING };
    let meetings = Meetings::of(&pilot(timing, PILOT_PAIRS)?);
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
    pub(crate) fn patience_for(&self, forecast: f64, patience: u64) -> u64 {
        (patience as f64 * (self.first_stage(forecast) / (2.0 * self.options.least_replicas)).sqrt().max(1.0))
            as u64
    }
}

/// Adapts a step size on chains taken from the warm-up's sample.
fn tuned_move(tuner: &Tuner<'_>, warm_up: &WarmUp, proposal: Proposal) -> Result<Move> {
    if let Some(step_size) = tuner.settings.step_size {
        return Ok(Move { proposal, step_size });
    }
    let (model, dim) = (tuner.model, tuner.model.dim() as f64);
    let step_size = if proposal == Proposal::RandomWalk { 2.5 / dim.sqrt() } else { 1.4 * dim.powf(-0.2) };
    let half = warm_up.sample.energy.len() / BLOCKS;
    let starts =
        (1..=BLOCKS).map(|block| (block * half - BLOCK_WIDTH..block * half, tuner.stream("step size")));
    let step_sizes = tuner.scheduler.map(starts, |(rows, mut stream), job| {
        let mut potential = model.potential(&warm_up.reference, job).rough(warm_up.has_rough_gradient());
        let states = States::new(warm_up.sample.position.slice(s![rows, ..]).to_owned(), &mut potential)?;
        let (mut chains, mut kind) = (MetropolisChains::new(states), Move { proposal, step_size });
        for iteration in 0..16 {
            adapt(
                &mut chains,
                &mut kind,
                (8.0 / f64::from(iteration + 3), u32::MAX),
                &mut stream,
                &mut potential,
            )?;
        }
        Ok(kind.step_size.ln())
    })?;
    Ok(Move { proposal, step_size: (step_sizes.iter().sum::<f64>() / BLOCKS as f64).exp() })
}
