//! Design matrices, names, priors and refusals.

use proptest::prelude::*;
use serde_json::Value;
use ububu_core::{Quantities, Target};
use ububu_models::{Column, Derived, Distribution, Family, Link, Regression, Specification, Table};

use crate::simulate::{refusal, table, uniform, values};

fn small() -> Table {
    Table::read(&include_bytes!("../../../../tests/reference/designs.csv")[..], None).unwrap()
}

fn gaussian(formula: &str) -> Specification {
    Specification::new(formula, Family::Gaussian)
}

/// The names must match, and the linear predictor must be the reference matrix times the coefficients.
#[test]
fn design_matrices_agree_with_formulaic() {
    let cases: Vec<Value> =
        serde_json::from_str(include_str!("../../../../tests/reference/designs.json")).unwrap();
    let (table, mut draw) = (small(), uniform(1));
    assert!(cases.len() > 15);
    for case in &cases {
        let (formula, columns) = (case["formula"].as_str().unwrap(), case["columns"].as_object().unwrap());
        let model = Regression::new(&table, &Specification::new(formula, Family::Poisson)).unwrap();
        let mut names = model.names();
        let x: Vec<f64> = names.iter().map(|_| draw() - 0.5).collect();
        let coefficients = values(&model, &x);
        for (row, mean) in values(&model.predictions(&table).unwrap(), &x).into_iter().enumerate() {
            let entry = |name: &String| {
                columns.get(name).unwrap_or_else(|| panic!("{formula} has no {name}"))[row].as_f64()
            };
            let expected: f64 =
                names.iter().zip(&coefficients).map(|(name, value)| value * entry(name).unwrap()).sum();
            assert!((mean.ln() - expected).abs() < 1e-8, "{formula}, row {row}");
        }
        names.sort();
        assert!(names.iter().eq(columns.keys()), "{formula} gives {names:?}");
    }
}

#[test]
fn parameters_are_named_and_ordered_as_documented() {
    let names = |formula: &str| Regression::new(&small(), &gaussian(formula)).unwrap().names().join(" ");
    assert_eq!(names("y ~ x:b + log(`odd name`) + x"), "Intercept log(odd name) x x:b[v] sigma");
    assert_eq!(names("y ~ factor(k)"), "Intercept k[9] k[10] sigma");
    assert_eq!(names("y ~ factor(k, ref = 9)"), "Intercept k[2] k[10] sigma");
    assert_eq!(names("y ~ (x | b)"), "Intercept sigma sd(b) sd(x:b) cor(b, x:b) b[u] b[v] x:b[u] x:b[v]");
    assert_eq!(names("y ~ (x || b)"), "Intercept sigma sd(b) sd(x:b) b[u] b[v] x:b[u] x:b[v]");
    assert!(
        names("y ~ (1 | b/a)").starts_with("Intercept sigma sd(b) sd(b:a) b[u] b[v] b:a[u:low] b:a[u:mid]")
    );
    assert_eq!(
        names("y ~ . - a - k - `odd name` + offset(z) + (1 | b)"),
        "Intercept x sigma sd(b) b[u] b[v]"
    );
    let model = Regression::new(&small(), &Specification::new("a ~ x", Family::Categorical)).unwrap();
    assert_eq!(model.names(), ["a[mid]:Intercept", "a[mid]:x", "a[top]:Intercept", "a[top]:x"]);
}

#[test]
fn only_the_columns_in_use_drop_rows_and_row_names_are_left_out() {
    let table =
        Table::read(&b",y,x,z\nr1,1,2,NA\nr2,3,,1\nr3,2,5,\nr4,NA,1,1\nr5,7,4,2\nr6,4,4,3\n"[..], None)
            .unwrap();
    let model = Regression::new(&table, &gaussian("y ~ . - z")).unwrap();
    assert_eq!((model.rows(), model.names().len()), (4, 3));
    assert_eq!(model.notes(), ["dropped 2 rows with missing values in 'y', 'x'"]);
    let filtered = Specification { filter: Some("z > 1 | x == 2".into()), ..gaussian("y ~ 1") };
    assert_eq!(Regression::new(&table, &filtered).unwrap().rows(), 3);
    let by_label = Specification { filter: Some("a != 'top' & !(b == \"v\")".into()), ..gaussian("y ~ 1") };
    assert_eq!(Regression::new(&small(), &by_label).unwrap().rows(), 3);
}

