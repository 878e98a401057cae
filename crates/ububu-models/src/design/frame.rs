//! Evaluates expressions on chosen rows of a table.

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::HashMap;

use ububu_core::{Error, Result};

use crate::expression::{Expression, Kind, Operator, Source, not};
use crate::message::{input, quoted, suggestion};
use crate::table::{Column, MISSING, Table, Values};

/// The mean and sd that each `scale()` found in the training rows, by its place in the formula.
pub(crate) type Scalings = HashMap<usize, (f64, f64)>;

/// Levels in sorted order, and the level of each row.
#[derive(Clone, Debug)]
pub(crate) struct Factor {
    pub levels: Vec<String>,
    pub codes: Vec<u32>,
}

impl Factor {
    /// The factor of the `labels` that `codes` use. Numbers sort by value, and before words.
    fn new(labels: &[String], codes: Vec<u32>) -> Self {
        let mut used = vec![false; labels.len()];
        codes.iter().for_each(|&code| used[code as usize] = true);
        let value = |index: usize| labels[index].parse().unwrap_or(f64::NAN);
        let mut order: Vec<(f64, usize)> =
            (0..labels.len()).filter(|&i| used[i]).map(|i| (value(i), i)).collect();
        order.sort_by(|a, b| a.0.total_cmp(&b.0).then_with(|| labels[a.1].cmp(&labels[b.1])));
        let mut ranks = vec![0; labels.len()];
        order.iter().enumerate().for_each(|(rank, &(_, index))| ranks[index] = rank as u32);
        Self {
            levels: order.iter().map(|&(_, index)| labels[index].clone()).collect(),
            codes: codes.into_iter().map(|code| ranks[code as usize]).collect(),
        }
    }

    /// Makes one level the first.
    fn refer_to(&mut self, reference: usize) {
        self.levels[..=reference].rotate_right(1);
        let reference = reference as u32;
        self.codes.iter_mut().for_each(|code| {
            *code = if *code == reference { 0 } else { *code + u32::from(*code < reference) }
        });
    }

    /// The factor of the pairs of levels that occur.
    pub fn crossed_with(&self, other: &Self) -> Self {
        let pairs = || self.codes.iter().copied().zip(other.codes.iter().copied());
        let mut seen: Vec<(u32, u32)> = pairs().collect();
        seen.sort_unstable();
        seen.dedup();
        let label =
            |&(a, b): &(u32, u32)| format!("{}:{}", self.levels[a as usize], other.levels[b as usize]);
        Self {
            levels: seen.iter().map(label).collect(),
            codes: pairs().map(|pair| seen.partition_point(|known| *known < pair) as u32).collect(),
        }
    }
}

/// The mean and the sample sd, which is zero for one value.
pub(crate) fn moments(values: &[f64]) -> (f64, f64) {
    // Measuring from the first value makes a constant column's sd exactly zero.
    let (origin, count) = (values[0], values.len() as f64);
    let shift = values.iter().map(|value| value - origin).sum::<f64>() / count;
    let squares: f64 = values.iter().map(|value| (value - origin - shift).powi(2)).sum();
    (origin + shift, (squares / (count - 1.0).max(1.0)).sqrt())
}

pub(super) fn unknown_column(source: &Source, at: &Expression, name: &str, columns: &[String]) -> Error {
    source.error(&at.span, format!("there is no column {}; {}", quoted(name), suggestion(name, columns)))
}

/// Some rows of a table, and the text whose expressions are evaluated on them.
pub(crate) struct Frame<'a> {
    pub table: &'a Table,
    pub source: &'a Source,
    pub rows: Vec<usize>,
    pub scalings: RefCell<Scalings>,
    /// Whether these are the rows that the model is fitted to, and not new ones.
    pub training: bool,
}

impl<'a> Frame<'a> {
    /// Every row of a training table.
    pub fn new(table: &'a Table, source: &'a Source) -> Self {
        Self {
            table,
            source,
            rows: (0..table.rows()).collect(),
            scalings: RefCell::default(),
            training: true,
        }
    }

