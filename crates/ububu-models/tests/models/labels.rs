//! Labels, truth values, dates and empty cells.

use ububu_core::Quantities;
use ububu_models::{Column, Family, Labelling, Regression, Specification, Table};

use crate::simulate::refusal;

/// A table whose column `g` runs through these cells, ten times over.
fn with_cells(cells: &[&str]) -> Table {
    let line = |row: usize| format!("{},{:.2},{}\n", cells[row % cells.len()], (row as f64).sin(), row % 7);
    let text: String = ["g,y,x\n".into()].into_iter().chain((0..10 * cells.len()).map(line)).collect();
    Table::read(text.as_bytes(), None).unwrap()
}

fn with_column(column: Column, rows: usize) -> Table {
    let y = Column::numbers((0..rows).map(|row| (row as f64).sin()));
    Table::from_columns([("g", column), ("y", y)]).unwrap()
}

fn gaussian(formula: &str) -> Specification {
    Specification::new(formula, Family::Gaussian)
}

fn model(table: &Table, formula: &str) -> Regression {
    Regression::new(table, &gaussian(formula)).unwrap()
}

fn names(table: &Table, formula: &str) -> String {
    model(table, formula).names().join(" ")
}

fn has_note(model: &Regression, text: &str) -> bool {
    model.notes().iter().any(|note| note.contains(text))
}

const PLOTS: [&str; 6] = ["1.1", "1.10", "007", "7", "100", "1E2"];
const PLOT_EFFECTS: &str = "Intercept sigma sd(g) g[1.1] g[1.10] g[007] g[7] g[100] g[1E2]";

fn quoted_plots() -> Table {
    with_cells(&PLOTS.map(|plot| format!("\"{plot}\"")).each_ref().map(String::as_str))
}

#[test]
fn quoted_labels_and_strings_never_merge() {
    let strings = with_column(Column::from_text(PLOTS.into_iter().cycle().take(60)), 60);
    for table in [quoted_plots(), strings] {
        let model = model(&table, "y ~ (1 | g)");
        assert_eq!(model.names().join(" "), PLOT_EFFECTS);
        assert!(has_note(&model, "g has 6 groups, of 10 rows each") && !model.departures().is_empty());
        assert!(refusal(&table, &gaussian("y ~ g")).contains("'1.1' and '1.10' are different labels"));
        assert_eq!(names(&table, "y ~ I(g)"), "Intercept I(g) sigma");
        let filtered = Specification { filter: Some("g == '1.10'".into()), ..gaussian("y ~ 1") };
        assert_eq!(Regression::new(&table, &filtered).unwrap().rows(), 10);
    }
    let spaced = Table::read(&b"g y\n\"01\" 1\n\"1\" 2\n\"01\" 4\n\"1\" 7\n"[..], None).unwrap();
    assert_eq!(names(&spaced, "y ~ factor(g)"), "Intercept g[1] sigma");
}

#[test]
fn numbers_among_words_keep_their_text() {
    let table = with_cells(&["007", "7", "a", "b", "c"]);
    assert_eq!(names(&table, "y ~ 0 + g"), "g[007] g[7] g[a] g[b] g[c] sigma");
}

#[test]
fn bare_numbers_are_levels_by_value_with_a_note() {
    let model = model(&with_cells(&["1", "1.0", "2"]), "y ~ factor(g)");
    assert_eq!(model.names(), ["Intercept", "g[2]", "sigma"]);
    assert!(has_note(&model, "'1' and '1.0' are one number") && model.departures().is_empty());
}

#[test]
fn new_rows_find_their_levels() {
    let predicted = |model: &Regression, cell: &str| {
        let rows = Table::read(format!("g,x\n{cell},1\n").as_bytes(), None).unwrap();
        let (x, mut value) = (Vec::from_iter((0..model.names().len()).map(|k| (k as f64).cos())), [0.0]);
        model
            .predictions(&rows)
            .map(|predictions| predictions.evaluate(&x, &mut value))
            .ok()
            .map(|_| value[0])
    };
    let plots = model(&quoted_plots(), "y ~ (1 | g)");
    assert_ne!(predicted(&plots, "\"007\"").unwrap(), predicted(&plots, "\"7\"").unwrap());
    assert_eq!(predicted(&plots, "007"), predicted(&plots, "\"007\""));
    assert_eq!(predicted(&plots, "\"07\"").or(predicted(&plots, "7.0")), None);
    let numbers = model(&with_cells(&["7", "8"]), "y ~ factor(g)");
    assert_eq!(predicted(&numbers, "\"007\"").unwrap(), predicted(&numbers, "7").unwrap());
    let flags = model(&with_cells(&["TRUE", "FALSE"]), "y ~ x:g");
    assert_eq!(predicted(&flags, "1").unwrap(), predicted(&flags, "true").unwrap());
    assert_eq!(predicted(&flags, "2"), None);
}

