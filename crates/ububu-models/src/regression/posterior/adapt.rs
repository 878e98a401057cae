//! Fits the map from coordinates to parameters, before any chain runs.
//!
//! With the varying effects' coordinates at zero, the density is Laplace's approximation of the marginal
//! posterior of the coefficients and scales. Everything here works on that. A poor fit costs speed only.

use ndarray::{Array1, Array2, Axis, aview1};
use ububu_core::simd::{add_scaled, dot};
use ububu_core::{Result, linalg};
use ububu_formula::message::input;
use ububu_transport::Spline;

use super::density::{Density, Likelihood};
use super::profile::DEPTH;
use crate::regression::reparameterisation::joint::{Coefficients, Joint};
use crate::regression::reparameterisation::ratios::Ratios;
use crate::regression::reparameterisation::stretch::Stretch;
use crate::regression::reparameterisation::whitening::{Law, Whitening};

/// A direction of the coefficients grows with a variance if multiplying that by [`FAR`] adds this share of as much to it.
const LEAST_GROWTH: f64 = 0.01;
const FAR: f64 = 256.0;

impl Density {
    /// Expands the likelihood about the parameters at `x`, and tells whether that can have changed the map.
    pub(crate) fn expand(&mut self, x: &[f64]) -> bool {
        // A gaussian likelihood is its own expansion, so only terms that are integrated out at the mode need a new one.
        let is_gaussian = matches!(self.likelihood, Likelihood::Squares(_));
        if self.groups.is_empty() || is_gaussian && (self.groups.len() == 1 || self.tail().len() == 0) {
            return false;
        }
        let parameters = self.parameters(x);
        self.expand_about(&parameters, &self.predictors(&parameters)).is_some()
    }

    /// The parameters at some coordinates.
    pub(crate) fn parameters(&self, x: &[f64]) -> Vec<f64> {
        let mut parameters = x.to_vec();
        self.decode(x, &mut parameters, &mut vec![0.0; self.tape_length(1)]);
        parameters
    }

    /// Each linear predictor in each row, at some parameters.
    fn predictors(&self, parameters: &[f64]) -> Vec<Vec<f64>> {
        let Likelihood::Rows(rows) = &self.likelihood else { return Vec::new() };
        let fixed = |predictor: usize| rows.design.times(&parameters[predictor * rows.design.columns..]);
        let mut etas = Vec::from_iter((0..rows.predictors).map(fixed));
        for term in &self.groups {
            etas[term.predictor]
                .iter_mut()
                .enumerate()
                .for_each(|(row, eta)| *eta += term.effect_on(row, parameters));
        }
        etas
    }

    /// Expands the likelihood about some linear predictors, if it is finite there. Returns the slowdown that the terms
    /// outside the joint map are likely to cause.
    fn expand_about(&mut self, parameters: &[f64], predictors: &[Vec<f64>]) -> Option<f64> {
        let precision = self.groups.first()?.precision(parameters);
        let (design, expansion) = match &self.likelihood {
            Likelihood::Squares(squares) => {
                squares.observed.as_ref().map(|rows| (&rows.design, rows.expansion()))?
            }
            Likelihood::Rows(rows) => (&rows.design, rows.expansion(parameters, predictors, precision)),
        };
        let is_finite = expansion.pulls.iter().flatten().all(|pull| pull.is_finite());
        let Self { groups, quadratics, joint, .. } = self;
        is_finite.then(|| expansion.approximate(design, groups, quadratics, joint.as_mut(), parameters))
    }

    /// The joint map, if there are terms that repay it.
    fn choose_joint(&self, coefficients: Coefficients, slowdown: f64) -> Option<Joint> {
        let rows = if let Likelihood::Rows(rows) = &self.likelihood { rows.design.rows } else { 0 };
        Joint::new(&self.groups, self.scales().start, coefficients, rows, slowdown)
    }

