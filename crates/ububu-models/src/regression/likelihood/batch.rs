//! Gradients from a few rows of a regression without groups.

use ububu_core::simd::{add_scaled, dot, vectorized};

use super::rows::Rows;
use super::tally::{Double, OFFSET, WEIGHT};
use crate::regression::kernels::tiles::{ROWS, Strip};

impl Rows {
    /// Each row's predictors and then its responses. A tile would spread one row over as many cache lines as it has
    /// columns.
    fn records(&self) -> &[f64] {
        let record = |row| {
            [&self.design, &self.responses]
                .into_iter()
                .flat_map(move |tiles| (0..tiles.columns).map(move |column| tiles.get(row, column)))
        };
        self.records.get_or_init(|| (0..self.design.rows).flat_map(record).collect())
    }

    /// How many strips of working space a batch needs.
    pub fn batch_space(&self) -> usize {
        self.predictors + Double::space(&self.model)
    }

    /// Writes `weight` times the gradient of the batch's log likelihood into a zero `gradient`.
    pub fn add_batch(
        &self,
        batch: &[usize],
        weight: f64,
        parameters: &[f64],
        gradient: &mut [f64],
        space: &mut [Strip],
    ) {
        let (records, columns, dim) = (self.records(), self.design.columns, parameters.len());
        let length = columns + self.responses.columns;
        let record = |row: usize| records[row * length..][..length].split_at(columns);
        let (strips, space) = space.split_at_mut(self.predictors);
        let mut tally = Double::new(&self.model, false, space);
        vectorized(
            #[inline(always)]
            || {
                tally.open(parameters, dim);
                let responses = &mut [[0.0; ROWS]; WEIGHT + 1][..self.responses.columns];
                for rows in batch.chunks(ROWS) {
                    // A loop of loads alone lets many cache misses overlap.
                    for (lane, &row) in rows.iter().enumerate() {
                        responses
                            .iter_mut()
                            .zip(record(row).1)
                            .for_each(|(strip, &entry)| strip[lane] = entry);
                    }
                    for (class, strip) in strips.iter_mut().enumerate() {
                        *strip = responses[OFFSET];
                        for (eta, &row) in strip.iter_mut().zip(rows) {
                            *eta += dot(record(row).0, &parameters[class * columns..][..columns]);
                        }
                    }
                    tally.add(strips, responses, rows.len());
                    for (class, strip) in strips.iter().enumerate() {
                        for (&slope, &row) in strip.iter().zip(rows) {
                            add_scaled(&mut gradient[class * columns..][..columns], slope, record(row).0);
                        }
                    }
                }
                tally.close(parameters, dim, gradient, &mut []);
                gradient.iter_mut().for_each(|entry| *entry *= weight);
            },
        );
        // These cost little, so they are taken whole, like the prior.
        self.add_normalisers(parameters, gradient);
    }
}
