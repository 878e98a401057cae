//! Turns the cells of one column into numbers or labels, in one pass and keeping little of their text.

use std::collections::HashMap;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use ububu_core::Error;

use super::column::{Column, Label, Labels, Numbers, Origin, Spellings, Values};
use super::place;
use crate::message::{input, quoted};

/// The mark between a number's whole and fractional parts. The other mark may then set off thousands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Decimal {
    /// `1,234.5`
    Point,
    /// `1.234,5`
    Comma,
}

impl Decimal {
    fn mark(self) -> char {
        if self == Self::Point { '.' } else { ',' }
    }

    fn other(self) -> Self {
        if self == Self::Point { Self::Comma } else { Self::Point }
    }
}

impl FromStr for Decimal {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        match name {
            "point" => Ok(Self::Point),
            "comma" => Ok(Self::Comma),
            _ => Err(input!("the decimal mark must be 'point' or 'comma', but it is {}", quoted(name))),
        }
    }
}

/// A cell without the blanks and quotes around it.
pub(super) fn trimmed(cell: &[u8]) -> &[u8] {
    match cell.trim_ascii() {
        [b'"', inside @ .., b'"'] => inside.trim_ascii(),
        bare => bare,
    }
}

pub(super) fn is_missing(cell: &[u8]) -> bool {
    matches!(cell, b"" | b"NA" | b"NaN" | b"nan")
}

pub(super) fn is_number(cell: &[u8]) -> bool {
    number(cell).is_some()
}

/// What a number's spelling says about the decimal mark.
#[derive(Clone, Copy)]
enum Evidence {
    None,
    Proves(Decimal),
    /// `1.234` or `1,234`, which was read with this as the decimal mark.
    Assumes(Decimal),
}

/// Whether `whole` is digits in threes, set off by `mark`.
fn in_thousands(whole: &str, mark: char) -> bool {
    let mut groups = whole.strip_prefix(['-', '+']).unwrap_or(whole).split(mark);
    let digits = |group: &str| group.bytes().all(|byte| byte.is_ascii_digit());
    groups
        .next()
        .is_some_and(|first| (1..=3).contains(&first.len()) && digits(first) && !first.starts_with('0'))
        && groups.all(|group| group.len() == 3 && digits(group))
}

/// A number in any of its usual spellings.
fn number(cell: &[u8]) -> Option<(f64, Evidence)> {
    let text = std::str::from_utf8(cell).ok()?.trim();
    let text = text.replace('−', "-").replace(['\u{a0}', '\u{202f}', '\'', '’'], " ");
    let read = |decimal: Decimal| {
        let (whole, fraction) = text.split_at(text.find(decimal.mark()).unwrap_or(text.len()));
        let grouping = [decimal.other().mark(), ' '].into_iter().find(|&mark| in_thousands(whole, mark));
        let whole = grouping.map_or(whole.to_owned(), |mark| whole.replace(mark, ""));
        let plain = !whole.contains('.');
        (whole + &fraction.replace(decimal.mark(), ".")).parse().ok().filter(|x: &f64| plain && !x.is_nan())
    };
    let assumed = if text.contains(',') { Decimal::Comma } else { Decimal::Point };
    match (read(assumed), read(assumed.other())) {
        (Some(value), Some(other)) if value == other => Some((value, Evidence::None)),
        (Some(value), Some(_)) => Some((value, Evidence::Assumes(assumed))),
        (Some(value), None) => Some((value, Evidence::Proves(assumed))),
        (None, value) => Some((value?, Evidence::Proves(assumed.other()))),
    }
}

/// Whether a number is written as its value prints, with no sign, zero or mark to spare.
fn is_plain(number: &[u8]) -> bool {
    // Every number of a file passes here, and a branch on its sign or its digits would often be mispredicted.
    let digits = &number[usize::from(number[0] == b'-')..];
    let (mut has_point, mut has_other) = (false, false);
    for &byte in digits {
        has_point |= byte == b'.';
        has_other |= (byte != b'.') & !byte.is_ascii_digit();
    }
    let (first, last) = (digits[0], digits[digits.len() - 1]);
    let leading_zero = (first == b'0') & digits.get(1).is_some_and(u8::is_ascii_digit);
    !(has_other | leading_zero | (first == b'.') | (last == b'.') | (last == b'0') & has_point)
}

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

/// Whether a label is a number, perhaps with a currency or percent sign. Prices are not meant as a factor.
pub(super) fn is_amount(label: &str) -> bool {
    is_number(label.trim_matches(['$', '€', '£', '¥', '%']).as_bytes())
}

pub(super) fn truth(word: &str) -> Option<bool> {
    ["false", "true"].iter().position(|name| word.eq_ignore_ascii_case(name)).map(|value| value == 1)
}
