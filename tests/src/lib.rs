//! Targets with known answers, and the statistical tests that use them.
