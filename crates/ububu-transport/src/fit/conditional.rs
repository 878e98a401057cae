//! Which conditional layers to fit, and at which points.

use ndarray::{Array1, Array2, ArrayRef2, Axis, s};
use ububu_core::{Result, Stream};

use super::hessians::Hessians;
use super::hubs::Hubs;
use super::shapes::{LINE_POINTS, LINE_REACH};
use super::skeleton::{Shaped, Skeleton};
use super::{Pattern, Sample, Scores, centring, hubs, interpolation, scores_through, shapes};
use crate::centring::Centring;
use crate::conditional::MOST_HUBS;
use crate::{Conditional, Layer, Transport};

/// Budget: the typical points at which the Hessian is taken. Half as many again lie far out along a hub.
const POINTS: usize = 64;
/// How many sds out those reach.
const REACH: f64 = 5.0;
/// Along a hub with exact shapes they reach this many of its sds, beyond which even a long shelf has no mass to speak of,
/// but at most this far. A scale that is e¹⁰ times smaller leaves Q half of its digits.
const EXACT_REACH: (f64, f64) = (30.0, 10.0);

/// The layers worth trying, those that reach furthest last.
///
/// They are fitted in the target's own coordinates, unless a hub that has no exact shapes there turns out to scale some
/// non-centred effects. From then on those are centred first.
pub fn conditionals(
    sample: &Sample,
    earlier: &Transport,
    pattern: &Pattern,
    scores: &Scores<'_>,
    stream: &mut Stream,
) -> Result<Vec<Conditional>> {
    let mut earlier = earlier.clone();
    let mut centring =
        earlier.conditional.as_mut().map(|layer| std::mem::take(&mut layer.centring)).unwrap_or_default();
    if centring.0.is_empty() {
        let (layers, inexact) = fitted(sample, &earlier, &[], pattern, scores, stream)?;
        centring = centring::find(&inexact, sample, pattern, scores)?;
        if centring.0.is_empty() {
            return Ok(layers);
        }
        // A model that has one such scale may well have others, too weak to be hubs yet.
        let dense = (0..pattern.is_dense.len()).filter(|i| pattern.is_dense[*i] && !inexact.contains(i));
        centring =
            centring::find(&Vec::from_iter(inexact.iter().copied().chain(dense)), sample, pattern, scores)?;
        centring.0.truncate(MOST_HUBS);
        earlier = Transport::default();
    }
    centring.0.iter_mut().for_each(|scale| scale.range = None);
    let scales = Vec::from_iter(centring.0.iter().map(|scale| scale.coordinate));
    let centred = |points: &ArrayRef2<f64>| scores_through(&centring, points, scores);
    let (layers, _) = fitted(&sample.pulled_back(&centring), &earlier, &scales, pattern, &centred, stream)?;
    Ok(layers.into_iter().filter_map(|layer| with_centring(layer, centring.clone())).collect())
}

/// `None` if the layer does not follow every scale, and so would leave a funnel that the model did not have.
pub(super) fn with_centring(layer: Conditional, mut centring: Centring) -> Option<Conditional> {
    for scale in &mut centring.0 {
        scale.range = Some(*layer.hubs.iter().find(|hub| hub.coordinate == scale.coordinate)?);
    }
    Some(Conditional { centring, ..layer })
}

