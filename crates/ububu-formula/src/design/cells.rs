//! Finds the combinations of levels that an interaction covers, but no row has.

use std::collections::HashSet;

use ububu_core::Result;

use super::formula::{Formula, Term, sorted};
use super::frame::Frame;
use crate::message::listed;

impl Frame<'_> {
    /// Notes the empty cells of the fixed terms.
    pub fn note_empty_cells(&self, formula: &Formula) -> Result<()> {
        let empty = empty_cells(self, formula)?;
        if !empty.is_empty() {
            let empty = listed(&empty);
            self.note(format!(
                "no row lies in these cells, so only the priors say what they would hold: {empty}"
            ));
        }
        Ok(())
    }
}

/// Each empty cell of the fixed terms, such as `age[old]:sex[m]`, but none that lies in another.
fn empty_cells(frame: &Frame, formula: &Formula) -> Result<Vec<String>> {
    let mut interactions: Vec<Term> = Vec::new();
    for term in formula.fixed.iter().filter(|term| term.len() > 1) {
        let mut factors = Vec::new();
        for index in sorted(term) {
            let expression = &formula.variables[index].expression;
            if frame.is_factor(expression)? || frame.is_logical(expression)? && !frame.rules.legacy {
                factors.push(index);
            }
        }
        if factors.len() > 1 && !interactions.contains(&factors) {
            interactions.push(factors);
        }
    }
    interactions.sort_by_key(Vec::len);

    // A cell is a level of each of some variables.
    let (mut found, mut names) = (Vec::<Vec<(usize, u32)>>::new(), Vec::new());
    for variables in interactions {
        let factor = |&index: &usize| frame.term_factor(&formula.variables[index].expression);
        let factors = variables.iter().map(factor).collect::<Result<Vec<_>>>()?;
        let count: usize = factors.iter().map(|factor| factor.levels.len()).product();
        let number = |row: usize| {
            factors
                .iter()
                .rev()
                .fold(0, |number, factor| number * factor.levels.len() + factor.codes[row] as usize)
        };
        let filled: HashSet<usize> = (0..frame.rows.len()).map(number).collect();
        let larger = found.len();
        for mut number in (0..count).filter(|number| !filled.contains(number)) {
            let (mut cell, mut name) = (Vec::new(), Vec::new());
            for (&index, factor) in variables.iter().zip(&factors) {
                let level = number % factor.levels.len();
                number /= factor.levels.len();
                cell.push((index, level as u32));
                name.push(format!("{}[{}]", formula.variables[index].name, factor.levels[level]));
            }
            if !found[..larger].iter().any(|outer| outer.iter().all(|part| cell.contains(part))) {
                found.push(cell);
                names.push(name.join(":"));
            }
        }
    }
    Ok(names)
}
