//! L1: moka decides what is kept. Whether it may be served is for the entry to say.

use std::hash::{BuildHasher, Hasher};
use std::sync::Arc;

use foldhash::fast::RandomState;
use moka::notification::RemovalCause;
use moka::policy::EvictionPolicy;
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use thread_local::ThreadLocal;

use super::thread_cache::{CachedHit, Generations, KeyGeneration, ThreadCache};
use crate::config::{L1Policy, Policy};
use crate::entry::Entry;
use crate::runtime::{Clock, CoarseTime, TtlTime};
use crate::store::Key;
use crate::telemetry::{Count, Counters};

/// The weight of a small entry. moka has one capacity and we have two bounds, so an entry weighs
/// the larger of its share of the entries and its share of the bytes.
const SLOT: u64 = 256;

/// A removal sends the next hit on each key of its stripe to moka. So while moka is short of room,
/// it hears of every key in use well before that key is next to go. An entry that makes room for
/// several small ones counts as that many removals.
const KEYS_PER_STRIPE: u64 = 16;
const MOST_STRIPES: u16 = 4096;

pub(crate) struct L1 {
    entries: moka::sync::Cache<Key, Arc<Entry>, RandomState>,
    fronts: ThreadLocal<OwnLine>,
    generations: Arc<Generations>,
    hasher: RandomState,
    counters: Arc<Counters>,
}

pub(crate) type Recalled<'a> = MappedMutexGuard<'a, Arc<Entry>>;

/// Its thread and the sweeper are all who take the lock.
#[derive(Default)]
#[repr(align(128))]
struct OwnLine(Mutex<ThreadCache<Entry>>);

impl L1 {
    pub(crate) fn new(policy: &Policy, clock: &Clock, counters: &Arc<Counters>) -> Self {
        let capacity = policy.l1_max_entries.min(u64::from(u32::MAX)) * SLOT;
        let max_bytes = u128::from(policy.l1_max_bytes.max(1));
        let weigh = move |_: &Key, entry: &Arc<Entry>| {
            let share = (entry.size as u128 * u128::from(capacity)).div_ceil(max_bytes);
            u32::try_from(share.max(SLOT.into())).unwrap_or(u32::MAX)
        };
        let stripes = u16::try_from(policy.l1_max_entries / KEYS_PER_STRIPE);
        let stripes = stripes.map_or(MOST_STRIPES, |it| it.min(MOST_STRIPES));
        let (generations, hasher) = (
            Arc::new(Generations::new(stripes.into())),
            RandomState::default(),
        );
        let removed = {
            let (counters, generations) = (Arc::clone(counters), Arc::clone(&generations));
            let (clock, hasher) = (clock.clone(), hasher.clone());
            move |key: Arc<Key>, entry: Arc<Entry>, cause| {
                count_removal(&counters, &clock, &entry, cause);
                let slots = match cause {
                    RemovalCause::Size => u64::from(weigh(&key, &entry)) / SLOT,
                    _ => 1,
                };
                generations.retire_from(hash(&hasher, key.as_str()), slots);
            }
        };
        let entries = moka::sync::Cache::builder()
            .max_capacity(capacity)
            .weigher(weigh)
            .eviction_listener(removed)
            .eviction_policy(match policy.l1_policy {
                L1Policy::TinyLfu => EvictionPolicy::tiny_lfu(),
                L1Policy::Lru => EvictionPolicy::lru(),
            });
        Self {
            entries: entries.build_with_hasher(RandomState::default()),
            fronts: ThreadLocal::new(),
            generations,
            hasher,
            counters: Arc::clone(counters),
        }
    }

    /// What this thread has [remembered](Self::remember) for `reader`, if that still holds `now`.
    #[inline]
    pub(crate) fn recall(&self, key: &str, reader: u32, now: CoarseTime) -> Option<Recalled<'_>> {
        let front = self.fronts.get()?.0.try_lock()?;
        let recalled = MutexGuard::try_map(front, |front| {
            let entry = front.recall(&self.generations, hash(&self.hasher, key), reader, now)?;
            (entry.key.as_str() == key).then_some(entry)
        });
        recalled.ok()
    }

    /// To be taken before anything is read that a memo will rest on.
    pub(crate) fn ticket(&self, key: &str) -> KeyGeneration {
        self.generations.ticket(hash(&self.hasher, key))
    }

    pub(crate) fn remember(&self, memo: CachedHit<Entry>) {
        if let Some(mut front) = self.fronts.get_or_default().0.try_lock() {
            front.remember(memo);
        }
    }

    /// Makes every thread forget its hits.
    pub(crate) fn forget(&self) {
        self.generations.retire_all();
    }

    /// The entry at `key`. It counts as a use, even if there is none.
    pub(crate) fn get(&self, key: &str) -> Option<Arc<Entry>> {
        self.entries.get(key)
    }

    /// A further look, which does not make a missing key seem more popular.
    pub(crate) fn peek(&self, key: &str) -> Option<Arc<Entry>> {
        self.entries.contains_key(key).then(|| self.get(key))?
    }

    pub(crate) fn insert(&self, entry: Arc<Entry>) {
        self.counters.add_many(Count::BytesIn, entry.size as u64);
        self.entries.insert(entry.key.clone(), entry);
    }

    /// The listener is not enough: moka may have dropped the entry and not have told it yet.
    pub(crate) fn remove(&self, key: &Key) {
        let remove = || self.entries.invalidate(key);
        self.generations
            .retire(hash(&self.hasher, key.as_str()), remove);
    }

    pub(crate) fn purge(&self, key: &Key, now: TtlTime) {
        let purge = || {
            _ = self
                .peek(key.as_str())
                .inspect(|entry| entry.purged.set(now));
        };
        self.generations
            .retire(hash(&self.hasher, key.as_str()), purge);
    }

    /// Frees the memory of entries whose stamp is void. It is the stamp that hides them.
    pub(crate) fn reclaim_all(&self) {
        self.entries.invalidate_all();
        self.forget();
    }

    pub(crate) fn entries(&self) -> impl Iterator<Item = Arc<Entry>> {
        self.entries.iter().map(|(_, entry)| entry)
    }

    /// Has moka and every thread, idle or not, let go of what was removed.
    pub(crate) async fn tidy(&self, now: CoarseTime) {
        self.entries.run_pending_tasks();
        let fronts: Vec<_> = self.fronts.iter().collect();
        for front in fronts {
            front.0.lock().sweep(&self.generations, now);
            // The heartbeat shares this task.
            tokio::task::yield_now().await;
        }
    }

    pub(crate) fn len(&self) -> u64 {
        self.entries.run_pending_tasks();
        self.entries.entry_count()
    }
}

#[inline]
#[expect(clippy::cast_possible_truncation, reason = "any half of a hash is one")]
fn hash(hasher: &RandomState, key: &str) -> u32 {
    let mut hasher = hasher.build_hasher();
    hasher.write(key.as_bytes());
    let hash = hasher.finish();
    (hash ^ (hash >> 32)) as u32
}

fn count_removal(counters: &Counters, clock: &Clock, entry: &Entry, cause: RemovalCause) {
    counters.add_many(Count::BytesOut, entry.size as u64);
    match cause {
        RemovalCause::Size => counters.add(Count::EvictedForSize),
        RemovalCause::Replaced => {}
        _ if entry.life.is_over_in_l1(clock.ttl_time()) => counters.add(Count::Expired),
        _ => counters.add(Count::Invalidated),
    }
}
