//! Expands a formula into its terms.

use std::collections::{HashMap, HashSet};

use ububu_core::Result;

use super::frame::{known_column, unknown_column};
use super::rules::Rules;
use crate::expression::{Expression, Kind, Operator, Source, essence};
use crate::message::ELSEWHERE;

/// The most terms that a formula may expand to.
const MOST_TERMS: usize = 10_000;

/// A column or a function of columns.
#[derive(Clone, Debug)]
pub(crate) struct Variable {
    pub expression: Expression,
    /// As it appears in the names of coefficients.
    pub name: String,
    /// Whether only `.` brought it in.
    pub implicit: bool,
}

/// A product of variables, by their indices.
pub type Term = Vec<usize>;

/// The terms of a linear predictor, by degree. The intercept is the empty term.
pub(crate) type Terms = Vec<Term>;

/// `(effects | factors)`.
#[derive(Debug, PartialEq)]
pub struct Grouping {
    pub(crate) effects: Terms,
    /// The variables whose combinations are the groups.
    pub factors: Term,
    /// False for `(effects || factors)`.
    pub(crate) correlated: bool,
}

/// A formula, expanded into its terms.
#[derive(Debug)]
pub struct Formula {
    pub(crate) source: Source,
    /// The left side.
    pub response: Expression,
    pub(crate) variables: Vec<Variable>,
    /// The terms that do not vary by group.
    pub fixed: Terms,
    /// The group terms.
    pub groupings: Vec<Grouping>,
    /// The terms whose coefficient is 1.
    pub offsets: Vec<Expression>,
    /// The column of the rows' weights.
    pub weights: Option<String>,
    /// How it was read, and how its table is.
    pub rules: Rules,
}

impl Formula {
    /// Parses a formula, in which `.` stands for the named `columns` that are not otherwise spoken for.
    pub fn parse(text: &str, columns: &[String], weights: Option<&str>, rules: Rules) -> Result<Self> {
        let formula = Self::expand(text, columns, weights, rules.legacy)?;
        let is_same = |legacy: Self| {
            legacy.fixed == formula.fixed
                && legacy.groupings == formula.groupings
                && legacy.offsets.len() == formula.offsets.len()
        };
        if !Self::expand(text, columns, weights, true).is_ok_and(is_same) {
            rules.depart("the terms of the formula", "");
        }
        Ok(Self { rules, ..formula })
    }

    fn expand(text: &str, columns: &[String], weights: Option<&str>, legacy: bool) -> Result<Self> {
        let source = Source::new("formula", text);
        let whole = source.parse_for(columns);
        let sides = whole.as_ref().ok().and_then(|whole| whole.sides_of(Operator::Tilde));
        let Some((response, right)) = sides else {
            if let Some((at, _)) = text.match_indices('~').nth(1) {
                let problem = format!("there can be no second formula, such as one for sigma. {ELSEWHERE}");
                return Err(source.error(&(at..at + 1), problem));
            }
            let problem = "expected `response ~ predictors`, with any `|` inside brackets as in `(1 | g)`";
            return Err(source.error(&whole?.span, problem));
        };
        refuse_additions(&source, response, right)?;
        // The response, an offset, the weights or a grouping factor would make a senseless predictor.
        let mut taken = names_in(response);
        taken.extend(weights);
        right.walk(&mut |part| match part.sides_of(Operator::Or).or(part.sides_of(Operator::DoubleOr)) {
            Some((_, factors)) => taken.extend(names_in(factors)),
            None if part.call_of("offset").is_some() => taken.extend(names_in(part)),
            None => {}
        });
        let taken: Vec<&String> = taken.into_iter().filter_map(|name| known_column(name, columns)).collect();
        let mut expander = Expander {
            formula: Self {
                source,
                response: response.clone(),
                variables: Vec::new(),
                fixed: Vec::new(),
                groupings: Vec::new(),
                offsets: Vec::new(),
                weights: weights.map(str::to_owned),
                rules: Rules::default(),
            },
            columns,
            dot: columns.iter().filter(|name| !name.is_empty() && !taken.contains(name)).collect(),
            indices: HashMap::new(),
            legacy,
            intercept: true,
            subtracting: false,
        };
        expander.formula.fixed = expander.predictor(right, true)?;
        Ok(expander.formula)
    }

    /// The variables that some term uses, and the offsets.
    pub(crate) fn predictors(&self) -> impl Iterator<Item = &Expression> {
        let varying = self.groupings.iter().flat_map(|group| group.effects.iter().chain([&group.factors]));
        let mut used: Vec<usize> = self.fixed.iter().chain(varying).flatten().copied().collect();
        used.sort_unstable();
        used.dedup();
        used.into_iter().map(|index| &self.variables[index].expression).chain(&self.offsets)
    }

    /// A product of variables as it is written, such as `a:b`.
    pub fn name(&self, term: &Term) -> String {
        Vec::from_iter(term.iter().map(|&index| self.variables[index].name.as_str())).join(":")
    }
}

