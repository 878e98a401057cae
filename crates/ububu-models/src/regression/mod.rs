//! Bayesian regression: generalised linear models with varying effects.

// The kernels index several small arrays in step, with fixed bounds that let the loops unroll.
#![allow(clippy::needless_range_loop)]

mod adapt;
mod assemble;
mod batch;
mod build;
mod covariance;
mod density;
mod descent;
mod elimination;
mod expansion;
mod family;
mod fixed;
mod gram;
mod groups;
mod joint;
mod lanes;
mod lookup;
mod operator;
mod order;
mod outcome;
mod pass;
mod predict;
mod prior;
mod profile;
mod quadratic;
mod ratios;
mod rivals;
mod root;
mod rough;
mod rough_link;
mod rows;
mod special;
mod squares;
mod stretch;
mod tiles;

use std::cell::RefCell;
use std::sync::OnceLock;

use covariance::Covariance;
use density::{Density, Likelihood};
pub use family::{Family, Link};
use ndarray::{Array2, ArrayRef2, s};
use pass::Wanted;
pub use predict::Predictions;
pub use prior::{Distribution, Prior};
use serde::{Deserialize, Serialize};
use ububu_core::simd::dot;
use ububu_core::{DataSum, ModelError, Quantities, Result, RoughGradient, Target, Written, flat, flat_mut};

use crate::design::Design;
use crate::design::formula::{Formula, Term};
use crate::design::frame::Learnt;
use crate::design::rules::Labelling;
use crate::message::{quoted, rounded};
use crate::table::Table;

thread_local! {
    /// Working space for the calls that are handed none.
    static SCRATCH: RefCell<Vec<f64>> = const { RefCell::new(Vec::new()) };
}

/// A regression in words.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Specification {
    /// Such as `y ~ x + log(z) + (1 | g)`.
    pub formula: String,
    /// The distribution of the response.
    pub family: Family,
    /// `None` for the family's usual link.
    pub link: Option<Link>,
    /// A condition that the rows must meet, such as `earn > 0`.
    #[serde(rename = "where")]
    pub filter: Option<String>,
    /// Priors on single parameters, such as `x ~ normal(0, 5)`.
    pub priors: Vec<String>,
    /// The sd of independent normal priors on the coefficients as reported, in place of the default priors.
    pub prior_sd: Option<f64>,
    /// Further spellings of a missing value, such as `#N/A` or `-99`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub missing: Vec<String>,
    /// What to do with labels that look like mistakes. `None` refuses them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub labels: Option<Labelling>,
    /// Whether to keep the priors, formulas and labels of format 1, so that its checkpoints and plans still fit.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub legacy_rules: bool,
}

impl Specification {
    /// A model of every complete row, with the usual link and the default priors.
    pub fn new(formula: impl Into<String>, family: Family) -> Self {
        Self { formula: formula.into(), family, ..Self::default() }
    }
}

/// The posterior of a regression.
///
/// Its coordinates are chosen to make the posterior nearly normal, and have no meaning of their own. It reports
/// the coefficients, the scales and the varying effects as [`Quantities`], in that order.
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
    density: Density,
    start: Vec<f64>,
    units: Units,
    names: Vec<String>,
    priors: Vec<Prior>,
    notes: Vec<String>,
    rows: usize,
    link: Link,
    classes: Vec<String>,
    formula: Formula,
    learnt: Learnt,
    fixed: Design,
    varying: Vec<Varying>,
    /// The data row by row, made when a minibatch first needs it.
    records: OnceLock<Vec<f64>>,
}

/// The way back from standardised parameters to reported ones.
struct Units {
    units: Vec<f64>,
    /// What was taken from the response.
    origin: f64,
    intercepts: Vec<usize>,
    /// What was taken from each column.
    means: Vec<f64>,
}

impl Units {
    /// How much the intercept at the predictors' means exceeds the one at `index` of the reported values.
    #[inline(always)]
    fn centring(&self, index: usize, reported: &[f64]) -> f64 {
        dot(&self.means, &reported[index..][..self.means.len()])
    }
}

/// What a prediction needs of a group term.
struct Varying {
    name: String,
    factors: Term,
    levels: Vec<String>,
    design: Design,
}

impl Regression {
    /// The model of a table's rows.
    pub fn new(table: &Table, specification: &Specification) -> Result<Self> {
        build::build(table, specification)
    }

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
        self.priors.iter().enumerate().filter_map(conflict).collect()
    }

    /// The reported quantities at points that lie end to end.
    fn report(&self, points: &[f64], values: &mut [f64]) {
        let (density, dim) = (&self.density, self.dim());
        SCRATCH.with_borrow_mut(|tapes| {
            tapes.resize(tapes.len().max(density.tape_length(points.len() / dim)), 0.0);
            density.decode(points, values, tapes);
        });
        for values in values.chunks_exact_mut(dim) {
            for term in density.groups.iter().filter(|term| term.size() > 1) {
                let own = &mut values[term.covariance()];
                Covariance::<{ groups::MOST_EFFECTS }>::new(own, term.size()).write_correlations(own);
            }
            for (value, prior) in values[density.scales()].iter_mut().zip(&density.priors.scales) {
                *value = if *prior == Distribution::UniformCorrelation { *value } else { value.exp() };
            }
            values.iter_mut().zip(&self.units.units).for_each(|(value, unit)| *value *= unit);
            for &index in &self.units.intercepts {
                values[index] += self.units.origin - self.units.centring(index, values);
            }
        }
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

    fn hessian(&self, x: &[f64]) -> Result<Option<Array2<f64>>, ModelError> {
        let (density, dim) = (&self.density, self.dim());
        if !density.groups.is_empty() {
            return Ok(None);
        }
        let (mut hessian, mut known) = (Array2::zeros((dim, dim)), 0);
        if let Likelihood::Rows(rows) = &density.likelihood {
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
        self.report(x, values);
        Ok(())
    }

    fn evaluate_block(&self, points: &ArrayRef2<f64>, values: &mut ArrayRef2<f64>) -> Result<(), ModelError> {
        self.report(flat(points), flat_mut(values));
        Ok(())
    }
}
