//! Stored files: the format-1 samples that every later release must open, and edited results.

use std::panic::catch_unwind;

use serde_json::{Value, json};
use ububu_job::Report;

use crate::support::{Folder, essence, figures, root};

/// A folder with a copy of the samples.
fn samples() -> Folder {
    let folder = Folder::new();
    for entry in
        root().join("crates/ububu-cli/tests/fixtures/format-1").read_dir().unwrap().map(Result::unwrap)
    {
        std::fs::copy(entry.path(), folder.path(entry.file_name().to_str().unwrap())).unwrap();
    }
    folder
}

#[test]
fn format_1_results_open_with_their_figures() {
    let folder = samples();
    for (name, code) in
        [("plain", 0), ("regression", 0), ("part-0", 0), ("merged", 0), ("interrupted", 3), ("unreliable", 3)]
    {
        folder.run(&format!("ububu report {name}.json --json out.json --csv out.csv --html out.html"), code);
        let (stored, opened) = (folder.json(&format!("{name}.json")), folder.json("out.json"));
        assert!(opened["status"] == stored["status"] && opened["job"]["data"] == stored["job"]["data"]);
        for quantity in stored["quantities"].as_array().unwrap() {
            let figure = figures(&opened, quantity["name"].as_str().unwrap());
            assert!(["mean", "se", "sd"].iter().all(|key| quantity[key] == figure(key)), "{name}");
        }
    }
    folder.run("ububu merge part-1.json part-0.json --json out.json", 0);
    let (stored, merged) = (folder.json("merged.json"), folder.json("out.json"));
    let (stored, merged) = (figures(&stored, "x[1]"), figures(&merged, "x[1]"));
    assert!(["mean", "se", "sd"].iter().all(|key| (merged(key) / stored(key) - 1.0).abs() < 1e-12));
    assert!(
        ["q_low", "median", "q_high"]
            .iter()
            .all(|key| (merged(key) - stored(key)).abs() < 0.02 * stored("sd"))
    );
    folder.run("ububu merge part-0.json interrupted.json", 2);
}

/// Its coordinates have changed since, so only its fingerprint can show that the files are its own.
#[test]
fn a_mixed_models_format_1_files_are_still_its_own() {
    const FIT: &str = "ububu fit loans.csv --seed 1 --precision 0.03 --formula";
    let (folder, own) = (samples(), format!("{FIT} 'rate ~ log(income) + (1|branch)'"));
    folder
        .refuse(&format!("{FIT} 'rate ~ age + (1|branch)' --checkpoint grouped.checkpoint"), "do not match");
    folder.run(&format!("{own} --json fresh.json && {own} --shard 1/2 --json other-part.json"), 0);
    let fresh = folder.json("fresh.json");
    folder.run(&format!("{FIT} 'rate ~ 0 + factor(branch)' --shard 1/2 --json new-rules.json"), 0);
    folder.refuse("ububu merge grouped-part.json new-rules.json", "with --legacy-rules");
    for (command, note) in [
        (format!("{own} --checkpoint grouped.checkpoint"), "72 replicas come from"),
        (format!("{own} --use-plan grouped.plan"), "tuned afresh"),
        ("ububu merge grouped-part.json other-part.json".into(), "using ububu"),
    ] {
        assert!(folder.run(&format!("{command} --json out.json"), 0).1.contains(note), "{command}");
        let out = folder.json("out.json");
        let (found, expected) = (figures(&out, "sd(branch)"), figures(&fresh, "sd(branch)"));
        assert!(
            (found("mean") - expected("mean")).abs() < 4.5 * found("se").hypot(expected("se")),
            "{command}"
        );
    }
}

#[test]
fn format_2_parts_merge_to_their_figures() {
    let open = |name: &str| {
        Report::open(&root().join("crates/ububu-cli/tests/fixtures/format-2").join(name)).unwrap()
    };
    let merged = Report::merge(vec![open("part-0.json"), open("part-1.json")]).unwrap().estimates;
    let stored = open("merged.json").estimates;
    assert!((merged.quantities[0].mean / stored.quantities[0].mean - 1.0).abs() < 1e-12);
    assert!(merged.diagnostics.unwrap().audit_error.is_some_and(|error| error > 0.0 && error < 5.0));
}

#[test]
fn format_1_job_files_run() {
    let folder = samples();
    folder.run("ububu run one.toml && ububu run many.toml", 0);
    assert_eq!(essence(folder.json("one-out.json")), essence(folder.json("plain-out.json")));
    let regression = folder.json("regression-out.json");
    assert!(
        regression["regression"]["link"] == "probit" && figures(&regression, "prediction[1]")("sd") > 0.0
    );
}

#[test]
fn a_file_that_is_no_result_is_refused() {
    let folder = samples();
    let whole = folder.text("plain.json");
    for text in [&whole[..whole.len() / 2], "", "[]", "{}", "name,mean", &"[".repeat(100_000)] {
        folder.write("bad.json", text);
        folder.refuse("ububu report bad.json --html out.html", "bad.json");
    }
    folder.write("bad.json", whole.replacen("\"format\": 1", "\"format\": 3", 1));
    folder.refuse("ububu report bad.json", "format 3");
    folder.refuse("ububu report /dev/zero", "not a whole ububu result");
    folder.refuse("ububu report plain.json --html plain.json", "it is an input");
    assert!(!folder.path("out.html").exists() && folder.text("plain.json") == whole);
}

/// The JSON pointers to a value and to its parts, but only to the first two items of a list.
fn pointers(value: &Value, here: String) -> Vec<String> {
    let parts: Vec<(String, &Value)> = match value {
        Value::Array(items) => {
            items.iter().take(2).enumerate().map(|(at, item)| (at.to_string(), item)).collect()
        }
        Value::Object(fields) => fields.iter().map(|(key, field)| (key.clone(), field)).collect(),
        _ => Vec::new(),
    };
    parts
        .into_iter()
        .flat_map(|(key, part)| pointers(part, format!("{here}/{key}")))
        .chain([here.clone()])
        .collect()
}

#[test]
fn no_edit_to_a_result_causes_a_panic_or_reaches_the_page_as_markup() {
    let folder = samples();
    let other = Report::open(&folder.path("part-1.json")).unwrap();
    let mut opened = 0;
    for name in ["plain.json", "regression.json", "part-0.json"] {
        let whole = folder.json(name);
        for pointer in pointers(&whole, String::new()) {
            let edits = match whole.pointer(&pointer).unwrap() {
                Value::Number(_) => json!([0, -1, u64::MAX, 1e308, -1e308, 3e-308, null]),
                Value::String(_) => json!(["", "é<u>\u{1b}", "x".repeat(70_000)]),
                _ => json!([[], {}, null]),
            };
            for edit in edits.as_array().unwrap() {
                let mut edited = whole.clone();
                *edited.pointer_mut(&pointer).unwrap() = edit.clone();
                let Ok(report) = Report::from_json(&edited.to_string()) else { continue };
                opened += 1;
                let shown = catch_unwind(|| {
                    _ = Report::merge(vec![report.clone(), other.clone()]);
                    (report.to_html(), report.to_string(), report.to_csv())
                });
                let (page, table, _) = shown.unwrap_or_else(|_| panic!("{name}: {pointer} = {edit:.40}"));
                assert!(!page.contains("<u>") && !table.contains('\u{1b}'), "{name}: {pointer}");
            }
        }
    }
    assert!(opened > 500, "{opened}");
}
