//! The counts that a cache keeps.

use std::sync::atomic::{AtomicU64, Ordering};

use thread_local::ThreadLocal;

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
    by_thread: ThreadLocal<Counts>,
    /// One bit for each count.
    logged: AtomicU64,
    pub(crate) loads: Histogram,
    pub(crate) store_calls: Histogram,
}

/// Only its own thread writes to it. A new thread may take over that of one which has ended.
#[derive(Default)]
#[repr(align(128))]
struct Counts([AtomicU64; Count::StoreError as usize + 1]);

impl Counters {
    #[inline]
    pub(crate) fn add(&self, count: Count) {
        self.add_many(count, 1);
    }

    #[inline]
    pub(crate) fn add_many(&self, count: Count, many: u64) {
        let own = self.by_thread.get();
        let own = &own.unwrap_or_else(|| self.by_thread.get_or_default()).0[count as usize];
        own.store(
            own.load(Ordering::Relaxed).wrapping_add(many),
            Ordering::Relaxed,
        );
    }

    /// Counts, and says whether this was the first time, which is the one to log.
    pub(crate) fn add_first(&self, count: Count) -> bool {
        self.add(count);
        let bit = 1 << count as u32;
        self.logged.fetch_or(bit, Ordering::Relaxed) & bit == 0
    }

    pub(crate) fn get(&self, count: Count) -> u64 {
        let of_threads = self.by_thread.iter().map(|it| &it.0[count as usize]);
        of_threads.fold(0, |sum, it| sum.wrapping_add(it.load(Ordering::Relaxed)))
    }
}
