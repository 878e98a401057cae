//! nuts-rs on one of our targets, through the same gradient code.

use std::collections::HashMap;
use std::fmt;
use std::time::Instant;

use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis, concatenate};
use nuts_rs::{
    Chain, CpuLogpFunc, CpuMath, CpuMathError, DiagNutsSettings, HasDims, LogpError, LowRankNutsSettings,
    Settings,
};
use rand::RngExt;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use statrs::statistics::Statistics;
use ububu::base::Stream;
use ububu::{EffectiveSizes, Target};
use ububu_tests::truth::names;

use super::spread::{Sample, worst_error};
use super::{Cost, average, is_constant};
use crate::timing::{cpu_seconds, thread_seconds};

/// Draws kept from each chain.
pub const DRAWS: usize = 2000;
const BATCH: usize = 40;
/// These many chains run whatever they cost, so that there is a spread.
const FEWEST_CHAINS: u64 = 4;
/// nuts-rs refuses a start with a zero in the gradient, so chains start this close to ours and not on it.
const JITTER: f64 = 1e-3;

/// The peer's two adapted mass matrices, each with its default warm-up.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Metric {
    /// Diagonal.
    Diagonal,
    /// Diagonal plus low rank.
    LowRank,
}

impl fmt::Display for Metric {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Diagonal => "diagonal",
            Self::LowRank => "low rank",
        })
    }
}

/// What measuring one metric may take.
#[derive(Clone, Copy)]
pub struct Budget {
    /// The most chains.
    pub chains: u64,
    /// The CPU seconds after which no more chains start.
    pub seconds: f64,
    /// The CPU seconds after which a chain has failed.
    pub chain_seconds: f64,
}

/// One chain, which fails if it takes over `limit` CPU seconds.
fn whole_chain(
    target: &dyn Target,
    metric: Metric,
    seed: u64,
    draws: usize,
    limit: f64,
) -> Result<Draws, String> {
    let chain = match metric {
        Metric::Diagonal => run_chain(target, DiagNutsSettings::default(), seed, draws, limit),
        Metric::LowRank => run_chain(target, LowRankNutsSettings::default(), seed, draws, limit),
    };
    match chain {
        Ok(chain) if chain.values.nrows() == draws => Ok(chain),
        Ok(_) => Err(format!("a chain of nuts-rs took over {limit} CPU seconds")),
        Err(error) => Err(format!("nuts-rs failed: {error}")),
    }
}

/// Runs independent chains, one on each core at a time.
pub fn time_nuts(target: &dyn Target, metric: Metric, budget: Budget) -> Result<Measured, String> {
    let run = |seed| whole_chain(target, metric, seed, DRAWS, budget.chain_seconds);
    let end = cpu_seconds() + budget.seconds;
    let seeds = (1..=budget.chains).take_while(|&seed| seed <= FEWEST_CHAINS || cpu_seconds() < end);
    let chains = seeds.par_bridge().map(run).collect::<Result<Vec<_>, _>>()?;

    let mut summaries = Vec::new();
    for index in 0..chains[0].values.ncols() {
        let all = || chains.iter().flat_map(|chain| chain.values.column(index));
        let (mean, sd) = (all().mean(), all().std_dev());
        if is_constant(mean, sd) {
            continue;
        }
        // To first order, an sd's error in sds is half that of the standardised square.
        for moment in [|z| z, |z| 0.5 * z * z] as [fn(f64) -> f64; 2] {
            let sample = |chain: &Draws| {
                let series = chain.values.column(index).mapv(|value| moment((value - mean) / sd)).to_vec();
                let batches: Vec<f64> = series.chunks(BATCH).map(|batch| batch.mean()).collect();
                Sample {
                    value: series.mean(),
                    claimed_variance: batches.variance() * BATCH as f64 / DRAWS as f64,
                }
            };
            summaries.push(chains.iter().map(sample).collect());
        }
    }
    Ok(Measured {
        metric,
        chains: chains.len(),
        divergences: chains.iter().map(|chain| chain.divergences).sum(),
        error: worst_error(&summaries),
        warm_up: Spent::mean(&chains, |chain| chain.warm_up),
        sampling: Spent::mean(&chains, |chain| chain.sampling),
    })
}

