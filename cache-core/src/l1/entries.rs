//! The entries of one cache's L1. moka decides what is kept. A thread cache stands before it for hits,
//! and a probation queue for new entries.

use std::hash::{BuildHasher, Hasher};
use std::sync::Arc;
use std::sync::atomic::{
    AtomicBool, AtomicU32, AtomicU64,
    Ordering::{Acquire, Relaxed, Release},
};

use foldhash::fast::RandomState;
use moka::notification::RemovalCause;
use moka::policy::EvictionPolicy;
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use thread_local::ThreadLocal;

use super::probation::Probation;
use super::thread_cache::{CachedHit, Generations, KeyGeneration, ThreadCache};
use crate::config::{L1Policy, Policy};
use crate::entry::{Entry, SharedEntry};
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

/// Probation gets one slot in this many, of a cache that has at least [`FEWEST_WITH_PROBATION`].
const PROBATION_SHARE: u64 = 16;
const FEWEST_WITH_PROBATION: u64 = 1000;

/// moka frees cleared entries on the thread of whoever uses it next. It is given no more than this
/// at once, which takes some milliseconds.
const MOST_CLEARED_AT_ONCE: u64 = 20_000;

/// Keys share this many counts of [`Arrivals`].
const ARRIVAL_COUNTS: usize = 512;

/// How often a key, or one that shares its count, has been given an entry or has moved to moka. If a look
/// found no entry after one reading of this, there is none for as long as it reads the same.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Arrivals(u32);

pub(crate) struct Entries {
    /// By the hash of the key, which the entry has itself. Two keys with one hash replace each other.
    moka: moka::sync::Cache<u64, SharedEntry, RandomState>,
    moka_capacity: u64,
    /// No key is both here and in moka. The lock is held while an entry moves there.
    probation: Mutex<Probation<SharedEntry>>,
    /// Lets a cache that has never been full skip that lock.
    uses_probation: AtomicBool,
    /// Whether a clear has left its entries to be freed one by one.
    needs_scan: AtomicBool,
    /// Each is raised after the arrival, and before the lock that guards it is released.
    arrivals: Box<[AtomicU32; ARRIVAL_COUNTS]>,
    thread_caches: ThreadLocal<Aligned>,
    hasher: RandomState,
    /// The length of what all its keys start with.
    prefix_len: usize,
    ledger: Arc<Ledger>,
}

/// A thread's cache, on a CPU cache line of its own. Only that thread and the sweeper take the lock.
#[derive(Default)]
#[repr(align(128))]
struct Aligned(Mutex<ThreadCache<SharedEntry>>);

/// What must hear of each entry that comes or goes.
struct Ledger {
    generations: Generations,
    /// The weight of all entries in moka, whose own sum lags.
    in_moka: AtomicU64,
    /// The two bounds, as a weight and in bytes.
    capacity: (u64, u64),
    counters: Arc<Counters>,
    clock: Clock,
}

impl Entries {
    pub(crate) fn new(
        prefix: &str,
        policy: &Policy,
        clock: &Clock,
        counters: &Arc<Counters>,
    ) -> Self {
        let slots = policy.l1_max_entries.min(u64::from(u32::MAX));
        let stripes =
            u16::try_from(slots / KEYS_PER_STRIPE).map_or(MOST_STRIPES, |it| it.min(MOST_STRIPES));
        let ledger = Arc::new(Ledger {
            generations: Generations::new(stripes.into()),
            in_moka: AtomicU64::new(0),
            capacity: (slots * SLOT, policy.l1_max_bytes.max(1)),
            counters: Arc::clone(counters),
            clock: clock.clone(),
        });
        let (eviction_policy, on_probation) = match policy.l1_policy {
            L1Policy::Lru => (EvictionPolicy::lru(), 0),
            L1Policy::TinyLfu if slots < FEWEST_WITH_PROBATION => (EvictionPolicy::tiny_lfu(), 0),
            L1Policy::TinyLfu => (EvictionPolicy::tiny_lfu(), slots / PROBATION_SHARE),
        };
        let (scales, listener) = (Arc::clone(&ledger), Arc::clone(&ledger));
        let moka_capacity = (slots - on_probation) * SLOT;
        let builder = moka::sync::Cache::builder()
            .max_capacity(moka_capacity)
            .weigher(move |_, entry: &SharedEntry| scales.weigh(entry))
            .eviction_listener(move |hash, entry, cause| {
                listener.note_left_moka(*hash, &entry, cause);
            })
            .eviction_policy(eviction_policy);
        Self {
            moka: builder.build_with_hasher(RandomState::default()),
            moka_capacity: if on_probation == 0 {
                u64::MAX
            } else {
                moka_capacity
            },
            probation: Mutex::new(Probation::new(on_probation * SLOT, slots)),
            uses_probation: AtomicBool::new(false),
            needs_scan: AtomicBool::new(false),
            arrivals: Box::new(std::array::from_fn(|_| AtomicU32::new(0))),
            thread_caches: ThreadLocal::new(),
            hasher: RandomState::default(),
            prefix_len: prefix.len(),
            ledger,
        }
    }

