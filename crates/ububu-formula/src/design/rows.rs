//! Chooses the rows that a model is fitted to or predicts, and reads what is not in a design.

use std::collections::HashSet;

use ububu_core::Result;

use super::factor::Factor;
use super::formula::{Formula, Term};
use super::frame::{Frame, Learnt, Stage, known_column};
use crate::expression::{Expression, Kind, Source};
use crate::message::{input, listed, quoted, suggestion};
use crate::table::{Column, Table};

impl<'a> Frame<'a> {
    /// The rows that a model is fitted to, with notes on those left out.
    pub fn training(table: &'a Table, formula: &'a Formula, filter: Option<&str>) -> Result<Self> {
        let mut frame = Self::new(table, &formula.source, &formula.rules, Stage::Fit);
        if frame.rows.is_empty() {
            return Err(input!("the table has no rows"));
        }
        if let Some(filter) = filter {
            frame.filter(filter)?;
        }
        let weights = formula.weights.as_ref().map(|name| frame.named(name, "weights")).transpose()?;
        let expressions = [&formula.response].into_iter().chain(formula.predictors()).chain(&weights);
        frame.drop_incomplete(&names_in(expressions))?;
        if let Some(name) = &formula.weights {
            let weights = frame.weights(name)?;
            let kept = frame.rows.iter().zip(&weights).filter(|(_, weight)| **weight > 0.0);
            frame.rows = kept.map(|(&row, _)| row).collect();
            match weights.len() - frame.rows.len() {
                0 => {}
                1 => frame.note("dropped 1 row whose weight is 0".into()),
                dropped => frame.note(format!("dropped {dropped} rows whose weight is 0")),
            }
        }
        Ok(frame)
    }

    /// Every row of a table, to be read with what the training rows settled. None may have a missing value.
    pub fn predicted(table: &'a Table, formula: &'a Formula, learnt: &Learnt) -> Result<Self> {
        let frame = Self::new(table, &formula.source, &formula.rules, Stage::Predict);
        frame.learnt.replace(learnt.clone());
        // A column that is absent is an error only once it is needed.
        for name in names_in(formula.predictors()).into_iter().filter(|name| frame.has(name)) {
            frame.require_complete(name)?;
        }
        Ok(frame)
    }

    fn filter(&mut self, filter: &str) -> Result<()> {
        let source = Source::new("row filter", filter);
        let condition = source.parse_for(self.table.names())?;
        let kept =
            Frame::new(self.table, &source, self.rules, Stage::Filter).numbers(&condition)?.into_owned();
        if kept.iter().any(|&value| value != 0.0 && value != 1.0 && !value.is_nan()) {
            return Err(source.error(&condition.span, "expected a condition, such as `x > 0`"));
        }
        self.rows.retain(|&row| kept[row] == 1.0);
        if self.rows.is_empty() {
            return Err(source.error(&condition.span, "no row meets this condition"));
        }
        let (count, all) = (self.rows.len(), self.table.rows());
        self.note(format!("{count} of {all} rows meet the condition {}", filter.trim()));
        Ok(())
    }

    fn drop_incomplete(&mut self, names: &[&Expression]) -> Result<()> {
        let (before, mut gappy, mut columns) = (self.rows.len(), Vec::new(), Vec::<&Column>::new());
        for &name in names {
            if let Some(column) = self.column(name)?
                && self.rows.iter().any(|&row| column.is_missing(row))
            {
                gappy.push(self.spelling(name));
                columns.push(column);
            }
        }
        self.rows.retain(|&row| !columns.iter().any(|column| column.is_missing(row)));
        if self.rows.is_empty() {
            return Err(input!("every row has a missing value in {}", listed(&gappy)));
        }
        match before - self.rows.len() {
            0 => {}
            1 => self.note(format!("dropped 1 row with a missing value in {}", listed(&gappy))),
            dropped => self.note(format!("dropped {dropped} rows with missing values in {}", listed(&gappy))),
        }
        Ok(())
    }

    fn require_complete(&self, name: &Expression) -> Result<()> {
        let column = self.column(name)?;
        match self.rows.iter().position(|&row| column.is_some_and(|column| column.is_missing(row))) {
            Some(row) => Err(input!("{} is missing in {}", quoted(&self.spelling(name)), self.place(row))),
            None => Ok(()),
        }
    }

