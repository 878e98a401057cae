//! Simulation-based calibration of the regressions that have no exact posterior.
//!
//! Parameters drawn from the prior are, given the data that they make, a draw from the posterior. So the posterior
//! probability below each is uniform, and a 95% posterior interval holds it 95% of the time (Cook, Gelman and
//! Rubin, 2006). A second, independent run finds those probabilities, and its differences from the first test the
//! Monte Carlo intervals of both.

use rand::RngExt;
use rand_distr::{Beta, Binomial, Gamma, Poisson, StudentT};
use ububu::base::Stream;
use ububu::{Quantities, Target, TestFunction};
use ububu_models::{Column, Family, Link, Regression, Specification, Table};

use super::score::{Rank, Score, answer};
use super::{Choices, Draw, Key, normals, uneven_groups};
use crate::calibration::Run;
use crate::truth::names;

const MOST_ROWS: usize = 1000;
const MOST_GROUPS: usize = 100;
const MOST_PREDICTORS: usize = 6;
const MOST_CLASSES: usize = 4;
const MOST_TRIALS: usize = 30;

pub(super) struct Kind {
    name: &'static str,
    family: Family,
    link: Option<Link>,
}

pub(super) const KINDS: [Kind; 6] = [
    Kind { name: "logit", family: Family::Bernoulli, link: None },
    Kind { name: "probit", family: Family::Bernoulli, link: Some(Link::Probit) },
    Kind { name: "binomial", family: Family::Binomial, link: None },
    Kind { name: "poisson", family: Family::Poisson, link: None },
    Kind { name: "negative-binomial", family: Family::NegativeBinomial, link: None },
    Kind { name: "categorical", family: Family::Categorical, link: None },
];

pub(super) const FURTHER_KINDS: [Kind; 11] = [
    Kind { name: "student", family: Family::Student, link: None },
    Kind { name: "gamma", family: Family::Gamma, link: None },
    Kind { name: "lognormal", family: Family::Lognormal, link: None },
    Kind { name: "beta", family: Family::Beta, link: None },
    Kind { name: "ordinal", family: Family::Ordinal, link: None },
    Kind { name: "ordinal probit", family: Family::Ordinal, link: Some(Link::Probit) },
    Kind { name: "zero-inflated poisson", family: Family::ZeroInflatedPoisson, link: None },
    Kind {
        name: "zero-inflated negative-binomial",
        family: Family::ZeroInflatedNegativeBinomial,
        link: None,
    },
    Kind { name: "cloglog", family: Family::Bernoulli, link: Some(Link::Cloglog) },
    Kind { name: "gaussian log", family: Family::Gaussian, link: Some(Link::Log) },
    Kind { name: GROUPED_CATEGORICAL, family: Family::Categorical, link: None },
];
const GROUPED_CATEGORICAL: &str = "grouped categorical";

/// A value that made the data.
pub(super) struct Parameter {
    name: String,
    value: f64,
    /// Ranks are pooled over draws by class. A slope's is its kind of model, so that each kind is tested alone.
    class: &'static str,
}

/// The parameters drawn so far, and the priors that they were drawn from.
#[derive(Default)]
struct Priors {
    parameters: Vec<Parameter>,
    statements: Vec<String>,
}

impl Priors {
    /// Draws from a normal prior, cut off below at `least`.
    fn draw(&mut self, stream: &mut Stream, name: String, class: &'static str, prior: Normal) -> f64 {
        let Normal { mean, sd, least } = prior;
        let mut values = std::iter::repeat_with(|| mean + sd * stream.normal());
        let value = values.find(|&value| value > least).expect("the draws never end");
        self.statements.push(format!("{name} ~ normal({mean}, {sd})"));
        self.parameters.push(Parameter { name, value, class });
        value
    }

