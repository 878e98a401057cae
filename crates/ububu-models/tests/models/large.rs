//! The sparse and softmax regressions and football, against hand computations and differences.

use ndarray::{Array2, array};
use ububu_core::{Quantities, SparseMatrix, Stream, Target, flat_mut, row};
use ububu_models::Table;
use ububu_models::examples::football;
use ububu_models::large::{Response, SoftmaxRegression, SparseRegression};

const RESULTS: &str =
    "Date,HomeTeam,AwayTeam,FTHG,FTAG\n26/02/00,B,A,2,0\n2000-03-04,A,B,1,3\n11/03/2000,A,B,,\n";

fn normals(rows: usize, columns: usize) -> Array2<f64> {
    let mut block = Array2::zeros((rows, columns));
    Stream::from_seed(rows as u64).fill_normal(flat_mut(&mut block));
    block
}

fn at(target: &dyn Target, x: &[f64]) -> (f64, Vec<f64>) {
    let mut gradient = vec![f64::NAN; x.len()];
    (target.log_density(x, &mut gradient).unwrap(), gradient)
}

/// Checks a block against single points, and a point's gradient and Hessian against differences.
fn assert_derivatives(target: &dyn Target) {
    let (dim, close) = (target.dim(), |a: f64, b: f64| (a - b).abs() < 1e-5 * (1.0 + a.abs()));
    let points = normals(3, dim);
    let (mut gradients, mut values) = (points.clone(), [0.0; 3]);
    target.log_density_block(&points, &mut gradients, Some(&mut values), &mut vec![7.0; 999]).unwrap();
    let (x, gradient) = (row(&points, 2), row(&gradients, 2));
    assert!(close(values[2], at(target, x).0));
    let mut hessian = target.hessian(x).unwrap().unwrap_or_else(|| Array2::zeros((dim, dim)));
    if let Some(sparse) = target.sparse_hessian(x).unwrap() {
        sparse.entries().for_each(|(i, j, value)| hessian[(i, j)] = value);
    }
    for i in 0..dim {
        let [above, below] = [1e-4, -1e-4].map(|step| {
            let mut moved = x.to_vec();
            moved[i] += step;
            at(target, &moved)
        });
        assert!(close(gradient[i], (above.0 - below.0) / 2e-4), "gradient {i}");
        assert!(
            (0..dim).all(|j| close(hessian[(i, j)], (above.1[j] - below.1[j]) / 2e-4)),
            "Hessian row {i}"
        );
    }
}

fn sparse_model(
    response: Response,
    responses: [f64; 2],
    coupling: f64,
) -> ububu_core::Result<SparseRegression> {
    let design = SparseMatrix::new(2, 2, [(0, 0, 1.0), (0, 1, -0.5), (1, 1, 2.0)])?;
    let prior = SparseMatrix::new(2, 2, [(0, 0, 1.0), (1, 1, 9.0), (0, 1, coupling), (1, 0, coupling)])?;
    SparseRegression::new(design, response, responses.to_vec(), prior)
}

#[test]
fn sparse_regressions_have_their_densities() {
    // At x = (1, 0.5) the predictors are 0.75 and 1, and xᵀQx is 5.25.
    let softplus = |eta: f64| eta.exp().ln_1p();
    for (response, likelihood) in [
        (Response::Gaussian { sd: 2.0 }, -(0.25f64.powi(2) + 1.0) / 8.0),
        (Response::Bernoulli, 0.75 - softplus(0.75) - softplus(1.0)),
        (Response::Poisson, 0.75 - 0.75f64.exp() - 1f64.exp()),
        (Response::SoftplusPoisson, softplus(0.75).ln() - softplus(0.75) - softplus(1.0)),
    ] {
        let model = sparse_model(response, [1.0, 0.0], 2.0).unwrap();
        assert!((at(&model, &[1.0, 0.5]).0 - likelihood + 2.625).abs() < 1e-12, "{response:?}");
        assert!(at(&model, &[-2000.0, 0.0]).1.iter().all(|slope| slope.is_finite()));
        assert_derivatives(&model);
    }
}

