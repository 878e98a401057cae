//! Programs that a real CmdStan compiles.

use std::fs;
use std::path::Path;

use assert_cmd::Command;
use serde_json::{Value, json};

use super::{FAULTS, assert_exact, assert_fails, cache, gap, stan};
use crate::support::{Folder, figures, result, root, ububu, worst_gap};

const AWKWARD: &str = "tests/stan/awkward.stan";

fn with_data(program: &str, data: &Value) -> Command {
    let mut command = stan(&[program, "--data", "-"]);
    command.write_stdin(data.to_string());
    command
}

fn changed(mut data: Value, changes: Value) -> Value {
    data.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    data
}

/// features.stan, with these changes to its plainest data.
fn features(changes: Value) -> Command {
    let data =
        json!({"N": 2, "centres": [0, 5], "lowest": "-Inf", "highest_drawn": "Inf", "K": 0, "unused": "NaN"});
    with_data("tests/stan/features.stan", &changed(data, changes))
}

/// The data of awkward.stan. Without changes, `x` is a standard normal.
fn awkward_data(changes: Value) -> Value {
    changed(json!({"centre": 0, "spread": 1, "width": "Inf", "fault": 0, "edge": 0, "N": 2}), changes)
}

fn awkward(changes: Value) -> Command {
    with_data(AWKWARD, &awkward_data(changes))
}

fn names(result: &Value) -> Vec<&str> {
    result["quantities"]
        .as_array()
        .unwrap()
        .iter()
        .map(|quantity| quantity["name"].as_str().unwrap())
        .collect()
}

mod needs_data {
    use super::*;

    /// One test for each, so that they compile side by side.
    macro_rules! reference_posteriors {
        ($($name:ident),*) => { $(
            #[test]
            #[ignore = "needs CmdStan, and the data in ../shared"]
            fn $name() { agrees_with_its_reference(stringify!($name)) }
        )* };
    }
    reference_posteriors!(ark, eight_schools, garch, gp_pois_regr, kidiq, kilpisjarvi, sblrc);

    fn agrees_with_its_reference(name: &str) {
        let [data, reference] =
            ["data", "reference"].map(|kind| format!("../shared/data/posteriors/{name}.{kind}.json"));
        let result = result(&mut stan(&[&format!("tests/stan/{name}.stan"), "--data", &data]));
        let gap =
            worst_gap(&result, &serde_json::from_slice(&fs::read(root().join(reference)).unwrap()).unwrap());
        assert!(gap.0 < 4.0, "{gap:?}");
    }
}

