//! The columns of a design matrix.

#[cfg(test)]
mod tests;

use std::collections::{HashMap, HashSet};

use ububu_core::Result;

use super::basis::Basis;
use super::formula::{Formula, Grouping, Term, sorted};
use super::frame::{Frame, moments};
use super::labels;
use crate::message::{input, quoted};
use crate::table::{Column, Origin, Values};

/// The most coefficients, varying effects aside.
pub const MOST_COEFFICIENTS: usize = 5_000;
/// The most levels of a factor that has a coefficient for each.
const MOST_LEVELS: usize = 1_000;
/// The most factors in one interaction.
const MOST_FACTORS: usize = 10;

/// A product of variables, with a level for each one that is a factor, and a column for each that is a basis.
type Product = Vec<(usize, Option<u32>)>;

/// How the columns of a design matrix are made.
#[derive(Clone, Debug, Default)]
pub struct Design {
    /// One for each column.
    pub names: Vec<String>,
    products: Vec<Product>,
    /// The training levels of each variable that is a factor or a truth value.
    levels: HashMap<usize, Vec<String>>,
    /// The variables that are truth values.
    logical: HashSet<usize>,
    /// The variables with several columns, such as `poly(x, 3)`.
    bases: HashMap<usize, Basis>,
}

impl Design {
    /// Codes each factor against its first level wherever the terms before it already span that level.
    pub fn new(frame: &Frame, formula: &Formula, terms: &[Term]) -> Result<Self> {
        let mut design = Self::default();
        for &index in terms.iter().flatten() {
            design.learn_levels(frame, formula, index)?;
        }
        design.products = design.code(formula, terms, frame.rules.legacy)?;
        if !design.logical.is_empty()
            && design.code(formula, terms, true).ok().as_ref() != Some(&design.products)
        {
            for &index in &design.logical {
                frame.rules.depart(format!("the coding of {}", formula.variables[index].name), "");
            }
        }
        design.names = design.products.iter().map(|product| design.name(formula, product)).collect();
        for (index, variable) in formula.variables.iter().enumerate() {
            let has_level =
                |level| design.products.iter().flatten().any(|&part| part == (index, Some(level)));
            if has_level(1) && !has_level(0) {
                frame.note(format!("the base level of {} is {}", variable.name, design.levels[&index][0]));
            }
        }
        Ok(design)
    }

    /// The designs of a group term's effects. Those in one design are correlated.
    pub fn varying(frame: &Frame, formula: &Formula, grouping: &Grouping) -> Result<Vec<Self>> {
        if grouping.correlated {
            return Ok(vec![Self::new(frame, formula, &grouping.effects)?]);
        }
        if frame.rules.legacy {
            return grouping.effects.chunks(1).map(|term| Self::new(frame, formula, term)).collect();
        }
        let whole = Self::new(frame, formula, &grouping.effects)?;
        if whole.products.iter().flatten().any(|(_, level)| level.is_some()) {
            frame.rules.depart("the effects of a factor before ||", "");
        }
        let column = |(name, product): (&String, &Product)| Self {
            names: vec![name.clone()],
            products: vec![product.clone()],
            levels: whole.levels.clone(),
            logical: whole.logical.clone(),
            bases: whole.bases.clone(),
        };
        Ok(whole.names.iter().zip(&whole.products).map(column).collect())
    }

