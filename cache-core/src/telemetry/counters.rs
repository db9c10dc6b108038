//! The counters of a cache. Each thread that has had an L1 hit has its own, so that hits do not contend.

use std::sync::atomic::{AtomicU64, Ordering};

use thread_local::ThreadLocal;

use super::latency::Histogram;
use super::miss_causes::MissCounts;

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
    AuditSame,
    AuditStale,
    AuditSkipped,
    /// Must stay last: it gives the number of counters.
    StoreError,
}

#[derive(Default)]
pub(crate) struct Counters {
    /// Only its thread writes to each, so an increment need not be atomic. When the thread ends, a
    /// new one may take its counts over.
    by_thread: ThreadLocal<Counts>,
    /// For the threads that have none of their own.
    shared: Counts,
    /// A bit for each `Count`, set by its first `add_first`.
    logged: AtomicU64,
    pub(crate) loads: Histogram,
    pub(crate) store_calls: Histogram,
    pub(crate) l1_misses: MissCounts,
    pub(crate) l2_misses: MissCounts,
}

/// A number for each `Count`, on CPU cache lines of their own.
#[derive(Default)]
#[repr(align(128))]
struct Counts([AtomicU64; Count::StoreError as usize + 1]);

impl Counters {
    #[inline]
    pub(crate) fn add(&self, count: Count) {
        self.add_many(count, 1);
    }

    #[inline]
    pub(crate) fn add_many(&self, count: Count, amount: u64) {
        let Some(own) = self.by_thread.get() else {
            return self.add_shared(count, amount);
        };
        let own = &own.0[count as usize];
        own.store(
            own.load(Ordering::Relaxed).wrapping_add(amount),
            Ordering::Relaxed,
        );
    }

    /// Adding a thread to a `ThreadLocal` panics once that thread has begun to exit, and drop guards
    /// may count then, in a thread-local destructor. So only reads add it, which no drop counts.
    #[cold]
    fn add_shared(&self, count: Count, amount: u64) {
        self.shared.0[count as usize].fetch_add(amount, Ordering::Relaxed);
        if let Count::L1Hit | Count::L2Hit | Count::Load = count {
            self.by_thread.get_or_default();
        }
    }

    /// Adds one, and returns true the first time only, so that the caller can log a problem once.
    pub(crate) fn add_first(&self, count: Count) -> bool {
        self.add(count);
        let bit = 1 << count as u32;
        self.logged.fetch_or(bit, Ordering::Relaxed) & bit == 0
    }

    pub(crate) fn get(&self, count: Count) -> u64 {
        let all = self.by_thread.iter().chain([&self.shared]);
        all.map(|it| it.0[count as usize].load(Ordering::Relaxed))
            .fold(0, u64::wrapping_add)
    }
}
