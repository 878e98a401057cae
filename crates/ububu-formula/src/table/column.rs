//! One column of a table.

use std::borrow::Cow;
use std::collections::HashMap;

use super::spelling::{is_amount, truth};

/// The code of a missing label.
const MISSING: u32 = u32::MAX;

/// One column of a [`Table`](super::Table).
#[derive(Clone, Debug)]
pub struct Column(pub(crate) Values);

#[derive(Clone, Debug)]
pub(crate) enum Values {
    Numbers(Numbers),
    Labels(Labels),
    /// A column with this many rows that cannot be read, and why. Only using it is an error.
    Unreadable(usize, String),
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Numbers {
    /// NaN is a missing value.
    pub values: Vec<f64>,
    /// Whether they stand for `FALSE` and `TRUE`.
    pub logical: bool,
    /// Whether they came as text, so that as labels `1.1` and `1.10` differ.
    pub quoted: bool,
    pub spellings: Spellings,
}

/// The text of the few numbers that their values would not give back, such as `007` and `1.10`.
#[derive(Clone, Debug, Default)]
pub(crate) struct Spellings {
    rows: Vec<u32>,
    /// Each one ends with a zero byte.
    text: Vec<u8>,
}

impl Spellings {
    /// Rows must come in order.
    pub(super) fn push(&mut self, row: usize, text: &[u8]) {
        self.rows.push(row as u32);
        self.text.extend_from_slice(text);
        self.text.push(0);
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// The spelling, if there is one, of each row from the first.
    pub(super) fn by_row(&self) -> impl Iterator<Item = Option<&[u8]>> {
        let mut spelt = self.rows.iter().zip(self.text.split(|&byte| byte == 0)).peekable();
        (0..).map(move |row| spelt.next_if(|&(&at, _)| at == row).map(|(_, text)| text))
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Labels {
    pub distinct: Vec<Label>,
    /// Each row's index into the distinct labels.
    pub codes: Vec<u32>,
    pub origin: Origin,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Label {
    /// As it was written.
    pub text: String,
    /// The same, but with a number in its shortest spelling.
    pub plain: String,
}

impl Label {
    pub(super) fn word(text: &str) -> Self {
        Self { text: text.to_owned(), plain: text.to_owned() }
    }

    pub(super) fn number(value: f64, spelling: Option<&[u8]>) -> Self {
        let plain = value.to_string();
        let text = spelling.map_or(plain.clone(), |text| String::from_utf8_lossy(text).trim().to_owned());
        Self { text, plain }
    }

    /// The number that it spells, or NaN.
    pub fn value(&self) -> f64 {
        self.plain.parse().unwrap_or(f64::NAN)
    }
}

/// Where labels came from, which decides how far they are taken on trust.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Origin {
    /// Cells that are mostly words.
    Words,
    /// Cells that are mostly numbers, and so a factor only on request.
    Amounts,
    /// A program declared them to be labels.
    Declared,
    /// It also declared their order.
    Ordered,
}

impl Labels {
    /// The labels of some cells, where `label` reads each distinct cell once. Empty text is a missing value.
    pub(super) fn of<Cell: Copy + Eq + std::hash::Hash>(
        cells: impl Iterator<Item = Cell>,
        label: impl Fn(Cell) -> Label,
        origin: Origin,
    ) -> Self {
        let (mut distinct, mut seen) = (Vec::new(), HashMap::new());
        let mut known = HashMap::from([(Label::word(""), MISSING)]);
        let mut intern = |label: Label| {
            *known.entry(label).or_insert_with_key(|label| {
                distinct.push(label.clone());
                distinct.len() as u32 - 1
            })
        };
        let codes = cells.map(|cell| *seen.entry(cell).or_insert_with(|| intern(label(cell)))).collect();
        Self { distinct, codes, origin }
    }

    pub fn of_numbers(values: &[f64]) -> Self {
        Numbers { values: values.to_vec(), ..Numbers::default() }.to_labels()
    }

    pub fn get(&self, row: usize) -> Option<&Label> {
        self.distinct.get(*self.codes.get(row)? as usize)
    }

    /// Whether at least half the rows, or most of the distinct labels, are numbers.
    pub(super) fn are_mostly_amounts(&self) -> bool {
        let votes: Vec<i64> =
            self.distinct.iter().map(|label| if is_amount(&label.plain) { 1 } else { -1 }).collect();
        let by_row: i64 = self.codes.iter().filter_map(|&code| votes.get(code as usize)).sum();
        by_row >= 0 || votes.iter().sum::<i64>() > 0
    }
}

impl Numbers {
    /// Each value as a label.
    pub fn to_labels(&self) -> Labels {
        // Adding zero turns −0 into 0.
        let cells = self.values.iter().map(|value| (value + 0.0).to_bits()).zip(self.spellings.by_row());
        let label = |(bits, spelling)| match f64::from_bits(bits) {
            value if value.is_nan() => Label::word(""),
            value => Label::number(value, spelling),
        };
        Labels::of(cells, label, Origin::Amounts)
    }
}

impl Column {
    /// A numeric column, in which NaN is a missing value.
    pub fn numbers(values: impl IntoIterator<Item = f64>) -> Self {
        Self(Values::Numbers(Numbers { values: values.into_iter().collect(), ..Numbers::default() }))
    }

    /// A column of truth values, which are 0 and 1 in arithmetic, and a factor in a formula's terms.
    pub fn logical(values: impl IntoIterator<Item = Option<bool>>) -> Self {
        let values = values.into_iter().map(|value| value.map_or(f64::NAN, f64::from)).collect();
        Self(Values::Numbers(Numbers { values, logical: true, ..Numbers::default() }))
    }

    /// A text column, which a formula treats as a factor. An empty label is a missing value.
    pub fn labels(values: impl IntoIterator<Item: AsRef<str>>) -> Self {
        let values: Vec<_> = values.into_iter().collect();
        Self(Values::Labels(Labels::of(values.iter().map(AsRef::as_ref), Label::word, Origin::Declared)))
    }

    /// A factor whose `levels` keep their order. Each row is an index into them, and any other is missing.
    pub fn categories(levels: &[impl AsRef<str>], rows: impl IntoIterator<Item = usize>) -> Self {
        let label = |index: usize| Label::word(levels.get(index).map_or("", AsRef::as_ref));
        // Reading the levels first gives them their codes in order.
        let mut labels = Labels::of((0..levels.len()).chain(rows), label, Origin::Ordered);
        labels.codes.drain(..levels.len());
        Self(Values::Labels(labels))
    }

    /// A column that is an error to use, for the reason given.
    pub fn unreadable(rows: usize, problem: String) -> Self {
        Self(Values::Unreadable(rows, problem))
    }

    /// The values, if the column is numeric.
    pub fn as_numbers(&self) -> Option<&[f64]> {
        if let Values::Numbers(numbers) = &self.0 { Some(&numbers.values) } else { None }
    }

    /// The text in a row, if the column is text and the value is not missing.
    pub fn label(&self, row: usize) -> Option<&str> {
        let Values::Labels(labels) = &self.0 else { return None };
        labels.get(row).map(|label| label.text.as_str())
    }

    /// The column's own labels, or its numbers as labels.
    pub(crate) fn as_labels(&self) -> Option<Cow<'_, Labels>> {
        match &self.0 {
            Values::Labels(labels) => Some(Cow::Borrowed(labels)),
            Values::Numbers(numbers) => Some(Cow::Owned(numbers.to_labels())),
            Values::Unreadable(..) => None,
        }
    }

    /// Whether it holds text, which may spell numbers.
    pub(crate) fn is_text(&self) -> bool {
        match &self.0 {
            Values::Numbers(numbers) => numbers.quoted,
            _ => true,
        }
    }

    pub(super) fn len(&self) -> usize {
        match &self.0 {
            Values::Numbers(numbers) => numbers.values.len(),
            Values::Labels(labels) => labels.codes.len(),
            Values::Unreadable(rows, _) => *rows,
        }
    }

    pub(crate) fn is_missing(&self, row: usize) -> bool {
        match &self.0 {
            Values::Numbers(numbers) => numbers.values[row].is_nan(),
            Values::Labels(labels) => labels.codes[row] == MISSING,
            Values::Unreadable(..) => false,
        }
    }

    /// The column as it would be read if the cells that hold one of the `markers` were empty.
    pub(super) fn without(&self, markers: &[String]) -> Self {
        let mut column = self.clone();
        match &mut column.0 {
            Values::Numbers(numbers) => {
                let markers: Vec<f64> = markers.iter().filter_map(|marker| marker.parse().ok()).collect();
                numbers
                    .values
                    .iter_mut()
                    .filter(|value| markers.contains(value))
                    .for_each(|value| *value = f64::NAN);
            }
            Values::Labels(labels) => {
                let label = |code: u32| match labels.distinct.get(code as usize) {
                    Some(label) if !markers.contains(&label.text) => label.clone(),
                    _ => Label::word(""),
                };
                let kept = match labels.origin {
                    Origin::Ordered => {
                        let levels = 0..labels.distinct.len() as u32;
                        let mut kept =
                            Labels::of(levels.chain(labels.codes.iter().copied()), label, labels.origin);
                        kept.codes.drain(..labels.distinct.len());
                        kept
                    }
                    origin => Labels::of(labels.codes.iter().copied(), label, origin),
                };
                return Self::from_labels(kept);
            }
            Values::Unreadable(..) => {}
        }
        column
    }

    /// Labels from cells, as truth values if they all are, and with their origin judged by what they hold.
    pub(super) fn from_labels(mut labels: Labels) -> Self {
        if matches!(labels.origin, Origin::Words | Origin::Amounts) {
            if labels.distinct.iter().all(|label| truth(&label.text).is_some()) {
                return Self::logical((0..labels.codes.len()).map(|row| truth(&labels.get(row)?.text)));
            }
            labels.origin = if labels.are_mostly_amounts() { Origin::Amounts } else { Origin::Words };
        }
        Self(Values::Labels(labels))
    }
}

/// Columns are equal if they hold the same numbers or the same text, wherever they came from.
impl PartialEq for Column {
    fn eq(&self, other: &Self) -> bool {
        match (&self.0, &other.0) {
            (Values::Numbers(a), Values::Numbers(b)) => a.values == b.values,
            (Values::Labels(a), Values::Labels(b)) => a.distinct == b.distinct && a.codes == b.codes,
            (Values::Unreadable(a, why), Values::Unreadable(b, cause)) => a == b && why == cause,
            _ => false,
        }
    }
}