    /// Draws a family's own parameters, for so many `classes` if it has any.
    fn draw_own(&mut self, stream: &mut Stream, family: Family, classes: usize) -> Vec<f64> {
        let scalars: &[(&str, Normal)] = match family {
            Family::Gaussian | Family::Lognormal => &[("sigma", SIGMA)],
            Family::Student => &[("sigma", SIGMA), ("nu", NU)],
            Family::NegativeBinomial | Family::ZeroInflatedNegativeBinomial => &[("shape", SHAPE)],
            Family::Gamma => &[("shape", PRECISION)],
            Family::Beta => &[("phi", PRECISION)],
            _ => &[],
        };
        let mut own =
            Vec::from_iter(scalars.iter().map(|&(name, prior)| self.draw(stream, name.into(), name, prior)));
        if matches!(family, Family::ZeroInflatedPoisson | Family::ZeroInflatedNegativeBinomial) {
            own.push(stream.uniform());
            self.parameters.push(Parameter { name: "zi".into(), value: own[own.len() - 1], class: "zi" });
        }
        if family == Family::Ordinal {
            own = normals(stream, classes - 1, THRESHOLD_SD);
            own.sort_by(f64::total_cmp);
            self.statements.push(format!("threshold ~ normal(0, {THRESHOLD_SD})"));
            self.parameters.push(Parameter {
                name: "threshold[1]".into(),
                value: own[0],
                class: "threshold",
            });
        }
        own
    }
}

#[derive(Clone, Copy)]
struct Normal {
    mean: f64,
    sd: f64,
    least: f64,
}

const INTERCEPT: Normal = Normal { mean: 0.5, sd: 1.0, least: f64::NEG_INFINITY };
const GROUP_SD: Normal = Normal { mean: 0.0, sd: 1.0, least: 0.0 };
const SHAPE: Normal = Normal { mean: 2.0, sd: 4.0, least: 0.0 };
const SIGMA: Normal = Normal { mean: 1.0, sd: 0.3, least: 0.0 };
const NU: Normal = Normal { mean: 3.0, sd: 8.0, least: 1.0 };
const PRECISION: Normal = Normal { mean: 15.0, sd: 5.0, least: 0.0 };
const THRESHOLD_SD: f64 = 1.5;

struct Predictor {
    name: String,
    unit: f64,
    values: Vec<f64>,
}

/// Correlated columns, off centre and in various units. Every third is binary.
fn draw_predictors(stream: &mut Stream, rows: usize, count: usize) -> Vec<Predictor> {
    let sd = stream.uniform();
    let common = normals(stream, rows, sd);
    let predictor = |index: usize| {
        let (unit, centre) = (stream.log_uniform(0.1, 10.0), stream.between(-1.0, 1.0));
        let values = if index.is_multiple_of(3) {
            uneven_groups(stream, rows, 2).into_iter().map(|level| unit * level as f64).collect()
        } else {
            common.iter().map(|common| unit * (centre + common + stream.normal())).collect()
        };
        Predictor { name: format!("x{index}"), unit, values }
    };
    (1..=count).map(predictor).collect()
}

impl Kind {
    /// Draws one response, from a linear predictor for each class but the first.
    fn respond(&self, stream: &mut Stream, predictors: &[f64], trials: u64, own: &[f64]) -> f64 {
        const VALID: &str = "the parameters are in range";
        let (rate, probability) = (predictors[0].exp(), 1.0 / (1.0 + (-predictors[0]).exp()));
        let is_inflated =
            matches!(self.family, Family::ZeroInflatedPoisson | Family::ZeroInflatedNegativeBinomial);
        if is_inflated && stream.chance(own[own.len() - 1]) {
            return 0.0;
        }
        let generator = stream.generator();
        match self.family {
            Family::Gaussian => rate + own[0] * stream.normal(),
            Family::Lognormal => rate * (own[0] * stream.normal()).exp(),
            Family::Student => predictors[0] + own[0] * generator.sample(StudentT::new(own[1]).expect(VALID)),
            Family::Gamma => generator.sample(Gamma::new(own[0], rate / own[0]).expect(VALID)),
            Family::Beta => {
                generator.sample(Beta::new(probability * own[0], (1.0 - probability) * own[0]).expect(VALID))
            }
            Family::Ordinal => {
                let noise =
                    if self.link.is_some() { stream.normal() } else { (1.0 / stream.uniform() - 1.0).ln() };
                own.iter().filter(|&&threshold| threshold < predictors[0] + noise).count() as f64
            }
            Family::Bernoulli if self.link == Some(Link::Cloglog) => {
                f64::from(stream.uniform() > (-rate).exp())
            }
            Family::Bernoulli if self.link.is_some() => f64::from(stream.normal() < predictors[0]),
            Family::Bernoulli | Family::Binomial => {
                generator.sample(Binomial::new(trials, probability).expect(VALID)) as f64
            }
            Family::Poisson | Family::ZeroInflatedPoisson => {
                generator.sample(Poisson::new(rate).expect(VALID))
            }
            Family::NegativeBinomial | Family::ZeroInflatedNegativeBinomial => {
                let rate: f64 = generator.sample(Gamma::new(own[0], rate / own[0]).expect(VALID));
                generator.sample(Poisson::new(rate.max(f64::MIN_POSITIVE)).expect(VALID))
            }
            _ => {
                let weights = [1.0].into_iter().chain(predictors.iter().map(|predictor| predictor.exp()));
                generator.sample(rand::distr::weighted::WeightedIndex::new(weights).expect(VALID)) as f64
            }
        }
    }
}

