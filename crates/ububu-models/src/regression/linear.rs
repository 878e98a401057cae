//! Some rows' linear predictors, from the reported parameters.

use ububu_core::Result;
use ububu_core::simd::{add_scaled, vectorized};
use ububu_formula::message::input;
use ububu_formula::{Factor, Frame};

use super::model::Regression;
use super::specification::options::NewLevels;
use super::specification::parameters::Varying;

pub(super) struct Linear {
    /// How many there are in each row.
    pub predictors: usize,
    offset: Vec<f64>,
    columns: Vec<Vec<f64>>,
    effects: Vec<Effect>,
    /// For each group term, how many groups the fit never saw. If their effects are sampled, these follow the reported
    /// parameters, term by term and group by group.
    pub unseen: Vec<usize>,
}

/// A parameter times a weight, which is added to one entry of the linear predictors.
struct Effect {
    entry: usize,
    parameter: usize,
    weight: f64,
}

/// A row's group, by its place among those of its kind.
#[derive(Clone, Copy)]
enum Group {
    Seen(usize),
    Unseen(usize),
}

impl Linear {
    pub fn new(model: &Regression, frame: &Frame, new_levels: Option<NewLevels>) -> Result<Self> {
        let (formula, rows) = (&model.formula, frame.rows.len());
        let (mut columns, mut effects, mut unseen) = (Vec::new(), Vec::new(), Vec::new());
        model.fixed.columns(frame, formula, |column, values| {
            // The thresholds have taken in the intercept.
            columns.extend((column > 0 || !model.is_ordinal()).then(|| values.to_vec()));
            Ok(())
        })?;
        let mut next = model.names.len();
        for (varying, term) in model.varying.iter().zip(&model.density.groups) {
            let (groups, count) = groups(model, frame, varying, new_levels)?;
            varying.design.columns(frame, formula, |k, values| {
                for (row, (&group, &weight)) in groups.iter().zip(&*values).enumerate() {
                    let parameter = match group {
                        Group::Seen(group) => term.start + k * term.count + group,
                        Group::Unseen(_) if new_levels == Some(NewLevels::Zero) => continue,
                        Group::Unseen(group) => next + group * term.size() + k,
                    };
                    effects.push(Effect { entry: term.predictor * rows + row, parameter, weight });
                }
                Ok(())
            })?;
            next += count * term.size();
            unseen.push(count);
        }
        let predictors = if model.is_ordinal() { 1 } else { model.classes.len().max(2) - 1 };
        Ok(Self { predictors, offset: frame.offset(formula)?, columns, effects, unseen })
    }

    pub fn rows(&self) -> usize {
        self.offset.len()
    }

    /// Writes each linear predictor in turn, with its offset.
    pub fn evaluate(&self, reported: &[f64], etas: &mut [f64]) {
        vectorized(
            #[inline(always)]
            || {
                for (k, eta) in etas.chunks_mut(self.rows()).enumerate() {
                    eta.copy_from_slice(&self.offset);
                    for (column, coefficient) in self.columns.iter().zip(&reported[k * self.columns.len()..])
                    {
                        add_scaled(eta, *coefficient, column);
                    }
                }
            },
        );
        for &Effect { entry, parameter, weight } in &self.effects {
            etas[entry] += weight * reported[parameter];
        }
    }
}

/// Each row's group in one term, and the number of unseen ones.
fn groups(
    model: &Regression,
    frame: &Frame,
    term: &Varying,
    new_levels: Option<NewLevels>,
) -> Result<(Vec<Group>, usize)> {
    let (name, rows) = (&term.name, frame.rows.len());
    let Some(rule) = new_levels else {
        let advice =
            "To predict for groups that the fit never saw, add --new-levels sample or --new-levels zero";
        let factor = frame.grouping(&model.formula, &term.factors);
        let codes = factor.and_then(|factor| frame.recode(name, &factor, &term.levels));
        let codes = codes.map_err(|error| input!("{error}\n{advice}"))?;
        return Ok((codes.into_iter().map(|code| Group::Seen(code as usize)).collect(), 0));
    };
    let fate = if rule == NewLevels::Zero { "are zero" } else { "are drawn from the population" };
    if !frame.has_grouping(&model.formula, &term.factors) {
        frame.note(format!(
            "the predicted rows do not give {name}, so each is a new group, whose effects {fate}"
        ));
        return Ok(((0..rows).map(Group::Unseen).collect(), rows));
    }
    let factor: Factor = frame.grouping(&model.formula, &term.factors)?;
    let (mut levels, mut count) = (Vec::new(), 0);
    for place in factor.places_among(&term.levels) {
        levels.push(place.map_or(Group::Unseen(count), |place| Group::Seen(place as usize)));
        count += usize::from(place.is_none());
    }
    if count > 0 {
        let all = levels.len();
        frame.note(format!("{name} is new in {count} of the {all} predicted groups, whose effects {fate}"));
    }
    Ok((factor.codes.iter().map(|&code| levels[code as usize]).collect(), count))
}
