//! The ububu command.
