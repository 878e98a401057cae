//! A folder of Stan programs with their data, as a benchmark.

mod accuracy;
mod assemble;
mod attempts;
mod draws;
mod generated;
mod groups;
mod peer;
mod race;
mod reference;
mod rules;

pub use assemble::{assemble, assemble_textbook, textbook_model};
pub use draws::race_draws;
pub use groups::scale_groups;
pub use peer::measure_peer;
pub use race::race;
pub use reference::write_references;
pub use rules::Rules;

use std::fs;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;
use ububu_stan::{Data, Posterior, Program, Selection};

/// A benchmark only prints its errors, so it needs no type of its own for them.
pub type Result<T> = std::result::Result<T, ububu::ModelError>;

/// Names the folder's posteriors that are reported apart, one a line.
const SET_ASIDE_FILE: &str = "set-aside.txt";

const JUDGED_ENDING: &str = "judged.txt";

/// Resolves a path from the repository's root, since `cargo bench` does not keep the working directory.
pub fn in_repository(path: impl AsRef<Path>) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

/// One posterior of a folder. Its files are `NAME.stan`, `NAME.json` and any others that start with its name.
pub struct Entry {
    name: String,
    folder: PathBuf,
    is_set_aside: bool,
}

/// The folder's programs that have data and that `filters` choose, by name.
pub fn entries(folder: &Path, filters: &[String]) -> Result<Vec<Entry>> {
    let set_aside = read_if_present(&folder.join(SET_ASIDE_FILE))?.unwrap_or_default();
    let mut entries = Vec::new();
    for file in fs::read_dir(folder).map_err(|error| format!("{}: {error}", folder.display()))? {
        let file = file?.file_name();
        let Some(name) = file.to_str().and_then(|file| file.strip_suffix(".stan")) else { continue };
        if name.ends_with(".reference") || !crate::is_chosen(name, filters) {
            continue;
        }
        let is_set_aside = set_aside.lines().any(|line| line.trim() == name);
        let entry = Entry { name: name.into(), folder: folder.into(), is_set_aside };
        if entry.path("json").exists() {
            entries.push(entry);
        } else {
            eprintln!("skipped: {name}.stan has no {name}.json");
        }
    }
    if entries.is_empty() {
        return Err(format!("{} has no chosen NAME.stan with a NAME.json", folder.display()).into());
    }
    entries.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(entries)
}

impl Entry {
    fn path(&self, ending: &str) -> PathBuf {
        self.folder.join(format!("{}.{ending}", self.name))
    }

    /// The program as its user wrote it, reporting its parameters and transformed parameters.
    fn posterior(&self) -> Result<Posterior> {
        self.open(&self.path("stan"), &Selection::default())
    }

    /// The same, reporting only what the race judges: the variables in `NAME.judged.txt`, if there is one. A moment that
    /// does not exist has no error.
    fn judged(&self) -> Result<Posterior> {
        let listed = read_if_present(&self.path(JUDGED_ENDING))?.unwrap_or_default();
        let only = listed.split_whitespace().map(String::from).collect();
        self.open(&self.path("stan"), &Selection { only, ..Selection::default() })
    }

    fn open(&self, program: &Path, selection: &Selection) -> Result<Posterior> {
        Ok(Posterior::new(&Program::open(program, &|| false)?, &Data::open(&self.path("json"))?, selection)?)
    }

    fn load<T: DeserializeOwned>(&self, ending: &str) -> Result<Option<T>> {
        let path = self.path(ending);
        let Some(text) = read_if_present(&path)? else { return Ok(None) };
        Ok(Some(serde_json::from_str(&text).map_err(|error| format!("{}: {error}", path.display()))?))
    }

    fn store(&self, ending: &str, value: &impl Serialize) -> Result<()> {
        Ok(fs::write(self.path(ending), serde_json::to_string_pretty(value)?)?)
    }
}

fn read_if_present(path: &Path) -> Result<Option<String>> {
    let text = path.exists().then(|| fs::read_to_string(path)).transpose();
    Ok(text.map_err(|error| format!("{}: {error}", path.display()))?)
}

/// Prints a table with a row for each entry, as each is ready. One that fails stops no other.
fn tabulate<'a>(
    headings: &str,
    entries: impl IntoIterator<Item = &'a Entry>,
    mut cells: impl FnMut(&Entry) -> Result<String>,
) -> Result<()> {
    print_headings(&format!("posterior | {headings}"));
    let mut failed = Vec::new();
    for entry in entries {
        let cells = cells(entry).inspect_err(|_| failed.push(entry.name.as_str()));
        println!("| {} | {} |", entry.name, cells.unwrap_or_else(|error| error.to_string()));
    }
    if failed.is_empty() { Ok(()) } else { Err(format!("could not measure {}", failed.join(", ")).into()) }
}

fn print_headings(headings: &str) {
    println!("\n| {headings} |\n|{}", "---|".repeat(headings.split('|').count()));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_lists_only_programs_with_data() {
        let folder = tempfile::tempdir().unwrap();
        for file in ["b.stan", "b.json", "a.stan", "a.json", "a.reference.stan", "a.reference.json", "c.stan"]
        {
            fs::write(folder.path().join(file), "").unwrap();
        }
        fs::write(folder.path().join(SET_ASIDE_FILE), "b\n").unwrap();
        let found = entries(folder.path(), &[]).unwrap();
        let found = Vec::from_iter(found.iter().map(|entry| (entry.name.as_str(), entry.is_set_aside)));
        assert_eq!(found, [("a", false), ("b", true)]);
        assert!(entries(folder.path(), &["c".into()]).is_err());
    }
}