/// Refuses what brms adds to a formula, and says what takes its place.
fn refuse_additions(source: &Source, response: &Expression, right: &Expression) -> Result<()> {
    let mut parts = Vec::new();
    [response, right].into_iter().for_each(|side| side.walk(&mut |part| parts.push(part)));
    for part in parts {
        source.refuse_beyond(part)?;
        if part.call_of("trials").is_some() {
            return Err(source.error(&part.span, "write the response as `cbind(successes, failures)`"));
        }
        if part.call_of("weights").is_some() {
            return Err(source.error(&part.span, "name the column of weights with --weights"));
        }
    }
    Ok(())
}

fn names_in(expression: &Expression) -> Vec<&str> {
    let mut names = Vec::new();
    expression.walk(&mut |part| {
        if let Kind::Name(name) = &part.kind {
            names.push(name.as_str());
        }
    });
    names
}

pub(crate) fn sorted(term: &[usize]) -> Term {
    let mut term = term.to_vec();
    term.sort_unstable();
    term
}

fn distinct(terms: impl IntoIterator<Item = Term>) -> Terms {
    let mut seen = HashSet::new();
    terms.into_iter().filter(|term| seen.insert(sorted(term))).collect()
}

fn product(a: &[usize], b: &[usize]) -> Term {
    a.iter().chain(b.iter().filter(|variable| !a.contains(variable))).copied().collect()
}

struct Expander<'a> {
    formula: Formula,
    columns: &'a [String],
    dot: Vec<&'a String>,
    indices: HashMap<String, usize>,
    /// Under the legacy rules the intercept is a term like any other, so brackets confine `- 1`, and `(1 + x):z`
    /// has the term `z`.
    legacy: bool,
    /// As in R, the last 0 or 1 in a predictor decides this, however deep in brackets it stands.
    intercept: bool,
    /// Whether the part in hand is being taken away, which makes a 1 act as a 0.
    subtracting: bool,
}

