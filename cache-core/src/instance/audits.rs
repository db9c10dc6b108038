//! The differences that audits have found, until it is clear whether each is a stale hit.
//!
//! A difference is normal between a write's commit and its invalidation. So it counts only if no
//! invalidation has reached the entry `degraded_ttl` later.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{RwLock, RwLockReadGuard};

use super::cache::CacheState;
use super::state::Instance;
use crate::entry::{Entry, Validity, VoidFlag};
use crate::l1::Author;
use crate::runtime::MonoTime;
use crate::store::{Invalidation, Key};
use crate::telemetry::Count;

/// While this many keys wait for their verdict, differences at other keys are not counted.
const CAPACITY: usize = 16_384;

/// The name of a cache, and the path of a function that reads it.
pub(crate) type CacheReader = (Arc<str>, &'static str);

#[derive(Default)]
pub(crate) struct Audits {
    waiting: Mutex<foldhash::HashMap<Key, Difference>>,
    /// Those that have had a stale hit since `finish_audits` was last called.
    stale_readers: Mutex<BTreeSet<CacheReader>>,
    /// Each audit that no caller waits for holds this for reading.
    in_background: RwLock<()>,
}

/// An entry that was served while the origin had another value.
pub(crate) struct Difference {
    cache: Arc<CacheState>,
    function: &'static str,
    age: Duration,
    validity: Validity,
    /// Set by an invalidation of its key.
    key_flag: VoidFlag,
    /// It is stale if the invalidations up to this time have not reached it.
    due: MonoTime,
    /// How many audited hits it was found in.
    hits: u64,
}

impl Difference {
    pub(crate) fn new(
        (cache, function): (&Arc<CacheState>, &'static str),
        (entry, age): (&Entry, Duration),
        key_flag: VoidFlag,
        due: MonoTime,
    ) -> Self {
        Self {
            cache: Arc::clone(cache),
            function,
            age,
            validity: Validity::of(entry),
            key_flag,
            due,
            hits: 1,
        }
    }

    fn is_invalidated(&self) -> bool {
        self.key_flag.is_set() || self.validity.has_ended()
    }
}

impl Audits {
    pub(crate) fn add(&self, key: &Key, difference: Difference) {
        if difference.is_invalidated() {
            return;
        }
        let mut waiting = self.waiting.lock();
        let has_room = waiting.len() < CAPACITY;
        match waiting.get_mut(key) {
            Some(earlier) if earlier.is_invalidated() => *earlier = difference,
            Some(earlier) => earlier.hits += 1,
            None if has_room => _ = waiting.insert(key.clone(), difference),
            None => {}
        }
    }

    /// To be held by an audit that outlives its call, so that `finish_audits` waits for it.
    pub(crate) fn begin_in_background(&self) -> Option<RwLockReadGuard<'_, ()>> {
        self.in_background.try_read().ok()
    }
}

impl Instance {
    /// Counts, logs and evicts the entries that no invalidation has reached in time.
    pub(crate) async fn settle_audits(&self) {
        let heard_until = self.confirmed().min(self.clock.mono_time());
        self.settle_audits_due_by(heard_until).await;
    }

    /// Settles every audit so far, as if no write were on its way. Gives the readers that have had
    /// stale hits since the last call.
    pub(crate) async fn finish_audits(&self) -> BTreeSet<CacheReader> {
        drop(self.audits.in_background.write().await);
        if let Some(l2) = &self.l2 {
            let now = self.clock.event_time();
            l2.heartbeat.confirm(now, &self.budget()).await;
        }
        self.settle_audits_due_by(MonoTime::MAX).await;
        take(&mut *self.audits.stale_readers.lock())
    }

    async fn settle_audits_due_by(&self, time: MonoTime) {
        let (mut evicts, mut found) = (Vec::new(), BTreeMap::new());
        self.audits.waiting.lock().retain(|key, it| {
            if it.is_invalidated() {
                return false;
            }
            if it.due <= time {
                it.cache.counters.add_many(Count::AuditStale, it.hits);
                evicts.push(Invalidation::evict_key(key));
                let reader = (Arc::clone(&it.cache.name), it.function);
                let (entries, oldest) = found.entry(reader).or_insert((0_u64, it.age));
                (*entries, *oldest) = (*entries + 1, it.age.max(*oldest));
            }
            it.due > time
        });
        if evicts.is_empty() {
            return;
        }
        for ((cache, function), (entries, age)) in &found {
            tracing::warn!(
                cache = &**cache,
                function,
                ?age,
                entries,
                "an audited hit was stale, and its entry is evicted. Look for a write without an \
                 evict, a key that lacks an argument, or a write from outside the service",
            );
        }
        self.audits.stale_readers.lock().extend(found.into_keys());
        self.caches.count_made(&evicts);
        self.publish(evicts, Vec::new(), Author::Other, &self.budget())
            .await;
    }
}