#[test]
#[ignore = "needs CmdStan"]
fn the_example_has_its_conjugate_answer() {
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
#[ignore = "needs CmdStan"]
fn only_selects_and_estimates_see_the_same_draw() {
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
#[ignore = "needs CmdStan"]
fn an_ode_agrees_with_quadrature() {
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
#[ignore = "needs CmdStan"]
fn structured_values_have_their_stan_names() {
    // That the JSON parses shows that `print` stayed out of it.
    let result = result(features(json!({"K": 1})).args(["--generated", "--estimate", "r = L[1,2,1]"]));
    let expected =
        "x[1] x[2] L[1,1,1] L[1,2,1] L[1,1,2] L[1,2,2] partly[1,2] drawn.1 drawn.2.real drawn.2.imag r";
    assert_eq!(names(&result).join(" "), expected);
    assert!(
        result["messages"].to_string().contains("NaN or infinite where the posterior lies: `partly[1,1]`")
    );
    assert_exact(&result, &[("x[2]", 5.0, 1.0), ("r", 0.0, 1.0 / 3.0), ("drawn.1", 0.0, 5f64.sqrt())]);
    assert_eq!(["mean", "sd"].map(figures(&result, "L[1,1,1]")), [1.0, 0.0]);
}

#[test]
#[ignore = "needs CmdStan"]
fn a_rejected_point_has_zero_density() {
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
#[ignore = "needs CmdStan"]
fn bad_programs_and_data_get_clear_messages() {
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
#[ignore = "needs CmdStan"]
fn the_cache_goes_by_content() {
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
#[ignore = "needs CmdStan"]
fn a_failure_that_is_no_rejection_stops_the_run() {
    let causes =
        ["x is over the edge (in 'awkward.stan', line", "index 3 out of range", "must match in size"];
    for (fault, cause) in (1..).zip(causes) {
        // Above -1000 every starting point fails.
        for edge in [1, -1, -1000] {
            assert_fails(awkward(json!({"fault": fault, "edge": edge})).args(["--only", "x"]), 1, cause);
        }
    }
}

#[test]
#[ignore = "needs CmdStan"]
fn a_failure_that_no_sampler_would_meet_does_not() {
    // The origin fails, 20 sds from the mean.
    let far = |edge: i32| awkward(json!({"centre": -20, "fault": 1, "edge": edge}));
    assert_exact(&result(far(-5).args(["--only", "x"])), &[("x", -20.0, 1.0)]);
    assert_fails(far(-19).args(["--only", "x"]), 1, "x is over the edge");
}

#[test]
#[ignore = "needs CmdStan"]
fn values_are_judged_where_the_posterior_lies() {
    let result = result(&mut awkward(json!({"centre": 20})));
    assert_eq!(names(&result), ["x", "scale", "above"]);
    assert!(result["messages"].to_string().contains("where the posterior lies: `below`"));
    let moment = |power: i32| {
        let term = |z: f64| (15.0 + z).ln().powi(power) * (-0.5 * z * z).exp();
        (-100..=100).map(|step| term(0.1 * f64::from(step))).sum::<f64>()
    };
    let [mean, square] = [1, 2].map(|power| moment(power) / moment(0));
    assert_exact(&result, &[("above", mean, (square - mean * mean).sqrt())]);
}

#[test]
#[ignore = "needs CmdStan"]
fn initial_values_reach_a_far_support() {
    let folder = Folder::new();
    let data = awkward_data(json!({"centre": 55, "spread": 0.5, "width": 5}));
    folder.write("data.json", data.to_string());
    let from = |init: &str| {
        folder.write("init.json", init);
        let mut command = with_data(AWKWARD, &data);
        command.arg("--init").arg(folder.path("init.json"));
        command
    };
    assert_fails(&mut with_data(AWKWARD, &data), 2, "give initial values with --init");
    assert_fails(&mut from(r#"{"x": 40}"#), 2, "initial values: x is too far from 55");
    assert_fails(&mut from(r#"{"X": 54}"#), 2, "no parameter of the program, such as `x`");
    assert_fails(&mut from(r#"{"x": [54, 55]}"#), 2, "variable name=x");
    assert_fails(&mut from(r#"{"x": 54, "scale": -1}"#), 2, "is -1");
    assert_fails(&mut from(r#"{"x": 54, "scale": 0}"#), 2, "`scale` is on a bound");
    assert_fails(with_data(AWKWARD, &data).args(["--init", "-"]), 2, "cannot hold both");
    assert_exact(&result(&mut from(r#"{"x": 51.5, "scale": 3, "other": 1}"#)), &[("x", 55.0, 0.5)]);
    let partial = result(&mut from(r#"{"x": 54}"#));
    assert_exact(&partial, &[("x", 55.0, 0.5)]);

    let program = json!(root().join(AWKWARD));
    folder.write("job.toml", format!("stan = {program}\ndata = 'data.json'\ninit = 'init.json'"));
    let mut job = ububu(&["run"]);
    job.arg(folder.path("job.toml")).env("UBUBU_CACHE", cache());
    assert_eq!(result(&mut job)["quantities"], partial["quantities"]);
    assert_fails(job.arg("--csv").arg(folder.path("init.json")), 2, "init.json");
}

#[test]
#[ignore = "needs CmdStan"]
fn a_crash_inside_stan_gives_a_message() {
    let mut empty = awkward(json!({"N": 0}));
    assert_fails(empty.args(["--only", "count"]), 1, "while it computed the generated quantities");
    let mut endless = awkward(json!({"fault": 4, "edge": 1}));
    assert_fails(endless.args(["--only", "x"]), 1, "a segmentation fault while it computed the density");
}

#[test]
#[ignore = "needs CmdStan"]
fn a_draw_that_fails_only_at_a_far_probe_does_no_harm() {
    // `poisson_log_rng` fails above 20.8, which has probability 1.5e-8. Only the warm-up's probes get there.
    let wide = |spread: f64| {
        let mut command = awkward(json!({"spread": spread}));
        command.args(["--only", "x,fresh,count", "--replicas", "500"]);
        command
    };
    assert_exact(&result(&mut wide(3.75)), &[("x", 0.0, 3.75), ("fresh[1]", 0.0, 3.75f64.hypot(1.0))]);
    assert_fails(&mut wide(15.0), 1, "poisson_log_rng");
}

#[test]
#[ignore = "needs CmdStan"]
fn a_diagonal_is_constant_and_a_count_has_whole_quantiles() {
    for extra in [&[][..], &["--generated"]] {
        let found = result(stan(&["tests/stan/constants.stan"]).args(extra));
        let diagonal = figures(&found, "R[2,2]");
        assert_eq!(["mean", "se", "sd", "q_low", "q_high"].map(diagonal), [1.0, 0.0, 0.0, 1.0, 1.0]);
        assert!(
            found["gradient_evaluations"].as_u64().unwrap() < 100_000,
            "{}",
            found["gradient_evaluations"]
        );
        if !extra.is_empty() {
            // Poisson(1.3) has 0.27, 0.63, 0.86, 0.957 and 0.989 up to 0, 1, 2, 3 and 4.
            assert_eq!(["q_low", "median", "q_high"].map(figures(&found, "count")), [0.0, 1.0, 4.0]);
        }
    }
}

#[test]
#[ignore = "needs CmdStan"]
fn draws_hold_every_block_and_the_evidence_has_its_constants() {
    let folder = Folder::new();
    let (faults, years) = ([7, 2], [30.0, 25.0]);
    let job = |planned: f64| {
        let data = json!({"faults": faults, "years": years, "planned_years": planned});
        let mut command = with_data(FAULTS[0], &data);
        command.args(["--only", "ratio", "--evidence", "--draws"]).arg(folder.path("d.csv"));
        (result(&mut command), crate::draws::columns(&folder.text("d.csv")))
    };
    let (found, columns) = job(10.0);
    let header = Vec::from_iter(columns.iter().map(|column| column.0.as_str()));
    assert_eq!(header, ["rate.1", "rate.2", "ratio", "better", "future_faults"]);
    // The second rate is Gamma(4, 35), so the count is negative binomial.
    let (counts, mean) = (&columns[4].1, 40.0_f64 / 35.0);
    let error = (mean * (1.0 + 10.0 / 35.0) / 2000.0).sqrt();
    assert!((counts.iter().sum::<f64>() / 4000.0 - mean).abs() < 4.0 * error);
    // So is each count of faults, under the prior.
    let term = |(count, years): (i32, f64)| {
        let share = years / (years + 10.0);
        (f64::from(count + 1) * share.powi(count) * (1.0 - share).powi(2)).ln()
    };
    let truth: f64 = faults.into_iter().zip(years).map(term).sum();
    let [value, error] = ["log_evidence", "log_evidence_se"].map(|key| found[key].as_f64().unwrap());
    assert!((value - truth).abs() < 4.0 * error && error < 0.01, "{value} ± {error} for {truth}");

    // Stan cannot draw a Poisson count above 2³⁰.
    let (found, columns) = job(1e10);
    let failed = columns[4].1.iter().filter(|count| count.is_nan()).count();
    assert!((1000..3000).contains(&failed) && columns[2].1.iter().all(|ratio| ratio.is_finite()));
    assert!(found["messages"].to_string().contains("some draws are NaN"));
}
