use std::hint::black_box;

use ububu_core::Stream;
use ububu_core::simd::{add_scaled, dot, exp, ln, ln_1p, vectorized};

const POINTS: usize = 200_000;

fn uniform(low: f64, high: f64) -> impl Iterator<Item = f64> {
    let mut stream = Stream::from_seed(1);
    (0..POINTS).map(move |_| low + (high - low) * stream.uniform())
}

/// The largest distance from the standard library's result, which is itself within 1 ULP of the truth.
fn worst_ulps(ours: fn(f64) -> f64, library: fn(f64) -> f64, points: impl Iterator<Item = f64>) -> u64 {
    points.map(|x| ours(x).to_bits().abs_diff(library(x).to_bits())).max().unwrap()
}

#[test]
fn exp_is_within_its_bound() {
    let tiny = uniform(-700.0, 0.0).map(f64::exp);
    for x in uniform(-708.0, 708.0).chain(uniform(-2.0, 2.0)).chain(tiny).chain([-708.0, 708.0]) {
        let ulps = exp(x).to_bits().abs_diff(x.exp().to_bits());
        assert!(ulps as f64 <= 12.0 + 0.5 * x.abs(), "{ulps} at {x}");
    }
}

#[test]
fn single_precision_has_the_same_bounds() {
    let ulps = |ours: f32, exact: f64| ours.to_bits().abs_diff((exact as f32).to_bits()) as f32;
    for x in uniform(-50.0, 50.0).chain(uniform(-2.0, 2.0)).map(|x| x as f32) {
        let (power, exact) = (x.exp(), f64::from(x.exp()));
        assert!(ulps(exp(x), f64::from(x).exp()) <= 12.0 + 0.5 * x.abs(), "exp at {x}");
        assert!(ulps(ln(power), exact.ln()) <= 2.0 && ulps(ln_1p(power), exact.ln_1p()) <= 4.0, "at {power}");
    }
}

#[test]
fn ln_is_within_two_ulps() {
    let near_one = uniform(-36.0, -1.0).flat_map(|x| [1.0 + x.exp(), 1.0 - x.exp()]);
    let points = uniform(-708.0, 709.0).map(f64::exp).chain(uniform(0.4, 2.5)).chain(near_one);
    let worst = worst_ulps(ln, f64::ln, points.chain([f64::MIN_POSITIVE, f64::MAX]));
    assert!(worst <= 2, "{worst}");
}

#[test]
fn ln_1p_is_within_four_ulps() {
    let negative = uniform(-700.0, 0.0).map(|x| -x.exp());
    let near_pole = uniform(-36.0, -1.0).map(|x| x.exp() - 1.0);
    let points =
        uniform(-700.0, 700.0).map(f64::exp).chain(uniform(-1.0, 3.0)).chain(negative).chain(near_pole);
    let worst = worst_ulps(ln_1p, f64::ln_1p, points);
    assert!(worst <= 4, "{worst}");
}

#[test]
fn edge_values_are_as_documented() {
    const INFINITY: f64 = f64::INFINITY;
    assert_eq!([0.0, -0.0, -708.5, -1e300, -INFINITY].map(exp), [1.0, 1.0, 0.0, 0.0, 0.0]);
    assert_eq!([709.5, 1e300, INFINITY].map(exp), [INFINITY; 3]);
    assert_eq!([1.0, 0.0, -0.0, 1e-310, INFINITY].map(ln), [0.0, -INFINITY, -INFINITY, -INFINITY, INFINITY]);
    assert_eq!([0.0, 1e-310, INFINITY].map(ln_1p), [0.0, 1e-310, INFINITY]);
    let undefined = [exp(f64::NAN), ln(f64::NAN), ln(-1.0), ln(-INFINITY), ln_1p(f64::NAN), ln_1p(-2.0)];
    assert!(undefined.iter().all(|value| value.is_nan()), "{undefined:?}");
}

#[test]
fn vector_and_scalar_code_give_the_same_bits() {
    let edges = [0.0, -1.0, 1e-310, f64::MAX, f64::INFINITY, f64::NEG_INFINITY];
    let points: Vec<f64> =
        edges.into_iter().chain(uniform(-720.0, 720.0)).chain(uniform(-1.0, 2.0)).collect();
    let mut found = [points.clone(), points.clone(), points.clone()];
    vectorized(
        #[inline(always)]
        || {
            found[0].iter_mut().for_each(|x| *x = exp(*x));
            found[1].iter_mut().for_each(|x| *x = ln(*x));
            found[2].iter_mut().for_each(|x| *x = ln_1p(*x));
        },
    );
    for (found, scalar) in found.iter().zip([exp, ln, ln_1p]) {
        for (found, &x) in found.iter().zip(&points) {
            let expected = scalar(black_box(x));
            assert!(found.to_bits() == expected.to_bits() || found.is_nan() && expected.is_nan(), "at {x}");
        }
    }
}

#[test]
fn dot_and_add_scaled_are_exact_on_integers_of_every_length() {
    for length in 0..40 {
        let mut counting: Vec<f64> = (1..=length).map(f64::from).collect();
        let odd: Vec<f64> = counting.iter().map(|k| 2.0 * k - 1.0).collect();
        assert_eq!(dot(&counting, &odd), f64::from(length * (length + 1) * (4 * length - 1) / 6));
        add_scaled(&mut counting, -0.5, &odd);
        assert!(counting.iter().all(|&rest| rest == 0.5));
    }
}
