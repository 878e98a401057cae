//! Ordinary samplers. Their results are **biased**: always by burn-in, and by the step size too unless the
//! kernel has a Metropolis step. Nothing is tuned or checked. They serve as baselines, and give draws.
//!
//! ```
//! use ububu::Density;
//! use ububu::biased::{Kernel, Sampler};
//!
//! let normal = Density::new(1, |x, gradient| {
//!     gradient[0] = -x[0];
//!     -0.5 * x[0] * x[0]
//! });
//! let sampler = Sampler::new(&normal, Kernel::Mala { step_size: 0.8 }).chains(8).samples(500);
//! println!("{}", sampler.averages()?);
//! assert_eq!(sampler.draws()?.values.dim(), (8, 500, 1));
//! # Ok::<(), ububu::Error>(())
//! ```

mod kernel;
mod results;

use ndarray::{Array2, Array3, ArrayRef2, ArrayRef3, Axis};
use ububu_core::{Error, Potential, Quantities, Reference, Result, StreamKey, Target, require};
use ububu_dynamics::{Batches, Minibatch, Phase};
use ububu_mlmc::{Job, Observer, Scheduler};

pub use kernel::Kernel;
pub use results::{Averages, Bias, Draws, Run};

use crate::diagnostics::Diagnosis;
use crate::methods::ububu::gradients::{RowMeter, data_sum};
use crate::model::{Model, Seeds};

/// The most numbers that a result may hold, which is 4 GiB of them.
const MAX_VALUES: u128 = 1 << 29;

/// Independent chains under one [`Kernel`].
#[derive(Clone)]
#[must_use]
pub struct Sampler<'a> {
    target: &'a dyn Target,
    kernel: Kernel,
    test_functions: Vec<&'a dyn Quantities>,
    observer: &'a dyn Observer,
    preconditioner: Option<&'a Reference>,
    batch_size: Option<usize>,
    chains: usize,
    burn_in: u64,
    samples: u64,
    thinning: u64,
    seed: u64,
    threads: Option<usize>,
}

impl<'a> Sampler<'a> {
    /// Four chains that start at the target's initial point, discard 1,000 iterations and keep 1,000.
    pub fn new(target: &'a dyn Target, kernel: Kernel) -> Self {
        Self {
            target,
            kernel,
            test_functions: Vec::new(),
            observer: &(),
            preconditioner: None,
            batch_size: None,
            chains: 4,
            burn_in: 1000,
            samples: 1000,
            thinning: 1,
            seed: 0,
            threads: None,
        }
    }

    /// The number of chains.
    pub fn chains(self, chains: usize) -> Self {
        Self { chains, ..self }
    }

    /// The iterations that each chain discards.
    pub fn burn_in(self, burn_in: u64) -> Self {
        Self { burn_in, ..self }
    }

    /// The states that each chain keeps.
    pub fn samples(self, samples: u64) -> Self {
        Self { samples, ..self }
    }

    /// The iterations from one kept state to the next. The default is 1.
    pub fn thinning(self, thinning: u64) -> Self {
        Self { thinning, ..self }
    }

    /// Runs in the coordinates that this Gaussian whitens, and starts each chain at a draw from it.
    /// [`Plan::reference`](crate::Plan::reference) is a good one.
    pub fn preconditioner(self, reference: &'a Reference) -> Self {
        Self { preconditioner: Some(reference), ..self }
    }

    /// Estimates each gradient from this many rows of the target's [data](Target::data_sum), drawn with
    /// replacement. A kernel with a Metropolis step refuses it.
    pub fn batch_size(self, rows: usize) -> Self {
        Self { batch_size: Some(rows), ..self }
    }

    /// Reports these functions of the coordinates too.
    pub fn test_function(mut self, function: &'a dyn Quantities) -> Self {
        self.test_functions.push(function);
        self
    }

