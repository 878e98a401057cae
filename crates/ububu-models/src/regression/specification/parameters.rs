//! A model's parameters in order, with their names, units and usual priors.

use serde::{Deserialize, Serialize};
use ububu_core::{Result, require};
use ububu_formula::message::{input, quoted};
use ububu_formula::{Design, Factor, Formula, Frame, Term};

use super::columns::{Standardised, standardise};
use super::family::Family;
use super::response::{Response, Scaling};
use crate::regression::posterior::distribution::Distribution;
use crate::regression::reparameterisation::covariance::parameter_count;
use crate::regression::reparameterisation::groups::{Groups, MOST_EFFECTS};
use crate::regression::reparameterisation::own::{Own, Support, Thresholds};

/// A default prior's sd, in sds of the response for each sd of the predictor.
pub(super) const DEFAULT_WIDTH: f64 = 2.5;
/// The most sds and correlations.
const MOST_SCALES: usize = 200;

/// The prior of one reported parameter.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Prior {
    /// The parameter.
    pub name: String,
    /// Its distribution. Thresholds are independent draws from theirs, put in order.
    #[serde(flatten)]
    pub distribution: Distribution,
    /// Whether the prior is on an intercept or a threshold at the predictors' means, and not on it as reported.
    pub centred: bool,
}

/// What a parameter is, which decides the priors that it can have.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    Intercept,
    Slope,
    /// The first takes the intercept's place.
    Threshold,
    Own(Support),
    Sd,
    /// With the index of its term.
    Correlation(usize),
}

/// What a prediction needs of a group term.
#[derive(Clone)]
pub(crate) struct Varying {
    pub name: String,
    pub factors: Term,
    pub levels: Vec<String>,
    pub design: Design,
}

/// The parameters so far. The varying effects come last, and have only names and units.
#[derive(Default)]
pub(crate) struct Parameters {
    pub priors: Vec<Prior>,
    pub roles: Vec<Role>,
    /// What multiplies each standardised parameter to give the reported one.
    pub units: Vec<f64>,
    pub effect_names: Vec<String>,
}

impl Parameters {
    fn push(&mut self, name: String, role: Role, distribution: Distribution, unit: f64) {
        self.priors.push(Prior { name, distribution, centred: false });
        self.roles.push(role);
        self.units.push(unit);
    }

    /// The coefficients, and the family's own parameters.
    pub fn new(
        design: &Design,
        columns: &Standardised,
        response: &Response,
        scaling: &Scaling,
        prior_sd: Option<f64>,
    ) -> (Self, Own) {
        let (mut all, is_ordinal) = (Self::default(), response.family == Family::Ordinal);
        let normal = |mean: f64, sd: f64| match prior_sd {
            Some(sd) => Distribution::Normal { mean: 0.0, sd },
            None => Distribution::Normal { mean: mean + 0.0, sd: DEFAULT_WIDTH * scaling.spread / sd },
        };
        // Strong predictors spread the thresholds far, which heavy tails allow.
        let heavy =
            Distribution::StudentT { degrees: 3.0, location: 0.0 - scaling.level, scale: DEFAULT_WIDTH };
        let threshold = if prior_sd.is_some() { normal(0.0, 1.0) } else { heavy };
        for prefix in (0..response.predictors()).map(|predictor| response.prefix(predictor)) {
            for (column, name) in design.names.iter().enumerate() {
                let (name, unit) = (format!("{prefix}{name}"), scaling.spread / columns.sizes[column]);
                match column == 0 && design.has_intercept() {
                    true if is_ordinal => all.push("threshold[1]".into(), Role::Threshold, threshold, 1.0),
                    true => all.push(name, Role::Intercept, normal(scaling.level, 1.0), unit),
                    false => all.push(name, Role::Slope, normal(0.0, columns.sds[column]), unit),
                }
            }
        }
        let own = if is_ordinal {
            let names = (2..response.classes.len()).map(|k| format!("threshold[{k}]"));
            names.for_each(|name| all.push(name, Role::Threshold, threshold, 1.0));
            Own::Thresholds(Thresholds::new(&response.class_sizes()))
        } else {
            Own::Scalars(
                response.family.own_names().iter().map(|name| all.push_own(name, scaling.unit)).collect(),
            )
        };
        for (prior, role) in all.priors.iter_mut().zip(&all.roles) {
            prior.centred = prior_sd.is_none() && matches!(role, Role::Intercept | Role::Threshold);
        }
        (all, own)
    }