/// The cost of one phase of a chain.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Spent {
    seconds: f64,
    cpu_seconds: f64,
    gradients: f64,
}

impl Spent {
    fn mean(chains: &[Draws], phase: fn(&Draws) -> Self) -> Self {
        Self {
            seconds: average(chains, |chain| phase(chain).seconds),
            cpu_seconds: average(chains, |chain| phase(chain).cpu_seconds),
            gradients: average(chains, |chain| phase(chain).gradients),
        }
    }
}

/// The error of one chain, and its mean costs.
#[derive(Serialize, Deserialize)]
pub struct Measured {
    metric: Metric,
    /// The number of chains that were run.
    pub chains: usize,
    /// The divergences after warm-up, over all of them.
    pub divergences: usize,
    error: f64,
    warm_up: Spent,
    sampling: Spent,
}

impl Measured {
    /// The CPU seconds in which one chain per core would warm up and reach this bulk and tail effective sample `size` in
    /// every quantity. It is extrapolated from two fresh chains, each with `limit` CPU seconds.
    pub fn seconds_to_size(&self, target: &dyn Target, size: f64, limit: f64) -> Result<f64, String> {
        let run = |seed| whole_chain(target, self.metric, seed, DRAWS, limit);
        let chains = [1, 2].into_par_iter().map(run).collect::<Result<Vec<_>, _>>()?;
        let values = Vec::from_iter(chains.iter().map(|chain| chain.values.view()));
        let sizes =
            EffectiveSizes::of(&concatenate(Axis(0), &values).expect("the columns agree"), chains.len());
        let warm_up =
            rayon::current_num_threads() as f64 * average(&chains, |chain| chain.warm_up.cpu_seconds);
        let sampling = chains.iter().map(|chain| chain.sampling.cpu_seconds).sum::<f64>();
        Ok(warm_up + sampling * size / sizes.bulk.min(sizes.tail))
    }

    /// The cost of one chain per core, each warming up and then drawing its share of what the precision needs.
    pub fn cost(&self, precision: f64) -> Cost {
        let Self { warm_up, sampling, .. } = self;
        let cores = rayon::current_num_threads() as f64;
        let lengths = (self.error / precision).powi(2) / cores;
        Cost {
            seconds: warm_up.seconds + lengths * sampling.seconds,
            cpu_seconds: cores * (warm_up.cpu_seconds + lengths * sampling.cpu_seconds),
            gradients: cores * (warm_up.gradients + lengths * sampling.gradients),
            error: self.error,
            label: self.metric.to_string(),
        }
    }
}

/// One chain after its warm-up.
pub struct Draws {
    /// The quantities, with a row for each draw.
    pub values: Array2<f64>,
    /// How many of those draws diverged.
    pub divergences: usize,
    warm_up: Spent,
    sampling: Spent,
}

/// The clocks of one phase of a chain.
struct Stopwatch {
    wall: Instant,
    cpu: f64,
    gradients: u64,
}

impl Stopwatch {
    fn start() -> Self {
        Self { wall: Instant::now(), cpu: thread_seconds(), gradients: 0 }
    }

    fn stop(self) -> Spent {
        Spent {
            seconds: self.wall.elapsed().as_secs_f64(),
            cpu_seconds: thread_seconds() - self.cpu,
            gradients: self.gradients as f64,
        }
    }
}