    /// The default is 0.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// The number of threads, which changes no result.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: Some(threads), ..self }
    }

    /// Lets `observer` cancel the run.
    pub fn observer(self, observer: &'a dyn Observer) -> Self {
        Self { observer, ..self }
    }

    /// Runs the chains and returns every kept value.
    pub fn draws(&self) -> Result<Draws> {
        let keep = |slots: &mut ArrayRef3<f64>, sample: usize, _, values: &ArrayRef2<f64>| {
            slots.index_axis_mut(Axis(1), sample).assign(values);
        };
        let (values, weights, run) = self.run(self.samples, keep)?;
        let total: f64 = weights.iter().sum();
        Ok(Draws { values, weights: weights.iter().map(|weight| weight / total).collect(), run })
    }

    /// Runs the chains and returns only their averages, so memory does not grow with their length.
    pub fn averages(&self) -> Result<Averages> {
        let add = |slots: &mut ArrayRef3<f64>, _, weight, values: &ArrayRef2<f64>| {
            slots.index_axis_mut(Axis(1), 0).scaled_add(weight, values);
        };
        let (sums, weights, run) = self.run(1, add)?;
        Ok(Averages { chain_means: sums.remove_axis(Axis(1)) / weights[0], run })
    }

    /// Lets `record` fill `slots` rows of quantities for each chain. Also returns each slot's total weight.
    fn run(&self, slots: u64, record: impl Record) -> Result<(Array3<f64>, Vec<f64>, Run)> {
        let scheduler = Scheduler::new(self.threads, self.observer)?;
        let (model, reference) = scheduler.inline(|_| self.prepare(slots))?;
        let mut values = Array3::zeros((self.chains, slots as usize, model.names.len()));
        let width = (self.chains / 4).min((1 << 14) / model.dim()).clamp(1, 32);
        let (mut weights, mut acceptance) = (Vec::new(), 0.0);
        scheduler
            .fold(
                values.axis_chunks_iter_mut(Axis(0), width).zip(0..),
                |(mut slots, index), job| self.run_block(&model, &reference, index, &mut slots, &record, job),
                |(same_weights, accepted)| (weights, acceptance) = (same_weights, acceptance + accepted),
            )
            .map_err(|error| {
                Diagnosis::of(error).map_or_else(|error| error, |found| Error::Unreliable(found.to_string()))
            })?;
        let is_adjusted = self.kernel.is_adjusted();
        let run = Run {
            names: model.names,
            bias: if is_adjusted { Bias::BurnIn } else { Bias::BurnInAndStepSize },
            acceptance: is_adjusted.then(|| acceptance / self.chains as f64),
            gradient_evaluations: scheduler.work(),
        };
        Ok((values, weights, run))
    }

    fn prepare(&self, slots: u64) -> Result<(Model<'a>, Reference)> {
        const MOST: u64 = 1_000_000_000;
        let model = Model::new(self.target, &self.test_functions)?;
        require((1..=MOST).contains(&(self.chains as u64)), "chains", "from 1 to 10⁹", self.chains)?;
        require((1..=MOST).contains(&self.samples), "samples", "from 1 to 10⁹", self.samples)?;
        require((1..=MOST).contains(&self.thinning), "thinning", "from 1 to 10⁹", self.thinning)?;
        let size = self.chains as u128 * u128::from(slots) * model.names.len() as u128;
        require(size <= MAX_VALUES, "the number of values kept", "at most 2²⁹", size)?;
        let reference = match self.preconditioner {
            Some(reference) => reference.clone(),
            None => Reference::diagonal(self.target.initial_point(), vec![1.0; model.dim()])?,
        };
        let dim = model.dim();
        require(reference.dim() == dim, "the preconditioner's dimension", &dim.to_string(), reference.dim())?;
        Ok((model, reference))
    }

    /// Returns the slots' weights, and the sum of the chains' acceptance rates.
    fn run_block(
        &self,
        model: &Model<'_>,
        reference: &Reference,
        index: u64,
        slots: &mut ArrayRef3<f64>,
        record: &impl Record,
        job: &Job<'_>,
    ) -> Result<(Vec<f64>, f64)> {
        let key = StreamKey { seed: self.seed, index, ..StreamKey::default() };
        let mut potential: Box<dyn Potential> = match self.batch_size {
            Some(size) => {
                let data = data_sum(self.target, "a minibatch gradient")?;
                let batches = Batches::new(size, StreamKey { stage: 1, ..key }.stream());
                let minibatch = Minibatch::new(data, reference, batches)?;
                Box::new(RowMeter::new(minibatch, Minibatch::row_gradients, data, job))
            }
            None if self.kernel.is_adjusted() => Box::new(model.potential(reference, job)),
            None => Box::new(model.potential(reference, job).needing_full_support()),
        };
        let ((width, slot_count, quantities), stream) = (slots.dim(), &mut key.stream());
        let start = Phase::random(width, model.dim(), f64::from(self.preconditioner.is_some()), stream);
        let mut walk = self.kernel.start(start, (self.target, reference), stream, &mut *potential)?;
        (0..self.burn_in).try_for_each(|_| walk.advance(stream, &mut *potential).map(drop))?;

        let (mut points, mut values) =
            (Array2::zeros((width, model.dim())), Array2::zeros((width, quantities)));
        let (mut weights, mut acceptance, mut scratch) = (vec![0.0; slot_count], 0.0, Vec::new());
        let mut seeds = Seeds::new(model, width, stream);
        for sample in 0..self.samples as usize {
            let mut weight = 0.0;
            for _ in 0..self.thinning {
                let iteration = walk.advance(stream, &mut *potential)?;
                weight += iteration.weight;
                acceptance += iteration.acceptance;
            }
            reference.unwhiten(walk.positions(), &mut points);
            seeds.renew();
            model.evaluate(&points, seeds.by_replica.iter().copied(), &mut values, &mut scratch)?;
            model.require_finite(&values).map_err(|error| {
                let diverged = || Error::Unreliable("a chain diverged; try a smaller step size".into());
                if points.iter().all(|x| x.abs() < 1e50) { error } else { diverged() }
            })?;
            record(slots, sample, weight, &values);
            weights[sample % slot_count] += weight;
        }
        Ok((weights, acceptance * width as f64 / (self.samples * self.thinning) as f64))
    }
}

/// Takes a block's slots, a sample's number and weight, and the block's values at that sample.
trait Record: Fn(&mut ArrayRef3<f64>, usize, f64, &ArrayRef2<f64>) + Sync {}

impl<F: Fn(&mut ArrayRef3<f64>, usize, f64, &ArrayRef2<f64>) + Sync> Record for F {}