    fn push_own(&mut self, name: &str, response_unit: f64) -> Support {
        let unit = if name == "sigma" { response_unit } else { 1.0 };
        let (support, distribution) = match name {
            "nu" => (Support::AboveOne, Distribution::Gamma { shape: 2.0, rate: 0.1 }),
            "zi" => (Support::Probability, Distribution::Beta { alpha: 1.0, beta: 1.0 }),
            _ => (Support::Positive, Distribution::Exponential { rate: 1.0 / unit }),
        };
        self.push(name.into(), Role::Own(support), distribution, unit);
        support
    }

    /// Adds the group terms of each linear predictor, and returns them.
    pub fn add_terms(
        &mut self,
        frame: &Frame,
        formula: &Formula,
        response: &Response,
        spread: f64,
        sigma: Option<usize>,
    ) -> Result<(Vec<Groups>, Vec<Varying>)> {
        let (terms, scales) = read_terms(frame, formula, response.predictors())?;
        let mut start = self.priors.len() + scales;
        let (mut groups, mut varying, mut units) = (Vec::new(), Vec::new(), Vec::new());
        for ((term, codes), predictor) in
            terms.iter().flat_map(|term| (0..response.predictors()).map(move |k| (term, k)))
        {
            let columns = standardise(frame, formula, &term.design, false)?;
            let (covariance, prefix) = (self.priors.len(), response.prefix(predictor));
            let label = |(k, effect): (usize, &String)| match k == 0 && term.design.has_intercept() {
                true => format!("{prefix}{}", term.name),
                false => format!("{prefix}{effect}:{}", term.name),
            };
            let labels: Vec<String> = term.design.names.iter().enumerate().map(label).collect();
            for (k, label) in labels.iter().enumerate() {
                let (unit, rate) = (spread / columns.sizes[k], columns.sds[k] / spread);
                self.push(format!("sd({label})"), Role::Sd, Distribution::Exponential { rate }, unit);
                self.effect_names.extend(term.levels.iter().map(|level| format!("{label}[{level}]")));
                units.resize(self.effect_names.len(), unit);
            }
            for (i, j) in (0..labels.len()).flat_map(|i| (0..i).map(move |j| (i, j))) {
                let name = format!("cor({}, {})", labels[j], labels[i]);
                self.push(name, Role::Correlation(groups.len()), Distribution::UniformCorrelation, 1.0);
            }
            let (count, codes, columns) = (term.levels.len(), codes.clone(), columns.tiles);
            groups.push(Groups {
                count,
                codes,
                columns,
                covariance,
                start,
                sigma,
                predictor,
                concentration: 1.0,
            });
            start += count * labels.len();
            varying.push(term.clone());
        }
        self.units.extend(units);
        Ok((groups, varying))
    }
}

/// A group term, and each row's group.
type Coded = (Varying, Vec<u32>);

/// The group terms, and how many sds and correlations they have in so many linear `predictors`.
fn read_terms(frame: &Frame, formula: &Formula, predictors: usize) -> Result<(Vec<Coded>, usize)> {
    let (mut terms, mut scales) = (Vec::new(), 0);
    for grouping in &formula.groupings {
        let (name, factor) = (formula.name(&grouping.factors), frame.grouping(formula, &grouping.factors)?);
        describe(frame, &name, &factor)?;
        for design in Design::varying(frame, formula, grouping)? {
            let what = format!("the number of correlated effects by {}", quoted(&name));
            let size = design.names.len();
            require(size <= MOST_EFFECTS, &what, &format!("at most {MOST_EFFECTS}"), size)?;
            scales += predictors * parameter_count(size);
            let what = "the number of scales and correlations";
            require(scales <= MOST_SCALES, what, &format!("at most {MOST_SCALES}"), scales)?;
            let (name, factors, levels) = (name.clone(), grouping.factors.clone(), factor.levels.clone());
            terms.push((Varying { name, factors, levels, design }, factor.codes.clone()));
        }
    }
    // Only the last term is whitened given all the others, so it should be the largest.
    terms.sort_by_key(|(term, _)| term.levels.len());
    Ok((terms, scales))
}

/// Notes the number and sizes of a factor's groups, of which there must be several.
fn describe(frame: &Frame, name: &str, factor: &Factor) -> Result<()> {
    if let [level] = &factor.levels[..] {
        return Err(input!("the grouping factor {} has only one level, {}", quoted(name), quoted(level)));
    }
    let sizes = factor.sizes();
    let rows = match (sizes.iter().min(), sizes.iter().max()) {
        (Some(least), Some(most)) if least < most => format!("{least} to {most} rows"),
        _ if sizes[0] == 1 => "1 row".into(),
        _ => format!("{} rows", sizes[0]),
    };
    frame.note(format!("{name} has {} groups, of {rows} each", sizes.len()));
    Ok(())
}
