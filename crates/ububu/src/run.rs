//! The course of a job: warm up, tune, run, fall back to another method, and resume from a checkpoint.

use std::time::Instant;

use rand::RngExt;
use ububu_core::{Error, Result};
use ububu_mlmc::{Budget, Progress, Scheduler, Sum, Telescope};

use crate::diagnostics::Diagnosis;
use crate::goal::Goal;
use crate::methods::Extra;
use crate::model::Model;
use crate::persist::checkpoint::{Checkpoint, Contents, Saver};
use crate::persist::identity::Signature;
use crate::select::{self, Attempt};
use crate::summary::{Bottleneck, Inherited};
use crate::warm_up::{Tuner, WarmUp};
use crate::{Estimates, Estimator, Method, Plan, Shard};

/// A job's cost so far.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Work {
    pub gradients: u64,
    /// Those at which the density or its gradient was not finite.
    pub non_finite: u64,
}

/// A main run that failed a check. Tuning is quick to repeat and the run is not, so its end is remembered.
#[derive(Clone, Debug)]
pub(crate) struct Failure {
    pub attempt: Attempt,
    /// All the work until then.
    pub work: Work,
}

impl Failure {
    /// Whether it was the inherited replicas that failed, and not the run.
    pub fn is_disagreement(&self) -> bool {
        matches!(self.attempt.diagnosis, Diagnosis::Disagreement { .. })
    }
}

/// All that is fixed about a main run before its replicas.
pub(crate) struct MainRun {
    pub plan: Plan,
    pub seed: u64,
    pub goal: Goal,
    /// The goals that it reached before it was extended to that one.
    pub earlier_goals: Vec<Goal>,
    /// What is to be spent since the last extension.
    pub budget: Budget,
    /// The replicas of the budgets before that, if they were counts.
    pub earlier_replicas: u64,
    pub work_before: Work,
    pub failures: Vec<Failure>,
    pub inherited: Option<Inherited>,
}

impl MainRun {
    /// The weight of the inherited replicas once the run has reached `goal`.
    pub fn inherited_weight(&self, goal: Goal) -> f64 {
        let effort = goal.effort_beside(*self.earlier_goals.first().unwrap_or(&self.goal)).unwrap_or(1.0);
        self.inherited.as_ref().map_or(0.0, |inherited| inherited.weight / effort)
    }
}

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
    /// The replicas that the next main run takes over.
    pub inherited: Option<Inherited>,
    /// That of the main run that the report comes from.
    pub plan_used: Option<Plan>,
    pub report: Estimates,
}

impl<'a> Driver<'a> {
    pub fn seconds(&self) -> f64 {
        self.seconds_before + self.clock.elapsed().as_secs_f64()
    }

    pub fn plan(&mut self) -> Result<Plan> {
        self.with_method(None, |_, _, plan| Ok(plan))
    }

    /// Fills in the report, by the `given` plan or else by tuning.
    pub fn run(&mut self, given: Option<&Plan>, checkpoint: Option<Checkpoint>) -> Result<()> {
        let mut remembered = Vec::new();
        if let Some(checkpoint) = checkpoint {
            let Some(failures) = self.resume(checkpoint, given)? else { return Ok(()) };
            remembered = failures;
        }
        let is_inheriting = self.inherited.is_some() || remembered.iter().any(Failure::is_disagreement);
        let mut has_run = false;
        self.with_method(given, |driver, tuner, plan| {
            // A run that follows a failed one must not reuse the noise that made it fail, nor one that follows
            // inherited replicas theirs.
            let is_first = !std::mem::replace(&mut has_run, true) && !is_inheriting;
            let seed = if is_first { tuner.seed } else { tuner.stream("main run").generator().random() };
            match remembered.iter().position(|failure| failure.attempt.method == plan.method) {
                Some(index) => Err(driver.fail(remembered.remove(index))),
                None => driver.begin(tuner, plan, seed),
            }
        })
    }

