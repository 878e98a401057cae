//! Writing files so that a crash or a full disk leaves the old contents whole.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;
use ububu_core::{Error, Result};

/// Replaces a file's contents all at once. A link keeps pointing at the file, and a pipe or a device is
/// simply written to.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> Result<()> {
    write_in_pieces(path, |write| write(bytes))
}

/// As [`write_atomically`], with the bytes that `produce` passes to its argument. If it fails, the file is left alone.
pub(crate) fn write_in_pieces(
    path: &Path,
    produce: impl FnOnce(&mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()>,
) -> Result<()> {
    let failed = |error: io::Error| Error::Write(refusal(path, &error));
    let fill = |mut file: &File| produce(&mut |bytes| file.write_all(bytes).map_err(failed));
    match Replacement::of(path).map_err(failed)? {
        None => fill(&File::create(path).map_err(failed)?),
        Some(Replacement { draft, destination }) => {
            fill(draft.as_file())?;
            draft.as_file().sync_data().map_err(failed)?;
            draft.persist(destination).map(drop).map_err(|error| failed(error.error))
        }
    }
}

/// Finds out, without changing the file, whether [`write_atomically`] would be allowed to replace it.
pub fn check_writable(path: &Path) -> Result<()> {
    Replacement::of(path).map(drop).map_err(|error| Error::Input(refusal(path, &error)))
}

fn refusal(path: &Path, error: &io::Error) -> String {
    format!("cannot write {}: {error}", path.display())
}

/// An empty file beside the one that it is to replace.
struct Replacement {
    draft: NamedTempFile,
    destination: PathBuf,
}

impl Replacement {
    /// `None` for a pipe or a device.
    fn of(path: &Path) -> io::Result<Option<Self>> {
        let (destination, permissions) = match fs::metadata(path) {
            Ok(found) if !found.is_file() && !found.is_dir() => return Ok(None),
            Ok(found) => {
                // Renaming would get round a file's own permissions.
                File::options().append(true).open(path)?;
                (path.canonicalize()?, Some(found.permissions()))
            }
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            Err(_) if path.as_os_str().to_string_lossy().ends_with(std::path::is_separator) => {
                return Err(io::ErrorKind::IsADirectory.into());
            }
            Err(_) => match fs::read_link(path) {
                Ok(link) => return Self::of(&path.with_file_name(link)),
                Err(_) => (std::path::absolute(path)?, None),
            },
        };
        let folder = destination.parent().ok_or(io::ErrorKind::IsADirectory)?;
        let draft =
            tempfile::Builder::new().prefix(".ububu-").make_in(folder, |path| File::create_new(path))?;
        permissions.map_or(Ok(()), |permissions| draft.as_file().set_permissions(permissions))?;
        Ok(Some(Self { draft, destination }))
    }
}
