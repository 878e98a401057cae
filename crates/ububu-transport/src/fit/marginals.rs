//! Fitting the marginal layer.
//!
//! A coordinate's score is regressed on functions that all decrease, so the density that results has one mode and
//! proper tails. Exponentials among them give the logarithm of a scale its wall, and its long tail on the other side.

use std::sync::LazyLock;

use ndarray::{Array2, s};
use ububu_core::Result;
use ububu_core::parallel::share;
use ububu_core::simd::{add_scaled, dot};

use super::least_squares::Basis;
use super::{Sample, Scores, scores_through};
use crate::atoms::Hub;
use crate::{Marginals, Spline, Transport};

/// The rates of the exponentials, for a coordinate in sds.
const RATES: [f64; 8] = [0.25, -0.25, 0.5, -0.5, 1.0, -1.0, 2.0, -2.0];
/// The constant, the line, a bounded step, and the exponentials.
const TERMS: usize = 3 + RATES.len();
/// The least coefficient of the line, so that no tail is longer than that of a normal seven times as wide.
const LEAST_CURVATURE: f64 = 0.02;
/// A spline must explain this much of a score's variance, which is 1 for a normal.
const LEAST_GAIN: f64 = 0.003;
/// And this many times what one useless term would explain, were the states independent.
const LEAST_SIGNIFICANCE: f64 = 30.0;
/// Budget: up to this many coordinates, each one's score is a control variate for the others'.
const MOST_CONTROLS: usize = 16;

/// Each term of minus the score, at t sds from the mean.
fn terms(t: f64) -> [f64; TERMS] {
    std::array::from_fn(|term| match term {
        0 => 1.0,
        1 => t,
        2 => 1.0 - 2.0 / (1.0 + (2.0 * t).exp()),
        _ => (RATES[term - 3] * t).exp().copysign(RATES[term - 3]),
    })
}

/// Points out to 40 sds, closest near the middle, each with its terms.
static GRID: LazyLock<Vec<(f64, [f64; TERMS])>> = LazyLock::new(|| {
    (-132..=132).map(|k| 3.0 * (f64::from(k) / 40.0).sinh()).map(|t| (t, terms(t))).collect()
});

/// A spline for each coordinate that is clearly not normal. The `sample` is in the coordinates of the `later` layers,
/// and `scores` are the target's own.
pub fn marginals(sample: &Sample, later: &Transport, scores: &Scores<'_>) -> Result<Marginals> {
    let (dim, hubs) =
        (sample.points.ncols(), later.conditional.as_ref().map_or(&[][..], |layer| &layer.hubs));
    let far = hubs.iter().map(|hub| far_pulls(sample, later, hub, scores)).collect::<Result<Vec<_>>>()?;
    let splines = share(0..dim, |coordinate| {
        let hub = hubs.iter().position(|hub| hub.coordinate == coordinate);
        // The hubs are the coordinates most likely to be correlated.
        let mut controls = match (dim <= MOST_CONTROLS, hub) {
            (true, _) => Vec::from_iter(0..dim),
            (false, Some(_)) => Vec::from_iter(hubs.iter().map(|hub| hub.coordinate)),
            (false, None) => Vec::new(),
        };
        controls.retain(|&other| other != coordinate);
        let far = hub.map(|hub| far[hub].clone()).unwrap_or_default();
        Some((coordinate, spline(sample, coordinate, &controls, &far)?))
    });
    Ok(Marginals { splines: splines.into_iter().flatten().collect() })
}