/// Warms up and then keeps this many `draws`, or fewer if the whole chain takes over this many CPU `seconds`.
pub fn run_chain(
    target: &dyn Target,
    settings: impl Settings,
    seed: u64,
    draws: usize,
    seconds: f64,
) -> Result<Draws, ububu::ModelError> {
    let width = names(target).len();
    let (mut values, mut divergences) = (vec![0.0; draws * width], 0);
    let mut stream = Stream::from_seed(seed);
    let start: Vec<f64> = target.initial_point().iter().map(|x| x + JITTER * stream.normal()).collect();
    // Reading this clock is a system call, which would be a fair part of a cheap draw.
    let end = thread_seconds() + seconds;
    let has_time = |draw: &usize| !draw.is_multiple_of(BATCH) || thread_seconds() < end;

    let mut watch = Stopwatch::start();
    let math = CpuMath::new(Model { target, scratch: Vec::new() });
    let mut chain = settings.new_chain(0, math, stream.generator())?;
    chain.set_position(&start)?;
    for _ in (0..settings.hint_num_tune()).take_while(has_time) {
        watch.gradients += chain.draw()?.1.num_gradients;
    }
    let warm_up = watch.stop();

    let (mut watch, mut kept) = (Stopwatch::start(), 0);
    while kept < draws && has_time(&kept) {
        let (point, progress) = chain.draw()?;
        watch.gradients += progress.num_gradients;
        divergences += usize::from(progress.diverging);
        let row = &mut values[kept * width..][..width];
        match target.quantities() {
            Some(quantities) => quantities.evaluate_seeded(&point, stream.generator().random(), row)?,
            None => row.copy_from_slice(&point),
        }
        kept += 1;
    }
    let sampling = watch.stop();
    values.truncate(kept * width);
    Ok(Draws { values: Array2::from_shape_vec((kept, width), values)?, divergences, warm_up, sampling })
}

/// What one draw of nuts-rs costs, on a model too large for a whole run.
#[derive(Clone, Debug)]
pub struct Pace {
    /// The gradients of each draw that was made, all in warm-up.
    pub gradients: Vec<u64>,
    /// CPU seconds for each gradient, the sampler's own work included.
    pub seconds_per_gradient: f64,
    /// The draws in the default warm-up.
    pub warm_up: usize,
}

/// Runs one chain with the diagonal metric from `start`, until a draw ends after this many CPU `seconds`.
pub fn pace_nuts(target: &dyn Target, start: &[f64], seconds: f64) -> Result<Pace, ububu::ModelError> {
    let (settings, clock) = (DiagNutsSettings::default(), cpu_seconds());
    let math = CpuMath::new(Model { target, scratch: Vec::new() });
    let mut chain = settings.new_chain(0, math, Stream::from_seed(1).generator())?;
    chain.set_position(start)?;
    let mut gradients = Vec::new();
    while cpu_seconds() - clock < seconds {
        gradients.push(chain.draw()?.1.num_gradients);
    }
    let seconds_per_gradient = (cpu_seconds() - clock) / gradients.iter().sum::<u64>() as f64;
    Ok(Pace { gradients, seconds_per_gradient, warm_up: settings.hint_num_tune() })
}

/// A target with one chain's own scratch space, so that a gradient allocates nothing.
struct Model<'a> {
    target: &'a dyn Target,
    scratch: Vec<f64>,
}

#[derive(Debug, thiserror::Error)]
#[error(transparent)]
struct Fatal(ububu::ModelError);

impl LogpError for Fatal {
    fn is_recoverable(&self) -> bool {
        false
    }
}

impl HasDims for Model<'_> {
    fn dim_sizes(&self) -> HashMap<String, u64> {
        HashMap::from([("unconstrained_parameter".to_owned(), self.target.dim() as u64)])
    }
}

impl CpuLogpFunc for Model<'_> {
    type LogpError = Fatal;
    type FlowParameters = ();
    type ExpandedVector = Vec<f64>;

    fn dim(&self) -> usize {
        self.target.dim()
    }

    fn logp(&mut self, position: &[f64], gradient: &mut [f64]) -> Result<f64, Fatal> {
        let (shape, mut value) = ((1, position.len()), [0.0]);
        let point = ArrayView2::from_shape(shape, position).expect("one row");
        let mut gradient = ArrayViewMut2::from_shape(shape, gradient).expect("one row");
        self.target
            .log_density_block(&point, &mut gradient, Some(&mut value), &mut self.scratch)
            .map_err(Fatal)?;
        Ok(value[0])
    }

    fn expand_vector<R: rand::Rng + ?Sized>(
        &mut self,
        _: &mut R,
        position: &[f64],
    ) -> Result<Vec<f64>, CpuMathError> {
        Ok(position.to_vec())
    }
}
