//! Fits the map from coordinates to parameters, before any chain runs.
//!
//! With the varying effects' coordinates at zero, the density is Laplace's approximation of the marginal
//! posterior of the coefficients and scales. Everything here works on that. A poor fit costs speed only.

use std::ops::Range;

use ndarray::{Array1, Array2, ArrayView1, s};
use ububu_core::{Result, linalg};

use super::density::{Density, Likelihood};
use super::fixed::{Law, Whitening};
use super::pooling::Pooling;
use super::quadratic::Expansion;
use super::ratios::Ratios;
use super::squares::Squares;
use super::tiles::ROWS;
use super::warp::Warp;

/// How far below its top a profile of the log density is followed.
const DEPTH: f64 = 16.0;
const NEWTON_STEPS: usize = 60;

impl Density {
    /// Expands the likelihood about the linear predictors `guess`, or else about those at `x`.
    pub(super) fn expand(&mut self, x: &[f64], guess: Option<&[f64]>) {
        let (design, y) = match &self.likelihood {
            Likelihood::Rows(rows) if !self.groups.is_empty() => (&rows.design, &[][..]),
            // With one term, a gaussian likelihood's expansion is the same everywhere.
            Likelihood::Squares(Squares { observed: Some((design, y)), .. })
                if guess.is_some() || self.groups.len() > 1 =>
            {
                (design, &y[..])
            }
            _ => return,
        };
        let mut parameters = x.to_vec();
        let predictors: Vec<f64> = guess.map(<[f64]>::to_vec).unwrap_or_else(|| {
            self.decode(x, &mut parameters, &mut vec![0.0; self.tape_length()]);
            let fixed = (0..design.count()).flat_map(|tile| design.product(tile, &parameters));
            let varying = |row| self.groups.iter().map(|term| term.effect_on(row, &parameters)).sum::<f64>();
            (0..design.rows).zip(fixed).map(|(row, fixed)| fixed + varying(row)).collect()
        });
        let scores = y.iter().zip(&predictors).map(|(y, fitted)| y - fitted).collect();
        let mut expansion = Expansion { predictors, scores, weights: vec![1.0; y.len()] };
        if let Likelihood::Rows(rows) = &self.likelihood {
            for (tile, predictors) in expansion.predictors.chunks(ROWS).enumerate() {
                let at = std::array::from_fn(|row| predictors.get(row).copied().unwrap_or(0.0));
                let [scores, weights] = rows.scores_and_weights(&parameters, tile, &[at], 0);
                expansion.scores.extend(&scores[0][..predictors.len()]);
                expansion.weights.extend(weights[0][..predictors.len()].iter().map(|weight| weight.max(0.0)));
            }
        }
        if expansion.scores.iter().all(|score| score.is_finite()) {
            expansion.approximate(design, &mut self.groups, &parameters);
        }
    }

    /// The log density at `x`, which is −∞ where it is not a number, and its gradient.
    pub(super) fn at(&self, x: &[f64]) -> (f64, Vec<f64>) {
        let (mut gradient, mut value) = (vec![0.0; x.len()], [0.0]);
        self.evaluate(x, &mut gradient, Some(&mut value), &mut Vec::new());
        (if value[0].is_finite() { value[0] } else { f64::NEG_INFINITY }, gradient)
    }

    /// Minus the Hessian in some coordinates, by differences of gradients.
    pub(super) fn curvature(&self, x: &[f64], moved: Range<usize>, against: Range<usize>) -> Array2<f64> {
        const STEP: f64 = 1e-5;
        let (mut matrix, mut scratch) = (Array2::zeros((moved.len(), against.len())), Vec::new());
        let here = self.at(x).1;
        for first in moved.clone().step_by(8) {
            let width = 8.min(moved.end - first);
            let (mut points, mut gradients) = (x.repeat(width), x.repeat(width));
            (0..width).for_each(|chain| points[chain * x.len() + first + chain] += STEP);
            self.evaluate(&points, &mut gradients, None, &mut scratch);
            for (chain, gradient) in gradients.chunks(x.len()).enumerate() {
                let change =
                    Array1::from_iter(against.clone().map(|index| (here[index] - gradient[index]) / STEP));
                matrix.row_mut(first + chain - moved.start).assign(&change);
            }
        }
        matrix
    }

