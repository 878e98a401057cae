//! Real Stan programs. Without CmdStan those tests are skipped, unless `UBUBU_REQUIRE_STAN` is set.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use assert_cmd::Command;
use serde_json::{Value, json};
use ububu_stan::CmdStan;

use crate::support::{figures, is_present, result, root, ububu, worst_gap};

const FAULTS: [&str; 3] = ["examples/stan/faults.stan", "--data", "examples/stan/faults.json"];

fn has_cmdstan() -> bool {
    let Err(error) = CmdStan::find() else { return true };
    assert!(std::env::var_os("UBUBU_REQUIRE_STAN").is_none(), "{error}");
    eprintln!("skipped: {error}");
    false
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

fn with_data(program: &str, data: &Value) -> Command {
    let mut command = stan(&[program, "--data", "-"]);
    command.write_stdin(data.to_string());
    command
}

/// features.stan, with these changes to its plainest data.
fn features(changes: Value) -> Command {
    let mut data =
        json!({"N": 2, "centres": [0, 5], "lowest": "-Inf", "highest_drawn": "Inf", "K": 0, "unused": "NaN"});
    data.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    with_data("tests/stan/features.stan", &data)
}

fn names(result: &Value) -> Vec<&str> {
    result["quantities"]
        .as_array()
        .unwrap()
        .iter()
        .map(|quantity| quantity["name"].as_str().unwrap())
        .collect()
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

/// One test for each, so that they compile side by side.
macro_rules! reference_posteriors {
    ($($name:ident),*) => { $(#[test] fn $name() { agrees_with_its_reference(stringify!($name)) })* };
}
reference_posteriors!(ark, eight_schools, garch, gp_pois_regr, kidiq, kilpisjarvi, sblrc);

fn agrees_with_its_reference(name: &str) {
    let [data, reference] =
        ["data", "reference"].map(|kind| format!("../shared/data/posteriors/{name}.{kind}.json"));
    if is_present(&data) && has_cmdstan() {
        let result = result(&mut stan(&[&format!("tests/stan/{name}.stan"), "--data", &data]));
        let gap =
            worst_gap(&result, &serde_json::from_slice(&fs::read(root().join(reference)).unwrap()).unwrap());
        assert!(gap.0 < 4.0, "{gap:?}");
    }
}

#[test]
fn the_example_has_its_conjugate_answer() {
    if !has_cmdstan() {
        return;
    }
    // The rates are Gamma(60, 300) and Gamma(25, 170), so their ratio is beta prime and a count negative binomial.
    let (ratio, count): (f64, f64) = (25.0 / 170.0 * 300.0 / 59.0, 40.0 * 25.0 / 170.0);
    // The new rate is the lower if at least 25 of 84 trials succeed, each with probability 170/470.
    let mass = |k: i32| {
        (1..=k).fold((300.0f64 / 470.0).powi(84), |p, i| p * f64::from(85 - i) / f64::from(i) * 17.0 / 30.0)
    };
    let better: f64 = (25..=84).map(mass).sum();
    let truth = [
        ("rate[1]", 0.2, 60f64.sqrt() / 300.0),
        ("rate[2]", 25.0 / 170.0, 5.0 / 170.0),
        ("ratio", ratio, ratio * (84.0f64 / (25.0 * 58.0)).sqrt()),
        ("better", better, (better * (1.0 - better)).sqrt()),
        ("future_faults", count, (count + count * count / 25.0).sqrt()),
    ];
    assert_eq!(names(&result(&mut stan(&FAULTS))), ["rate[1]", "rate[2]", "ratio"]);
    for method in ["ububu", "coupled-hmc"] {
        let run =
            |threads| result(stan(&FAULTS).args(["--generated", "--method", method, "--threads", threads]));
        let result = run("1");
        assert_eq!(result["quantities"], run("3")["quantities"]);
        assert_exact(&result, &truth);
        // A prediction that ignored the rate's uncertainty would be caught.
        assert!(gap(&result, &[("future_faults", count, count.sqrt())]).0 > 4.0);
    }
}

#[test]
fn only_selects_and_estimates_see_the_same_draw() {
    if !has_cmdstan() {
        return;
    }
    let mut command = stan(&FAULTS);
    command.args(["--only", "future_faults, rate[2]", "--estimate", "twice = 2 * future_faults"]);
    let result = result(command.args(["--method", "coupled-mala"]));
    assert_eq!(names(&result), ["rate[2]", "future_faults", "twice"]);
    assert_eq!(figures(&result, "twice")("mean"), 2.0 * figures(&result, "future_faults")("mean"));
    assert_exact(&result, &[("rate[2]", 25.0 / 170.0, 5.0 / 170.0)]);

    assert_fails(stan(&FAULTS).args(["--only", "rates"]), 2, "`rate`, `ratio`, `better`, `future_faults`");
    assert_fails(stan(&FAULTS).args(["--only", "rate[3]"]), 2, "the choices are `rate[1]`, `rate[2]`");
    assert_fails(stan(&FAULTS).args(["--only", "rate", "--generated"]), 2, "none is selected");
    assert_fails(stan(&FAULTS).args(["--generated", "--method", "uld"]), 2, "a quantity with a jump");
}

#[test]
fn an_ode_agrees_with_quadrature() {
    if !has_cmdstan() {
        return;
    }
    let (times, y) = ([0.5, 1.0, 2.0], [0.71, 0.47, 0.26]);
    let weight = |rate: f64| {
        let misfit = times.iter().zip(y).map(|(time, y)| ((y - (-rate * time).exp()) / 0.02).powi(2));
        (-0.5 * (rate.ln().powi(2) + misfit.sum::<f64>())).exp() / rate
    };
    let integral =
        |power| (1..2000).map(|i| 1e-3 * f64::from(i)).map(|x| weight(x) * x.powi(power)).sum::<f64>();
    let [mean, square] = [1, 2].map(|power| integral(power) / integral(0));
    let result = result(&mut with_data("tests/stan/decay.stan", &json!({"N": 3, "times": times, "y": y})));
    assert_eq!(names(&result), ["rate", "amount[1]", "amount[2]", "amount[3]"]);
    assert_exact(&result, &[("rate", mean, (square - mean * mean).sqrt())]);
}

#[test]
fn structured_values_have_their_stan_names() {
    if !has_cmdstan() {
        return;
    }
    // That the JSON parses shows that `print` stayed out of it.
    let result = result(features(json!({"K": 1})).args(["--generated", "--estimate", "r = L[1,2,1]"]));
    let expected =
        "x[1] x[2] L[1,1,1] L[1,2,1] L[1,1,2] L[1,2,2] partly[1,2] drawn.1 drawn.2.real drawn.2.imag r";
    assert_eq!(names(&result).join(" "), expected);
    assert!(result["messages"].to_string().contains("NaN or infinite at every point tried: `partly[1,1]`"));
    assert_exact(&result, &[("x[2]", 5.0, 1.0), ("r", 0.0, 1.0 / 3.0), ("drawn.1", 0.0, 5f64.sqrt())]);
    assert_eq!(["mean", "sd"].map(figures(&result, "L[1,1,1]")), [1.0, 0.0]);
}

#[test]
fn a_rejected_point_has_zero_density() {
    if !has_cmdstan() {
        return;
    }
    // A standard normal above 0.5, which leaves out the origin. Its mean is φ(0.5) / (1 − Φ(0.5)).
    let mean: f64 = 1.141_077_770_368_064;
    let result = result(&mut features(json!({"lowest": 0.5})));
    assert_exact(&result, &[("x[1]", mean, (1.0 + 0.5 * mean - mean * mean).sqrt()), ("x[2]", 5.0, 1.0)]);

    assert_fails(&mut features(json!({"lowest": 1e6})), 2, "x[1] is below 1e+06 (in 'features.stan', line");
    // A value that is asked for by name is never left out.
    assert_fails(
        features(json!({"K": 1})).args(["--only", "x,partly[1,1]"]),
        2,
        "`partly[1,1]` must be finite",
    );
    assert_fails(features(json!({"highest_drawn": 3})).arg("--generated"), 1, "the draw is too high");
}

#[test]
fn bad_programs_and_data_get_clear_messages() {
    if !has_cmdstan() {
        return;
    }
    assert_fails(&mut features(json!({"N": 0, "centres": []})), 2, "no parameters");
    assert_fails(&mut features(json!({"N": 3})), 2, "variable name=centres");
    assert_fails(&mut features(json!({"N": -1})), 2, "N is -1");
    assert_fails(&mut stan(&FAULTS[..1]), 2, "variable name=faults");
    assert_fails(stan(&[FAULTS[0], "--data", "-"]).write_stdin("{\"faults\": [1,, 2]}"), 2, "JSON");
    assert_fails(&mut stan(&[FAULTS[0], "--data", "absent.json"]), 2, "cannot read absent.json");
    assert_fails(&mut stan(&["absent.stan"]), 2, "cannot read absent.stan");

    let folder = tempfile::tempdir().unwrap();
    let program = folder.path().join("slip.stan");
    fs::write(&program, "parameters {\n  real x\n}\n").unwrap();
    assert_fails(stan(&[]).arg(&program), 2, "Syntax error in 'slip.stan', line");
    fs::write(&program, "parameters {\n  real x;\n}\n").unwrap();
    assert_fails(stan(&[]).arg(&program).env("CXX", "absent++"), 2, "cannot run the C++ compiler `absent++`");
}

#[test]
fn the_cache_goes_by_content() {
    if !has_cmdstan() {
        return;
    }
    let expected = result(&mut features(json!({})));
    let folder = tempfile::Builder::new().prefix("my models, 2 ").tempdir().unwrap();
    let [program, include, data] =
        ["features.stan", "partial_sum.stanfunctions", "my data.txt"].map(|name| folder.path().join(name));
    let original =
        |path: &Path| fs::read_to_string(root().join("tests/stan").join(path.file_name().unwrap())).unwrap();
    fs::write(&program, format!("\u{feff}{}", original(&program))).unwrap();
    fs::write(&include, original(&include)).unwrap();
    let text = r#"{"N": 2, "centres": [0, 5e0], "lowest": -Infinity, "highest_drawn": "Infinity", "K": 0, "unused": NaN}"#;
    fs::write(&data, format!("\u{feff}{text}\r\n").replace(", ", ",\r\n")).unwrap();

    // A copy elsewhere needs no compiler, until what it includes changes.
    let mut copy = stan(&[]);
    copy.arg(&program).arg("--data").arg(&data).env("CXX", "absent++");
    assert_eq!(result(&mut copy)["quantities"], expected["quantities"]);
    fs::write(&include, original(&include).replace("slice, 1", "slice, 2")).unwrap();
    assert_fails(&mut copy, 2, "cannot run the C++ compiler");
}

#[test]
fn a_build_that_is_killed_leaves_no_part_of_a_file() {
    if !has_cmdstan() {
        return;
    }
    // A compiler that starts its output and then hangs.
    let folder = tempfile::tempdir().unwrap();
    let script = folder.path().join("compiler.sh");
    fs::write(
        &script,
        "for last; do :; done\n[ \"${last#-}\" = \"$last\" ] || exit\necho part > \"$last\"\nexec sleep 5",
    )
    .unwrap();
    let mut command = stan(&FAULTS);
    command.env("UBUBU_CACHE", folder.path()).env("CXX", format!("sh {}", script.display()));
    command.timeout(Duration::from_secs(3)).assert().interrupted();
    // The next run neither waits for the first nor trusts what it began.
    fs::write(&script, "echo \"asked for $*\"\nexit 1").unwrap();
    let outcome = command.timeout(Duration::from_secs(60)).assert().code(1);
    let message = String::from_utf8_lossy(&outcome.get_output().stderr);
    assert!(message.contains("asked for") && !message.contains("shim.cpp"), "{message}");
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

#[test]
fn a_bridgestan_library_loads_without_cmdstan() {
    let folder = tempfile::tempdir().unwrap();
    let library = |name: &str, define: &str| {
        let path = folder.path().join(name);
        let source = root().join("crates/ububu-cli/tests/cli/bridgestan.c");
        Command::new("cc")
            .args(["-shared", "-fPIC", define, "-o"])
            .arg(&path)
            .arg(source)
            .arg("-lm")
            .assert()
            .success();
        let mut command = stan(&[name, "--data", "-"]);
        command.current_dir(&folder).env("CMDSTAN", "absent").write_stdin("{\"mu\": 1}");
        command
    };
    let mut threaded = library("model.so", "-DTHREADS=\"true\"");
    let mean = (1.0f64 + 1.0 / 32.0).exp();
    let truth =
        [("sigma", mean, mean * (1.0f64 / 16.0).exp_m1().sqrt()), ("u[1]", 0.5, 12f64.sqrt().recip())];
    assert_exact(&result(threaded.arg("--generated")), &truth);
    assert_fails(threaded.write_stdin("{}"), 2, "variable name=mu");
    assert_fails(&mut library("serial.so", "-DTHREADS=\"false\""), 2, "built without threads");

    fs::write(folder.path().join("text.so"), "no library").unwrap();
    assert_fails(stan(&["text.so"]).current_dir(&folder), 2, "cannot load a Stan model");
}
