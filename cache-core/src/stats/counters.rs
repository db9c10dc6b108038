//! The counts that a cache keeps.

use std::sync::atomic::{AtomicU64, Ordering};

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
    StoreError,
}

#[derive(Default)]
pub(crate) struct Counters([AtomicU64; Count::StoreError as usize + 1]);

impl Counters {
    pub(crate) fn add(&self, count: Count) {
        self.0[count as usize].fetch_add(1, Ordering::Relaxed);
    }

    /// Counts, and says whether this was the first time, which is the one to log.
    pub(crate) fn add_first(&self, count: Count) -> bool {
        self.0[count as usize].fetch_add(1, Ordering::Relaxed) == 0
    }

    pub(crate) fn get(&self, count: Count) -> u64 {
        self.0[count as usize].load(Ordering::Relaxed)
    }
}
