//! The counters of a cache. Each thread that reads it has its own, so that calls do not contend.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use thread_local::ThreadLocal;

use super::input_limits::InputLimits;
use super::latency::{self, Latency};
use super::miss_causes::{MissCause, MissCauses};
use crate::runtime::OwnLine;

/// What is counted. `CacheStats::new` maps each to the public field that documents it.
#[derive(Clone, Copy)]
pub(crate) enum Count {
    L1Hit,
    L2Hit,
    NegativeHit,
    Miss,
    WarmupMiss,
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
    ExemptError,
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

/// What is timed.
#[derive(Clone, Copy)]
pub(crate) enum Timed {
    Load,
    StoreCall,
}

/// The level that a read has missed.
#[derive(Clone, Copy)]
pub(crate) enum Missed {
    L1,
    L2,
}

#[derive(Default)]
pub(crate) struct Counters {
    /// Only its thread writes to each, so an increment need not be atomic. When the thread ends, a
    /// new one may take its counts over.
    by_thread: ThreadLocal<OwnLine<Counts>>,
    /// For the threads that have none of their own.
    shared: OwnLine<Counts>,
    /// A bit for each `Count`, set by its first `add_first`.
    logged: AtomicU64,
    pub(crate) input_limits: InputLimits,
}

#[derive(Default)]
struct Counts {
    by_count: [AtomicU64; Count::StoreError as usize + 1],
    /// By [`Missed`], and then by [`MissCause`].
    misses: [[AtomicU64; 4]; 2],
    /// By [`Timed`].
    buckets: [[AtomicU64; latency::BUCKETS]; 2],
    /// In nanoseconds, a thousand concurrent loads would overflow this within a year.
    micros: [AtomicU64; 2],
}

impl Counters {
    #[inline]
    pub(crate) fn add(&self, count: Count) {
        self.add_many(count, 1);
    }

    #[inline]
    pub(crate) fn add_many(&self, count: Count, amount: u64) {
        // Adding a thread to a `ThreadLocal` panics once that thread has begun to exit, and drop guards
        // may count then, in a thread-local destructor. So only reads add it, which no drop counts.
        if let Count::L1Hit | Count::L2Hit | Count::Load = count {
            return add_unshared(
                &self.by_thread.get_or_default().by_count[count as usize],
                amount,
            );
        }
        self.add_at(|it| &it.by_count[count as usize], amount);
    }

    pub(crate) fn add_miss(&self, level: Missed, cause: MissCause) {
        self.add_at(|it| &it.misses[level as usize][cause as usize], 1);
    }

    pub(crate) fn add_time(&self, timed: Timed, took: Duration) {
        let (bucket, micros) = latency::measure(took);
        self.add_at(|it| &it.buckets[timed as usize][bucket], 1);
        self.add_at(|it| &it.micros[timed as usize], micros);
    }

    #[inline]
    fn add_at(&self, counter: impl Fn(&Counts) -> &AtomicU64, amount: u64) {
        match self.by_thread.get() {
            Some(own) => add_unshared(counter(own), amount),
            None => _ = counter(&self.shared).fetch_add(amount, Ordering::Relaxed),
        }
    }

    /// Adds one, and returns true the first time only, so that the caller can log a problem once.
    pub(crate) fn add_first(&self, count: Count) -> bool {
        self.add(count);
        let bit = 1 << count as u32;
        self.logged.fetch_or(bit, Ordering::Relaxed) & bit == 0
    }

    pub(crate) fn get(&self, count: Count) -> u64 {
        self.sum(|it| &it.by_count[count as usize])
    }

    pub(super) fn miss_causes(&self, level: Missed) -> MissCauses {
        let get = |cause| self.sum(|it| &it.misses[level as usize][cause as usize]);
        MissCauses {
            first_seen: get(MissCause::FirstSeen),
            expired: get(MissCause::Expired),
            invalidated: get(MissCause::Invalidated),
            pushed_out: get(MissCause::PushedOut),
        }
    }

    pub(super) fn latency(&self, timed: Timed) -> Latency {
        let counts = std::array::from_fn(|at| self.sum(|it| &it.buckets[timed as usize][at]));
        Latency::new(counts, self.sum(|it| &it.micros[timed as usize]))
    }

    fn sum(&self, counter: impl Fn(&Counts) -> &AtomicU64) -> u64 {
        let all = self.by_thread.iter().chain([&self.shared]);
        all.map(|it| counter(it).load(Ordering::Relaxed))
            .fold(0, u64::wrapping_add)
    }
}

#[inline]
fn add_unshared(counter: &AtomicU64, amount: u64) {
    let sum = counter.load(Ordering::Relaxed).wrapping_add(amount);
    counter.store(sum, Ordering::Relaxed);
}
