//! Tests of the telescope and its scheduler.

mod moments;
mod scheduler;
mod telescope;
