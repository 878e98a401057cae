//! The TOML of a job file, as keys with the words that a command line would give them.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::Path;

use encoding_rs_io::DecodeReaderBytes;
use toml::Spanned;
use toml::de::{DeTable, DeValue};
use ububu::{Error, Result};

const MOST_BYTES: u64 = 4 << 20;
const MOST_JOBS: usize = 10_000;

/// The value of a key.
#[derive(Clone)]
pub struct Setting {
    /// One word, or one for each item of a list.
    pub words: Vec<String>,
    /// Where the key starts in the file. `None` for an option on the command line.
    pub offset: Option<usize>,
}

/// Settings by key.
pub type Settings = BTreeMap<String, Setting>;

/// A job file's text.
pub struct Document<'a> {
    pub path: &'a Path,
    text: String,
}

impl<'a> Document<'a> {
    pub fn open(path: &'a Path) -> Result<Self> {
        let refusal = |cause: &dyn Display| Error::Input(format!("cannot read {}: {cause}", path.display()));
        let mut text = String::new();
        File::open(path)
            .and_then(|file| DecodeReaderBytes::new(file).take(MOST_BYTES + 1).read_to_string(&mut text))
            .map_err(|error| refusal(&error))?;
        if text.len() as u64 > MOST_BYTES {
            return Err(refusal(&format!("a job file may hold at most {} MiB", MOST_BYTES >> 20)));
        }
        Ok(Self { path, text })
    }

    /// An error that names the file and the line.
    pub fn error(&self, offset: Option<usize>, cause: impl Display) -> Error {
        let line = |offset| self.text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1;
        let place = offset.map(|offset| format!(", line {}", line(offset))).unwrap_or_default();
        Error::Input(format!("{}{place}: {cause}", self.path.display()))
    }

    /// The settings at the top, and those of each `[[job]]` with its offset.
    pub fn parse(&self) -> Result<(Settings, Vec<(usize, Settings)>)> {
        let start = |span: Range<usize>| span.start;
        let mut top = DeTable::parse(&self.text)
            .map_err(|error| {
                self.error(error.span().map(start), format!("not valid TOML: {}", error.message()))
            })?
            .into_inner();
        let jobs = top.remove("job");
        let tables = match &jobs {
            Some(jobs) => jobs.get_ref().as_array().map_or(std::slice::from_ref(jobs), |tables| &tables[..]),
            None => &[],
        };
        if tables.len() > MOST_JOBS {
            return Err(
                self.error(None, format!("it has {} jobs, and the most is {MOST_JOBS}", tables.len()))
            );
        }
        let job = |table: &Spanned<DeValue<'_>>| match table.get_ref().as_table() {
            Some(keys) => Ok((table.span().start, self.settings(keys)?)),
            None => Err(self.error(Some(table.span().start), "start each job with a line that says [[job]]")),
        };
        Ok((self.settings(&top)?, tables.iter().map(job).collect::<Result<_>>()?))
    }

    fn settings(&self, table: &DeTable<'_>) -> Result<Settings> {
        let mut settings = Settings::new();
        for (key, value) in table {
            let offset = Some(key.span().start);
            // Python's keywords and the result JSON spell the options with underscores.
            let key = key.get_ref().replace('_', "-");
            let items = value.get_ref().as_array().map_or(std::slice::from_ref(value), |items| &items[..]);
            let word = |item: &Spanned<DeValue<'_>>| {
                word(item.get_ref()).ok_or_else(|| match item.get_ref() {
                    DeValue::Table(_) => {
                        format!("'{key}' is a table, but keys are flat, and each job starts with [[job]]")
                    }
                    other => format!(
                        "'{key}' must be text in quotes, a number, true or false, not this {}",
                        other.type_str()
                    ),
                })
            };
            let words = items
                .iter()
                .map(word)
                .collect::<Result<_, _>>()
                .map_err(|cause| self.error(offset, cause))?;
            if settings.insert(key.clone(), Setting { words, offset }).is_some() {
                return Err(self.error(offset, format!("'{key}' is given twice")));
            }
        }
        Ok(settings)
    }
}

fn word(value: &DeValue<'_>) -> Option<String> {
    match value {
        DeValue::String(text) => Some(text.to_string()),
        DeValue::Integer(number) => {
            i128::from_str_radix(number.as_str(), number.radix()).ok().map(|n| n.to_string())
        }
        // This spells 1e6 out, so that it can be a count.
        DeValue::Float(number) => number.as_str().parse::<f64>().ok().map(|number| number.to_string()),
        DeValue::Boolean(flag) => Some(flag.to_string()),
        _ => None,
    }
}
