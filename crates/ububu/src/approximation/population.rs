//! More Gaussians for a mixture that one for each mode fits poorly.
//!
//! This is population Monte Carlo (Cappé, Douc, Guillin, Marin and Robert, 2008): draws from the mixture are weighed
//! against the target, and the EM algorithm fits the next mixture to them. It follows shoulders and bridges between modes,
//! as far as the draws can determine its Gaussians, which in many dimensions is not at all.

use ndarray::{Array1, Array2, ArrayRef1, ArrayRef2, Axis, concatenate};
use ububu_core::linalg::product;
use ububu_core::parallel::share;
use ububu_core::{Reference, Result, Stream};
use ububu_coupling::{Component, Mixture};
use ububu_transport::Transport;

use crate::warm_up::Tuner;

/// Budget: the mixtures that are tried, and the steps of EM.
const ROUNDS: usize = 8;
const STEPS: usize = 10;
/// Budget: the draws from each mixture and its new Gaussians, for each mode and for two more.
const DRAWS: usize = 256;
const GAUSSIANS: usize = 5;
/// The effective draws that a Gaussian needs for each coordinate. Its variances are then known to about a quarter.
const DRAWS_PER_COORDINATE: f64 = 6.0;
/// A weight of this many times the mean holds a chain for a whole iteration.
const HEAVY: f64 = 8.0;
/// With none so heavy and this share of the draws effective, little is left to gain beside the defensive proposals.
const EFFICIENT: f64 = 0.75;
/// A later mixture has seen more, and is taken unless it has less than this share of the best efficiency. Convention.
const SETBACK: f64 = 0.85;
/// Budget: the mixtures in a row that may not be taken.
const MOST_SETBACKS: usize = 2;
/// The first mixture keeps this share, since it may reach where no draw has been. Convention.
const KEPT_SHARE: f64 = 0.1;
/// A new Gaussian begins this wide, in the sds of its mode. Convention.
const FIRST_SD: f64 = 0.7;

impl Tuner<'_> {
    /// The `first` mixture, which has so many heavy `modes`, or a better one that contains it.
    pub(super) fn enriched(&self, first: &Mixture, modes: usize, reference: &Reference) -> Result<Mixture> {
        let (dim, mut stream) = (self.model.dim(), self.stream("population"));
        let count = (DRAWS * (2 + modes)).min(self.sample_limit() / ROUNDS);
        let (mut points, mut weights) = (Array2::zeros((0, dim)), Array1::zeros(0));
        let (mut best, mut next, mut setbacks) = ((first.clone(), 0.0), first.clone(), 0);
        for round in 1..=ROUNDS {
            let (states, logarithms) = self.proposals(reference, &next, count)?;
            let own = normalised(Array1::from(logarithms));
            // A rare, heavy draw says nothing against this mixture, since the others may only have missed it.
            let capped = |most: f64| own.mapv(|share| share.min(most / count as f64));
            let efficiency = effective_size(&capped(HEAVY)) / count as f64;
            let is_even = efficiency > EFFICIENT && own == capped(HEAVY);
            setbacks += 1;
            if efficiency > SETBACK * best.1 {
                (best, setbacks) = ((next, efficiency.max(best.1)), 0);
            }
            // A round counts by its effective size. Its weights are truncated as by Ionides (2008).
            let own = capped((count as f64).sqrt());
            let kept = Vec::from_iter((0..count).filter(|&draw| own[draw] * count as f64 > 0.01));
            points =
                concatenate![Axis(0), points, reference.points_at(&states.position).select(Axis(0), &kept)];
            weights = concatenate![
                Axis(0),
                weights,
                own.select(Axis(0), &kept) * (effective_size(&own) / own.sum())
            ];
            let gaussians = (weights.sum() / (DRAWS_PER_COORDINATE * dim as f64)) as usize;
            if is_even || gaussians == 0 || setbacks == MOST_SETBACKS || round == ROUNDS {
                break;
            }
            let seeds = seeds(first, &points, &weights, gaussians.min(GAUSSIANS * (2 + modes)), &mut stream);
            let fitted = fitted(seeds, &points, &weights);
            let kept = if fitted.is_empty() { 1.0 } else { KEPT_SHARE.max(1.0 / (1 + round) as f64) };
            next = first.clone();
            next.modes.iter_mut().for_each(|(share, _)| *share *= kept);
            next.modes.extend(fitted.into_iter().map(|(share, gaussian)| {
                ((1.0 - kept) * share, Component { gaussian, transport: Transport::default() })
            }));
        }
        Ok(best.0)
    }
}