    /// What this thread has [remembered](Self::remember) for `binding`, if that still holds `now`.
    #[inline]
    pub(crate) fn remembered(
        &self,
        key: &str,
        binding: u32,
        now: CoarseTime,
    ) -> Option<MappedMutexGuard<'_, SharedEntry>> {
        let thread_cache = self.thread_caches.get()?.0.try_lock()?;
        let hit = MutexGuard::try_map(thread_cache, |thread_cache| {
            let entry = thread_cache.get(
                &self.ledger.generations,
                short(self.hash(key)),
                binding,
                now,
            )?;
            self.is_at(entry, key).then_some(entry)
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
        self.ledger.generations.generation(short(self.hash(key)))
    }

    pub(crate) fn remember(&self, hit: CachedHit<SharedEntry>) {
        if let Some(mut thread_cache) = self.thread_caches.get_or_default().0.try_lock() {
            thread_cache.insert(hit);
        }
    }

    pub(crate) fn clear_thread_caches(&self) {
        self.ledger.generations.advance_all();
    }

    /// The entry at `key`. It counts as a use, even if there is none.
    pub(crate) fn get(&self, key: &str) -> Option<SharedEntry> {
        let hash = self.hash(key);
        let entry = self
            .moka
            .get(&hash)
            .or_else(|| self.probation()?.read(hash).cloned());
        entry.filter(|it| self.is_at(it, key))
    }

    /// Like [`Self::get`], but it does not make a missing key seem more popular.
    pub(crate) fn peek(&self, key: &str) -> Option<SharedEntry> {
        let hash = self.hash(key);
        // In the order in which an entry moves, so that it is found in one or the other.
        let entry = self.probation().and_then(|mut it| it.peek(hash).cloned());
        let entry = entry.or_else(|| {
            self.moka
                .contains_key(&hash)
                .then(|| self.moka.get(&hash))?
        });
        entry.filter(|it| self.is_at(it, key))
    }

    pub(crate) fn arrivals(&self, key: &str) -> Arrivals {
        Arrivals(self.arrivals_of(self.hash(key)).load(Acquire))
    }

    /// `absent_at` is from before a look that found no entry at `key`. It may save another look.
    pub(super) fn insert(&self, key: &Key, entry: SharedEntry, absent_at: Option<Arrivals>) {
        let hash = self.hash(key.as_str());
        self.place(hash, entry, absent_at);
        self.arrivals_of(hash).fetch_add(1, Release);
    }

    fn place(&self, hash: u64, entry: SharedEntry, absent_at: Option<Arrivals>) {
        let ledger = &self.ledger;
        ledger
            .counters
            .add_many(Count::BytesIn, entry.weight.into());
        self.remove_from_probation(hash, RemovalCause::Replaced);
        let weight = ledger.weigh(&entry);
        let has_room =
            ledger.in_moka.load(Relaxed).saturating_add(weight.into()) <= self.moka_capacity;
        let is_absent = absent_at == Some(Arrivals(self.arrivals_of(hash).load(Acquire)));
        if has_room || (!is_absent && self.moka.contains_key(&hash)) {
            return self.insert_in_moka(hash, entry);
        }
        let mut probation = self.probation.lock();
        self.uses_probation.store(true, Relaxed);
        if let Err(entry) = probation.push(hash, entry, weight) {
            drop(probation);
            return self.insert_in_moka(hash, entry);
        }
        while let Some(place) = probation.pop_surplus() {
            match place.item {
                Some(entry) if place.was_read => {
                    self.insert_in_moka(place.hash, entry);
                    self.arrivals_of(place.hash).fetch_add(1, Release);
                }
                // No thread remembers it, since it was never read.
                Some(entry) => ledger.count_removal(&entry, RemovalCause::Size),
                None => {}
            }
        }
    }

    /// The listener is not enough: moka may have dropped the entry and not have told it yet.
    pub(super) fn remove(&self, key: &Key) {
        let hash = self.hash(key.as_str());
        self.ledger.generations.advance(short(hash), || {
            self.remove_from_probation(hash, RemovalCause::Explicit);
            // A removal takes a lock of moka's, even for a key that is not there.
            if self.moka.contains_key(&hash) {
                self.moka.invalidate(&hash);
            }
        });
    }

    pub(super) fn purge(&self, key: &Key, now: TtlTime) {
        let purge = || _ = self.peek(key.as_str()).inspect(|entry| entry.purge(now));
        self.ledger
            .generations
            .advance(short(self.hash(key.as_str())), purge);
    }

    /// Only frees memory. What keeps the entries from being served is that their cache's stamp is void.
    pub(crate) fn remove_all(&self) {
        for entry in self.probation.lock().drain() {
            self.ledger.count_removal(&entry, RemovalCause::Explicit);
        }
        if self.moka.entry_count() <= MOST_CLEARED_AT_ONCE {
            self.moka.invalidate_all();
        } else {
            self.needs_scan.store(true, Relaxed);
        }
        self.clear_thread_caches();
    }

    /// Whether a clear since the last call has left entries to be freed by a scan.
    pub(crate) fn take_scan_request(&self) -> bool {
        self.needs_scan.swap(false, Relaxed)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = SharedEntry> {
        let on_probation: Vec<_> = self.probation.lock().items().cloned().collect();
        on_probation
            .into_iter()
            .chain(self.moka.iter().map(|(_, entry)| entry))
    }

    /// Has moka and every thread, idle or not, let go of what was removed.
    pub(crate) async fn sweep(&self, now: CoarseTime) {
        self.moka.run_pending_tasks();
        let thread_caches: Vec<_> = self.thread_caches.iter().collect();
        for thread_cache in thread_caches {
            thread_cache.0.lock().sweep(&self.ledger.generations, now);
            // The heartbeat may share this thread.
            tokio::task::yield_now().await;
        }
    }

    pub(crate) fn len(&self) -> u64 {
        self.moka.run_pending_tasks();
        self.moka.entry_count() + self.probation.lock().len() as u64
    }

    #[inline]
    pub(super) fn hash(&self, key: &str) -> u64 {
        let mut hasher = self.hasher.build_hasher();
        hasher.write(key.as_bytes());
        hasher.finish()
    }

    #[inline]
    fn is_at(&self, entry: &Entry, key: &str) -> bool {
        key.as_bytes().get(self.prefix_len..) == Some(entry.key_in_cache())
    }

    fn arrivals_of(&self, hash: u64) -> &AtomicU32 {
        &self.arrivals[short(hash) as usize % ARRIVAL_COUNTS]
    }

    fn probation(&self) -> Option<MutexGuard<'_, Probation<SharedEntry>>> {
        self.uses_probation
            .load(Relaxed)
            .then(|| self.probation.lock())
    }

    fn remove_from_probation(&self, hash: u64, cause: RemovalCause) {
        if let Some(entry) = self.probation().and_then(|mut it| it.remove(hash)) {
            self.ledger.count_removal(&entry, cause);
            self.ledger.generations.advance_from(short(hash), 1);
        }
    }

    fn insert_in_moka(&self, hash: u64, entry: SharedEntry) {
        self.ledger
            .in_moka
            .fetch_add(self.ledger.weigh(&entry).into(), Relaxed);
        self.moka.insert(hash, entry);
    }
}

impl Ledger {
    fn weigh(&self, entry: &Entry) -> u32 {
        let (capacity, max_bytes) = (u128::from(self.capacity.0), u128::from(self.capacity.1));
        let scaled = u128::from(entry.weight) * capacity;
        if scaled <= u128::from(SLOT) * max_bytes {
            return u32::try_from(SLOT).unwrap_or(u32::MAX);
        }
        u32::try_from(scaled.div_ceil(max_bytes)).unwrap_or(u32::MAX)
    }

    fn note_left_moka(&self, hash: u64, entry: &Entry, cause: RemovalCause) {
        let weight = u64::from(self.weigh(entry));
        self.in_moka.fetch_sub(weight, Relaxed);
        self.count_removal(entry, cause);
        let removals = if cause == RemovalCause::Size {
            weight / SLOT
        } else {
            1
        };
        self.generations.advance_from(short(hash), removals);
    }

    fn count_removal(&self, entry: &Entry, cause: RemovalCause) {
        let counters = &self.counters;
        counters.add_many(Count::BytesOut, entry.weight.into());
        match cause {
            RemovalCause::Size => counters.add(Count::EvictedForSize),
            RemovalCause::Replaced => {}
            _ if entry.lifetime.is_over_in_l1(self.clock.ttl_time()) => {
                counters.add(Count::Expired);
            }
            _ => counters.add(Count::Invalidated),
        }
    }
}

#[inline]
#[expect(clippy::cast_possible_truncation, reason = "any half of a hash is one")]
fn short(hash: u64) -> u32 {
    (hash ^ (hash >> 32)) as u32
}

#[cfg(test)]
mod tests;
