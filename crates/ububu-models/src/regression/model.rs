//! A regression as a target for the estimator.

use std::cell::RefCell;
use std::ops::Range;

use ndarray::{Array2, ArrayRef2, s};
use ububu_core::simd::dot;
use ububu_core::{DataSum, ModelError, Quantities, Result, RoughGradient, Target, Written, flat, flat_mut};
use ububu_formula::message::{quoted, rounded};
use ububu_formula::{Departures, Design, Formula, Learnt};

use super::likelihood::sum::Wanted;
use super::likelihood::tally::RowModel;
use super::posterior::density::{Density, Likelihood};
use super::reparameterisation::covariance::Covariance;
use super::reparameterisation::groups::MOST_EFFECTS;
use super::specification::family::{Family, Link};
use super::specification::options::Specification;
use super::specification::parameters::{Prior, Varying};

thread_local! {
    /// Working space for the calls that are handed none.
    static SCRATCH: RefCell<Vec<f64>> = const { RefCell::new(Vec::new()) };
}

/// The posterior of a regression.
///
/// Its coordinates are chosen to make the posterior nearly normal, and have no meaning of their own. It reports
/// the coefficients, the family's own parameters, the sds and correlations, and the varying effects as
/// [`Quantities`], in that order.
///
/// ```
/// use ububu_core::Quantities;
/// use ububu_models::{Column, Family, Regression, Specification, Table};
///
/// let table = Table::from_columns([
///     ("y", Column::numbers([0.0, 2.0, 1.0, 5.0])),
///     ("x", Column::numbers([0.1, 0.9, 0.4, 1.3])),
///     ("g", Column::labels(["a", "a", "b", "b"])),
/// ])?;
/// let model = Regression::new(&table, &Specification::new("y ~ x + (1 | g)", Family::Poisson))?;
/// assert_eq!(model.names(), ["Intercept", "x", "sd(g)", "g[a]", "g[b]"]);
/// # Ok::<(), ububu_core::Error>(())
/// ```
pub struct Regression {
    pub(super) density: Density,
    pub(super) start: Vec<f64>,
    pub(super) units: Units,
    /// What standardising the response took from the log likelihood.
    pub(super) log_jacobian: f64,
    pub(super) names: Vec<String>,
    pub(super) priors: Vec<Prior>,
    pub(super) notes: Vec<String>,
    pub(super) rows: usize,
    pub(super) link: Link,
    pub(super) classes: Vec<String>,
    pub(super) specification: Specification,
    pub(super) departures: Departures,
    pub(super) formula: Formula,
    pub(super) learnt: Learnt,
    pub(super) fixed: Design,
    /// One for each of the density's group terms.
    pub(super) varying: Vec<Varying>,
    pub(super) row_model: RowModel,
}

/// The way back from standardised parameters to reported ones.
pub(super) struct Units {
    pub units: Vec<f64>,
    /// What was taken from the response.
    pub origin: f64,
    pub intercepts: Vec<usize>,
    /// What was taken from each column.
    pub means: Vec<f64>,
}

impl Units {
    /// How much the intercept at the predictors' means exceeds the one at `index` of the reported values.
    #[inline(always)]
    fn centring(&self, index: usize, reported: &[f64]) -> f64 {
        dot(&self.means, &reported[index..][..self.means.len()])
    }
}

impl Regression {
    /// The number of rows used.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The link in use.
    pub fn link(&self) -> Link {
        self.link
    }

    /// The prior of each coefficient and scale.
    pub fn priors(&self) -> &[Prior] {
        &self.priors
    }

    /// What the user should know of how the table was read: rows dropped, and which label is the event.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// A message for each posterior mean that lies beyond three sds of its prior. `means` are in the order of
    /// the reported quantities.
    pub fn prior_conflicts(&self, means: &[f64]) -> Vec<String> {
        let Some(means) = means.get(..self.priors.len()) else { return Vec::new() };
        let conflict = |(index, prior): (usize, &Prior)| {
            let value = means[index] + if prior.centred { self.units.centring(index, means) } else { 0.0 };
            let (centre, sd) = prior.distribution.moments();
            let (name, distance) = (quoted(&prior.name), (value - centre).abs() / sd);
            let place = if prior.centred { " at the predictors' means" } else { "" };
            (distance > 3.0).then(|| {
                let (value, prior) = (rounded(value), prior.distribution);
                format!("{name}{place} is estimated at {value}, {distance:.1} prior sds from the centre of its prior {prior}")
            })
        };
        // A threshold's prior is not its own marginal.
        let is_marginal = |(index, _): &(usize, _)| !(self.is_ordinal() && self.own().contains(index));
        self.priors.iter().enumerate().filter(is_marginal).filter_map(conflict).collect()
    }

    /// The parts of the model that `legacy_rules` would make otherwise, and so a run stored in format 1 did.
    pub fn departures(&self) -> Departures {
        self.departures.clone()
    }

    pub(super) fn is_ordinal(&self) -> bool {
        self.specification.family == Family::Ordinal
    }

    /// Where the family's own parameters lie among the reported ones.
    pub(super) fn own(&self) -> Range<usize> {
        let start = self.row_model.start - usize::from(self.is_ordinal());
        start..start + self.row_model.own.count()
    }

    /// The parameters at points that lie end to end.
    pub(super) fn decode(&self, points: &[f64], parameters: &mut [f64]) {
        SCRATCH.with_borrow_mut(|tapes| {
            tapes.resize(tapes.len().max(self.density.tape_length(points.len() / self.dim())), 0.0);
            self.density.decode(points, parameters, tapes);
        });
    }

