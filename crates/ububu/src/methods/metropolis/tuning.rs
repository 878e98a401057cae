use ndarray::Array2;
use ububu_core::Result;
use ububu_coupling::{Meetings, Schedule, widening};
use ububu_dynamics::metropolis::Proposal;
use ububu_mlmc::LevelLaw;

use super::cost::{MOST_PROPOSALS, iteration_cost};
use super::moves::{BRISK, Durations};
use crate::diagnostics::{Diagnosis, Diagnostics};
use crate::estimands::Kind;
use crate::methods::allocation::Needs;
use crate::select::{self, Attempt, FunnelSearch, MeetingSigns};
use crate::warm_up::{Check, Tuner, WarmUp, largest, smallest};
use crate::{Method, Metropolis, Plan, Sampler};

/// Budget: the pairs that time meetings from wide starts, and then half as many that measure the variance.
pub(crate) const PILOT_PAIRS: u64 = 64;
/// Budget: a run that is forecast to take this many pilots can afford a second one.
const DEAR_RUN: f64 = 50.0;
/// Two pilots with no outlier differ in variance by less than this factor.
const PILOT_SPREAD: f64 = 2.0;
/// A replica is at most this many times a pilot's length, without a burn-in and with one. Its start then costs a twentieth.
const LONGEST: (f64, f64) = (4.0, 10.0);
/// The fewest iterations that a replica averages, and the fewest proposals of a close fit, with which nearly every pair
/// meets in its first jump.
const FEWEST_SAMPLES: u64 = 3;
const FEWEST_PROPOSALS: usize = 3;
/// Budget: a patient search for a funnel's mouth may take this share of the run's gradients, and this many in any case.
const SEARCH: (f64, f64) = (0.25, 2e4);
/// Budget: a chain that is slow to forget its state may take this many times as long as that to meet another.
const MOST_MEMORIES: f64 = 60.0;
/// Budget: a main run waits this many times as long for a pair as tuning did. A slow pair's correction is part of the
/// estimate and of its error, and to refuse the runs that see one would do nothing for those that do not.
const WAITING: u64 = 4;
/// Budget: the steps of a trajectory where there are separate modes. Jumps do the work, and one whitening suits few of them.
const STEPS_AMONG_MODES: f64 = 3.0;
/// A schedule that only times meetings, and gives no weight to the starts themselves.
pub(crate) const TIMING: Schedule = Schedule { burn_in: 3, samples: 1, lag: 3, patience: 0 };

/// Heavy tails together with a meeting that takes longer than this are the mark of a funnel. Were meeting times
/// geometric, one pair in 30,000 would take 15 medians. Jumps make the median say little of the rest, and a pair that
/// then meets within the length of a replica of the `chains` is no outlier.
pub(crate) fn slow_meeting(meetings: &Meetings, chains: Option<&Metropolis>) -> u64 {
    let length = chains.filter(|chains| chains.proposals > 0).map_or(0, |chains| chains.schedule.last());
    meetings.quantile(0.5).saturating_mul(15).max(100).max(length)
}

/// Budget: the iterations in which a pair should meet, on any posterior that the method suits.
fn usual_patience(method: Method, dim: f64) -> f64 {
    match method {
        Method::CoupledRwm => 5000.0 + 1000.0 * dim,
        Method::CoupledMala => 3000.0 + 1000.0 * dim.sqrt(),
        _ => 500.0 + 20.0 * dim.sqrt(),
    }
}

