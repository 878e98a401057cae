//! Draws from the posterior, by Metropolis-adjusted chains in a plan's coordinates.
//!
//! 1. Pairs of chains run until they meet. The longest time is the burn-in.
//! 2. Many short chains, the *lanes*, run from the same start law. Each chain of the output is several lanes end to end.
//! 3. While some effective sample size is too small, the lanes are thinned and run on.
//!
//! Nothing here touches a stream of the main run, so the estimates are the same with or without draws.

mod columns;
mod csv;
mod ess;
mod evidence;
mod kernel;
mod lanes;
mod report;

pub use columns::Columns;
pub use ess::EffectiveSizes;
use ndarray::{Array2, ArrayRef2};
use rand::RngExt;
pub use report::DrawReport;
use ububu_core::{Error, Purpose, Result, Stream, StreamKey, require};
use ububu_mlmc::Scheduler;

use self::kernel::Kernel;
use self::lanes::Lanes;
use crate::model::Model;
use crate::{Estimates, Plan, Shard};

/// The most draws that a job may ask for.
const MOST_DRAWS: usize = 100_000_000;
/// Fewer states than this cannot show their own autocorrelation.
const LEAST_STATES: usize = 1000;
/// Budget: one pair times its meeting for each so many draws, within these limits.
const DRAWS_PER_PAIR: usize = 32;
const PAIRS: (usize, usize) = (32, 1024);
/// Budget: the widest thinning, in burn-ins. Only a chain slower than every pair remembers anything for so long.
const WIDEST_THINNING: u64 = 4;

/// Draws from a posterior, in the target's own coordinates.
///
/// They are nearly independent, and their law is [close](DrawReport::total_variation) to the posterior. Unlike
/// [`Estimates`], their averages are not exactly unbiased.
///
/// ```
/// use ububu::{Density, Estimator};
///
/// let target = Density::new(1, |x, gradient| {
///     gradient[0] = -x[0];
///     -0.5 * x[0] * x[0]
/// });
/// let estimates = Estimator::new(&target).draws(4000).evidence().seed(1).run()?;
/// let draws = estimates.draws.as_ref().unwrap();
/// assert_eq!(draws.columns().of_target(&target).values()?.dim(), (4000, 1));
/// let error = estimates.log_evidence.unwrap() - 0.5 * std::f64::consts::TAU.ln();
/// assert!(error.abs() < 4.0 * estimates.log_evidence_se.unwrap());
/// # Ok::<(), ububu::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Draws {
    points: Array2<f64>,
    log_densities: Vec<f64>,
    /// The share of iterations that moved the chain, since the state before each draw.
    acceptances: Vec<f64>,
    /// That of the local moves.
    step_size: f64,
    report: DrawReport,
    seed: u64,
    shard: u32,
}

impl Draws {
    /// The usual number of draws.
    pub const COUNT: usize = 4000;
    /// The chains that the draws form, if their number is a multiple of this. Otherwise they form one.
    pub const CHAINS: usize = 4;

    /// One row for each draw, chain after chain.
    pub fn points(&self) -> &ArrayRef2<f64> {
        &self.points
    }

    /// The target's log density at each.
    pub fn log_densities(&self) -> &[f64] {
        &self.log_densities
    }

    /// The number of chains, which have equal lengths.
    pub fn chains(&self) -> usize {
        self.report.chains
    }

    /// A table of functions of the draws, with no column yet.
    pub fn columns(&self) -> Columns<'_> {
        Columns::new(self)
    }

    /// The seed of the first draw's random quantities. The others' follow it.
    fn first_seed(&self) -> u64 {
        Streams { seed: self.seed, shard: self.shard }.of(Step::Quantities, 0).generator().random()
    }
}

/// What a job wants beside its estimates.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Request {
    /// How many draws, over all shards.
    pub draws: Option<usize>,
    pub evidence: bool,
}

impl Request {
    pub fn validate(self) -> Result<()> {
        let count = self.draws.unwrap_or(Draws::COUNT);
        require((1..=MOST_DRAWS).contains(&count), "the number of draws", "from 1 to 10⁸", count)
    }

    /// A shard's share of the draws, if any chain is to run.
    fn count(self, shard: Shard) -> Option<usize> {
        let count = self.draws.or(self.evidence.then_some(Draws::COUNT))?;
        Some(count.div_ceil(shard.count() as usize))
    }

