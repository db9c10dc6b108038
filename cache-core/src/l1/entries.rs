//! The entries of one cache's L1. moka decides what is kept, and a thread cache stands before it.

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

pub(crate) struct Entries {
    /// By the hash of the key, which the entry has itself. Two keys with one hash replace each other.
    moka: moka::sync::Cache<u64, Arc<Entry>, RandomState>,
    thread_caches: ThreadLocal<Aligned>,
    generations: Arc<Generations>,
    hasher: RandomState,
    counters: Arc<Counters>,
}

/// A thread's cache, on a CPU cache line of its own. Only that thread and the sweeper take the lock.
#[derive(Default)]
#[repr(align(128))]
struct Aligned(Mutex<ThreadCache<Entry>>);

impl Entries {
    pub(crate) fn new(policy: &Policy, clock: &Clock, counters: &Arc<Counters>) -> Self {
        let capacity = policy.l1_max_entries.min(u64::from(u32::MAX)) * SLOT;
        let max_bytes = u128::from(policy.l1_max_bytes.max(1));
        let weigh = move |_: &u64, entry: &Arc<Entry>| {
            let share = (u128::from(entry.weight) * u128::from(capacity)).div_ceil(max_bytes);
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
            let clock = clock.clone();
            move |key: Arc<u64>, entry: Arc<Entry>, cause| {
                count_removal(&counters, &clock, &entry, cause);
                let slots = match cause {
                    RemovalCause::Size => u64::from(weigh(&key, &entry)) / SLOT,
                    _ => 1,
                };
                generations.advance_from(short(*key), slots);
            }
        };
        let builder = moka::sync::Cache::builder()
            .max_capacity(capacity)
            .weigher(weigh)
            .eviction_listener(removed)
            .eviction_policy(match policy.l1_policy {
                L1Policy::TinyLfu => EvictionPolicy::tiny_lfu(),
                L1Policy::Lru => EvictionPolicy::lru(),
            });
        Self {
            moka: builder.build_with_hasher(RandomState::default()),
            thread_caches: ThreadLocal::new(),
            generations,
            hasher,
            counters: Arc::clone(counters),
        }
    }

    /// What this thread has [remembered](Self::remember) for `binding`, if that still holds `now`.
    #[inline]
    pub(crate) fn remembered(
        &self,
        key: &str,
        binding: u32,
        now: CoarseTime,
    ) -> Option<MappedMutexGuard<'_, Arc<Entry>>> {
        let thread_cache = self.thread_caches.get()?.0.try_lock()?;
        let hit = MutexGuard::try_map(thread_cache, |thread_cache| {
            let entry = thread_cache.get(&self.generations, short(self.hash(key)), binding, now)?;
            (entry.key.as_str() == key).then_some(entry)
        });
        hit.ok()
    }

    /// Whether this thread's run of remembered hits has ended, so that this one can be audited.
    pub(crate) fn take_audit(&self, key: &str, binding: u32) -> bool {
        let thread_cache = self.thread_caches.get().and_then(|it| it.0.try_lock());
        thread_cache.is_some_and(|mut it| it.take_audit(short(self.hash(key)), binding))
    }

    /// To be read before anything that the verdict of a remembered hit depends on.
    pub(crate) fn generation(&self, key: &str) -> KeyGeneration {
        self.generations.generation(short(self.hash(key)))
    }

    pub(crate) fn remember(&self, hit: CachedHit<Entry>) {
        if let Some(mut thread_cache) = self.thread_caches.get_or_default().0.try_lock() {
            thread_cache.insert(hit);
        }
    }

    pub(crate) fn clear_thread_caches(&self) {
        self.generations.advance_all();
    }

    /// The entry at `key`. It counts as a use, even if there is none.
    pub(crate) fn get(&self, key: &str) -> Option<Arc<Entry>> {
        let entry = self.moka.get(&self.hash(key));
        entry.filter(|it| it.key.as_str() == key)
    }

    /// Like [`Self::get`], but it does not make a missing key seem more popular.
    pub(crate) fn peek(&self, key: &str) -> Option<Arc<Entry>> {
        self.moka
            .contains_key(&self.hash(key))
            .then(|| self.get(key))?
    }

    pub(super) fn insert(&self, entry: Arc<Entry>) {
        self.counters.add_many(Count::BytesIn, entry.weight.into());
        self.moka.insert(self.hash(entry.key.as_str()), entry);
    }

    /// The listener is not enough: moka may have dropped the entry and not have told it yet.
    pub(super) fn remove(&self, key: &Key) {
        let hash = self.hash(key.as_str());
        self.generations
            .advance(short(hash), || self.moka.invalidate(&hash));
    }

    pub(super) fn purge(&self, key: &Key, now: TtlTime) {
        let purge = || {
            _ = self
                .peek(key.as_str())
                .inspect(|entry| entry.purged.set(now));
        };
        self.generations
            .advance(short(self.hash(key.as_str())), purge);
    }

    /// Only frees memory. What keeps the entries from being served is that their cache's stamp is void.
    pub(crate) fn remove_all(&self) {
        self.moka.invalidate_all();
        self.clear_thread_caches();
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = Arc<Entry>> {
        self.moka.iter().map(|(_, entry)| entry)
    }

    /// Has moka and every thread, idle or not, let go of what was removed.
    pub(crate) async fn sweep(&self, now: CoarseTime) {
        self.moka.run_pending_tasks();
        let thread_caches: Vec<_> = self.thread_caches.iter().collect();
        for thread_cache in thread_caches {
            thread_cache.0.lock().sweep(&self.generations, now);
            // The heartbeat shares this task.
            tokio::task::yield_now().await;
        }
    }

    pub(crate) fn len(&self) -> u64 {
        self.moka.run_pending_tasks();
        self.moka.entry_count()
    }

    #[inline]
    pub(super) fn hash(&self, key: &str) -> u64 {
        let mut hasher = self.hasher.build_hasher();
        hasher.write(key.as_bytes());
        hasher.finish()
    }
}

#[inline]
#[expect(clippy::cast_possible_truncation, reason = "any half of a hash is one")]
fn short(hash: u64) -> u32 {
    (hash ^ (hash >> 32)) as u32
}

fn count_removal(counters: &Counters, clock: &Clock, entry: &Entry, cause: RemovalCause) {
    counters.add_many(Count::BytesOut, entry.weight.into());
    match cause {
        RemovalCause::Size => counters.add(Count::EvictedForSize),
        RemovalCause::Replaced => {}
        _ if entry.lifetime.is_over_in_l1(clock.ttl_time()) => counters.add(Count::Expired),
        _ => counters.add(Count::Invalidated),
    }
}
