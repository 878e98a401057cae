//! From a table and a specification to a regression.

mod pilot;
mod widen;

use std::collections::HashSet;

use pilot::Sample;
use ububu_core::{Result, require};
use widen::wider_priors;

use super::assemble::{Observed, gaussian, generalised};
use super::covariance::parameter_count;
use super::density::Priors;
use super::family::Family;
use super::groups::{Groups, MOST_EFFECTS};
use super::prior::{Distribution, Prior, apply_statements};
use super::tiles::Tiles;
use super::{Regression, Specification, Units, Varying};
use crate::design::cells::empty_cells;
use crate::design::formula::Formula;
use crate::design::frame::{Frame, moments};
use crate::design::rules::{Departures, Rules};
use crate::design::{self, Design, MOST_COEFFICIENTS};
use crate::message::{input, listed, quoted};
use crate::table::Table;

/// A default prior's sd, in sds of the response for each sd of the predictor.
const DEFAULT_WIDTH: f64 = 2.5;
/// The most scales and correlations.
const MOST_SCALES: usize = 200;

/// A design's columns, less their `means` and divided by their `sizes`.
struct Standardised {
    tiles: Tiles,
    means: Vec<f64>,
    sizes: Vec<f64>,
    /// The sample sds, with 1 for the intercept.
    sds: Vec<f64>,
}

fn standardise(frame: &Frame, formula: &Formula, design: &Design, centre: bool) -> Result<Standardised> {
    let tiles = Tiles::zeros(frame.rows.len(), design.names.len())?;
    let mut all = Standardised { tiles, means: Vec::new(), sizes: Vec::new(), sds: Vec::new() };
    let mut empty = Vec::new();
    design.columns(frame, formula, |column, values| {
        let name = quoted(&design.names[column]);
        let (mean, mut sd) = if column == 0 && design.has_intercept() { (0.0, 1.0) } else { moments(values) };
        if values.iter().all(|&value| value == 0.0) {
            sd = design.nominal_sd(frame, formula, column)?;
            empty.push(&design.names[column]);
        }
        if values.iter().all(|&value| value == values[0]) && sd == 0.0 {
            let (value, first) = (values[0], frame.place(0));
            return Err(input!(
                "the predictor {name} is constant: it is {value} in {first} and every other row used"
            ));
        }
        if !(1e-100..1e100).contains(&sd) {
            return Err(input!("the sd of the predictor {name} must lie between 1e-100 and 1e100"));
        }
        let (mean, size) = if centre { (mean, sd) } else { (0.0, sd.hypot(mean)) };
        values.iter_mut().for_each(|value| *value = (*value - mean) / size);
        all.tiles.set_column(column, values, 0.0);
        all.means.push(mean);
        all.sizes.push(size);
        all.sds.push(sd);
        Ok(())
    })?;
    if !empty.is_empty() {
        frame.note(format!(
            "the estimate is only the prior, since the column is zero in every row, for {}",
            listed(&empty)
        ));
    }
    Ok(all)
}

/// The parameters so far.
#[derive(Default)]
struct Parameters {
    priors: Vec<Prior>,
    /// What multiplies each standardised parameter to give the reported one.
    units: Vec<f64>,
}

impl Parameters {
    fn push(&mut self, name: String, distribution: Distribution, unit: f64) {
        self.priors.push(Prior { name, distribution, centred: false });
        self.units.push(unit);
    }
}