#[test]
fn a_declared_order_holds() {
    let table = with_column(Column::categories(&["unused", "control", "case"], [2, 1].repeat(5)), 10);
    let predictor = model(&table, "y ~ g");
    assert_eq!(predictor.names()[1], "g[case]");
    assert!(has_note(&predictor, "the base level of g is control") && !predictor.departures().is_empty());
    let response = Regression::new(&table, &Specification::new("g ~ y", Family::Bernoulli)).unwrap();
    assert!(has_note(&response, "the event is g = case"));
    let sorted = with_column(Column::categories(&["a", "b"], [1, 0].repeat(5)), 10);
    assert!(model(&sorted, "y ~ g").departures().is_empty());
}

#[test]
fn a_truth_value_is_a_factor_that_keeps_its_name_against_false() {
    let table = with_cells(&["TRUE", "FALSE"]);
    for (formula, expected, departs) in [
        ("y ~ x * g", "Intercept x g x:g sigma", false),
        ("y ~ x:g", "Intercept x:g[FALSE] x:g[TRUE] sigma", true),
        ("y ~ g / x", "Intercept g g[FALSE]:x g[TRUE]:x sigma", true),
        ("y ~ 0 + g", "g[FALSE] g[TRUE] sigma", true),
        ("y ~ x:I(g + 0)", "Intercept x:I(g + 0) sigma", false),
    ] {
        assert_eq!(names(&table, formula), expected);
        assert_eq!(!model(&table, formula).departures().is_empty(), departs, "{formula}");
    }
}

#[test]
fn a_double_bar_leaves_no_correlation() {
    let model = model(&crate::simulate::table(99, 1), "real ~ (1 + h || g)");
    let scales: Vec<&str> = model.priors()[2..].iter().map(|prior| prior.name.as_str()).collect();
    assert_eq!(scales, ["sd(g)", "sd(h[b]:g)", "sd(h[c]:g)"]);
    assert!(!model.departures().is_empty());
}

#[test]
fn unicode_forms_of_a_label_are_one_level() {
    let table = with_cells(&["Z\u{fc}rich", "Zu\u{308}rich", "Bern"]);
    assert_eq!(names(&table, "y ~ g"), "Intercept g[Z\u{fc}rich] sigma");
    let filtered = Specification { filter: Some("g == 'Zu\u{308}rich'".into()), ..gaussian("y ~ 1") };
    assert_eq!(Regression::new(&table, &filtered).unwrap().rows(), 20);
    let table = Table::read("y,a\u{302}ge\n1,2\n2,5\n4,3\n".as_bytes(), None).unwrap();
    assert_eq!(model(&table, "y ~ \u{e2}ge").rows(), 3);
}

const REGIONS: [&str; 7] = ["west", "east", "#N/A", "north", ".", "North", "north"];

#[test]
fn doubtful_labels_are_named_wherever_the_model_uses_them() {
    let table = with_cells(&REGIONS);
    let uses = [
        gaussian("y ~ g"),
        gaussian("y ~ (1 | g)"),
        gaussian("y ~ I(g == 'west')"),
        Specification::new("g ~ x", Family::Categorical),
    ];
    for specification in uses {
        let message = refusal(&table, &specification);
        for part in
            ["--missing='#N/A' --missing='.'", "'North', 'north'", "--labels ignore-case", "--labels exact"]
        {
            assert!(message.contains(part), "{message}");
        }
    }
    let filtered = |filter: &str, formula| Specification { filter: Some(filter.into()), ..gaussian(formula) };
    assert!(refusal(&table, &filtered("g == 'north'", "y ~ x")).contains("'North'"));
    assert!(Regression::new(&table, &filtered("g == 'west' | g == 'east'", "y ~ g")).is_ok());
    assert_eq!(model(&table, "y ~ x").rows(), 70);
    for variant in ["new york.", "new  york", "ｎｅｗ york", "new york\u{200b}"] {
        assert!(refusal(&with_cells(&["new york", variant]), &gaussian("y ~ g")).contains("ignore-case"));
    }
    assert_eq!(model(&with_cells(&["+", "-", "Na", "None"]), "y ~ g").rows(), 40);
}

