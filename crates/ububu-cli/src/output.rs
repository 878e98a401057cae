//! Where results go.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use clap::Args;
use ububu::{Error, Result, Status};
use ububu_job::Report;

use crate::outcome::{Outcome, tell};

/// The files that a result is written to.
#[derive(Args)]
#[command(next_help_heading = "Output (`-` is standard output, which then holds nothing else)")]
pub struct Outputs {
    /// Write the whole result as JSON, which `merge` and `report` read
    #[arg(long, global = true, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Write the estimates as CSV
    #[arg(long, global = true, value_name = "FILE")]
    csv: Option<PathBuf>,
    /// Write a report as one self-contained web page
    #[arg(long, global = true, value_name = "FILE")]
    html: Option<PathBuf>,
}

/// Turns a result into the text of one kind of file.
type Format = fn(&Report) -> String;

impl Outputs {
    pub fn paths_mut(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        [&mut self.json, &mut self.csv, &mut self.html].into_iter().flatten()
    }

    fn wanted(&self) -> impl Iterator<Item = (&'static str, &Path, Format)> {
        let all: [(_, _, Format); 3] = [
            ("--json", &self.json, |report| report.to_json() + "\n"),
            ("--csv", &self.csv, Report::to_csv),
            ("--html", &self.html, Report::to_html),
        ];
        all.into_iter().filter_map(|(option, path, format)| Some((option, path.as_deref()?, format)))
    }

    /// Each file, after the option that names it.
    pub fn files(&self) -> impl Iterator<Item = (&'static str, &Path)> {
        self.wanted().map(|(option, path, _)| (option, path))
    }

    pub fn takes_standard_output(&self) -> bool {
        self.files().any(|(_, path)| is_standard_output(path))
    }

    /// Tells the notes, writes every file that can be written, and prints the table unless `is_quiet`.
    pub fn publish(&self, report: &Report, is_quiet: bool) -> Outcome {
        let mut notes = report.estimates.messages.clone();
        let cause = notes.pop_if(|_| report.estimates.status != Status::Ok).unwrap_or_default();
        notes.iter().for_each(|note| tell("note", note));
        // Files come first, since a pager can hold up standard output for ever.
        let mut wanted: Vec<_> = self.wanted().collect();
        wanted.sort_by_key(|&(_, path, _)| is_standard_output(path));
        let mut results: Vec<_> =
            wanted.iter().map(|(_, path, format)| write(path, &format(report))).collect();
        if !is_quiet {
            results.push(print(&format!("{report}\n")));
        }
        results.extend(report.estimates.unsaved.clone().map(|cause| Err(Error::Write(cause))));
        let verdict = match report.estimates.status {
            Status::Ok => {
                report.shortfall().map_or(Outcome::Success, |what| Outcome::Untrustworthy.because(what))
            }
            Status::Interrupted => Outcome::Interrupted.because(&cause),
            _ => Outcome::Untrustworthy.because(&format!("no trustworthy estimate: {cause}")),
        };
        // After a failed write, no other code may suggest that the files are there.
        results
            .into_iter()
            .map(Outcome::from)
            .max()
            .filter(|&worst| worst != Outcome::Success)
            .unwrap_or(verdict)
    }
}

pub fn is_standard_output(path: &Path) -> bool {
    ["-", "/dev/stdout", "/dev/fd/1", "/proc/self/fd/1"].iter().any(|name| path == Path::new(name))
}

/// Whether a path names something that the shell has opened. Were that a file, replacing it would lose what
/// else is written there.
fn is_descriptor(path: &Path) -> bool {
    ["/dev/stderr", "/dev/fd", "/proc/self/fd"].iter().any(|name| path.starts_with(name))
}

/// Finds out, without changing it, whether a file can be written.
pub fn check(path: &Path) -> Result<()> {
    if is_standard_output(path) || (is_descriptor(path) && path.exists()) {
        Ok(())
    } else {
        ububu::check_writable(path)
    }
}

fn write(path: &Path, text: &str) -> Result<()> {
    if is_standard_output(path) {
        print(text)
    } else if is_descriptor(path) {
        let stream = File::options().append(true).open(path);
        streamed(stream.and_then(|mut stream| stream.write_all(text.as_bytes())), &path.to_string_lossy())
    } else {
        ububu::write_atomically(path, text.as_bytes())
    }
}

pub fn print(text: &str) -> Result<()> {
    streamed(io::stdout().write_all(text.as_bytes()).and_then(|()| io::stdout().flush()), "standard output")
}

fn streamed(written: io::Result<()>, name: &str) -> Result<()> {
    match written {
        // A reader such as `head` may stop when it has seen enough.
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(Error::Write(format!("cannot write {name}: {error}")))
        }
        _ => Ok(()),
    }
}
