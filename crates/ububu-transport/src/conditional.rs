//! The layer that standardises the other coordinates, given the hubs.

use std::array::from_fn;
use std::ops::RangeInclusive;
use std::slice::ChunksExact;

use ndarray::ArrayRef2;
use serde::{Deserialize, Serialize};
use ububu_core::simd::{ln, vectorized};
use ububu_core::{flat, flat_mut};

use crate::Layer;
use crate::atoms::{Atom, Hub};
use crate::centring::Centring;
use crate::elimination::Elimination;
use crate::lanes::{
    LANES, Lanes, ZERO, add_product, combination, gather, scatter, spread, subtract_product, times,
};

/// The most hubs of a layer.
pub(crate) const MOST_HUBS: usize = 8;
/// A pivot that is this many times smaller than its entry of Q has three digits left, and the fit's own rounding
/// takes two of them.
const MOST_CANCELLATION: f64 = 1e13;

/// A coordinate that the layer moves, with a typical value and conditional sd.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Latent {
    pub coordinate: usize,
    pub centre: f64,
    pub scale: f64,
}

/// Treats the *latent* coordinates as normal given the hubs φ, with a sparse precision Q and the mean Q⁻¹h, where
///
/// Q = Σₖ wₖ(φ) Qₖ and h = Σₖ wₖ(φ) hₖ.
///
/// With Q = LLᵀ the map is x = L⁻ᵀ(L⁻¹h + y), and it leaves the hubs alone. An *atom* wₖ is a function such as 1/τ².
///
/// Where no few atoms give Q exactly, the layer is *interpolated*: L and the mean μ are themselves sums of atoms, and
/// x = μ + L⁻ᵀy.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Conditional {
    pub(crate) hubs: Vec<Hub>,
    pub(crate) atoms: Vec<Atom>,
    /// In the order of elimination.
    pub(crate) latents: Vec<Latent>,
    pub(crate) elimination: Elimination,
    /// For each entry of the factor, the coefficient of each of the leading atoms in Q or h.
    pub(crate) coefficients: Vec<f64>,
    /// For each latent coordinate of an interpolated layer, the coefficient of each atom in its mean. The others are then
    /// those of L, as [ratios](Elimination::to_ratios), and h is zero.
    pub(crate) means: Vec<f64>,
    /// What then makes non-centred effects of some of the latent coordinates.
    pub(crate) centring: Centring,
}

/// What one group of lanes keeps between the passes.
struct Tape<'a> {
    /// The value of each atom.
    weights: &'a mut [Lanes],
    /// The derivative of each atom in each hub.
    slopes: &'a mut [Lanes],
    factor: &'a mut [Lanes],
    signs: &'a mut [Lanes],
    /// The latent coordinates, centred and scaled.
    latents: &'a mut [Lanes],
}

impl Conditional {
    /// The coordinates that are hubs.
    pub fn hubs(&self) -> impl ExactSizeIterator<Item = usize> {
        self.hubs.iter().map(|hub| hub.coordinate)
    }

    /// Each hub's coordinate, and the range in which the layer follows it. Beyond that, which is some seven sds out, a
    /// funnel is left as it was. `margin` is the share of the range to leave out at each end.
    pub fn ranges(&self, margin: f64) -> impl Iterator<Item = (usize, RangeInclusive<f64>)> {
        self.hubs.iter().map(move |hub| {
            let margin = margin * (hub.high - hub.low);
            (hub.coordinate, (hub.low + margin).min(hub.centre)..=(hub.high - margin).max(hub.centre))
        })
    }

    /// The number of coordinates that it moves.
    pub fn moved(&self) -> usize {
        self.latents.len()
    }

    /// The multiplications that it adds to a gradient, for each coordinate that it moves.
    pub fn effort(&self) -> f64 {
        // Going back takes twice the updates, and the sums of atoms once more.
        let updates = if self.is_interpolated() { 0 } else { self.elimination.updates() };
        (3 * updates + 2 * (self.coefficients.len() + self.means.len())) as f64 / self.latents.len() as f64
    }

    /// Whether its factor and its mean are sums of atoms, and not its precision.
    pub fn is_interpolated(&self) -> bool {
        !self.means.is_empty()
    }

