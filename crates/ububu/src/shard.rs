use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use ububu_core::{Error, Result, require};

/// The most parts that a job may have.
const MAX_SHARDS: u32 = 1_000_000;

/// One of several independent parts of a job, written `I/N` with I counted from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Shard {
    index: u32,
    count: u32,
}

impl Shard {
    /// A job in one part.
    pub(crate) const WHOLE: Self = Self { index: 0, count: 1 };

    /// Part `index` of `count`, which is at most a million.
    pub fn new(index: u32, count: u32) -> Result<Self> {
        require((1..=MAX_SHARDS).contains(&count), "the number of shards", "from 1 to 10⁶", count)?;
        require(index < count, "the shard's index", &format!("from 0 to {}", count - 1), index)?;
        Ok(Self { index, count })
    }

    /// I.
    pub fn index(self) -> u32 {
        self.index
    }

    /// N.
    pub fn count(self) -> u32 {
        self.count
    }
}

impl FromStr for Shard {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let numbers = text
            .split_once('/')
            .and_then(|(index, count)| index.trim().parse().ok().zip(count.trim().parse().ok()));
        let (index, count) = numbers
            .ok_or_else(|| Error::Input(format!("a shard must be I/N, such as 0/10, but it is `{text}`")))?;
        Self::new(index, count)
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}/{}", self.index, self.count)
    }
}

impl TryFrom<String> for Shard {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl From<Shard> for String {
    fn from(shard: Shard) -> Self {
        shard.to_string()
    }
}
