//! Libraries that BridgeStan built, for which bridgestan.c stands in.

use assert_cmd::Command;
use ububu::base::Fingerprint;

use super::{assert_exact, assert_fails, mock_source, stan};
use crate::support::{Folder, result};

const DATA: &str = r#"{"mu": 1}"#;

/// A folder that holds `model.so`.
fn library(threads: bool) -> Folder {
    let folder = Folder::new();
    let mut compiler = Command::new("cc");
    compiler
        .args(["-shared", "-fPIC", &format!("-DTHREADS=\"{threads}\""), "-o"])
        .arg(folder.path("model.so"));
    compiler.arg(mock_source()).arg("-lm").assert().success();
    folder
}

fn run(folder: &Folder) -> Command {
    let mut command = stan(&["model.so", "--data", "-"]);
    command.current_dir(folder.path("")).env("CMDSTAN", "absent").write_stdin(DATA);
    command
}

#[test]
fn a_library_loads_without_cmdstan() {
    let folder = library(true);
    let mean = (1.0f64 + 1.0 / 32.0).exp();
    let truth =
        [("sigma", mean, mean * (1.0f64 / 16.0).exp_m1().sqrt()), ("u[1]", 0.5, 12f64.sqrt().recip())];
    assert_exact(&result(run(&folder).arg("--generated")), &truth);
    assert_fails(run(&folder).write_stdin("{}"), 2, "variable name=mu");
    assert_fails(&mut run(&library(false)), 2, "built without threads");

    folder.write("model.so", "no library");
    assert_fails(&mut run(&folder), 2, "cannot load a Stan model");
}

#[test]
fn a_failure_is_told_by_its_words() {
    let folder = library(true);
    let index = "vector[uni] indexing: accessing element out of range. index 3 out of range";
    assert_fails(run(&folder).env("FAILURE", index), 1, index);
    let warns = |command: &mut Command| result(command)["messages"].to_string().contains("fatal_error");
    assert!(warns(run(&folder).env("FAILURE", "sigma is too large")));
    assert!(!warns(run(&folder).env("FAILURE", "sigma is too large").write_stdin(r#"{"mu": -5}"#)));
}

#[test]
fn only_initial_values_change_the_fingerprint_that_checkpoints_hold() {
    let folder = library(true);
    let stored = Fingerprint::default().with(folder.bytes("model.so")).with(DATA).to_string();
    assert_eq!(result(&mut run(&folder))["job"]["data"], stored);
    folder.write("init.json", r#"{"sigma": 3}"#);
    assert_ne!(result(run(&folder).args(["--init", "init.json"]))["job"]["data"], stored);
}

#[test]
fn a_crash_gives_a_message_and_loses_no_checkpoint() {
    let folder = library(true);
    let mut crashing = run(&folder);
    crashing.args(["--checkpoint", "saved", "--seed", "1"]).env("CRASH_AFTER", "saved");
    assert_fails(&mut crashing, 1, "crashed with a segmentation fault while it computed the density");
    assert!(folder.path("saved").exists());
    let resumed = result(run(&folder).args(["--checkpoint", "saved"]));
    assert_eq!(resumed["quantities"], result(&mut run(&folder))["quantities"]);
}
