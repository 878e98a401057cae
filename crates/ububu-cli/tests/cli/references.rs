//! Default runs against long runs of other samplers.

use serde_json::Value;

use crate::support::{Folder, figures, result, root, ububu, worst_gap};

fn cases() -> Vec<Value> {
    let files = [
        include_str!("../../../../tests/reference/regressions.json"),
        include_str!("../../../../tests/reference/families.json"),
    ];
    files.into_iter().flat_map(|text| serde_json::from_str::<Vec<Value>>(text).unwrap()).collect()
}

fn arguments(case: &Value) -> Vec<&str> {
    case["arguments"].as_array().unwrap().iter().map(|argument| argument.as_str().unwrap()).collect()
}

#[test]
fn regressions_agree_with_numpyro() {
    assert_agree(false);
}

#[test]
#[ignore = "needs the public data in ../shared"]
fn regressions_agree_with_numpyro_needs_data() {
    assert_agree(true);
}

/// Checks the cases whose tables are public data, or else the others.
fn assert_agree(is_shared: bool) {
    let mut cases = cases();
    cases.retain(|case| arguments(case)[0].starts_with("../shared") == is_shared);
    assert!(!cases.is_empty());
    for case in &cases {
        let arguments = arguments(case);
        let result = result(ububu(&["fit"]).args(&arguments));
        let gap = worst_gap(&result, case);
        assert!(gap.0 < 4.5, "{arguments:?}: {gap:?}");
        for name in
            case["quantities"].as_array().unwrap().iter().map(|quantity| quantity["name"].as_str().unwrap())
        {
            let (ours, theirs) = (figures(&result, name), figures(case, name));
            // A tail quantile of the reference has about three times the error of its mean.
            let tolerance = 0.1 * theirs("sd") + 3.0 * 3.0 * theirs("se");
            for key in ["q_low", "median", "q_high"] {
                assert!((ours(key) - theirs(key)).abs() < tolerance, "{arguments:?}: {key} of {name}");
            }
        }
    }
}

#[test]
fn a_slightly_wrong_prior_would_not_agree() {
    let cases = cases();
    let case = cases.iter().find(|case| arguments(case)[2].starts_with("default ~")).unwrap();
    let wrong =
        result(ububu(&["fit"]).args(arguments(case)).args(["--prior", "sd(branch) ~ exponential(2)"]));
    assert!(worst_gap(&wrong, case).0 > 4.5);
}

#[test]
fn a_model_without_its_weights_would_not_agree() {
    let cases = cases();
    let case = cases.iter().find(|case| arguments(case).contains(&"student")).unwrap();
    let arguments = arguments(case);
    assert!(worst_gap(&result(ububu(&["fit"]).args(&arguments[..arguments.len() - 2])), case).0 > 4.5);
}

/// Under the log link, a normal effect multiplies the mean by exp(sd²/2).
#[test]
fn an_average_over_new_groups_has_its_closed_form() {
    let folder = Folder::new();
    folder.write("new.csv", "x,g,n,side\n0,new,1,a\n1,other,3,a\n0,3,1,b\n");
    let fit =
        ["fit", "tests/reference/families.csv", "--formula", "count ~ x + (1 | g)", "--family", "poisson"];
    let mut command = ububu(&fit);
    command.arg("--predict").arg(folder.path("new.csv"));
    command.args(["--new-levels", "sample", "--average-by", "side", "--average-weights", "n"]);
    command.args(["--estimate", "typical = exp(Intercept) * (1 + 3 * exp(x)) / 4"]);
    command.args([
        "--estimate",
        "exact = typical * exp(sd(g)^2 / 2)",
        "--estimate",
        "seen = exp(Intercept + g[3])",
    ]);
    let result = result(command.args(["--prior", "sd ~ normal(0, 0.3)"]));
    let gap = |one: &str, other: &str| {
        let (one, other) = (figures(&result, one), figures(&result, other));
        (one("mean") - other("mean")).abs() / (one("se") + other("se"))
    };
    assert!(gap("average[a]", "exact") < 4.5 && gap("average[b]", "seen") < 4.5);
    assert!(gap("average[a]", "typical") > 4.5);
    folder.refuse("ububu fit new.csv --formula 'n ~ x' --average", "--predict");
}

#[test]
#[ignore = "needs the public data in ../shared"]
fn german_credit_agrees_with_its_reference_needs_data() {
    let data = "../shared/data/german_credit.csv";
    let text = std::fs::read(root().join(data).with_extension("reference.json")).unwrap();
    let reference: Value = serde_json::from_slice(&text).unwrap();
    let (formula, sd) = (reference["formula"].as_str().unwrap(), reference["prior_sd"].to_string());
    for method in ["auto", "ububu-svrg", "ububu-approx"] {
        let mut command =
            ububu(&["fit", data, "--formula", formula, "--family", "bernoulli", "--prior-sd", &sd]);
        let result = result(command.args(["--method", method]));
        assert_eq!(result["quantities"].as_array().unwrap().len(), 49);
        let gap = worst_gap(&result, &reference);
        assert!(gap.0 < 4.5, "{method}: {gap:?}");
    }
}
