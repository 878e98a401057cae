//! The options, files and reports of a ububu job.
