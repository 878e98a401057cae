//! Bases and R's other habits against R's own columns, as `tests/r/terms.R` describes them.

use ububu_core::Result;

use crate::{Design, Formula, Frame, Rules, Table};

/// The columns of a right side without its intercept, in the training rows and then in the new ones.
fn columns(right: &str) -> Result<Vec<Vec<f64>>> {
    let training = Table::read(&include_bytes!("../../../tests/r/training.csv")[..], None)?;
    let new = Table::read(&include_bytes!("../../../tests/r/new.csv")[..], None)?;
    let formula = Formula::parse(&format!("y ~ {right}"), training.names(), None, Rules::default())?;
    let frame = Frame::training(&training, &formula, None)?;
    let design = Design::new(&frame, &formula, &formula.fixed)?;
    let mut columns = vec![Vec::new(); design.names.len()];
    let mut receive = |column: usize, values: &mut [f64]| {
        columns[column].extend_from_slice(values);
        Ok(())
    };
    design.columns(&frame, &formula, &mut receive)?;
    design.columns(&Frame::predicted(&new, &formula, &frame.finish().0)?, &formula, &mut receive)?;
    Ok(columns.split_off(1))
}

#[test]
fn terms_agree_with_r_in_training_rows_and_new_ones() {
    let cases = Vec::from_iter(include_str!("../../../tests/r/terms.tsv").lines());
    assert!(cases.len() > 25);
    for case in cases {
        let (right, expected) = case.split_once('\t').unwrap();
        let found = columns(right).unwrap_or_else(|error| panic!("{error}"));
        assert_eq!(found.len(), expected.split('\t').count(), "{right}");
        for (found, expected) in found.iter().zip(expected.split('\t')) {
            let expected = Vec::from_iter(expected.split(' ').map(|entry| entry.parse::<f64>().unwrap()));
            let is_close = |(a, b): (&f64, &f64)| (a - b).abs() < 1e-8 * (1.0 + b.abs());
            assert!(
                found.len() == expected.len() && found.iter().zip(&expected).all(is_close),
                "{right}: {found:?}"
            );
        }
    }
}

/// R would take them afresh from the new rows.
#[test]
fn means_and_sds_are_those_of_the_training_rows() {
    assert_eq!(columns("I((x - mean(x)) / sd(x, na.rm = T))").unwrap(), columns("scale(x)").unwrap());
}

#[test]
fn bad_terms_are_refused_with_the_cause() {
    for (right, cause) in [
        ("poly(k, 4)", "than the 4 that this has"),
        ("poly(x, 2.5)", "whole number from 1 to 20"),
        ("poly(x, z)", "expected a number"),
        ("poly(x, 2, TRUE)", "not understood"),
        ("poly(degree = 2)", "needs the argument 'x'"),
        ("log(poly(x, 2))", "cannot stand here"),
        ("bs(x, 2)", "from 3 to 200"),
        ("ns(x, knots = 99)", "strictly between"),
        ("ns(0 * x, 2)", "two different ends"),
        ("ns(x, 3, intercept = TRUE)", "not understood"),
        ("ifelse(x > 5, 1)", "ifelse(test, yes, no)"),
        ("I(g %in% c('a', 'd'))", "no level 'd'"),
        ("I(k %in% x)", "expected a number"),
        ("g %in% c('a', 'b')", "inside `I()`"),
        ("factor(g, levels = c('b', 'a'))", "'c' is not listed"),
        ("factor(g, levels = c('b', 'a', 'b'))", "listed twice"),
        ("s(x)", "`ububu::brm`"),
        ("x, sigma ~ z", "`ububu stan`"),
    ] {
        let message = columns(right).unwrap_err().to_string();
        assert!(message.contains(cause), "expected {cause} in {message}");
    }
}