    /// Adds any draws and evidence to the report of a finished run. Their work is counted apart.
    pub fn draw(&mut self) -> Result<()> {
        let (work, shard) = (self.work(), self.shard());
        let plan = self.plan_used.as_ref().expect("a main run has finished");
        let outcome =
            self.options.request.fulfil((self.model, plan), shard, self.scheduler, &mut self.report);
        self.set_work(work);
        outcome
    }

    /// Goes on from a checkpoint. `None` if that ends the job. Otherwise tuning must start again, and this gives the
    /// main runs that are known to fail.
    fn resume(&mut self, checkpoint: Checkpoint, given: Option<&Plan>) -> Result<Option<Vec<Failure>>> {
        let Checkpoint { seconds, goal, contents, progress, .. } = checkpoint;
        self.seconds_before = seconds;
        match contents {
            Contents::Format1 { plan, gradients_before } => {
                if plan.estimands.len() != self.model.names.len() {
                    return Err(Error::Input(
                        "the checkpoint and this job do not match: the quantities differ".into(),
                    ));
                }
                let effort = self.options.goal.effort_beside(goal).unwrap_or(1.0);
                self.inherited = Inherited::of(self.model, &plan, progress, effort);
                self.inherited.iter_mut().for_each(|inherited| inherited.gradients += gradients_before);
            }
            Contents::Run(run) => {
                let is_other = |plan: &Plan| (&plan.sampler, plan.law) != (&run.plan.sampler, run.plan.law);
                if given.is_some_and(|plan| plan.is_checked() && is_other(plan)) {
                    return Err(Error::Input(
                        "the checkpoint was made with another plan than the one given".into(),
                    ));
                }
                let goal = if self.is_coarser_than(run.goal) { run.goal } else { self.options.goal };
                self.inherited =
                    run.inherited.clone().map(|old| Inherited { weight: run.inherited_weight(goal), ..old });
                self.failures.clone_from(&run.failures);
                self.set_work(Work {
                    gradients: run.work_before.gradients + progress.work(),
                    non_finite: run.work_before.non_finite
                        + progress.extras().map(|(_, seen)| seen.non_finite).sum::<u64>(),
                });
                self.tuner(run.plan.method).widen_blocks_for(&run.plan.reference)?;
                // What follows a failure needs the tuner as it then stood, so go the same way again.
                match self.conclude(*run, progress) {
                    Ok(()) => return Ok(None),
                    Err(error) => Diagnosis::of(error)?,
                };
            }
        }
        let gradients = self.inherited.as_ref().map_or(0, |inherited| inherited.gradients);
        self.set_work(Work { gradients, non_finite: 0 });
        Ok(Some(std::mem::take(&mut self.failures)))
    }