    /// Fits sigma's spline for the gaussian family without groups, whose whitening under normal priors leaves
    /// sigma's exact marginal. Returns the starting coordinates.
    pub(crate) fn adapt_sigma(&mut self) -> Vec<f64> {
        let (sigma, mut x) = (self.scales().start, vec![0.0; self.dim()]);
        // A prior that contradicts the data gives sigma a second mode, so look everywhere.
        let mut scanned = |log_sigma: f64| {
            x[sigma] = log_sigma;
            (log_sigma, self.at(&x).0)
        };
        let scan: Vec<(f64, f64)> = (-60..=60).map(|step| scanned(0.5 * f64::from(step))).collect();
        let (mut modes, mut tops) = (Vec::new(), Vec::new());
        for peak in scan.windows(3).filter(|near| near[1].1 > near[0].1 && near[1].1 >= near[2].1) {
            x[sigma] = peak[1].0;
            let Some(root) = self.maximise(&mut x, self.scales()) else { continue };
            modes.extend(self.profiles(&x, self.scales(), &root));
            tops.push(x.clone());
        }
        let top =
            |profile: &[(f64, f64)]| profile.iter().map(|point| point.1).fold(f64::NEG_INFINITY, f64::max);
        let best = top(&modes.concat());
        let mut profile: Vec<(f64, f64)> =
            modes.into_iter().filter(|mode| top(mode) > best - DEPTH).flatten().collect();
        profile.sort_by(|a, b| a.0.total_cmp(&b.0));
        self.splines = vec![Spline::to_density(&profile).unwrap_or(Spline::identity())];
        if tops.len() > 1 {
            tops.iter_mut().for_each(|top| top[sigma] = self.splines[0].inverse(top[sigma]));
            self.other_starts = tops;
        }
        vec![0.0; self.dim()]
    }

    /// Finds the dominant mode from rough linear predictors and rough coefficients, and fits the map there.
    /// Returns the starting coordinates.
    pub(crate) fn adapt(&mut self, guess: &[Vec<f64>], mut x: Vec<f64>) -> Result<Vec<f64>> {
        let components = self.components();
        components.iter().for_each(|&index| x[index] = -0.7);
        self.joint = self.choose_joint(Coefficients::Given, 1.0);
        if self.expand_about(&x, guess).is_none() && !self.groups.is_empty() {
            return Err(input!("the response or its offset is on a scale too extreme to compute with"));
        }
        let rivals = self.choose_mode(&mut x);
        if !components.is_empty() {
            self.fit_map(&mut x, &components);
        }
        self.other_starts = rivals.into_iter().filter_map(|rival| self.encode(rival)).collect();
        Ok(x)
    }

    /// Fits the stages of the map that act on the coefficients and scales, and takes `x` to the new coordinates.
    fn fit_map(&mut self, x: &mut [f64], components: &[usize]) {
        let (scales, free) = (self.scales(), 0..self.scales().end);
        self.expand(x);
        let Some(root) = self.maximise(x, free.clone()) else { return };
        if scales.start > 0 && (self.whiten_jointly(x) || self.whiten_apart(x, &root, components)) {
            x[..scales.start].fill(0.0);
        }
        self.ratios = Ratios::new(&self.groups, x);
        self.ratios.iter().for_each(|ratios| ratios.encode(x));
        let Some(root) = self.maximise(x, free.clone()) else { return };
        self.fit_stretches(x);
        let splines: Vec<Option<Spline>> =
            self.profiles(x, free, &root).iter().map(|profile| Spline::to_density(profile)).collect();
        scales.zip(&splines).filter(|(_, spline)| spline.is_some()).for_each(|(index, _)| x[index] = 0.0);
        self.splines = splines.into_iter().map(|spline| spline.unwrap_or(Spline::identity())).collect();
    }

    /// Fits a stretch for each effect of the terms that are whitened group by group, but for the last term. `x` is the mode.
    fn fit_stretches(&mut self, x: &[f64]) {
        let (parameters, here) = (self.parameters(x), self.at(x).1);
        let mut stretches = Vec::new();
        for map in self.tail().rev().skip(1) {
            let term = map.term;
            let mut directions: Vec<Vec<f64>> = Vec::new();
            for effect in 0..term.size() {
                let mut direction = map.common_shift(effect, &parameters);
                for other in &directions {
                    let overlap = dot(&direction, other);
                    add_scaled(&mut direction, -overlap, other);
                }
                let length = dot(&direction, &direction).sqrt();
                direction.iter_mut().for_each(|entry| *entry /= length);
                let mut moved = x.to_vec();
                add_scaled(&mut moved[term.effects()], 1.0, &direction);
                let slope = |gradient: &[f64]| dot(&gradient[term.effects()], &direction);
                let excess = (slope(&here) - slope(&self.at(&moved).1)).sqrt().recip() - 1.0;
                if excess.is_finite() {
                    directions.push(direction.clone());
                    stretches.push(Stretch { coordinates: term.effects(), direction, excess });
                }
            }
        }
        self.stretches = stretches;
    }

    /// Brings the coefficients into the joint map, if that is repaid.
    fn whiten_jointly(&mut self, x: &[f64]) -> bool {
        let parameters = self.parameters(x);
        let predictors = self.predictors(&parameters);
        let Some(slowdown) = self.expand_about(&parameters, &predictors) else { return false };
        let Some(mut joint) = self.choose_joint(Coefficients::Whitened, slowdown) else { return false };
        joint.set_prior(&self.priors.precision(&parameters), &self.priors.centre());
        self.joint = Some(joint);
        self.expand_about(&parameters, &predictors);
        true
    }