    fn has(&self, name: &Expression) -> bool {
        known_column(&self.spelling(name), self.table.names()).is_some()
    }

    /// The column that an option names for some `purpose`.
    fn named(&self, name: &str, purpose: &str) -> Result<Expression> {
        let expression = Expression { kind: Kind::Name(name.to_owned()), span: 0..0 };
        if !self.has(&expression) {
            let advice = suggestion(name, self.table.names());
            return Err(input!("there is no column {} for the {purpose}; {advice}", quoted(name)));
        }
        Ok(expression)
    }

    /// A column of weights, of which none is negative and one at least is positive.
    pub fn weights(&self, name: &str) -> Result<Vec<f64>> {
        /// Beyond this, rounding would drown the log likelihood's differences.
        const LARGEST: f64 = 1e12;
        let expression = self.named(name, "weights")?;
        self.require_complete(&expression)?;
        let weights = self.numbers(&expression)?.into_owned();
        if let Some(row) = weights.iter().position(|weight| !(0.0..=LARGEST).contains(weight)) {
            let (name, place) = (quoted(name), self.place(row));
            return Err(input!(
                "{name} is {} in {place}, but a weight must be from 0 to 10^12",
                weights[row]
            ));
        }
        if weights.iter().all(|&weight| weight == 0.0) {
            return Err(input!("every weight in {} is 0", quoted(name)));
        }
        Ok(weights)
    }

    /// A column that an option names, as a factor.
    pub fn named_factor(&self, name: &str, purpose: &str) -> Result<Factor> {
        let expression = self.named(name, purpose)?;
        self.require_complete(&expression)?;
        self.term_factor(&expression)
    }

    /// The sum of a formula's offsets in each row.
    pub fn offset(&self, formula: &Formula) -> Result<Vec<f64>> {
        let mut sum = vec![0.0; self.rows.len()];
        for offset in &formula.offsets {
            ububu_core::simd::add_scaled(&mut sum, 1.0, &self.finite_numbers(offset)?);
        }
        Ok(sum)
    }

    /// Whether the table has every column that a group term's `factors` read.
    pub fn has_grouping(&self, formula: &Formula, factors: &Term) -> bool {
        let expressions = factors.iter().map(|&index| &formula.variables[index].expression);
        names_in(expressions).into_iter().all(|name| self.has(name))
    }

    /// The factor that a group term's `factors` make together.
    pub fn grouping(&self, formula: &Formula, factors: &Term) -> Result<Factor> {
        let part = |index: usize| self.factor(&formula.variables[index].expression);
        factors[1..].iter().try_fold(part(factors[0])?, |all, &next| Ok(all.crossed_with(&part(next)?)))
    }

    /// The codes of a factor's rows among the training `levels`.
    pub fn recode(&self, name: &str, factor: &Factor, levels: &[String]) -> Result<Vec<u32>> {
        let codes = factor.places_among(levels);
        let code = |(row, &code): (usize, &u32)| {
            codes[code as usize].ok_or_else(|| {
                let (name, level, place) =
                    (quoted(name), quoted(&factor.levels[code as usize]), self.place(row));
                input!(
                    "{name} has the level {level} in {place}, but the model was fitted to {}",
                    listed(levels)
                )
            })
        };
        factor.codes.iter().enumerate().map(code).collect()
    }
}

/// The columns that some expressions read, each once.
fn names_in<'a>(expressions: impl Iterator<Item = &'a Expression>) -> Vec<&'a Expression> {
    let (mut names, mut seen) = (Vec::new(), HashSet::new());
    for expression in expressions {
        // A reference level may be written without quotes, and `T` and `F` may stand for `TRUE` and `FALSE`.
        let mut switches = Vec::new();
        expression.unfactored().walk(&mut |part| match &part.kind {
            Kind::Call(_, arguments) => {
                let keywords = arguments.iter().filter(|(keyword, _)| keyword.is_some());
                switches.extend(keywords.map(|(_, argument)| &argument.span));
            }
            Kind::Name(name) if ["T", "F"].contains(&name.as_str()) && switches.contains(&&part.span) => {}
            Kind::Name(name) if seen.insert(name) => names.push(part),
            _ => {}
        });
    }
    names
}