/// Layers whose hubs include these `scales`, and the hubs that have no exact shapes.
///
/// Each is fitted at typical points. Once an `earlier` map can place points far out along its hubs, it is also fitted
/// at those, which pays if its atoms can follow the Hessian so far. Hubs without exact shapes can add more noise than
/// they take out, so there is also a layer without them, or with only the strongest.
fn fitted(
    sample: &Sample,
    earlier: &Transport,
    scales: &[usize],
    pattern: &Pattern,
    scores: &Scores<'_>,
    stream: &mut Stream,
) -> Result<(Vec<Conditional>, Vec<usize>)> {
    let (count, steps) = (sample.points.nrows(), sample.steps());
    let hessians_at = |points: &ArrayRef2<f64>| Hessians::at(points, &steps, pattern, scores);
    let chosen = Vec::from_iter((0..POINTS.min(count)).map(|k| (k * count / POINTS.min(count) + k) % count));
    let points = sample.points.select(Axis(0), &chosen);
    let typical = hessians_at(&points)?;
    if 2 * typical.entries.nrows() < POINTS {
        return Ok(Default::default());
    }
    let Hubs { chosen: mut hubs, spare } = hubs::choose(&typical, pattern, scores, stream)?;
    hubs.retain(|hub| !scales.contains(hub));
    hubs.splice(0..0, scales.iter().copied());
    hubs.truncate(MOST_HUBS);
    let spare = spare.filter(|spare| !hubs.contains(spare) && hubs.len() < MOST_HUBS);
    let Some(mut skeleton) = Skeleton::new(&typical, &hubs, pattern) else { return Ok(Default::default()) };
    if let Some(spare) = spare.filter(|_| !skeleton.is_definite(&typical)) {
        hubs.push(spare);
        let Some(smaller) = Skeleton::new(&typical, &hubs, pattern) else { return Ok(Default::default()) };
        skeleton = smaller;
    }

    let mut shaped = Vec::new();
    for &hub in &hubs {
        let mut line = points.select(Axis(0), &[0; LINE_POINTS]);
        line.column_mut(hub).scaled_add(LINE_REACH, &Array1::linspace(-1.0, 1.0, LINE_POINTS));
        let line = hessians_at(&line)?;
        shaped.push((hub, shapes::exact(&line.sample.points.column(hub).to_vec(), &skeleton.entries(&line))));
    }
    // Exact shapes hold anywhere, so those hubs are spread widely, which tells their products apart.
    let exact = Vec::from_iter(shaped.iter().filter(|(_, shapes)| shapes.is_some()).cloned());
    let mut wide = points.slice(s![..if exact.is_empty() { 0 } else { points.nrows() / 2 }, ..]).to_owned();
    for (index, mut point) in wide.rows_mut().into_iter().enumerate() {
        exact.iter().for_each(|&(hub, _)| point[hub] += LINE_REACH * (2.0 * stream.uniform() - 1.0));
        // Half of the points take one hub to an end of all that a run could reach.
        if index % 2 == 0 {
            let (hub, turn) = (exact[index / 2 % exact.len()].0, index / 2 / exact.len());
            let reach = (EXACT_REACH.0 * sample.points.column(hub).std(0.0)).clamp(LINE_REACH, EXACT_REACH.1);
            point[hub] =
                points[(index, hub)] + reach * 0.8f64.powi(turn as i32 / 2) * (-1f64).powi(turn as i32);
        }
    }
    let wide = hessians_at(&wide)?;

    let mut layers = Vec::new();
    if exact.len() < shaped.len() {
        layers.extend(interpolation::rough(&skeleton, &hubs, &typical, sample));
    }
    let mut choices = vec![(skeleton, &shaped)];
    let surest = if exact.is_empty() { Vec::from_iter(shaped.first().cloned()) } else { exact };
    if surest.len() < shaped.len() {
        let fewer = Skeleton::new(&typical, &Vec::from_iter(surest.iter().map(|(hub, _)| *hub)), pattern);
        choices.extend(fewer.map(|skeleton| (skeleton, &surest)));
    }
    for (skeleton, hubs) in choices {
        layers.extend(skeleton.fitted(hubs, &[&typical, &wide], sample, stream));
        if let Some(far) = far_points(&points, earlier, hubs, stream) {
            layers.extend(skeleton.fitted(hubs, &[&typical, &wide, &hessians_at(&far)?], sample, stream));
        }
    }
    Ok((layers, shaped.iter().filter(|(_, shapes)| shapes.is_none()).map(|(hub, _)| *hub).collect()))
}

/// Typical `points`, each moved far along one hub in the coordinates of the `earlier` map.
fn far_points(
    points: &ArrayRef2<f64>,
    earlier: &Transport,
    hubs: &[Shaped],
    stream: &mut Stream,
) -> Option<Array2<f64>> {
    if earlier.conditional.is_none() || hubs.iter().all(|(_, exact)| exact.is_some()) {
        return None;
    }
    let mut rows = earlier.preimages(points);
    let (means, sds) = (rows.mean_axis(Axis(0))?, rows.std_axis(Axis(0), 0.0));
    let turns = (rows.nrows() / (2 * hubs.len())).max(2);
    for (index, mut row) in rows.rows_mut().into_iter().enumerate() {
        let (hub, turn) = (hubs[index % hubs.len()].0, index / hubs.len());
        // The turns take each side in turn, from the furthest inwards.
        let distance =
            REACH * (1.0 - 0.5 * ((turn / 2) as f64 + 0.2 * stream.uniform()) / (turns / 2) as f64);
        row[hub] = means[hub] + sds[hub] * if turn % 2 == 0 { distance } else { -distance };
    }
    Some(earlier.points_at(&rows.slice(s![..(turns * hubs.len()).min(rows.nrows()), ..])))
}
