//! Ids, durations and times as the scripts take and return them.

use std::time::Duration;

use cache_core::store::StoreTime;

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
