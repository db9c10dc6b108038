//! The entries of one cache's L1. moka decides what is kept. A thread cache stands before it for hits,
//! and a probation queue for new entries.

use std::hash::{BuildHasher, Hasher};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use foldhash::fast::RandomState;
use moka::notification::RemovalCause;
use moka::policy::EvictionPolicy;
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use thread_local::ThreadLocal;

use super::presence::{Presence, Tier};
use super::probation::{Place, Probation};
use super::thread_cache::{CachedHit, Generations, KeyGeneration, ThreadCache};
use crate::config::{L1Policy, Policy};
use crate::entry::{Entry, SharedEntry};
use crate::runtime::{Clock, CoarseTime, OwnLine, TtlTime};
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

/// Probation has the room that moka does not use, and at least one slot in this many. A cache with less
/// than [`FEWEST_WITH_PROBATION`] has none.
const PROBATION_SHARE: u64 = 10;
const FEWEST_WITH_PROBATION: u64 = 1000;

/// The most places that leave probation in one step, beside those that make room for a large entry. One is
/// enough for most new entries, and the sweep takes what is left.
const MOST_POPS: u64 = 64;

/// While moka has room for this many more entries, one that is read often on probation moves there at once.
const AMPLE_ROOM: u64 = 256 * SLOT;
/// Fewer reads only fill a few thread caches, and a key that is written often is evicted before it has more.
const OFTEN: u8 = 4;

/// moka counts the uses of a key up to this.
const MOST_USES: u8 = 15;

/// moka frees cleared entries on the thread of whoever uses it next. It is given no more than this
/// at once, which takes some milliseconds.
const MOST_CLEARED_AT_ONCE: u64 = 20_000;

pub(crate) struct Entries {
    /// By the hash of the key, which the entry has itself. Two keys with one hash replace each other.
    moka: moka::sync::Cache<u64, SharedEntry, RandomState>,
    moka_capacity: u64,
    /// No key is both here and in moka. The lock is held while an entry moves there.
    probation: OwnLine<Mutex<Probation<SharedEntry>>>,
    /// Its least capacity, which is zero if there is to be none.
    probation_share: u64,
    /// Whether a clear has left its entries to be freed one by one.
    needs_scan: AtomicBool,
    /// Only its thread and the sweeper take the lock of each.
    thread_caches: ThreadLocal<OwnLine<Mutex<ThreadCache<SharedEntry>>>>,
    hasher: RandomState,
    /// The length of what all its keys start with.
    prefix_len: usize,
    ledger: Arc<Ledger>,
}

