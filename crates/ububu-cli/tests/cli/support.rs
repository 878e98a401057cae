//! Running the binary from the workspace root.

use std::path::{Path, PathBuf};

use assert_cmd::Command;
use serde_json::Value;

pub const LOANS: &str = "examples/data/loans.csv";

pub fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// Whether a data file is there. If it is not, this says that its test is skipped.
pub fn is_present(path: &str) -> bool {
    let present = root().join(path).exists();
    if !present {
        eprintln!("skipped: {path} is absent");
    }
    present
}

pub fn ububu(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_ububu"));
    command.current_dir(root()).args(arguments);
    command
}

/// The JSON of a run with seed 1 that must succeed.
pub fn result(command: &mut Command) -> Value {
    let output = command.args(["--seed", "1", "--json", "-"]).assert().success();
    serde_json::from_slice(&output.get_output().stdout).unwrap()
}

/// A quantity's figures, by key.
pub fn figures<'a>(result: &'a Value, name: &'a str) -> impl Fn(&str) -> f64 {
    let found = result["quantities"].as_array().unwrap().iter().find(|quantity| quantity["name"] == name);
    move |key| found.and_then(|found| found[key].as_f64()).unwrap_or_else(|| panic!("no {key} of {name}"))
}

/// The largest gap between the two results' means or sds, in combined standard errors.
pub fn worst_gap(result: &Value, reference: &Value) -> (f64, String) {
    let names =
        reference["quantities"].as_array().unwrap().iter().map(|quantity| quantity["name"].as_str().unwrap());
    let gaps = names.flat_map(|name| {
        let (ours, theirs) = (figures(result, name), figures(reference, name));
        [("mean", "se"), ("sd", "sd_se")].map(|(key, error)| {
            ((ours(key) - theirs(key)).abs() / ours(error).hypot(theirs(error)), format!("{key} of {name}"))
        })
    });
    gaps.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap()
}
