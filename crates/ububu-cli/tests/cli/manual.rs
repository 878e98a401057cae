//! The manual's commands and job files.

use std::fs;

use crate::support::{Folder, root};

/// The blocks of code in one language on a page.
fn blocks(page: &str, language: &str) -> Vec<String> {
    let text = fs::read_to_string(root().join(page)).unwrap();
    let starts = text.split(&format!("```{language}\n")).skip(1).map(str::to_owned).collect::<Vec<_>>();
    assert!(!starts.is_empty(), "{page} has no {language}");
    starts.iter().map(|rest| rest.split_once("```").unwrap().0.to_owned()).collect()
}

#[test]
fn the_tutorial_runs() {
    let folder = Folder::new();
    folder.write("applicants.csv", fs::read(root().join("examples/data/applicants.csv")).unwrap());
    for commands in blocks("docs/tutorial.md", "sh") {
        folder.run(&format!("set -e\n{commands}"), 0);
    }
    assert!(folder.text("rates.csv").contains("sd(branch)") && folder.path("rates.html").exists());
}

#[test]
fn the_page_on_draws_runs() {
    let folder = Folder::new();
    assert!(folder.run(&blocks("docs/draws.md", "sh")[0], 0).0.contains("log evidence"));
    assert!(folder.path("draws-4.csv").exists());
}

#[test]
fn the_readmes_first_command_runs() {
    let command = blocks("README.md", "sh")[0].replace("cargo run --release --", "ububu");
    let (table, _) = Folder::new().run(&format!("cd '{}' && {command}", root().display()), 0);
    assert!(table.contains("log(income)"));
}

#[test]
fn the_job_files_run() {
    for job in blocks("docs/files.md", "toml") {
        let folder = Folder::new();
        folder.write("job.toml", job);
        assert!(folder.run("ububu run job.toml", 0).0.contains("Monte Carlo error"));
    }
}
