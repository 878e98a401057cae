//! The layer that standardises some coordinates, each given a few parents of its own.
//!
//! A child is taken to be normal, with a mean and a log sd that are linear in its parents and in a few *ridges*
//! √(1 + u²), where each u is linear in the parents too. A ridge bends from one straight line to another, as the log sd
//! of a horseshoe's coefficient does where the data take over from the prior.

use std::array::from_fn;

use ndarray::ArrayRef2;
use serde::{Deserialize, Serialize};
use ububu_core::flat_mut;
use ububu_core::simd::{exp, vectorized};

use crate::Layer;
use crate::lanes::{LANES, Lanes, ZERO, add_product, gather, scatter, times};

/// Budget: the most parents and ridges of a child. A regularised horseshoe needs them all.
pub(crate) const PARENTS: usize = 4;
pub(crate) const RIDGES: usize = 2;
/// The *features* of a child's mean and log sd: 1, then the parents, and then the ridges.
pub(crate) const FEATURES: usize = 1 + PARENTS + RIDGES;
/// A parent's input lies within this of zero, and so is in about its sds.
const INPUT_REACH: f64 = 4.0;

/// A coordinate as the input of another's law. The input levels off where the sample that it was fitted to ends.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Parent {
    pub coordinate: usize,
    pub middle: f64,
    pub reach: f64,
}

impl Parent {
    /// The input at `x`, and its derivative.
    #[inline(always)]
    pub fn input(&self, x: f64) -> (f64, f64) {
        let unit = ((x - self.middle) / self.reach).clamp(-1e9, 1e9);
        let sum = 1.0 + unit.powi(8);
        let factor = INPUT_REACH / sum.sqrt().sqrt().sqrt();
        (unit * factor, factor / (sum * self.reach))
    }
}

/// The law of a standardised child is that of m + s(y + `offset`), for a standard normal y.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Law {
    /// The weights of the features in m and in ln s.
    pub mean: [f64; FEATURES],
    pub log_sd: [f64; FEATURES],
    /// The weights of 1 and the parents in each ridge's u.
    pub ridges: [[f64; 1 + PARENTS]; RIDGES],
    /// A mean in proportion to the sd, as for one factor of a product that the data determine.
    pub offset: f64,
}

/// A law at the inputs of eight points.
pub(crate) struct Given {
    pub features: [Lanes; FEATURES],
    /// The derivative of each ridge in its u.
    pub ridge_slopes: [Lanes; RIDGES],
    pub mean: Lanes,
    pub log_sd: Lanes,
    pub sd: Lanes,
}

#[inline(always)]
fn combination(weights: &[f64], terms: &[Lanes]) -> Lanes {
    let mut sum = ZERO;
    for (&weight, &term) in weights.iter().zip(terms) {
        add_product(&mut sum, term, [weight; _]);
    }
    sum
}

impl Law {
    #[inline(always)]
    pub fn given(&self, inputs: &[Lanes; PARENTS]) -> Given {
        let (mut features, mut ridge_slopes) = ([[1.0; LANES]; FEATURES], [ZERO; RIDGES]);
        features[1..=PARENTS].copy_from_slice(inputs);
        for (ridge, weights) in self.ridges.iter().enumerate() {
            let u = combination(weights, &features);
            for lane in 0..LANES {
                let height = (1.0 + u[lane] * u[lane]).sqrt();
                (features[1 + PARENTS + ridge][lane], ridge_slopes[ridge][lane]) = (height, u[lane] / height);
            }
        }
        let (mean, log_sd, mut sd) =
            (combination(&self.mean, &features), combination(&self.log_sd, &features), ZERO);
        for lane in 0..LANES {
            sd[lane] = exp(log_sd[lane]);
        }
        Given { features, ridge_slopes, mean, log_sd, sd }
    }

    /// The derivative in one parent's input of the features' sum with these `weights`.
    #[inline(always)]
    fn slope(&self, weights: &[f64; FEATURES], given: &Given, parent: usize) -> Lanes {
        let mut slope = [weights[1 + parent]; LANES];
        for (ridge, own) in self.ridges.iter().enumerate() {
            add_product(
                &mut slope,
                given.ridge_slopes[ridge],
                [weights[1 + PARENTS + ridge] * own[1 + parent]; _],
            );
        }
        slope
    }
}

/// A coordinate that the layer moves. It keeps its typical value and sd.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Child {
    pub coordinate: usize,
    pub centre: f64,
    pub scale: f64,
    pub parents: Vec<Parent>,
    pub law: Law,
}

