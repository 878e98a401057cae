//! Gaussian mixed models with varying intercepts, whose posterior is a quadrature over the scales.

mod posterior;
mod quadrature;

use std::fmt;

use ububu::base::Stream;
use ububu_models::{Column, Family, Regression, Specification, Table};

use super::{Choices, Draw, Key, normals, uneven_groups};

const MOST_GROUPS: usize = 3000;
/// The truth takes an eigendecomposition of this order at each value of one scale.
const MOST_IN_SMALLER_CROSSED_TERM: usize = 400;
const MOST_ROWS: usize = 20_000;
/// The rows beyond one for each effect, which leave sigma something to be estimated from.
const SPARE_ROWS: usize = 8;

/// The tolerance of [`Model::known`] that leaves an error under 10⁻⁶ posterior sds.
pub const TOLERANCE: f64 = 1e-4;

/// The prior of a scale.
#[derive(Clone, Copy, Debug)]
pub enum ScalePrior {
    /// Exponential with this mean.
    Exponential(f64),
    /// The positive half of a normal with this sd.
    HalfNormal(f64),
}

impl ScalePrior {
    /// The log density of the scale, up to a constant.
    fn log_density(self, scale: f64) -> f64 {
        match self {
            Self::Exponential(mean) => -scale / mean,
            Self::HalfNormal(sd) => -0.5 * (scale / sd).powi(2),
        }
    }
}

impl fmt::Display for ScalePrior {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exponential(mean) => write!(out, "exponential({})", 1.0 / mean),
            Self::HalfNormal(sd) => write!(out, "normal(0, {sd})"),
        }
    }
}

/// A term `(1 | name)`.
#[derive(Clone, Debug)]
pub struct Term {
    /// The grouping column.
    pub name: &'static str,
    /// Each row's group, from 0 and with none left out.
    pub groups: Vec<usize>,
    /// The sd of the effects that make the data.
    pub sd: f64,
}

impl Term {
    fn count(&self) -> usize {
        self.groups.iter().max().map_or(0, |last| last + 1)
    }
}

/// A design, and the values that make its response.
#[derive(Clone, Debug)]
pub struct Design {
    /// One term or two, in the formula's order.
    pub terms: Vec<Term>,
    /// The column `x`, if there is one.
    pub covariate: Option<Vec<f64>>,
    /// The intercept and the slope.
    pub coefficients: [f64; 2],
    /// The sd of the noise.
    pub sigma: f64,
}

/// A design with its response and its priors.
#[derive(Clone, Debug)]
pub struct Model {
    design: Design,
    response: Vec<f64>,
    /// The sds of the normal priors about zero on the intercept and the slope.
    coefficient_sds: [f64; 2],
    /// The prior of sigma and of each term's sd.
    scale_prior: ScalePrior,
}

impl Design {
    /// Draws the response, and weak priors on its scale, as a user would choose them.
    pub fn simulate(self, stream: &mut Stream) -> Model {
        use statrs::statistics::Statistics;
        let [intercept, slope] = self.coefficients;
        let mut response = normals(stream, self.terms[0].groups.len(), self.sigma);
        for term in &self.terms {
            let effects = normals(stream, term.count(), term.sd);
            response.iter_mut().zip(&term.groups).for_each(|(y, &group)| *y += effects[group]);
        }
        for (row, y) in response.iter_mut().enumerate() {
            *y += intercept + self.covariate.as_ref().map_or(0.0, |x| slope * x[row]);
        }
        let spread = response.iter().std_dev();
        let width = spread * stream.log_uniform(0.5, 3.0);
        let scale_prior =
            if stream.chance(0.5) { ScalePrior::Exponential(width) } else { ScalePrior::HalfNormal(width) };
        let slope_sd = 2.5 * spread / self.covariate.as_ref().map_or(1.0, |x| x.std_dev());
        let coefficient_sds = [2.5 * spread.hypot(intercept), slope_sd];
        Model { design: self, response, coefficient_sds, scale_prior }
    }
}