    /// Turns one point's parameters into the reported quantities.
    pub(super) fn report(&self, values: &mut [f64]) {
        let density = &self.density;
        for term in density.groups.iter().filter(|term| term.size() > 1) {
            let own = &mut values[term.covariance()];
            Covariance::<MOST_EFFECTS>::new(own, term.size()).write_correlations(own);
        }
        for (value, prior) in values[density.scales()].iter_mut().zip(&density.priors.scales) {
            *value = prior.map_or(*value, |prior| prior.support.constrain(*value).value);
        }
        values.iter_mut().zip(&self.units.units).for_each(|(value, unit)| *value *= unit);
        for &index in &self.units.intercepts {
            values[index] += self.units.origin - self.units.centring(index, values);
        }
        if self.is_ordinal() {
            let (intercept, thresholds) = (values[0], self.row_model.own_values(values));
            values.copy_within(1..self.row_model.start, 0);
            values[self.own()]
                .iter_mut()
                .zip(thresholds)
                .for_each(|(value, threshold)| *value = threshold - intercept);
        }
    }

    fn report_block(&self, points: &[f64], values: &mut [f64]) {
        self.decode(points, values);
        values.chunks_exact_mut(self.dim()).for_each(|values| self.report(values));
    }
}

impl Target for Regression {
    fn dim(&self) -> usize {
        self.names.len()
    }

    fn log_density(&self, x: &[f64], gradient: &mut [f64]) -> Result<f64, ModelError> {
        let mut value = [0.0];
        // It is taken and not borrowed: while this thread waits for a shared part, it may run another job.
        let mut scratch = SCRATCH.take();
        self.density.evaluate(x, gradient, Some(&mut value), &mut scratch);
        SCRATCH.set(scratch);
        Ok(value[0])
    }

    fn log_density_block(
        &self,
        points: &ArrayRef2<f64>,
        gradients: &mut ArrayRef2<f64>,
        values: Option<&mut [f64]>,
        scratch: &mut Vec<f64>,
    ) -> Result<(), ModelError> {
        self.density.evaluate(flat(points), flat_mut(gradients), values, scratch);
        Ok(())
    }

    /// Every prior is proper, so there is always an evidence.
    fn omitted_constant(&self, _x: &[f64]) -> Result<f64, ModelError> {
        Ok(self.density.log_normaliser() + self.log_jacobian)
    }

    fn hessian(&self, x: &[f64]) -> Result<Option<Array2<f64>>, ModelError> {
        let (density, dim) = (&self.density, self.dim());
        if !density.groups.is_empty() {
            return Ok(None);
        }
        let (mut hessian, mut known) = (Array2::zeros((dim, dim)), 0);
        // Without a sigma, the coordinates are the parameters.
        if let (Likelihood::Rows(rows), None) = (&density.likelihood, density.sigma) {
            known = density.scales().start;
            hessian.slice_mut(s![..known, ..known]).assign(&(rows.hessian(x) - density.priors.precision(x)));
        }
        if known < dim {
            for ((moved, other), curvature) in density.curvature(x, known..dim, 0..dim).indexed_iter() {
                (hessian[(known + moved, other)], hessian[(other, known + moved)]) = (-curvature, -curvature);
            }
        }
        Ok(Some(hessian))
    }

    fn data_sum(&self) -> Option<&dyn DataSum> {
        self.density.groups.is_empty().then_some(self)
    }

    fn rough_gradient(&self) -> Option<&dyn RoughGradient> {
        matches!(&self.density.likelihood, Likelihood::Rows(rows) if rows.can_be_rough()).then_some(self)
    }

    fn initial_point(&self) -> Vec<f64> {
        self.start.clone()
    }

    fn other_starts(&self) -> Vec<Vec<f64>> {
        self.density.other_starts.clone()
    }

    fn quantities(&self) -> Option<&dyn Quantities> {
        Some(self)
    }

    fn correlated_coordinates(&self) -> Option<usize> {
        Some(self.density.scales().end)
    }

    fn written(&self) -> Written {
        Written::Formula
    }

    fn is_log_concave(&self) -> bool {
        self.density.is_log_concave()
    }

    fn is_smooth(&self) -> bool {
        true
    }
}

/// Sufficient statistics count as a single row.
impl DataSum for Regression {
    fn rows(&self) -> usize {
        if let Likelihood::Rows(rows) = &self.density.likelihood { rows.design.rows } else { 1 }
    }

    fn batch_gradient(
        &self,
        x: &[f64],
        batch: &[usize],
        weight: f64,
        gradient: &mut [f64],
        scratch: &mut Vec<f64>,
    ) -> Result<(), ModelError> {
        self.density.batch_gradient(x, batch, weight, gradient, scratch);
        Ok(())
    }
}

impl RoughGradient for Regression {
    fn rough_gradients(
        &self,
        points: &ArrayRef2<f64>,
        gradients: &mut ArrayRef2<f64>,
        scratch: &mut Vec<f64>,
    ) {
        self.density.evaluate_as(Wanted::RoughGradient, flat(points), flat_mut(gradients), None, scratch);
    }
}

impl Quantities for Regression {
    fn names(&self) -> Vec<String> {
        self.names.clone()
    }

    fn evaluate(&self, x: &[f64], values: &mut [f64]) -> Result<(), ModelError> {
        self.report_block(x, values);
        Ok(())
    }

    fn evaluate_block(&self, points: &ArrayRef2<f64>, values: &mut ArrayRef2<f64>) -> Result<(), ModelError> {
        self.report_block(flat(points), flat_mut(values));
        Ok(())
    }
}
