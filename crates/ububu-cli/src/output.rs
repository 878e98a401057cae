//! Where results go.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use ububu::{Error, Result};
use ububu_job::{Example, Model};

use crate::{FAILED, Failure};

#[derive(PartialEq)]
pub enum Destination {
    StandardOutput,
    File(PathBuf),
}

impl Destination {
    /// Finds out before the run, and without changing it, whether a file can take the result.
    pub fn checked(path: &Path, model: &Model) -> Result<Self> {
        if path == Path::new("-") {
            return Ok(Self::StandardOutput);
        }
        let refusal = |cause: String| Error::Input(format!("cannot write {}: {cause}", path.display()));
        let inputs = match model {
            Model::Fit(fit) => fit.predict.iter().chain([&fit.data]).collect(),
            Model::Example(Example::Football { data }) => vec![data],
            Model::Stan(stan) => stan.data.iter().chain([&stan.program]).collect(),
            _ => Vec::new(),
        };
        if let Ok(output) = path.canonicalize()
            && inputs.iter().any(|input| input.canonicalize().is_ok_and(|input| input == output))
        {
            return Err(refusal("it is an input".into()));
        }
        let trial = match fs::metadata(path) {
            Ok(found) if found.is_file() || found.is_dir() => {
                File::options().append(true).open(path).map(drop)
            }
            // Opening a named pipe would end its reader.
            Ok(_) => Ok(()),
            Err(_) => File::create_new(path).map(drop).and_then(|()| fs::remove_file(path)),
        };
        trial.map(|()| Self::File(path.into())).map_err(|error| refusal(error.to_string()))
    }

    /// Writes the text and a line end.
    pub fn write(&self, text: &str) -> Result<(), Failure> {
        let (name, written) = match self {
            Self::StandardOutput => ("standard output".into(), writeln!(io::stdout(), "{text}")),
            Self::File(path) => (path.display().to_string(), fs::write(path, format!("{text}\n"))),
        };
        match written {
            // A reader such as `head` may stop when it has seen enough.
            Err(error) if error.kind() != ErrorKind::BrokenPipe => {
                Err(Failure { code: FAILED, message: format!("cannot write {name}: {error}") })
            }
            _ => Ok(()),
        }
    }
}