#[test]
fn default_priors_are_scaled_to_the_data() {
    let columns = [("y", [1.0, 5.0, 9.0]), ("x", [10.0, 14.0, 12.0]), ("t", [1.0, 2.0, 6.0])];
    let table = Table::from_columns(columns.map(|(name, values)| (name, Column::numbers(values)))).unwrap();
    let priors = |specification: Specification| -> Vec<(Distribution, bool)> {
        let model = Regression::new(&table, &specification).unwrap();
        model.priors().iter().map(|prior| (prior.distribution, prior.centred)).collect()
    };
    let (normal, sigma) =
        (|mean, sd| Distribution::Normal { mean, sd }, (Distribution::Exponential { rate: 0.25 }, false));
    assert_eq!(priors(gaussian("y ~ x")), [(normal(5.0, 10.0), true), (normal(0.0, 5.0), false), sigma]);
    let counts = Specification::new("y ~ x + offset(t)", Family::Poisson);
    assert_eq!(priors(counts), [(normal(-3.0, 2.5), true), (normal(0.0, 1.25), false)]);
    let stated =
        Specification { prior_sd: Some(3.0), priors: vec!["x~normal(-1, 1/2)".into()], ..gaussian("y ~ x") };
    assert_eq!(priors(stated), [(normal(0.0, 3.0), false), (normal(-1.0, 0.5), false), sigma]);

    let model = Regression::new(&table, &gaussian("y ~ x")).unwrap();
    assert!(model.prior_conflicts(&[-163.0, 14.0, 2.0]).is_empty());
    let conflicts = model.prior_conflicts(&[-187.0, 16.0, 2.0]);
    assert!(
        conflicts.len() == 1 && conflicts[0].starts_with("'x' is estimated at 16, 3.2 prior sds"),
        "{conflicts:?}"
    );
}

#[test]
fn a_parameters_prior_wins_over_its_classs_in_any_order() {
    let priors = |statements: &[&str]| {
        let priors = statements.iter().map(|&text| text.into()).collect();
        let model = Regression::new(
            &table(60, 1),
            &Specification { priors, ..gaussian("real ~ x + z + (x + z | g)") },
        )?;
        Ok::<_, ububu_core::Error>(Vec::from_iter(
            model.priors().iter().map(|prior| prior.distribution.to_string()),
        ))
    };
    let found = priors(&[
        "x ~ cauchy(0, 1)",
        "b ~ normal(0, 3)",
        "sd ~ gamma(2, 1)",
        "sd(z:g) ~ lognormal(0, 1)",
        "cor(g, x:g) ~ lkj(2)",
    ]);
    let found = found.unwrap();
    assert_eq!(found[1..3], ["cauchy(0, 1)", "normal(0, 3)"]);
    assert_eq!(found[4..], ["gamma(2, 1)", "gamma(2, 1)", "lognormal(0, 1)", "lkj(2)", "lkj(2)", "lkj(2)"]);
    for twice in [
        ["b ~ normal(0, 1)", "coefficients ~ normal(0, 2)"],
        ["cor(g, x:g) ~ lkj(2)", "cor(g, z:g) ~ lkj(3)"],
    ] {
        assert!(priors(&twice).unwrap_err().to_string().contains("already has a prior"));
    }
}

