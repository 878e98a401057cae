//! Exit codes, and messages on standard error.

use std::io::Write;

use ububu::{Error, Result};

/// How a command ended. Of several jobs' outcomes, the one that stands last here is the command's.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    Success,
    Untrustworthy,
    BadInput,
    Failed,
    Interrupted,
}

impl Outcome {
    pub fn code(self) -> u8 {
        match self {
            Self::Success => 0,
            Self::Failed => 1,
            Self::BadInput => 2,
            Self::Untrustworthy => 3,
            Self::Interrupted => 130,
        }
    }

    /// The outcome in a summary of several jobs.
    pub fn word(self) -> &'static str {
        match self {
            Self::Success => "ok",
            Self::Failed => "failed",
            Self::BadInput => "bad input",
            Self::Untrustworthy => "unreliable",
            Self::Interrupted => "interrupted",
        }
    }

    /// Tells the user why.
    pub fn because(self, cause: &str) -> Self {
        tell("error", cause);
        self
    }
}

/// An error is told as it becomes an outcome.
impl From<Error> for Outcome {
    fn from(error: Error) -> Self {
        let outcome = match error {
            Error::Input(_) => Self::BadInput,
            Error::Unreliable(_) => Self::Untrustworthy,
            Error::Interrupted => Self::Interrupted,
            _ => Self::Failed,
        };
        outcome.because(&error.to_string())
    }
}

impl From<Result<()>> for Outcome {
    fn from(result: Result<()>) -> Self {
        result.map_or_else(Self::from, |()| Self::Success)
    }
}

/// Writes a message to standard error.
pub fn tell(kind: &str, message: &str) {
    _ = writeln!(std::io::stderr(), "{kind}: {}", printable(message));
}

/// The user's text must not drive the terminal.
pub fn printable(text: &str) -> String {
    text.replace(|letter: char| letter.is_control() && letter != '\n', "\u{fffd}")
}
