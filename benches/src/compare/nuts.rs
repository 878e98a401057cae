//! nuts-rs on one of our targets, through the same gradient code.

use std::collections::HashMap;
use std::time::Instant;

use ndarray::{Array2, ArrayView2, ArrayViewMut2};
use nuts_rs::{
    Chain, CpuLogpFunc, CpuMath, CpuMathError, DiagNutsSettings, HasDims, LogpError, LowRankNutsSettings,
    Settings,
};
use rayon::prelude::*;
use statrs::statistics::Statistics;
use ububu::Target;
use ububu::base::{Stream, row_mut};
use ububu_tests::truth::names;

use super::spread::{Sample, worst_error};
use super::{Cost, average};
use crate::timing::cpu_seconds;

/// Draws kept from each chain.
const DRAWS: usize = 2000;
const BATCH: usize = 40;
/// nuts-rs refuses a start with a zero in the gradient, so chains start this close to ours and not on it.
const JITTER: f64 = 1e-3;

/// The peer's two adapted mass matrices, each with its default warm-up.
#[derive(Clone, Copy, Debug)]
pub enum Metric {
    /// Diagonal.
    Diagonal,
    /// Diagonal plus low rank.
    LowRank,
}

/// Runs one chain for each seed, one on each core at a time.
pub fn time_nuts(target: &dyn Target, metric: Metric, seeds: u64) -> Result<Measured, String> {
    let run = |seed| match metric {
        Metric::Diagonal => run_chain(target, DiagNutsSettings::default(), seed),
        Metric::LowRank => run_chain(target, LowRankNutsSettings::default(), seed),
    };
    let chains = (1..=seeds).into_par_iter().map(run).collect::<Result<Vec<_>, _>>();
    let chains = chains.map_err(|error| format!("nuts-rs failed: {error}"))?;

    let mut summaries = Vec::new();
    for index in 0..chains[0].values.ncols() {
        let all = || chains.iter().flat_map(|chain| chain.values.column(index));
        let (mean, sd) = (all().mean(), all().std_dev());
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
        error: worst_error(&summaries),
        seconds: [0, 1].map(|part| average(&chains, |chain| chain.seconds[part])),
        gradients: [0, 1].map(|part| average(&chains, |chain| chain.gradients[part])),
    })
}

/// The error of one chain, and the mean costs of its warm-up and then of its draws.
pub struct Measured {
    metric: Metric,
    error: f64,
    seconds: [f64; 2],
    gradients: [f64; 2],
}

impl Measured {
    /// The cost of one chain per core, each warming up and then drawing its share of what the precision needs.
    pub fn cost(&self, precision: f64) -> Cost {
        let cores = rayon::current_num_threads() as f64;
        let lengths = (self.error / precision).powi(2) / cores;
        Cost {
            seconds: self.seconds[0] + lengths * self.seconds[1],
            gradients: cores * (self.gradients[0] + lengths * self.gradients[1]),
            error: self.error,
            label: match self.metric {
                Metric::Diagonal => "diagonal".into(),
                Metric::LowRank => "low rank".into(),
            },
        }
    }
}

/// One chain's quantities, with the costs of its warm-up and then of its draws.
struct Draws {
    values: Array2<f64>,
    seconds: [f64; 2],
    gradients: [f64; 2],
}

fn run_chain(target: &dyn Target, settings: impl Settings, seed: u64) -> Result<Draws, ububu::ModelError> {
    let mut values = Array2::zeros((DRAWS, names(target).len()));
    let (mut stream, mut gradients) = (Stream::from_seed(seed), [0.0; 2]);
    let start: Vec<f64> = target.initial_point().iter().map(|x| x + JITTER * stream.normal()).collect();

    let clock = Instant::now();
    let math = CpuMath::new(Model { target, scratch: Vec::new() });
    let mut chain = settings.new_chain(0, math, stream.generator())?;
    chain.set_position(&start)?;
    for _ in 0..settings.hint_num_tune() {
        gradients[0] += chain.draw()?.1.num_gradients as f64;
    }
    let warm_up = clock.elapsed().as_secs_f64();
    for draw in 0..DRAWS {
        let (point, progress) = chain.draw()?;
        gradients[1] += progress.num_gradients as f64;
        match target.quantities() {
            Some(quantities) => quantities.evaluate(&point, row_mut(&mut values, draw))?,
            None => row_mut(&mut values, draw).copy_from_slice(&point),
        }
    }
    Ok(Draws { values, seconds: [warm_up, clock.elapsed().as_secs_f64() - warm_up], gradients })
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
