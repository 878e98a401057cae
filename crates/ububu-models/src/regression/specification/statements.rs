//! The priors that a user states, for one parameter or for a class of them.

use std::ops::RangeInclusive;

use ububu_core::Result;
use ububu_formula::Statement;
use ububu_formula::message::{quoted, suggestion};

use super::parameters::{Parameters, Prior, Role};
use crate::regression::posterior::distribution::Distribution;
use crate::regression::reparameterisation::own::Support;

/// A prior whose mass beyond x falls like x to a smaller power than this has some of it out of the range of numbers.
const LEAST_POWER: f64 = 0.1;

impl Parameters {
    /// Replaces priors with those of `name ~ distribution` statements, and tells which were replaced. A parameter's
    /// own prior wins over its class's.
    pub fn apply(&mut self, statements: &[String]) -> Result<Vec<bool>> {
        let names: Vec<String> = self.priors.iter().map(|prior| prior.name.clone()).collect();
        let (mut by_name, mut by_class) = (vec![false; names.len()], vec![false; names.len()]);
        for text in statements {
            let statement = Statement::parse(text, &names)?;
            let single = statement.position(&names);
            let members = self.members(&statement, single, &names)?;
            let distribution = distribution(&statement)?;
            for index in members {
                if let Some(problem) = objection(self.roles[index], &names[index], distribution) {
                    return Err(statement.error_in_name(problem));
                }
                let is_overruled = single.is_none() && by_name[index];
                let stated = if single.is_some() { &mut by_name } else { &mut by_class };
                if std::mem::replace(&mut stated[index], true) {
                    return Err(statement.error_in_name("this already has a prior"));
                }
                if !is_overruled {
                    self.priors[index] = Prior { name: names[index].clone(), distribution, centred: false };
                }
            }
        }
        Ok(by_name.into_iter().zip(by_class).map(|(by_name, by_class)| by_name || by_class).collect())
    }

    /// The parameters that a statement is about, given the `single` one that it names.
    fn members(&self, statement: &Statement, single: Option<usize>, names: &[String]) -> Result<Vec<usize>> {
        let name = statement.name();
        let is_member = |&index: &usize| match (single.map(|single| self.roles[single]), self.roles[index]) {
            // A term's correlations have one prior between them.
            (Some(term @ Role::Correlation(_)), role) => role == term,
            (Some(_), _) => single == Some(index),
            (None, Role::Intercept) => name == "Intercept",
            (None, Role::Slope) => name == "b" || name == "coefficients",
            (None, Role::Threshold) => name == "threshold",
            (None, Role::Sd) => name == "sd",
            (None, Role::Correlation(_)) => name == "cor",
            (None, Role::Own(_)) => false,
        };
        let members = Vec::from_iter((0..names.len()).filter(is_member));
        let is_ordinal = self.roles.first() == Some(&Role::Threshold);
        if single.map_or(is_ordinal && name == "Intercept", |single| self.roles[single] == Role::Threshold) {
            return Err(
                statement.error_in_name("the thresholds share one prior, as in `threshold ~ normal(0, 5)`")
            );
        }
        if members.is_empty() {
            let problem =
                format!("there is no coefficient or scale {}; {}", quoted(&name), suggestion(&name, names));
            return Err(statement.error_in_name(problem));
        }
        Ok(members)
    }
}

