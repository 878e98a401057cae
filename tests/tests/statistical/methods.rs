//! Every method on the two symmetric examples, where only |x|² can show a bias.

use ububu::{Estimator, Method, Quantity, Status, Target};
use ububu_models::examples::{DoubleWell, GinzburgLandau};
use ububu_tests::catalogue::double_well;

/// Inexact gradients need a sum over data, and random walks meet only in a few dimensions.
fn applies(method: Method, dim: usize) -> bool {
    !matches!(method, Method::UbubuSvrg | Method::UbubuApprox) && (method != Method::CoupledRwm || dim <= 10)
}

/// The estimate of `norm2` from each method that applies. All of them run before any refusal fails the test.
fn by_every_method(target: &dyn Target, precision: f64, first_seed: u64) -> Vec<(Method, Quantity)> {
    let (mut answers, mut refusals) = (Vec::new(), Vec::new());
    for (seed, &method) in (first_seed..).zip(Method::ALL).filter(|pair| applies(*pair.1, target.dim())) {
        let result = Estimator::new(target).method(method).precision(precision).seed(seed).run().unwrap();
        let gradients = result.gradient_evaluations;
        if result.status == Status::Ok {
            let norm2 = result.quantity("norm2").unwrap().clone();
            println!("{method}: {:.4} ± {:.4} from {gradients} gradients", norm2.mean, norm2.se);
            answers.push((method, norm2));
        } else {
            println!("{method}: unreliable after {gradients} gradients: {}", result.messages.join("; "));
            refusals.push(method);
        }
    }
    assert_eq!(refusals, []);
    answers
}

fn double_well_truth(dim: usize) -> f64 {
    double_well(dim).truth()[dim].mean
}

fn check_double_well(dim: usize, precision: f64) {
    let truth = double_well_truth(dim);
    // Three runs of each method, pooled, show a smaller bias than one does.
    let runs = [1, 11, 21].map(|seed| by_every_method(&DoubleWell::new(dim).unwrap(), precision, seed));
    for (index, (method, _)) in runs[0].iter().enumerate() {
        let errors = runs.each_ref().map(|run| (run[index].1.mean - truth) / run[index].1.se);
        assert!(errors.iter().sum::<f64>().abs() < 4.0 * 3f64.sqrt(), "{method}: {errors:?} from {truth}");
    }
}

fn check_ginzburg_landau(side: usize, precision: f64) {
    let results = by_every_method(&GinzburgLandau::new(side).unwrap(), precision, 1);
    for (i, (first, a)) in results.iter().enumerate() {
        for (second, b) in &results[..i] {
            assert!((a.mean - b.mean).abs() < 4.0 * a.se.hypot(b.se), "{first}: {a:?}, but {second}: {b:?}");
        }
    }
}

#[test]
fn the_radial_quadrature_gives_the_published_value() {
    assert!((double_well_truth(DoubleWell::DEFAULT_DIM) - 10.460).abs() < 5e-4);
}

#[test]
fn every_method_is_right_on_a_small_double_well() {
    check_double_well(5, 0.02);
}

#[test]
fn the_methods_agree_on_a_small_lattice() {
    check_ginzburg_landau(2, 0.02);
}

#[test]
#[ignore = "slow: run `just agree`"]
fn every_method_is_right_on_the_full_double_well() {
    check_double_well(DoubleWell::DEFAULT_DIM, 0.02);
}

#[test]
#[ignore = "slow: run `just agree`"]
fn the_methods_agree_on_the_full_lattice() {
    check_ginzburg_landau(GinzburgLandau::DEFAULT_SIDE, 0.05);
}
