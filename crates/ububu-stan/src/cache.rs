//! Files that are built once and kept.
//!
//! A file's path is keyed by all that went into it, and it appears by a rename. So a run that is killed, or that
//! races with another, leaves whole files or none. A checksum beside each build shows any later damage. Whoever may
//! write to the cache's folder may write to all that is made in it.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use tempfile::NamedTempFile;
use ububu_core::{Error, Fingerprint, Result};

use crate::{input, variable};

/// Whether the user has asked to stop. It is polled on the calling thread.
pub(crate) type Cancelled<'a> = &'a dyn Fn() -> bool;

/// A compiler may take 2 GB, so no more than this many run at once.
const MOST_AT_ONCE: usize = 4;
/// How much of a compiler's output an error quotes.
const MOST_LINES: usize = 30;

/// The folder of the cache.
pub(crate) fn root() -> Result<PathBuf> {
    let usual = || {
        variable("XDG_CACHE_HOME").map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(".cache")))
    };
    let root = variable("UBUBU_CACHE").map(PathBuf::from).or_else(|| Some(usual()?.join("ububu")));
    let root = root.ok_or_else(|| input!("there is no home folder for compiled models: set UBUBU_CACHE"))?;
    // This one folder takes its permissions from the umask, since its parent may be open to all. A failure shows
    // when something is written.
    _ = fs::create_dir_all(&root);
    std::path::absolute(root.join("stan")).map_err(unwritable(&root))
}

pub(crate) fn unwritable(path: &Path) -> impl Fn(io::Error) -> Error {
    move |error| input!("cannot write to {}: {error}. UBUBU_CACHE moves the cache", path.display())
}

/// The folder of a file, which is made if need be.
fn folder_of(path: &Path) -> Result<&Path> {
    let folder = path.parent().expect("a cached file is in a folder");
    if !folder.is_dir() {
        let parent = folder_of(folder)?;
        match fs::create_dir(folder) {
            Ok(()) => share(folder, parent),
            Err(_) if folder.is_dir() => {}
            Err(error) => return Err(unwritable(folder)(error)),
        }
    }
    Ok(folder)
}

/// Gives a new file or folder the group and permissions of `folder`, where the file system has them. The sticky
/// bit is left out, as it would keep one user from mending another's build.
#[cfg(unix)]
fn share(path: &Path, folder: &Path) {
    use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};

    let Ok(model) = folder.metadata() else { return };
    let bits = if path.is_dir() { 0o2777 } else { 0o666 };
    _ = chown(path, None, Some(model.gid()));
    _ = fs::set_permissions(path, fs::Permissions::from_mode(model.mode() & bits));
}

/// Elsewhere a file inherits them.
#[cfg(not(unix))]
fn share(_: &Path, _: &Path) {}

/// Writes a file, or replaces it.
pub(crate) fn store(path: &Path, text: &str) -> Result<()> {
    let folder = folder_of(path)?;
    let mut file = NamedTempFile::new_in(folder).map_err(unwritable(path))?;
    file.write_all(text.as_bytes()).map_err(unwritable(path))?;
    share(file.path(), folder);
    file.persist(path).map(drop).map_err(|failure| unwritable(path)(failure.error))
}

/// Whether a build is there, and is as the compiler left it.
pub(crate) fn is_whole(path: &Path) -> bool {
    let stored = fs::read_to_string(path.with_added_extension("sum"));
    stored.is_ok_and(|stored| checksum(path).is_ok_and(|found| found == stored))
}

/// It reads in pieces, since a precompiled header takes most of a gigabyte.
fn checksum(path: &Path) -> io::Result<String> {
    const PIECE: u64 = 1 << 20;
    let file = File::open(path)?;
    let mut piece = Vec::new();
    let mut sum = Fingerprint::default();
    while (&file).take(PIECE).read_to_end(&mut piece)? > 0 {
        sum = sum.with(&piece);
        piece.clear();
    }
    Ok(sum.to_string())
}

/// Waits until no other run is building `path`. The lock only saves work, so a run that cannot have one goes
/// without.
pub(crate) fn claim(path: &Path, cancelled: Cancelled<'_>) -> Result<Option<File>> {
    let folder = folder_of(path)?;
    let path = path.with_added_extension("lock");
    let new = File::create_new(&path).inspect(|_| share(&path, folder));
    let Ok(lock) = new.or_else(|_| File::options().write(true).open(&path)) else { return Ok(None) };
    while let Err(TryLockError::WouldBlock) = lock.try_lock() {
        pause(cancelled)?;
    }
    Ok(Some(lock))
}

fn pause(cancelled: Cancelled<'_>) -> Result<()> {
    std::thread::sleep(Duration::from_millis(10));
    if cancelled() { Err(Error::Interrupted) } else { Ok(()) }
}

/// A file, and the compiler's command that makes it, without its `-o`.
pub(crate) type Step = (PathBuf, Command);

/// Makes the files that are missing or damaged, several at a time.
pub(crate) fn make(steps: impl IntoIterator<Item = Step>, cancelled: Cancelled<'_>) -> Result<()> {
    let width = std::thread::available_parallelism().map_or(1, usize::from).min(MOST_AT_ONCE);
    let mut waiting = steps.into_iter().filter(|(path, _)| !is_whole(path));
    let mut running = Vec::new();
    loop {
        for step in waiting.by_ref().take(width - running.len()) {
            running.push(Running::start(step)?);
        }
        if running.is_empty() {
            return Ok(());
        }
        pause(cancelled)?;
        for index in (0..running.len()).rev() {
            if running[index].finish()? {
                running.swap_remove(index);
            }
        }
    }
}

/// A compiler at work. Dropping it stops the compiler and removes what it wrote.
struct Running {
    child: Child,
    log: File,
    draft: tempfile::TempDir,
    path: PathBuf,
}

impl Running {
    fn start((path, mut command): Step) -> Result<Self> {
        let draft = tempfile::tempdir_in(folder_of(&path)?).map_err(unwritable(&path))?;
        let log = tempfile::tempfile_in(&draft).map_err(unwritable(&path))?;
        let output = || log.try_clone().map_err(unwritable(&path));
        command.arg("-o").arg(draft.path().join("output")).env("TMPDIR", draft.path());
        command.stdin(Stdio::null()).stdout(output()?).stderr(output()?);
        let child =
            command.spawn().map_err(|error| input!("cannot run {:?}: {error}", command.get_program()))?;
        Ok(Self { child, log, draft, path })
    }

    /// Moves the file into place if the compiler has ended, and says whether it has.
    fn finish(&mut self) -> Result<bool> {
        let Some(status) = self.child.try_wait().map_err(|error| Error::Model(error.into()))? else {
            return Ok(false);
        };
        if !status.success() {
            let mut log = Vec::new();
            _ = self.log.rewind().and_then(|()| self.log.read_to_end(&mut log));
            let log = String::from_utf8_lossy(&log);
            let lines: Vec<_> = log.lines().take(MOST_LINES).collect();
            return Err(Error::Model(
                format!("the C++ compiler stopped ({status}):\n{}", lines.join("\n")).into(),
            ));
        }
        let output = self.draft.path().join("output");
        let sum = checksum(&output).map_err(unwritable(&self.path))?;
        share(&output, folder_of(&self.path)?);
        fs::rename(output, &self.path).map_err(unwritable(&self.path))?;
        store(&self.path.with_added_extension("sum"), &sum)?;
        Ok(true)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
