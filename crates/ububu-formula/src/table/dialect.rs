//! Finds a file's separator and header from its first lines, and splits it into records.

use std::collections::BTreeMap;
use std::io::{self, Chain, Read};

use csv::ByteRecord;
use ububu_core::Result;

use super::spelling::{is_missing, is_number, trimmed};
use crate::message::input;

/// The separators, in the order that breaks a tie. A space stands for any run of blanks.
const SEPARATORS: [u8; 5] = *b"\t;,| ";
/// How many records the choice rests on.
const SAMPLE: usize = 200;

/// Ends every line with a line feed, which is all that the csv crate counts.
struct Newlines<R> {
    text: R,
    after_return: bool,
}

impl<R: Read> Read for Newlines<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let length = self.text.read(buffer)?;
            if length == 0 || !self.after_return && !buffer[..length].contains(&b'\r') {
                return Ok(length);
            }
            let mut kept = 0;
            for at in 0..length {
                let byte = buffer[at];
                buffer[kept] = if byte == b'\r' { b'\n' } else { byte };
                kept += usize::from(!(self.after_return && byte == b'\n'));
                self.after_return = byte == b'\r';
            }
            if kept > 0 {
                return Ok(kept);
            }
        }
    }
}

/// The records of a file that are not blank.
pub(super) struct Records<R> {
    reader: csv::Reader<Chain<Newlines<R>, &'static [u8]>>,
    separator: u8,
    line: ByteRecord,
}

impl<R: Read> Records<R> {
    pub fn new(text: R, separator: u8) -> Self {
        let mut builder = csv::ReaderBuilder::new();
        builder.has_headers(false).flexible(true).buffer_capacity(1 << 16).delimiter(separator);
        if separator == b' ' {
            // The csv crate has no notion of a run of separators, so it only cuts lines.
            builder.delimiter(0).quoting(false);
        }
        Self {
            reader: builder.from_reader(Newlines { text, after_return: false }.chain(&b"\n"[..])),
            separator,
            line: ByteRecord::new(),
        }
    }

    /// Overwrites `record` with the next one, and returns the line on which it ends.
    pub fn next(&mut self, record: &mut ByteRecord) -> Result<Option<u32>> {
        loop {
            let spaced = self.separator == b' ';
            let found = self.reader.read_byte_record(if spaced { &mut self.line } else { record });
            if !found.map_err(|error| input!("{error}"))? {
                return Ok(None);
            }
            if spaced {
                split_at_blanks(self.line.as_slice(), record);
            }
            if filled(record).next().is_some() {
                return Ok(Some(self.reader.position().line().saturating_sub(1) as u32));
            }
        }
    }
}

/// Splits a line at runs of blanks, no-break spaces included, that are outside quotes.
fn split_at_blanks(line: &[u8], record: &mut ByteRecord) {
    record.clear();
    let ordinary = std::str::from_utf8(line).ok().filter(|text| text.contains('\u{a0}'));
    let ordinary = ordinary.map(|text| text.replace('\u{a0}', " "));
    let mut rest = ordinary.as_ref().map_or(line, String::as_bytes).trim_ascii();
    while !rest.is_empty() {
        let ends_cell = |at: usize| rest.get(at).is_none_or(u8::is_ascii_whitespace);
        let closing =
            (rest[0] == b'"').then(|| (1..rest.len()).find(|&at| rest[at] == b'"' && ends_cell(at + 1)));
        let end = closing.flatten().map_or_else(|| (1..).find(|&at| ends_cell(at)).unwrap_or(1), |at| at + 1);
        record.push_field(&rest[..end]);
        rest = rest[end..].trim_ascii_start();
    }
}

/// The positions of the cells that hold something.
fn filled(record: &ByteRecord) -> impl Iterator<Item = usize> {
    record.iter().enumerate().filter(|(_, cell)| !trimmed(cell).is_empty()).map(|(index, _)| index)
}

