//! Awkward quantities: what they print, and that they harm no other.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::Value;

use crate::support::{Folder, figures};

const NORMALS: &str = "ububu example gaussian --dim 2 --kappa 1";

/// The table, the notes and the JSON of a run with these estimates.
fn run(command: &str, estimates: &[&str], seed: u32) -> (String, String, Value) {
    let (folder, estimates) = (Folder::new(), estimates.iter().map(|one| format!(" --estimate '{one}'")));
    let (table, notes) =
        folder.run(&format!("{command}{} --seed {seed} --json out.json", estimates.collect::<String>()), 0);
    (table, notes, folder.json("out.json"))
}

fn quantity<'a>(result: &'a Value, name: &str) -> &'a Value {
    result["quantities"].as_array().unwrap().iter().find(|quantity| quantity["name"] == name).unwrap()
}

fn words<'a>(table: &'a str, name: &str) -> Vec<&'a str> {
    let rows = table.lines().map(|line| Vec::from_iter(line.split_whitespace()));
    rows.into_iter().find(|row| row.first() == Some(&name)).unwrap()[1..].to_vec()
}

/// Checks the three quantiles, each to 4.5 of its standard errors.
fn assert_quantiles(result: &Value, name: &str, exact: [f64; 3]) {
    let found = figures(result, name);
    for (key, exact) in ["q_low", "median", "q_high"].into_iter().zip(exact) {
        assert!(
            (found(key) - exact).abs() <= 4.5 * found(&format!("{key}_se")),
            "{}",
            quantity(result, name)
        );
    }
}

/// With one coefficient the posterior is a quadrature, and the odds are a monotone function of it.
#[test]
fn an_odds_ratio_keeps_its_lower_end() {
    let folder = Folder::new();
    folder.write("t.csv", "x,y\n".to_owned() + &"1,1\n-1,0\n".repeat(11) + "1,1\n1,0\n-1,1\n");
    let density = |b: f64| (23.0 * b - 25.0 * b.exp().ln_1p() - b * b / 50.0).exp();
    let grid = Vec::from_iter((-40_000..200_000).map(|step| 1e-4 * f64::from(step)));
    let total: f64 = grid.iter().map(|&b| density(b)).sum();
    let exact = [0.025, 0.5, 0.975].map(|share| {
        let mut below = 0.0;
        grid.iter()
            .find(|&&b| {
                below += density(b);
                below >= share * total
            })
            .unwrap()
            .exp()
    });
    let fit = format!(
        "ububu fit {} --formula 'y ~ 0 + x' --family bernoulli --prior-sd 5",
        folder.path("t.csv").display()
    );
    let (table, _, result) = run(&fit, &["odds = exp(x)"], 1);
    assert_quantiles(&result, "odds", exact);
    let printed = words(&table, "odds");
    for (word, exact) in [printed[3], printed[2], printed[5]].into_iter().zip(exact) {
        assert!((word.parse::<f64>().unwrap() / exact - 1.0).abs() < 0.1, "{table}");
    }
    let (odds, x) = (figures(&result, "odds"), figures(&result, "x"));
    for key in ["q_low", "median", "q_high"] {
        assert!((odds(key).ln() - x(key)).abs() < x(&format!("{key}_se")), "{key}");
    }
}

#[test]
fn a_quantity_with_no_variance_is_marked_and_harms_no_other() {
    const Z: f64 = 1.959_964;
    for seed in 1..=5 {
        let usual = run(NORMALS, &["f = x[1] > 0"], seed).2["gradient_evaluations"].as_f64().unwrap();
        for (estimate, exact) in [
            ("f = exp(3*x[1])", Some([(-3.0 * Z).exp(), 1.0, (3.0 * Z).exp()])),
            ("f = exp(80*x[1])", None),
            ("f = x[1]/x[2]", Some([-12.706, 0.0, 12.706])),
            ("f = (x[1]+5)/(x[2]+3)", None),
        ] {
            let (table, notes, result) = run(NORMALS, &[estimate], seed);
            assert!(
                quantity(&result, "f")["mean_trusted"] == false && notes.contains("`f` may have no mean")
            );
            assert!(words(&table, "f")[0].ends_with('?'), "{table}");
            exact.into_iter().for_each(|exact| assert_quantiles(&result, "f", exact));
            assert_quantiles(&result, "x[1]", [-Z, 0.0, Z]);
            let other = quantity(&result, "x[2]");
            assert!(other["mean_trusted"] == true && other["sd_trusted"] == true, "{other}");
            assert!(result["gradient_evaluations"].as_f64().unwrap() < 4.0 * usual, "{estimate}, {seed}");
        }
    }
}

#[test]
fn a_constant_up_to_rounding_costs_nothing() {
    let constants = ["one = exp(x[1]) * exp(-x[1])", "zero = (x[1] + 3) - 3 - x[1]"];
    let ((table, notes, result), plain) = (run(NORMALS, &constants, 1), run(NORMALS, &[], 1).2);
    assert_eq!([words(&table, "one"), words(&table, "zero")], [["1", "constant"], ["0", "constant"]]);
    assert_eq!(result["gradient_evaluations"], plain["gradient_evaluations"]);
    assert!(!notes.contains('?') && !notes.contains("never"), "{notes}");
}

#[test]
fn probabilities_counts_and_atoms_keep_their_form() {
    let estimates = ["p = x[1] > 1", "count = (x[1] > 0) + (x[2] > 0)", "part = abs(x[1] - 1) + (x[1] - 1)"];
    let (table, _, result) = run(NORMALS, &estimates, 1);
    assert_eq!(words(&table, "p").len(), 2, "{table}");
    assert_eq!(words(&table, "count")[2..6], ["1", "0", "to", "2"]);
    assert_quantiles(&result, "count", [0.0, 1.0, 2.0]);
    assert_quantiles(&result, "part", [0.0, 0.0, 2.0 * 0.959_964]);
}

#[test]
fn every_event_that_was_never_seen_is_named() {
    let estimates = [
        "a = x[1] > 7",
        "b = x[2] > 7",
        "c = x[1] < 7",
        "d = x[2] + 99 * (x[1] > 7)",
        "e = abs(x[1] - 5.5) + (x[1] - 5.5)",
    ];
    let (_, notes, result) = run(NORMALS, &estimates, 1);
    for note in ["`a` and `b` never happened", "`c` never failed", "`d` never showed", "`e` never varied"] {
        assert!(notes.contains(note), "{notes}");
    }
    assert_eq!(quantity(&result, "e")["mean_trusted"], false);
}

#[test]
fn a_long_run_says_so_even_into_a_pipe() {
    let command =
        format!("exec {NORMALS} --estimate 'slow = abs(x[1])' --precision 0.00002 --seed 1 --threads 1");
    let folder = Folder::new();
    let mut child = folder.shell(&command).stderr(Stdio::piped()).spawn().unwrap();
    let notice = BufReader::new(child.stderr.take().unwrap()).lines().next();
    child.kill().and_then(|()| child.wait()).unwrap();
    let notice = notice.unwrap().unwrap();
    assert!(
        ["may take another", "`slow`", "Ctrl-C", "--precision"].iter().all(|part| notice.contains(part)),
        "{notice}"
    );
}