    /// The columns of some terms. Under the `legacy` rules a truth value is only a number.
    fn code(&self, formula: &Formula, terms: &[Term], legacy: bool) -> Result<Vec<Product>> {
        let (mut columns, mut spanned) = (Vec::new(), HashSet::new());
        for term in terms {
            let is_factor =
                |index: &&usize| self.levels.contains_key(index) && !(legacy && self.logical.contains(index));
            let (factors, numeric): (Term, Term) = term.iter().partition(is_factor);
            if factors.len() > MOST_FACTORS {
                return Err(input!(
                    "an interaction has {} factors, and the limit is {MOST_FACTORS}",
                    factors.len()
                ));
            }
            let chosen =
                |subset: u32| factors.iter().enumerate().filter(move |(bit, _)| subset >> bit & 1 == 1);
            let mut is_new = |subset| {
                spanned.insert((
                    sorted(&numeric),
                    sorted(&chosen(subset).map(|(_, &index)| index).collect::<Term>()),
                ))
            };
            for (present, complete) in codings(factors.len(), &mut is_new) {
                let mut products: Vec<Product> = vec![Vec::new()];
                for &index in term {
                    let choices: Vec<Option<u32>> = match factors.iter().position(|&factor| factor == index) {
                        None => match self.bases.get(&index) {
                            Some(basis) => (0..basis.size() as u32).map(Some).collect(),
                            None => vec![None],
                        },
                        Some(bit) if present >> bit & 1 == 0 => continue,
                        // TRUE against FALSE is the value itself, and keeps its bare name.
                        Some(bit) if complete >> bit & 1 == 0 && self.logical.contains(&index) => vec![None],
                        Some(bit) => {
                            (1 - (complete >> bit & 1)..self.levels[&index].len() as u32).map(Some).collect()
                        }
                    };
                    if columns.len() + products.len() * choices.len() > MOST_COEFFICIENTS {
                        let name = quoted(&formula.variables[index].name);
                        return Err(input!(
                            "{name} takes the model past the limit of {MOST_COEFFICIENTS} coefficients"
                        ));
                    }
                    let extend =
                        |level| products.iter().map(move |product| [product, &[(index, level)][..]].concat());
                    products = choices.into_iter().flat_map(extend).collect();
                }
                columns.extend(products);
            }
        }
        Ok(columns)
    }

    fn learn_levels(&mut self, frame: &Frame, formula: &Formula, index: usize) -> Result<()> {
        let variable = &formula.variables[index];
        let expression = &variable.expression;
        if self.levels.contains_key(&index) || self.bases.contains_key(&index) {
            return Ok(());
        }
        if let Some(basis) = Basis::learn(frame, expression)? {
            self.bases.insert(index, basis);
            return Ok(());
        }
        if frame.is_logical(expression)? {
            self.logical.insert(index);
        } else if !frame.is_factor(expression)? {
            return frame.check_slope(expression);
        }
        let factor = frame.term_factor(expression)?;
        let (name, count, rows) = (quoted(&variable.name), factor.levels.len(), frame.rows.len());
        if factor.codes.iter().all(|&code| code == factor.codes[0]) {
            let level = quoted(&factor.levels[factor.codes[0] as usize]);
            return Err(input!("the predictor {name} is constant: it is {level} in every row used"));
        }
        if let Some(Column(Values::Labels(labels))) = frame.column(expression)?
            && labels.origin == Origin::Words
            && frame.rules.doubts_labels()
            && factor.levels.iter().all(|level| labels::is_date(level))
        {
            return Err(input!(
                "{name} holds {count} dates, such as {}. For a trend write `days({1})`, which reads dates such as \
                 2020-12-31; for a coefficient on each date, `factor({1})`; or for a varying effect, `(1 | {1})`",
                quoted(&factor.levels[0]),
                variable.name
            ));
        }
        if count > MOST_LEVELS || variable.implicit && count > 20 && 2 * count > rows {
            return Err(input!(
                "{name} has {count} levels in {rows} rows, and each would get a coefficient. If it is an \
                 identifier, leave it out with `- {0}`; if it is a grouping, use `(1 | {0})`",
                variable.name
            ));
        }
        self.levels.insert(index, factor.levels);
        Ok(())
    }

