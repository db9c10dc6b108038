//! What is stored in Redis and sent through it. The scripts hold the other half of each format.

pub(crate) mod message;
mod names;
pub(crate) mod slot;

use std::time::Duration;

use cache_core::store::StoreTime;

pub(crate) use names::Names;

/// Lua's numbers cannot hold 64 bits, so ids travel as 16 hex digits.
pub(crate) fn hex(id: u64) -> String {
    format!("{id:016x}")
}

pub(crate) fn from_hex(text: &str) -> Option<u64> {
    u64::from_str_radix(text, 16).ok()
}

/// A TTL as Redis takes it: rounded up, not zero, and short enough for a slot's prefix.
pub(crate) fn millis(ttl: Duration) -> String {
    const CENTURY: u128 = 100 * 365 * 24 * 60 * 60 * 1000;
    let millis = ttl.as_nanos().div_ceil(1_000_000);
    millis.clamp(1, CENTURY).to_string()
}

pub(crate) fn from_micros(micros: u64) -> StoreTime {
    StoreTime::from_nanos(micros.saturating_mul(1000))
}

#[cfg(test)]
pub(crate) fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}