#[test]
fn predictions_use_the_training_scales_and_levels() {
    let model = Regression::new(&small(), &gaussian("y ~ scale(x) + a + offset(z) + (z | b)")).unwrap();
    let x: Vec<f64> = (0..model.dim()).map(|index| (index as f64).cos()).collect();
    let new_rows = |text: &str| Table::read(text.as_bytes(), None).unwrap();
    let predicted = values(&model.predictions(&new_rows("b,a,z,x\nv,top,0.75,2.5\n")).unwrap(), &x)[0];
    let statement = "by_hand = Intercept + scale(x) * (2.5 - 19.75 / 8) / sqrt((73.8125 - 19.75^2 / 8) / 7) + a[top] + 0.75 + b[v] + 0.75 * z:b[v]";
    assert!((predicted - values(&Derived::new(&model, None, &[statement]).unwrap(), &x)[0]).abs() < 1e-4);
    assert_eq!(predicted, values(&model.predictions(&small()).unwrap(), &x)[7]);
    for (text, cause) in [
        ("b,a,z,x\nv,huge,1,2\n", "'a' has the level 'huge' in row 1"),
        ("b,a,z,x\nw,top,1,2\n", "'b' has the level 'w' in row 1"),
        ("b,a,z,x\nw,top,1,2\n", "--new-levels"),
        ("b,a,z,x\nv,top,NA,2\n", "'z' is missing in row 1"),
        ("b,a,z\nv,top,1\n", "no column 'x'"),
    ] {
        let message = model.predictions(&new_rows(text)).err().unwrap().to_string();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn columns_too_nearly_redundant_are_refused_only_if_the_response_needs_them() {
    let mut draw = uniform(1);
    let years: Vec<f64> = (0..200).map(|_| 2010.0 + 10.0 * draw()).collect();
    let mut table = |cubic: f64| {
        let y = years.iter().map(|year| cubic * (year - 2015.0).powi(3) + draw());
        Table::from_columns([("y", Column::numbers(y)), ("x", Column::numbers(years.clone()))]).unwrap()
    };
    let raw = gaussian("y ~ x + I(x^2) + I(x^3)");
    let message = refusal(&table(0.02), &raw);
    assert!(message.contains("'x', 'I(x^2)', 'I(x^3)' that is too small to compute with"), "{message}");
    assert!(Regression::new(&table(0.0), &raw).is_ok());
    for formula in ["y ~ x + I(scale(x)^2) + I(scale(x)^3)", "y ~ x + I(x / 3) + I(1 - 7 * x)"] {
        assert!(Regression::new(&table(0.02), &gaussian(formula)).is_ok(), "{formula}");
    }
}

#[test]
fn a_bad_formula_is_pointed_at() {
    let message = refusal(&small(), &gaussian("y ~ x + * z"));
    assert!(message.ends_with("\n    y ~ x + * z\n            ^"), "{message}");
}

#[test]
fn bad_models_are_refused_with_the_cause() {
    let deep = format!("y ~ {}x{}", "(".repeat(5000), ")".repeat(5000));
    let wide = (0..40).map(|power| format!("I(x^{power})")).collect::<Vec<_>>().join("*");
    let with_priors =
        |prior: &str| Specification { priors: vec![prior.into()], ..gaussian("y ~ x + (z | b)") };
    let cases = [
        (gaussian("y ~ odd_name"), "did you mean 'odd name'?"),
        (gaussian("y ~ odd name"), "backticks"),
        (gaussian("y ~ x - zz"), "no column 'zz'"),
        (gaussian("y + x"), "response ~ predictors"),
        (gaussian("y ~ lg(x)"), "did you mean 'log'?"),
        (gaussian("y ~ x^2"), "I(x^2)"),
        (gaussian("y ~ (x + z"), "expected an operator or `)`"),
        (gaussian("y ~ log(z)"), "'log(z)' is not finite in row 1 (line 2): it is NaN, where 'z' is -1"),
        (gaussian("y ~ I(x > 0)"), "'I(x > 0)' is constant"),
        (gaussian("y ~ log(a)"), "column 'a' should hold numbers"),
        (gaussian("y ~ factor(a, ref = \"lo\")"), "did you mean 'low'?"),
        (gaussian("y ~ b + (1 | b)"), "two parameters would be named 'b[v]'"),
        (gaussian("I(2 * x + 1) ~ x"), "no noise"),
        (gaussian("y ~ (1 | x)"), "the groups of 'x' leave no variation"),
        (gaussian("k ~ x + (1 | k)"), "the groups of 'k' leave no variation"),
        (gaussian(&deep), "deeper than the limit"),
        (gaussian(&format!("y ~ {wide}")), "more than 10000 terms"),
        (Specification::new("y ~ x", Family::Bernoulli), "'y' is 3 in row 3"),
        (Specification::new("a ~ x", Family::Bernoulli), "needs 2 labels, but 'a' has 3"),
        (Specification::new("x ~ z", Family::Poisson), "'x' is 0.5 in row 1"),
        (Specification::new("y ~ x", Family::Binomial), "cbind(successes, failures)"),
        (Specification::new("cbind(y, 4 - y) ~ x", Family::Binomial), "'4 - y' is -1 in row 6"),
        (Specification::new("y ~ 0", Family::Poisson), "nothing to estimate"),
        (
            Specification { link: Some(Link::Probit), ..gaussian("y ~ x") },
            "takes the link identity or log, not probit",
        ),
        (Specification { prior_sd: Some(-1.0), ..gaussian("y ~ x") }, "it is -1"),
        (Specification { filter: Some("x > 9".into()), ..gaussian("y ~ x") }, "no row meets"),
        (Specification { filter: Some("x = 2".into()), ..gaussian("y ~ x") }, "`==`"),
        (with_priors("sigmas ~ normal(0, 1)"), "did you mean 'sigma'?"),
        (with_priors("x ~ normal(0, -1)"), "must be positive"),
        (with_priors("x ~ exponential(1)"), "may be negative"),
        (with_priors("sd(z:b) ~ weibull(1, 1)"), "expected normal"),
        (with_priors("cor(b,z:b) ~ normal(0, 1)"), "correlation is lkj"),
        (with_priors("cor ~ lkj(0.1)"), "from 0.5 to"),
        (with_priors("sd ~ lkj(2)"), "cannot be lkj"),
        (with_priors("sd ~ gamma(0.001, 0.001)"), "too near zero"),
        (with_priors("threshold ~ normal(0, 1)"), "no coefficient or scale 'threshold'"),
        (gaussian("y | cens(k) ~ x"), "`ububu::brm`"),
        (gaussian("y | trials(k) ~ x"), "cbind(successes, failures)"),
        (gaussian("y | weights(k) ~ x"), "--weights"),
    ];
    for (specification, cause) in cases {
        let message = refusal(&small(), &specification);
        assert!(message.contains(cause), "expected {cause} in {message}");
    }
}

#[test]
fn a_design_too_large_for_memory_is_refused_with_the_figure() {
    let column = |levels: u32| Column::numbers((0..500_000).map(|row| f64::from(row % levels)));
    let table = Table::from_columns([("y", column(7)), ("a", column(70)), ("b", column(71))]).unwrap();
    let message = refusal(&table, &gaussian("y ~ factor(a) * factor(b)"));
    assert!(message.contains("needs 19.9 GB of memory") && message.contains("(1 | g)"), "{message}");
}

#[test]
fn an_identifier_column_is_named() {
    let ids = Column::labels((0..3000).map(|row| format!("p{row}")));
    let table =
        Table::from_columns([("y", Column::numbers((0..3000).map(f64::from))), ("patient", ids)]).unwrap();
    assert!(refusal(&table, &gaussian("y ~ .")).starts_with("'patient' has 3000 levels"));
}

#[test]
fn estimates_follow_the_rules_of_arithmetic() {
    let target = ububu_core::Density::new(2, |_, _| 0.0);
    let cases = [
        ("-x[1]^2", -4.0, false),
        ("x[1]^x[2]^2 / 2^-1", 1024.0, false),
        ("12 / x[1] / x[2] - 1 - 1e-1", 0.9, false),
        ("sqrt(abs(-8 * x[1])) + log(exp(x[2])) + invlogit(0)", 7.5, false),
        ("(x[1] + 1 >= x[2] & !x[1] > 2)", 1.0, true),
        ("x[1]<-1 | x[2] != 3", 0.0, true),
    ];
    for (expression, value, indicator) in cases {
        let derived = Derived::new(&target, None, &[format!("it = {expression}")]).unwrap();
        assert!((values(&derived, &[2.0, 3.0])[0] - value).abs() < 1e-12, "{expression}");
        assert_eq!((derived.is_indicator(0), derived.is_discontinuous(0)), (indicator, indicator));
    }
    let derived = Derived::new(&target, None, &["up = x[1] > 0", "gain = up * x[2]"]).unwrap();
    assert!(!derived.is_indicator(1) && derived.is_discontinuous(1));
    for (statement, cause) in [
        ("x[1] >= 0", "name = expression"),
        ("a = x[3]", "no quantity 'x[3]'"),
        ("a = 1", "no quantity"),
        ("a = 0 < x[1] < 1", "do not chain"),
        ("x[1] = x[2]", "another quantity"),
    ] {
        let message = Derived::new(&target, None, &[statement]).err().unwrap().to_string();
        assert!(message.contains(cause), "{message}");
    }
}

const PIECES: [&str; 33] = [
    "x", "z", "g", "h", "real", ".", "1", "0", "2", "+", "+", "-", "*", ":", "/", "^", "|", "(", ")", "log(",
    "factor(", "offset(", "`", ",", "é", "~", "poly(", "ns(", "bs(", "%in%", "ifelse(", "pi", "mean(",
];

proptest! {
    #![proptest_config(crate::seeded(3000))]

    #[test]
    fn no_expression_causes_a_panic(pieces in prop::collection::vec(prop::sample::select(&PIECES[..]), 0..7)) {
        let (text, table) = (pieces.join(" "), table(12, 1));
        let filtered = Specification { filter: Some(text.clone()), ..gaussian("real ~ x") };
        for specification in [gaussian(&format!("real ~ {text}")), gaussian(&format!("{text} ~ x")), filtered] {
            if let Ok(model) = Regression::new(&table, &specification) {
                let x = model.initial_point();
                prop_assert!(model.log_density(&x, &mut x.clone()).unwrap().is_finite());
                _ = Derived::new(&model, None, &[format!("a = {text}")]);
            }
        }
    }
}