impl Expander<'_> {
    fn refuse<T>(&self, part: &Expression, problem: &str) -> Result<T> {
        Err(self.formula.source.error(&part.span, problem))
    }

    /// A sum, which has an intercept unless it says otherwise.
    fn predictor(&mut self, sum: &Expression, outermost: bool) -> Result<Terms> {
        let outer = std::mem::replace(&mut self.intercept, true);
        let mut terms = if self.legacy { vec![Vec::new()] } else { Vec::new() };
        self.add(&mut terms, sum, true, outermost)?;
        if std::mem::replace(&mut self.intercept, outer) && !self.legacy {
            terms.push(Vec::new());
        }
        let mut terms = distinct(terms);
        terms.sort_by_key(Vec::len);
        Ok(terms)
    }

    /// Adds `part` to `terms`, or takes it away. Offsets and groups may stand only in the `outermost` sum.
    fn add(&mut self, terms: &mut Terms, part: &Expression, adding: bool, outermost: bool) -> Result<()> {
        let (changed, adding) = match &part.kind {
            Kind::Chain(first, rest) if matches!(rest[0].0, Operator::Plus | Operator::Minus) => {
                self.add(terms, first, adding, outermost)?;
                return rest.iter().try_for_each(|(operator, operand)| {
                    self.add(terms, operand, adding == (*operator == Operator::Plus), outermost)
                });
            }
            Kind::Negative(inner) if self.legacy => return self.add(terms, inner, !adding, outermost),
            // A sign takes its operand away from nothing, which matters only to the intercept.
            Kind::Negative(inner) => return self.add(&mut Vec::new(), inner, !adding, false),
            Kind::Number(value) if *value == 0.0 || *value == 1.0 => {
                if !self.legacy {
                    self.intercept = (adding != self.subtracting) == (*value == 1.0);
                    return Ok(());
                }
                (vec![Vec::new()], adding == (*value == 1.0))
            }
            Kind::Call(name, _) if name == "offset" && outermost && adding => {
                let Formula { source, offsets, .. } = &mut self.formula;
                let offset = source.argument(part)?;
                let is_same = |other| essence(&source.spelling(other)).eq(essence(&source.spelling(offset)));
                if self.legacy || !offsets.iter().any(is_same) {
                    offsets.push(offset.clone());
                }
                return Ok(());
            }
            Kind::Parentheses(inner) if outermost && adding && self.grouping(inner)? => return Ok(()),
            _ => {
                self.subtracting ^= !adding;
                let expanded = self.expand(part)?;
                self.subtracting ^= !adding;
                (expanded, adding)
            }
        };
        if adding {
            terms.extend(changed);
        } else {
            let removed: HashSet<Term> = changed.iter().map(|term| sorted(term)).collect();
            terms.retain(|term| !removed.contains(&sorted(term)));
        }
        self.check_size(terms.len(), part)
    }

    fn check_size(&self, terms: usize, part: &Expression) -> Result<()> {
        if terms > MOST_TERMS {
            return self.refuse(part, &format!("this expands to more than {MOST_TERMS} terms"));
        }
        Ok(())
    }

    /// Records `effects | factors`, if that is what `inner` is.
    fn grouping(&mut self, inner: &Expression) -> Result<bool> {
        let correlated = inner.sides_of(Operator::Or);
        let Some((left, right)) = correlated.or(inner.sides_of(Operator::DoubleOr)) else { return Ok(false) };
        let effects = self.predictor(left, false)?;
        let groups = self.expand(right)?;
        if effects.is_empty() || groups.is_empty() || groups.iter().any(Vec::is_empty) {
            return self.refuse(inner, "expected effects and a grouping factor, as in `(1 + x | g)`");
        }
        self.check_size(self.formula.groupings.len() + groups.len() * effects.len(), inner)?;
        for factors in groups {
            let correlated = correlated.is_some();
            self.formula.groupings.push(Grouping { effects: effects.clone(), factors, correlated });
        }
        Ok(true)
    }

    fn expand(&mut self, part: &Expression) -> Result<Terms> {
        match &part.kind {
            Kind::Dot => {
                let column =
                    |name: &&String| Expression { kind: Kind::Name((*name).clone()), ..part.clone() };
                let columns: Vec<Expression> = self.dot.iter().map(column).collect();
                Ok(columns.iter().map(|column| vec![self.variable(column, true)]).collect())
            }
            Kind::Call(name, _) if name == "offset" => self.refuse(part, "an offset can only be added"),
            Kind::Name(name) if known_column(name, self.columns).is_none() => {
                Err(unknown_column(&self.formula.source, part, name, self.columns))
            }
            Kind::Call(name, _) if name == "c" => self.refuse(part, "put a comparison inside `I()`"),
            Kind::Name(_) | Kind::Call(..) => Ok(vec![vec![self.variable(part, false)]]),
            Kind::Parentheses(inner) => self.expand(inner),
            Kind::Chain(first, rest) => match rest[0].0 {
                Operator::Plus | Operator::Minus => {
                    let mut terms = Vec::new();
                    self.add(&mut terms, part, true, false)?;
                    Ok(distinct(terms))
                }
                Operator::Times | Operator::Divide | Operator::In | Operator::Colon | Operator::Power => {
                    let first = self.expand(first)?;
                    rest.iter()
                        .try_fold(first, |left, (operator, right)| self.combine(left, *operator, right))
                }
                Operator::Or | Operator::DoubleOr => {
                    self.refuse(part, "a group term stands alone in brackets, as in `y ~ x + (1 | g)`")
                }
                _ => self.refuse(part, "put a comparison inside `I()`"),
            },
            Kind::Text(_) => self.refuse(part, "put backticks, not quotes, around the name of a column"),
            _ => self.refuse(part, "put arithmetic inside `I()`; the only numbers in a formula are 0 and 1"),
        }
    }

    fn combine(&mut self, left: Terms, operator: Operator, operand: &Expression) -> Result<Terms> {
        let cross = |this: &Self, left: &Terms, right: &Terms| -> Result<Terms> {
            this.check_size(left.len() * right.len() / 4, operand)?;
            Ok(left.iter().flat_map(|a| right.iter().map(|b| product(a, b))).collect())
        };
        if operator == Operator::Power {
            return match operand.kind {
                _ if left.len() < 2 => {
                    self.refuse(operand, "`^` crosses terms; a square is written `I(x^2)`")
                }
                Kind::Number(degree) if degree.fract() == 0.0 && (1.0..=10.0).contains(&degree) => {
                    (1..degree as usize).try_fold(left.clone(), |terms, _| {
                        let crossed = cross(self, &terms, &left)?;
                        Ok(distinct(terms.into_iter().chain(crossed)))
                    })
                }
                _ => self.refuse(operand, "the degree must be a whole number from 1 to 10"),
            };
        }
        let right = self.expand(operand)?;
        if !self.legacy && (left.is_empty() || right.is_empty()) {
            return self.refuse(operand, "one side of this product has no terms");
        }
        let together = |terms: &Terms| vec![terms.iter().fold(Vec::new(), |all, term| product(&all, term))];
        Ok(distinct(match operator {
            Operator::In => cross(self, &left, &together(&right))?,
            Operator::Colon => cross(self, &left, &right)?,
            Operator::Times => {
                [cross(self, &left, &right)?, right, left].into_iter().rev().flatten().collect()
            }
            _ => {
                let outer = together(&left);
                [left, cross(self, &outer, &right)?].concat()
            }
        }))
    }

    fn variable(&mut self, expression: &Expression, implicit: bool) -> usize {
        let Formula { source, variables, .. } = &mut self.formula;
        let spelling = source.spelling(expression);
        let key = match expression.kind {
            Kind::Name(_) => format!("`{spelling}"),
            _ => format!("{:?}{}", names_in(expression), spelling.replace(char::is_whitespace, "")),
        };
        let index = *self.indices.entry(key).or_insert(variables.len());
        if index == variables.len() {
            let name = source.spelling(expression.unfactored());
            variables.push(Variable { expression: expression.clone(), name, implicit });
        }
        variables[index].implicit &= implicit;
        index
    }
}
