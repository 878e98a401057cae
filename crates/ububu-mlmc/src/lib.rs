//! Unbiased telescoping estimators with random levels, and their scheduler.
