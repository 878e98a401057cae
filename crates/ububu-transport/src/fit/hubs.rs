//! Finding the hubs: the few coordinates on which the curvature in the others depends.

use ndarray::{Array2, Axis, s};
use ububu_core::simd::dot;
use ububu_core::{Result, Stream, row, row_mut};

use super::hessians::Hessians;
use super::least_squares::Basis;
use super::{Pattern, Scores};
use crate::conditional::MOST_HUBS;

/// A hub must explain this much of the variance of the others' log curvatures, summed over them. To ignore as much
/// costs about a quarter of it in relative entropy.
const LEAST_EFFECT: f64 = 0.02;
/// Coordinates count as exactly normal if no third derivative among them has this effect.
const NO_EFFECT: f64 = 1e-4;
/// Budget: the points at which third derivatives are taken.
const PROBES: usize = 8;

pub(super) struct Hubs {
    pub chosen: Vec<usize>,
    /// The least Gaussian of the other coordinates. Far from the posterior it may keep Q from being positive definite.
    pub spare: Option<usize>,
}

/// The hubs that leave the rest exactly normal, if there are any.
///
/// Otherwise it chooses hubs one at a time. Curvatures must both vary with a hub across the sample, and change when it alone moves.
/// The first rules out an intercept, whose moves the effects make up for. The second rules out a mere bystander.
pub(super) fn choose(
    hessians: &Hessians,
    pattern: &Pattern,
    scores: &Scores<'_>,
    stream: &mut Stream,
) -> Result<Hubs> {
    let (count, dim) = hessians.sample.points.dim();
    let diagonals = hessians.entries.slice(s![.., ..dim]).mapv(|entry| entry.abs().max(f64::MIN_POSITIVE));
    let mut logs = diagonals.t().as_standard_layout().mapv(f64::ln);
    let mut points = hessians.sample.points.t().as_standard_layout().into_owned();
    let variances = points.var_axis(Axis(1), 0.0);
    let mut effects = |hubs: &[usize]| -> Result<Vec<f64>> {
        let third = third_derivatives(hessians, &diagonals, hubs, scores, stream)?;
        Ok((0..dim).map(|j| if hubs.contains(&j) { 0.0 } else { third[j] * variances[j] }).collect())
    };
    if let Some(chosen) = leaving_normal(dim, &mut effects)? {
        return Ok(Hubs { chosen, spare: None });
    }
    let (mut hubs, mut known) = (Vec::new(), Basis::default());
    known.push(vec![1.0; count]);
    // Among few coordinates, each can be a hub.
    let crowding = (dim as f64 / MOST_HUBS as f64 - 1.0).clamp(0.0, 1.0);
    while hubs.len() < MOST_HUBS.min(dim - 1) {
        for i in 0..dim {
            known.remove_from(row_mut(&mut logs, i));
            known.remove_from(row_mut(&mut points, i));
        }
        let alone = effects(&hubs)?;
        let freedom = (count - known.vectors.len()) as f64;
        let effect = |j: usize| {
            let (own, size) = (row(&points, j), dot(row(&points, j), row(&points, j)));
            let others = pattern.neighbours[j].iter().map(|&i| i as usize).filter(|i| !hubs.contains(i));
            let explained = |i: usize| {
                let (log, overlap) = (row(&logs, i), dot(row(&logs, i), own));
                // Less three times what chance would explain.
                overlap * overlap / size - 3.0 * (dot(log, log) - overlap * overlap / size) / freedom
            };
            // What it does to any one coordinate, a local layer can undo for less.
            let (sum, most) =
                others.map(explained).fold((0.0, 0.0), |(sum, most), one| (sum + one, one.max(most)));
            ((sum - crowding * most) / count as f64).max(0.0).min(alone[j])
        };
        let candidates = (0..dim).filter(|j| !hubs.contains(j)).map(|j| (effect(j), j));
        match candidates.max_by(|a, b| a.0.total_cmp(&b.0)) {
            Some((effect, hub)) if effect > LEAST_EFFECT => {
                let values = hessians.sample.points.column(hub);
                let centre = values.sum() / count as f64;
                known.push(values.to_vec());
                known.push(values.iter().map(|value| (value - centre).powi(2)).collect());
                hubs.push(hub);
            }
            _ => return Ok(Hubs { chosen: hubs, spare: strongest(&alone) }),
        }
    }
    Ok(Hubs { chosen: hubs, spare: None })
}

/// The coordinate with the largest effect, unless none has any.
fn strongest(effects: &[f64]) -> Option<usize> {
    (0..effects.len()).filter(|&j| effects[j] > NO_EFFECT).max_by(|&a, &b| effects[a].total_cmp(&effects[b]))
}

/// A few hubs given which the others have no third derivatives. `effects` measures those, given some hubs.
fn leaving_normal(
    dim: usize,
    effects: &mut impl FnMut(&[usize]) -> Result<Vec<f64>>,
) -> Result<Option<Vec<usize>>> {
    let mut hubs = Vec::new();
    while let Some(next) = strongest(&effects(&hubs)?) {
        if hubs.len() == MOST_HUBS + MOST_HUBS / 2 {
            return Ok(None);
        }
        hubs.push(next);
    }
    // A later hub may account for all that an earlier one was taken for.
    for index in (0..hubs.len()).rev() {
        let hub = hubs.remove(index);
        if strongest(&effects(&hubs)?).is_some() {
            hubs.insert(index, hub);
        }
    }
    Ok(Some(hubs).filter(|hubs| hubs.len() <= MOST_HUBS.min(dim - 1)))
}

/// For each coordinate j, the mean square of vᵀ(∂ⱼH)v, where v is a conditional sd either way in all but the `hubs`.
/// By symmetry that is the second difference of the jth score along v.
fn third_derivatives(
    hessians: &Hessians,
    diagonals: &Array2<f64>,
    hubs: &[usize],
    scores: &Scores<'_>,
    stream: &mut Stream,
) -> Result<Vec<f64>> {
    const STEP: f64 = 0.1;
    let (points, centres) = (&hessians.sample.points, &hessians.sample.scores);
    let probed = |k: usize| k * points.nrows() / PROBES;
    let sds = points.std_axis(Axis(0), 0.0);
    let mut steps = Array2::from_shape_fn((PROBES, points.ncols()), |(k, i)| {
        (STEP * diagonals[(probed(k), i)].powf(-0.5).min(sds[i])).copysign(stream.uniform() - 0.5)
    });
    hubs.iter().for_each(|&hub| steps.column_mut(hub).fill(0.0));
    let ends = scores(&Array2::from_shape_fn((2 * PROBES, points.ncols()), |(k, i)| {
        points[(probed(k / 2), i)] + steps[(k / 2, i)] * if k % 2 == 0 { 1.0 } else { -1.0 }
    }))?;
    let difference =
        |k: usize, i: usize| ends[(2 * k, i)] + ends[(2 * k + 1, i)] - 2.0 * centres[(probed(k), i)];
    let mean_square = |i: usize| {
        let squares = (0..PROBES).map(|k| (difference(k, i) / (STEP * STEP)).powi(2));
        squares.filter(|square| square.is_finite()).sum::<f64>() / PROBES as f64
    };
    Ok((0..points.ncols()).map(mean_square).collect())
}
