//! Evaluates expressions on chosen rows of a table.

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::HashMap;

use ububu_core::{Error, Result};
use unicode_normalization::UnicodeNormalization;

use super::factor::Factor;
use super::rules::Rules;
use crate::expression::{Expression, Kind, Operator, Source, not};
use crate::message::{input, quoted, suggestion};
use crate::table::{Column, Labels, Origin, Table, Values};

/// What the training rows settle for new ones.
#[derive(Clone, Debug, Default)]
pub struct Learnt {
    /// The mean and sd that each `scale()`, `mean()` or `sd()` found, by its place in the formula.
    pub(super) moments: HashMap<usize, (f64, f64)>,
    /// By the name of the column.
    pub(super) levels: HashMap<String, Trained>,
}

/// The levels that a column had in the training rows.
#[derive(Clone, Debug)]
pub(crate) struct Trained {
    pub levels: Vec<String>,
    pub is_text: bool,
}

/// Text in Unicode's composed form, so that `é` is the same whether it is one character or two.
pub(crate) fn composed(text: &str) -> String {
    if text.is_ascii() { text.to_owned() } else { text.nfc().collect() }
}

/// What a frame's rows are for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Stage {
    Filter,
    Fit,
    Predict,
}

/// The mean and the sample sd, which is zero for one value.
pub fn moments(values: &[f64]) -> (f64, f64) {
    // Measuring from the first value makes a constant column's sd exactly zero.
    let (origin, count) = (values[0], values.len() as f64);
    let shift = values.iter().map(|value| value - origin).sum::<f64>() / count;
    let squares: f64 = values.iter().map(|value| (value - origin - shift).powi(2)).sum();
    (origin + shift, (squares / (count - 1.0).max(1.0)).sqrt())
}

/// The name among the `columns` that is the same text as `name`, in any Unicode form.
pub(super) fn known_column<'a>(name: &str, columns: &'a [String]) -> Option<&'a String> {
    let exact = columns.iter().find(|known| *known == name);
    exact.or_else(|| columns.iter().find(|known| composed(known) == composed(name)))
}

pub(super) fn unknown_column(source: &Source, at: &Expression, name: &str, columns: &[String]) -> Error {
    source.error(&at.span, format!("there is no column {}; {}", quoted(name), suggestion(name, columns)))
}

/// Some rows of a table, and the text whose expressions are evaluated on them.
pub struct Frame<'a> {
    pub(crate) table: &'a Table,
    pub(crate) source: &'a Source,
    /// Each one's place in the table.
    pub rows: Vec<usize>,
    pub(crate) rules: &'a Rules,
    pub(crate) stage: Stage,
    pub(crate) learnt: RefCell<Learnt>,
    /// What the user should know of how the rows were read.
    notes: RefCell<Vec<String>>,
}

impl<'a> Frame<'a> {
    /// Every row of a table.
    pub(crate) fn new(table: &'a Table, source: &'a Source, rules: &'a Rules, stage: Stage) -> Self {
        let rows = (0..table.rows()).collect();
        Self { table, source, rows, rules, stage, learnt: RefCell::default(), notes: RefCell::default() }
    }

    /// Adds a note, unless it is there.
    pub fn note(&self, note: String) {
        if !self.notes.borrow().contains(&note) {
            self.notes.borrow_mut().push(note);
        }
    }

    /// What the rows settled for new ones, and the notes.
    pub fn finish(self) -> (Learnt, Vec<String>) {
        (self.learnt.take(), self.notes.take())
    }

    /// A part of the formula as it was written.
    pub fn spelling(&self, expression: &Expression) -> String {
        self.source.spelling(expression)
    }

    /// An error that points at a part of the formula.
    pub fn error(&self, at: &Expression, problem: impl std::fmt::Display) -> Error {
        self.source.error(&at.span, problem)
    }

    /// The place in the table of one of the frame's rows.
    pub fn place(&self, row: usize) -> String {
        self.table.place(self.rows[row])
    }

