//! Tests of the binary, as a user runs it.

mod awkward;
mod commands;
mod references;
mod support;
