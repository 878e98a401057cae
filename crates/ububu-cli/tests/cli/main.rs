//! Tests of the binary, as a user runs it.

mod awkward;
mod commands;
mod football;
mod plan;
mod references;
mod support;
