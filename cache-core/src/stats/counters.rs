//! The counts that a cache keeps.

use std::sync::atomic::{AtomicU64, Ordering};

use super::latency::Histogram;

#[derive(Clone, Copy)]
pub(crate) enum Count {
    L1Hit,
    L2Hit,
    NegativeHit,
    Miss,
    Bypassed,
    Joined,
    Load,
    LoadError,
    RefusedFill,
    Unstorable,
    Unreadable,
    Stale,
    Refresh,
    LoadTimeout,
    Shed,
    Filtered,
    Evict,
    Purge,
    Clear,
    Received,
    Queued,
    BytesIn,
    BytesOut,
    EvictedForSize,
    Expired,
    Invalidated,
    StoreError,
}

#[derive(Default)]
pub(crate) struct Counters {
    counts: [AtomicU64; Count::StoreError as usize + 1],
    pub(crate) loads: Histogram,
    pub(crate) store_calls: Histogram,
}

impl Counters {
    pub(crate) fn add(&self, count: Count) {
        self.add_many(count, 1);
    }

    pub(crate) fn add_many(&self, count: Count, many: u64) {
        self.counts[count as usize].fetch_add(many, Ordering::Relaxed);
    }

    /// Counts, and says whether this was the first time, which is the one to log.
    pub(crate) fn add_first(&self, count: Count) -> bool {
        self.counts[count as usize].fetch_add(1, Ordering::Relaxed) == 0
    }

    pub(crate) fn get(&self, count: Count) -> u64 {
        self.counts[count as usize].load(Ordering::Relaxed)
    }
}