    /// Gives the coefficients a map of their own, if their curvature allows one.
    fn whiten_apart(&mut self, x: &[f64], root: &Array2<f64>, components: &[usize]) -> bool {
        self.whitening = self.spread(x, &root.pow2().sum_axis(Axis(0)), components);
        self.whitening.is_some()
    }

    /// The coordinates of a point with these coefficients and log scales.
    fn encode(&self, mut x: Vec<f64>) -> Option<Vec<f64>> {
        let count = self.scales().start;
        self.ratios.iter().for_each(|ratios| ratios.encode(&mut x));
        self.scales().zip(&self.splines).for_each(|(index, spline)| x[index] = spline.inverse(x[index]));
        // Given the scales, the coefficients are an affine function of their coordinates.
        let wanted = aview1(&x[..count]).to_owned();
        x[..count].fill(0.0);
        let coefficients = |x: &[f64]| aview1(&self.parameters(x)[..count]).to_owned();
        let (origin, mut slopes) = (coefficients(&x), Array2::zeros((count, count)));
        for (index, mut slope) in slopes.outer_iter_mut().enumerate() {
            x[index] = 1.0;
            slope.assign(&(coefficients(&x) - &origin));
            x[index] = 0.0;
        }
        let inverse = linalg::invert_lower(&linalg::cholesky(&linalg::product(&slopes, &slopes.t()))?);
        let solved = inverse.dot(&slopes.dot(&(wanted - origin))).dot(&inverse);
        x[..count].copy_from_slice(&solved.to_vec());
        Some(x)
    }

    /// Measures how the coefficients' covariance grows with each squared scale, given every coordinate's variance.
    fn spread(&self, x: &[f64], variances: &Array1<f64>, components: &[usize]) -> Option<Whitening> {
        let count = self.scales().start;
        let lower = linalg::cholesky(&self.covariance(x, 0..count)?)?;
        let inverse = linalg::invert_lower(&lower);
        // The change in the whitened covariance when one variance is multiplied by `factor`.
        let growth = |index: usize, factor: f64| {
            let mut wider = x.to_vec();
            wider[index] += 0.5 * factor.ln();
            let covariance = self.covariance(&wider, 0..count)?;
            Some(
                linalg::product(&linalg::product(&inverse, &covariance), &inverse.t())
                    - Array2::<f64>::eye(count),
            )
        };
        let growths: Vec<Array2<f64>> =
            components.iter().map(|&index| growth(index, 2.0)).collect::<Option<_>>()?;
        // Under a curved likelihood, an sd also moves the rows' weights, and so every direction a little. That change
        // levels off, so it is told from growth by looking further.
        let still = |index: usize| match self.likelihood {
            Likelihood::Rows(_) if self.sigma != Some(index) => {
                let far = growth(index, FAR).and_then(|growth| linalg::symmetric_eigen(&growth));
                far.map_or(0, |(values, _)| {
                    values.iter().filter(|&&value| value < LEAST_GROWTH * FAR).count()
                })
            }
            _ => 0,
        };
        // One basis must serve all the scales, so favour the least certain.
        let mut blend = Array2::zeros((count, count));
        components
            .iter()
            .zip(&growths)
            .for_each(|(&index, growth)| blend.scaled_add(variances[index], growth));
        let vectors = linalg::symmetric_eigen(&blend)?.1;
        let mut base = Array1::ones(count);
        let shares = |(&index, growth): (&usize, &Array2<f64>)| {
            let mut shares = (linalg::product(growth, &vectors) * &vectors).sum_axis(Axis(0));
            // The basis smears a growth of low rank over many directions. If they all grew with the scale, the Jacobian
            // would outrun the true one, and feign a mode far out. So no share exceeds the eigenvalue of its rank.
            let mut ranked = Vec::from_iter(0..count);
            ranked.sort_by(|&a, &b| shares[a].total_cmp(&shares[b]));
            let mut eigenvalues = linalg::symmetric_eigen(growth)?.0;
            eigenvalues[..still(index)].fill(0.0);
            for (direction, eigenvalue) in ranked.into_iter().zip(eigenvalues) {
                shares[direction] = shares[direction].min(eigenvalue).clamp(0.0, 1.0);
            }
            base -= &shares;
            Some((index, (shares * (-2.0 * x[index]).exp()).to_vec()))
        };
        let components = components.iter().zip(&growths).map(shares).collect::<Option<_>>()?;
        let law =
            Law::Components { base: base.iter().map(|rest: &f64| rest.max(1e-3)).collect(), components };
        Whitening::new(
            x[..count].to_vec(),
            &linalg::product(&vectors.t(), &lower.t()),
            lower.diag().ln().sum(),
            law,
        )
        .ok()
    }
}
