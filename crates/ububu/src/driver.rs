//! The course of a job: tune, run, fall back to another method, and resume from a checkpoint.

use std::time::Instant;

use ububu_core::{Error, Result};
use ububu_mlmc::{Budget, Progress, Scheduler, Sum, Telescope};

use crate::checkpoint::{Checkpoint, Failure, MainRun, Saver};
use crate::goal::Goal;
use crate::identity::Signature;
use crate::metered::BOUNDARY;
use crate::model::Model;
use crate::sampler::Extra;
use crate::tune::{Survey, Tuner};
use crate::{Estimates, Estimator, Method, Plan, Shard};

/// One sitting of a job.
pub(crate) struct Driver<'a> {
    pub options: &'a Estimator<'a>,
    pub model: &'a Model<'a>,
    pub scheduler: &'a Scheduler<'a>,
    pub posterior: Signature,
    pub saver: Option<Saver>,
    pub clock: Instant,
    /// The time that earlier sittings took.
    pub seconds_before: f64,
    /// The main runs that have failed in this sitting.
    pub failures: Vec<Failure>,
    pub report: Estimates,
}

impl<'a> Driver<'a> {
    pub fn seconds(&self) -> f64 {
        self.seconds_before + self.clock.elapsed().as_secs_f64()
    }

    pub fn plan(&mut self) -> Result<Plan> {
        self.with_method(|_, _, plan| Ok(plan))
    }