    /// The column that an expression names, if it is a bare name.
    pub(crate) fn column(&self, expression: &Expression) -> Result<Option<&'a Column>> {
        let Kind::Name(name) = &expression.kind else { return Ok(None) };
        let names = self.table.names();
        let name =
            known_column(name, names).ok_or_else(|| unknown_column(self.source, expression, name, names))?;
        match self.table.column(name) {
            Some(_) if names.iter().filter(|other| *other == name).count() > 1 => {
                Err(input!("more than one column is named {}", quoted(name)))
            }
            Some(Column(Values::Unreadable(_, problem))) => Err(input!("column {}: {problem}", quoted(name))),
            column => Ok(column),
        }
    }

    /// Whether an expression is a factor unless told otherwise.
    pub fn is_factor(&self, expression: &Expression) -> Result<bool> {
        let text = match self.column(expression)? {
            Some(Column(Values::Labels(labels))) => labels.origin != Origin::Amounts,
            _ => false,
        };
        Ok(text || expression.call_of("factor").is_some() || expression.chooses_text())
    }

    /// Whether an expression is `TRUE` or `FALSE`.
    pub(crate) fn is_logical(&self, expression: &Expression) -> Result<bool> {
        Ok(match &expression.kind {
            Kind::Parentheses(inner) => self.is_logical(inner)?,
            Kind::Call(name, _) if name == "I" => self.is_logical(self.source.argument(expression)?)?,
            Kind::Not(_) => true,
            Kind::Chain(_, rest) => rest[0].0.is_logical(),
            _ => {
                matches!(self.column(expression)?, Some(Column(Values::Numbers(numbers))) if numbers.logical)
            }
        })
    }

    /// A factor or a truth value in a term. The levels of a truth value are always `FALSE` and `TRUE`.
    pub(crate) fn term_factor(&self, expression: &Expression) -> Result<Factor> {
        if self.is_logical(expression)? { self.truths(expression) } else { self.factor(expression) }
    }

    /// An expression as the factor of `FALSE` and `TRUE`, for which 0 and 1 may stand.
    pub(crate) fn truths(&self, expression: &Expression) -> Result<Factor> {
        let values = self.finite_numbers(expression)?;
        if let Some(row) = values.iter().position(|&value| value != 0.0 && value != 1.0) {
            let (name, place) = (quoted(&self.source.spelling(expression)), self.place(row));
            return Err(input!("{name} should be TRUE or FALSE, but {place} has {}", values[row]));
        }
        let codes = values.iter().map(|&value| value as u32).collect();
        Ok(Factor { levels: vec!["FALSE".into(), "TRUE".into()], codes })
    }

    /// An expression as a factor. No row may be missing.
    pub fn factor(&self, expression: &Expression) -> Result<Factor> {
        if expression.call_of("factor").is_some() {
            return self.arranged_factor(expression);
        }
        if expression.chooses_text() {
            return self.chosen_factor(expression);
        }
        let column = self.column(expression)?;
        if !matches!(column, Some(Column(Values::Labels(_)))) {
            let values = self.finite_numbers(expression)?;
            if column.is_none() {
                let labels = Labels::of_numbers(&values);
                let names: Vec<String> = labels.distinct.iter().map(|label| label.plain.clone()).collect();
                return Ok(Factor::new(&labels, &names, &Vec::from_iter(0..values.len()), false));
            }
        }
        match column.and_then(|column| Some((column, column.as_labels()?))) {
            Some((column, labels)) => self.column_factor(&self.source.spelling(expression), column, &labels),
            None => Err(self.source.error(&expression.span, "expected a column")),
        }
    }

    /// An expression as numbers, all of which must be finite.
    pub fn finite_numbers(&self, expression: &Expression) -> Result<Cow<'a, [f64]>> {
        let values = self.numbers(expression)?;
        let Some(row) = values.iter().position(|value| !value.is_finite()) else { return Ok(values) };
        let mut inputs = String::new();
        expression.walk(&mut |part| {
            if let (Kind::Name(name), true, Ok(values)) =
                (&part.kind, part.span != expression.span, self.numbers(part))
            {
                inputs += &format!(
                    "{} {} is {}",
                    if inputs.is_empty() { ", where" } else { " and" },
                    quoted(name),
                    values[row]
                );
            }
        });
        let name = quoted(&self.source.spelling(expression));
        Err(input!("{name} is not finite in {}: it is {}{inputs}", self.place(row), values[row]))
    }

    /// An expression as numbers, with NaN where a value is missing.
    pub(crate) fn numbers(&self, expression: &Expression) -> Result<Cow<'a, [f64]>> {
        let map = |inner: &Expression, function: &dyn Fn(f64) -> f64| -> Result<Vec<f64>> {
            Ok(self.numbers(inner)?.iter().map(|&value| function(value)).collect())
        };
        Ok(Cow::Owned(match &expression.kind {
            Kind::Number(value) => vec![*value; self.rows.len()],
            Kind::Name(name) => return self.column_numbers(name, expression),
            Kind::Text(_) | Kind::Dot => {
                return Err(self.source.error(&expression.span, "expected a number"));
            }
            Kind::Parentheses(inner) => return self.numbers(inner),
            Kind::Negative(inner) => map(inner, &|value| -value)?,
            Kind::Not(inner) => map(inner, &not)?,
            Kind::Chain(first, rest) => {
                if let Some(matches) = self.text_comparison(expression)? {
                    return Ok(matches.into());
                }
                if let Some((left, set)) = expression.sides_of(Operator::In) {
                    return Ok(self.membership(left, set)?.into());
                }
                let mut values = self.numbers(first)?.into_owned();
                for (operator, operand) in rest {
                    let apply = self.source.arithmetic(*operator, operand)?;
                    values.iter_mut().zip(&*self.numbers(operand)?).for_each(|(a, &b)| *a = apply(*a, b));
                }
                values
            }
            Kind::Call(name, _) => self.call(name, expression)?,
        }))
    }

    fn column_numbers(&self, name: &str, expression: &Expression) -> Result<Cow<'a, [f64]>> {
        match self.column(expression)?.map(|column| &column.0) {
            Some(Values::Numbers(numbers)) if self.rows.iter().copied().eq(0..numbers.values.len()) => {
                Ok(numbers.values[..].into())
            }
            Some(Values::Numbers(numbers)) => Ok(self.rows.iter().map(|&row| numbers.values[row]).collect()),
            Some(Values::Labels(labels)) => {
                let advice = match labels.origin {
                    Origin::Amounts => {
                        "; correct it, name it with --missing, or use factor() if these are labels"
                    }
                    _ => "",
                };
                let number = |&row: &usize| match labels.get(row) {
                    None => Ok(f64::NAN),
                    Some(label) => label.plain.parse().map_err(|_| {
                        let (name, label, place) = (quoted(name), quoted(&label.text), self.table.place(row));
                        input!("column {name} should hold numbers, but {place} has {label}{advice}")
                    }),
                };
                self.rows.iter().map(number).collect()
            }
            _ => Err(self.source.error(&expression.span, "expected a column")),
        }
    }
}
