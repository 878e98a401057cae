//! The posterior density, in the coordinates that the chains move in.
//!
//! The *parameters* are the coefficients of the standardised columns, the *scales*, and the varying effects, in that
//! order. The scales are the family's own parameters and the terms' sds and correlations, each freed of its bounds.
//! The *coordinates* have the same layout, and a triangular map that makes the posterior nearly normal leads from
//! them to the parameters. Its Jacobian is in the density, so the map never changes the model.

use std::ops::Range;

use ububu_core::simd::vectorized;
use ububu_transport::Spline;

use super::priors::Priors;
use crate::regression::kernels::tiles::{ROWS, aligned};
use crate::regression::likelihood::rows::Rows;
use crate::regression::likelihood::squares::Squares;
use crate::regression::likelihood::sum::Wanted;
use crate::regression::reparameterisation::groups::Groups;
use crate::regression::reparameterisation::groupwise::Groupwise;
use crate::regression::reparameterisation::joint::Joint;
use crate::regression::reparameterisation::quadratic::Quadratic;
use crate::regression::reparameterisation::ratios::Ratios;
use crate::regression::reparameterisation::stretch::Stretch;
use crate::regression::reparameterisation::whitening::Whitening;

/// Runs vectorised code for each chain, with names for its parts of some slices to read and some to write.
macro_rules! each_chain {
    ($width:expr, [$($input:ident = $source:ident[$step:expr]),*], [$($output:ident = $sink:ident[$stride:expr]),*], $body:block) => {
        vectorized(
            #[inline(always)]
            || {
                for chain in 0..$width {
                    $(let $input = &$source[chain * $step..][..$step];)*
                    $(let $output = &mut $sink[chain * $stride..][..$stride];)*
                    $body
                }
            },
        )
    };
}

#[allow(clippy::large_enum_variant, reason = "a model has only one")]
pub(crate) enum Likelihood {
    Squares(Squares),
    Rows(Rows),
}

pub(crate) struct Density {
    pub likelihood: Likelihood,
    pub priors: Priors,
    pub groups: Vec<Groups>,
    /// Where the log of sigma is, if the likelihood's curvature goes with 1/σ².
    pub sigma: Option<usize>,
    /// For each group term, the approximation of the likelihood that whitens it.
    pub quadratics: Vec<Quadratic>,
    /// The stages of the map before the groups', in order. There is a spline for each scale, or for none.
    pub splines: Vec<Spline>,
    pub ratios: Option<Ratios>,
    pub whitening: Option<Whitening>,
    pub joint: Option<Joint>,
    pub stretches: Vec<Stretch>,
    /// The coordinates of the tops of other modes, where the fitting met any.
    pub other_starts: Vec<Vec<f64>>,
}

impl Density {
    /// The density in which only the varying effects are whitened.
    pub fn new(likelihood: Likelihood, priors: Priors, groups: Vec<Groups>, sigma: Option<usize>) -> Self {
        Self {
            likelihood,
            priors,
            groups,
            sigma,
            quadratics: Vec::new(),
            splines: Vec::new(),
            ratios: None,
            whitening: None,
            joint: None,
            stretches: Vec::new(),
            other_starts: Vec::new(),
        }
    }

    /// Where the log scales and correlations lie.
    pub fn scales(&self) -> Range<usize> {
        let start = self.priors.coefficients.len();
        start..start + self.priors.scales.len()
    }

    /// The log sds that spread the coefficients: those of the varying effects, and sigma.
    pub fn components(&self) -> Vec<usize> {
        self.groups.iter().flat_map(Groups::log_sds).chain(self.sigma).collect()
    }

    pub fn is_log_concave(&self) -> bool {
        self.scales().is_empty() && self.priors.are_normal()
    }

    pub fn dim(&self) -> usize {
        self.groups.last().map_or(self.scales().end, |term| term.effects().end)
    }

