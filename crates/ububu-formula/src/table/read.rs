//! Streams a text file into a table.

use std::fs::File;
use std::io::{Cursor, Read};
use std::path::Path;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use csv::ByteRecord;
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use rayon::prelude::*;
use ububu_core::{Error, Result};

use super::Table;
use super::cells::{Cells, Marks};
use super::dialect::{Dialect, Records};
use super::formats::objection;
use super::spelling::{Decimal, is_number, trimmed};
use crate::message::{input, quoted};

/// How many bytes the layout is judged from.
const START: u64 = 1 << 20;
/// About how many cells are split while the previous ones are parsed.
const BATCH: usize = 1 << 15;
const MOST_COLUMNS: usize = 100_000;

impl Table {
    /// Reads a file, or standard input if the path is `-`. See [`read`](Self::read).
    pub fn open(path: impl AsRef<Path>, decimal: Option<Decimal>) -> Result<Self> {
        let path = path.as_ref();
        let table = if path == Path::new("-") {
            Self::read(std::io::stdin(), decimal)
        } else {
            File::open(path).map_err(unreadable).and_then(|file| Self::read(file, decimal))
        };
        table.map_err(|error| input!("cannot read {}: {error}", path.display()))
    }

    /// Reads delimited text with a header, on the current rayon pool.
    ///
    /// The compression, encoding, separator and any title above the header are found from the contents. So is
    /// the decimal mark, unless it is given.
    pub fn read(bytes: impl Read + Send, decimal: Option<Decimal>) -> Result<Self> {
        let (magic, bytes) = peek(bytes, 2)?;
        let bytes: Box<dyn Read + Send> =
            if magic == [0x1f, 0x8b] { Box::new(MultiGzDecoder::new(bytes)) } else { Box::new(bytes) };
        // Without a byte-order mark the bytes pass as they are, and only the words are decoded, at the end.
        let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
        let (start, text) = peek(text, START)?;
        if let Some(objection) = objection(&start) {
            return Err(Error::Input(objection));
        }
        let dialect = Dialect::of(&start)?;
        let mut records = Records::new(text, dialect.separator);
        let header = header(&mut records, &dialect)?;

        let mut columns: Vec<Cells> =
            dialect.quoted_columns(&start, header.len())?.into_iter().map(Cells::new).collect();
        let mut rows = Rows { records, separator: dialect.separator, header: &header, lines: Vec::new() };
        let (mut ready, mut next) = (Vec::new(), Vec::new());
        loop {
            let parse = |(index, column): (usize, &mut Cells)| {
                ready
                    .iter()
                    .for_each(|record: &ByteRecord| column.push(record.get(index).unwrap_or_default()));
            };
            let more = if ready.is_empty() {
                rows.fill(&mut next)
            } else {
                let parse_all = || columns.par_iter_mut().enumerate().with_min_len(4).for_each(parse);
                rayon::join(|| rows.fill(&mut next), parse_all).0
            };
            more?;
            if next.is_empty() {
                break;
            }
            std::mem::swap(&mut ready, &mut next);
        }
        if rows.lines.is_empty() {
            return Err(input!("it has a header but no rows"));
        }
        let marks = Marks { chosen: decimal, in_file: decimal_of(&columns, dialect.separator) };
        Ok(assemble(&header, columns, marks, rows.lines))
    }
}

fn unreadable(error: std::io::Error) -> Error {
    input!("{error}")
}

/// The first bytes of a stream, and the whole stream.
fn peek<R: Read>(mut stream: R, length: u64) -> Result<(Vec<u8>, impl Read + use<R>)> {
    let mut start = Vec::new();
    stream.by_ref().take(length).read_to_end(&mut start).map_err(unreadable)?;
    Ok((start.clone(), Cursor::new(start).chain(stream)))
}