/// Tunes a method whose chains meet, after some failed `attempts`.
pub(crate) fn plan(
    tuner: &Tuner<'_>,
    warm_up: &WarmUp,
    method: Method,
    attempts: &[Attempt],
) -> Result<Plan> {
    let (options, diagnostics) = (tuner.options, &warm_up.diagnostics);
    let is_close = method == Method::CoupledIndependent && select::is_close(diagnostics, options);
    let mut kernel = tuner.kernel(warm_up, method, is_close, attempts)?;
    let mut estimands = warm_up.estimands.clone();
    if is_close && kernel.uses_gradient_controls {
        let (proposals, weights) = tuner.weighed_proposals(warm_up)?;
        estimands.refit_controls(tuner.model, &warm_up.reference, &proposals, &weights)?;
    }
    // As in UBUBU, some ordinary noise is left.
    let estimands = estimands.weakened(options.kept_noise * options.far_from_gaussian);

    let least_states = tuner.least_states(warm_up, is_close && kernel.uses_gradient_controls);
    let least_variance = estimands.quantile_variance(kernel.uses_gradient_controls);
    if is_close {
        // The shortest run would otherwise have far more states than a coarse precision needs.
        let wanted = least_states.max(PILOT_SPREAD * least_variance / tuner.precision().powi(2));
        let enough = (wanted / (FEWEST_SAMPLES as f64 * options.least_replicas)) as usize;
        kernel.proposals = kernel.proposals.min(enough.max(FEWEST_PROPOSALS));
    }

    // More proposals would only make these pairs meet sooner.
    let timing = |start_spread: f64, patience: u64| Metropolis {
        proposals: kernel.proposals.min(1),
        sampling_duration: None,
        schedule: Schedule { patience, ..TIMING },
        start_spread,
        ..kernel.clone()
    };
    let wide =
        tuner.timed_pairs(warm_up, &timing(options.wide_spread, kernel.schedule.patience), PILOT_PAIRS)?;
    let timed = timed_schedule(tuner, usual_patience(method, tuner.model.dim() as f64), &wide);
    let points = 1 + kernel.proposals as u64;
    let with_states = |states: u64| {
        let schedule = Schedule { samples: states.div_ceil(points), ..timed };
        Metropolis { schedule: tuner.completed(schedule, &kernel, is_close), ..kernel.clone() }
    };
    // The burn-in that a long trajectory needs is far longer than its memory.
    let shortest = match kernel.sampling_duration {
        Some(duration) => ((timed.samples as f64 * kernel.moves[0].duration / duration) as u64).max(8),
        None => timed.samples.max(FEWEST_SAMPLES * points),
    };
    let short = with_states(shortest);
    let states = short.states() as f64;
    let pilot = || -> Result<_> {
        let sum = tuner.pilot(
            &Sampler::Metropolis(short.clone()),
            warm_up.setting(tuner, &estimands),
            &[PILOT_PAIRS / 2],
        )?;
        let variance =
            largest(estimands.squared_errors(&sum, short.states())) * sum.effective_size() * states;
        Ok((variance, Meetings::of(&sum)))
    };
    let (mut variance, meetings) = pilot()?;
    // One outlier in so few pairs can order a run many times too long, so a second pilot must agree.
    if variance / tuner.precision().powi(2) > DEAR_RUN * states * (PILOT_PAIRS / 2) as f64 {
        variance = variance.min(PILOT_SPREAD * pilot()?.0);
    }
    let needs = Needs {
        variance: variance.max(least_variance),
        least_states,
        shortest: states,
        longest: if is_close { LONGEST.0 } else { LONGEST.1 } * states,
    };
    let allocation = tuner.allocate(needs, &estimands);
    let mut main = Metropolis {
        block_width: tuner.main_block_width(allocation.replicas),
        ..with_states(allocation.samples)
    };
    main.schedule.patience = WAITING * tuner.patience_for(allocation.replicas, main.schedule.patience);

    // A plan may be run for any goal, and a short run has too few pairs to come upon a funnel's slow ones.
    let stuck_mass = tuner.stuck_mass(warm_up, &kernel.moves)?;
    let signs = MeetingSigns {
        median_time: meetings.quantile(0.5),
        burn_in: timed.burn_in,
        kurtosis: largest(estimands.kurtoses.iter().copied()),
        has_heavy_quantity: estimands.kinds[..tuner.model.own_quantities()]
            .iter()
            .any(|kind| kind.has_heavy_tails()),
        stuck_mass,
    };
    let patience = tuner.patience_for(allocation.replicas, timed.patience);
    let run_cost = allocation.replicas * main.schedule.last() as f64 * iteration_cost(&main.moves);
    let search = match select::funnel_search(signs, options) {
        FunnelSearch::Needless => None,
        FunnelSearch::Patient => {
            Some((patience, (SEARCH.0 * run_cost).clamp(SEARCH.1, options.funnel_gradients)))
        }
        FunnelSearch::Strict => {
            Some((slow_meeting(&meetings, Some(&main)).min(main.schedule.patience), options.funnel_gradients))
        }
    };
    if let Some((patience, budget)) = search.filter(|_| options.runs(Check::Funnels)) {
        let near = timing(options.near_spread, patience);
        tuner.require_stickiest_to_meet(warm_up, &near)?;
        // Other pairs wander up a funnel's mouth, and take as long to come back.
        let pair_cost = 2.0 * meetings.mean() * iteration_cost(&near.moves);
        let pairs = ((budget / pair_cost) as u64).clamp(PILOT_PAIRS, options.funnel_pairs);
        tuner.timed_pairs(warm_up, &near, pairs)?;
    }
    // Among the many starts of a fine run, one would lie far enough up a tail to swamp the rest. A coarser run
    // needs such starts, since it has few other chances to come upon a funnel.
    if tuner.precision() < options.usual_precision {
        let highest = warm_up.sample.energy.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        main.start_ceiling = main.start_ceiling.min(highest + 1.0);
    }
    let chains = (Sampler::Metropolis(main), LevelLaw::single_level());
    let mut plan = tuner.assemble(warm_up, method, chains, estimands, allocation);
    plan.diagnostics = Some(Diagnostics { stuck_mass: Some(stuck_mass), ..diagnostics.clone() });
    if let Some(defect) = diagnostics.defect.filter(|_| tuner.requested != Method::Auto) {
        plan.messages.push(Diagnosis::Defect(defect).cause(tuner.model.target.written()));
    }
    Ok(plan)
}

