//! Gradients from a few rows of a regression without groups.

use ububu_core::simd::{add_scaled, dot, vectorized};
use ububu_core::{DataSum, ModelError};

use super::Regression;
use super::density::Likelihood;
use super::outcome::{Outcome, PADDING, Totals};
use super::rows::Rows;
use super::tiles::{ROWS, Strip, aligned};

/// The gaussian family's gradient comes from sufficient statistics, which count as a single row.
impl DataSum for Regression {
    fn rows(&self) -> usize {
        if let Likelihood::Rows(rows) = &self.density.likelihood { rows.design.rows } else { 1 }
    }

    fn batch_gradient(
        &self,
        x: &[f64],
        batch: &[usize],
        weight: f64,
        gradient: &mut [f64],
        scratch: &mut Vec<f64>,
    ) -> Result<(), ModelError> {
        let (density, dim) = (&self.density, x.len());
        let predictors = if let Likelihood::Rows(rows) = &density.likelihood { rows.predictors } else { 0 };
        let own = (2 * dim + density.tape_length(1)).div_ceil(ROWS);
        let (own, strips) = aligned(scratch, own + predictors).split_at_mut(own);
        let (parameters, own) = own.as_flattened_mut().split_at_mut(dim);
        let (spare, tape) = own[..dim + density.tape_length(1)].split_at_mut(dim);
        gradient.fill(0.0);
        density.decode(x, parameters, tape);
        match &density.likelihood {
            Likelihood::Rows(rows) => {
                let records = self.records.get_or_init(|| rows.records());
                rows.add_batch(records, batch, weight, parameters, gradient, strips);
            }
            Likelihood::Squares(squares) => {
                squares.evaluate(&[], parameters, gradient, &mut [0.0], spare);
                gradient.iter_mut().for_each(|entry| *entry *= weight * batch.len() as f64);
            }
        }
        density.pull_back(x, [parameters, tape, gradient, &mut [0.0]], false);
        Ok(())
    }
}

impl Rows {
    /// Each row's predictors and then its offset, response and trials. A tile would spread one row over as
    /// many cache lines as it has columns.
    fn records(&self) -> Vec<f64> {
        let record = |row| {
            [&self.design, &self.responses]
                .into_iter()
                .flat_map(move |tiles| (0..tiles.columns).map(move |column| tiles.get(row, column)))
        };
        (0..self.design.rows).flat_map(record).collect()
    }

    /// Writes `weight` times the gradient of the batch's log likelihood into a zero `gradient`.
    fn add_batch(
        &self,
        records: &[f64],
        batch: &[usize],
        weight: f64,
        parameters: &[f64],
        gradient: &mut [f64],
        strips: &mut [Strip],
    ) {
        let columns = self.design.columns;
        let log_shape = if self.outcome.has_shape() { parameters[columns] } else { 0.0 };
        let shape = log_shape.exp();
        let record = |row: usize| records[row * (columns + 3)..][..columns + 3].split_at(columns);
        let mut by_shape = 0.0;
        vectorized(
            #[inline(always)]
            || {
                for rows in batch.chunks(ROWS) {
                    let [mut offsets, mut y, mut trials] = [[PADDING; ROWS], [0.0; ROWS], [0.0; ROWS]];
                    // A loop of loads alone lets many cache misses overlap.
                    for (lane, &row) in rows.iter().enumerate() {
                        let response = record(row).1;
                        (offsets[lane], y[lane], trials[lane]) =
                            (response[0] - log_shape, response[1], response[2]);
                    }
                    for (class, strip) in strips.iter_mut().enumerate() {
                        *strip = offsets;
                        for (eta, &row) in strip.iter_mut().zip(rows) {
                            *eta += dot(record(row).0, &parameters[class * columns..][..columns]);
                        }
                    }
                    let mut totals = Totals::ZERO;
                    self.outcome.residuals(strips, &[offsets, y, trials], shape, false, &mut totals);
                    if self.outcome.has_shape() {
                        by_shape += self.outcome.finish(&totals, shape).1;
                    }
                    for (class, strip) in strips.iter().enumerate() {
                        for (residual, &row) in strip.iter().zip(rows) {
                            add_scaled(
                                &mut gradient[class * columns..][..columns],
                                weight * residual,
                                record(row).0,
                            );
                        }
                    }
                }
            },
        );
        // The terms in the counts alone cost little, so they are taken whole, like the prior.
        if let Outcome::NegativeBinomial(counts) = &self.outcome {
            gradient[columns] = weight * by_shape + counts.sums(shape).1;
        }
    }
}
