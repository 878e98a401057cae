//! Tests of the binary, as a user runs it.

mod awkward;
mod batch;
mod commands;
mod draws;
mod football;
mod help;
mod job_files;
mod legacy;
mod manual;
mod outputs;
mod page;
mod plan;
mod priors;
mod quantities;
mod references;
mod signals;
mod stan;
mod stored;
mod support;
