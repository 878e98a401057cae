//! Benchmarks against peers and published figures.

pub mod compare;
pub mod corpus;
pub mod large;
pub mod problems;
pub mod race;
pub mod replay;
pub mod reproduce;
pub mod timing;

/// Whether a benchmark's `filters` choose the row with this name. No filter chooses every row.
pub fn is_chosen(name: &str, filters: &[String]) -> bool {
    filters.is_empty() || filters.iter().any(|part| name.contains(part))
}
