use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use ububu::{
    Columns, Draws, Error, Estimator, Fingerprint, Method, Observer, Plan, Quantities, Result, Shard, Target,
};
use ububu_models::Derived;
use ububu_stan::Output;

use crate::only::Only;
use crate::{Record, RegressionReport, Report};

/// A target, with what its kind of model adds to a job.
#[derive(Clone, Copy)]
pub(crate) struct Subject<'a> {
    pub target: &'a dyn Target,
    /// Quantities to report beside the target's own.
    pub further: Option<&'a dyn Quantities>,
    /// What the draws of a Stan program hold, in place of the target's quantities.
    pub output: Option<&'a Output<'a>>,
    pub regression: Option<&'a RegressionReport>,
    /// Further columns for the file of draws alone.
    pub pointwise: Option<&'a dyn Quantities>,
}

impl<'a> Subject<'a> {
    pub fn of(target: &'a dyn Target) -> Self {
        Self { target, further: None, output: None, regression: None, pointwise: None }
    }
}

/// What every estimating job can set. `None` leaves the [`Estimator`]'s default.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Options {
    /// The largest standard error wanted, in posterior sds.
    pub precision: Option<f64>,
    /// A fixed budget in place of a precision.
    pub replicas: Option<u64>,
    /// A time in place of a precision, such as `10m` or `1h 30m`.
    pub time: Option<String>,
    /// The estimator.
    pub method: Method,
    /// Further quantities, such as `odds = exp(age)`.
    pub estimates: Vec<String>,
    /// The confidence of the Monte Carlo intervals.
    pub confidence: Option<f64>,
    /// The mass of the posterior intervals.
    pub interval: Option<f64>,
    /// The seed.
    pub seed: Option<u64>,
    /// The number of threads.
    pub threads: Option<usize>,
    /// The one part of the job to run.
    pub shard: Option<Shard>,
    /// The file that the run is saved in, and resumes from.
    #[serde(serialize_with = "crate::paths::lossy_option")]
    pub checkpoint: Option<PathBuf>,
    /// The time between checkpoints, such as `30s`.
    pub checkpoint_every: Option<String>,
    /// Where to save the plan that the run used.
    #[serde(serialize_with = "crate::paths::lossy_option")]
    pub save_plan: Option<PathBuf>,
    /// A saved plan to run in place of tuning.
    #[serde(serialize_with = "crate::paths::lossy_option")]
    pub use_plan: Option<PathBuf>,
    /// If not empty, the only ones of the model's own quantities or arrays to estimate. An entry may list several, with
    /// commas. The draws still hold all.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub only: Vec<String>,
    /// Where to write draws, in CmdStan's CSV format: four files if the path has `{chain}`, or else one.
    #[serde(serialize_with = "crate::paths::lossy_option", skip_serializing_if = "Option::is_none")]
    pub draws: Option<PathBuf>,
    /// Whether the report is to hold [draws](Report::draws).
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub keep_draws: bool,
    /// The number of draws, over all chains and shards. The default is 4,000.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub draw_count: Option<usize>,
    /// Whether a regression's file of draws is to have each row's log likelihood and a predictive draw of it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub pointwise: bool,
    /// Whether to estimate the log marginal likelihood.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub evidence: bool,
}

impl Options {
    /// Refuses what is wrong whatever the model, so that a job can fail before its data are read.
    pub fn validate(&self) -> Result<()> {
        self.applied(Estimator::new(&ububu::Density::new(1, |_, _| 0.0)))?.validate()
    }

    /// A path with the shard's index in place of each `{shard}`.
    pub fn expand(&self, path: &Path) -> PathBuf {
        match (path.to_str(), self.shard) {
            (Some(text), Some(shard)) => text.replace("{shard}", &shard.index().to_string()).into(),
            _ => path.into(),
        }
    }

    /// Estimates a target's own quantities, any `further` ones, and then those that these options define.
    /// `data` is the fingerprint of the files or tables behind the target, if it has any.
    pub fn estimate(
        &self,
        target: &dyn Target,
        further: Option<&dyn Quantities>,
        data: Fingerprint,
        observer: &dyn Observer,
    ) -> Result<Report> {
        self.estimate_described(Subject { further, ..Subject::of(target) }, data, &(), observer)
    }