/// Weights that add up to 1, from their logarithms.
fn normalised(logarithms: Array1<f64>) -> Array1<f64> {
    let top = logarithms.fold(f64::NEG_INFINITY, |top, &next| top.max(next));
    let weights = logarithms.mapv(|logarithm| (logarithm - top).exp().max(0.0));
    &weights / weights.sum()
}

fn effective_size(weights: &ArrayRef1<f64>) -> f64 {
    weights.sum().powi(2) / weights.dot(weights)
}

/// The log density of a Gaussian at each of the `points`, up to a constant of the dimension.
fn log_densities(gaussian: &Reference, points: &ArrayRef2<f64>) -> Array1<f64> {
    gaussian.whiten(points).map_axis(Axis(1), |z| -0.5 * z.dot(&z)) - gaussian.log_volume()
}

/// Gaussians about `count` of the `points`, taken by their squared weights, which is where the error comes from. Each has the shape of the mode that it lies in.
fn seeds(
    mixture: &Mixture,
    points: &ArrayRef2<f64>,
    weights: &ArrayRef1<f64>,
    count: usize,
    stream: &mut Stream,
) -> Vec<Reference> {
    let mut sums = weights.pow2();
    sums.accumulate_axis_inplace(Axis(0), |before, sum| *sum += before);
    let (total, dim) = (weights.dot(weights), points.ncols());
    let seed = |place: usize| {
        let wanted = total * (place as f64 + stream.uniform()) / count as f64;
        let point = points.select(Axis(0), &[sums.iter().position(|&sum| sum >= wanted)?]);
        let height = |gaussian: &Reference| log_densities(gaussian, &point)[0];
        let plain = mixture.modes.iter().filter(|(_, own)| own.transport.is_identity());
        let gaussians = plain.map(|(_, own)| &own.gaussian);
        let gaussian = gaussians.max_by(|a, b| height(a).total_cmp(&height(b)))?;
        let narrower = Reference::diagonal(gaussian.whiten(&point).row(0).to_vec(), vec![FIRST_SD; dim]);
        gaussian.compose(&narrower.ok()?).ok()
    };
    (0..count).filter_map(seed).collect()
}

/// One Gaussian of EM, which is fitted in the coordinates of its seed.
struct Part {
    seed: Reference,
    positions: Array2<f64>,
    inner: Reference,
    mass: f64,
}

/// The Gaussians that EM reaches from some `seeds`, with their shares.
fn fitted(seeds: Vec<Reference>, points: &ArrayRef2<f64>, weights: &ArrayRef1<f64>) -> Vec<(f64, Reference)> {
    let dim = points.ncols();
    let mut parts = share(seeds, |seed| Part {
        positions: seed.whiten(points),
        seed,
        inner: Reference::standard(dim),
        mass: 1.0,
    });
    for _ in 0..STEPS {
        let mut claims = share(&parts, |part| {
            log_densities(&part.inner, &part.positions) + (part.mass.ln() - part.seed.log_volume())
        });
        for (point, weight) in weights.iter().enumerate() {
            let own = normalised(claims.iter().map(|claim| claim[point]).collect());
            claims.iter_mut().zip(own).for_each(|(claim, own)| claim[point] = own * weight);
        }
        let refitted = |(part, claim): (Part, Array1<f64>)| {
            Some(Part { inner: gaussian_of(&part.positions, &claim)?, mass: claim.sum(), ..part })
        };
        parts = share(parts.into_iter().zip(claims), refitted).into_iter().flatten().collect();
    }
    let composed = |part: Part| Some((part.mass, part.seed.compose(&part.inner).ok()?));
    let fitted = Vec::from_iter(parts.into_iter().filter_map(composed));
    let total = fitted.iter().map(|(mass, _)| mass).sum::<f64>();
    fitted.into_iter().map(|(mass, gaussian)| (mass / total, gaussian)).collect()
}

/// The Gaussian of some weighted `positions`, among which N(0, I) counts once for each coordinate. A proposal had better be
/// too wide than too narrow, so it is widened by as much as costs a tenth of its efficiency.
fn gaussian_of(positions: &ArrayRef2<f64>, weights: &ArrayRef1<f64>) -> Option<Reference> {
    let (dim, size) = (positions.ncols() as f64, effective_size(weights));
    let shares = weights / weights.sum();
    let mean = shares.dot(positions);
    let scaled = (&positions.view() - &mean) * shares.sqrt().insert_axis(Axis(1));
    let squares = product(&scaled.t(), &scaled) * size + Array2::<f64>::eye(positions.ncols()) * dim;
    Reference::dense(mean.to_vec(), &(squares * ((1.0 + 0.5 / dim.sqrt()) / (size + dim)))).ok()
}
