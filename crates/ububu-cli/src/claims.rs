//! The files that a command reads and writes, checked against each other before any work is done.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use ububu::{Error, Result};

use crate::output;

/// What each file is used for. Every input is to be claimed before the first output.
#[derive(Default)]
pub struct Claims(HashMap<PathBuf, String>);

impl Claims {
    pub fn read(&mut self, path: &Path) {
        if path != Path::new("-") {
            self.0.insert(identity(path), "an input".into());
        }
    }

    /// Refuses an output that cannot be written, or that would destroy another file of this command.
    pub fn write(&mut self, path: &Path, writer: &str) -> Result<()> {
        output::check(path)?;
        let (file, name) = match output::is_standard_output(path) {
            true => ("-".into(), "standard output".into()),
            false => (identity(path), path.to_string_lossy()),
        };
        match self.0.insert(file, format!("taken by {writer}")) {
            Some(other) if path != Path::new("/dev/null") => {
                Err(Error::Input(format!("cannot write {name} for {writer}: it is {other}")))
            }
            _ => Ok(()),
        }
    }
}

/// One name for all the ways to spell a file, which need not exist yet.
pub fn identity(path: &Path) -> PathBuf {
    // A link to a file that is yet to be made cannot be resolved in one go. Linux follows at most 40 links.
    let links = std::iter::successors(Some(Path::new(".").join(path)), |path| {
        Some(path.with_file_name(path.read_link().ok()?))
    });
    let path = links.take(40).last().expect("the path itself comes first");
    let resolved = || Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
    resolved().unwrap_or_else(|| path.clone())
}
