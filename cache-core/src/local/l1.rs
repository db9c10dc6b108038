//! L1: moka decides what is kept. Whether it may be served is for the entry to say.

use std::sync::Arc;
use std::time::{Duration, Instant};

use moka::notification::RemovalCause;
use moka::policy::EvictionPolicy;

use crate::clock::Clock;
use crate::config::{L1Policy, Policy};
use crate::entry::Entry;
use crate::stats::{Count, Counters};
use crate::store::Key;

/// The weight of a small entry. moka has one capacity and we have two bounds, so an entry weighs
/// the larger of its share of the entries and its share of the bytes.
const SLOT: u64 = 256;

pub(crate) struct L1 {
    entries: moka::sync::Cache<Key, Arc<Entry>, foldhash::fast::RandomState>,
    counters: Arc<Counters>,
}

impl L1 {
    pub(crate) fn new(policy: &Policy, clock: &Clock, counters: &Arc<Counters>) -> Self {
        let capacity = policy.l1_max_entries.min(u64::from(u32::MAX)) * SLOT;
        let max_bytes = u128::from(policy.l1_max_bytes.max(1));
        let weigh = move |_: &Key, entry: &Arc<Entry>| {
            let share = (entry.size as u128 * u128::from(capacity)).div_ceil(max_bytes);
            u32::try_from(share.max(SLOT.into())).unwrap_or(u32::MAX)
        };
        let mut builder = moka::sync::Cache::builder()
            .max_capacity(capacity)
            .weigher(weigh)
            .eviction_listener({
                let counters = Arc::clone(counters);
                move |_, entry: Arc<Entry>, cause| count_removal(&counters, &entry, cause)
            })
            .eviction_policy(match policy.l1_policy {
                L1Policy::TinyLfu => EvictionPolicy::tiny_lfu(),
                L1Policy::Lru => EvictionPolicy::lru(),
            });
        if !clock.is_manual() {
            builder = builder.expire_after(Reclaim);
        }
        Self {
            entries: builder.build_with_hasher(foldhash::fast::RandomState::default()),
            counters: Arc::clone(counters),
        }
    }

    pub(crate) fn get(&self, key: &str) -> Option<Arc<Entry>> {
        self.entries.get(key)
    }

    pub(super) fn insert(&self, key: Key, entry: Arc<Entry>) {
        self.counters.add_many(Count::BytesIn, entry.size as u64);
        self.entries.insert(key, entry);
    }

    pub(super) fn remove(&self, key: &Key) {
        self.entries.invalidate(key);
    }

    /// Frees the memory of entries whose stamp is void. It is the stamp that hides them.
    pub(super) fn reclaim_all(&self) {
        self.entries.invalidate_all();
    }

    pub(crate) fn tidy(&self) {
        self.entries.run_pending_tasks();
    }

    pub(crate) fn len(&self) -> u64 {
        self.tidy();
        self.entries.entry_count()
    }
}

fn count_removal(counters: &Counters, entry: &Entry, cause: RemovalCause) {
    counters.add_many(Count::BytesOut, entry.size as u64);
    match cause {
        RemovalCause::Size => counters.add(Count::EvictedForSize),
        RemovalCause::Expired => counters.add(Count::Expired),
        RemovalCause::Explicit => counters.add(Count::Invalidated),
        RemovalCause::Replaced => {}
    }
}

/// Frees an expired entry's memory. moka has a clock of its own, so this runs a little late and is
/// never what ends an entry's life.
struct Reclaim;

impl Reclaim {
    fn after(entry: &Entry) -> Duration {
        const SLACK: Duration = Duration::from_secs(1);
        entry.life.kept_in_l1_for() + SLACK
    }
}

impl moka::Expiry<Key, Arc<Entry>> for Reclaim {
    fn expire_after_create(&self, _: &Key, entry: &Arc<Entry>, _: Instant) -> Option<Duration> {
        Some(Self::after(entry))
    }

    fn expire_after_update(
        &self,
        _: &Key,
        entry: &Arc<Entry>,
        _: Instant,
        _: Option<Duration>,
    ) -> Option<Duration> {
        Some(Self::after(entry))
    }
}
