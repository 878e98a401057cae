//! Which coordinates are children, and which are their parents.
//!
//! Every coordinate is fitted as a child. Those whose laws then fit best are taken first, since of two that depend on each
//! other, that one is the nearer to normal given the other. What they block is left to a further layer.

use ndarray::{Array2, ArrayView1};
use ububu_core::parallel::share;
use ububu_core::row;

use super::Sample;
use super::law::Data;
use crate::Local;
use crate::lanes::LANES;
use crate::local::{Child, Parent};

/// Budget: the most states that a layer is fitted to.
const MOST_STATES: usize = 1536;
/// Budget: the pairs of a child and a parent that are tried, and the fewest parents. A parent's score has a term for
/// each of its children, so the coordinates that fit worst are the likely ones.
const MOST_PAIRS: (usize, usize) = (1 << 15, 8);
/// A coordinate that fits better than this has nothing to gain.
const LEAST_MISFIT: f64 = 0.004;
/// A parent's input is still within 2% of a line at the ends of the sample.
const REACH: f64 = 1.25;

/// `None` if no coordinate gains.
pub fn local(sample: &Sample) -> Option<Local> {
    let ((all, dim), misfits) = (sample.points.dim(), sample.misfits());
    let count = all.min(MOST_STATES) / LANES * LANES;
    let by_coordinate =
        |rows: &Array2<f64>| Array2::from_shape_fn((dim, count), |(i, k)| rows[(k * all / count, i)]);
    let (points, scores) = (by_coordinate(&sample.points), by_coordinate(&sample.scores));
    let mut poor = Vec::from_iter((0..dim).filter(|&i| misfits[i] > LEAST_MISFIT));
    poor.sort_by(|&a, &b| misfits[b].total_cmp(&misfits[a]));

    let likely = &poor[..(MOST_PAIRS.0 / poor.len().max(1)).max(MOST_PAIRS.1).min(poor.len())];
    let parents = Vec::from_iter(likely.iter().map(|&i| parent(i, points.row(i))));
    let inputs =
        Array2::from_shape_fn((parents.len(), count), |(j, k)| parents[j].input(points[(likely[j], k)]).0);
    let fit = |&coordinate: &usize| {
        let (centre, scale) = (points.row(coordinate).mean()?, points.row(coordinate).std(0.0));
        let values = Vec::from_iter(row(&points, coordinate).iter().map(|x| (x - centre) / scale));
        let pulls = Vec::from_iter(row(&scores, coordinate).iter().map(|score| -score * scale));
        let others = Vec::from_iter((0..parents.len()).filter(|&j| likely[j] != coordinate));
        let inputs = Vec::from_iter(others.iter().map(|&j| row(&inputs, j)));
        let fit = Data { values: &values, pulls: &pulls, inputs: &inputs }.fit()?;
        let parents = fit.parents.iter().map(|&place| parents[others[place]]).collect();
        Some((fit.misfit(), Child { coordinate, centre, scale, parents, law: fit.law }))
    };
    let mut fitted = Vec::from_iter(share(&poor, fit).into_iter().flatten());
    fitted.sort_by(|a, b| a.0.total_cmp(&b.0));

    let (mut is_child, mut is_parent, mut children) = (vec![false; dim], vec![false; dim], Vec::new());
    for (_, child) in fitted {
        if !is_parent[child.coordinate] && child.parents.iter().all(|parent| !is_child[parent.coordinate]) {
            is_child[child.coordinate] = true;
            child.parents.iter().for_each(|parent| is_parent[parent.coordinate] = true);
            children.push(child);
        }
    }
    children.sort_by_key(|child| child.coordinate);
    (!children.is_empty()).then_some(Local { children })
}

fn parent(coordinate: usize, values: ArrayView1<'_, f64>) -> Parent {
    let (low, high) =
        (values.fold(f64::INFINITY, |a, &b| a.min(b)), values.fold(f64::NEG_INFINITY, |a, &b| a.max(b)));
    Parent { coordinate, middle: low.midpoint(high), reach: 0.5 * REACH * (high - low) }
}
