//! Running one job or many, and publishing what they give.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use ububu::{Draws, Error, Result};
use ububu_job::{Example, Job, Model};

use crate::claims::{Claims, identity};
use crate::estimating::Estimating;
use crate::outcome::{Outcome, printable, tell};
use crate::output::{self, Outputs};
use crate::progress::Progress;
use crate::signals;

/// A job, and where its result goes.
pub struct Task {
    /// What it is called, if it is one of a file's list.
    pub name: Option<String>,
    job: Job,
    outputs: Outputs,
}

impl Task {
    pub fn new(mut model: Model, estimating: Estimating, mut outputs: Outputs) -> Self {
        let mut options = ububu_job::Options::from(estimating);
        // A Stan job's record has them under its model.
        if let Model::Stan(stan) = &mut model {
            stan.only = std::mem::take(&mut options.only);
        }
        for path in inputs(&mut model).into_iter().chain(outputs.paths_mut()) {
            *path = options.expand(path);
        }
        Self { name: None, job: Job { model, options }, outputs }
    }

    /// Refuses options that no model could run with.
    pub fn validate(&self) -> Result<()> {
        self.job.options.validate()?;
        match self.written().into_iter().find(|(_, path)| path.to_string_lossy().contains("{shard}")) {
            Some((option, _)) => {
                Err(Error::Input(format!("the path of {option} has {{shard}}, but there is no --shard")))
            }
            None => Ok(()),
        }
    }

    /// Every file that the task writes, after the option that names it.
    fn written(&self) -> Vec<(&'static str, PathBuf)> {
        let options = &self.job.options;
        let stores = [("--checkpoint", &options.checkpoint), ("--save-plan", &options.save_plan)];
        let stores =
            stores.into_iter().filter_map(|(option, path)| Some((option, options.expand(path.as_ref()?))));
        let draws = options.draws.iter().flat_map(|path| Draws::files(&options.expand(path)));
        stores
            .chain(draws.map(|path| ("--draws", path)))
            .chain(self.outputs.files().map(|(option, path)| (option, path.to_owned())))
            .collect()
    }

    fn run(&self, is_quiet: bool) -> Outcome {
        if let Some(name) = &self.name {
            tell("job", name);
        }
        // The bar clears itself at the end of this statement, before anything is printed.
        let report = self.job.run(&Progress::on_terminal());
        report.map_or_else(Outcome::from, |report| {
            if let Some(name) = self.name.as_ref().filter(|_| !is_quiet) {
                // If standard output has failed, the table will say so.
                _ = output::print(&format!("\n# job {}\n", printable(name)));
            }
            self.outputs.publish(&report, is_quiet)
        })
    }
}

/// The files that define a model.
fn inputs(model: &mut Model) -> Vec<&mut PathBuf> {
    match model {
        Model::Fit(fit) => fit.predict.iter_mut().chain(&mut fit.codebook).chain([&mut fit.data]).collect(),
        Model::Stan(stan) => stan.data.iter_mut().chain(&mut stan.init).chain([&mut stan.program]).collect(),
        Model::Example(Example::Football { data }) => vec![data],
        _ => Vec::new(),
    }
}

/// Checks every task's files, and then runs each in turn. Only a signal keeps the rest from running.
pub fn run_all(mut tasks: Vec<Task>, job_file: Option<&Path>) -> Result<Outcome> {
    check_files(&mut tasks, job_file)?;
    let is_quiet = tasks.iter().any(|task| task.outputs.takes_standard_output());
    let outcomes: Vec<_> =
        tasks.iter().map_while(|task| (!signals::rearm()).then(|| task.run(is_quiet))).collect();
    let skipped = (outcomes.len() < tasks.len()).then_some(Outcome::Interrupted);
    let worst = outcomes.iter().copied().chain(skipped).max().unwrap_or(Outcome::Success);
    if tasks.len() > 1 && worst != Outcome::Success {
        let words = outcomes.iter().map(|outcome| outcome.word()).chain(std::iter::repeat("not started"));
        let lines = tasks
            .iter()
            .zip(words)
            .filter_map(|(task, word)| Some(format!("\n  {}: {word}", task.name.as_ref()?)));
        worst.because(&format!("not every job succeeded{}", lines.collect::<String>()));
    }
    Ok(worst)
}

fn check_files(tasks: &mut [Task], job_file: Option<&Path>) -> Result<()> {
    let (mut claims, mut saved_plans) = (Claims::default(), HashSet::new());
    job_file.into_iter().for_each(|path| claims.read(path));
    for Task { job: Job { model, options }, .. } in &mut *tasks {
        inputs(model).into_iter().for_each(|path| claims.read(path));
        // A job may use the plan that an earlier one saves.
        let used = options.use_plan.iter().map(|path| options.expand(path));
        used.filter(|path| !saved_plans.contains(&identity(path))).for_each(|path| claims.read(&path));
        saved_plans.extend(options.save_plan.iter().map(|path| identity(&options.expand(path))));
    }
    for task in &*tasks {
        let owner = task.name.as_ref().map(|name| format!(" of job {name}")).unwrap_or_default();
        for (option, path) in task.written() {
            if output::is_standard_output(&path) && task.outputs.files().all(|(other, _)| other != option) {
                return Err(Error::Input(format!("{option}{owner} needs a file, not standard output")));
            }
            claims.write(&path, &format!("{option}{owner}"))?;
        }
    }
    Ok(())
}
