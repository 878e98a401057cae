//! From a formula and a table to design matrices, for the training rows and for new ones.

pub(crate) mod cells;
pub(crate) mod factor;
pub(crate) mod formula;
pub(crate) mod frame;
mod labels;
pub(crate) mod rules;
#[cfg(test)]
mod tests;

use std::collections::{HashMap, HashSet};

use factor::Factor;
use formula::{Formula, Grouping, Term, sorted};
use frame::{Frame, Stage, moments};
use ububu_core::Result;

use crate::expression::{Expression, Kind, Source};
use crate::message::{input, listed, quoted};
use crate::table::{Column, Origin, Table, Values};

/// The most coefficients, varying effects aside.
pub(crate) const MOST_COEFFICIENTS: usize = 5_000;
/// The most levels of a factor that has a coefficient for each.
const MOST_LEVELS: usize = 1_000;
/// The most factors in one interaction.
const MOST_FACTORS: usize = 10;

/// The rows that a model is fitted to, and notes on those left out.
pub(crate) fn training_rows<'a>(
    table: &'a Table,
    formula: &'a Formula,
    filter: Option<&str>,
) -> Result<Frame<'a>> {
    let mut frame = Frame::new(table, &formula.source, &formula.rules, Stage::Fit);
    if frame.rows.is_empty() {
        return Err(input!("the table has no rows"));
    }
    if let Some(filter) = filter {
        let source = Source::new("row filter", filter);
        let condition = source.parse(0, &[])?;
        let kept =
            Frame::new(table, &source, &formula.rules, Stage::Filter).numbers(&condition)?.into_owned();
        if kept.iter().any(|&value| value != 0.0 && value != 1.0 && !value.is_nan()) {
            return Err(source.error(&condition.span, "expected a condition, such as `x > 0`"));
        }
        frame.rows.retain(|&row| kept[row] == 1.0);
        if frame.rows.is_empty() {
            return Err(source.error(&condition.span, "no row meets this condition"));
        }
        frame.note(format!(
            "{} of {} rows meet the condition {}",
            frame.rows.len(),
            table.rows(),
            filter.trim()
        ));
    }
    let (before, mut gappy) = (frame.rows.len(), Vec::new());
    let columns = used_columns(&frame, formula, Some(&formula.response))?;
    let incomplete = |(_, column): &(&str, &Column)| frame.rows.iter().any(|&row| column.is_missing(row));
    for (name, column) in columns.into_iter().filter(incomplete).collect::<Vec<_>>() {
        frame.rows.retain(|&row| !column.is_missing(row));
        gappy.push(name);
    }
    if frame.rows.is_empty() {
        return Err(input!("every row has a missing value in {}", listed(&gappy)));
    }
    match before - frame.rows.len() {
        0 => {}
        1 => frame.note(format!("dropped 1 row with a missing value in {}", listed(&gappy))),
        dropped => frame.note(format!("dropped {dropped} rows with missing values in {}", listed(&gappy))),
    }
    Ok(frame)
}

/// The columns that the predictors, the offsets and `response` read.
pub(crate) fn used_columns<'a>(
    frame: &Frame<'a>,
    formula: &'a Formula,
    response: Option<&'a Expression>,
) -> Result<Vec<(&'a str, &'a Column)>> {
    let (mut names, mut seen) = (Vec::new(), HashSet::new());
    let variables = formula.used_variables().into_iter().map(|index| &formula.variables[index].expression);
    for expression in response.into_iter().chain(variables).chain(&formula.offsets) {
        // A reference level may be written without quotes.
        let expression = expression.call_of("factor").map_or(expression, |arguments| &arguments[0].1);
        expression.walk(&mut |part| match &part.kind {
            Kind::Name(name) if seen.insert(name) => names.push((name.as_str(), part)),
            _ => {}
        });
    }
    let column =
        |(name, part)| frame.column(part).map(|column| column.map(|column| (name, column))).transpose();
    names.into_iter().filter_map(column).collect()
}

/// The sum of a formula's offsets in each row.
pub(crate) fn offset(frame: &Frame, formula: &Formula) -> Result<Vec<f64>> {
    let mut sum = vec![0.0; frame.rows.len()];
    for offset in &formula.offsets {
        ububu_core::simd::add_scaled(&mut sum, 1.0, &frame.finite_numbers(offset)?);
    }
    Ok(sum)
}

/// The factor that a group term's `factors` make together, and its name.
pub(crate) fn grouping_factor(frame: &Frame, formula: &Formula, factors: &Term) -> Result<(String, Factor)> {
    let part = |index: usize| frame.factor(&formula.variables[index].expression);
    let factor = factors[1..]
        .iter()
        .try_fold(part(factors[0])?, |all, &next| part(next).map(|next| all.crossed_with(&next)))?;
    let names: Vec<&str> = factors.iter().map(|&index| formula.variables[index].name.as_str()).collect();
    Ok((names.join(":"), factor))
}

/// The codes of a factor's rows among the training `levels`.
pub(crate) fn recode(frame: &Frame, name: &str, factor: &Factor, levels: &[String]) -> Result<Vec<u32>> {
    let known: HashMap<&String, u32> = levels.iter().zip(0..).collect();
    let codes: Vec<Option<u32>> = factor.levels.iter().map(|level| known.get(level).copied()).collect();
    let code = |(row, &code): (usize, &u32)| {
        codes[code as usize].ok_or_else(|| {
            let (name, level, place) =
                (quoted(name), quoted(&factor.levels[code as usize]), frame.place(row));
            input!("{name} has the level {level} in {place}, but the model was fitted to {}", listed(levels))
        })
    };
    factor.codes.iter().enumerate().map(code).collect()
}

/// A product of variables, with a level for each one that is a factor.
type Product = Vec<(usize, Option<u32>)>;

/// How the columns of a design matrix are made.
#[derive(Clone, Debug, Default)]
pub(crate) struct Design {
    pub names: Vec<String>,
    products: Vec<Product>,
    /// The training levels of each variable that is a factor or a truth value.
    levels: HashMap<usize, Vec<String>>,
    /// The variables that are truth values.
    logical: HashSet<usize>,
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
                        None => vec![None],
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
        if self.levels.contains_key(&index) {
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
        for &(index, _) in self.products[column].iter().filter(|(index, _)| !self.levels.contains_key(index))
        {
            let (mean, sd) = moments(&frame.finite_numbers(&formula.variables[index].expression)?);
            size *= sd.hypot(mean);
        }
        Ok(size)
    }

    fn name(&self, formula: &Formula, product: &Product) -> String {
        let part = |&(index, level): &(usize, Option<u32>)| {
            let name = &formula.variables[index].name;
            level.map_or(name.clone(), |level| format!("{name}[{}]", self.levels[&index][level as usize]))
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
        let mut codes = HashMap::new();
        for (index, variable) in formula.variables.iter().enumerate() {
            if let Some(levels) = self.levels.get(&index) {
                let factor = match self.logical.contains(&index) {
                    true => frame.truths(&variable.expression)?,
                    false => frame.factor(&variable.expression)?,
                };
                codes.insert(index, recode(frame, &variable.name, &factor, levels)?);
            }
        }
        let mut values = vec![0.0; frame.rows.len()];
        for (column, product) in self.products.iter().enumerate() {
            values.fill(1.0);
            for &(index, level) in product {
                if let Some(level) = level {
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
