//! The settings of this crate's property tests.

use proptest::test_runner::{Config, RngSeed};

/// Runs the same cases every time, and writes no regression files.
pub(crate) fn seeded() -> Config {
    Config {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}
