//! Which functions of a hub the atoms may have as factors.
//!
//! Over a posterior's own narrow range many look alike. So the Hessian is followed a long way along each hub, with all
//! else fixed. If a few functions of one family explain that to the last digits, they are the ones.

use ndarray::ArrayRef2;
use ububu_core::flat;
use ububu_core::simd::dot;

use super::least_squares::Basis;
use crate::atoms::{Hub, Shape};

/// The points on a line. They are twice the functions of the largest family.
pub(super) const LINE_POINTS: usize = 14;
/// How far the line goes each way, in the units of a logarithm or a logit.
pub(super) const LINE_REACH: f64 = 1.5;
/// An entry is explained if this share of its length is left, or this much in units of the typical curvature.
const ROUNDING: f64 = 1e-7;

fn families() -> [Vec<Shape>; 4] {
    [
        [-2.0, 2.0, -1.0, 1.0, -0.5, 0.5].map(|rate| Shape::Exponential { rate }).to_vec(),
        [-2, 2, -1, 1].map(|power| Shape::Logistic { power }).to_vec(),
        [(1, 0), (2, 0), (0, 1), (1, 1), (0, -2), (1, -2)]
            .map(|(tanh, sech)| Shape::Correlation { tanh, sech })
            .to_vec(),
        [1, 2].map(|power| Shape::Power { power }).to_vec(),
    ]
}

/// The fewest functions of one family that explain every row of `entries`, whose columns go with the hub's `values`.
pub(super) fn exact(values: &[f64], entries: &ArrayRef2<f64>) -> Option<Vec<Shape>> {
    let centre = *values.get(LINE_POINTS / 2).filter(|_| values.len() == LINE_POINTS)?;
    let explains = |shapes: &[Shape]| {
        let columns = shapes.iter().map(|shape| values.iter().map(|&u| shape.at(u, centre).0).collect());
        Basis::of([vec![1.0; LINE_POINTS]].into_iter().chain(columns)).is_some_and(|basis| {
            flat(entries).as_chunks::<LINE_POINTS>().0.iter().all(|entry| {
                let mut residual = entry.to_vec();
                basis.remove_from(&mut residual);
                dot(&residual, &residual) < ROUNDING * ROUNDING * (1.0 + dot(entry, entry))
            })
        })
    };
    let fewest = |mut shapes: Vec<Shape>| {
        for index in (0..shapes.len()).rev() {
            let shape = shapes.remove(index);
            if !explains(&shapes) {
                shapes.insert(index, shape);
            }
        }
        shapes
    };
    families().into_iter().filter(|family| explains(family)).map(fewest).min_by_key(Vec::len)
}

/// Functions that can approximate most things over the hub's range.
pub(super) fn general(hub: &Hub) -> Vec<Shape> {
    // These serve a hub whose units are not those of a logarithm.
    let unit = 4.0 / (hub.high - hub.low);
    let scaled = [-unit, unit].map(|rate| Shape::Exponential { rate });
    let mut shapes = Vec::from_iter(families().into_iter().flatten().chain(scaled));
    // Far from zero, the others only mimic exponentials.
    shapes.retain(|shape| {
        matches!(shape, Shape::Exponential { .. } | Shape::Power { .. }) || hub.centre.abs() < 2.0
    });
    shapes
}