    /// Refuses draws that memory cannot hold, which is best known before the run.
    pub fn require_room(self, model: &Model<'_>, shard: Shard) -> Result<()> {
        self.count(shard).map_or(Ok(()), |count| Lanes::require_room(model, count.max(LEAST_STATES)))
    }

    /// Adds what is wanted to the `estimates` that a `plan` gave, or else a message with the cause.
    pub fn fulfil(
        self,
        (model, plan): (&Model<'_>, &Plan),
        shard: Shard,
        scheduler: &Scheduler<'_>,
        estimates: &mut Estimates,
    ) -> Result<()> {
        let Some(count) = self.count(shard) else { return Ok(()) };
        let streams = Streams { seed: estimates.seed, shard: shard.index() };
        scheduler.observer().phase("drawing");
        let outcome = model.with_transport(&plan.transport, |mapped| {
            let work_before = scheduler.work();
            let kernel = Kernel::new(mapped, plan, streams, scheduler)?;
            let (lanes, report) = sample(&kernel, model, count, scheduler)?;
            let mut draws = lanes.draws(report);
            let evidence = self.evidence.then(|| evidence::estimate(&kernel, &lanes, &draws, scheduler));
            draws.report.gradient_evaluations = scheduler.work() - work_before;
            Ok((draws, evidence))
        });
        let (draws, evidence) = match outcome {
            Err(Error::Unreliable(cause)) => {
                let what = if self.evidence { "no draws, and so no evidence" } else { "no draws" };
                estimates.messages.push(format!("there are {what}: {cause}"));
                return Ok(());
            }
            outcome => outcome?,
        };
        match evidence.transpose() {
            Err(Error::Unreliable(cause)) => {
                estimates.messages.push(format!("there is no evidence: {cause}"))
            }
            evidence => (estimates.log_evidence, estimates.log_evidence_se) = evidence?.unzip(),
        }
        if self.draws.is_some() {
            estimates.messages.extend(draws.report.warning());
        }
        estimates.draw_report = Some(draws.report.clone());
        estimates.draws = self.draws.map(|_| draws);
        Ok(())
    }
}

/// Runs lanes until `count` of their states are nearly independent. `written` is the model without the transport.
fn sample<'a>(
    kernel: &'a Kernel<'a>,
    written: &'a Model<'a>,
    count: usize,
    scheduler: &Scheduler<'_>,
) -> Result<(Lanes<'a>, DrawReport)> {
    let meetings = kernel.meetings((count / DRAWS_PER_PAIR).clamp(PAIRS.0, PAIRS.1), scheduler)?;
    let (burn_in, states) = (meetings.quantile(1.0), count.max(LEAST_STATES));
    let mut lanes = Lanes::start(kernel, written, states, burn_in, scheduler)?;
    let sizes = loop {
        lanes.fill(scheduler)?;
        let sizes = lanes.effective_sizes(states, scheduler)?;
        match ess::further_thinning(sizes, states).min(WIDEST_THINNING * burn_in / lanes.thinning()) {
            0 | 1 => break sizes,
            factor => lanes.thin(factor),
        }
    };
    // A part of the states is no less independent than all of them.
    let scale = count as f64 / states as f64;
    let report = DrawReport {
        count,
        chains: chains_of(count),
        burn_in,
        thinning: lanes.thinning(),
        // No pair took longer than the burn-in, and one more would with this chance at most.
        total_variation: 1.0 / (meetings.pairs() + 1) as f64,
        ess_bulk: scale * sizes.bulk,
        ess_tail: scale * sizes.tail,
        gradient_evaluations: 0,
    };
    Ok((lanes, report))
}

fn chains_of(count: usize) -> usize {
    if count.is_multiple_of(Draws::CHAINS) { Draws::CHAINS } else { 1 }
}

/// What a stream is for.
#[derive(Clone, Copy)]
enum Step {
    Tuning,
    Meetings,
    Lanes,
    Quantities,
    Proposals,
}

#[derive(Clone, Copy)]
struct Streams {
    seed: u64,
    shard: u32,
}

impl Streams {
    fn of(self, step: Step, block: usize) -> Stream {
        let Self { seed, shard } = self;
        StreamKey { seed, shard, stage: step as u32, purpose: Purpose::Draws, level: 0, index: block as u64 }
            .stream()
    }
}
