//! All the caches of an instance, and how an invalidation reaches them.

use std::collections::BTreeMap;
use std::sync::Arc;
#[cfg(feature = "bloom")]
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::RwLock;
use smallvec::SmallVec;

use super::cache::CacheState;
use super::tag_waiters::TagWaiters;
use crate::entry::{Entry, Placement, StampTable, key};
use crate::l1::{Author, HoldOffs, Journal, Waits};
use crate::l2::Inbox;
use crate::nested::{ChangedInputs, Dependents};
use crate::runtime::{Clock, TtlTime};
use crate::store::{Group, Handover, Invalidation, Key, LoadWait, Target};
use crate::telemetry::{Count, Counters};

/// The most caches that one manager keeps.
pub(crate) const MAX_CACHES: usize = 4096;

pub(crate) struct Caches {
    clock: Clock,
    /// By escaped name, as keys and messages have it.
    by_name: RwLock<BTreeMap<Arc<str>, Arc<CacheState>>>,
    /// Held for writing while the invalidations of one write are applied.
    applying: RwLock<()>,
    pub(crate) stamps: StampTable,
    pub(crate) dependents: Dependents,
    pub(crate) journal: Journal,
    pub(crate) hold_offs: HoldOffs,
    pub(crate) waits: Waits,
    pub(crate) tag_waiters: TagWaiters,
    /// Whether any cache has had a key filter, which must hear of tags.
    #[cfg(feature = "bloom")]
    pub(crate) any_filter: AtomicBool,
    /// Of invalidations of tags, which belong to no one cache.
    pub(crate) tag_counters: Counters,
}

impl Caches {
    pub(crate) fn new(clock: Clock) -> Self {
        Self {
            clock,
            by_name: RwLock::default(),
            applying: RwLock::default(),
            stamps: StampTable::default(),
            dependents: Dependents::default(),
            journal: Journal::default(),
            hold_offs: HoldOffs::default(),
            waits: Waits::default(),
            tag_waiters: TagWaiters::default(),
            #[cfg(feature = "bloom")]
            any_filter: AtomicBool::new(false),
            tag_counters: Counters::default(),
        }
    }

    /// `None` if the cache is new and there is no room for it.
    pub(crate) fn get_or_insert(
        &self,
        name: &str,
        new: impl FnOnce() -> CacheState,
    ) -> Option<Arc<CacheState>> {
        let escaped = key::escape(name);
        let mut caches = self.by_name.write();
        let fits = caches.len() < MAX_CACHES || caches.contains_key(&escaped);
        fits.then(|| Arc::clone(caches.entry(escaped).or_insert_with(|| Arc::new(new()))))
    }

    pub(crate) fn all(&self) -> Vec<Arc<CacheState>> {
        self.by_name.read().values().cloned().collect()
    }

    /// Drops what `invalidations` cover from L1, and poisons what is in flight for them.
    pub(crate) fn apply(&self, invalidations: &[Invalidation], author: Author) {
        let _applying = self.applying.write();
        for invalidation in invalidations {
            // The journal comes first: a put that finds no record there inserts before the drop.
            self.journal.record(invalidation.target(), author);
            self.invalidate(invalidation);
        }
    }

    /// Lets a load or a put `begin` before or after a write is applied, but not in the middle. One
    /// that began after its own key's evict could read another key before that one's.
    pub(crate) fn between_writes<T>(&self, begin: impl FnOnce() -> T) -> T {
        let _applying = self.applying.read();
        begin()
    }

    fn invalidate(&self, invalidation: &Invalidation) {
        let purged = match invalidation {
            Invalidation::Evict(_) => None,
            Invalidation::Purge(_) => Some(self.clock.ttl_time()),
            Invalidation::HoldOff(target, span) => {
                self.hold_offs.insert(target, self.clock.ttl_time() + *span);
                None
            }
        };
        match invalidation.target() {
            Target::Key(key) => self.invalidate_key(key, purged),
            Target::Group(group) => self.invalidate_group(group, purged),
            Target::Namespace => self.drop_all(),
        }
        self.dependents.void(invalidation.target());
    }

    fn invalidate_key(&self, key: &Key, purged: Option<TtlTime>) {
        if let Some(cache) = self.get(key.cache()) {
            #[cfg(feature = "bloom")]
            cache.filter.insert(key.as_str());
            cache.history.note_invalidation(key);
            match purged {
                Some(now) => cache.l1.purge(key, now),
                None => cache.l1.evict(key),
            }
        }
    }

