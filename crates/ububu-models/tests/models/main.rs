//! Tests of tables, formulas and regressions.

mod batches;
mod densities;
mod formulas;
mod gradients;
mod labels;
mod large;
mod mixed;
mod predictions;
mod responses;
mod simulate;
mod tables;

use proptest::test_runner::{Config, RngSeed};

/// A property test's settings, with a fixed seed.
fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