fn header(records: &mut Records<impl Read>, dialect: &Dialect) -> Result<Vec<Vec<u8>>> {
    let (mut record, mut line) = (ByteRecord::new(), 0);
    for _ in 0..=dialect.titles {
        line = records.next(&mut record)?.ok_or_else(|| input!("it is empty"))?;
    }
    if record.iter().map(trimmed).all(is_number) {
        return Err(input!("line {line} should name the columns, but it holds only numbers"));
    }
    if record.len() > MOST_COLUMNS {
        return Err(input!("it has {} columns, and the limit is {MOST_COLUMNS}", record.len()));
    }
    let row_names = dialect.short_header.then(Vec::new);
    Ok(row_names.into_iter().chain(record.iter().map(|name| trimmed(name).to_vec())).collect())
}

/// The records below the header.
struct Rows<'a, R> {
    records: Records<R>,
    separator: u8,
    header: &'a [Vec<u8>],
    lines: Vec<u32>,
}

impl<R: Read> Rows<'_, R> {
    /// Overwrites `batch` with the next rows.
    fn fill(&mut self, batch: &mut Vec<ByteRecord>) -> Result<()> {
        let width = self.header.len();
        let named = self.header.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
        batch.resize_with(BATCH.div_ceil(width), ByteRecord::new);
        let mut count = 0;
        while let Some(record) = batch.get_mut(count) {
            let Some(line) = self.records.next(record)? else { break };
            if line > self.lines.last().map_or(0, |last| last + 1) {
                self.check_quotes(record, line)?;
            }
            let fits = record.len() == width
                || record.len() >= named && record.iter().skip(width).all(|cell| trimmed(cell).is_empty());
            if fits {
                self.lines.push(line);
                count += 1;
            } else if !record[0].starts_with(b"#") {
                let first = quoted(&String::from_utf8_lossy(&record[0]));
                let cells = record.len();
                return Err(input!(
                    "line {line}, which starts with {first}, has {cells} cells for {width} columns"
                ));
            }
        }
        batch.truncate(count);
        Ok(())
    }

    /// Refuses a cell that holds whole rows, as one does after a stray quote.
    fn check_quotes(&self, record: &ByteRecord, last_line: u32) -> Result<()> {
        let is_row = |line: &[u8]| line.split(|&byte| byte == self.separator).count() == self.header.len();
        for cell in record {
            let swallowed: Vec<&[u8]> = cell.split(|&byte| byte == b'\n').skip(1).collect();
            let rows = swallowed.iter().filter(|line| is_row(line)).count();
            if rows > 0 && rows + 2 >= swallowed.len() {
                let line =
                    (last_line as usize).saturating_sub(swallowed.len()) + usize::from(cell.ends_with(b"\n"));
                return Err(input!("a quote on line {line} is not closed"));
            }
        }
        Ok(())
    }
}

/// The decimal mark that the file as a whole suggests.
fn decimal_of(columns: &[Cells], separator: u8) -> Option<Decimal> {
    let proved = |decimal| columns.iter().any(|column| column.proves(decimal));
    match (proved(Decimal::Point), proved(Decimal::Comma)) {
        (true, false) => Some(Decimal::Point),
        (false, true) => Some(Decimal::Comma),
        (false, false) if separator == b';' => Some(Decimal::Comma),
        _ => None,
    }
}

fn assemble(header: &[Vec<u8>], mut columns: Vec<Cells>, marks: Marks, lines: Vec<u32>) -> Table {
    let words: Vec<Vec<Vec<u8>>> = columns.iter_mut().map(Cells::take_words).collect();
    let foreign: Vec<&[u8]> = header
        .iter()
        .chain(words.iter().flatten())
        .filter(|word| !word.is_ascii())
        .map(Vec::as_slice)
        .collect();
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(&foreign.join(&b' '), false);
    detector.feed(b" ", true);
    let encoding = detector.guess(None, Utf8Detection::Allow);
    let decode = |words: &[Vec<u8>]| -> Vec<String> {
        words.iter().map(|word| encoding.decode_without_bom_handling(word).0.trim().to_owned()).collect()
    };
    let finish = |(column, words): (Cells, Vec<Vec<u8>>)| column.finish(decode(&words), marks, &lines);
    Table { names: decode(header), columns: columns.into_iter().zip(words).map(finish).collect(), lines }
}
