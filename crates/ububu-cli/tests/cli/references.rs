//! Default runs against long runs of other samplers.

use serde_json::Value;

use crate::support::{figures, result, root, ububu, worst_gap};

fn cases() -> Vec<Value> {
    serde_json::from_str(include_str!("../../../../tests/reference/regressions.json")).unwrap()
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