    /// The coefficients of each entry of the factor.
    #[inline(always)]
    fn entry_coefficients(&self) -> ChunksExact<'_, f64> {
        self.coefficients.chunks_exact(self.coefficients.len() / self.elimination.entries())
    }

    /// The coefficients of a latent coordinate's mean, if it has any.
    #[inline(always)]
    fn mean_coefficients(&self, column: usize) -> &[f64] {
        self.means.get(column * self.atoms.len()..(column + 1) * self.atoms.len()).unwrap_or_default()
    }

    fn tape_length(&self) -> usize {
        self.atoms.len() * (1 + self.hubs.len()) + self.elimination.entries() + 2 * self.latents.len()
    }

    #[inline(always)]
    fn split<'a>(&self, lanes: &'a mut [Lanes]) -> Tape<'a> {
        let (weights, rest) = lanes.split_at_mut(self.atoms.len());
        let (slopes, rest) = rest.split_at_mut(self.atoms.len() * self.hubs.len());
        let (factor, rest) = rest.split_at_mut(self.elimination.entries());
        let (signs, latents) = rest.split_at_mut(self.latents.len());
        Tape { weights, slopes, factor, signs, latents }
    }

    /// Factors Q at the hubs of up to eight `points`.
    #[inline(always)]
    fn factor(&self, points: &[f64], dim: usize, tape: &mut Tape<'_>) {
        let count = self.hubs.len();
        let (mut held, mut slopes) = ([(0.0, 0.0); MOST_HUBS], [0.0; MOST_HUBS]);
        for (lane, point) in points.chunks_exact(dim).enumerate() {
            for (held, hub) in held.iter_mut().zip(&self.hubs) {
                *held = hub.held(point[hub.coordinate]);
            }
            for (k, atom) in self.atoms.iter().enumerate() {
                tape.weights[k][lane..].fill(atom.at(&self.hubs, &held, &mut slopes[..count]));
                (0..count).for_each(|hub| tape.slopes[k * count + hub][lane] = slopes[hub]);
            }
        }
        for (entry, coefficients) in tape.factor.iter_mut().zip(self.entry_coefficients()) {
            *entry = combination(tape.weights, coefficients);
        }
        match self.is_interpolated() {
            true => self.elimination.expand_ratios(tape.factor),
            false => self.elimination.factor(tape.factor, tape.signs),
        }
    }

    /// Factors Q for each group of eight rows, and hands `work` the rows and the factor.
    #[inline(always)]
    fn with_factors(&self, rows: &ArrayRef2<f64>, mut work: impl FnMut(usize, Tape<'_>)) {
        let mut lanes = vec![ZERO; self.tape_length()];
        for (group, points) in flat(rows).chunks(LANES * rows.ncols()).enumerate() {
            let mut tape = self.split(&mut lanes);
            self.factor(points, rows.ncols(), &mut tape);
            work(group, tape);
        }
    }

    /// Whether Q is positive definite at the hubs of each row, by more than rounding.
    pub(crate) fn is_definite(&self, rows: &ArrayRef2<f64>) -> Vec<bool> {
        let mut verdicts = Vec::new();
        self.with_factors(rows, |_, Tape { signs, factor, .. }| {
            let losses = self.elimination.cancellations(factor);
            verdicts.extend((0..LANES).map(|lane| {
                signs.iter().all(|sign| sign[lane] > 0.0)
                    && losses.iter().all(|loss| loss[lane] < MOST_CANCELLATION)
                    && factor.iter().all(|entry| entry[lane].is_finite())
            }));
        });
        verdicts.truncate(rows.nrows());
        verdicts
    }
}

impl Layer for Conditional {
    fn forward(&self, rows: &mut ArrayRef2<f64>, log_volumes: &mut [f64], tape: &mut Vec<f64>) {
        let (dim, start, length) = (rows.ncols(), tape.len(), self.tape_length());
        tape.resize(start + rows.nrows().div_ceil(LANES) * length * LANES, 0.0);
        let tapes = tape[start..].as_chunks_mut().0.chunks_exact_mut(length);
        let groups = flat_mut(rows).chunks_mut(LANES * dim).zip(log_volumes.chunks_mut(LANES));
        vectorized(
            #[inline(always)]
            || {
                for ((points, log_volumes), lanes) in groups.zip(tapes) {
                    let mut tape = self.split(lanes);
                    self.factor(points, dim, &mut tape);
                    let mut log_volume = ZERO;
                    for (column, latent) in self.latents.iter().enumerate().rev() {
                        let below = self.elimination.below(column);
                        let (inverse, mut sum) = (tape.factor[below.start - 1], tape.factor[below.end]);
                        add_product(&mut sum, gather(points, dim, latent.coordinate), [1.0; _]);
                        for entry in below {
                            subtract_product(
                                &mut sum,
                                tape.factor[entry],
                                tape.latents[self.elimination.row(entry)],
                            );
                        }
                        tape.latents[column] = times(sum, inverse);
                        let mut x = combination(tape.weights, self.mean_coefficients(column))
                            .map(|mean| latent.centre + mean);
                        add_product(&mut x, tape.latents[column], [latent.scale; _]);
                        scatter(x, points, dim, latent.coordinate);
                        for lane in 0..LANES {
                            log_volume[lane] += ln(inverse[lane] * latent.scale);
                        }
                    }
                    log_volumes.iter_mut().zip(log_volume).for_each(|(sum, term)| *sum += term);
                }
            },
        );
        self.centring.forward(rows, log_volumes, tape);
    }

