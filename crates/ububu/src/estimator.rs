use std::path::Path;
use std::time::{Duration, Instant};

use ububu_core::{Error, Fingerprint, Quantities, Result, Target, require};
use ububu_mlmc::{Observer, Scheduler};

use crate::goal::Goal;
use crate::mcmc::draws::Request;
use crate::model::Model;
use crate::persist::checkpoint::{Checkpoint, Owner, Saver};
use crate::persist::identity::{Identity, Signature};
use crate::persist::store::PLAN;
use crate::run::Driver;
use crate::warm_up::Options;
use crate::{Estimates, Method, Part, Plan, Settings, Shard};

/// The front door: a target, some options, and [`run`](Self::run).
#[derive(Clone)]
#[must_use]
pub struct Estimator<'a> {
    target: &'a dyn Target,
    /// What to report of the target, or `None` for its coordinates.
    own: Option<&'a dyn Quantities>,
    test_functions: Vec<&'a dyn Quantities>,
    observer: &'a dyn Observer,
    pub(crate) goal: Goal,
    pub(crate) method: Method,
    confidence: f64,
    interval: f64,
    seed: Option<u64>,
    threads: Option<usize>,
    pub(crate) settings: Settings,
    pub(crate) tuning: Options,
    pub(crate) shard: Option<Shard>,
    checkpoint: Option<&'a Path>,
    checkpoint_every: Option<Duration>,
    pub(crate) save_plan: Option<&'a Path>,
    fingerprint: String,
    pub(crate) request: Request,
}

impl<'a> Estimator<'a> {
    /// Estimates the mean, sd and quantiles of each of the target's quantities, to precision 0.01.
    pub fn new(target: &'a dyn Target) -> Self {
        Self {
            target,
            own: target.quantities(),
            test_functions: Vec::new(),
            observer: &(),
            goal: Goal::Precision(0.01),
            method: Method::Auto,
            confidence: 0.95,
            interval: 0.95,
            seed: None,
            threads: None,
            settings: Settings::default(),
            tuning: Options::default(),
            shard: None,
            checkpoint: None,
            checkpoint_every: None,
            save_plan: None,
            fingerprint: Fingerprint::default().to_string(),
            request: Request::default(),
        }
    }

    /// Aims for every standard error, of a mean or of an sd, to be at most this many posterior sds.
    pub fn precision(self, precision: f64) -> Self {
        Self { goal: Goal::Precision(precision), ..self }
    }

    /// Runs this many replicas at level 0, and the finer levels' share beside them, whatever their precision.
    pub fn replicas(self, replicas: u64) -> Self {
        Self { goal: Goal::Replicas(replicas), ..self }
    }

    /// Runs for about this long, tuning included. The time becomes a number of replicas before they start, so
    /// the result is unbiased, but depends on the machine's pace. A [shard](Self::shard) gets all of it.
    pub fn time(self, time: Duration) -> Self {
        Self { goal: Goal::Seconds(time.as_secs_f64()), ..self }
    }

    /// Forces a method. Its checks still run.
    pub fn method(self, method: Method) -> Self {
        Self { method, ..self }
    }

    /// The confidence of the Monte Carlo intervals. The default is 0.95.
    pub fn confidence(self, confidence: f64) -> Self {
        Self { confidence, ..self }
    }

    /// The mass of the posterior intervals. The default is 0.95.
    pub fn interval(self, interval: f64) -> Self {
        Self { interval, ..self }
    }