/// A short schedule from the `meetings` of a pilot that had this `patience`.
pub(crate) fn timed_schedule(tuner: &Tuner<'_>, patience: f64, meetings: &Meetings) -> Schedule {
    let settings = tuner.settings;
    // Few pairs should need a correction, so go some way past the pilot's 90% point.
    let (middle, high) = (meetings.quantile(0.5), meetings.quantile(0.9));
    let burn_in = settings.burn_in.unwrap_or((2 * high - middle).max(4));
    // A funnel can slip through a pilot, and then shows as a few pairs that take far longer than the rest.
    // These pairs start nearer, so they get less time than the pilot's.
    let patience = (30 * middle).max(16 * meetings.quantile(0.75)).max(patience as u64 * 2 / 5);
    let lag = settings.lag.unwrap_or(burn_in.max(1));
    Schedule { burn_in, samples: (2 * burn_in).max(8), lag, patience }
}

impl Tuner<'_> {
    /// A method's chains. Their schedule is one that times meetings.
    fn kernel(
        &self,
        warm_up: &WarmUp,
        method: Method,
        is_close: bool,
        attempts: &[Attempt],
    ) -> Result<Metropolis> {
        let (options, diagnostics, dim) = (self.options, &warm_up.diagnostics, self.model.dim() as f64);
        let is_jumping = method == Method::CoupledIndependent && select::can_jump(diagnostics, options);
        let kinds: &[_] = match method {
            // Only jumps make pairs meet across modes. Within one, single steps also free a chain from a narrow place.
            _ if is_jumping && diagnostics.separate_modes > 0 => &[Proposal::Hamiltonian],
            Method::CoupledRwm => &[Proposal::RandomWalk],
            Method::CoupledMala => &[Proposal::Langevin],
            _ => &[Proposal::Hamiltonian, Proposal::CrankNicolson],
        };
        let mut patience = usual_patience(method, dim);
        let mut moves: Vec<_> = match warm_up.chains.filter(|_| is_close && self.settings.step_size.is_none())
        {
            // Jumps make these pairs meet, and local moves need no better step size than the warm-up's.
            Some(kind) => vec![kind],
            None => {
                kinds.iter().map(|&proposal| self.adapted_move(warm_up, proposal)).collect::<Result<_>>()?
            }
        };
        let mut sampling_duration = None;
        if diagnostics.separate_modes > 0 {
            moves[0].duration = moves[0].duration.min(STEPS_AMONG_MODES * moves[0].step_size);
        } else if moves[0].proposal == Proposal::Hamiltonian
            && !is_close
            && !(is_jumping && warm_up.mixing.renewal > BRISK)
        {
            let Durations { meeting, sampling, renewal } = self.durations(warm_up, moves[0])?;
            (moves[0].duration, sampling_duration) = (meeting, (sampling != meeting).then_some(sampling));
            patience = patience.max(MOST_MEMORIES / renewal);
        }
        // A start on a wall far steeper than a Gaussian's tells nothing of the posterior, and can stick for ever.
        let lowest = smallest(warm_up.sample.energy.iter().copied());
        let start_ceiling = lowest + 50.0 + 2.0 * options.wide_spread.powi(2) * dim;
        // Starts are drawn in towards the reference's mean. If that is itself too high, the warm-up's chains lay on two
        // sides of a barrier, and every start would fall to one of them.
        if self.evaluate(&warm_up.reference, &Array2::zeros((1, self.model.dim())))?.energy[0] > start_ceiling
        {
            return Err(Diagnosis::SeparateModes.into());
        }
        // Unless the approximation is close, controls pay only where they take out most of the variance, and long tails
        // make them erratic.
        let kurtosis = largest(warm_up.estimands.kurtoses.iter().copied());
        let uses_gradient_controls = select::objection_to_unadjusted(diagnostics).is_none()
            && !select::have_met_boundary(attempts)
            && !select::has_heavy_tails(diagnostics, options)
            && (is_close || (warm_up.estimands.uncontrolled() < 0.5 && kurtosis < 6.0));
        Ok(Metropolis {
            proposals: match method {
                // Local moves never leave a separate mode, so they count for little beside jumps.
                Method::CoupledIndependent if diagnostics.separate_modes > 0 => MOST_PROPOSALS,
                Method::CoupledIndependent => warm_up.mixing.best_count(&moves).0,
                _ => 0,
            },
            moves,
            sampling_duration,
            schedule: Schedule { patience: patience as u64, ..TIMING },
            // Proposals are as good as starts can be. Other starts lie about as far out as the wide proposals.
            start_spread: if is_close { 1.0 } else { options.near_spread.min(widening(self.model.dim())) },
            start_ceiling,
            uses_gradient_controls,
            uses_rough_gradient: warm_up.has_rough_gradient(),
            block_width: self.block_width().min(16),
        })
    }

    /// A `timed` schedule, with the burn-in and the lag that suit its samples.
    fn completed(&self, timed: Schedule, kernel: &Metropolis, is_close: bool) -> Schedule {
        let Schedule { burn_in, samples, patience, .. } = timed;
        let (burn_in, lag, patience) = match kernel.sampling_duration {
            // A start is one point among many, and the first jump leaves it. A state that a pair has not yet left
            // counts for 1/lag, so the follower starts only as the leader's average ends.
            _ if is_close => (self.settings.burn_in.unwrap_or(0), samples.saturating_sub(1).max(2), patience),
            // The follower starts where the leader's average ends, and they meet in a second burn-in.
            Some(_) => (
                burn_in,
                burn_in + samples,
                patience.div_ceil(burn_in.max(1)).saturating_mul(burn_in + samples),
            ),
            None => return timed,
        };
        Schedule { burn_in, samples, lag: self.settings.lag.unwrap_or(lag), patience }
    }

    /// The states that a run must average, whatever the precision.
    fn least_states(&self, warm_up: &WarmUp, is_controlled: bool) -> f64 {
        let (estimands, plain) = (&warm_up.estimands, self.states_for_quantiles(1.0));
        // As in UBUBU, whose states are worth half as much.
        let for_tail = |residual: f64| 0.5 * self.options.tail_states * residual.powi(2);
        let usual = if estimands.kinds[..self.model.own_quantities()].contains(&Kind::HeavyTailed) {
            // The mean of a heavy tail needs many states there before its interval holds.
            if warm_up.mixture.tails.is_empty() { 2.0 * plain } else { plain }
        } else if is_controlled {
            for_tail(warm_up.diagnostics.residual())
                .max(self.states_for_quantiles(estimands.uncontrolled()))
                .min(plain)
        } else {
            plain
        };
        // A short run may never enter a wide base that the warm-up's chains missed, and its errors would not show that.
        usual.max(for_tail(warm_up.diagnostics.tail_excess.min(self.options.far_from_gaussian)))
    }

    /// The patience for a run of about `forecast` pairs, since the slowest of many pairs is slower.
    pub(crate) fn patience_for(&self, forecast: f64, patience: u64) -> u64 {
        (patience as f64 * (self.first_stage(forecast) / (2.0 * self.options.least_replicas)).sqrt().max(1.0))
            as u64
    }
}