pub(super) fn build(table: &Table, specification: &Specification) -> Result<Regression> {
    let Specification { family, prior_sd, .. } = *specification;
    let link = family.link(specification.link)?;
    if let Some(sd) = prior_sd {
        require(
            (1e-100..=1e100).contains(&sd),
            "the prior sd",
            "a positive number, from 1e-100 to 1e100",
            sd,
        )?;
    }
    let rules = Rules::new(specification.legacy_rules, specification.labels, &specification.missing);
    let formula = Formula::parse(&specification.formula, table.names(), rules)?;
    let table = &*formula.rules.read(table);
    let mut frame = design::training_rows(table, &formula, specification.filter.as_deref())?;
    let mut response = family.response(&frame, &formula.response)?;
    if !formula.groupings.is_empty() {
        if family == Family::Categorical {
            return Err(input!("the categorical family takes no varying effects"));
        }
        interleave(&mut frame.rows);
        interleave(&mut response.y);
        interleave(&mut response.trials);
    }
    if family == Family::Categorical && !formula.offsets.is_empty() {
        return Err(input!("the categorical family takes no offset"));
    }
    let offset = design::offset(&frame, &formula)?;
    let fixed = Design::new(&frame, &formula, &formula.fixed)?;
    let (intercept, predictors) = (fixed.has_intercept(), response.predictors());
    let count = predictors * fixed.names.len();
    require(
        count <= MOST_COEFFICIENTS,
        "the number of coefficients",
        &format!("at most {MOST_COEFFICIENTS}"),
        count,
    )?;
    let empty = empty_cells(&frame, &formula)?;
    if !empty.is_empty() {
        frame.note(format!(
            "no row lies in these cells, so only the priors say what they would hold: {}",
            listed(&empty)
        ));
    }
    let columns = standardise(&frame, &formula, &fixed, intercept)?;

    // The linear predictor is measured from `origin`, in units of `spread`.
    let (mut level, mut spread, mut origin) = (-moments(&offset).0, 1.0, 0.0);
    if family == Family::Gaussian {
        response.y.iter_mut().zip(&offset).for_each(|(y, offset)| *y -= offset);
        (level, spread) = moments(&response.y);
        require((1e-100..1e100).contains(&spread), "the response's sd", "from 1e-100 to 1e100", spread)?;
        origin = if intercept { level } else { 0.0 };
        response.y.iter_mut().for_each(|y| *y = (*y - origin) / spread);
    }
    let mut parameters = Parameters::default();
    for (predictor, column) in (0..predictors).flat_map(|k| (0..fixed.names.len()).map(move |j| (k, j))) {
        let class = response.classes.get(predictor + 1).map_or(String::new(), |class| format!("{class}:"));
        let centred = intercept && column == 0 && prior_sd.is_none();
        let sd = prior_sd.unwrap_or(DEFAULT_WIDTH * spread / columns.sds[column]);
        let distribution = Distribution::Normal { mean: if centred { level + 0.0 } else { 0.0 }, sd };
        parameters.priors.push(Prior { name: class + &fixed.names[column], distribution, centred });
        parameters.units.push(spread / columns.sizes[column]);
    }
    match family {
        Family::Gaussian => {
            parameters.push("sigma".into(), Distribution::Exponential { rate: 1.0 / spread }, spread)
        }
        Family::NegativeBinomial => {
            parameters.push("shape".into(), Distribution::Exponential { rate: 1.0 }, 1.0)
        }
        _ => {}
    }
    let sigma = (family == Family::Gaussian).then_some(count);
    let (groups, varying, effect_names) = varying_terms(&frame, &formula, &mut parameters, spread, sigma)?;
    if let Some((_, term)) =
        groups.iter().zip(&varying).find(|(term, _)| sigma.is_some() && explains(term, &response.y))
    {
        return Err(input!(
            "the groups of {} leave no variation in the response for sigma: each has too few rows, or equal responses",
            quoted(&term.name)
        ));
    }
    let Parameters { mut priors, units } = parameters;
    let names: Vec<String> = priors.iter().map(|prior| prior.name.clone()).chain(effect_names).collect();
    let mut seen = HashSet::new();
    if let Some(name) = names.iter().find(|&name| !seen.insert(name)) {
        return Err(input!("two parameters would be named {}; drop a term or rename a column", quoted(name)));
    }
    if names.is_empty() {
        return Err(input!("the formula leaves nothing to estimate"));
    }
    let intercepts: Vec<usize> =
        (0..predictors).filter(|_| intercept).map(|k| k * fixed.names.len()).collect();
    let origin_of = |index: usize| if intercepts.contains(&index) { origin } else { 0.0 };
    let in_units = |index: usize, prior: &Prior| prior.distribution.in_units(origin_of(index), units[index]);
    let usual: Vec<Distribution> =
        priors.iter().enumerate().map(|(index, prior)| in_units(index, prior)).collect();
    let stated = apply_statements(&mut priors, count, &specification.priors)?;
    let is_default = |index: usize| !stated.contains(&index) && (index >= count || prior_sd.is_none());
    if !formula.rules.legacy && (0..priors.len()).any(is_default) {
        let sample = Sample {
            family,
            link,
            design: &columns.tiles,
            names: &fixed.names,
            intercept,
            groups: &groups,
            varying_intercepts: varying.iter().map(|term| term.design.has_intercept()).collect(),
            dispersion: count,
            offset: &offset,
            y: &response.y,
            trials: &response.trials,
        };
        for (index, width) in wider_priors(&sample, predictors, &usual, &is_default)? {
            let prior = &mut priors[index];
            prior.distribution = prior.distribution.with_width(width * units[index]);
            formula.rules.depart(format!("the default prior of {}", prior.name), prior.distribution);
        }
    }
    let standardised = |index: usize| in_units(index, &priors[index]);
    let standard_priors = Priors {
        coefficients: (0..count).map(standardised).collect(),
        scales: (count..priors.len()).map(standardised).collect(),
        uncentred: intercepts.iter().copied().filter(|&index| !priors[index].centred).collect(),
        origin: columns.means.iter().zip(&columns.sizes).map(|(mean, size)| -mean / size).collect(),
    };
    let (density, start) = match family {
        Family::Gaussian => gaussian(columns.tiles, &response.y, standard_priors, groups)?,
        _ => {
            let observed = Observed { family, link, response: &response, offset: &offset };
            generalised(columns.tiles, observed, intercept, standard_priors, groups)?
        }
    };
    let (rows, learnt, notes) = (frame.rows.len(), frame.learnt.take(), frame.notes.take());
    let units = Units { units, origin, intercepts, means: columns.means };
    let classes = response.classes;
    Ok(Regression {
        density,
        start,
        units,
        names,
        priors,
        notes,
        rows,
        link,
        classes,
        formula,
        learnt,
        fixed,
        varying,
        records: Default::default(),
    })
}