    fn tuner(&self, requested: Method) -> Tuner<'a> {
        let Estimator { settings, goal, tuning, .. } = self.options;
        Tuner {
            model: self.model,
            scheduler: self.scheduler,
            settings,
            options: tuning,
            goal: (*goal).into(),
            requested,
            seed: self.report.seed,
            keys_used: Default::default(),
            least_width: 1.into(),
        }
    }

    pub fn shard(&self) -> Shard {
        self.options.shard.unwrap_or(Shard::WHOLE)
    }

    /// Gives `work` the plan of each method that [`select`] chooses, until one passes its checks, in tuning and in
    /// `work`. A `given` plan takes the place of tuning, unless it predates those checks.
    fn with_method<T>(
        &mut self,
        given: Option<&Plan>,
        mut work: impl FnMut(&mut Self, &Tuner<'_>, Plan) -> Result<T>,
    ) -> Result<T> {
        let requested = match given {
            Some(plan) if plan.is_checked() || plan.method != Method::Ububu => plan.method,
            _ => self.options.method,
        };
        let (tuner, written) = (self.tuner(requested), self.model.target.written());
        let refusal = |diagnosis: &Diagnosis, method| Error::Unreliable(diagnosis.refusal(method, written));
        let source = match given.filter(|plan| plan.is_checked()) {
            Some(plan) => tuner.widen_blocks_for(&plan.reference).map(|()| Source::Given(plan))?,
            None => match WarmUp::run(&tuner, self.report.diagnostics.insert(Default::default())) {
                Ok(warm_up) => Source::Tuned(Box::new(warm_up)),
                Err(error) => return Err(refusal(&Diagnosis::of(error)?, requested)),
            },
        };
        if let Source::Tuned(_) = source {
            tuner.take_pace(self.clock.elapsed().as_secs_f64());
        }

        let (mut attempts, mut set_aside) = (Vec::new(), None);
        let diagnostics = match &source {
            Source::Tuned(warm_up) => warm_up.diagnostics.clone(),
            // It has its own notes.
            Source::Given(_) => Default::default(),
        };
        let choices = select::choices(&diagnostics, tuner.options);
        while let Some(method) = select::next_method(requested, choices, &attempts) {
            let mut notes = select::notes((requested, method), &attempts, &diagnostics, written);
            notes.extend(set_aside.clone());
            if given.is_some_and(|plan| !plan.is_checked()) {
                notes.push(
                    "the plan is of format 1, which had fewer checks, so its method was tuned afresh".into(),
                );
            }
            (self.report.method, self.report.messages) = (method, notes.clone());
            let plan = match &source {
                Source::Tuned(warm_up) => tuner.plan(method, warm_up, &attempts),
                Source::Given(_) if select::have_met_boundary(&attempts) => break,
                Source::Given(plan) => Ok((*plan).clone()),
            };
            let outcome = plan.and_then(|mut plan| {
                plan.messages.splice(0..0, notes);
                plan.posterior = self.posterior.clone();
                work(self, &tuner, plan)
            });
            let attempt = match outcome {
                Ok(result) => return Ok(result),
                Err(error) => Attempt { method, diagnosis: Diagnosis::of(error)? },
            };
            if self.inherited.take_if(|inherited| select::discredits(&attempt, inherited.method)).is_some() {
                let cause = attempt.diagnosis.cause(written);
                set_aside =
                    Some(format!("the replicas in the checkpoint of format 1 were set aside: {cause}"));
            }
            attempts.push(attempt);
        }
        let last = attempts.pop().expect("a first method is always tried");
        Err(refusal(&last.diagnosis, last.method))
    }

    fn begin(&mut self, tuner: &Tuner<'_>, plan: Plan, seed: u64) -> Result<()> {
        let (goal, inherited) = (self.options.goal, self.inherited.clone());
        let timed = |seconds| tuner.replicas_within(&plan, seconds - self.seconds());
        let left = 1.0 - inherited.as_ref().map_or(0.0, |inherited| inherited.weight);
        let budget = goal.budget(&plan, self.shard(), left, timed)?;
        let run = MainRun {
            plan,
            seed,
            goal,
            earlier_goals: Vec::new(),
            budget,
            earlier_replicas: 0,
            work_before: self.work(),
            failures: self.failures.clone(),
            inherited,
        };
        let progress = Progress::default();
        self.save(&run, &progress)?;
        self.conclude(run, progress)
    }

    /// Takes a main run as far as it can go, and reports on it.
    fn conclude(&mut self, mut run: MainRun, mut progress: Progress<Extra>) -> Result<()> {
        self.report.method = run.plan.method;
        self.report.messages.clone_from(&run.plan.messages);
        self.report.diagnostics.clone_from(&run.plan.diagnostics);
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
                self.report.fill(self.model, &run, &sum, !is_stopped, &self.options.tuning)
            }
            (Err(Error::Interrupted), None) => Ok(()),
            (outcome, _) => outcome,
        };
        match checked.map_err(Diagnosis::of) {
            Ok(()) => self.finish(&run),
            Err(Ok(diagnosis)) if is_stopped => {
                self.report.messages.push(format!("so far, {}", diagnosis.cause(self.model.target.written())))
            }
            Err(Ok(diagnosis)) => {
                let attempt = Attempt { method: run.plan.method, diagnosis };
                return Err(self.fail(Failure { attempt, work: self.work() }));
            }
            Err(Err(error)) => return Err(error),
        }
        self.plan_used = Some(run.plan);
        if is_stopped { Err(Error::Interrupted) } else { Ok(()) }
    }

    /// Saves the plan of a run that passed its checks, and says if the job's own goal would not repeat it.
    fn finish(&mut self, run: &MainRun) {
        if let Some(Err(error)) = self.options.save_plan.map(|path| run.plan.save(path)) {
            self.report.unsaved.get_or_insert(error.to_string());
        }
        if let Some(Inherited { replicas, .. }) = run.inherited {
            self.report.messages.push(format!("{replicas} replicas come from a checkpoint of format 1"));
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
        let (plan, model, scheduler) = (&run.plan, self.model, self.scheduler);
        let telescope = Telescope::new(plan.law, run.seed).shard(self.shard().index());
        let mut bottleneck = Bottleneck::new(run, &self.model.names, scheduler.observer());
        let after_block = &mut |progress: &Progress<Extra>| {
            bottleneck.update(progress);
            match &self.saver {
                Some(saver) if saver.is_due() => self.save(run, progress),
                _ => Ok(()),
            }
        };
        model.with_transport(&plan.transport, |model| {
            telescope.resume(
                &plan.sampler.levels(plan.setting(model))?,
                run.budget,
                scheduler,
                progress,
                after_block,
            )
        })
    }

    /// Takes a complete run further, if the job asks for more than it was made for. The old replicas' weight
    /// follows from the goals and the counts alone, so the result stays unbiased.
    fn extend(&mut self, run: &mut MainRun, progress: &mut Progress<Extra>) -> Result<()> {
        let goal = self.options.goal;
        let Some(effort) = goal.effort_beside(run.goal).filter(|&effort| effort > 1.0) else { return Ok(()) };
        let before = self.work();
        let timed =
            |seconds| self.tuner(run.plan.method).replicas_within(&run.plan, seconds * (1.0 - 1.0 / effort));
        let [share_before, share] = [run.goal, goal].map(|goal| 1.0 - run.inherited_weight(goal));
        let budget = goal.budget(&run.plan, self.shard(), share, timed)?;
        let (budget, kept) = match (budget, run.budget) {
            (Budget::Replicas(count), Budget::Replicas(latest)) => {
                run.earlier_replicas += latest;
                let done = if let Goal::Replicas(_) = goal { run.earlier_replicas } else { 0 };
                let more = count.saturating_sub(done).max(2);
                (Budget::Replicas(more), run.earlier_replicas as f64 / (run.earlier_replicas + more) as f64)
            }
            (budget, _) => (budget, share_before / (share * effort)),
        };
        run.work_before.gradients += self.work().gradients - before.gradients;
        run.work_before.non_finite += self.work().non_finite - before.non_finite;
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
        self.set_work(failure.work);
        let diagnosis = failure.attempt.diagnosis.clone();
        if let (Diagnosis::Audit { errors }, Some(diagnostics)) = (&diagnosis, &mut self.report.diagnostics) {
            diagnostics.audit_error = Some(*errors);
        }
        self.failures.push(failure);
        diagnosis.into()
    }

    fn work(&self) -> Work {
        Work { gradients: self.scheduler.work(), non_finite: self.scheduler.faults() }
    }

    fn set_work(&self, work: Work) {
        self.scheduler.set_work(work.gradients);
        self.scheduler.set_faults(work.non_finite);
    }
}

/// Where plans come from.
enum Source<'a> {
    Given(&'a Plan),
    Tuned(Box<WarmUp>),
}