impl Model {
    /// The data.
    pub fn table(&self) -> Table {
        let groups =
            |term: &Term| (term.name, Column::numbers(term.groups.iter().map(|&group| group as f64)));
        let covariate = self.design.covariate.iter().map(|x| ("x", Column::numbers(x.clone())));
        let columns = self.design.terms.iter().map(groups).chain(covariate);
        Table::from_columns(columns.chain([("y", Column::numbers(self.response.clone()))]))
            .expect("the columns are equally long")
    }

    /// The target, with every prior stated.
    pub fn regression(&self) -> Regression {
        let [intercept_sd, slope_sd] = self.coefficient_sds;
        let mut formula = "y ~ 1".to_owned();
        let mut priors =
            vec![format!("Intercept ~ normal(0, {intercept_sd})"), format!("sigma ~ {}", self.scale_prior)];
        if self.design.covariate.is_some() {
            formula += " + x";
            priors.push(format!("x ~ normal(0, {slope_sd})"));
        }
        for Term { name, .. } in &self.design.terms {
            formula += &format!(" + (1 | {name})");
            priors.push(format!("sd({name}) ~ {}", self.scale_prior));
        }
        let specification = Specification { priors, ..Specification::new(formula, Family::Gaussian) };
        Regression::new(&self.table(), &specification).expect("a design makes a valid regression")
    }
}

/// A model with one term, nested terms or crossed terms of at most `largest` groups, and its description.
pub fn draw_model(stream: &mut Stream, largest: usize) -> (Model, String) {
    let many = stream.size(3, largest.min(MOST_GROUPS));
    let (layout, few) = match stream.index(3) {
        0 => ("one term", None),
        // Each outer group needs two inner ones on average, or the terms could not be told apart.
        1 if many >= 6 => ("nested", Some(stream.size(3, many / 2))),
        _ if stream.chance(0.3) => ("crossed", Some(many.min(MOST_IN_SMALLER_CROSSED_TERM))),
        _ => ("crossed", Some(stream.size(3, many.min(MOST_IN_SMALLER_CROSSED_TERM)))),
    };
    let rows = ((many as f64 * stream.log_uniform(1.5, 50.0)) as usize)
        .clamp(many + few.unwrap_or(0) + SPARE_ROWS, MOST_ROWS);
    let sigma = stream.log_uniform(0.01, 100.0);
    let term = |stream: &mut Stream, name, groups| Term {
        name,
        groups,
        sd: sigma * stream.log_uniform(0.01, 100.0),
    };

    let inner = uneven_groups(stream, rows, many);
    let mut terms = vec![term(stream, "a", inner.clone())];
    if let Some(few) = few {
        let groups = if layout == "nested" {
            let outer = uneven_groups(stream, many, few);
            inner.iter().map(|&group| outer[group]).collect()
        } else {
            uneven_groups(stream, rows, few)
        };
        let place = stream.index(2);
        terms.insert(place, term(stream, "b", groups));
    }

    // A covariate lies off centre, and part of it varies only between groups.
    let unit = stream.log_uniform(0.1, 10.0);
    let covariate = stream.chance(0.5).then(|| {
        let (centre, between) = (stream.between(-3.0, 3.0), stream.uniform());
        let levels = normals(stream, many, between);
        inner.iter().map(|&group| unit * (centre + levels[group] + stream.normal())).collect::<Vec<_>>()
    });
    let coefficients = [sigma * stream.log_uniform(0.1, 100.0), sigma / unit].map(|sd| sd * stream.normal());

    let sizes = terms.iter().map(|term| format!("{} groups at {:.2} sigma", term.count(), term.sd / sigma));
    let description = format!(
        "{layout}, {}, {rows} rows{}",
        sizes.collect::<Vec<_>>().join(" and "),
        if covariate.is_some() { ", a covariate" } else { "" }
    );
    (Design { terms, covariate, coefficients, sigma }.simulate(stream), description)
}

pub(super) fn draw(stream: &mut Stream, largest: usize) -> Draw {
    let (model, description) = draw_model(stream, largest);
    Draw { description, target: Box::new(model.regression()), key: Key::Exact(model.known(TOLERANCE)) }
}
