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

use super::entry_watch::EntryWatch;
use super::suspects::Suspect;
use crate::runtime::MonoTime;
use crate::store::{Invalidation, Key};
use crate::telemetry::{Count, Counters};

/// While this many keys wait for their verdict, differences at other keys are not counted.
const CAPACITY: usize = 16_384;

/// The name of a cache, and the path of a function that reads it.
pub(crate) type CacheReader = (Arc<str>, &'static str);

#[derive(Default)]
pub(crate) struct Audits {
    waiting: Mutex<foldhash::HashMap<Key, Difference>>,
    /// Differences that a later write may hide from a test, each with when it is due.
    suspects: Mutex<Vec<(Arc<Suspect>, CacheReader, MonoTime)>>,
    /// The readers that have had a stale hit since they were last taken.
    stale_readers: Mutex<BTreeSet<CacheReader>>,
    /// Each audit holds this for reading.
    running: RwLock<()>,
}

/// An entry that was served while the origin had another value.
pub(crate) struct Difference {
    pub(crate) cache: Arc<str>,
    pub(crate) counters: Arc<Counters>,
    pub(crate) function: &'static str,
    pub(crate) age: Duration,
    pub(crate) entry: EntryWatch,
    /// It is stale if the invalidations up to this time have not reached it.
    pub(crate) due: MonoTime,
    /// The other value may be an older one, from a replica. Only a test counts it.
    pub(crate) may_be_lag: bool,
    /// How many audited hits it was found in.
    pub(crate) hits: u64,
}

/// Which differences count as stale, if no invalidation has explained them.
#[derive(Clone, Copy)]
pub(super) enum Settle {
    DueBy(MonoTime),
    All,
}

impl Audits {
    pub(crate) fn add(&self, key: &Key, difference: Difference) {
        if difference.entry.is_invalidated() {
            return;
        }
        let mut waiting = self.waiting.lock();
        let has_room = waiting.len() < CAPACITY;
        match waiting.get_mut(key) {
            Some(earlier)
                if earlier.entry.is_invalidated()
                    || (earlier.may_be_lag && !difference.may_be_lag) =>
            {
                *earlier = difference;
            }
            Some(earlier) => earlier.hits += 1,
            None if has_room => _ = waiting.insert(key.clone(), difference),
            None => {}
        }
    }

    pub(super) fn add_suspect(&self, suspect: &Arc<Suspect>, difference: &Difference) {
        let mut suspects = self.suspects.lock();
        if suspects.len() < CAPACITY {
            let reader = (Arc::clone(&difference.cache), difference.function);
            suspects.push((Arc::clone(suspect), reader, difference.due));
        }
    }

    /// An audit may outlive its call. It holds this, so that a test can wait for it.
    pub(super) fn note_running(&self) -> Option<RwLockReadGuard<'_, ()>> {
        self.running.try_read().ok()
    }

    pub(super) async fn wait_for_running(&self) {
        drop(self.running.write().await);
    }

    /// Counts and logs the stale hits, and gives the evicts of their entries.
    pub(super) fn report_stale(&self, settle: Settle) -> Vec<Invalidation> {
        let (mut evicts, mut found) = (Vec::new(), BTreeMap::new());
        self.waiting.lock().retain(|key, it| {
            if it.entry.is_invalidated() {
                return false;
            }
            let (is_due, is_stale) = match settle {
                Settle::DueBy(time) => (it.due <= time, !it.may_be_lag),
                Settle::All => (true, true),
            };
            if is_due && is_stale {
                it.counters.add_many(Count::AuditStale, it.hits);
                evicts.push(Invalidation::evict_key(key));
                let reader = (Arc::clone(&it.cache), it.function);
                let (entries, oldest) = found.entry(reader).or_insert((0_u64, it.age));
                (*entries, *oldest) = (*entries + 1, it.age.max(*oldest));
            }
            !is_due
        });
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
        let is_due = |due| !matches!(settle, Settle::DueBy(time) if time < due);
        let mut suspects = self.suspects.lock();
        let settled = suspects.extract_if(.., |(_, _, due)| is_due(*due));
        let hidden = settled.filter(|it| it.0.is_stale()).map(|it| it.1);
        self.stale_readers
            .lock()
            .extend(found.into_keys().chain(hidden));
        evicts
    }

    pub(super) fn take_stale_readers(&self) -> BTreeSet<CacheReader> {
        take(&mut *self.stale_readers.lock())
    }
}
