use std::collections::btree_map::{BTreeMap, Entry};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use ububu_core::{Fingerprint, Result};

use crate::compile::Source;
use crate::data::{text_of, unreadable};
use crate::input;
use crate::library::Library;
use crate::outline::Outline;

/// The user's libraries that this process has loaded. Loading one again would replace its stream for `print`, which
/// another run may be using.
static LOADED: Mutex<BTreeMap<PathBuf, Program>> = Mutex::new(BTreeMap::new());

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
        Self::build(path, false, cancelled)
    }

    /// As [`open`](Self::open), for a posterior that can give its [omitted constant](ububu_core::Target::omitted_constant),
    /// which the evidence needs. Stan code is compiled apart for this.
    pub fn open_with_constants(path: &Path, cancelled: &dyn Fn() -> bool) -> Result<Self> {
        Self::build(path, true, cancelled)
    }

    fn build(path: &Path, has_constants: bool, cancelled: &dyn Fn() -> bool) -> Result<Self> {
        let extension = path.extension().unwrap_or_default();
        if ["so", "dylib", "dll"].iter().any(|known| extension == *known) {
            return Self::load(path);
        }
        let source = Source::new(path, File::open(path).and_then(text_of).map_err(unreadable(path))?)?;
        let canonical = source.canonical()?;
        Ok(Self {
            library: Library::load(&source.library(&canonical, has_constants, cancelled)?)?,
            outline: Outline::of(&canonical),
            fingerprint: Fingerprint::default().with(canonical),
        })
    }

    fn load(path: &Path) -> Result<Self> {
        let fingerprint = Fingerprint::default().with(fs::read(path).map_err(unreadable(path))?);
        let absolute = path.canonicalize().map_err(unreadable(path))?;
        match LOADED.lock().unwrap_or_else(PoisonError::into_inner).entry(absolute) {
            Entry::Vacant(entry) => {
                let library = Library::load(entry.key())?;
                Ok(entry.insert(Self { library, outline: Outline::UNKNOWN, fingerprint }).clone())
            }
            Entry::Occupied(entry) if entry.get().fingerprint.to_string() == fingerprint.to_string() => {
                Ok(entry.get().clone())
            }
            // The system would hand back the code that it loaded before.
            Entry::Occupied(_) => {
                Err(input!("{} has changed since this process loaded it: give it a new name", path.display()))
            }
        }
    }
}
