//! Turns the cells of one column into numbers or labels, in one pass and keeping little of their text.

use std::collections::HashMap;

use super::column::{Column, Label, Labels, Numbers, Origin, Spellings, Values};
use super::spelling::{Decimal, Evidence, is_missing, is_plain, number, trimmed, truth};
use crate::message::{place, quoted};

/// A column while it is being read.
#[derive(Default)]
pub(super) struct Cells {
    /// NaN where the cell is missing or a word.
    numbers: Vec<f64>,
    words: HashMap<Vec<u8>, u32>,
    /// The row and code of each word.
    worded: Vec<(u32, u32)>,
    /// For each decimal mark, the first row that proves it, and the rows that assumed it before that.
    proofs: [Option<usize>; 2],
    assumed: [Vec<u32>; 2],
    /// Whether the column's numbers stand in quotes.
    quoted: bool,
    spellings: Spellings,
}

impl Cells {
    pub fn new(quoted: bool) -> Self {
        Self { quoted, ..Self::default() }
    }

    pub fn push(&mut self, cell: &[u8]) {
        let cell = trimmed(cell);
        let value = self.usual_number(cell).unwrap_or_else(|| self.unusual(cell));
        if !value.is_nan() && !is_plain(cell) {
            self.spellings.push(self.numbers.len(), cell);
        }
        self.numbers.push(value);
    }

    /// The fast path: a short whole number, or one with the decimal mark that this column has proved.
    fn usual_number(&self, cell: &[u8]) -> Option<f64> {
        let mut buffer = [0; 32];
        let (text, settled) = match self.proofs {
            [None, Some(_)] if !cell.contains(&b'.') => {
                let copy = buffer.get_mut(..cell.len())?;
                copy.iter_mut()
                    .zip(cell)
                    .for_each(|(to, &from)| *to = if from == b',' { b'.' } else { from });
                (&*copy, true)
            }
            [point, _] => (cell, point.is_some()),
        };
        let value: f64 = fast_float2::parse(text).ok()?;
        (value.abs() < 1e15 && (settled || !text.contains(&b'.'))).then_some(value)
    }

    fn unusual(&mut self, cell: &[u8]) -> f64 {
        let row = self.numbers.len();
        if is_missing(cell) {
            return f64::NAN;
        }
        if let Some(&code) = self.words.get(cell) {
            self.worded.push((row as u32, code));
            return f64::NAN;
        }
        // A long run of digits may be an identifier, which rounding would merge with its neighbours.
        let identifier = cell.len() > 15 && cell.iter().all(u8::is_ascii_digit);
        let Some((value, evidence)) = number(cell).filter(|_| !identifier) else {
            self.worded.push((row as u32, self.words.len() as u32));
            self.words.insert(cell.to_vec(), self.words.len() as u32);
            return f64::NAN;
        };
        match evidence {
            Evidence::None => {}
            Evidence::Proves(decimal) => _ = self.proofs[decimal as usize].get_or_insert(row),
            Evidence::Assumes(decimal) => self.assumed[decimal as usize].push(row as u32),
        }
        value
    }

    /// Whether some number here can only be read with this decimal mark.
    pub fn proves(&self, decimal: Decimal) -> bool {
        self.proofs[decimal as usize].is_some()
    }

    /// The distinct words, in the order of their codes.
    pub fn take_words(&mut self) -> Vec<Vec<u8>> {
        let mut words = vec![Vec::new(); self.words.len()];
        self.words.drain().for_each(|(word, code)| words[code as usize] = word);
        words
    }

    /// Settles what `1.234` and `1,234` mean: by the user's word, by this column, or by the rest of the file.
    fn settle(&mut self, marks: Marks, lines: &[u32]) -> Result<(), String> {
        let spelt = |row: usize, decimal: Decimal, text: String| {
            format!("{} in {}", quoted(&text.replace('.', &decimal.mark().to_string())), place(lines, row))
        };
        let proved = [Decimal::Point, Decimal::Comma].into_iter().find(|&decimal| self.proves(decimal));
        let only_points = self.assumed[Decimal::Comma as usize].is_empty();
        let decimal = marks.chosen.or(proved).or(match marks.in_file {
            // One odd column elsewhere must not multiply plain decimals by a thousand.
            Some(Decimal::Comma) if !self.assumed[Decimal::Point as usize].is_empty() => None,
            None if only_points => Some(Decimal::Point),
            in_file => in_file,
        });
        let Some(decimal) = decimal else {
            let mark = if only_points { Decimal::Point } else { Decimal::Comma };
            let row = self.assumed[mark as usize][0] as usize;
            return Err(format!(
                "{} could have three decimals or be in thousands; set the decimal option to point or comma",
                spelt(row, mark, format!("{:.3}", self.numbers[row]))
            ));
        };
        if let Some(row) = self.proofs[decimal.other() as usize] {
            let odd = spelt(row, decimal.other(), self.numbers[row].to_string());
            return Err(format!("its decimal mark is '{}', but it holds {odd}", decimal.mark()));
        }
        for &row in &self.assumed[decimal.other() as usize] {
            self.numbers[row as usize] = (self.numbers[row as usize] * 1000.0).round();
        }
        Ok(())
    }

    /// The finished column, given the decoded [words](Self::take_words).
    pub fn finish(mut self, words: Vec<String>, marks: Marks, lines: &[u32]) -> Column {
        let settled = self.settle(marks, lines);
        let rows = self.numbers.len();
        let truths: Option<Vec<bool>> = words.iter().map(|word| truth(word)).collect();
        if let Some(truths) = truths {
            let Self { numbers: mut values, worded, quoted, spellings, .. } = self;
            let logical = !worded.is_empty() && values.iter().all(|value| value.is_nan());
            worded.iter().for_each(|&(row, code)| values[row as usize] = truths[code as usize].into());
            return Column(match settled {
                Ok(()) => Values::Numbers(Numbers { values, logical, quoted, spellings }),
                Err(problem) => Values::Unreadable(rows, problem),
            });
        }
        let mut worded = self.worded.iter().peekable();
        let cells =
            self.numbers.iter().zip(self.spellings.by_row()).zip(0..).map(|((number, spelling), row)| {
                (worded.next_if(|(at, _)| *at == row).map(|&(_, code)| code), number.to_bits(), spelling)
            });
        let label = |(word, bits, spelling): (Option<u32>, u64, _)| match (word, f64::from_bits(bits)) {
            (Some(code), _) => Label::word(&words[code as usize]),
            (None, number) if number.is_nan() => Label::word(""),
            (None, number) => Label::number(number, spelling),
        };
        let column = Column::from_labels(Labels::of(cells, label, Origin::Words));
        match (&column.0, settled) {
            (Values::Labels(Labels { origin: Origin::Amounts, .. }), Err(problem)) => {
                Column::unreadable(rows, problem)
            }
            _ => column,
        }
    }
}

/// What is known of the decimal mark from outside a column.
#[derive(Clone, Copy)]
pub(super) struct Marks {
    pub chosen: Option<Decimal>,
    pub in_file: Option<Decimal>,
}

impl Column {
    /// A column of strings, taken as a file's quoted cells are: they may be numbers, truth values, labels or
    /// missing.
    pub fn from_text<'a>(values: impl IntoIterator<Item = &'a str>) -> Self {
        let mut cells = Cells::new(true);
        values.into_iter().for_each(|value| cells.push(value.as_bytes()));
        let words =
            cells.take_words().iter().map(|word| String::from_utf8_lossy(word).trim().into()).collect();
        cells.finish(words, Marks { chosen: Some(Decimal::Point), in_file: None }, &[])
    }
}