    /// The place in the table of one of the frame's rows.
    pub fn place(&self, row: usize) -> String {
        self.table.place(self.rows[row])
    }

    /// The column that an expression names, if it is a bare name.
    pub fn column(&self, expression: &Expression) -> Result<Option<&'a Column>> {
        let Kind::Name(name) = &expression.kind else { return Ok(None) };
        let names = self.table.names();
        match self.table.column(name) {
            None => Err(unknown_column(self.source, expression, name, names)),
            Some(_) if names.iter().filter(|other| *other == name).count() > 1 => {
                Err(input!("more than one column is named {}", quoted(name)))
            }
            Some(Column(Values::Unreadable(_, problem))) => Err(input!("column {}: {problem}", quoted(name))),
            column => Ok(column),
        }
    }

    /// Whether an expression is a factor unless told otherwise.
    pub fn is_factor(&self, expression: &Expression) -> Result<bool> {
        let text = matches!(self.column(expression)?, Some(Column(Values::Labels { numeric: false, .. })));
        Ok(text || expression.call_of("factor").is_some())
    }

    /// An expression as a factor. No row may be missing.
    pub fn factor(&self, expression: &Expression) -> Result<Factor> {
        match expression.call_of("factor") {
            Some([(None, inner)]) => return self.factor(inner),
            Some([(None, inner), (Some(keyword), reference)]) if keyword == "ref" => {
                let mut factor = self.factor(inner)?;
                let level = match &reference.kind {
                    Kind::Text(text) => text.clone(),
                    _ => self.source.spelling(reference),
                };
                match factor.levels.iter().position(|known| *known == level) {
                    Some(reference) => factor.refer_to(reference),
                    None if self.training => {
                        return Err(self.unknown_level(reference, &level, &factor.levels));
                    }
                    None => {}
                }
                return Ok(factor);
            }
            Some(_) => {
                return Err(self
                    .source
                    .error(&expression.span, "expected `factor(x)` or `factor(x, ref = \"a\")`"));
            }
            None => {}
        }
        if let Some(Column(Values::Labels { labels, codes, .. })) = self.column(expression)? {
            return Ok(Factor::new(labels, self.rows.iter().map(|&row| codes[row]).collect()));
        }
        let (mut labels, mut known) = (Vec::new(), HashMap::new());
        let code = |value: &f64| {
            // Adding zero turns −0 into 0.
            *known.entry((value + 0.0).to_bits()).or_insert_with(|| {
                labels.push((value + 0.0).to_string());
                labels.len() as u32 - 1
            })
        };
        let codes = self.finite_numbers(expression)?.iter().map(code).collect();
        Ok(Factor::new(&labels, codes))
    }

    fn unknown_level(&self, at: &Expression, level: &str, levels: &[String]) -> Error {
        self.source
            .error(&at.span, format!("there is no level {}; {}", quoted(level), suggestion(level, levels)))
    }

    /// An expression as numbers, all of which must be finite.
    pub fn finite_numbers(&self, expression: &Expression) -> Result<Cow<'a, [f64]>> {
        let values = self.numbers(expression)?;
        let Some(row) = values.iter().position(|value| !value.is_finite()) else { return Ok(values) };
        let mut inputs = String::new();
        expression.walk(&mut |part| {
            if let (Kind::Name(name), true, Ok(values)) =
                (&part.kind, part.span != expression.span, self.numbers(part))
            {
                inputs += &format!(
                    "{} {} is {}",
                    if inputs.is_empty() { ", where" } else { " and" },
                    quoted(name),
                    values[row]
                );
            }
        });
        let name = quoted(&self.source.spelling(expression));
        Err(input!("{name} is not finite in {}: it is {}{inputs}", self.place(row), values[row]))
    }

    /// An expression as numbers, with NaN where a value is missing.
    pub fn numbers(&self, expression: &Expression) -> Result<Cow<'a, [f64]>> {
        let map = |inner: &Expression, function: &dyn Fn(f64) -> f64| -> Result<Vec<f64>> {
            Ok(self.numbers(inner)?.iter().map(|&value| function(value)).collect())
        };
        Ok(Cow::Owned(match &expression.kind {
            Kind::Number(value) => vec![*value; self.rows.len()],
            Kind::Name(name) => return self.column_numbers(name, expression),
            Kind::Text(_) | Kind::Dot => {
                return Err(self.source.error(&expression.span, "expected a number"));
            }
            Kind::Parentheses(inner) => return self.numbers(inner),
            Kind::Negative(inner) => map(inner, &|value| -value)?,
            Kind::Not(inner) => map(inner, &not)?,
            Kind::Chain(first, rest) => {
                if let Some(matches) = self.text_comparison(expression)? {
                    return Ok(matches.into());
                }
                let mut values = self.numbers(first)?.into_owned();
                for (operator, operand) in rest {
                    let apply = self.source.arithmetic(*operator, operand)?;
                    values.iter_mut().zip(&*self.numbers(operand)?).for_each(|(a, &b)| *a = apply(*a, b));
                }
                values
            }
            Kind::Call(name, _) if ["factor", "offset", "cbind"].contains(&name.as_str()) => {
                return Err(self.source.error(&expression.span, format!("`{name}()` cannot stand here")));
            }
            Kind::Call(name, _) if name == "scale" => {
                let inner = self.source.argument(expression)?;
                let own = moments(&self.finite_numbers(inner)?);
                let (mean, sd) = *self.scalings.borrow_mut().entry(expression.span.start).or_insert(own);
                if sd == 0.0 {
                    return Err(self.source.error(&inner.span, "this is constant, so it cannot be scaled"));
                }
                map(inner, &|value| (value - mean) / sd)?
            }
            Kind::Call(name, _) => {
                let function = self.source.function(name, expression, &["factor", "offset", "scale"])?;
                map(self.source.argument(expression)?, &function)?
            }
        }))
    }

    fn column_numbers(&self, name: &str, expression: &Expression) -> Result<Cow<'a, [f64]>> {
        match self.column(expression)?.map(|column| &column.0) {
            Some(Values::Numbers(values)) if self.rows.iter().copied().eq(0..values.len()) => {
                Ok(values.into())
            }
            Some(Values::Numbers(values)) => Ok(self.rows.iter().map(|&row| values[row]).collect()),
            Some(Values::Labels { labels, codes, numeric }) => {
                let advice =
                    if *numeric { "; correct it, write NA, or use factor() if these are labels" } else { "" };
                let number = |&row: &usize| match labels.get(codes[row] as usize) {
                    None => Ok(f64::NAN),
                    Some(label) => label.parse().map_err(|_| {
                        let (name, label, place) = (quoted(name), quoted(label), self.table.place(row));
                        input!("column {name} should hold numbers, but {place} has {label}{advice}")
                    }),
                };
                self.rows.iter().map(number).collect()
            }
            _ => Err(self.source.error(&expression.span, "expected a column")),
        }
    }

    /// The values of `column == "text"` or `column != "text"`, if that is what the expression is.
    fn text_comparison(&self, expression: &Expression) -> Result<Option<Vec<f64>>> {
        let equal = expression.sides_of(Operator::Equal);
        let Some((left, right)) = equal.or(expression.sides_of(Operator::NotEqual)) else { return Ok(None) };
        let (column, literal) =
            if matches!(left.kind, Kind::Text(_)) { (right, left) } else { (left, right) };
        let (Kind::Text(text), Some(Column(Values::Labels { labels, codes, .. }))) =
            (&literal.kind, self.column(column)?)
        else {
            return Ok(None);
        };
        let wanted = labels.iter().position(|label| label == text);
        if wanted.is_none() && self.training {
            return Err(self.unknown_level(literal, text, labels));
        }
        let value = |code: u32| f64::from((Some(code as usize) == wanted) == equal.is_some());
        Ok(Some(
            self.rows
                .iter()
                .map(|&row| if codes[row] == MISSING { f64::NAN } else { value(codes[row]) })
                .collect(),
        ))
    }
}