#[test]
fn bad_models_are_refused() {
    let refusal = |response, y, coupling| sparse_model(response, [1.0, y], coupling).unwrap_err().to_string();
    assert!(refusal(Response::Bernoulli, 2.0, 0.0).contains("row 2 must be 0 or 1"));
    assert!(refusal(Response::Poisson, 0.5, 0.0).contains("a count"));
    assert!(refusal(Response::Poisson, 1.0, 3.1).contains("semi-definite"));
    assert!(sparse_model(Response::Poisson, [1.0; 2], 3.0).is_ok());
    let refusal =
        |feature, label| SoftmaxRegression::new(array![[feature]], vec![label], 2, 1.0).unwrap_err();
    assert!(refusal(1.0, 2).to_string().contains("a label must be below 2"));
    assert!(refusal(f64::NAN, 1).to_string().contains("feature 0 of row 0"));
}

#[test]
fn softmax_has_its_density_and_probabilities() {
    // A ragged tile, and enough classes for two vectors of pairs.
    let (rows, columns, classes) = (600, 3, 5);
    let features = normals(rows, columns).mapv(|value| value.max(0.0));
    assert_derivatives(
        &SoftmaxRegression::new(features, (0..rows).map(|i| i % 4).collect(), classes, 2.0).unwrap(),
    );

    // Enough work for two parts.
    let (rows, columns) = (2100, 1000);
    let (features, x) = (normals(rows, columns), normals(classes, columns) * 0.05);
    let odds = features.dot(&x.t()).exp();
    let chance = |row: usize, class: usize| odds[(row, class)] / odds.row(row).sum();
    let expected = (0..rows).map(|row| chance(row, row % 4).ln()).sum::<f64>() - x.pow2().sum();
    let slope =
        (0..rows).map(|row| (f64::from(row % 4 == 1) - chance(row, 1)) * features[(row, 7)]).sum::<f64>();
    let model =
        SoftmaxRegression::new(features.clone(), (0..rows).map(|i| i % 4).collect(), classes, 2.0).unwrap();
    let (value, gradient) = at(&model, ububu_core::flat(&x));
    assert!(
        (value - expected).abs() < 1e-7 && (gradient[columns + 7] - slope + 2.0 * x[(1, 7)]).abs() < 1e-9
    );
    let mut values = vec![0.0; rows * classes];
    model.probabilities(features).unwrap().evaluate(ububu_core::flat(&x), &mut values).unwrap();
    assert!(
        values.iter().enumerate().all(|(i, value)| (value - chance(i / classes, i % classes)).abs() < 1e-12)
    );
}

fn league(text: &str) -> ububu_core::Result<SparseRegression> {
    football(&Table::read(text.as_bytes(), None)?)
}

#[test]
fn football_pairs_each_attack_with_the_other_defence() {
    let model = league(RESULTS).unwrap();
    let names: Vec<_> = (0..model.dim()).map(|i| model.name(i)).collect();
    assert_eq!(names.len(), 8);
    assert_eq!([&names[1], &names[2], &names[7]], ["attack[A,2]", "defence[A,1]", "defence[B,2]"]);
    let x = [0.1, 0.2, 0.4, 0.3, 0.9, 0.6, -0.3, 0.0];
    let goals = |y: f64, eta: f64| y * eta.exp().ln_1p().ln() - eta.exp().ln_1p();
    let likelihood =
        goals(2.0, x[4] + x[2]) + goals(0.0, x[0] + x[6]) + goals(1.0, x[1] + x[7]) + goals(3.0, x[5] + x[3]);
    let prior: f64 =
        x.chunks(2).map(|s| 100.0 * (s[1] - s[0]).powi(2) + 0.1 * (s[0] * s[0] + s[1] * s[1])).sum();
    assert!((at(&model, &x).0 - likelihood + 0.5 * prior).abs() < 1e-12);
}

#[test]
fn bad_results_are_refused() {
    for (good, bad, cause) in [
        ("FTAG", "Away", "no column `FTAG`"),
        ("26/02/00", "30/02/00", "30/02/00"),
        ("26/02/00", "26/02/9000x", "row 1"),
        ("1,3", "1,-3", "row 2 (line 3) has -3"),
        ("1,3", "1,", "row 2"),
        ("B,A", ",A", "`HomeTeam` has no text in row 1"),
        ("2000-03-04", "9999-03-04", "at most 1000000"),
    ] {
        let error = league(&RESULTS.replacen(good, bad, 1)).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}
