use std::time::Instant;

use ububu_core::{Error, Quantities, Result, Target, require};
use ububu_mlmc::{Budget, Observer, Scheduler};

use crate::model::{BOUNDARY, Model};

use crate::sampler::{Setting, Task};
use crate::tune::{Survey, Tuner};
use crate::{Estimates, Method, Plan, Settings};

/// What a run aims for.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Goal {
    Precision(f64),
    Replicas(u64),
}

/// The front door: a target, some options, and [`run`](Self::run).
#[derive(Clone)]
#[must_use]
pub struct Estimator<'a> {
    target: &'a dyn Target,
    test_functions: Vec<&'a dyn Quantities>,
    observer: &'a dyn Observer,
    goal: Goal,
    method: Method,
    confidence: f64,
    interval: f64,
    seed: Option<u64>,
    threads: Option<usize>,
    settings: Settings,
}

impl<'a> Estimator<'a> {
    /// Estimates the mean, sd and quantiles of each of the target's quantities, to precision 0.01.
    pub fn new(target: &'a dyn Target) -> Self {
        Self {
            target,
            test_functions: Vec::new(),
            observer: &(),
            goal: Goal::Precision(0.01),
            method: Method::Auto,
            confidence: 0.95,
            interval: 0.95,
            seed: None,
            threads: None,
            settings: Settings::default(),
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

    /// Reports progress to `observer`, which can also cancel the run.
    pub fn observer(self, observer: &'a dyn Observer) -> Self {
        Self { observer, ..self }
    }

    /// Fixes some of the values that the tuner would choose.
    pub fn settings(self, settings: Settings) -> Self {
        Self { settings, ..self }
    }

    /// Tunes, runs and reports. A posterior that defeats the method is not an `Err`, but a result whose
    /// status is [`Unreliable`](crate::Status::Unreliable).
    pub fn run(&self) -> Result<Estimates> {
        self.report(self.method, |tuner, report| {
            let survey = Survey::of(tuner)?;
            self.with_method(tuner, &survey, report, |plan, report| self.execute(tuner, &plan, report))
        })
    }

    /// Tunes only. A posterior that defeats the method gives [`Error::Unreliable`].
    pub fn plan(&self) -> Result<Plan> {
        self.start(self.method, |tuner, report| {
            self.with_method(tuner, &Survey::of(tuner)?, report, |plan, _| Ok(plan))
        })?
        .0
    }

    /// Runs a plan made for the same target and test functions, with no tuning.
    pub fn run_plan(&self, plan: &Plan) -> Result<Estimates> {
        self.report(plan.method, |tuner, report| {
            let (dim, quantities) = (tuner.model.dim(), tuner.model.names.len());
            require(
                plan.reference.dim() == dim,
                "the plan's dimension",
                &dim.to_string(),
                plan.reference.dim(),
            )?;
            let planned = plan.readout.len();
            require(
                planned == quantities,
                "the plan's number of quantities",
                &quantities.to_string(),
                planned,
            )?;
            tuner.widen_blocks_for(&plan.reference)?;
            self.execute(tuner, plan, report)
        })
    }

    /// Gives `work` the plan of the chosen method. Under `auto` that is UBUBU, and then coupled HMC if UBUBU
    /// fails a check, in tuning or in `work`.
    fn with_method<T>(
        &self,
        tuner: &Tuner<'_>,
        survey: &Survey,
        report: &mut Estimates,
        work: impl Fn(Plan, &mut Estimates) -> Result<T>,
    ) -> Result<T> {
        let mut attempt = |method, reason: Option<String>| {
            report.method = method;
            report.messages = Vec::from_iter(reason.clone());
            loop {
                let outcome = tuner.plan(method, survey).and_then(|mut plan| {
                    plan.messages.splice(0..0, reason.clone());
                    work(plan, report)
                });
                let is_new_boundary = matches!(&outcome, Err(Error::Unreliable(cause)) if cause == BOUNDARY)
                    && !tuner.has_met_boundary.replace(true);
                // Metropolis chains get a boundary right, once they drop their controls.
                if !(is_new_boundary && method.is_metropolis()) {
                    return outcome;
                }
            }
        };
        let outcome = if self.method == Method::Auto {
            let reason =
                "using ububu: the posterior is smooth, and chains on shared noise come together quickly";
            match attempt(Method::Ububu, Some(reason.into())) {
                Err(Error::Unreliable(cause)) => {
                    attempt(Method::CoupledHmc, Some(format!("using coupled-hmc: {cause}")))
                }
                outcome => outcome,
            }
        } else {
            attempt(self.method, None)
        };
        outcome.map_err(|error| match error {
            Error::Unreliable(cause) => {
                Error::Unreliable(format!("{cause}. {}", survey.advice(report.method)))
            }
            error => error,
        })
    }

    fn execute(&self, tuner: &Tuner<'_>, plan: &Plan, report: &mut Estimates) -> Result<()> {
        let budget = match self.goal {
            Goal::Replicas(replicas) => Budget::Replicas(replicas),
            Goal::Precision(precision) => Budget::Precision {
                precision,
                variance_forecast: plan.variance_forecast,
                least_replicas: plan.least_replicas,
            },
        };
        let setting = Setting { model: tuner.model, reference: &plan.reference, readout: &plan.readout };
        let task = Task::Main { law: plan.law, budget, seed: tuner.main_seed() };
        let sum = plan.sampler.run(setting, task, tuner.scheduler)?;
        report.fill(tuner.model, plan, &sum, self.goal)
    }

    fn report(
        &self,
        method: Method,
        work: impl FnOnce(&Tuner<'_>, &mut Estimates) -> Result<()>,
    ) -> Result<Estimates> {
        let (outcome, mut report) = self.start(method, work)?;
        match outcome {
            Err(Error::Unreliable(cause)) => report.distrust(cause),
            outcome => outcome?,
        }
        Ok(report)
    }

    /// Checks the options, runs `work`, and records its cost.
    fn start<T>(
        &self,
        method: Method,
        work: impl FnOnce(&Tuner<'_>, &mut Estimates) -> Result<T>,
    ) -> Result<(Result<T>, Estimates)> {
        let clock = Instant::now();
        self.validate()?;
        // Below 2⁵³ a seed survives readers of JSON that hold every number as a float.
        let seed = self.seed.unwrap_or_else(|| rand::random::<u64>() >> 11);
        let scheduler = Scheduler::new(self.threads, self.observer)?;
        let model = scheduler.inline(|_| Model::new(self.target, &self.test_functions))?;
        let tuner = Tuner::new(&model, &scheduler, &self.settings, self.goal, self.method, seed);
        let mut report = Estimates::new(method, seed, self.confidence, self.interval);
        // Tuning also calls the user's code on this thread, outside any job.
        let outcome = scheduler.inline(|_| work(&tuner, &mut report));
        report.gradient_evaluations = scheduler.work();
        report.seconds = clock.elapsed().as_secs_f64();
        Ok((outcome, report))
    }

    fn validate(&self) -> Result<()> {
        match self.goal {
            Goal::Precision(precision) => {
                require((1e-6..=1.0).contains(&precision), "precision", "from 0.000001 to 1", precision)?;
            }
            Goal::Replicas(replicas) => Budget::Replicas(replicas).validate()?,
        }
        for (name, mass) in [("confidence", self.confidence), ("interval", self.interval)] {
            require(mass > 0.0 && mass < 1.0, name, "between 0 and 1", mass)?;
        }
        self.settings.validate(self.method)
    }
}
