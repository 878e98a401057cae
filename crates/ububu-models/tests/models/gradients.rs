//! Gradients and Hessians against differences, and blocks against single points.

use ndarray::{Array2, Axis, aview1, s};
use proptest::prelude::*;
use ububu_core::{Target, row};
use ububu_models::{Family, Link, Regression, Specification};

use crate::simulate::{FAMILIES, table, uniform};

const RIGHT_SIDES: [&str; 12] = [
    "1",
    "x * h + z + offset(z^2)",
    "0 + x + z",
    "x + (1 | g)",
    "x + offset(z) + (1 + z | g)",
    "0 + (1 + z + x | g)",
    "z + (1 | g) + (1 + z | h)",
    "x + g * h + z",
    "g + x + I(z > 0) * factor(misses) + (z | h)",
    "x + (z + x || g) + (1 | h / g)",
    "0 + (z + x | h) + (z | g)",
    "x * g * h + (1 | misses) + (z | class)",
];

fn model(family: usize, right: usize, rows: usize, seed: u64) -> Regression {
    let (family, link, response) = FAMILIES[family];
    let right: String = match family {
        Family::Categorical => {
            ["1", "x * h + z", "x + g", "x + (1 | g)", "x + (z | g) + (1 | h)"][right % 5].into()
        }
        Family::Ordinal => RIGHT_SIDES[right]
            .replace("0 + ", "")
            .replace("factor(misses)", "factor(class)")
            .replace("| misses", "| event"),
        _ => RIGHT_SIDES[right].into(),
    };
    let mut specification =
        Specification { link, ..Specification::new(format!("{response} ~ {right}"), family) };
    if right.starts_with('x') && seed % 2 == 1 {
        let first = if family == Family::Ordinal { "threshold" } else { "Intercept" };
        specification.priors = vec!["b ~ student_t(3, 0.5, 2)".into(), format!("{first} ~ normal(1, 4)")];
    }
    if right.contains("z | ") && !right.contains("0 + (z") && seed % 5 == 1 {
        specification.priors.extend(["cor ~ lkj(3)".into(), "sd ~ inv_gamma(3, 1)".into()]);
    }
    specification.weights = (seed % 3 == 1).then(|| "weight".into());
    Regression::new(&table(rows, seed), &specification).unwrap()
}

/// The families that have no sufficient statistics.
fn summed_by_row() -> impl Strategy<Value = usize> {
    (1..FAMILIES.len()).prop_filter("it has them", |&family| FAMILIES[family].0 != Family::Lognormal)
}

/// How far a test moves each coordinate. Further out, two of the families leave the range of numbers.
fn reach(family: usize) -> f64 {
    match FAMILIES[family] {
        (Family::Gaussian, Some(Link::Log), _) | (Family::Beta, Some(_), _) => 0.1,
        _ => 1.0,
    }
}

pub fn at(model: &Regression, x: &[f64]) -> (f64, Vec<f64>) {
    let mut gradient = vec![f64::NAN; x.len()];
    (model.log_density(x, &mut gradient).unwrap(), gradient)
}

fn moved(x: &[f64], coordinate: usize, step: f64) -> Vec<f64> {
    let mut x = x.to_vec();
    x[coordinate] += step;
    x
}

pub fn check_gradient(model: &Regression, x: &[f64]) {
    const STEP: f64 = 1e-5;
    let (value, gradient) = at(model, x);
    assert!(value.is_finite());
    for (coordinate, slope) in gradient.iter().enumerate() {
        let [above, below] = [STEP, -STEP].map(|step| at(model, &moved(x, coordinate, step)).0);
        let difference = (above - below) / (2.0 * STEP);
        let tolerance = 1e-5 * (1.0 + slope.abs()) + 1e-8 * value.abs();
        assert!(
            (difference - slope).abs() < tolerance,
            "coordinate {coordinate}: {slope} against {difference}"
        );
    }
}

