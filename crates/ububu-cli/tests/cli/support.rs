//! Running the binary from the workspace root.

use std::fs;
use std::path::{Path, PathBuf};

use assert_cmd::Command;
use serde_json::Value;

pub const LOANS: &str = "examples/data/loans.csv";

pub fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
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

/// A temporary folder to run the binary in. It starts with a copy of the example data as `loans.csv`.
pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn new() -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        fs::copy(root().join(LOANS), folder.path("loans.csv")).unwrap();
        folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }

    pub fn bytes(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    pub fn text(&self, name: &str) -> String {
        String::from_utf8(self.bytes(name)).unwrap()
    }

    pub fn json(&self, name: &str) -> Value {
        serde_json::from_slice(&self.bytes(name)).unwrap()
    }

    /// The names of its files, in order.
    pub fn names(&self) -> Vec<String> {
        let entries = fs::read_dir(self.0.path()).unwrap();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// A shell that runs `script` here, and finds the binary as `ububu`.
    pub fn shell(&self, script: &str) -> std::process::Command {
        let binaries = Path::new(env!("CARGO_BIN_EXE_ububu")).parent().unwrap();
        let mut shell = std::process::Command::new("sh");
        shell.env("PATH", format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap()));
        shell.current_dir(self.0.path()).args(["-c", script]);
        shell
    }

    /// Runs a script that must exit with `code`, and gives its standard output and standard error.
    #[track_caller]
    pub fn run(&self, script: &str, code: i32) -> (String, String) {
        let output = self.shell(script).output().unwrap();
        let [out, errors] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert_eq!(output.status.code(), Some(code), "{script}\n{errors}");
        (out, errors)
    }

    /// Runs a script that must be refused as bad input, with a message that holds `cause`.
    #[track_caller]
    pub fn refuse(&self, script: &str, cause: &str) {
        let (out, errors) = self.run(script, 2);
        assert!(out.is_empty() && errors.contains(cause), "{script}\n{errors}");
    }
}

/// A result without the parts that may differ between two runs of one job.
pub fn essence(mut result: Value) -> Value {
    result["seconds"].take();
    result["job"]["options"].take();
    result["job"]["model"].take();
    result
}