    /// Makes the run reproducible. By default a seed is drawn, and recorded in the result.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed: Some(seed), ..self }
    }

    /// The number of threads, which changes no result. By default the run uses the rayon pool that it is
    /// called from, or else every core.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: Some(threads), ..self }
    }

    /// Reports these functions of the coordinates too.
    pub fn test_function(mut self, function: &'a dyn Quantities) -> Self {
        self.test_functions.push(function);
        self
    }

    /// Reports these in place of the target's own quantities or coordinates.
    pub fn reporting(self, quantities: &'a dyn Quantities) -> Self {
        Self { own: Some(quantities), ..self }
    }

    /// Also gives this many [draws](Estimates::draws), which changes no estimate. [Shards](Self::shard) share them.
    pub fn draws(self, count: usize) -> Self {
        Self { request: Request { draws: Some(count), ..self.request }, ..self }
    }

    /// Also gives the [evidence](Estimates::log_evidence): the integral of the density, with its
    /// [omitted constant](Target::omitted_constant). More [draws](Self::draws) make it more precise.
    pub fn evidence(self) -> Self {
        Self { request: Request { evidence: true, ..self.request }, ..self }
    }

    /// Reports progress to `observer`, which can also cancel the run. The result is then
    /// [`Interrupted`](crate::Status::Interrupted).
    pub fn observer(self, observer: &'a dyn Observer) -> Self {
        Self { observer, ..self }
    }

    /// Fixes some of the values that the tuner would choose.
    pub fn settings(self, settings: Settings) -> Self {
        Self { settings, ..self }
    }

    /// Runs one of a job's independent parts, for [`Estimates::merge`]. It needs a [seed](Self::seed). The
    /// precision or the replicas describe the merged result.
    pub fn shard(self, shard: Shard) -> Self {
        Self { shard: Some(shard), ..self }
    }

    /// Saves the run in this file as it goes, when it is cancelled, and at its end. If the file exists, the
    /// run goes on from it, and ends with the same bits as if it had never stopped. A finer precision, or
    /// more replicas or time, extends it. Another job's file is refused.
    pub fn checkpoint(self, path: &'a (impl AsRef<Path> + ?Sized)) -> Self {
        Self { checkpoint: Some(path.as_ref()), ..self }
    }

    /// The time between checkpoints. The default is a second, or 100 times as long as saving takes.
    pub fn checkpoint_every(self, period: Duration) -> Self {
        Self { checkpoint_every: Some(period), ..self }
    }

    /// [Saves](Plan::save) the plan that the run used, unless the result is unreliable.
    pub fn save_plan(self, path: &'a (impl AsRef<Path> + ?Sized)) -> Self {
        Self { save_plan: Some(path.as_ref()), ..self }
    }

    /// Names the model and its data, for plans, checkpoints and shards to be matched against. Without it a
    /// target is known only by its quantities' names and its values at three points.
    pub fn fingerprint(self, fingerprint: &Fingerprint) -> Self {
        Self { fingerprint: fingerprint.to_string(), ..self }
    }

    /// Tunes, runs and reports. A posterior that defeats the method is not an `Err`, but a result whose
    /// status is [`Unreliable`](crate::Status::Unreliable).
    pub fn run(&self) -> Result<Estimates> {
        self.report(None)
    }

    /// Tunes only. A posterior that defeats the method gives [`Error::Unreliable`].
    pub fn plan(&self) -> Result<Plan> {
        if self.checkpoint.or(self.save_plan).is_some() {
            return Err(Error::Input("tuning alone writes no file. Save the plan that it returns".into()));
        }
        self.drive(self.seed, |driver| {
            driver.posterior = Signature::of(driver.model, &self.fingerprint)?;
            driver.plan()
        })?
        .0
    }

    /// Runs a plan made for the same target and test functions, with no tuning. Another's is refused, since
    /// the checks that made it safe would not apply. [Settings](Self::settings) have already had their effect.
    pub fn run_plan(&self, plan: &Plan) -> Result<Estimates> {
        let rule = format!("auto or the plan's {}", plan.method);
        require([Method::Auto, plan.method].contains(&self.method), "the method", &rule, self.method)?;
        self.report(Some(plan))
    }

    fn report(&self, plan: Option<&Plan>) -> Result<Estimates> {
        self.save_plan.map(|path| PLAN.check_replaceable(path)).transpose()?;
        let checkpoint = self.checkpoint.map(Checkpoint::open).transpose()?.flatten();
        let seed = self.seed.or(checkpoint.as_ref().map(|checkpoint| checkpoint.owner.identity.seed));
        let mut is_finished = false;
        let (outcome, mut report) = self.drive(seed, |driver| {
            if plan.is_some() || self.shard.is_some() || self.checkpoint.or(self.save_plan).is_some() {
                self.identify(driver, plan, checkpoint.as_ref())?;
            }
            self.request.require_room(driver.model, driver.shard())?;
            driver.run(plan, checkpoint)?;
            is_finished = true;
            driver.draw()
        })?;
        match outcome {
            Err(Error::Unreliable(cause)) => report.distrust(cause),
            Err(Error::Interrupted) => report.interrupt(is_finished),
            outcome => outcome?,
        }
        Ok(report)
    }

    /// Marks what the job will store as its own, and refuses what another job stored.
    fn identify(
        &self,
        driver: &mut Driver<'_>,
        plan: Option<&Plan>,
        checkpoint: Option<&Checkpoint>,
    ) -> Result<()> {
        driver.posterior = Signature::of(driver.model, &self.fingerprint)?;
        let is_fitted = driver.model.has_fitted_coordinates();
        let difference =
            |plan: &Plan| plan.posterior.difference(&driver.posterior, plan.is_checked() || !is_fitted);
        if let Some(difference) = plan.and_then(difference) {
            return Err(Error::Input(format!("the plan and this job do not match: {difference}")));
        }
        let identity =
            Identity { posterior: driver.posterior.clone(), method: self.method, seed: driver.report.seed };
        driver.report.part = self.shard.map(|shard| Part::new(shard, identity.clone(), self.goal, is_fitted));
        if let Some(path) = self.checkpoint {
            let owner = Owner {
                identity,
                shard: self.shard.unwrap_or(Shard::WHOLE),
                settings: Fingerprint::default().with_fields(&self.settings).to_string(),
            };
            checkpoint
                .map(|checkpoint| checkpoint.require_owner(path, &owner, self.goal, is_fitted))
                .transpose()?;
            driver.saver = Some(Saver::new(path, owner, self.checkpoint_every));
        }
        Ok(())
    }

    /// Checks the options, runs `work`, and records its cost.
    fn drive<T: Send>(
        &self,
        seed: Option<u64>,
        work: impl FnOnce(&mut Driver<'_>) -> Result<T> + Send,
    ) -> Result<(Result<T>, Estimates)> {
        let clock = Instant::now();
        self.validate()?;
        // Below 2⁵³ a seed survives readers of JSON that hold every number as a float.
        let seed = seed.unwrap_or_else(|| rand::random::<u64>() >> 11);
        Scheduler::new(self.threads, self.observer)?.enter(|scheduler| {
            // The user's code is also called on this thread, outside any job, and its panics must become errors.
            let guard = Scheduler::new(Some(1), &())?;
            let model = guard.inline(|_| Model::reporting(self.target, self.own, &self.test_functions))?;
            let mut driver = Driver {
                options: self,
                model: &model,
                scheduler,
                posterior: Signature::default(),
                saver: None,
                clock,
                seconds_before: 0.0,
                failures: Vec::new(),
                inherited: None,
                plan_used: None,
                report: Estimates::new(self.method, seed, self.confidence, self.interval),
            };
            let outcome = guard.inline(|_| work(&mut driver));
            driver.report.gradient_evaluations = scheduler.work();
            if let Some(diagnostics) = &mut driver.report.diagnostics {
                diagnostics.non_finite_evaluations = scheduler.faults();
            }
            driver.report.seconds = driver.seconds();
            driver.report.seal(&driver.failures);
            Ok((outcome, driver.report))
        })
    }

    /// Refuses options that are out of range or at odds, without calling the target.
    pub fn validate(&self) -> Result<()> {
        self.goal.validate(self.shard.unwrap_or(Shard::WHOLE))?;
        for (name, mass) in [("confidence", self.confidence), ("interval", self.interval)] {
            require(mass > 0.0 && mass < 1.0, name, "between 0 and 1", mass)?;
        }
        if self.shard.is_some() && self.seed.is_none() {
            return Err(Error::Input("a shard needs a seed, which all the parts of its job share".into()));
        }
        self.request.validate()?;
        self.settings.validate(self.method)
    }
}
