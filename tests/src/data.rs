//! Public data sets and their reference answers, which are kept beside the repository and not in it.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use ububu::Target;

use crate::truth::{Truth, names};

/// The path of a file in `../shared/data`. If it is absent, says that its user was skipped.
pub fn path(name: &str) -> Option<PathBuf> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/data").join(name);
    if !path.exists() {
        eprintln!("skipped: ../shared/data/{name} is absent");
        return None;
    }
    Some(path)
}

/// Reads a JSON file of that folder.
pub fn json<T: DeserializeOwned>(name: &str) -> Option<T> {
    let text = std::fs::read_to_string(path(name)?).expect("a data file is readable");
    Some(serde_json::from_str(&text).unwrap_or_else(|error| panic!("{name}: {error}")))
}

/// The moments of a target's quantities in a `.reference.json` file, with their Monte Carlo errors.
pub fn reference(name: &str, target: &dyn Target) -> Option<Vec<Truth>> {
    #[derive(Deserialize)]
    struct Entry {
        name: String,
        #[serde(flatten)]
        truth: Truth,
    }
    #[derive(Deserialize)]
    struct File {
        quantities: Vec<Entry>,
    }
    let File { quantities } = json(&format!("{name}.reference.json"))?;
    let find = |wanted: String| match quantities.iter().find(|entry| entry.name == wanted) {
        Some(entry) => entry.truth.clone(),
        None => panic!("the reference for {name} lacks {wanted}"),
    };
    Some(names(target).into_iter().map(find).collect())
}