    /// The covariance that the curvature in the `free` coordinates implies, made positive definite.
    fn covariance(&self, x: &[f64], free: Range<usize>) -> Option<Array2<f64>> {
        let curvature = self.curvature(x, free.clone(), free);
        let units = curvature.diag().mapv(|entry| entry.abs().max(1e-12).sqrt().recip());
        let units = Array2::from_shape_fn(curvature.dim(), |(i, j)| units[i] * units[j]);
        let scaled = (&curvature + &curvature.t()) * 0.5 * &units;
        Some(linalg::map_eigenvalues(&scaled, &|value| value.abs().max(1e-12).recip())? * units)
    }

    /// Moves `x` uphill in the `free` coordinates by `covariance` times the gradient, or by a fraction of
    /// that. Returns the new value and the gain.
    fn climb(&self, x: &mut Vec<f64>, free: Range<usize>, covariance: &Array2<f64>) -> (f64, f64) {
        let (value, gradient) = self.at(x);
        let slope = ArrayView1::from(&gradient[free.clone()]);
        let step = covariance.dot(&slope);
        let scale_moves = free.clone().zip(&step).filter(|(index, _)| self.scales().contains(index));
        let mut fraction = scale_moves.fold(1.0, |fraction: f64, (_, step)| fraction.min(1.5 / step.abs()));
        let promise = step.dot(&slope);
        for _ in (0..30).take_while(|_| promise > 0.01) {
            let mut next = x.clone();
            next[free.clone()].iter_mut().zip(&step).for_each(|(x, step)| *x += fraction * step);
            let reached = self.at(&next).0;
            if reached > value {
                *x = next;
                return (reached, reached - value);
            }
            fraction *= 0.3;
        }
        (value, 0.0)
    }

    /// Newton's method in the `free` coordinates. Returns the covariance at the top.
    pub(super) fn maximise(&mut self, x: &mut Vec<f64>, free: Range<usize>) -> Option<Array2<f64>> {
        let mut covariance = None;
        self.expand(x, None);
        for _ in 0..NEWTON_STEPS {
            let here = covariance.insert(self.covariance(x, free.clone())?);
            let (value, gain) = self.climb(x, free.clone(), here);
            self.expand(x, None);
            if gain < 0.02 && (self.at(x).0 - value).abs() < 0.1 {
                break;
            }
        }
        covariance
    }

    /// Fits sigma's warp for the gaussian family without groups, whose whitening under normal priors leaves
    /// sigma's exact marginal. Returns the starting coordinates.
    pub(super) fn adapt_sigma(&mut self) -> Vec<f64> {
        let (sigma, mut x) = (self.scales().start, vec![0.0; self.dim()]);
        // A prior that contradicts the data gives sigma a second mode, so look everywhere.
        let mut scanned = |log_sigma: f64| {
            x[sigma] = log_sigma;
            (log_sigma, self.at(&x).0)
        };
        let scan: Vec<(f64, f64)> = (-60..=60).map(|step| scanned(0.5 * f64::from(step))).collect();
        let mut modes = Vec::new();
        for peak in scan.windows(3).filter(|near| near[1].1 > near[0].1 && near[1].1 >= near[2].1) {
            x[sigma] = peak[1].0;
            let Some(variance) = self.maximise(&mut x, self.scales()) else { continue };
            modes.push(self.profile(&x, self.scales(), &variance, sigma));
        }
        let top =
            |profile: &[(f64, f64)]| profile.iter().map(|point| point.1).fold(f64::NEG_INFINITY, f64::max);
        let best = top(&modes.concat());
        let mut profile: Vec<(f64, f64)> =
            modes.into_iter().filter(|mode| top(mode) > best - DEPTH).flatten().collect();
        profile.sort_by(|a, b| a.0.total_cmp(&b.0));
        self.warps = vec![Warp::fitted(&profile).unwrap_or(Warp::IDENTITY)];
        vec![0.0; self.dim()]
    }

    /// Finds the dominant mode from rough linear predictors and rough coefficients, and fits the map there.
    /// Returns the starting coordinates.
    pub(super) fn adapt(&mut self, guess: &[f64], mut x: Vec<f64>) -> Result<Vec<f64>> {
        let components = self.components();
        components.iter().for_each(|&index| x[index] = -0.7);
        self.expand(&x, Some(guess));
        self.choose_mode(&mut x)?;
        Ok(if components.is_empty() { x } else { self.fit_map(x, &components) })
    }