/// Minus a hub's mean score at points beyond each end of the sample, outwards. A scale that the data determine well can
/// still have a long, low shelf towards zero, which no chain has yet seen.
fn far_pulls(
    sample: &Sample,
    layer: &Transport,
    hub: &Hub,
    scores: &Scores<'_>,
) -> Result<[Vec<(f64, f64)>; 2]> {
    /// Budget: the points on each side, and the states that each is averaged over.
    const POINTS: usize = 10;
    const STATES: usize = 4;
    let (values, count) = (sample.points.column(hub.coordinate), sample.points.nrows());
    let mut sides = [Vec::new(), Vec::new()];
    for (side, limit) in sides.iter_mut().zip([hub.low, hub.high]) {
        let end =
            values.iter().copied().fold(hub.centre, if limit < hub.centre { f64::min } else { f64::max });
        // They crowd towards the sample, and stop short of where the layer levels off.
        let place = |point: usize| end + 0.75 * (limit - end) * (point as f64 / (POINTS - 1) as f64).powi(2);
        let points = Array2::from_shape_fn((POINTS * STATES, sample.points.ncols()), |(k, i)| {
            if i == hub.coordinate {
                place(k / STATES)
            } else {
                sample.points[(k % STATES * count / STATES, i)]
            }
        });
        let scores = scores_through(layer, &points, scores)?;
        let pull = |point: usize| {
            -scores.slice(s![point * STATES..(point + 1) * STATES, hub.coordinate]).sum() / STATES as f64
        };
        if (limit - end) * (limit - hub.centre) > 0.0 {
            side.extend(
                (0..POINTS).map(|point| (place(point), pull(point))).take_while(|(_, pull)| pull.is_finite()),
            );
        }
    }
    Ok(sides)
}

fn spline(
    sample: &Sample,
    coordinate: usize,
    controls: &[usize],
    far: &[Vec<(f64, f64)>; 2],
) -> Option<Spline> {
    let points = sample.points.column(coordinate);
    let (mean, sd, count) = (points.mean()?, points.std(0.0), points.len() as f64);
    let t = Vec::from_iter(points.iter().map(|x| (x - mean) / sd));
    let mut pull = Vec::from_iter(sample.scores.column(coordinate).iter().map(|score| -score * sd));

    // Under the posterior the pull has mean 0, and covariance 1 with t. A sample that is still on its way there would
    // give a spline that walls the chains in.
    if !(pull.iter().sum::<f64>().abs() < count && (0.25..4.0).contains(&(dot(&pull, &t) / count))) {
        return None;
    }

    // Given one coordinate, the score in any other has mean zero. So those take out noise and nothing else.
    let control = |&other: &usize| sample.scores.column(other).to_vec();
    let powers = (0..4).map(|power| t.iter().map(|t| t.powi(power)).collect());
    let basis = Basis::of(controls.iter().map(control).chain(powers))?;
    let mut rest = pull.clone();
    let coefficients = basis.solve(&mut rest);
    let gain: f64 = basis.vectors[controls.len() + 2..].iter().map(|vector| dot(vector, &pull).powi(2)).sum();
    let is_reshaped = gain > LEAST_GAIN * count && gain > LEAST_SIGNIFICANCE * dot(&rest, &rest) / count;
    // A shelf that begins within 5 sds has less than half of a normal's pull.
    let has_shelf = far
        .iter()
        .flatten()
        .any(|(x, pull)| (x - mean).abs() < 5.0 * sd && pull * sd * sd / (x - mean) < 0.5);
    if !is_reshaped && !has_shelf {
        return None;
    }
    controls
        .iter()
        .zip(coefficients)
        .for_each(|(other, weight)| add_scaled(&mut pull, -weight, &control(other)));

    // The noise is largest where the score is.
    let weights =
        Vec::from_iter(pull.iter().zip(&rest).map(|(pull, rest)| 1f64.hypot(0.5 * (pull - rest)).recip()));
    let rows = Vec::from_iter(t.iter().zip(&weights).map(|(&t, weight)| terms(t).map(|term| term * weight)));
    let response = Vec::from_iter(pull.iter().zip(&weights).map(|(pull, weight)| pull * weight));
    let mut coefficients = non_negative(&rows, &response)?;
    coefficients[1] = coefficients[1].max(LEAST_CURVATURE);
    let ends = [f64::min, f64::max].map(|further| t.iter().copied().fold(0.0, further));
    let tails = [0, 1].map(|side| {
        let measured = far[side].iter().map(|(x, pull)| ((x - mean) / sd, pull * sd)).collect();
        Tail::beyond(ends[side], &coefficients, measured)
    });
    let (mut profile, mut last) = (Vec::new(), (GRID[0].0, 0.0, 0.0));
    for (t, terms) in GRID.iter() {
        let fitted = dot(terms, &coefficients);
        let tail = tails.iter().find(|tail| (t - tail.end) * tail.end > 0.0);
        // The limit is far past any mass, and keeps the sum's digits.
        let pull = tail.map_or(fitted, |tail| tail.pull_at(*t, fitted)).clamp(-1e3, 1e3);
        last = (*t, pull, last.2 - 0.5 * (pull + last.1) * (t - last.0));
        profile.push((mean + sd * t, last.2));
    }
    Spline::to_density(&profile)
}

