//! The expected response in new rows.

use std::cell::RefCell;

use ububu_core::simd::{add_scaled, exp, vectorized};
use ububu_core::{ModelError, Quantities, Result, require};

use super::special::{logistic, normal_tail};
use super::{Link, Regression};
use crate::design::frame::{Frame, Stage};
use crate::design::{grouping_factor, offset, recode, used_columns};
use crate::message::{input, quoted};
use crate::table::Table;

/// The most predicted values.
const MOST_PREDICTIONS: usize = 100_000;

thread_local! {
    static REPORTED: RefCell<Vec<f64>> = const { RefCell::new(Vec::new()) };
}

/// The expected response in each row of a new table, as functions of a [`Regression`]'s coordinates.
///
/// They are named `prediction[1]`, `prediction[2]`, …. For the bernoulli and binomial families they are
/// probabilities of one trial. A categorical response has one for each class, as in `y[a]:prediction[1]`.
pub struct Predictions<'a> {
    model: &'a Regression,
    offset: Vec<f64>,
    columns: Vec<Vec<f64>>,
    /// A row, the index of a varying effect, and what multiplies it.
    effects: Vec<(usize, usize, f64)>,
}

impl Regression {
    /// Predictions for new rows, with the levels and the scalings of the training rows.
    pub fn predictions(&self, table: &Table) -> Result<Predictions<'_>> {
        let count = table.rows() * self.classes.len().max(1);
        let rule = format!("from 1 to {MOST_PREDICTIONS}");
        require((1..=MOST_PREDICTIONS).contains(&count), "the number of predictions", &rule, count)?;
        let formula = &self.formula;
        let table = &*table.without(&formula.rules.missing);
        let frame = Frame::new(table, &formula.source, &formula.rules, Stage::Predict);
        frame.learnt.replace(self.learnt.clone());
        for (name, column) in used_columns(&frame, formula, None)? {
            if let Some(row) = (0..table.rows()).find(|&row| column.is_missing(row)) {
                return Err(input!("{} is missing in {}", quoted(name), table.place(row)));
            }
        }
        let (mut columns, mut effects) = (Vec::new(), Vec::new());
        self.fixed.columns(&frame, formula, |_, values| {
            columns.push(values.to_vec());
            Ok(())
        })?;
        for (term, groups) in self.varying.iter().zip(&self.density.groups) {
            let codes = recode(
                &frame,
                &term.name,
                &grouping_factor(&frame, formula, &term.factors)?.1,
                &term.levels,
            )?;
            term.design.columns(&frame, formula, |k, values| {
                let index = |row: usize| groups.start + k * groups.count + codes[row] as usize;
                effects.extend(values.iter().enumerate().map(|(row, &value)| (row, index(row), value)));
                Ok(())
            })?;
        }
        Ok(Predictions { model: self, offset: offset(&frame, formula)?, columns, effects })
    }
}

impl Predictions<'_> {
    #[inline(always)]
    fn predict(&self, reported: &[f64], values: &mut [f64]) {
        let (rows, categorical) = (self.offset.len(), !self.model.classes.is_empty());
        values[..rows].fill(0.0);
        for (k, eta) in values.chunks_mut(rows).skip(usize::from(categorical)).enumerate() {
            eta.copy_from_slice(&self.offset);
            for (column, coefficient) in self.columns.iter().zip(&reported[k * self.columns.len()..]) {
                add_scaled(eta, *coefficient, column);
            }
        }
        for &(row, index, weight) in &self.effects {
            values[row] += weight * reported[index];
        }
        match self.model.link {
            _ if categorical => {
                for row in 0..rows {
                    let top = values[row..].iter().step_by(rows).fold(0.0, |top: f64, &eta| top.max(eta));
                    values[row..].iter_mut().step_by(rows).for_each(|eta| *eta = (*eta - top).exp());
                    let sum: f64 = values[row..].iter().step_by(rows).sum();
                    values[row..].iter_mut().step_by(rows).for_each(|weight| *weight /= sum);
                }
            }
            Link::Identity => {}
            Link::Log => values.iter_mut().for_each(|eta| *eta = exp(*eta)),
            Link::Logit => values.iter_mut().for_each(|eta| *eta = logistic(*eta)),
            Link::Probit => {
                for eta in values {
                    let (bell, factor) = normal_tail(eta.abs());
                    *eta = if *eta > 0.0 { 1.0 - bell * factor } else { bell * factor };
                }
            }
        }
    }
}

impl Quantities for Predictions<'_> {
    fn names(&self) -> Vec<String> {
        let rows = || (1..=self.offset.len()).map(|row| format!("prediction[{row}]"));
        match &self.model.classes[..] {
            [] => rows().collect(),
            classes => {
                classes.iter().flat_map(|class| rows().map(move |row| format!("{class}:{row}"))).collect()
            }
        }
    }

    fn evaluate(&self, x: &[f64], values: &mut [f64]) -> Result<(), ModelError> {
        REPORTED.with_borrow_mut(|reported| {
            reported.resize(x.len(), 0.0);
            self.model.report(x, reported);
            vectorized(
                #[inline(always)]
                || self.predict(reported, values),
            );
        });
        Ok(())
    }
}
