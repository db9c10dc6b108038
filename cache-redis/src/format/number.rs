//! Ids, durations and times as the scripts take and return them.

use std::time::Duration;

use bytes::BytesMut;
use cache_core::store::{Position, StoreTime};

/// Lua's numbers cannot hold 64 bits, so ids travel as 16 hex digits.
pub(crate) fn hex(id: u64) -> String {
    format!("{id:016x}")
}

/// As [`hex`] gives it.
pub(crate) fn write_hex(out: &mut BytesMut, id: u64) {
    let digit = |at: usize| b"0123456789abcdef"[(id >> (60 - 4 * at) & 15) as usize];
    out.extend_from_slice(&std::array::from_fn::<u8, 16, _>(digit));
}

pub(crate) fn from_hex(text: &str) -> Option<u64> {
    u64::from_str_radix(text, 16).ok()
}

/// `EPOCH/COUNT`.
pub(crate) fn write_position(position: Position) -> String {
    format!("{}/{}", hex(position.epoch), position.count)
}

pub(crate) fn parse_position(text: &str) -> Option<Position> {
    let (epoch, count) = text.split_once('/')?;
    Some(Position::new(from_hex(epoch)?, count.parse().ok()?))
}

/// A TTL as Redis takes it: rounded up, not zero, and short enough for a slot's prefix.
pub(crate) fn millis(ttl: Duration) -> u64 {
    const CENTURY: Duration = Duration::from_secs(100 * 365 * 24 * 60 * 60);
    let ttl = ttl.min(CENTURY);
    (ttl.as_secs() * 1000 + u64::from(ttl.subsec_nanos().div_ceil(1_000_000))).max(1)
}

pub(crate) fn from_micros(micros: u64) -> StoreTime {
    StoreTime::from_nanos(micros.saturating_mul(1000))
}
