//! Gaussians with random spectra and sparsity, given as a gradient only.

mod precision;

pub use precision::Precision;

use ububu::base::Stream;
use ububu::{Density, Target};

use super::{Choices, Draw, Key, Known};
use crate::truth::Truth;

const MOST_DIMENSIONS: usize = 5000;

/// The Gaussian with these marginal means and sds, and the correlations that `precision` implies.
pub fn density(precision: Precision, marginals: &[Truth], start: Vec<f64>) -> impl Target + use<> {
    let means: Vec<_> = marginals.iter().map(|marginal| marginal.mean).collect();
    let factor = |(variance, marginal): (f64, &Truth)| variance.sqrt() / marginal.sd;
    let factors: Vec<_> = precision.variances().into_iter().zip(marginals).map(factor).collect();
    Density::starting_at(start, move |x: &[f64], gradient: &mut [f64]| {
        for (((out, x), mean), factor) in gradient.iter_mut().zip(x).zip(&means).zip(&factors) {
            *out = (x - mean) * factor;
        }
        precision.multiply(gradient);
        let mut value = 0.0;
        for (((out, x), mean), factor) in gradient.iter_mut().zip(x).zip(&means).zip(&factors) {
            *out *= -factor;
            value += 0.5 * *out * (x - mean);
        }
        value
    })
}

/// A precision matrix of one of seven kinds, and its description.
pub fn draw_precision(stream: &mut Stream, dim: usize) -> (Precision, String) {
    let correlation = 1.0 - stream.log_uniform(0.001, 1.0);
    let condition = stream.log_uniform(2.0, 1e4);
    match stream.index(7) {
        0 => (Precision::equicorrelated(dim, correlation), format!("equicorrelated {correlation:.4}")),
        1 => {
            let correlation = if stream.chance(0.2) { -correlation } else { correlation };
            (Precision::autoregressive(dim, correlation), format!("AR(1) {correlation:.4}"))
        }
        2 => {
            let band = stream.size(2, 10);
            let precision = Precision::sparse(stream, dim, band, band, correlation);
            (precision, format!("band {band}, persistence {correlation:.4}"))
        }
        3 => {
            let parents = stream.size(1, 5);
            let precision = Precision::sparse(stream, dim, parents, dim, correlation);
            (precision, format!("sparse with {parents} links a row, persistence {correlation:.4}"))
        }
        4 => {
            let rank = stream.size(1, dim.min(20));
            let precision = Precision::low_rank(stream, dim, rank, condition);
            (precision, format!("rank {rank}, curvatures within a factor {condition:.0} of 1"))
        }
        5 => {
            let block = stream.size(2, dim.min(100));
            let precision = Precision::rotated(stream, dim, block, condition);
            (precision, format!("dense blocks of {block}, condition {condition:.0}"))
        }
        _ => (Precision::rotated(stream, dim, dim, condition), format!("dense, condition {condition:.0}")),
    }
}

pub(super) fn draw(stream: &mut Stream, largest: usize) -> Draw {
    let dim = stream.size(2, largest.min(MOST_DIMENSIONS));
    let (precision, structure) = draw_precision(stream, dim);
    let decades = stream.between(0.0, 6.0);
    let offset = stream.log_uniform(0.1, 100.0);
    let marginals = Vec::from_iter((0..dim).map(|_| {
        let sd = 10f64.powf(decades * stream.between(-0.5, 0.5));
        Truth::exact(offset * sd * stream.normal(), sd)
    }));
    let (start, place) = if stream.chance(0.5) {
        (vec![0.0; dim], format!("the origin, {offset:.1} sds off"))
    } else {
        let distance = stream.log_uniform(0.1, 30.0);
        let start = marginals.iter().map(|marginal| marginal.mean + distance * marginal.sd * stream.normal());
        (start.collect(), format!("a point {distance:.1} sds off"))
    };
    Draw {
        description: format!("d = {dim}, {structure}, scales over {decades:.1} decades, from {place}"),
        target: Box::new(density(precision, &marginals, start)),
        key: Key::Exact(Known::coordinates(marginals)),
    }
}