/// How a file is laid out.
#[derive(Debug)]
pub(super) struct Dialect {
    pub separator: u8,
    /// How many records stand above the header.
    pub titles: usize,
    /// Whether each row starts with a row name that has no cell in the header, as `write.table` leaves it.
    pub short_header: bool,
}

impl Dialect {
    /// The layout that explains most of the first records.
    pub fn of(start: &[u8]) -> Result<Self> {
        let mut best = (0, Self { separator: b';', titles: 0, short_header: false });
        for separator in SEPARATORS {
            let (mut records, mut sample) = (Records::new(start, separator), Vec::new());
            let mut record = ByteRecord::new();
            while sample.len() < SAMPLE && records.next(&mut record)?.is_some() {
                sample.push(record.clone());
            }
            best = Self::fit(separator, &sample).filter(|fit| fit.0 > best.0).unwrap_or(best);
        }
        Ok(best.1)
    }

    /// For each of `width` columns, whether the first records hold a number in quotes there.
    pub fn quoted_columns(&self, start: &[u8], width: usize) -> Result<Vec<bool>> {
        // The csv crate does not say which cells were quoted, so a control character marks them.
        const MARK: u8 = 1;
        let mut marked = Vec::new();
        for piece in start.split_inclusive(|&byte| byte == b'"') {
            if !marked.is_empty() && matches!(piece[0], b'0'..=b'9' | b'+' | b'-' | b'.') {
                marked.push(MARK);
            }
            marked.extend_from_slice(piece);
        }
        let (mut records, mut record) = (Records::new(&marked[..], self.separator), ByteRecord::new());
        let mut quoted = vec![false; width];
        for index in 0..SAMPLE {
            if records.next(&mut record)?.is_none() {
                break;
            }
            if index > self.titles {
                quoted
                    .iter_mut()
                    .zip(&record)
                    .for_each(|(quoted, cell)| *quoted |= trimmed(cell).starts_with(&[MARK]));
            }
        }
        Ok(quoted)
    }

    /// The layout under one separator, with a score: two for each record of the usual width.
    fn fit(separator: u8, sample: &[ByteRecord]) -> Option<(usize, Self)> {
        let mut counts = BTreeMap::new();
        sample.iter().for_each(|record| *counts.entry(record.len()).or_insert(0) += 1);
        let (width, _) =
            counts.into_iter().max_by_key(|&(_, count)| count).filter(|&(width, _)| width > 1)?;
        let fullest = sample.iter().filter(|row| row.len() == width).map(|row| filled(row).count()).max()?;

        // A title has few cells, or is padded with empty ones. A header may leave its first cell empty.
        let spans_table = |record: &ByteRecord| {
            let named = filled(record).count() + usize::from(trimmed(&record[0]).is_empty());
            let fits = record.len() + 1 >= width && filled(record).all(|index| index < width);
            fits && 2 * named > fullest
        };
        let wordy = |record: &ByteRecord| !record.iter().map(trimmed).any(is_number);
        let mut titles = sample.iter().position(spans_table)?;
        // A title may have as many cells as the table by chance. The header is then the next line of words.
        let has_numbers = sample.iter().rev().take(sample.len() / 2).all(|record| !wordy(record));
        let is_header = |record: &ByteRecord| {
            spans_table(record) && wordy(record) && !record.iter().skip(1).map(trimmed).any(is_missing)
        };
        let above_numbers = sample
            .iter()
            .enumerate()
            .skip(titles + 1)
            .take(10)
            .take_while(|(_, record)| has_numbers && (wordy(record) || record.len() != width));
        titles =
            above_numbers.filter(|(_, record)| is_header(record)).last().map_or(titles, |(index, _)| index);

        let (header, rows) = (&sample[titles], &sample[titles + 1..]);
        let trailing_separator = rows.iter().all(|row| filled(row).all(|index| index < header.len()));
        let short_header = header.len() + 1 == width && !trailing_separator;
        let score = 2 * rows.iter().filter(|row| row.len() == width).count() + 1 + usize::from(!short_header);
        Some((score, Self { separator, titles, short_header }))
    }
}