/// The pull beyond one end of the sample. It errs towards a longer tail, since chains stick in what proposals miss.
struct Tail {
    end: f64,
    /// The pull and its slope at the end, if the sample shows no wall there. A trace of a steep term would otherwise cut
    /// the tail short.
    tangent: Option<(f64, f64)>,
    /// Points further out, with the pull there.
    measured: Vec<(f64, f64)>,
}

impl Tail {
    fn beyond(end: f64, coefficients: &[f64; TERMS], measured: Vec<(f64, f64)>) -> Self {
        const STEP: f64 = 1e-3;
        let pull = |t: f64| dot(&terms(t), coefficients);
        let slope = (pull(end + STEP) - pull(end - STEP)) / (2.0 * STEP);
        Self { end, tangent: (slope < 1.0).then(|| (pull(end), slope)), measured }
    }

    fn pull_at(&self, t: f64, fitted: f64) -> f64 {
        let fitted = self.tangent.map_or(fitted, |(pull, slope)| pull + slope * (t - self.end));
        let (side, passed) =
            (self.end.signum(), self.measured.partition_point(|point| point.0.abs() < t.abs()));
        let measured = match (self.measured.get(passed.saturating_sub(1)), self.measured.get(passed)) {
            (Some(near), Some(far)) if passed > 0 => {
                near.1 + (far.1 - near.1) * (t - near.0) / (far.0 - near.0)
            }
            (Some(nearest), _) => nearest.1,
            _ => return fitted,
        };
        side * (side * fitted).min((side * measured).max(LEAST_CURVATURE * t.abs()))
    }
}

/// Least squares in which only the constant may be negative. Terms enter while they help, and leave if they turn
/// negative, much as in Lawson and Hanson's method.
fn non_negative(rows: &[[f64; TERMS]], response: &[f64]) -> Option<[f64; TERMS]> {
    let columns: [Vec<f64>; TERMS] = std::array::from_fn(|term| rows.iter().map(|row| row[term]).collect());
    let (mut active, mut coefficients) = (vec![0], [0.0; TERMS]);
    for _ in 0..2 * TERMS {
        let basis = Basis::of(active.iter().map(|&term| columns[term].clone()))?;
        let mut rest = response.to_vec();
        let solved = basis.solve(&mut rest);
        if let Some(negative) = (1..active.len()).find(|&index| solved[index] < 0.0) {
            active.remove(negative);
            continue;
        }
        coefficients = [0.0; TERMS];
        active.iter().zip(solved).for_each(|(&term, coefficient)| coefficients[term] = coefficient);
        let help = |term: usize| {
            let mut new = columns[term].clone();
            basis.remove_from(&mut new);
            (dot(&new, &rest) / dot(&new, &new).sqrt(), term)
        };
        let noise = (dot(&rest, &rest) / rows.len() as f64).sqrt().max(1e-3);
        let best =
            (1..TERMS).filter(|term| !active.contains(term)).map(help).max_by(|a, b| a.0.total_cmp(&b.0));
        match best {
            Some((help, term)) if help > 2.0 * noise => active.push(term),
            _ => break,
        }
    }
    Some(coefficients)
}
