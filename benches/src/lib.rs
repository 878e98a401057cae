//! Benchmarks against peers and published figures.
