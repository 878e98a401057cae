//! Families of targets that are drawn afresh from a seed, so that no setting of the estimator can be fitted to them.
//!
//! One draw goes `Draw` → [`Fit`] → [`Score`], and the scores of many make a [`Verdict`].

pub mod gaussians;
pub mod mixed;
pub mod mixtures;
mod regressions;
mod score;
mod verdict;

pub(crate) use score::answer;
pub use score::{Comparison, Ending, Score, error_limit};
pub use verdict::{Coverage, Failure, Verdict};

use std::time::{Duration, Instant};

use rand::RngExt;
use rayon::prelude::*;
use ububu::base::Stream;
use ububu::{Estimator, Target};

use crate::calibration::{Run, Timer};
use crate::truth::Truth;

/// A law over targets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Family {
    /// Gaussians with random spectra and sparsity, given as a gradient only.
    Gaussians,
    /// Gaussian mixed models with one term, nested terms or crossed terms.
    Mixed,
    /// Two Gaussian modes of random weight, width and distance.
    Mixtures,
    /// Regressions of events, counts and classes, on data simulated from their priors.
    Regressions,
    /// The same for continuous, ordinal and zero-inflated responses, and the further links.
    Responses,
}

impl Family {
    /// Its name on the command line.
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    /// Whether refusals count against the estimator.
    fn is_owed_an_answer(self) -> bool {
        matches!(self, Self::Gaussians | Self::Mixed)
    }
}

/// The true posterior moments of the quantity with this name.
#[derive(Clone, Debug)]
pub struct Known {
    /// The name that a result gives it.
    pub name: String,
    /// Its moments.
    pub truth: Truth,
}

impl Known {
    /// The truths of a density's coordinates, under their default names.
    pub fn coordinates(truths: impl IntoIterator<Item = Truth>) -> Vec<Self> {
        (1..).zip(truths).map(|(index, truth)| Self { name: format!("x[{index}]"), truth }).collect()
    }
}

/// What a result is judged against.
enum Key {
    /// The posterior's moments.
    Exact(Vec<Known>),
    /// The parameters that made the data, and a second run that finds the posterior probability below each.
    Simulated { parameters: Vec<regressions::Parameter>, second: Option<Box<Run>> },
}

/// One member of a family.
struct Draw {
    description: String,
    target: Box<dyn Target>,
    key: Key,
}

/// What the estimator made of one draw.
pub struct Fit {
    /// The run, with every option but the precision at its default.
    pub run: Run,
    description: String,
    key: Key,
}

impl Fit {
    /// The independent run that a simulated regression also gets.
    pub fn second_run(&mut self) -> Option<&mut Run> {
        match &mut self.key {
            Key::Exact(_) => None,
            Key::Simulated { second, .. } => second.as_deref_mut(),
        }
    }

    /// Compares the run with what is known.
    pub fn score(&self) -> Score {
        let description = self.description.clone();
        match &self.key {
            Key::Exact(known) => Score::exact(description, &self.run, known),
            Key::Simulated { parameters, second } => {
                regressions::score(description, &self.run, second.as_deref(), parameters)
            }
        }
    }
}

/// Which draws to make, and how to run them.
#[derive(Clone, Copy, Debug)]
pub struct Experiment {
    /// The family.
    pub family: Family,
    /// With a draw's index, this fixes its target and its run.
    pub seed: u64,
    /// The precision to ask for.
    pub precision: f64,
    /// The most dimensions or groups, if that is less than the family's own limit.
    pub largest: usize,
    /// A run that takes longer is interrupted, which fails its family.
    pub patience: Duration,
}

impl Experiment {
    /// Makes the draw with this index, and runs it on one thread.
    pub fn fit(&self, index: usize) -> Fit {
        let mut stream = self.stream(index);
        let Draw { description, target, mut key } = match self.family {
            Family::Gaussians => gaussians::draw(&mut stream, self.largest),
            Family::Mixed => mixed::draw(&mut stream, self.largest),
            Family::Mixtures => mixtures::draw(&mut stream, self.largest),
            Family::Regressions => regressions::draw(&mut stream, &regressions::KINDS, self.largest),
            Family::Responses => regressions::draw(&mut stream, &regressions::FURTHER_KINDS, self.largest),
        };
        let mut estimator =
            || Estimator::new(&*target).precision(self.precision).seed(stream.generator().random());
        let run = run_alone(estimator(), self.patience);
        if let Key::Simulated { parameters, second } = &mut key
            && answer(&run).is_some()
        {
            let indicators = regressions::indicators(&*target, parameters);
            *second = Some(Box::new(run_alone(estimator().test_function(&indicators), self.patience)));
        }
        Fit { run, description, key }
    }

    /// Spreads the first `draws` over the current rayon pool, and keeps what `keep` makes of each index and fit.
    pub fn map<T: Send>(&self, draws: usize, keep: impl Fn(usize, Fit) -> T + Sync) -> Vec<T> {
        (0..draws).into_par_iter().with_max_len(1).map(|index| keep(index, self.fit(index))).collect()
    }

    fn stream(&self, index: usize) -> Stream {
        let descend = |mut parent: Stream, child: usize| {
            Stream::from_seed(parent.generator().random::<u64>().wrapping_add(child as u64))
        };
        descend(descend(Stream::from_seed(self.seed), self.family as usize), index)
    }
}

/// Runs on one thread, and is interrupted after `patience`.
pub fn run_alone(estimator: Estimator<'_>, patience: Duration) -> Run {
    let timer = Timer { start: Instant::now(), patience };
    let estimator = estimator.threads(1).observer(&timer);
    // A rayon worker that waits on another pool takes up further draws, which would stretch its own time.
    let result = std::thread::scope(|scope| scope.spawn(|| estimator.run()).join().expect("no run panics"));
    (result, timer.start.elapsed().as_secs_f64())
}

/// The random choices that the families share.
trait Choices {
    fn between(&mut self, low: f64, high: f64) -> f64;

    fn chance(&mut self, probability: f64) -> bool {
        self.between(0.0, 1.0) < probability
    }

    fn log_uniform(&mut self, low: f64, high: f64) -> f64 {
        self.between(low.ln(), high.ln()).exp()
    }

    /// A log-uniform whole number, with both ends included. It is `least` if `most` is less.
    fn size(&mut self, least: usize, most: usize) -> usize {
        let most = most.max(least);
        (self.log_uniform(least as f64, most as f64 + 1.0) as usize).clamp(least, most)
    }
}

impl Choices for Stream {
    fn between(&mut self, low: f64, high: f64) -> f64 {
        low + (high - low) * self.uniform()
    }
}

fn normals(stream: &mut Stream, count: usize, sd: f64) -> Vec<f64> {
    (0..count).map(|_| sd * stream.normal()).collect()
}

/// Assigns `members` to `groups` in random order. Every group gets one, and the rest go by lognormal weights.
fn uneven_groups(stream: &mut Stream, members: usize, groups: usize) -> Vec<usize> {
    use rand::seq::SliceRandom;
    let unevenness = stream.between(0.0, 1.5);
    let weights = normals(stream, groups, unevenness).into_iter().map(f64::exp);
    let law = rand::distr::weighted::WeightedIndex::new(weights).expect("the weights are positive");
    let rest = (groups..members).map(|_| stream.generator().sample(&law));
    let mut assigned: Vec<_> = (0..groups).chain(rest).collect();
    assigned.shuffle(stream.generator());
    assigned
}