    /// The terms that are whitened one by one, after the joint map.
    pub fn tail(&self) -> impl DoubleEndedIterator<Item = Groupwise<'_>> + ExactSizeIterator {
        Groupwise::each(&self.groups, &self.quadratics)
            .skip(self.joint.as_ref().map_or(0, |joint| joint.terms))
    }

    /// What the log density lacks of the log of prior × likelihood × Jacobian, with each fully normalised.
    pub fn log_normaliser(&self) -> f64 {
        let likelihood = match &self.likelihood {
            Likelihood::Squares(squares) => squares.log_normaliser(),
            Likelihood::Rows(rows) => rows.log_normaliser,
        };
        let whitening = self.whitening.iter().map(|whitening| whitening.log_volume);
        let stretches = self.stretches.iter().map(|stretch| stretch.excess.ln_1p());
        let map = self.groups.iter().map(Groups::log_normaliser).chain(whitening).chain(stretches);
        likelihood + self.priors.log_normaliser() + map.sum::<f64>()
    }

    /// The length of the tapes on which [`decode`](Self::decode) leaves what the chain rule needs, for `width` points.
    /// The joint map's comes first, and then each point's own.
    pub fn tape_length(&self, width: usize) -> usize {
        self.joint_tape_length(width) + width * self.own_tape_length()
    }

    fn joint_tape_length(&self, width: usize) -> usize {
        self.joint.as_ref().map_or(0, |joint| joint.tape_length(width))
    }

    /// A point's tape has a page with an entry for each coordinate, and a second one that ends with the scales, or else holds the stretched coordinates after them.
    fn own_tape_length(&self) -> usize {
        self.dim() + if self.stretches.is_empty() { self.scales().end } else { self.dim() }
    }

    /// Writes the parameters and the tapes of points that lie end to end.
    pub fn decode(&self, points: &[f64], parameters: &mut [f64], tapes: &mut [f64]) {
        let (dim, taped, scales) = (self.dim(), self.own_tape_length(), self.scales());
        let (joint_tape, tapes) = tapes.split_at_mut(self.joint_tape_length(points.len() / dim));
        each_chain!(
            points.len() / dim,
            [x = points[dim]],
            [parameters = parameters[dim], tape = tapes[taped]],
            {
                let (first, second) = tape.split_at_mut(dim);
                parameters[..scales.end].copy_from_slice(&x[..scales.end]);
                for (index, spline) in scales.clone().zip(&self.splines) {
                    [parameters[index], first[index], second[index]] = spline.at(x[index]);
                }
                if let Some(ratios) = &self.ratios {
                    ratios.decode(parameters);
                }
                if let Some(whitening) = &self.whitening {
                    whitening.decode(x, parameters, first, second);
                }
            }
        );
        if let Some(whitening) = self.whitening.as_ref().filter(|_| !points.is_empty()) {
            whitening.transposed.add_products(points.len() / dim, (&tapes[dim..], taped), (parameters, dim));
        }
        if let Some(joint) = &self.joint {
            joint.decode(&self.groups, dim, points, parameters, joint_tape);
        }
        each_chain!(
            points.len() / dim,
            [x = points[dim]],
            [parameters = parameters[dim], tape = tapes[taped]],
            {
                let (first, second) = tape.split_at_mut(dim);
                if !self.stretches.is_empty() {
                    second[scales.end..].copy_from_slice(&x[scales.end..]);
                    self.stretches.iter().for_each(|stretch| stretch.apply(second));
                }
                let x = if self.stretches.is_empty() { x } else { second };
                for term in self.tail() {
                    term.decode(x, parameters, first);
                }
            }
        );
    }

    /// Adds the priors and the log Jacobian, and turns gradients in the parameters into ones in the coordinates.
    /// The values are right only if they are `wanted`. The parameters and the tapes are used up.
    pub fn pull_back(
        &self,
        points: &[f64],
        [parameters, tapes, gradients, values]: [&mut [f64]; 4],
        wanted: bool,
    ) {
        let (dim, taped, width) = (self.dim(), self.own_tape_length(), values.len());
        let (joint_tape, tapes) = tapes.split_at_mut(self.joint_tape_length(width));
        each_chain!(
            width,
            [x = points[dim], parameters = parameters[dim]],
            [tape = tapes[taped], gradient = gradients[dim], value = values[1]],
            {
                value[0] += self.priors.evaluate(parameters, gradient);
                let (first, second) = tape.split_at_mut(dim);
                let x = if self.stretches.is_empty() { x } else { &*second };
                for term in self.tail().rev() {
                    value[0] += term.pull_back(x, parameters, first, gradient, wanted);
                }
                self.stretches.iter().rev().for_each(|stretch| stretch.apply(gradient));
                second[..self.scales().start].fill(0.0);
            }
        );
        if let Some(joint) = &self.joint {
            joint.pull_back(&self.groups, parameters, [joint_tape, gradients, values], wanted);
        }
        if let Some(whitening) = &self.whitening {
            whitening.basis.add_products(width, (gradients, dim), (&mut tapes[dim..], taped));
        }
        each_chain!(
            width,
            [x = points[dim]],
            [parameters = parameters[dim], tape = tapes[taped], gradient = gradients[dim], value = values[1]],
            {
                let (first, second) = tape.split_at_mut(dim);
                if let Some(whitening) = &self.whitening {
                    value[0] += whitening.pull_back([x, parameters, first], second, gradient, wanted);
                }
                if let Some(ratios) = &self.ratios {
                    ratios.pull_back(parameters, gradient);
                }
                for index in self.scales().take(self.splines.len()) {
                    gradient[index] = gradient[index] * first[index] + second[index] / first[index];
                    value[0] += if wanted { first[index].ln() } else { 0.0 };
                }
            }
        );
    }

    /// The log density and its gradient at points that lie end to end.
    pub fn evaluate(
        &self,
        points: &[f64],
        gradients: &mut [f64],
        values: Option<&mut [f64]>,
        scratch: &mut Vec<f64>,
    ) {
        let wanted = if values.is_some() { Wanted::Values } else { Wanted::Gradient };
        self.evaluate_as(wanted, points, gradients, values, scratch);
    }

    pub fn evaluate_as(
        &self,
        wanted: Wanted,
        points: &[f64],
        gradients: &mut [f64],
        values: Option<&mut [f64]>,
        scratch: &mut Vec<f64>,
    ) {
        let dim = self.dim();
        let width = points.len() / dim;
        if width == 0 {
            return;
        }
        let own = (self.tape_length(width) + width * (dim + 1)).div_ceil(ROWS);
        let space = match &self.likelihood {
            Likelihood::Rows(rows) => rows.space(width, dim),
            Likelihood::Squares(_) => points.len().div_ceil(ROWS),
        };
        let (own, space) = aligned(scratch, own + space).split_at_mut(own);
        let (tapes, own) = own.as_flattened_mut().split_at_mut(self.tape_length(width));
        let (parameters, unwanted) = own.split_at_mut(width * dim);
        let values = values.unwrap_or(&mut unwanted[..width]);
        values.fill(0.0);
        gradients.fill(0.0);

        self.decode(points, parameters, tapes);
        match &self.likelihood {
            Likelihood::Rows(rows) => rows.evaluate(parameters, [gradients, values], wanted, space),
            Likelihood::Squares(squares) => {
                squares.evaluate(&self.groups, parameters, gradients, values, space.as_flattened_mut());
            }
        }
        self.pull_back(points, [parameters, tapes, gradients, values], wanted == Wanted::Values);
    }

    /// The gradient at one point of a model without groups, with `weight` times the likelihood of a `batch` of rows.
    /// Sufficient statistics count as a single row.
    pub fn batch_gradient(
        &self,
        x: &[f64],
        batch: &[usize],
        weight: f64,
        gradient: &mut [f64],
        scratch: &mut Vec<f64>,
    ) {
        let (dim, taped) = (x.len(), self.tape_length(1));
        let space = if let Likelihood::Rows(rows) = &self.likelihood { rows.batch_space() } else { 0 };
        let own = (2 * dim + taped).div_ceil(ROWS);
        let (own, space) = aligned(scratch, own + space).split_at_mut(own);
        let (parameters, own) = own.as_flattened_mut().split_at_mut(dim);
        let (spare, tape) = own[..dim + taped].split_at_mut(dim);
        gradient.fill(0.0);
        self.decode(x, parameters, tape);
        match &self.likelihood {
            Likelihood::Rows(rows) => rows.add_batch(batch, weight, parameters, gradient, space),
            Likelihood::Squares(squares) => {
                squares.evaluate(&[], parameters, gradient, &mut [0.0], spare);
                gradient.iter_mut().for_each(|entry| *entry *= weight * batch.len() as f64);
            }
        }
        self.pull_back(x, [parameters, tape, gradient, &mut [0.0]], false);
    }
}