impl Child {
    /// The parents' inputs at up to eight `points`, and their derivatives.
    #[inline(always)]
    fn inputs(&self, points: &[f64], dim: usize) -> [[Lanes; PARENTS]; 2] {
        let [mut inputs, mut slopes] = [[ZERO; PARENTS]; 2];
        for (index, parent) in self.parents.iter().enumerate() {
            let values = gather(points, dim, parent.coordinate);
            for lane in 0..LANES {
                (inputs[index][lane], slopes[index][lane]) = parent.input(values[lane]);
            }
        }
        [inputs, slopes]
    }
}

/// No child is a parent, so each is mapped apart from the others.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Local {
    pub(crate) children: Vec<Child>,
}

impl Local {
    /// The coordinates that it moves.
    pub fn moved(&self) -> impl Iterator<Item = usize> {
        self.children.iter().map(|child| child.coordinate)
    }
}

impl Layer for Local {
    /// The tape has each child's sd, and then for each parent the derivatives of the child and of its log sd.
    fn forward(&self, rows: &mut ArrayRef2<f64>, log_volumes: &mut [f64], tape: &mut Vec<f64>) {
        let dim = rows.ncols();
        let groups = flat_mut(rows).chunks_mut(LANES * dim).zip(log_volumes.chunks_mut(LANES));
        vectorized(
            #[inline(always)]
            || {
                for (points, log_volumes) in groups {
                    for child in &self.children {
                        let (Child { coordinate, centre, scale, law, .. }, [inputs, slopes]) =
                            (child, child.inputs(points, dim));
                        let (given, y) = (law.given(&inputs), gather(points, dim, *coordinate));
                        let spread: Lanes =
                            from_fn(|lane| given.sd[lane] * (y[lane] - centre + scale * law.offset));
                        scatter(
                            from_fn(|lane| centre + scale * given.mean[lane] + spread[lane]),
                            points,
                            dim,
                            *coordinate,
                        );
                        log_volumes.iter_mut().zip(given.log_sd).for_each(|(sum, term)| *sum += term);
                        tape.extend_from_slice(&given.sd);
                        for (parent, &slope) in slopes[..child.parents.len()].iter().enumerate() {
                            let of_log_sd = times(law.slope(&law.log_sd, &given, parent), slope);
                            let mut of_child =
                                times(law.slope(&law.mean, &given, parent), times(slope, [*scale; _]));
                            add_product(&mut of_child, spread, of_log_sd);
                            tape.extend_from_slice([of_child, of_log_sd].as_flattened());
                        }
                    }
                }
            },
        );
    }

    fn pull_back(&self, scores: &mut ArrayRef2<f64>, tape: &mut Vec<f64>) {
        let length: usize = self.children.iter().map(|child| 1 + 2 * child.parents.len()).sum();
        let start = tape.len() - length * scores.nrows().next_multiple_of(LANES);
        let (dim, mut rest) = (scores.ncols(), tape[start..].as_chunks::<LANES>().0);
        for scores in flat_mut(scores).chunks_mut(LANES * dim) {
            for child in &self.children {
                let own = rest.split_off(..1 + 2 * child.parents.len()).expect("`forward` wrote the tape");
                let by_child = gather(scores, dim, child.coordinate);
                scatter(times(by_child, own[0]), scores, dim, child.coordinate);
                for (parent, &[of_child, mut score]) in child.parents.iter().zip(own[1..].as_chunks().0) {
                    add_product(&mut score, by_child, of_child);
                    add_product(&mut score, gather(scores, dim, parent.coordinate), [1.0; _]);
                    scatter(score, scores, dim, parent.coordinate);
                }
            }
        }
        tape.truncate(start);
    }

    fn inverse(&self, rows: &mut ArrayRef2<f64>) {
        let dim = rows.ncols();
        for points in flat_mut(rows).chunks_mut(LANES * dim) {
            for child in &self.children {
                let Child { coordinate, centre, scale, law, .. } = child;
                let (given, x) = (law.given(&child.inputs(points, dim)[0]), gather(points, dim, *coordinate));
                let spread = |lane: usize| (x[lane] - centre - scale * given.mean[lane]) / given.sd[lane];
                scatter(from_fn(|lane| centre + spread(lane) - scale * law.offset), points, dim, *coordinate);
            }
        }
    }
}
