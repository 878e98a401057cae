use ndarray::Array2;
use ububu_core::{Stream, Target, flat_mut, row};

use super::coordinates::MAX_DIM;
use super::*;

fn examples() -> Vec<Box<dyn Target>> {
    vec![
        Box::new(Gaussian::new(1, 4.0).unwrap()),
        Box::new(Gaussian::new(19, 100.0).unwrap()),
        Box::new(LogGamma::new(1, 1.0).unwrap()),
        Box::new(LogGamma::new(13, 3.0).unwrap()),
        Box::new(Logistic::default()),
        Box::new(DoubleWell::new(11).unwrap()),
        Box::new(GinzburgLandau::new(2).unwrap()),
        Box::new(GinzburgLandau::new(5).unwrap()),
    ]
}

fn normals(width: usize, dim: usize) -> Array2<f64> {
    let mut points = Array2::zeros((width, dim));
    Stream::from_seed(1).fill_normal(flat_mut(&mut points));
    points
}

fn value(target: &dyn Target, x: &[f64]) -> f64 {
    target.log_density(x, &mut vec![0.0; x.len()]).unwrap()
}

#[test]
fn block_gradients_match_differences_of_the_density() {
    for (example, target) in examples().iter().enumerate() {
        let points = normals(5, target.dim());
        let (mut gradients, mut values) = (Array2::from_elem(points.dim(), f64::NAN), [f64::NAN; 5]);
        target.log_density_block(&points, &mut gradients, Some(&mut values), &mut Vec::new()).unwrap();
        for ((chain, i), gradient) in gradients.indexed_iter() {
            let moved = |step: f64| {
                let mut x = row(&points, chain).to_vec();
                x[i] += step;
                value(&**target, &x)
            };
            assert!((values[chain] - moved(0.0)).abs() < 1e-10, "example {example}");
            let difference = (moved(1e-5) - moved(-1e-5)) / 2e-5;
            assert!((gradient - difference).abs() < 1e-6, "example {example}: {gradient} and {difference}");
        }
    }
}

#[test]
fn potentials_match_their_formulas() {
    let close = |target: &dyn Target, x: &[f64], potential: f64| {
        assert!((value(target, x) + potential).abs() < 1e-10, "{} and {potential}", -value(target, x));
    };
    close(&Gaussian::new(3, 4.0).unwrap(), &[1.0, 2.0, 3.0], 0.5 * (1.0 + 2.5 * 4.0 + 4.0 * 9.0));
    close(&LogGamma::new(2, 3.0).unwrap(), &[0.0, 2.0], 1.0 + 2f64.exp() - 6.0);
    close(&DoubleWell::new(2).unwrap(), &[1.0, 2.0], 6.25 - 2.5);

    let lattice = GinzburgLandau::new(10).unwrap();
    // One site at 2: −½·4 from the square, 0.1·6·4 from its six bonds, and ¼·16 from the fourth power.
    let mut spike = vec![0.0; 1000];
    spike[0] = 2.0;
    close(&lattice, &spike, -2.0 + 2.4 + 4.0);

    let field = normals(1, 1000);
    let at = |i: usize, j: usize, k: usize| field[(0, i % 10 * 100 + j % 10 * 10 + k % 10)];
    let sites = ndarray::indices((10, 10, 10)).into_iter().map(|(i, j, k)| {
        let x = at(i, j, k);
        let bonds = [at(i + 1, j, k), at(i, j + 1, k), at(i, j, k + 1)].map(|next| (next - x).powi(2));
        -0.5 * x * x + 0.1 * bonds.iter().sum::<f64>() + 0.25 * x.powi(4)
    });
    close(&lattice, row(&field, 0), sites.sum());
}

#[test]
fn the_squared_norm_follows_the_coordinates() {
    let target = DoubleWell::new(2).unwrap();
    let (quantities, mut values) = (target.quantities().unwrap(), [0.0; 3]);
    quantities.evaluate(&[3.0, -4.0], &mut values).unwrap();
    assert_eq!(quantities.names(), ["x[1]", "x[2]", "norm2"]);
    assert_eq!(values, [3.0, -4.0, 25.0]);
}

#[test]
fn bad_parameters_are_named_with_their_values() {
    for (error, name, value) in [
        (Gaussian::new(0, 4.0).unwrap_err(), "dimension", "is 0"),
        (Gaussian::new(3, 0.5).unwrap_err(), "kappa", "is 0.5"),
        (LogGamma::new(3, f64::NAN).unwrap_err(), "shape", "is NaN"),
        (DoubleWell::new(MAX_DIM + 1).unwrap_err(), "dimension", "is 1000001"),
        (GinzburgLandau::new(1).unwrap_err(), "side", "is 1"),
        (GinzburgLandau::new(usize::MAX).unwrap_err(), "side", "is 1844"),
    ] {
        let message = error.to_string();
        assert!(message.contains(name) && message.contains(value), "{message}");
    }
}

#[test]
fn the_logistic_example_is_the_stated_posterior() {
    let (target, (covariates, responses)) = (Logistic::default(), Logistic::data());
    let offset = |x: &[f64]| {
        let mut coefficients = [0.0; 5];
        target.quantities().unwrap().evaluate(x, &mut coefficients).unwrap();
        let predictors = covariates.dot(&ndarray::aview1(&coefficients));
        let likelihood: f64 =
            predictors.iter().zip(&responses).map(|(eta, y)| y * eta - eta.exp().ln_1p()).sum();
        value(&target, x) - (likelihood - predictors.dot(&predictors) / 200.0)
    };
    let points = normals(6, 5);
    for chain in 1..6 {
        assert!((offset(row(&points, chain)) - offset(row(&points, 0))).abs() < 1e-9);
    }
}
