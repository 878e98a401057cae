//! Predictions for unseen groups, and averages.

use ububu_core::{Quantities, Target};
use ububu_models::{Family, NewLevels, Regression, Specification, Table};

use crate::simulate::{table, values};

const NEW_ROWS: &str = "x,g,side,n\n0,new,left,1\n1,new,right,2\n0,other,left,3\n1,g3,right,0.5\n";

fn read(text: &str) -> Table {
    Table::read(text.as_bytes(), None).unwrap()
}

fn model(specification: Specification) -> (Regression, Vec<f64>) {
    let model = Regression::new(&table(200, 1), &specification).unwrap();
    let x = (0..model.dim()).map(|index| (index as f64).cos()).collect();
    (model, x)
}

fn slopes(new_levels: NewLevels) -> Specification {
    Specification {
        new_levels: Some(new_levels),
        ..Specification::new("real ~ x + (x | g)", Family::Gaussian)
    }
}

#[test]
fn an_unseen_group_can_have_no_effect() {
    let (model, x) = model(slopes(NewLevels::Zero));
    let (names, reported) = (model.names(), values(&model, &x));
    let get = |name: &str| reported[names.iter().position(|known| known == name).unwrap()];
    let (level, slope) = (get("Intercept"), get("x"));
    let predictions = model.predictions(&read(NEW_ROWS)).unwrap();
    assert!(!predictions.is_random() && predictions.notes()[0].starts_with("g is new in 2 of the 3"));
    assert_eq!(
        values(&predictions, &x),
        [level, level + slope, level, level + slope + get("g[g3]") + get("x:g[g3]")]
    );
    assert_eq!(values(&model.predictions(&read("x\n1\n")).unwrap(), &x), [level + slope]);
}

#[test]
fn an_unseen_group_is_drawn_once_from_the_population() {
    const DRAWS: u64 = 20_000;
    let (model, x) = model(slopes(NewLevels::Sample));
    let [level, slope, _, sd, slope_sd, correlation, ..] = values(&model, &x)[..] else { unreachable!() };
    let (predictions, mut sums) = (model.predictions(&read(NEW_ROWS)).unwrap(), [0.0; 5]);
    assert!(predictions.is_random() && correlation.abs() > 0.2);
    for seed in 0..DRAWS {
        let mut means = [0.0; 4];
        predictions.evaluate_seeded(&x, seed, &mut means).unwrap();
        let (a, b, other) =
            ((means[0] - level) / sd, (means[1] - means[0] - slope) / slope_sd, (means[2] - level) / sd);
        let terms = [a + b, a * a - 1.0, b * b - 1.0, a * b - correlation, a * other];
        sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
    }
    // No term has an sd above 2.
    assert!(sums.iter().all(|sum| sum.abs() < 4.0 * 2.0 * (DRAWS as f64).sqrt()), "{sums:?}");
}

#[test]
fn averages_are_weighted_means_of_the_predictions() {
    let rows = read(NEW_ROWS);
    for (family, response, classes) in
        [(Family::Poisson, "count", 1), (Family::Ordinal, "class", 3), (Family::Categorical, "class", 3)]
    {
        let each = Specification {
            formula: format!("{response} ~ x + (1 | g)"),
            family,
            ..slopes(NewLevels::Sample)
        };
        let predicted = |specification: Specification| {
            let (model, x) = model(specification);
            let predictions = model.predictions(&rows).unwrap();
            (predictions.names(), values(&predictions, &x))
        };
        let means = predicted(each.clone()).1;
        let (names, all) = predicted(Specification { average: true, ..each.clone() });
        let (by_names, by) = predicted(Specification {
            average_by: Some("side".into()),
            average_weights: Some("n".into()),
            ..each
        });
        assert!(
            names.len() == classes
                && names[0].ends_with("average")
                && by_names[1].ends_with("average[right]")
        );
        for (class, means) in means.chunks(4).enumerate() {
            let expected = [
                means.iter().sum::<f64>() / 4.0,
                (means[0] + 3.0 * means[2]) / 4.0,
                (2.0 * means[1] + 0.5 * means[3]) / 2.5,
            ];
            let found = [all[class], by[2 * class], by[2 * class + 1]];
            assert!(
                found.iter().zip(expected).all(|(found, expected)| (found / expected - 1.0).abs() < 1e-12),
                "{family}"
            );
        }
    }
}

#[test]
fn bad_averages_are_refused_with_the_cause() {
    let averaged = Specification {
        average_by: Some("side".into()),
        average_weights: Some("n".into()),
        ..slopes(NewLevels::Zero)
    };
    let model = model(averaged).0;
    for (text, cause) in [
        ("x,n\n1,1\n", "no column 'side' for the averages"),
        ("x,n,side\n1,1,a\n1,0,b\n", "'average[b]' has no row with any weight"),
        ("x,n,side\n1,1,a\n1,NA,b\n", "'n' is missing in row 2"),
        ("x,n,side\n1,1,a\n1,2,\n", "'side' is missing in row 2"),
        ("x,n,side\n1,-1,a\n", "'n' is -1 in row 1"),
    ] {
        let message = model.predictions(&read(text)).err().unwrap().to_string();
        assert!(message.contains(cause), "expected {cause} in {message}");
    }
}