    /// As [`estimate`](Self::estimate), for a target that a `description` defines together with its data.
    pub(crate) fn estimate_described(
        &self,
        subject: Subject<'_>,
        data: Fingerprint,
        description: &impl Serialize,
        observer: &dyn Observer,
    ) -> Result<Report> {
        let Subject { target, further, .. } = subject;
        if self.pointwise && subject.pointwise.is_none() {
            return Err(Error::Input(
                "--pointwise is for regressions. A Stan program can give the same as generated quantities"
                    .into(),
            ));
        }
        let derived = (!self.estimates.is_empty())
            .then(|| Derived::new(target, further, &self.estimates))
            .transpose()?;
        let added =
            Vec::from_iter(further.into_iter().chain(derived.as_ref().map(|it| it as &dyn Quantities)));
        // A Stan program has made its own selection.
        let only = (!self.only.is_empty() && subject.output.is_none())
            .then(|| Only::new(target, &self.only, &Vec::from_iter(added.iter().flat_map(|it| it.names()))))
            .transpose()?;
        let [checkpoint, save_plan, use_plan, draws] =
            [&self.checkpoint, &self.save_plan, &self.use_plan, &self.draws]
                .map(|path| Some(self.expand(path.as_ref()?)));
        draws.iter().flat_map(|path| Draws::files(path)).try_for_each(|file| ububu::check_writable(&file))?;

        let fingerprint = data.clone().with_fields(&self.estimates).with_fields(description);
        let mut estimator =
            self.applied(Estimator::new(target))?.observer(observer).fingerprint(&fingerprint);
        estimator = checkpoint.iter().fold(estimator, Estimator::checkpoint);
        estimator = save_plan.iter().fold(estimator, Estimator::save_plan);
        estimator = only.iter().fold(estimator, |estimator, only| estimator.reporting(only));
        estimator = added.iter().copied().fold(estimator, Estimator::test_function);
        // Until it is first asked, the command lets a signal end the process. A finished checkpoint would never ask.
        _ = observer.cancelled();
        let mut estimates =
            use_plan.map_or_else(|| estimator.run(), |path| estimator.run_plan(&Plan::open(path)?))?;

        let draws = estimates.draws.take().filter(|_| self.wants_draws());
        let options = Self { seed: Some(estimates.seed), ..self.clone() };
        let version = env!("CARGO_PKG_VERSION").into();
        let job =
            Record { version, model: None, options, shards: None, data: data.to_string(), notes: Vec::new() };
        let mut report = Report::new(estimates, subject.regression.cloned(), job);
        if let Some(draws) = draws {
            observer.phase("writing the draws");
            let columns = draws.columns().threads(self.threads).observer(observer);
            let columns = match subject.output {
                Some(output) => columns.of_stan(output, output.csv_names()),
                None => columns.of_target(target),
            };
            let columns = added.iter().copied().fold(columns, Columns::of);
            let written = subject.pointwise.into_iter().fold(columns.clone(), Columns::of);
            report.deliver(&draws, [&columns, &written], self)?;
            report.estimates.draws = self.keep_draws.then_some(draws);
        }
        Ok(report)
    }

    /// Sets the options that are plain values.
    fn applied<'a>(&self, mut estimator: Estimator<'a>) -> Result<Estimator<'a>> {
        let goals = [self.precision.is_some(), self.replicas.is_some(), self.time.is_some()];
        if goals.into_iter().filter(|&given| given).count() > 1 {
            return Err(Error::Input("give only one of a precision, a number of replicas and a time".into()));
        }
        if self.checkpoint_every.is_some() && self.checkpoint.is_none() {
            return Err(Error::Input("a time between checkpoints needs a checkpoint file".into()));
        }
        if let Some(path) = &self.checkpoint
            && [&self.save_plan, &self.use_plan].contains(&&self.checkpoint)
        {
            return Err(Error::Input(format!(
                "{} cannot be both the checkpoint and the plan",
                path.display()
            )));
        }
        estimator = self.precision.into_iter().fold(estimator, Estimator::precision);
        estimator = self.replicas.into_iter().fold(estimator, Estimator::replicas);
        estimator = duration(&self.time)?.into_iter().fold(estimator, Estimator::time);
        estimator = self.confidence.into_iter().fold(estimator, Estimator::confidence);
        estimator = self.interval.into_iter().fold(estimator, Estimator::interval);
        estimator = self.seed.into_iter().fold(estimator, Estimator::seed);
        estimator = self.threads.into_iter().fold(estimator, Estimator::threads);
        estimator = self.shard.into_iter().fold(estimator, Estimator::shard);
        estimator =
            duration(&self.checkpoint_every)?.into_iter().fold(estimator, Estimator::checkpoint_every);
        estimator = self.draws_to_make()?.into_iter().fold(estimator, Estimator::draws);
        estimator = if self.evidence { estimator.evidence() } else { estimator };
        Ok(estimator.method(self.method))
    }
}

fn duration(text: &Option<String>) -> Result<Option<Duration>> {
    let parse = |text: &String| {
        humantime::parse_duration(text).map_err(|error| {
            Error::Input(format!("`{text}` is not a time such as 30s, 10m or 1h 30m: {error}"))
        })
    };
    text.as_ref().map(parse).transpose()
}
