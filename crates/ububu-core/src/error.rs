use std::fmt::Display;

/// A fatal error from the user's model. For a point outside the support, return a log density of −∞ instead.
pub type ModelError = Box<dyn std::error::Error + Send + Sync>;

/// The result of anything in ububu that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a run gave no result.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting or a model that cannot be used. The text names the cause and the value.
    #[error("{0}")]
    Input(String),
    /// The user's model returned this error.
    #[error("the model failed: {0}")]
    Model(#[from] ModelError),
    /// The user's code panicked with this message.
    #[error("the model panicked: {0}")]
    Panic(String),
    /// The method cannot give an answer that could be trusted. The text gives the cause and what to try.
    #[error("{0}")]
    Unreliable(String),
    /// A check failed inside a run, with its finding as a value. A run reports it as
    /// [`Unreliable`](Self::Unreliable), or tries another method.
    #[error("{0}")]
    Check(Box<dyn std::error::Error + Send + Sync>),
    /// The operating system refused the worker threads.
    #[error("cannot start the worker threads: {0}")]
    Threads(String),
    /// A file could not be written. The text names it and the cause.
    #[error("{0}")]
    Write(String),
    /// The observer asked the run to stop.
    #[error("the run was interrupted")]
    Interrupted,
}

/// Refuses a setting unless `holds`, with the message "`name` must be `rule`, but it is `value`".
pub fn require(holds: bool, name: &str, rule: &str, value: impl Display) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::Input(format!("{name} must be {rule}, but it is {value}"))) }
}

/// Refuses a setting that is not positive and finite.
pub fn require_positive(name: &str, value: f64) -> Result<()> {
    require(value > 0.0 && value.is_finite(), name, "a positive number", value)
}
