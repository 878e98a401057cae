//! The `ububu` command.

mod arguments;
mod output;
mod plan;
mod progress;
mod stan;

use std::io::Write;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use arguments::{Command, Estimating};
use clap::Parser;
use output::Destination;
use progress::Progress;
use ububu::{Error, Result, Status};
use ububu_job::{Job, Model};

const FAILED: u8 = 1;
const BAD_INPUT: u8 = 2;
const UNTRUSTWORTHY: u8 = 3;
const INTERRUPTED: u8 = 130;

/// Why a command stopped early.
struct Failure {
    code: u8,
    message: String,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let code = match error {
            Error::Input(_) => BAD_INPUT,
            Error::Unreliable(_) => UNTRUSTWORTHY,
            Error::Interrupted => INTERRUPTED,
            _ => FAILED,
        };
        Self { code, message: error.to_string() }
    }
}

fn main() -> ExitCode {
    // If this fails, the signal's default action still ends the process.
    let always = Arc::new(AtomicBool::new(true));
    _ = signal_hook::flag::register_conditional_shutdown(
        signal_hook::consts::SIGINT,
        INTERRUPTED.into(),
        always,
    );
    let outcome = match Command::parse() {
        Command::Fit { regression, estimating } => estimate(Model::Fit(regression.into()), estimating),
        Command::Stan { program, estimating } => estimate(Model::Stan(program.into()), estimating),
        Command::Example { target, estimating } => estimate(Model::Example(target.into()), estimating),
        Command::Plan(plan) => {
            plan.report().map_err(Failure::from).and_then(|text| Destination::StandardOutput.write(&text))
        }
    };
    outcome.map_or_else(
        |failure| {
            tell("error", &failure.message);
            failure.code.into()
        },
        |()| ExitCode::SUCCESS,
    )
}

/// Writes a message to standard error. It may quote the user's text, which must not drive the terminal.
fn tell(kind: &str, message: &str) {
    let message = message.replace(|letter: char| letter.is_control() && letter != '\n', "\u{fffd}");
    _ = writeln!(std::io::stderr(), "{kind}: {message}");
}

fn estimate(model: Model, estimating: Estimating) -> Result<(), Failure> {
    let json = estimating.json.as_deref().map(|path| Destination::checked(path, &model)).transpose()?;
    let job = Job { model, options: estimating.into() };
    let report = job.run(&Progress::on_terminal())?;

    let mut notes = report.estimates.messages.clone();
    let cause = notes.pop_if(|_| report.estimates.status != Status::Ok);
    notes.iter().for_each(|note| tell("note", note));
    if json != Some(Destination::StandardOutput) {
        Destination::StandardOutput.write(&report.to_string())?;
    }
    if let Some(json) = json {
        json.write(&report.to_json())?;
    }
    cause.map_or(Ok(()), |cause| Err(Error::Unreliable(format!("no trustworthy estimate: {cause}")).into()))
}
