//! How a table and a formula are read, and where that departs from the legacy rules.
//!
//! A stored run knows its regression by the table and the specification alone. So wherever the same two now make
//! another model, the difference is recorded here, and joins the run's fingerprint.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::str::FromStr;
use std::sync::Mutex;

use serde::{Deserialize, Serialize};
use ububu_core::{Error, Fingerprint, Result};

use crate::message::{input, quoted};
use crate::table::Table;

/// What to do with labels that may not mean what they say.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Labelling {
    /// Every label is a level as it stands, even `N/A` or a date.
    Exact,
    /// Labels that differ only in case, spacing, the width of letters or a final stop are one level.
    IgnoreCase,
}

impl FromStr for Labelling {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "exact" => Ok(Self::Exact),
            "ignore-case" => Ok(Self::IgnoreCase),
            _ => Err(input!("labels must be 'exact' or 'ignore-case', but it is {}", quoted(name))),
        }
    }
}

/// Each part of a model that the legacy rules would make otherwise, with what tells it from any other.
pub type Departures = BTreeMap<String, String>;

/// How a table and a formula are read.
#[derive(Debug, Default)]
pub struct Rules {
    /// Whether they are read as format 1 read them.
    pub legacy: bool,
    labels: Option<Labelling>,
    /// Further spellings of a missing value.
    missing: Vec<String>,
    departures: Mutex<Departures>,
}

impl Rules {
    /// Rules under which each of `missing` also spells a missing value.
    pub fn new(legacy: bool, labels: Option<Labelling>, missing: &[String]) -> Self {
        let missing = missing.iter().map(|marker| marker.trim().to_owned()).collect();
        Self { legacy, labels, missing, departures: Mutex::default() }
    }

    /// A table without the further missing values.
    pub fn read<'a>(&self, table: &'a Table) -> Cow<'a, Table> {
        table.without(&self.missing)
    }

    /// The same for the training table, where that is a departure.
    pub fn read_training<'a>(&self, table: &'a Table) -> Cow<'a, Table> {
        let read = self.read(table);
        if let Cow::Owned(read) = &read {
            let [before, after] =
                [table, read].map(|table| table.fingerprint(Fingerprint::default()).to_string());
            if before != after {
                self.depart("the missing values", after);
            }
        }
        read
    }

    /// Whether labels that look like mistakes are refused.
    pub(crate) fn doubts_labels(&self) -> bool {
        !self.legacy && self.labels != Some(Labelling::Exact)
    }

    pub(crate) fn ignores_case(&self) -> bool {
        self.labels == Some(Labelling::IgnoreCase)
    }

    /// Records that the legacy rules make `part` otherwise. Checkpoints depend on both texts.
    pub fn depart(&self, part: impl Into<String>, detail: impl ToString) {
        self.departures
            .lock()
            .expect("nothing panics while it is held")
            .insert(part.into(), detail.to_string());
    }

    /// All that was recorded.
    pub fn departures(&self) -> Departures {
        self.departures.lock().expect("nothing panics while it is held").clone()
    }
}