#[test]
fn options_settle_doubtful_labels() {
    let settled = |table: &Table, formula: &str, missing: &[&str], labels| {
        let missing = missing.iter().map(|&marker| marker.into()).collect();
        Regression::new(table, &Specification { missing, labels, ..gaussian(formula) }).unwrap()
    };
    let table = with_cells(&REGIONS);
    let merged = settled(&table, "y ~ g", &["#N/A", "."], Some(Labelling::IgnoreCase));
    assert_eq!((merged.rows(), merged.names().join(" ")), (50, "Intercept g[north] g[west] sigma".into()));
    assert!(merged.predictions(&Table::read(&b"g,x\nNORTH,1\n"[..], None).unwrap()).is_ok());
    let exact = settled(&table, "y ~ g", &[], Some(Labelling::Exact));
    assert!(exact.names().len() == 7 && exact.departures().is_empty());

    // What is left of a column may be numbers or truth values.
    for (cells, marker, expected) in [
        ([".", ".", ".", "1.5", "4"], ".", "Intercept x:g sigma"),
        (["-99", "-99.0", "-99", "1.5", "4"], "-99", "Intercept x:g sigma"),
        (["?", "?", "?", "TRUE", "FALSE"], "?", "Intercept x:g[FALSE] x:g[TRUE] sigma"),
    ] {
        let model = settled(&with_cells(&cells), "y ~ x:g", &[marker], None);
        assert_eq!((model.rows(), model.names().join(" ")), (20, expected.into()));
        assert!(!model.departures().is_empty());
    }
}

#[test]
fn the_legacy_rules_depart_from_nothing() {
    let table = crate::simulate::table(99, 1);
    for (formula, scales) in [("real ~ (1 + h || g)", 8), ("real ~ (0 + x)", 1)] {
        let legacy =
            Regression::new(&table, &Specification { legacy_rules: true, ..gaussian(formula) }).unwrap();
        let is_scale = |name: &&String| ["sigma", "sd(", "cor("].iter().any(|start| name.starts_with(start));
        assert_eq!(legacy.names().iter().filter(is_scale).count(), scales);
        assert!(
            legacy.departures().is_empty() && !model(&table, formula).departures().is_empty(),
            "{formula}"
        );
    }
}

#[test]
fn dates_need_a_choice() {
    for dates in [["2020-01-31", "2020-02-01"], ["31/01/2020", "1/2/2020"], ["31jan2020", "01feb2020"]] {
        let table = with_cells(&dates);
        let message = refusal(&table, &gaussian("y ~ g"));
        assert!(message.contains("2 dates") && message.contains("days(g)"), "{message}");
        assert_eq!(model(&table, "y ~ factor(g)").names().len(), 3);
    }
    assert!(
        refusal(&with_cells(&["2020-01-31T10:00", "2020-01-31 11:30:00"]), &gaussian("y ~ g"))
            .contains("dates")
    );
    assert!(refusal(&with_cells(&["01-02-03", "01-02-04"]), &gaussian("y ~ days(g)")).contains("'01-02-03'"));
    assert_eq!(model(&with_cells(&["1-2-3", "1-2-4"]), "y ~ g").names().len(), 3);
    let table = with_cells(&["1970-01-02", "2020-03-01", "NA"]);
    let filtered = Specification { filter: Some("days(g) == 18322".into()), ..gaussian("y ~ 1") };
    assert_eq!(Regression::new(&table, &filtered).unwrap().rows(), 10);
}

#[test]
fn suggestions_are_slips_or_fuller_names() {
    let table = crate::simulate::table(99, 1);
    let with_prior = |formula, prior: &str| Specification { priors: vec![prior.into()], ..gaussian(formula) };
    for (specification, advice) in [
        (gaussian("Surv(real) ~ x"), "`ububu::brm`"),
        (gaussian("real ~ tanh(x)"), "the choices are"),
        (gaussian("real ~ as_factor(x)"), "did you mean 'factor'?"),
        (gaussian("real ~ cuont"), "did you mean 'count'?"),
        (
            with_prior("real ~ count + (count | g)", "sd(count) ~ exponential(1)"),
            "did you mean 'sd(count:g)'?",
        ),
        (with_prior("real ~ count", "sd(count) ~ exponential(1)"), "the choices are"),
        (with_prior("real ~ h", "h ~ normal(0, 1)"), "one of 'h[b]', 'h[c]'?"),
    ] {
        let message = refusal(&table, &specification);
        assert!(message.contains(advice), "{message}");
    }
    assert_eq!("negbinomial".parse::<Family>().unwrap(), Family::NegativeBinomial);
    assert!("weibull".parse::<Family>().unwrap_err().to_string().contains("the choices are"));
}