proptest! {
    #![proptest_config(crate::seeded(300))]

    #[test]
    fn gradients_match_differences(family in 0..FAMILIES.len(), right in 0..RIGHT_SIDES.len(), rows in 100..700usize, seed in 0..1000u64) {
        let (model, mut draw) = (model(family, right, rows, seed), uniform(seed + 1));
        check_gradient(&model, &model.initial_point().iter().map(|x| x + reach(family) * (2.0 * draw() - 1.0)).collect::<Vec<_>>());
    }

    #[test]
    fn gradients_hold_at_extreme_predictors(family in summed_by_row(), size in -1.0..1.0f64, seed in 0..1000u64) {
        let model = model(family, 1, 70, 3 * seed);
        // An exponential overflows beyond 709, and the other links saturate long before 2000. A beta density is flat
        // once its mean underflows.
        let reach = match (FAMILIES[family].0, model.link()) {
            (Family::Beta, _) => 2.0,
            (Family::NegativeBinomial, _) | (_, Link::Logit | Link::Probit) => 2000.0,
            (Family::Poisson, _) => 200.0,
            _ => 100.0,
        };
        let mut x = model.initial_point();
        x[..2].fill(reach * size.powi(3));
        check_gradient(&model, &x);
    }

    #[test]
    fn a_block_of_any_width_matches_single_points(family in 0..FAMILIES.len(), right in 0..RIGHT_SIDES.len(), width in 1..12usize, seed in 0..1000u64) {
        let (model, mut draw) = (model(family, right, 600, seed), uniform(seed + 1));
        let points = Array2::from_shape_simple_fn((width, model.dim()), || draw() - 0.5);
        let (mut with, mut without, mut values) = (points.clone(), points.clone(), vec![0.0; width]);
        let mut scratch = vec![f64::NAN; 100_000];
        model.log_density_block(&points, &mut with, Some(&mut values), &mut scratch).unwrap();
        model.log_density_block(&points, &mut without, None, &mut scratch).unwrap();
        prop_assert_eq!(&with, &without);
        for (chain, value) in values.into_iter().enumerate() {
            prop_assert_eq!(at(&model, row(&points, chain)), (value, row(&with, chain).to_vec()));
        }
    }

    #[test]
    fn a_rough_gradient_is_near_the_exact_one_in_any_block(family in summed_by_row(), right in 0..RIGHT_SIDES.len(), width in 1..40usize, seed in 0..1000u64) {
        let (model, mut draw) = (model(family, right, 600, seed), uniform(seed + 1));
        let points = Array2::from_shape_simple_fn((width, model.dim()), || reach(family) * (2.0 * draw() - 1.0));
        let block = rough(&model, &points);
        for chain in 0..width {
            let exact = at(&model, row(&points, chain)).1;
            prop_assert!(relative_gap(row(&block, chain), &exact) < 1e-4);
        }
        let last = points.slice(s![width - 1.., ..]).to_owned();
        prop_assert_eq!(row(&rough(&model, &last), 0).to_vec(), row(&block, width - 1));
    }
}

fn rough(model: &Regression, points: &Array2<f64>) -> Array2<f64> {
    let mut gradients = points.clone();
    model.rough_gradient().unwrap().rough_gradients(points, &mut gradients, &mut vec![f64::NAN; 100_000]);
    gradients
}

/// The distance between two vectors, over the second's length. Near the mode that vanishes, so 10 is added.
fn relative_gap(one: &[f64], other: &[f64]) -> f64 {
    let (one, other) = (aview1(one), aview1(other));
    (&one - &other).pow2().sum().sqrt() / (other.pow2().sum().sqrt() + 10.0)
}

#[test]
fn a_tall_model_that_is_summed_in_parts_has_the_right_derivatives() {
    for (family, right) in [1, 4, 5, 6, 7, 9, 19].into_iter().flat_map(|family| [(family, 1), (family, 4)]) {
        let model = model(family, right, 70_000, 2);
        let x = Vec::from_iter(model.initial_point().iter().map(|x| x + 0.1));
        check_gradient(&model, &x);
        let point = aview1(&x).insert_axis(Axis(0)).to_owned();
        assert!(relative_gap(row(&rough(&model, &point), 0), &at(&model, &x).1) < 1e-3);
    }
}

#[test]
fn hessians_match_differences() {
    for (family, rows) in (0..FAMILIES.len()).flat_map(|family| [(family, 90), (family, 50_000)]) {
        // The Hessian takes a normal prior in place of the thresholds' heavy-tailed one.
        if FAMILIES[family].0 == Family::Ordinal && rows < 1000 {
            continue;
        }
        let model = model(family, 1, rows, 2);
        let x: Vec<f64> = (0..model.dim()).map(|index| 0.3 * (index as f64).sin()).collect();
        let hessian = model.hessian(&x).unwrap().unwrap();
        for (coordinate, row) in hessian.rows().into_iter().enumerate() {
            let [above, below] = [1e-5, -1e-5].map(|step| at(&model, &moved(&x, coordinate, step)).1);
            for (other, entry) in row.iter().enumerate() {
                let difference = (above[other] - below[other]) / 2e-5;
                assert!(
                    (entry - difference).abs() < 1e-4 * row[coordinate].abs(),
                    "{entry} against {difference}"
                );
            }
        }
    }
}

#[test]
fn only_models_without_scales_or_heavy_priors_claim_concavity() {
    let concave = |family, right, seed| model(family, right, 40, seed).is_log_concave();
    assert!(concave(1, 1, 0) && concave(5, 2, 0) && concave(7, 1, 0));
    assert!(!concave(0, 1, 0) && !concave(6, 1, 0) && !concave(1, 3, 0) && !concave(1, 1, 1));
}

#[test]
fn a_model_with_only_a_shape_offers_no_rough_gradient() {
    let (.., response) = FAMILIES.into_iter().find(|family| family.0 == Family::NegativeBinomial).unwrap();
    let specification = Specification::new(format!("{response} ~ 0 + offset(z)"), Family::NegativeBinomial);
    let model = Regression::new(&table(100, 1), &specification).unwrap();
    check_gradient(&model, &[0.3]);
    assert!(model.rough_gradient().is_none());
}
