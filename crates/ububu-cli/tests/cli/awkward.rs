//! Awkward designs against the gaussian family's exact posterior.

use serde_json::{Value, json};
use ububu::base::{Stream, linalg};
use ububu::ndarray::{Array1, Array2, Axis, concatenate};

use crate::support::{figures, result, ububu, worst_gap};

/// The posterior of the slopes and sigma under the default priors: normal given sigma, then quadrature.
fn exact(x: &Array2<f64>, y: &Array1<f64>) -> Value {
    let (rows, columns, spread) = (x.nrows(), x.ncols(), y.std(1.0));
    let prior_sds = 2.5 * spread / x.std_axis(Axis(0), 1.0);
    let scaled = (x - x.mean_axis(Axis(0)).unwrap()) * &prior_sds;
    let design = concatenate![Axis(1), scaled, Array2::from_elem((rows, 1), 2.5 * spread)];
    let (values, vectors) = linalg::symmetric_eigen(&design.dot(&design.t())).unwrap();
    let (rotated, loadings) = (vectors.t().dot(&(y - y.mean().unwrap())), design.t().dot(&vectors));
    let (mut total, mut first, mut second) =
        (0.0, Array1::<f64>::zeros(columns + 1), Array1::<f64>::zeros(columns + 1));
    for sigma in (-1400..400).map(|step| spread * (0.01 * f64::from(step)).exp()) {
        let precisions = Array1::from_iter(values.iter().map(|value| 1.0 / (value.max(0.0) + sigma * sigma)));
        let log_likelihood = 0.5 * (precisions.ln() - rotated.pow2() * &precisions).sum();
        let weight = sigma * (log_likelihood - sigma / spread).exp();
        let (mut mean, mut variance) =
            (loadings.dot(&(&rotated * &precisions)), 1.0 - loadings.pow2().dot(&precisions));
        (mean[columns], variance[columns]) = (sigma, 0.0);
        total += weight;
        first.scaled_add(weight, &mean);
        second.scaled_add(weight, &(variance + mean.pow2()));
    }
    let quantity = |index: usize| {
        let (name, unit) =
            prior_sds.get(index).map_or(("sigma".into(), 1.0), |&sd| (format!("x{index}"), sd));
        let mean = first[index] / total;
        let sd = (second[index] / total - mean * mean).sqrt();
        // The stated errors allow for rounding.
        json!({"name": name, "mean": unit * mean, "sd": unit * sd, "se": 1e-5 * unit * sd, "sd_se": 1e-5 * unit * sd})
    };
    json!({"quantities": (0..=columns).map(quantity).collect::<Vec<_>>()})
}

/// Fits `y ~ .`, where `entry` makes a cell from its row, its column, its own noise and its row's noise.
fn check(rows: usize, columns: usize, entry: fn(usize, usize, f64, f64) -> f64) {
    let mut stream = Stream::from_seed(1);
    let shared = Array1::from_shape_simple_fn(rows, || stream.normal());
    let x = Array2::from_shape_fn((rows, columns), |(row, column)| {
        entry(row, column, stream.normal(), shared[row])
    });
    let y = shared.mapv(|signal| 3.0 + signal + 0.5 * stream.normal());
    let mut text: String = (0..columns).map(|column| format!("x{column},")).chain(["y\n".into()]).collect();
    for (row, y) in x.rows().into_iter().zip(&y) {
        text.extend(row.iter().map(|cell| format!("{cell},")).chain([format!("{y}\n")]));
    }
    let gap =
        worst_gap(&result(ububu(&["fit", "-", "--formula", "y ~ ."]).write_stdin(text)), &exact(&x, &y));
    assert!(gap.0 < 4.5, "{gap:?}");
}

#[test]
fn a_year_and_a_scale_of_a_billion() {
    check(40, 2, |_, column, own, shared| if column == 0 { 2020.0 + 5.0 * shared } else { 1e9 * own });
}

#[test]
fn two_identical_predictors() {
    check(30, 3, |_, column, own, shared| if column == 0 { own } else { shared });
}

#[test]
fn more_columns_than_rows() {
    check(12, 30, |_, _, own, shared| own + shared);
}

#[test]
fn a_level_seen_once() {
    check(25, 2, |row, column, _, shared| if column == 0 { f64::from(row == 7) } else { shared });
}

/// The default priors scale with the data, so moving or stretching a predictor must change nothing else.
#[test]
fn a_logistic_fit_does_not_depend_on_a_predictors_units() {
    let fit = |term: &str| {
        let formula = format!("default ~ {term} + region");
        result(&mut ububu(&["fit", crate::support::LOANS, "--family", "bernoulli", "--formula", &formula]))
    };
    let plain = fit("age");
    for (term, unit) in [("I(age / 3 + 2005)", 3.0), ("I(age * 1e9)", 1e-9)] {
        let changed = fit(term);
        for (before, after, unit) in [("age", term, unit), ("region[west]", "region[west]", 1.0)] {
            let (before, after) = (figures(&plain, before), figures(&changed, after));
            assert!(
                (before("mean") - after("mean") / unit).abs() < 4.5 * before("se").hypot(after("se") / unit)
            );
        }
    }
}

/// `rows` events, half of them at x = 1 with probability 0.8 and half at x = −1 with probability 0.2.
fn events(rows: usize) -> String {
    let row = |index: usize| {
        format!("{},{}\n", u8::from((index % 10 < 2) == index.is_multiple_of(2)), [-1, 1][index % 2])
    };
    ["y,x\n".into()].into_iter().chain((0..rows).map(row)).collect()
}

/// A narrow, heavy-tailed prior has a mode of its own, which the data may outweigh or only rival.
#[test]
fn a_prior_that_contradicts_the_data_gives_modes_that_are_weighed() {
    let run = |rows: usize| {
        let mut command = ububu(&["fit", "-", "--formula", "y ~ 0 + x", "--family", "bernoulli"]);
        command.args(["--prior", "x ~ student_t(3, 0, 0.0001)"]).write_stdin(events(rows));
        command
    };
    // With 400 rows the data's mode outweighs the prior's, and with 150 both matter.
    for rows in [400, 150] {
        let (mut total, mut sum) = (0.0, 0.0);
        for slope in (-20_000..300_000).map(|step| 1e-5 * f64::from(step)) {
            let log_likelihood = rows as f64 * (0.8 * slope - slope.exp().ln_1p());
            let weight = log_likelihood.exp() / (1.0 + (slope / 1e-4).powi(2) / 3.0).powi(2);
            (total, sum) = (total + weight, sum + weight * slope);
        }
        let fitted = result(&mut run(rows));
        let slope = figures(&fitted, "x");
        assert!((slope("mean") - sum / total).abs() < 4.5 * slope("se"), "{rows}: {}", sum / total);
    }
}
