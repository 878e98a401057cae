//! The training rows one by one, for cross-validation and predictive checks.

use std::ops::Range;

use ububu_core::{Result, Stream, require};
use ububu_formula::{Frame, Table};

use super::kernels::tiles::{ROWS, Tiles};
use super::likelihood::tally::{Double, RowModel};
use super::linear::Linear;
use super::model::Regression;
use super::specification::response::Response;

/// The rows that a [`Regression`] was fitted to.
///
/// Its methods take one draw of the `reported` parameters, in the order of the regression's names. Any further
/// entries are ignored. They write one entry for each row.
pub struct Observations {
    name: String,
    rows: Vec<usize>,
    response: Response,
    prepared: Tiles,
    linear: Linear,
    model: RowModel,
    /// Where the family's own parameters lie among the reported ones.
    own: Range<usize>,
}

impl Regression {
    /// The rows that were used of the `table`, which must be the one that was fitted. They hold a copy of the design.
    pub fn observations(&self, table: &Table) -> Result<Observations> {
        let (formula, model) = (&self.formula, self.row_model.clone());
        let table = &*formula.rules.read(table);
        let frame = Frame::training(table, formula, self.specification.filter.as_deref())?;
        let rule = format!("{}, as when it was fitted", self.rows);
        require(frame.rows.len() == self.rows, "the number of rows used", &rule, frame.rows.len())?;
        let response = Response::read(&frame, formula, self.specification.family)?;
        let rule = format!("{}, as when it was fitted", self.classes.len());
        require(response.classes == self.classes, "the number of classes", &rule, response.classes.len())?;
        Ok(Observations {
            name: frame.spelling(formula.response.unfactored()),
            prepared: response.as_slices().tiles(&model)?,
            linear: Linear::new(self, &frame, None)?,
            rows: frame.rows,
            response,
            model,
            own: self.own(),
        })
    }
}

impl Observations {
    /// The response as the formula has it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Each row's place in the table, from 0.
    pub fn rows(&self) -> &[usize] {
        &self.rows
    }

    /// Each row's response: a number, a count of successes, or a class from 0.
    pub fn response(&self) -> &[f64] {
        &self.response.y
    }

    fn predictors(&self, reported: &[f64]) -> Vec<f64> {
        let mut etas = vec![0.0; self.linear.predictors * self.rows.len()];
        self.linear.evaluate(reported, &mut etas);
        etas
    }

    /// Writes each row's normalised log likelihood, times its weight.
    pub fn log_likelihood(&self, reported: &[f64], values: &mut [f64]) {
        let (etas, own) = (self.predictors(reported), &reported[self.own.clone()]);
        let (Response { y, trials, weights, .. }, outcome) = (&self.response, &self.model.outcome);
        let mut space = vec![[0.0; ROWS]; self.linear.predictors + Double::space(&self.model)];
        let (strips, space) = space.split_at_mut(self.linear.predictors);
        let mut tally = Double::new(&self.model, true, space);
        tally.open_at(own);
        for (tile, values) in values[..y.len()].chunks_mut(ROWS).enumerate() {
            for (strip, etas) in strips.iter_mut().zip(etas.chunks(y.len())) {
                strip[..values.len()].copy_from_slice(&etas[tile * ROWS..][..values.len()]);
            }
            let terms = tally.rows(strips, self.prepared.tile(tile));
            for ((value, term), row) in values.iter_mut().zip(terms).zip(tile * ROWS..) {
                *value = weights[row] * (term + outcome.normaliser(y[row], trials[row], own));
            }
        }
    }

    /// Writes a random new response for each row, in its own groups. The weights play no part.
    pub fn draw(&self, reported: &[f64], stream: &mut Stream, responses: &mut [f64]) {
        let (etas, own, mut in_row) = (self.predictors(reported), &reported[self.own.clone()], Vec::new());
        for (row, (response, &trials)) in responses.iter_mut().zip(&self.response.trials).enumerate() {
            in_row.clear();
            in_row.extend(etas[row..].iter().step_by(self.rows.len()));
            *response = self.model.outcome.draw(&in_row, trials, own, stream);
        }
    }
}