    fn pull_back(&self, scores: &mut ArrayRef2<f64>, tape: &mut Vec<f64>) {
        self.centring.pull_back(scores, tape);
        let (dim, atoms) = (scores.ncols(), self.atoms.len());
        let start = tape.len() - scores.nrows().next_multiple_of(LANES) * self.tape_length();
        let tapes = tape[start..].as_chunks_mut().0.chunks_exact_mut(self.tape_length());
        let mut room = vec![ZERO; self.elimination.entries() + self.latents.len() + atoms];
        let (by_entry, room) = room.split_at_mut(self.elimination.entries());
        let (by_latent, by_atom) = room.split_at_mut(self.latents.len());
        vectorized(
            #[inline(always)]
            || {
                for (scores, lanes) in flat_mut(scores).chunks_mut(LANES * dim).zip(tapes) {
                    let Tape { slopes, factor, signs, latents, .. } = self.split(lanes);
                    by_atom.fill(ZERO);
                    for (column, latent) in self.latents.iter().enumerate() {
                        let score = gather(scores, dim, latent.coordinate);
                        spread(score, self.mean_coefficients(column), by_atom);
                        by_latent[column] = times(score, [latent.scale; _]);
                    }
                    for (column, latent) in self.latents.iter().enumerate() {
                        let below = self.elimination.below(column);
                        let by_input = times(by_latent[column], factor[below.start - 1]);
                        scatter(by_input, scores, dim, latent.coordinate);
                        // The 1 is the volume's.
                        by_entry[below.start - 1] =
                            from_fn(|lane| 1.0 + by_latent[column][lane] * latents[column][lane]);
                        by_entry[below.end] = by_input;
                        for entry in below {
                            let row = self.elimination.row(entry);
                            subtract_product(&mut by_latent[row], factor[entry], by_input);
                            by_entry[entry] = from_fn(|lane| -by_input[lane] * latents[row][lane]);
                        }
                    }
                    match self.is_interpolated() {
                        true => self.elimination.pull_back_ratios(factor, by_entry),
                        false => self.elimination.pull_back(factor, signs, by_entry),
                    }
                    for (&by_entry, coefficients) in by_entry.iter().zip(self.entry_coefficients()) {
                        spread(by_entry, coefficients, by_atom);
                    }
                    for (index, hub) in self.hubs.iter().enumerate() {
                        let mut score = gather(scores, dim, hub.coordinate);
                        for (k, &by_atom) in by_atom.iter().enumerate() {
                            add_product(&mut score, by_atom, slopes[k * self.hubs.len() + index]);
                        }
                        scatter(score, scores, dim, hub.coordinate);
                    }
                }
            },
        );
        tape.truncate(start);
    }

    fn inverse(&self, rows: &mut ArrayRef2<f64>) {
        let dim = rows.ncols();
        self.centring.inverse(rows);
        self.with_factors(&rows.to_owned(), |group, Tape { weights, factor, latents, .. }| {
            let points = flat_mut(rows).chunks_mut(LANES * dim).nth(group).expect("the group is the block's");
            for (column, latent) in self.latents.iter().enumerate().rev() {
                let below = self.elimination.below(column);
                let (x, mean) = (
                    gather(points, dim, latent.coordinate),
                    combination(weights, self.mean_coefficients(column)),
                );
                latents[column] = from_fn(|lane| (x[lane] - latent.centre - mean[lane]) / latent.scale);
                let mut input = from_fn(|lane| {
                    latents[column][lane] / factor[below.start - 1][lane] - factor[below.end][lane]
                });
                for entry in below {
                    add_product(&mut input, factor[entry], latents[self.elimination.row(entry)]);
                }
                scatter(input, points, dim, latent.coordinate);
            }
        });
    }
}
