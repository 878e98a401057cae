//! The `ububu` command.

mod allocator;
mod arguments;
mod claims;
mod estimating;
mod example;
mod fit;
mod job_file;
mod outcome;
mod output;
mod plan;
mod progress;
mod signals;
mod stan;
mod task;

use std::path::PathBuf;
use std::process::ExitCode;

use arguments::Command;
use claims::Claims;
use clap::{ArgMatches, CommandFactory, FromArgMatches};
use outcome::Outcome;
use output::Outputs;
use ububu::{Error, Result};
use ububu_job::Report;

fn main() -> ExitCode {
    allocator::note_limit();
    let matches = Command::command().get_matches();
    let command = Command::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    execute(command, &matches).unwrap_or_else(Outcome::from).code().into()
}

fn execute(command: Command, matches: &ArgMatches) -> Result<Outcome> {
    signals::listen().map_err(|error| Error::Threads(error.to_string()))?;
    match command {
        Command::Run { file, .. } => {
            let given = matches.subcommand_matches("run").expect("it is the subcommand");
            task::run_all(job_file::read(&file, given)?, Some(&file))
        }
        Command::Merge { parts, outputs } => republish(&parts, &outputs, || {
            Report::merge(parts.iter().map(|path| Report::open(path)).collect::<Result<_>>()?)
        }),
        Command::Report { result, outputs } => {
            republish(std::slice::from_ref(&result), &outputs, || Report::open(&result))
        }
        Command::Plan(plan) => Ok(output::print(&(plan.report()? + "\n")).into()),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Command::command(), "ububu", &mut script);
            Ok(output::print(&String::from_utf8_lossy(&script)).into())
        }
        estimating => {
            let task = estimating.task().expect("every other subcommand estimates");
            task.validate()?;
            task::run_all(vec![task], None)
        }
    }
}

/// Publishes a result that comes from stored ones.
fn republish(
    inputs: &[PathBuf],
    outputs: &Outputs,
    load: impl FnOnce() -> Result<Report>,
) -> Result<Outcome> {
    let mut claims = Claims::default();
    inputs.iter().for_each(|path| claims.read(path));
    outputs.files().try_for_each(|(option, path)| claims.write(path, option))?;
    Ok(match outputs.publish(&load()?, outputs.takes_standard_output()) {
        // It was the run that was interrupted, and not this command.
        Outcome::Interrupted => Outcome::Untrustworthy,
        outcome => outcome,
    })
}