    /// The sd that a column of an interaction might have if its cell were not empty, from the sizes of its parts.
    pub fn nominal_sd(&self, frame: &Frame, formula: &Formula, column: usize) -> Result<f64> {
        /// The sd of an indicator that holds in half the rows.
        const INDICATOR_SD: f64 = 0.5;
        let mut size = INDICATOR_SD;
        let is_numeric =
            |&&(index, level): &&(usize, Option<u32>)| level.is_none() && !self.levels.contains_key(&index);
        for &(index, _) in self.products[column].iter().filter(is_numeric) {
            let (mean, sd) = moments(&frame.finite_numbers(&formula.variables[index].expression)?);
            size *= sd.hypot(mean);
        }
        Ok(size)
    }

    fn name(&self, formula: &Formula, product: &Product) -> String {
        let part = |&(index, level): &(usize, Option<u32>)| {
            let name = &formula.variables[index].name;
            match (level, self.levels.get(&index)) {
                (None, _) => name.clone(),
                (Some(level), Some(levels)) => format!("{name}[{}]", levels[level as usize]),
                (Some(column), None) => format!("{name}[{}]", column + 1),
            }
        };
        if product.is_empty() {
            "Intercept".into()
        } else {
            product.iter().map(part).collect::<Vec<_>>().join(":")
        }
    }

    /// Whether the first column is the intercept.
    pub fn has_intercept(&self) -> bool {
        self.products.first().is_some_and(Vec::is_empty)
    }

    /// Hands each column to `receive`, one at a time so that a large design is never held twice.
    pub fn columns(
        &self,
        frame: &Frame,
        formula: &Formula,
        mut receive: impl FnMut(usize, &mut [f64]) -> Result<()>,
    ) -> Result<()> {
        let (mut codes, mut bases) = (HashMap::new(), HashMap::new());
        for (index, variable) in formula.variables.iter().enumerate() {
            if let Some(levels) = self.levels.get(&index) {
                let factor = match self.logical.contains(&index) {
                    true => frame.truths(&variable.expression)?,
                    false => frame.factor(&variable.expression)?,
                };
                codes.insert(index, frame.recode(&variable.name, &factor, levels)?);
            } else if let Some(basis) = self.bases.get(&index) {
                bases.insert(index, basis.columns(frame)?);
            }
        }
        let mut values = vec![0.0; frame.rows.len()];
        for (column, product) in self.products.iter().enumerate() {
            values.fill(1.0);
            for &(index, level) in product {
                if let (Some(column), Some(columns)) = (level, bases.get(&index)) {
                    values
                        .iter_mut()
                        .zip(&columns[column as usize])
                        .for_each(|(value, entry)| *value *= entry);
                } else if let Some(level) = level {
                    values
                        .iter_mut()
                        .zip(&codes[&index])
                        .for_each(|(value, &code)| *value *= f64::from(code == level));
                } else {
                    let numbers = frame.finite_numbers(&formula.variables[index].expression)?;
                    values.iter_mut().zip(&*numbers).for_each(|(value, number)| *value *= number);
                }
            }
            receive(column, &mut values)?;
        }
        Ok(())
    }
}

/// The pieces of an interaction of `factors` factors that earlier terms do not span.
///
/// The interaction is the sum, over every subset of its factors, of the product of their contrasts. Two new
/// subsets that differ by one factor merge into a piece in which that factor keeps all its levels. Each piece
/// is two bit sets: the factors present, and those that keep all their levels.
fn codings(factors: usize, is_new: &mut dyn FnMut(u32) -> bool) -> Vec<(u32, u32)> {
    let mut pieces: Vec<(u32, u32)> =
        (0..1 << factors).filter(|&subset| is_new(subset)).map(|subset| (subset, 0)).collect();
    pieces.sort_by_key(|piece| piece.0.count_ones());
    let mut short = 0;
    while let Some(&(present, complete)) = pieces.get(short) {
        let absorbs = |long: &(u32, u32)| {
            long.1 == complete && long.0 & present == present && (long.0 ^ present).count_ones() == 1
        };
        if let Some(long) = pieces.iter().position(absorbs) {
            pieces[long].1 |= pieces[long].0 ^ present;
            pieces.remove(short);
            short = 0;
        } else {
            short += 1;
        }
    }
    pieces
}
