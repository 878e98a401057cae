//! The expected response in new rows, and its averages.

use std::cell::RefCell;

use ububu_core::simd::dot;
use ububu_core::{ModelError, Quantities, Result, Stream, require};
use ububu_formula::message::{input, quoted};
use ububu_formula::{Frame, Table};

use super::linear::Linear;
use super::model::Regression;
use super::reparameterisation::covariance::Covariance;
use super::reparameterisation::groups::MOST_EFFECTS;
use super::specification::options::{NewLevels, Specification};

/// The most reported values.
const MOST_PREDICTIONS: usize = 100_000;

thread_local! {
    static SCRATCH: RefCell<Vec<f64>> = const { RefCell::new(Vec::new()) };
}

/// The expected response in each row of a new table, as functions of a [`Regression`]'s coordinates.
///
/// They are named `prediction[1]`, `prediction[2]`, …, unless the [`Specification`] asks for their `average` or for
/// each `average[level]`. For the bernoulli and binomial families they are probabilities of one trial. A categorical
/// or ordinal response has one for each class, as in `y[a]:prediction[1]`.
pub struct Predictions<'a> {
    model: &'a Regression,
    linear: Linear,
    /// The number of unseen groups' effects.
    unseen: usize,
    averages: Option<Averages>,
    /// Those of one class.
    names: Vec<String>,
    notes: Vec<String>,
}

/// Each row's average, and its share in that.
struct Averages {
    codes: Vec<u32>,
    shares: Vec<f64>,
}

impl Averages {
    /// Also returns their names.
    fn new(frame: &Frame, specification: &Specification) -> Result<(Self, Vec<String>)> {
        let rows = frame.rows.len();
        let weights = specification.average_weights.as_ref().map(|name| frame.weights(name));
        let mut shares = weights.unwrap_or_else(|| Ok(vec![1.0; rows]))?;
        let (codes, names) = match &specification.average_by {
            None => (vec![0; rows], vec!["average".into()]),
            Some(name) => {
                let factor = frame.named_factor(name, "averages")?;
                (factor.codes, Vec::from_iter(factor.levels.iter().map(|level| format!("average[{level}]"))))
            }
        };
        let mut totals = vec![0.0; names.len()];
        codes.iter().zip(&shares).for_each(|(&code, weight)| totals[code as usize] += weight);
        if let Some(empty) = totals.iter().position(|&total| total == 0.0) {
            return Err(input!("{} has no row with any weight", quoted(&names[empty])));
        }
        codes.iter().zip(&mut shares).for_each(|(&code, share)| *share /= totals[code as usize]);
        Ok((Self { codes, shares }, names))
    }

    fn take(&self, means: &[f64], averages: &mut [f64]) {
        averages.fill(0.0);
        for ((&code, share), mean) in self.codes.iter().zip(&self.shares).zip(means) {
            averages[code as usize] += share * mean;
        }
    }
}

impl Regression {
    /// Predictions for new rows, with the levels, scalings and bases of the training rows.
    pub fn predictions(&self, table: &Table) -> Result<Predictions<'_>> {
        let (specification, table) = (&self.specification, &*self.formula.rules.read(table));
        let limit = |each: usize| {
            let (count, rule) = (each * self.classes.len().max(1), format!("from 1 to {MOST_PREDICTIONS}"));
            require((1..=MOST_PREDICTIONS).contains(&count), "the number of predictions", &rule, count)
        };
        limit(if specification.is_averaged() { table.rows().min(1) } else { table.rows() })?;
        let frame = Frame::predicted(table, &self.formula, &self.learnt)?;
        let linear = Linear::new(self, &frame, specification.new_levels)?;
        let (averages, names) = if specification.is_averaged() {
            Averages::new(&frame, specification).map(|(averages, names)| (Some(averages), names))?
        } else {
            (None, (1..=table.rows()).map(|row| format!("prediction[{row}]")).collect())
        };
        limit(names.len())?;
        let unseen =
            linear.unseen.iter().zip(&self.density.groups).map(|(count, term)| count * term.size()).sum();
        Ok(Predictions { model: self, linear, unseen, averages, names, notes: frame.finish().1 })
    }
}

impl Predictions<'_> {
    /// What the user should know of how the rows were read, such as which groups are new.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// Draws the effects of the unseen groups, in the reported units.
    fn sample(&self, parameters: &[f64], seed: u64, mut effects: &mut [f64]) {
        Stream::from_seed(seed).split().fill_normal(effects);
        for (term, count) in self.model.density.groups.iter().zip(&self.linear.unseen) {
            let root = Covariance::<MOST_EFFECTS>::new(&parameters[term.covariance()], term.size()).root;
            let (own, units);
            (own, effects) = effects.split_at_mut(count * term.size());
            units = &self.model.units.units[term.log_sds()];
            for group in own.chunks_exact_mut(term.size()) {
                (0..group.len()).rev().for_each(|k| group[k] = units[k] * dot(&root[k][..=k], &group[..=k]));
            }
        }
    }
}

impl Quantities for Predictions<'_> {
    fn names(&self) -> Vec<String> {
        let of_class = |class| self.names.iter().map(move |name| format!("{class}:{name}"));
        match &self.model.classes[..] {
            [] => self.names.clone(),
            classes => classes.iter().flat_map(of_class).collect(),
        }
    }

    fn evaluate(&self, x: &[f64], values: &mut [f64]) -> Result<(), ModelError> {
        self.evaluate_seeded(x, 0, values)
    }

    fn is_random(&self) -> bool {
        self.unseen > 0 && self.model.specification.new_levels == Some(NewLevels::Sample)
    }

    fn evaluate_seeded(&self, x: &[f64], seed: u64, values: &mut [f64]) -> Result<(), ModelError> {
        let (model, rows) = (self.model, self.linear.rows());
        let lengths =
            [x.len() + self.unseen, self.linear.predictors * rows, model.classes.len().max(1) * rows];
        SCRATCH.with_borrow_mut(|scratch| {
            scratch.resize(lengths.iter().sum(), 0.0);
            let (reported, rest) = scratch.split_at_mut(lengths[0]);
            let (etas, means) = rest.split_at_mut(lengths[1]);
            let (parameters, unseen) = reported.split_at_mut(x.len());
            model.decode(x, parameters);
            if self.is_random() {
                self.sample(parameters, seed, unseen);
            }
            model.report(parameters);
            self.linear.evaluate(reported, etas);
            let (outcome, own) = (&model.row_model.outcome, &reported[model.own()]);
            let Some(averages) = &self.averages else { return outcome.expect(etas, own, values) };
            outcome.expect(etas, own, means);
            for (means, values) in means.chunks(rows).zip(values.chunks_mut(self.names.len())) {
                averages.take(means, values);
            }
        });
        Ok(())
    }
}
