//! Options, output and exit codes.

use crate::support::{LOANS, figures, result, ububu};

const FIT: [&str; 6] = ["fit", LOANS, "--formula", "default ~ age + region", "--family", "bernoulli"];

fn text(bytes: &[u8]) -> &str {
    std::str::from_utf8(bytes).unwrap()
}

#[test]
fn the_table_goes_to_standard_output_and_the_notes_to_standard_error() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("result.json");
    let output = ububu(&FIT).args(["--seed", "1", "--json"]).arg(&path).output().unwrap();
    assert!(output.status.success());
    for part in [
        "600 rows",
        "age ~ normal(0, 0.1686)",
        "Monte Carlo error",
        "95% posterior interval",
        "region[west]",
        "seed 1",
    ] {
        assert!(text(&output.stdout).contains(part), "{}", text(&output.stdout));
    }
    assert!(text(&output.stderr).starts_with("note: the event is default = yes\n"));
    assert!(!text(&output.stderr).contains("chains") && !text(&output.stdout).contains('±'));
    let report: ububu_job::Report = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    assert_eq!(format!("{report}\n"), text(&output.stdout));
}

#[test]
fn every_option_of_estimation_acts_and_threads_change_nothing() {
    let run = |options: &[&str]| result(ububu(&FIT).args(options));
    let plain = run(&["--threads", "1"]);
    assert_eq!(run(&["--threads", "3"])["quantities"], plain["quantities"]);
    assert_eq!(run(&["--method", "coupled-hmc", "--precision", "0.1"])["method"], "coupled-hmc");
    let (wide, narrow) = (figures(&plain, "age"), run(&["--confidence", "0.5", "--interval", "0.5"]));
    let narrow = figures(&narrow, "age");
    assert!(narrow("ci_high") < wide("ci_high") && narrow("q_high") < wide("q_high") - wide("sd"));
    assert!(run(&["--replicas", "2000"])["replicas"].as_u64().unwrap() >= 2000);
    let fine = run(&["--precision", "0.0002"]);
    assert!(fine["gradient_evaluations"].as_u64() > plain["gradient_evaluations"].as_u64());
}

#[test]
fn examples_match_their_closed_forms() {
    let estimates =
        ["--estimate", "tail = x[2] > 0.5", "--estimate", "never = x[1] > 9", "--estimate", "e = exp(x[2])"];
    let gaussian = result(ububu(&["example", "gaussian", "--dim", "2", "--kappa", "4"]).args(estimates));
    let log_gamma = result(&mut ububu(&["example", "log-gamma", "--dim", "1", "--shape", "2"]));
    for (result, name, truth) in [
        (&gaussian, "tail", 0.158655254),
        (&gaussian, "e", 0.125f64.exp()),
        (&log_gamma, "x[1]", 0.422784335),
    ] {
        let figure = figures(result, name);
        assert!((figure("mean") - truth).abs() < 4.5 * figure("se"), "{name}");
    }
    let never = figures(&gaussian, "never");
    assert!(never("mean") == 0.0 && never("ci_high") > 0.0);
    for (arguments, last) in [
        (&["double-well", "--dim", "30"][..], "norm2"),
        (&["ginzburg-landau", "--side", "2"], "norm2"),
        (&["logistic"], "x[5]"),
    ] {
        assert!(
            figures(&result(ububu(&["example"]).args(arguments).args(["--precision", "0.2"])), last)("sd")
                > 0.0
        );
    }
}

#[test]
fn an_estimate_can_use_predictions() {
    let options =
        ["--predict", "examples/data/applicants.csv", "--estimate", "gap = prediction[1] - prediction[2]"];
    let result = result(ububu(&FIT).args(options));
    let [first, second, gap] = ["prediction[1]", "prediction[2]", "gap"].map(|name| figures(&result, name));
    assert!(gap("mean") > 0.3 && (first("mean") - second("mean") - gap("mean")).abs() < 0.05 * gap("sd"));
}

#[test]
fn bad_input_exits_with_2_and_names_the_cause() {
    let with_fit = |options: &[&'static str]| [&FIT, options].concat();
    let cases = [
        (vec!["fit", "absent.csv", "--formula", "y ~ x"], "cannot read absent.csv"),
        (vec!["fit", "examples", "--formula", "y ~ x"], "cannot read examples"),
        (vec!["fit", LOANS, "--formula", "rate ~ incom"], "did you mean 'income'?"),
        (vec!["fit", LOANS, "--formula", "rate ~ age +"], "\n    rate ~ age +\n                ^"),
        (vec!["fit", LOANS, "--formula", "rate ~ age", "--family", "poisson"], "in row 1 (line 2)"),
        (vec!["fit", LOANS, "--formula", "rate ~ age", "--family", "poison"], "poisson"),
        (vec!["fit", "-", "--formula", "y ~ x", "--predict", "-"], "only one"),
        (with_fit(&["--precision", "-1"]), "it is -1"),
        (with_fit(&["--precision", "0.1", "--replicas", "100"]), "only one of"),
        (with_fit(&["--confidence", "95"]), "it is 95"),
        (with_fit(&["--threads", "0"]), "it is 0"),
        (with_fit(&["--estimate", "odds = exp(ages)"]), "did you mean 'age'?"),
        (with_fit(&["--estimate", "root = sqrt(age)"]), "root"),
        (with_fit(&["--json", "absent/result.json"]), "cannot write absent/result.json"),
        (vec!["example", "gaussian", "--shape", "2"], "--shape"),
        (vec!["example", "log-gamma", "--shape", "-2"], "it is -2"),
        (vec!["example", "gaussian", "--dim", "0"], "it is 0"),
    ];
    for (arguments, cause) in cases {
        let output = ububu(&arguments).output().unwrap();
        assert_eq!(output.status.code(), Some(2), "{arguments:?}: {}", text(&output.stderr));
        assert!(output.stdout.is_empty() && text(&output.stderr).contains(cause), "{}", text(&output.stderr));
    }
}

#[test]
fn the_result_never_replaces_its_input() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "y\n1\n2\n4\n").unwrap();
    let path = file.path().to_str().unwrap();
    ububu(&["fit", path, "--formula", "y ~ 1", "--json", path]).assert().code(2);
    assert_eq!(std::fs::read(path).unwrap(), b"y\n1\n2\n4\n");
}

#[test]
fn a_method_that_fails_its_checks_exits_with_3() {
    let arguments =
        ["example", "log-gamma", "--shape", "0.02", "--method", "ububu", "--seed", "1", "--json", "-"];
    let output = ububu(&arguments).output().unwrap();
    assert_eq!(output.status.code(), Some(3));
    assert!(
        text(&output.stdout).contains("\"unreliable\"")
            && text(&output.stderr).contains("no trustworthy estimate")
    );
}
