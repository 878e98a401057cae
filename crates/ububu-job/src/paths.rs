//! Paths in a result. JSON cannot hold one that is not Unicode, so the nearest text stands for it.

use std::path::{Path, PathBuf};

use serde::{Serialize, Serializer};

pub fn lossy<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    path.to_string_lossy().serialize(serializer)
}

pub fn lossy_option<S: Serializer>(path: &Option<PathBuf>, serializer: S) -> Result<S::Ok, S::Error> {
    path.as_deref().map(Path::to_string_lossy).serialize(serializer)
}