/// Draws until the response can be fitted. A choice made on the data alone leaves the
/// parameters a draw from the posterior.
pub(super) fn draw(stream: &mut Stream, kinds: &[Kind], largest: usize) -> Draw {
    let kind = &kinds[stream.index(kinds.len())];
    std::iter::repeat_with(|| attempt(stream, kind, largest))
        .flatten()
        .next()
        .expect("the attempts never end")
}

fn attempt(stream: &mut Stream, kind: &Kind, largest: usize) -> Option<Draw> {
    let (is_categorical, is_ordinal) = (kind.family == Family::Categorical, kind.family == Family::Ordinal);
    let rows = stream.size(15, MOST_ROWS.min(largest.saturating_mul(10)));
    let count = stream.size(1, MOST_PREDICTORS);
    let predictors = draw_predictors(stream, rows, count);
    let classes = if is_categorical || is_ordinal { stream.size(3, MOST_CLASSES) } else { 2 };
    let mut terms: Vec<_> = predictors.iter().map(|predictor| predictor.name.clone()).collect();
    let mut columns: Vec<_> =
        predictors.iter().map(|one| (one.name.as_str(), Column::numbers(one.values.clone()))).collect();
    let mut description = format!("{}, {rows} rows, {count} predictors", kind.name);

    let mut priors = Priors::default();
    let mut linear = vec![Vec::new(); rows];
    let prefixes = match is_categorical {
        true => Vec::from_iter((1..classes).map(|class| format!("y[{class}]:"))),
        false => vec![String::new()],
    };
    for (k, prefix) in prefixes.iter().enumerate() {
        let intercept = if is_ordinal {
            0.0
        } else {
            priors.draw(stream, format!("{prefix}Intercept"), "intercept", INTERCEPT)
        };
        linear.iter_mut().for_each(|row| row.push(intercept));
        for Predictor { name, unit, values } in &predictors {
            let prior = Normal { mean: 0.0, sd: 0.7 / (unit * (count as f64).sqrt()), ..INTERCEPT };
            let slope = priors.draw(stream, format!("{prefix}{name}"), kind.name, prior);
            linear.iter_mut().zip(values).for_each(|(row, x)| row[k] += slope * x);
        }
    }
    if kind.name == GROUPED_CATEGORICAL || !is_categorical && stream.chance(0.4) {
        let count = stream.size(3, MOST_GROUPS.min(largest).min(rows / 2));
        let groups = uneven_groups(stream, rows, count);
        description += &format!(", {count} groups");
        for (k, prefix) in prefixes.iter().enumerate() {
            let sd = priors.draw(stream, format!("sd({prefix}g)"), "group sd", GROUP_SD);
            let effects = normals(stream, count, sd);
            priors.parameters.push(Parameter {
                name: format!("{prefix}g[0]"),
                value: effects[0],
                class: "effect",
            });
            linear.iter_mut().zip(&groups).for_each(|(row, &group)| row[k] += effects[group]);
            description += &format!(", sd {sd:.2}");
        }
        terms.push("(1 | g)".into());
        columns.push(("g", Column::numbers(groups.into_iter().map(|group| group as f64))));
    }
    let own = priors.draw_own(stream, kind.family, classes);
    if !own.is_empty() {
        description += &format!(", own parameters {own:.2?}");
    }

    let is_binomial = kind.family == Family::Binomial;
    let trials = Vec::from_iter((0..rows).map(|_| stream.size(1, if is_binomial { MOST_TRIALS } else { 1 })));
    let respond = |(row, &trials): (&Vec<f64>, &usize)| kind.respond(stream, row, trials as u64, &own);
    let response: Vec<_> = linear.iter().zip(&trials).map(respond).collect();
    if std::collections::BTreeSet::from_iter(response.iter().map(|y| y.to_bits())).len() < classes
        || kind.family == Family::Beta && response.iter().any(|&y| !(1e-12..1.0 - 1e-12).contains(&y))
        || kind.family == Family::Gaussian && response.iter().sum::<f64>() <= 0.0
    {
        return None;
    }
    columns.push(("failures", Column::numbers(trials.iter().zip(&response).map(|(&all, y)| all as f64 - y))));
    columns.push(("y", Column::numbers(response)));

    let formula = format!("{} ~ {}", if is_binomial { "cbind(y, failures)" } else { "y" }, terms.join(" + "));
    let specification = Specification {
        link: kind.link,
        priors: priors.statements,
        ..Specification::new(formula, kind.family)
    };
    let table = Table::from_columns(columns).expect("the columns are equally long");
    let target =
        Regression::new(&table, &specification).unwrap_or_else(|error| panic!("{description}: {error}"));
    let key = Key::Simulated { parameters: priors.parameters, second: None };
    Some(Draw { description, target: Box::new(target), key })
}