/// What must hear of each entry that comes or goes.
struct Ledger {
    generations: Generations,
    /// The weight of all entries in moka, whose own sum lags.
    in_moka: OwnLine<AtomicU64>,
    presence: Presence,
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
            in_moka: OwnLine::default(),
            presence: Presence::new(slots),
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
                listener
                    .in_moka
                    .fetch_sub(listener.weigh(&entry).into(), Relaxed);
                listener.note_left(Tier::Moka, *hash, &entry, cause);
            })
            .eviction_policy(eviction_policy);
        Self {
            moka: builder.build_with_hasher(RandomState::default()),
            moka_capacity,
            probation: OwnLine(Mutex::new(Probation::new(slots))),
            probation_share: on_probation * SLOT,
            needs_scan: AtomicBool::new(false),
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
        now: impl FnOnce() -> CoarseTime,
    ) -> Option<MappedMutexGuard<'_, SharedEntry>> {
        let thread_cache = self.thread_caches.get()?.try_lock()?;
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
        let thread_cache = self.thread_caches.get().and_then(|it| it.try_lock());
        thread_cache.is_some_and(|mut it| it.take_audit(short(self.hash(key)), binding))
    }

    /// To be read before anything that the verdict of a remembered hit depends on.
    pub(crate) fn generation(&self, key: &str) -> KeyGeneration {
        self.ledger.generations.generation(short(self.hash(key)))
    }

    pub(crate) fn remember(&self, hit: CachedHit<SharedEntry>) {
        if let Some(mut thread_cache) = self.thread_caches.get_or_default().try_lock() {
            thread_cache.insert(hit);
        }
    }

    pub(crate) fn clear_thread_caches(&self) {
        self.ledger.generations.advance_all();
    }

    /// The entry at `key`. It counts as a use, even if there is none.
    pub(crate) fn get(&self, key: &str) -> Option<SharedEntry> {
        // Both lookups go in the order in which an entry moves, so that one which is moving is found.
        let hash = self.hash(key);
        let on_probation = self.probation_of(hash).and_then(|mut probation| {
            let place = probation.get(hash)?;
            place.reads = place.reads.saturating_add(1);
            let entry = place.item.clone();
            if place.reads >= OFTEN && self.room_in_moka() >= AMPLE_ROOM {
                self.promote(probation.remove(hash)?);
            }
            Some(entry)
        });
        // With probation, moka hears of a key's misses when it is offered the key.
        let asks_moka =
            || self.probation_share == 0 || self.ledger.presence.may_have(Tier::Moka, hash);
        let entry = on_probation.or_else(|| asks_moka().then(|| self.moka.get(&hash))?);
        entry.filter(|it| self.is_at(it, key))
    }

    /// Like [`Self::get`], but it does not make a key that moka lacks seem more popular.
    pub(crate) fn peek(&self, key: &str) -> Option<SharedEntry> {
        let hash = self.hash(key);
        let on_probation = self
            .probation_of(hash)
            .and_then(|mut it| Some(it.get(hash)?.item.clone()));
        let entry = on_probation.or_else(|| self.is_in_moka(hash).then(|| self.moka.get(&hash))?);
        entry.filter(|it| self.is_at(it, key))
    }

    pub(super) fn insert(&self, key: &Key, entry: SharedEntry) {
        let counters = &self.ledger.counters;
        counters.add_many(Count::BytesIn, entry.weight.into());
        let place = Place {
            hash: self.hash(key.as_str()),
            weight: self.ledger.weigh(&entry),
            item: entry,
            reads: 0,
        };
        self.remove_from_probation(place.hash, RemovalCause::Replaced);
        if self.probation_share == 0 {
            return self.offer_to_moka(place);
        }
        let weight = u64::from(place.weight);
        let skips_probation = weight > self.probation_share || self.is_in_moka(place.hash);
        let mut probation = self.probation.lock();
        if skips_probation {
            self.offer_to_moka(place);
        } else {
            self.ledger.presence.add(Tier::Probation, place.hash);
            probation.push(place);
        }
        self.trim(&mut probation, weight / SLOT);
    }

    pub(super) fn remove(&self, key: &Key) {
        let hash = self.hash(key.as_str());
        self.remove_from_probation(hash, RemovalCause::Explicit);
        if self.ledger.presence.may_have(Tier::Moka, hash) {
            // The listener is not enough: moka may have dropped the entry and not have told it yet.
            self.ledger.generations.advance(short(hash), || {
                // A removal takes a lock of moka's, even for a key that is not there.
                if self.moka.contains_key(&hash) {
                    self.moka.invalidate(&hash);
                }
            });
        }
    }

    pub(super) fn purge(&self, key: &Key, now: TtlTime) {
        let purge = || _ = self.peek(key.as_str()).inspect(|entry| entry.purge(now));
        self.ledger
            .generations
            .advance(short(self.hash(key.as_str())), purge);
    }

    /// Only frees memory. What keeps the entries from being served is that their cache's stamp is void.
    pub(crate) fn remove_all(&self) {
        let on_probation = self.probation.lock().len() as u64;
        if self.moka.entry_count() + on_probation <= MOST_CLEARED_AT_ONCE {
            let places = self.probation.lock().span();
            for _ in places {
                // An evict that no longer finds the entry must find its generation advanced.
                let mut probation = self.probation.lock();
                let place = probation.pop();
                if let Some(Place { hash, item, .. }) = &place {
                    self.ledger
                        .note_left(Tier::Probation, *hash, item, RemovalCause::Explicit);
                }
                drop(probation);
            }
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

    pub(crate) fn iter(&self) -> impl Iterator<Item = SharedEntry> {
        let positions = self.probation.lock().span();
        positions
            .filter_map(|it| self.probation.lock().at(it).cloned())
            .chain(self.moka.iter().map(|(_, entry)| entry))
    }

    /// Has moka and every thread, idle or not, let go of what was removed.
    pub(crate) async fn sweep(&self, now: CoarseTime) {
        while !self.trim(&mut self.probation.lock(), 0) {
            tokio::task::yield_now().await;
        }
        self.moka.run_pending_tasks();
        let thread_caches: Vec<_> = self.thread_caches.iter().collect();
        for thread_cache in thread_caches {
            thread_cache.lock().sweep(&self.ledger.generations, now);
            // The heartbeat may share this thread.
            tokio::task::yield_now().await;
        }
    }

    pub(crate) fn len(&self) -> u64 {
        let mut probation = self.probation.lock();
        self.trim(&mut probation, 0);
        let on_probation = probation.len() as u64;
        drop(probation);
        self.moka.run_pending_tasks();
        self.moka.entry_count() + on_probation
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

    /// `None` if the key is known not to be there.
    fn probation_of(&self, hash: u64) -> Option<MutexGuard<'_, Probation<SharedEntry>>> {
        let may_have = self.ledger.presence.may_have(Tier::Probation, hash);
        may_have.then(|| self.probation.lock())
    }

    fn is_in_moka(&self, hash: u64) -> bool {
        self.ledger.presence.may_have(Tier::Moka, hash) && self.moka.contains_key(&hash)
    }

    fn remove_from_probation(&self, hash: u64, cause: RemovalCause) {
        if let Some(place) = self.probation_of(hash).and_then(|mut it| it.remove(hash)) {
            self.ledger
                .note_left(Tier::Probation, hash, &place.item, cause);
        }
    }

    /// Takes a step towards a queue that fits its room and has few gaps. Says whether that is reached.
    /// `new_slots` is the size of an entry that has just come.
    fn trim(&self, probation: &mut Probation<SharedEntry>, new_slots: u64) -> bool {
        // Up to every other place is a gap.
        for _ in 0..MOST_POPS + 2 * new_slots {
            let is_full = probation.weight() > self.probation_share + self.room_in_moka();
            if !is_full && !probation.is_mostly_gaps() {
                probation.shrink();
                return true;
            }
            match probation.pop() {
                Some(place) if !is_full => probation.push(place),
                Some(place) if probation.has_left_before(place.hash) || place.reads > 0 => {
                    self.promote(place);
                }
                // No thread remembers it, since it was never read.
                Some(place) => {
                    self.ledger.count_removal(&place.item, RemovalCause::Size);
                    self.ledger.presence.remove(Tier::Probation, place.hash);
                }
                None => {}
            }
        }
        false
    }

    fn room_in_moka(&self) -> u64 {
        let used = self.ledger.in_moka.load(Relaxed);
        self.moka_capacity.saturating_sub(used)
    }

    /// The caller holds the lock of probation, from which it has taken `place`.
    fn promote(&self, place: Place<SharedEntry>) {
        let hash = place.hash;
        self.offer_to_moka(place);
        self.ledger.presence.remove(Tier::Probation, hash);
    }

    fn offer_to_moka(&self, place: Place<SharedEntry>) {
        // A full moka takes a key only in the place of one that was asked for less often, so it must
        // hear of the miss and the reads that went past it.
        if self.probation_share > 0 && self.room_in_moka() < AMPLE_ROOM {
            for _ in 0..=place.reads.min(MOST_USES) {
                self.moka.get(&place.hash);
            }
        }
        self.ledger.in_moka.fetch_add(place.weight.into(), Relaxed);
        self.ledger.presence.add(Tier::Moka, place.hash);
        self.moka.insert(place.hash, place.item);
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

    fn note_left(&self, tier: Tier, hash: u64, entry: &Entry, cause: RemovalCause) {
        self.count_removal(entry, cause);
        let removals = if cause == RemovalCause::Size {
            u64::from(self.weigh(entry)) / SLOT
        } else {
            1
        };
        self.generations.advance_from(short(hash), removals);
        // Last, since a removal that finds no presence leaves the generation as it is.
        self.presence.remove(tier, hash);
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