    /// Fills in the report, by the `given` plan or else by tuning.
    pub fn run(&mut self, given: Option<&Plan>, checkpoint: Option<Checkpoint>) -> Result<()> {
        let mut remembered = Vec::new();
        if let Some(Checkpoint { seconds, run, progress, .. }) = checkpoint {
            if given.is_some_and(|plan| (&plan.sampler, plan.law) != (&run.plan.sampler, run.plan.law)) {
                return Err(Error::Input(
                    "the checkpoint was made with another plan than the one given".into(),
                ));
            }
            (self.seconds_before, self.failures) = (seconds, run.failures.clone());
            self.scheduler.set_work(run.work_before + progress.work());
            self.tuner().widen_blocks_for(&run.plan.reference)?;
            match self.conclude(run, progress) {
                // What follows a failure needs the tuner as it then stood, so go the same way again.
                Err(Error::Unreliable(_)) => remembered = std::mem::take(&mut self.failures),
                outcome => return outcome,
            }
            self.scheduler.set_work(0);
        }
        let mut execute = |driver: &mut Self, tuner: &Tuner<'_>, plan: Plan| {
            let seed = tuner.main_seed();
            let Some(index) = remembered.iter().position(|failure| failure.method == plan.method) else {
                return driver.begin(tuner, plan, seed);
            };
            Err(driver.fail(remembered.remove(index)))
        };
        let Some(plan) = given else { return self.with_method(execute) };
        self.report.method = plan.method;
        let tuner = self.tuner();
        tuner.widen_blocks_for(&plan.reference)?;
        execute(self, &tuner, plan.clone())
    }

    fn tuner(&self) -> Tuner<'a> {
        let Estimator { settings, goal, method, .. } = self.options;
        Tuner::new(self.model, self.scheduler, settings, *goal, *method, self.report.seed)
    }

    fn shard(&self) -> Shard {
        self.options.shard.unwrap_or(Shard::WHOLE)
    }

    /// Gives `work` the plan of the chosen method. Under `auto` that is UBUBU, and then coupled HMC if UBUBU
    /// fails a check, in tuning or in `work`.
    fn with_method<T>(
        &mut self,
        mut work: impl FnMut(&mut Self, &Tuner<'_>, Plan) -> Result<T>,
    ) -> Result<T> {
        let (tuner, requested) = (self.tuner(), self.options.method);
        let survey = Survey::of(&tuner)?;
        tuner.take_pace(self.clock.elapsed().as_secs_f64());
        let mut attempt = |method, reason: Option<String>| {
            self.report.method = method;
            self.report.messages = Vec::from_iter(reason.clone());
            loop {
                let outcome = tuner.plan(method, &survey).and_then(|mut plan| {
                    plan.messages.splice(0..0, reason.clone());
                    plan.posterior = self.posterior.clone();
                    work(self, &tuner, plan)
                });
                let is_new_boundary = matches!(&outcome, Err(Error::Unreliable(cause)) if cause == BOUNDARY)
                    && !tuner.has_met_boundary.replace(true);
                // Metropolis chains get a boundary right, once they drop their controls.
                if !(is_new_boundary && method.is_metropolis()) {
                    return outcome;
                }
            }
        };
        let outcome = if requested == Method::Auto {
            let reason =
                "using ububu: the posterior is smooth, and chains on shared noise come together quickly";
            match attempt(Method::Ububu, Some(reason.into())) {
                Err(Error::Unreliable(cause)) => {
                    attempt(Method::CoupledHmc, Some(format!("using coupled-hmc: {cause}")))
                }
                outcome => outcome,
            }
        } else {
            attempt(requested, None)
        };
        outcome.map_err(|error| match error {
            Error::Unreliable(cause) => {
                Error::Unreliable(format!("{cause}. {}", survey.advice(self.report.method)))
            }
            error => error,
        })
    }

    fn begin(&mut self, tuner: &Tuner<'_>, plan: Plan, seed: u64) -> Result<()> {
        let goal = self.options.goal;
        let timed = |seconds| tuner.replicas_within(&plan, seconds - self.seconds());
        let budget = goal.budget(&plan, self.shard(), timed)?;
        let (work_before, failures) = (self.scheduler.work(), self.failures.clone());
        let run = MainRun {
            plan,
            seed,
            goal,
            earlier_goals: Vec::new(),
            budget,
            earlier_replicas: 0,
            work_before,
            failures,
        };
        let progress = Progress::default();
        self.save(&run, &progress)?;
        self.conclude(run, progress)
    }

    /// Takes a main run as far as it can go, and reports on it.
    fn conclude(&mut self, mut run: MainRun, mut progress: Progress<Extra>) -> Result<()> {
        self.report.method = run.plan.method;
        self.report.messages.clone_from(&run.plan.messages);
        let (outcome, sum) = if self.is_coarser_than(run.goal) && !progress.is_complete() {
            (Ok(()), self.withdraw(&mut run, progress)?)
        } else {
            let outcome =
                self.advance(&run, &mut progress).and_then(|()| self.extend(&mut run, &mut progress));
            if let Ok(()) | Err(Error::Interrupted) = outcome {
                // From here on a file that cannot be written must not cost the result too.
                self.report.unsaved = self.save(&run, &progress).err().map(|error| error.to_string());
            }
            (outcome, progress.into_sum())
        };
        let is_stopped = matches!(outcome, Err(Error::Interrupted));
        let checked = match (outcome, sum) {
            (Ok(()) | Err(Error::Interrupted), Some(sum)) => {
                self.report.fill(self.model, &run.plan, &sum, (!is_stopped).then_some(run.goal))
            }
            (Err(Error::Interrupted), None) => Ok(()),
            (outcome, _) => outcome,
        };
        match checked {
            Ok(()) => self.finish(&run),
            Err(Error::Unreliable(cause)) if is_stopped => {
                self.report.messages.push(format!("so far, {cause}"))
            }
            Err(Error::Unreliable(cause)) => {
                return Err(self.fail(Failure {
                    method: run.plan.method,
                    cause,
                    work: self.scheduler.work(),
                }));
            }
            Err(error) => return Err(error),
        }
        if is_stopped { Err(Error::Interrupted) } else { Ok(()) }
    }

    /// Saves the plan of a run that passed its checks, and says if the job's own goal would not repeat it.
    fn finish(&mut self, run: &MainRun) {
        if let Some(Err(error)) = self.options.save_plan.map(|path| run.plan.save(path)) {
            self.report.unsaved.get_or_insert(error.to_string());
        }
        if run.goal != self.options.goal || !run.earlier_goals.is_empty() {
            let goals: Vec<_> = run.earlier_goals.iter().chain([&run.goal]).map(Goal::to_string).collect();
            self.report
                .messages
                .push(format!("the checkpoint's run aimed for {}", goals.join(", and then for ")));
        }
    }

    fn is_coarser_than(&self, goal: Goal) -> bool {
        self.options.goal.effort_beside(goal).is_some_and(|effort| effort < 1.0)
    }

    /// What an unfinished run has for a job that asks for less: the result that it was extended from. The
    /// checkpoint is left as it is.
    fn withdraw(&self, run: &mut MainRun, progress: Progress<Extra>) -> Result<Option<Sum<Extra>>> {
        let asked = self.options.goal;
        match run.earlier_goals.pop() {
            Some(earlier) if earlier == asked || self.is_coarser_than(earlier) => run.goal = earlier,
            _ => {
                return Err(Error::Input(format!(
                    "the checkpoint is on its way to {}, and cannot stop at {asked}. Finish it, or use another file",
                    run.goal
                )));
            }
        }
        Ok(progress.into_earlier_sum())
    }

    fn advance(&mut self, run: &MainRun, progress: &mut Progress<Extra>) -> Result<()> {
        let (plan, scheduler) = (&run.plan, self.scheduler);
        let setting = plan.setting(self.model);
        let telescope = Telescope::new(plan.law, run.seed).shard(self.shard().index());
        let after_block = &mut |progress: &Progress<Extra>| match &self.saver {
            Some(saver) if saver.is_due() => self.save(run, progress),
            _ => Ok(()),
        };
        telescope.resume(&plan.sampler.levels(setting)?, run.budget, scheduler, progress, after_block)
    }

    /// Takes a complete run further, if the job asks for more than it was made for. The old replicas' weight
    /// follows from the goals and the counts alone, so the result stays unbiased.
    fn extend(&mut self, run: &mut MainRun, progress: &mut Progress<Extra>) -> Result<()> {
        let goal = self.options.goal;
        let Some(effort) = goal.effort_beside(run.goal).filter(|&effort| effort > 1.0) else { return Ok(()) };
        let work = self.scheduler.work();
        let timed = |seconds| self.tuner().replicas_within(&run.plan, seconds * (1.0 - 1.0 / effort));
        let (budget, kept) = match (goal.budget(&run.plan, self.shard(), timed)?, run.budget) {
            (Budget::Replicas(count), Budget::Replicas(latest)) => {
                run.earlier_replicas += latest;
                let done = if let Goal::Replicas(_) = goal { run.earlier_replicas } else { 0 };
                let more = count.saturating_sub(done).max(2);
                (Budget::Replicas(more), run.earlier_replicas as f64 / (run.earlier_replicas + more) as f64)
            }
            (budget, _) => (budget, 1.0 / effort),
        };
        run.work_before += self.scheduler.work() - work;
        run.earlier_goals.push(std::mem::replace(&mut run.goal, goal));
        run.budget = budget;
        progress.extend(kept);
        self.advance(run, progress)
    }

    fn save(&mut self, run: &MainRun, progress: &Progress<Extra>) -> Result<()> {
        let seconds = self.seconds();
        self.saver.as_mut().map_or(Ok(()), |saver| saver.save(seconds, run, progress))
    }

    fn fail(&mut self, failure: Failure) -> Error {
        self.scheduler.set_work(failure.work);
        let error = Error::Unreliable(failure.cause.clone());
        self.failures.push(failure);
        error
    }
}