/// The first parameter of each class. A run's ranks are dependent, so a class takes only one from it.
fn ranked(parameters: &[Parameter]) -> Vec<&Parameter> {
    let mut classes = std::collections::HashSet::new();
    parameters.iter().filter(|parameter| classes.insert(parameter.class)).collect()
}

fn indicator_name(parameter: &Parameter) -> String {
    format!("below the true {}", parameter.name)
}

/// Whether each ranked parameter lies below its true value.
pub(super) fn indicators<'a>(target: &'a dyn Target, parameters: &'a [Parameter]) -> impl Quantities + 'a {
    let (reported, ranked) = (names(target), ranked(parameters));
    let place =
        |one: &&Parameter| reported.iter().position(|name| *name == one.name).expect("it is reported");
    let places: Vec<_> = ranked.iter().map(place).collect();
    let labels: Vec<_> = ranked.iter().map(|parameter| indicator_name(parameter)).collect();
    TestFunction::indicators(labels, move |x: &[f64], below: &mut [f64]| {
        let mut values = vec![0.0; reported.len()];
        let quantities = target.quantities().expect("a regression reports its parameters");
        quantities.evaluate(x, &mut values).expect("they are defined everywhere");
        for ((below, parameter), &place) in below.iter_mut().zip(&ranked).zip(&places) {
            *below = f64::from(values[place] < parameter.value);
        }
    })
}

/// There is a `second` run if the first one answered.
pub(super) fn score(
    description: String,
    first: &Run,
    second: Option<&Run>,
    parameters: &[Parameter],
) -> Score {
    let (Some(plain), Some(second)) = (answer(first), second) else {
        return Score::of_ending(description, first);
    };
    let Some(with_indicators) = answer(second) else {
        return Score::of_ending(description + ", with indicators", second);
    };
    let mut score = Score::beside(description, first, &[with_indicators]);
    score.seconds += second.1;
    let holds = |parameter: &Parameter| {
        let found = plain.quantity(&parameter.name).expect("every parameter is reported");
        found.q_low.zip(found.q_high).is_some_and(|(low, high)| (low..=high).contains(&parameter.value))
    };
    score.posterior_intervals = parameters.iter().map(holds).collect();
    let rank = |parameter: &Parameter| {
        let below = with_indicators.quantity(&indicator_name(parameter)).expect("it was asked for");
        Rank { class: parameter.class, probability: below.mean.clamp(0.0, 1.0) }
    };
    score.ranks = ranked(parameters).into_iter().map(rank).collect();
    score
}
