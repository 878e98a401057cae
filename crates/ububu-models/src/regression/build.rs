//! From a table and a specification to a regression.

use std::collections::HashSet;

use ububu_core::{Result, require};
use ububu_formula::message::{input, quoted};
use ububu_formula::{Design, Formula, Frame, MOST_COEFFICIENTS, Rules, Table};

use super::likelihood::rows::Rows;
use super::likelihood::squares::Observed;
use super::likelihood::tally::RowModel;
use super::model::{Regression, Units};
use super::posterior::assemble::{from_rows, from_squares};
use super::posterior::distribution::Distribution;
use super::posterior::priors::{Bounded, Ordered, Priors};
use super::reparameterisation::groups::Groups;
use super::reparameterisation::own::{Own, Support};
use super::specification::columns::{Standardised, standardise};
use super::specification::family::{Family, Link};
use super::specification::guess::guess;
use super::specification::options::Specification;
use super::specification::parameters::{Parameters, Role};
use super::specification::pilot::Sample;
use super::specification::response::Response;
use super::specification::widen::wider_priors;

impl Regression {
    /// The model of a table's rows.
    pub fn new(table: &Table, specification: &Specification) -> Result<Self> {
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
        let formula =
            Formula::parse(&specification.formula, table.names(), specification.weights.as_deref(), rules)?;
        let table = &*formula.rules.read_training(table);
        let mut frame = Frame::training(table, &formula, specification.filter.as_deref())?;
        let mut response = Response::read(&frame, &formula, family)?;
        if !formula.groupings.is_empty() {
            interleave(&mut frame.rows);
            let Response { y, trials, weights, offset, .. } = &mut response;
            [y, trials, weights, offset].into_iter().for_each(interleave);
        }
        let fixed = fixed_design(&frame, &formula, &response)?;
        let (intercept, predictors) = (fixed.has_intercept(), response.predictors());
        let columns = standardise(&frame, &formula, &fixed, intercept)?;
        let scaling = response.standardise(link, intercept)?;

        let count = predictors * fixed.names.len();
        let sigma = (link == Link::Identity).then_some(count);
        let (mut parameters, own) = Parameters::new(&fixed, &columns, &response, &scaling, prior_sd);
        let (mut groups, varying) =
            parameters.add_terms(&frame, &formula, &response, scaling.spread, sigma)?;
        let has_sigma = family.own_names().contains(&"sigma");
        if let Some(index) = groups.iter().position(|term| has_sigma && explains(term, &response.y)) {
            return Err(input!(
                "the groups of {} leave no variation in the response for sigma: each has too few rows, or equal responses",
                quoted(&varying[index].name)
            ));
        }
        let mut names = distinct_names(&parameters)?;

        let usual = standard_distributions(&parameters, scaling.origin);
        let stated = parameters.apply(&specification.priors)?;
        let is_default = |index: usize| match parameters.roles[index] {
            Role::Threshold => false,
            Role::Intercept | Role::Slope => !stated[index] && prior_sd.is_none(),
            _ => !stated[index],
        };
        if !formula.rules.legacy && (0..usual.len()).any(is_default) {
            let terms = groups.iter().zip(varying.iter().map(|term| term.design.has_intercept()));
            let Response { family, ref y, ref trials, ref weights, ref offset, .. } = response;
            let (design, names, groups) = (&columns.tiles, &fixed.names[..], &Vec::from_iter(terms)[..]);
            let sample = Sample {
                family,
                link,
                design,
                names,
                intercept,
                groups,
                dispersion: count,
                offset,
                y,
                trials,
                weights,
            };
            for (index, width) in wider_priors(&sample, predictors, &usual, &is_default)? {
                let prior = &mut parameters.priors[index];
                prior.distribution = prior.distribution.with_width(width * parameters.units[index]);
                formula.rules.depart(format!("the default prior of {}", prior.name), prior.distribution);
            }
        }
        for (prior, role) in parameters.priors.iter().zip(&parameters.roles) {
            if let (Distribution::Lkj { concentration }, &Role::Correlation(term)) =
                (prior.distribution, role)
            {
                groups[term].concentration = concentration;
            }
        }

        let intercepts = Vec::from_iter((0..predictors).filter(|_| intercept).map(|k| k * fixed.names.len()));
        let priors = standard_priors(&parameters, &own, &columns, &intercepts, count, scaling.origin);
        let outcome = response.family.outcome(link, &response.y, &response.weights);
        let row_model = RowModel { outcome, own, start: count };
        let (density, start) = if link == Link::Identity && family != Family::Student {
            from_squares(
                Observed { design: columns.tiles, y: response.y, weights: response.weights },
                priors,
                groups,
            )?
        } else {
            let guess = guess(&response, link, &row_model.own, count, intercept);
            let rows =
                Rows::new(columns.tiles, response.as_slices(), row_model.clone(), predictors, &groups)?;
            from_rows(rows, priors, groups, sigma, guess)?
        };

        let Parameters { mut priors, units, .. } = parameters;
        if family == Family::Ordinal {
            names[..count].rotate_left(1);
            priors[..count].rotate_left(1);
        }
        let (rows, (learnt, notes)) = (frame.rows.len(), frame.finish());
        Ok(Self {
            density,
            start,
            units: Units { units, origin: scaling.origin, intercepts, means: columns.means },
            log_jacobian: scaling.log_jacobian,
            names,
            priors,
            notes,
            rows,
            link,
            classes: response.classes,
            specification: specification.clone(),
            departures: formula.rules.departures(),
            formula,
            learnt,
            fixed,
            varying,
            row_model,
        })
    }
}

