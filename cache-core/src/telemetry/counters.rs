//! The counters of a cache. Each thread has its own, so that hits do not contend.

use std::sync::atomic::{AtomicU64, Ordering};

use thread_local::ThreadLocal;

use super::latency::Histogram;

/// What is counted. `CacheStats::new` maps each to the public field that documents it.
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
    InvalidationReceived,
    InvalidationQueued,
    BytesIn,
    BytesOut,
    EvictedForSize,
    Expired,
    Invalidated,
    /// Must stay last: it gives the number of counters.
    StoreError,
}

#[derive(Default)]
pub(crate) struct Counters {
    by_thread: ThreadLocal<ThreadCounts>,
    /// A bit for each `Count`, set by its first `add_first`.
    logged: AtomicU64,
    pub(crate) loads: Histogram,
    pub(crate) store_calls: Histogram,
}

/// One thread's counters. Only that thread writes them, so an increment need not be atomic. When the
/// thread ends, a new one may take them over.
#[derive(Default)]
#[repr(align(128))]
struct ThreadCounts([AtomicU64; Count::StoreError as usize + 1]);

impl Counters {
    #[inline]
    pub(crate) fn add(&self, count: Count) {
        self.add_many(count, 1);
    }

    #[inline]
    pub(crate) fn add_many(&self, count: Count, amount: u64) {
        let own = self.by_thread.get();
        let own = &own.unwrap_or_else(|| self.by_thread.get_or_default()).0[count as usize];
        own.store(
            own.load(Ordering::Relaxed).wrapping_add(amount),
            Ordering::Relaxed,
        );
    }

    /// Adds one, and returns true the first time only, so that the caller can log a problem once.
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