impl Regression {
    /// The parts of the model that `legacy_rules` would make otherwise, and so a run stored in format 1 did.
    pub fn departures(&self) -> Departures {
        self.formula.rules.departures()
    }
}

/// Whether a term can fit the response exactly: no group has more rows than effects, or each has one response.
fn explains(term: &Groups, y: &[f64]) -> bool {
    let (mut rows, mut first) = (vec![0; term.count], vec![None; term.count]);
    term.codes.iter().for_each(|&code| rows[code as usize] += 1);
    rows.iter().all(|&rows| rows <= term.size())
        || term.codes.iter().zip(y).all(|(&code, y)| *first[code as usize].get_or_insert(y) == y)
}

/// Reorders rows so that neighbours are far apart. Tables are often sorted by group, and adding many rows in
/// turn to one group's sum would make each wait for the last.
fn interleave<T: Copy>(rows: &mut Vec<T>) {
    let stride = rows.len().div_ceil(8);
    *rows = (0..stride).flat_map(|first| rows[first..].iter().step_by(stride).copied()).collect();
}

/// Adds the group terms' scales to the parameters, and returns the terms and the names of their effects.
fn varying_terms(
    frame: &Frame,
    formula: &Formula,
    parameters: &mut Parameters,
    spread: f64,
    sigma: Option<usize>,
) -> Result<(Vec<Groups>, Vec<Varying>, Vec<String>)> {
    let mut terms = Vec::new();
    for grouping in &formula.groupings {
        let (name, factor) = design::grouping_factor(frame, formula, &grouping.factors)?;
        if factor.levels.len() == 1 {
            return Err(input!(
                "the grouping factor {} has only one level, {}",
                quoted(&name),
                quoted(&factor.levels[0])
            ));
        }
        let sizes = factor.sizes();
        let rows = match (sizes.iter().min(), sizes.iter().max()) {
            (Some(least), Some(most)) if least < most => format!("{least} to {most} rows"),
            _ if sizes[0] == 1 => "1 row".into(),
            _ => format!("{} rows", sizes[0]),
        };
        frame.note(format!("{name} has {} groups, of {rows} each", sizes.len()));
        for design in Design::varying(frame, formula, grouping)? {
            let what = format!("the number of correlated effects by {}", quoted(&name));
            let size = design.names.len();
            require(size <= MOST_EFFECTS, &what, &format!("at most {MOST_EFFECTS}"), size)?;
            let (name, factors, levels) = (name.clone(), grouping.factors.clone(), factor.levels.clone());
            terms.push((Varying { name, factors, levels, design }, factor.codes.clone()));
            let scales: usize = terms.iter().map(|(term, _)| parameter_count(term.design.names.len())).sum();
            let what = "the number of scales and correlations";
            require(scales <= MOST_SCALES, what, &format!("at most {MOST_SCALES}"), scales)?;
        }
    }
    // Only the last term is whitened given all the others, so it should be the largest.
    terms.sort_by_key(|(term, _)| term.levels.len());

    let mut start = parameters.priors.len();
    start += terms.iter().map(|(term, _)| parameter_count(term.design.names.len())).sum::<usize>();
    let (mut groups, mut varying, mut names, mut units) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for (term, codes) in terms {
        let columns = standardise(frame, formula, &term.design, false)?;
        let covariance = parameters.priors.len();
        let label = |(k, effect): (usize, &String)| match k == 0 && term.design.has_intercept() {
            true => term.name.clone(),
            false => format!("{effect}:{}", term.name),
        };
        let labels: Vec<String> = term.design.names.iter().enumerate().map(label).collect();
        for (k, label) in labels.iter().enumerate() {
            let unit = spread / columns.sizes[k];
            parameters.push(
                format!("sd({label})"),
                Distribution::Exponential { rate: columns.sds[k] / spread },
                unit,
            );
            names.extend(term.levels.iter().map(|level| format!("{label}[{level}]")));
            units.resize(names.len(), unit);
        }
        for (i, j) in (0..labels.len()).flat_map(|i| (0..i).map(move |j| (i, j))) {
            parameters.push(
                format!("cor({}, {})", labels[j], labels[i]),
                Distribution::UniformCorrelation,
                1.0,
            );
        }
        let count = term.levels.len();
        groups.push(Groups {
            count,
            codes,
            columns: columns.tiles,
            covariance,
            start,
            sigma,
            quadratic: Default::default(),
        });
        start += count * labels.len();
        varying.push(term);
    }
    parameters.units.extend(units);
    Ok((groups, varying, names))
}