fn fixed_design(frame: &Frame, formula: &Formula, response: &Response) -> Result<Design> {
    let fixed = Design::new(frame, formula, &formula.fixed)?;
    let (count, rule) = (response.predictors() * fixed.names.len(), format!("at most {MOST_COEFFICIENTS}"));
    require(count <= MOST_COEFFICIENTS, "the number of coefficients", &rule, count)?;
    if response.family == Family::Ordinal && !fixed.has_intercept() {
        return Err(input!(
            "the thresholds of the ordinal family take the intercept's place, so it cannot be left out"
        ));
    }
    frame.note_empty_cells(formula)?;
    Ok(fixed)
}

fn distinct_names(parameters: &Parameters) -> Result<Vec<String>> {
    let names = parameters.priors.iter().map(|prior| &prior.name).chain(&parameters.effect_names);
    let mut seen = HashSet::new();
    if let Some(name) = names.clone().find(|&name| !seen.insert(name)) {
        return Err(input!("two parameters would be named {}; drop a term or rename a column", quoted(name)));
    }
    if seen.is_empty() {
        return Err(input!("the formula leaves nothing to estimate"));
    }
    Ok(names.cloned().collect())
}

/// Each prior in the units of the standardised data, whose intercept is measured from the `origin`.
fn standard_distributions(
    Parameters { priors, roles, units, .. }: &Parameters,
    origin: f64,
) -> Vec<Distribution> {
    let origin_of = |index: usize| if roles[index] == Role::Intercept { origin } else { 0.0 };
    (0..priors.len())
        .map(|index| priors[index].distribution.in_units(origin_of(index), units[index]))
        .collect()
}

/// The same together, for `count` coefficients.
fn standard_priors(
    parameters: &Parameters,
    own: &Own,
    columns: &Standardised,
    intercepts: &[usize],
    count: usize,
    origin: f64,
) -> Priors {
    let mut coefficients = standard_distributions(parameters, origin);
    let bounded = |(distribution, role): (Distribution, &Role)| match *role {
        Role::Own(support) => Some(Bounded { distribution, support }),
        Role::Sd => Some(Bounded { distribution, support: Support::Positive }),
        _ => None,
    };
    let scales = coefficients.drain(count..).zip(&parameters.roles[count..]).map(bounded).collect();
    let mut ordered = None;
    if let Own::Thresholds(thresholds) = own {
        coefficients[0] = ordered
            .insert(Ordered { distribution: coefficients[0], thresholds: thresholds.clone() })
            .intercept();
    }
    Priors {
        coefficients,
        scales,
        ordered,
        uncentred: intercepts.iter().copied().filter(|&index| !parameters.priors[index].centred).collect(),
        origin: columns.means.iter().zip(&columns.sizes).map(|(mean, size)| -mean / size).collect(),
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
