//! Stan programs as targets.
//!
//! A [`Program`] is a Stan file compiled with the user's CmdStan, or a library that BridgeStan built. With its
//! [`Data`] it makes a [`Posterior`], which is a [`Target`](ububu_core::Target).
//!
//! ```no_run
//! use std::path::Path;
//! use ububu_stan::{Data, Posterior, Program, Selection};
//!
//! let program = Program::open(Path::new("model.stan"), &|| false)?;
//! let posterior = Posterior::new(&program, &Data::open(Path::new("data.json"))?, &Selection::default())?;
//! # Ok::<(), ububu_core::Error>(())
//! ```
//!
//! On Unix, the first call of a model installs handlers for the signals of a crash. One inside a model ends the
//! process with a message and code 1. Any other goes to the handler that was there before.

mod bulk;
mod cache;
mod cmdstan;
mod compile;
mod crash;
mod data;
mod failure;
mod library;
mod names;
mod outline;
mod output;
mod posterior;
mod program;
mod reported;
mod start;

pub use cmdstan::CmdStan;
pub use data::Data;
pub use output::Output;
pub use posterior::Posterior;
pub use program::Program;
pub use reported::Selection;

/// An [`Error::Input`](ububu_core::Error::Input) from a format string.
macro_rules! input {
    ($($format:tt)*) => { ububu_core::Error::Input(format!($($format)*)) };
}
use input;

/// An environment variable, unless it is unset or empty.
fn variable(name: &str) -> Option<std::ffi::OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}
