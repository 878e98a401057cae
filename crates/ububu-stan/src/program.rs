use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use ububu_core::{Fingerprint, Result};

use crate::compile::Source;
use crate::data::text_of;
use crate::input;
use crate::library::Library;
use crate::outline::Outline;

/// What each of the user's libraries held when this process loaded it.
static LOADED: Mutex<BTreeMap<PathBuf, String>> = Mutex::new(BTreeMap::new());

/// A Stan program, compiled and loaded.
#[derive(Clone)]
pub struct Program {
    pub(crate) library: Library,
    pub(crate) outline: Outline,
    pub(crate) fingerprint: Fingerprint,
}

impl Program {
    /// Loads a library that BridgeStan built, if the path ends in `.so`, `.dylib` or `.dll`. Anything else is Stan
    /// code, which is compiled with [the user's CmdStan](crate::CmdStan::find) unless the cache has it.
    ///
    /// `cancelled` is asked on this thread every few milliseconds while the compiler runs.
    pub fn open(path: &Path, cancelled: &dyn Fn() -> bool) -> Result<Self> {
        let unreadable = |error| input!("cannot read {}: {error}", path.display());
        if path.extension().is_some_and(|extension| ["so", "dylib", "dll"].iter().any(|it| extension == *it))
        {
            let fingerprint = Fingerprint::default().with(fs::read(path).map_err(unreadable)?);
            let absolute = path.canonicalize().map_err(unreadable)?;
            let mut loaded = LOADED.lock().unwrap_or_else(PoisonError::into_inner);
            // The system would hand back the code that it loaded before.
            if loaded.get(&absolute).is_some_and(|earlier| *earlier != fingerprint.to_string()) {
                return Err(input!(
                    "{} has changed since this process loaded it: give it a new name",
                    path.display()
                ));
            }
            let library = Library::load(&absolute)?;
            loaded.insert(absolute, fingerprint.to_string());
            return Ok(Self { library, outline: Outline::UNKNOWN, fingerprint });
        }
        let source = Source::new(path, File::open(path).and_then(text_of).map_err(unreadable)?)?;
        let canonical = source.canonical()?;
        Ok(Self {
            library: Library::load(&source.library(&canonical, cancelled)?)?,
            outline: Outline::of(&canonical),
            fingerprint: Fingerprint::default().with(canonical),
        })
    }
}
