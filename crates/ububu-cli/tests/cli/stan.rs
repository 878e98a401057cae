//! Stan programs, and what their tests share.

mod builds;
mod libraries;
mod needs_cmdstan;

use std::fs;
use std::path::{Path, PathBuf};

use assert_cmd::Command;
use serde_json::{Value, json};

use crate::support::{root, ububu, worst_gap};

const FAULTS: [&str; 3] = ["examples/stan/faults.stan", "--data", "examples/stan/faults.json"];

fn mock_source() -> PathBuf {
    root().join("crates/ububu-cli/tests/cli/bridgestan.c")
}

fn cache() -> PathBuf {
    let own = || Path::new(env!("CARGO_TARGET_TMPDIR")).join("compiled models");
    std::env::var_os("UBUBU_CACHE").map_or_else(own, PathBuf::from)
}

fn stan(arguments: &[&str]) -> Command {
    let mut command = ububu(&["stan"]);
    command.args(arguments).env("UBUBU_CACHE", cache());
    command
}

/// The worst gap from exact means and sds, in standard errors.
fn gap(result: &Value, truth: &[(&str, f64, f64)]) -> (f64, String) {
    let exact = |&(name, mean, sd)| json!({"name": name, "mean": mean, "sd": sd, "se": 0, "sd_se": 0});
    worst_gap(result, &json!({"quantities": Vec::from_iter(truth.iter().map(exact))}))
}

#[track_caller]
fn assert_exact(result: &Value, truth: &[(&str, f64, f64)]) {
    let gap = gap(result, truth);
    assert!(gap.0 < 4.0, "{gap:?}");
}

#[track_caller]
fn assert_fails(command: &mut Command, code: i32, cause: &str) {
    let outcome = command.assert().code(code).stdout("");
    let message = String::from_utf8_lossy(&outcome.get_output().stderr);
    assert!(message.contains(cause), "{message}");
}

#[test]
fn cmdstan_is_sought_in_its_usual_places() {
    let home = tempfile::tempdir().unwrap();
    let search = || {
        let mut command = stan(&FAULTS);
        command.env_remove("CMDSTAN").env_remove("CONDA_PREFIX").env("HOME", home.path());
        command
    };
    let install = |folder: &str, version: &str| {
        fs::create_dir_all(home.path().join(folder)).unwrap();
        fs::write(home.path().join(folder).join("makefile"), format!("CMDSTAN_VERSION := {version}\n"))
            .unwrap();
    };
    assert_fails(&mut search(), 2, "CmdStan was not found");
    install(".cmdstan/cmdstan-2.9.0", "2.9.0");
    assert_fails(&mut search(), 2, "CmdStan 2.9.0, older than");
    install(".cmdstan/cmdstan-2.36.0", "2.36.0");
    assert_fails(&mut search(), 2, "cmdstan-2.36.0 is not built");
    install("env/bin/cmdstan", "2.35.0");
    assert_fails(search().env("CONDA_PREFIX", home.path().join("env")), 2, "bin/cmdstan is not built");
    assert_fails(search().env("CMDSTAN", home.path()), 2, "does not hold CmdStan");
}
