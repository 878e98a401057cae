//! The functions that only a table's columns have, with the arguments that R gives them.

use ububu_core::Result;

use super::factor::Factor;
use super::frame::{Frame, Stage, moments};
use crate::expression::evaluate::constant;
use crate::expression::{Expression, Kind, Operator};
use crate::message::{input, quoted};
use crate::table::{Column, Origin, Values};

/// The functions that stand only as a term or a response, or as another's argument.
const STRUCTURAL: [&str; 7] = ["bs", "c", "cbind", "factor", "ns", "offset", "poly"];
const OTHERS: [&str; 6] = ["days", "ifelse", "mean", "relevel", "scale", "sd"];

impl Expression {
    /// Whether this is an `ifelse` with text for an outcome.
    pub(super) fn chooses_text(&self) -> bool {
        let is_text =
            |(_, outcome): &(_, Self)| matches!(outcome.kind, Kind::Text(_)) || outcome.chooses_text();
        self.call_of("ifelse").is_some_and(|arguments| arguments[1..].iter().any(is_text))
    }
}

impl Frame<'_> {
    /// A call as numbers.
    pub(super) fn call(&self, name: &str, call: &Expression) -> Result<Vec<f64>> {
        match name {
            "days" => self.days(self.source.argument(call)?),
            "ifelse" => self.choose(call, f64::NAN, |outcome| Ok(self.numbers(outcome)?.into_owned())),
            "mean" | "sd" => {
                // Rows with missing values are always left out.
                let (inner, _) = self.source.arguments(call, ["x", "na.rm"], 1)?;
                let (mean, sd) = self.moments(call, &self.numbers(inner)?);
                Ok(vec![if name == "mean" { mean } else { sd }; self.rows.len()])
            }
            "scale" => self.scale(call),
            _ if STRUCTURAL.contains(&name) => Err(self.error(call, format!("`{name}()` cannot stand here"))),
            _ => {
                let function = self.source.function(name, call, &[&STRUCTURAL[..], &OTHERS].concat())?;
                Ok(self.numbers(self.source.argument(call)?)?.iter().map(|&value| function(value)).collect())
            }
        }
    }

    /// The mean and sd that a call finds in the training rows.
    fn moments(&self, call: &Expression, values: &[f64]) -> (f64, f64) {
        *self.learnt.borrow_mut().moments.entry(call.span.start).or_insert_with(|| {
            let known = Vec::from_iter(values.iter().copied().filter(|value| !value.is_nan()));
            if known.is_empty() { (f64::NAN, f64::NAN) } else { moments(&known) }
        })
    }

    fn scale(&self, call: &Expression) -> Result<Vec<f64>> {
        let (inner, [_, centre, scale]) = self.source.arguments(call, ["x", "center", "scale"], 3)?;
        // Each is a number, or `None` for the data's own.
        let setting = |argument: Option<&Expression>, off: f64| match argument {
            None => Ok(None),
            Some(argument) => match self.source.switch(argument) {
                Ok(is_on) => Ok((!is_on).then_some(off)),
                Err(_) => constant(self.source, argument).map(Some),
            },
        };
        let (centre, scale) = (setting(centre, 0.0)?, setting(scale, 1.0)?);
        let values = self.finite_numbers(inner)?;
        let (mean, sd) = moments(&values);
        let (centre, count) = (centre.unwrap_or(mean), values.len() as f64);
        // R divides by the root mean square about the centre, whichever that is.
        let spread = sd.hypot((mean - centre) * (count / (count - 1.0).max(1.0)).sqrt());
        let own = (centre, scale.unwrap_or(spread));
        let (centre, scale) = *self.learnt.borrow_mut().moments.entry(call.span.start).or_insert(own);
        if scale == 0.0 {
            return Err(self.error(inner, "this is constant, so it cannot be scaled"));
        }
        Ok(values.iter().map(|value| (value - centre) / scale).collect())
    }

    /// `ifelse`, where `read` gives an outcome in every row.
    fn choose<T: Clone>(
        &self,
        call: &Expression,
        missing: T,
        read: impl Fn(&Expression) -> Result<Vec<T>>,
    ) -> Result<Vec<T>> {
        let (test, [_, Some(yes), Some(no)]) = self.source.arguments(call, ["test", "yes", "no"], 3)? else {
            return Err(self.error(call, "expected `ifelse(test, yes, no)`"));
        };
        let outcomes = read(yes)?.into_iter().zip(read(no)?);
        let pick = |(&test, (yes, no)): (&f64, _)| match test {
            0.0 => no,
            _ if test.is_nan() => missing.clone(),
            _ => yes,
        };
        Ok(self.numbers(test)?.iter().zip(outcomes).map(pick).collect())
    }

    /// The text in each row of an `ifelse` or its outcome. It is empty where a test is missing.
    fn texts(&self, expression: &Expression) -> Result<Vec<String>> {
        match &expression.kind {
            Kind::Text(text) => Ok(vec![text.clone(); self.rows.len()]),
            _ if expression.chooses_text() => {
                self.choose(expression, String::new(), |outcome| self.texts(outcome))
            }
            _ => {
                let Factor { levels, codes } = self.factor(expression)?;
                Ok(codes.into_iter().map(|code| levels[code as usize].clone()).collect())
            }
        }
    }

    /// An `ifelse` with text for an outcome.
    pub(super) fn chosen_factor(&self, call: &Expression) -> Result<Factor> {
        let texts = self.texts(call)?;
        if let Some(row) = texts.iter().position(String::is_empty) {
            return Err(input!("{} has no value in {}", quoted(&self.spelling(call)), self.place(row)));
        }
        let column = Column::labels(texts);
        let labels = column.as_labels().expect("the column holds labels");
        let names = Vec::from_iter(labels.distinct.iter().map(|label| label.text.clone()));
        Ok(Factor::new(&labels, &names, &Vec::from_iter(0..self.rows.len()), false))
    }

    /// `left %in% set`.
    pub(super) fn membership(&self, left: &Expression, set: &Expression) -> Result<Vec<f64>> {
        let mut found = vec![0.0; self.rows.len()];
        for entry in set.entries() {
            let matches = if let Some((first, last)) = entry.sides_of(Operator::Colon) {
                let (first, last) = (constant(self.source, first)?, constant(self.source, last)?);
                let is_in = |x: f64| (x - first).fract() == 0.0 && (x - first) * (x - last) <= 0.0;
                self.numbers(left)?.iter().map(|&x| if x.is_nan() { x } else { is_in(x).into() }).collect()
            } else {
                if !matches!(entry.kind, Kind::Text(_)) {
                    constant(self.source, entry)?;
                }
                let kind = Kind::Chain(left.clone().into(), vec![(Operator::Equal, entry.clone())]);
                self.numbers(&Expression { kind, span: entry.span.clone() })?.into_owned()
            };
            for (found, matches) in found.iter_mut().zip(matches) {
                *found = if matches == 0.0 { *found } else { matches };
            }
        }
        Ok(found)
    }

    fn factor_arguments<'a>(
        &self,
        call: &'a Expression,
    ) -> Result<(&'a Expression, [Option<&'a Expression>; 4])> {
        self.source.arguments(call, ["x", "levels", "ref", "ordered"], 2)
    }

    /// A call of `factor`.
    pub(super) fn arranged_factor(&self, call: &Expression) -> Result<Factor> {
        let (inner, [_, levels, reference, _]) = self.factor_arguments(call)?;
        let mut factor = self.factor(inner)?;
        // New rows take the order of the training rows.
        if self.stage == Stage::Predict {
            return Ok(factor);
        }
        if let Some(levels) = levels {
            let mut order = Vec::new();
            for entry in levels.entries() {
                let level = self.level(entry, &factor.levels)?;
                if order.contains(&level) {
                    return Err(self.error(entry, "this level is listed twice"));
                }
                order.push(level);
            }
            if let Some(absent) = (0..factor.levels.len()).find(|level| !order.contains(level)) {
                return Err(
                    self.error(levels, format!("the level {} is not listed", quoted(&factor.levels[absent])))
                );
            }
            factor.begin_with(&order);
        }
        if let Some(reference) = reference {
            factor.begin_with(&[self.level(reference, &factor.levels)?]);
        }
        Ok(factor)
    }

    /// Whether the user gave a factor's levels their order, in the formula or in the column.
    pub fn is_ordered(&self, expression: &Expression) -> Result<bool> {
        if expression.call_of("factor").is_some() {
            let (inner, [_, levels, ..]) = self.factor_arguments(expression)?;
            return Ok(levels.is_some() || self.is_ordered(inner)?);
        }
        let is_declared =
            |column: &Column| matches!(&column.0, Values::Labels(labels) if labels.origin == Origin::Ordered);
        Ok(!self.rules.legacy && self.column(expression)?.is_some_and(is_declared))
    }
}
