//! One number for each of eight points. A sparse algorithm then runs on vectors, whatever its pattern.

use std::array::from_fn;

pub(crate) const LANES: usize = 8;

pub(crate) type Lanes = [f64; LANES];

pub(crate) const ZERO: Lanes = [0.0; LANES];

#[inline(always)]
pub(crate) fn times(a: Lanes, b: Lanes) -> Lanes {
    from_fn(|lane| a[lane] * b[lane])
}

#[inline(always)]
pub(crate) fn add_product(sum: &mut Lanes, a: Lanes, b: Lanes) {
    *sum = from_fn(|lane| sum[lane] + a[lane] * b[lane]);
}

#[inline(always)]
pub(crate) fn subtract_product(sum: &mut Lanes, a: Lanes, b: Lanes) {
    *sum = from_fn(|lane| sum[lane] - a[lane] * b[lane]);
}

/// The sum of the leading `terms`, each times its coefficient.
#[inline(always)]
pub(crate) fn combination(terms: &[Lanes], coefficients: &[f64]) -> Lanes {
    let mut sum = ZERO;
    for (&term, &coefficient) in terms.iter().zip(coefficients) {
        add_product(&mut sum, term, [coefficient; _]);
    }
    sum
}

/// Passes a derivative with respect to a [`combination`] on to those with respect to its terms.
#[inline(always)]
pub(crate) fn spread(by_sum: Lanes, coefficients: &[f64], by_term: &mut [Lanes]) {
    for (by_term, &coefficient) in by_term.iter_mut().zip(coefficients) {
        add_product(by_term, by_sum, [coefficient; _]);
    }
}

/// One coordinate of up to eight points. The last point fills the lanes that are left.
#[inline(always)]
pub(crate) fn gather(points: &[f64], dim: usize, coordinate: usize) -> Lanes {
    from_fn(|lane| points[(lane * dim).min(points.len() - dim) + coordinate])
}

#[inline(always)]
pub(crate) fn scatter(values: Lanes, points: &mut [f64], dim: usize, coordinate: usize) {
    for (entry, value) in points[coordinate..].iter_mut().step_by(dim).zip(values) {
        *entry = value;
    }
}
