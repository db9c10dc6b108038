//! Remembers that the origin is failing: as a whole, and for single keys.

use std::time::Duration;

use indexmap::IndexMap;
use parking_lot::Mutex;

use crate::runtime::TtlTime;
use crate::store::Key;

/// Stops loads after too many failures in a row, but for one per interval.
#[derive(Default)]
pub(crate) struct OriginBreaker(Mutex<Streak>);

#[derive(Default)]
struct Streak {
    failures: u64,
    last_attempt: Option<TtlTime>,
}

impl OriginBreaker {
    pub(crate) fn is_open(&self, limit: u64, interval: Duration, now: TtlTime) -> bool {
        let streak = self.0.lock();
        streak.failures >= limit
            && streak
                .last_attempt
                .is_some_and(|last| now < last + interval)
    }

    /// Whether it is open, or would let only a trial through.
    pub(crate) fn has_tripped(&self, limit: u64) -> bool {
        self.0.lock().failures >= limit
    }

    pub(crate) fn attempted(&self, now: TtlTime) {
        self.0.lock().last_attempt = Some(now);
    }

    pub(crate) fn succeeded(&self) {
        *self.0.lock() = Streak::default();
    }

    pub(crate) fn failed(&self, now: TtlTime) {
        let mut streak = self.0.lock();
        streak.failures = streak.failures.saturating_add(1);
        streak.last_attempt = Some(now);
    }
}

/// The keys whose stale value stands in for a failed load, and when that load failed.
#[derive(Default)]
pub(crate) struct FailingKeys(Mutex<IndexMap<Key, TtlTime, foldhash::fast::RandomState>>);

impl FailingKeys {
    /// A key that is forgotten is only tried again sooner.
    const CAPACITY: usize = 16_384;

    pub(crate) fn insert(&self, key: &Key, now: TtlTime) {
        let mut keys = self.0.lock();
        if keys.len() == Self::CAPACITY {
            keys.drain(..Self::CAPACITY / 4);
        }
        keys.insert(key.clone(), now);
    }

    pub(crate) fn remove(&self, key: &Key) {
        self.0.lock().swap_remove(key);
    }

    pub(crate) fn failed_at(&self, key: &Key) -> Option<TtlTime> {
        self.0.lock().get(key).copied()
    }
}