/// Why a parameter cannot have this prior, if it cannot.
fn objection(role: Role, name: &str, prior: Distribution) -> Option<String> {
    use Distribution::*;
    let (is_lkj, is_beta) = (matches!(prior, UniformCorrelation | Lkj { .. }), matches!(prior, Beta { .. }));
    // Towards these ends the likelihood levels off, so the posterior has the prior's tail.
    let (may_vanish, may_be_huge) = (role == Role::Sd || name == "zi", name == "shape" || name == "nu");
    let problem = match (role, prior) {
        (
            Role::Intercept | Role::Slope | Role::Threshold,
            Normal { .. } | StudentT { .. } | Cauchy { .. },
        ) => return None,
        (Role::Intercept | Role::Slope | Role::Threshold, _) => {
            "a coefficient may be negative, so its prior is normal, student_t or cauchy"
        }
        (Role::Correlation(_), _) if is_lkj => return None,
        (Role::Correlation(_), _) => "the prior of a correlation is lkj",
        (Role::Own(Support::Probability), _) if !is_beta => "the prior of a probability is beta",
        (Role::Sd | Role::Own(Support::Positive | Support::AboveOne), _) if is_lkj || is_beta => {
            "the prior of a positive parameter cannot be lkj or beta"
        }
        (_, Gamma { shape: power, .. } | Beta { alpha: power, .. }) if may_vanish && power < LEAST_POWER => {
            return Some(format!(
                "this prior has mass too near zero to compute with; its first argument must be at least {LEAST_POWER}"
            ));
        }
        (_, InvGamma { shape: power, .. } | StudentT { degrees: power, .. })
            if may_be_huge && power < LEAST_POWER =>
        {
            return Some(format!(
                "this prior has mass too far out to compute with; its first argument must be at least {LEAST_POWER}"
            ));
        }
        (Role::Own(Support::AboveOne), _) if !prior.log_mass_above(1.0).is_finite() => {
            "this prior has no mass above 1"
        }
        _ => return None,
    };
    Some(problem.into())
}

fn distribution(statement: &Statement) -> Result<Distribution> {
    const ANY: RangeInclusive<f64> = -1e100..=1e100;
    const POSITIVE: RangeInclusive<f64> = 1e-100..=1e100;
    /// Beyond this, the terms of a log density would cancel.
    const SHAPE: RangeInclusive<f64> = 1e-100..=1e9;
    let expected = "expected normal(mean, sd), student_t(degrees, location, scale), cauchy(location, scale), \
        exponential(rate), gamma(shape, rate), inv_gamma(shape, scale), lognormal(location, scale), beta(alpha, beta) \
        or lkj(concentration)";
    let (name, arguments) = statement.call().ok_or_else(|| statement.error_in_call(expected))?;
    let number = |index: usize, range: RangeInclusive<f64>| match statement.value(arguments[index])? {
        value if range.contains(&value) => Ok(value),
        value if value <= 0.0 && *range.start() > 0.0 => {
            Err(statement.error_at(arguments[index], "this must be positive"))
        }
        _ => Err(statement.error_at(
            arguments[index],
            format!("this must be from {:?} to {:?}", range.start(), range.end()),
        )),
    };
    Ok(match (name, arguments.len()) {
        ("normal", 2) => Distribution::Normal { mean: number(0, ANY)?, sd: number(1, POSITIVE)? },
        ("student_t", 3) => Distribution::StudentT {
            degrees: number(0, POSITIVE)?,
            location: number(1, ANY)?,
            scale: number(2, POSITIVE)?,
        },
        ("cauchy", 2) => Distribution::Cauchy { location: number(0, ANY)?, scale: number(1, POSITIVE)? },
        ("exponential", 1) => Distribution::Exponential { rate: number(0, POSITIVE)? },
        ("gamma", 2) => Distribution::Gamma { shape: number(0, SHAPE)?, rate: number(1, POSITIVE)? },
        ("inv_gamma", 2) => Distribution::InvGamma { shape: number(0, SHAPE)?, scale: number(1, POSITIVE)? },
        ("lognormal", 2) => {
            Distribution::Lognormal { location: number(0, -200.0..=200.0)?, scale: number(1, 1e-100..=20.0)? }
        }
        ("beta", 2) => Distribution::Beta { alpha: number(0, SHAPE)?, beta: number(1, SHAPE)? },
        // A smaller concentration has mass on matrices that are singular in floating point.
        ("lkj", 1) => match number(0, 0.5..=*SHAPE.end())? {
            1.0 => Distribution::UniformCorrelation,
            concentration => Distribution::Lkj { concentration },
        },
        _ => return Err(statement.error_in_call(expected)),
    })
}