    fn invalidate_group(&self, group: &Group, purged: Option<TtlTime>) {
        #[cfg(feature = "bloom")]
        if let Group::Tag(tag) = group
            && self.any_filter.load(Ordering::SeqCst)
        {
            for cache in self.by_name.read().values() {
                cache.filter.insert(tag);
            }
        }
        match purged {
            Some(now) => self.stamps.purge(group, now),
            None => self.stamps.void(group),
        }
        self.tag_waiters.wake(group);
        if let Group::Cache(name) = group
            && let Some(cache) = self.get(name)
        {
            cache.history.note_clear();
            if purged.is_none() {
                cache.l1.entries.remove_all();
            }
        }
    }

    /// Drops from L1 the inputs that the store no longer has, and those that were made from one. The
    /// store may have dropped them only for room, and no other instance could use a value made from them.
    pub(crate) fn forget_changed_inputs(&self, changed: &ChangedInputs) {
        let is_gone =
            |key: &Key, fill| changed.fills.get(key).is_some_and(|now| *now != Some(fill));
        let is_outdated = |entry: &Entry| {
            let mut inputs = entry
                .dependencies()
                .into_iter()
                .flat_map(|it| &it.list.entries);
            matches!(entry.placement.get(), Placement::InL2(fill) if is_gone(&entry.key(), fill))
                || inputs.any(|(key, fill)| fill.is_some_and(|it| is_gone(key, it)))
        };
        for (key, _) in &changed.dependencies.list.entries {
            if let Some(cache) = self.get(key.cache()) {
                cache.l1.forget_if(key, is_outdated);
            }
        }
    }

    /// Counts invalidations that this instance makes.
    pub(crate) fn count_made(&self, invalidations: &[Invalidation]) {
        let count_clear = |cache: &Arc<CacheState>| cache.counters.add(Count::Clear);
        for invalidation in invalidations {
            match invalidation.target() {
                Target::Key(key) => {
                    if let Some(cache) = self.get(key.cache()) {
                        let is_purge = matches!(invalidation, Invalidation::Purge(_));
                        cache
                            .counters
                            .add(if is_purge { Count::Purge } else { Count::Evict });
                        cache.mistakes.check_written_key(key);
                    }
                }
                Target::Group(Group::Tag(_)) => self.tag_counters.add(Count::Evict),
                Target::Group(Group::Cache(name)) => {
                    self.get(name).iter().for_each(count_clear);
                }
                Target::Namespace => {
                    self.all().iter().for_each(count_clear);
                }
            }
        }
    }

    /// Counts each invalidation that names a tag, a cache or one of its keys.
    pub(crate) fn count_each(&self, invalidations: &[Invalidation], count: Count) {
        let caches = self.by_name.read();
        for target in invalidations.iter().map(Invalidation::target) {
            if let Target::Group(Group::Tag(_)) = target {
                self.tag_counters.add(count);
            } else if let Some(cache) = target.cache().and_then(|name| caches.get(name)) {
                cache.counters.add(count);
            }
        }
    }

    /// The caches that `invalidations` name, each once.
    pub(crate) fn named(&self, invalidations: &[Invalidation]) -> SmallVec<[Arc<CacheState>; 2]> {
        let named = invalidations.iter().filter_map(|it| it.target().cache());
        let mut named: SmallVec<[&str; 4]> = named.collect();
        named.sort_unstable();
        named.dedup();
        named.iter().filter_map(|name| self.get(name)).collect()
    }

    pub(crate) fn get(&self, escaped: &str) -> Option<Arc<CacheState>> {
        self.by_name.read().get(escaped).cloned()
    }
}

impl Inbox for Caches {
    fn receive(&self, invalidations: &[Invalidation]) {
        self.apply(invalidations, Author::Other);
        self.count_each(invalidations, Count::InvalidationReceived);
    }

    /// As [`Self::apply`], for invalidations that are in the journal already.
    fn drop_covered(&self, invalidations: &mut dyn Iterator<Item = &Invalidation>) {
        let _applying = self.applying.write();
        invalidations.for_each(|it| self.invalidate(it));
    }

    /// Every entry and every flight holds its cache's stamp, so this voids and poisons them all.
    fn drop_all(&self) {
        self.journal.record_gap();
        self.stamps.void_all();
        for cache in self.all() {
            cache.history.note_clear();
            cache.l1.entries.remove_all();
        }
    }

    fn hear_wait(&self, wait: LoadWait) {
        self.waits.hear(wait, self.clock.mono_time());
    }

    fn claim_ended(&self, key: &Key, handover: Option<&Handover>) {
        if let Some(cache) = self.get(key.cache()) {
            cache.l1.claim_ended(key, handover);
        }
    }
}
