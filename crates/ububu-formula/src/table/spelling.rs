//! How numbers, truth values and missing values are spelt in a cell.

use std::str::FromStr;

use serde::{Deserialize, Serialize};
use ububu_core::Error;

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
    pub(super) fn mark(self) -> char {
        if self == Self::Point { '.' } else { ',' }
    }

    pub(super) fn other(self) -> Self {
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
pub(super) enum Evidence {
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
pub(super) fn number(cell: &[u8]) -> Option<(f64, Evidence)> {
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
pub(super) fn is_plain(number: &[u8]) -> bool {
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

/// Whether a label is a number, perhaps with a currency or percent sign. Prices are not meant as a factor.
pub(super) fn is_amount(label: &str) -> bool {
    is_number(label.trim_matches(['$', '€', '£', '¥', '%']).as_bytes())
}

pub(super) fn truth(word: &str) -> Option<bool> {
    ["false", "true"].iter().position(|name| word.eq_ignore_ascii_case(name)).map(|value| value == 1)
}