    fn fit_map(&mut self, mut x: Vec<f64>, components: &[usize]) -> Vec<f64> {
        let (scales, free) = (self.scales(), 0..self.scales().end);
        let Some(joint) = self.maximise(&mut x, free.clone()) else { return x };

        let pooling = |term| Pooling::new(term, &self.priors, &x, &self.covariance(&x, 0..scales.start)?);
        self.pooling = self.groups.first().filter(|_| scales.start > 0).and_then(pooling);
        if self.pooling.is_some() {
            x[..scales.start].fill(0.0);
        }
        if self.pooling.is_none() || self.groups.len() > 1 {
            self.whitening = self.spread(&x, &joint, components);
            self.whitening.iter().for_each(|_| x[..scales.start].fill(0.0));
        }
        self.ratios = Ratios::new(&self.groups);
        self.ratios.iter().for_each(|ratios| ratios.encode(&mut x));
        let Some(covariance) = self.maximise(&mut x, free.clone()) else { return x };
        let warps: Vec<Option<Warp>> = scales
            .clone()
            .map(|index| Warp::fitted(&self.profile(&x, free.clone(), &covariance, index)))
            .collect();
        scales.zip(&warps).filter(|(_, warp)| warp.is_some()).for_each(|(index, _)| x[index] = 0.0);
        self.warps = warps.into_iter().map(|warp| warp.unwrap_or(Warp::IDENTITY)).collect();
        x
    }

    /// Measures how the coefficients' covariance grows with each squared scale.
    fn spread(&self, x: &[f64], joint: &Array2<f64>, components: &[usize]) -> Option<Whitening> {
        let count = Some(self.scales().start).filter(|&count| count > 0)?;
        let lower = linalg::cholesky(&self.covariance(x, 0..count)?)?;
        let mut inverse = Array2::eye(count);
        linalg::solve_lower(&lower, &mut inverse);
        let growth = |&index: &usize| {
            let mut wider = x.to_vec();
            wider[index] += 0.5 * 2f64.ln();
            let covariance = self.covariance(&wider, 0..count)?;
            Some(
                linalg::product(&linalg::product(&inverse, &covariance), &inverse.t())
                    - Array2::<f64>::eye(count),
            )
        };
        let growths: Vec<Array2<f64>> = components.iter().map(growth).collect::<Option<_>>()?;
        // One basis must serve all the scales, so favour the least certain.
        let mut blend = Array2::zeros((count, count));
        components
            .iter()
            .zip(&growths)
            .for_each(|(&index, growth)| blend.scaled_add(joint[(index, index)], growth));
        let vectors = linalg::symmetric_eigen(&blend)?.1;
        let mut base = Array1::ones(count);
        let shares = |(&index, growth): (&usize, &Array2<f64>)| {
            let shares = (linalg::product(growth, &vectors) * &vectors).sum_axis(ndarray::Axis(0));
            let shares = shares.mapv(|share| share.clamp(0.0, 1.0));
            base -= &shares;
            (index, (shares * (-2.0 * x[index]).exp()).to_vec())
        };
        let components = components.iter().zip(&growths).map(shares).collect();
        let law =
            Law::Components { base: base.iter().map(|rest: &f64| rest.max(1e-3)).collect(), components };
        Whitening::new(x[..count].to_vec(), &linalg::product(&vectors.t(), &lower.t()), law).ok()
    }

    /// The log density along coordinate `index`, with the other `free` ones near their best.
    fn profile(
        &self,
        top: &[f64],
        free: Range<usize>,
        covariance: &Array2<f64>,
        index: usize,
    ) -> Vec<(f64, f64)> {
        let own = covariance.slice(s![index - free.start, ..]);
        let variance = own[index - free.start];
        let others = Array2::from_shape_fn(covariance.dim(), |(i, j)| {
            let fixed = [i, j].contains(&(index - free.start));
            if fixed { 0.0 } else { covariance[(i, j)] - own[i] * own[j] / variance }
        });
        let mut points = vec![(top[index], self.at(top).0)];
        for direction in [-1.0, 1.0] {
            let (mut x, mut last, mut best) = (top.to_vec(), points[0].1, points[0].1);
            let mut step = (0.5 * variance.sqrt()).min(0.3);
            for _ in 0..80 {
                x[index] += direction * step;
                let (mut value, mut gain) = self.climb(&mut x, free.clone(), &others);
                for _ in 0..4 {
                    if gain > 0.2 {
                        (value, gain) = self.climb(&mut x, free.clone(), &others);
                    }
                }
                points.push((x[index], value.max(best - 4.0 * DEPTH)));
                best = best.max(value);
                if value < best - DEPTH {
                    break;
                }
                // Longer steps suit the straight left tail of a log scale, and shorter ones its right wall.
                let fall = (last - value).abs();
                step *= if fall > 2.5 {
                    0.7
                } else if fall < 1.0 && value < best - 2.0 {
                    1.3
                } else {
                    1.0
                };
                last = value;
            }
        }
        points.sort_by(|a, b| a.0.total_cmp(&b.0));
        points
    }
}
