//! All that an instance holds in memory and that an invalidation must reach.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::RwLock;

use super::cache::CacheState;
use crate::entry::{StampTable, key};
use crate::l1::{Author, HoldOffs, Journal};
use crate::runtime::{Clock, TtlTime};
use crate::store::{Group, Invalidation, Key, Target};
use crate::telemetry::{Count, Counters};

/// The most caches that one manager keeps.
pub(crate) const MAX_CACHES: usize = 4096;

pub(crate) struct Caches {
    clock: Clock,
    /// By escaped name, as keys and messages have it.
    caches: RwLock<BTreeMap<Arc<str>, Arc<CacheState>>>,
    applying: RwLock<()>,
    pub(crate) stamps: StampTable,
    pub(crate) journal: Journal,
    pub(crate) holds: HoldOffs,
    /// Whether any cache has had a key filter, which must hear of tags.
    pub(crate) filtered: AtomicBool,
    /// Of invalidations of tags, which belong to no one cache.
    pub(crate) tag_counters: Counters,
}

impl Caches {
    pub(crate) fn new(clock: Clock) -> Self {
        Self {
            clock,
            caches: RwLock::default(),
            applying: RwLock::default(),
            stamps: StampTable::default(),
            journal: Journal::default(),
            holds: HoldOffs::default(),
            filtered: AtomicBool::new(false),
            tag_counters: Counters::default(),
        }
    }

    /// `None` if the cache is new and there is no room for it.
    pub(crate) fn cache_or_insert(
        &self,
        name: &str,
        new: impl FnOnce() -> CacheState,
    ) -> Option<Arc<CacheState>> {
        let escaped = key::escape(name);
        let mut caches = self.caches.write();
        let fits = caches.len() < MAX_CACHES || caches.contains_key(&escaped);
        fits.then(|| Arc::clone(caches.entry(escaped).or_insert_with(|| Arc::new(new()))))
    }

    pub(crate) fn caches(&self) -> Vec<Arc<CacheState>> {
        self.caches.read().values().cloned().collect()
    }

    /// Drops what `invalidations` cover from L1, and poisons what is in flight for them.
    pub(crate) fn apply(&self, invalidations: &[Invalidation], author: Author) {
        let _applying = self.applying.write();
        for invalidation in invalidations {
            // The journal comes first: a put that finds no line there inserts before the drop.
            self.journal.record(invalidation.target(), author);
            self.invalidate(invalidation);
        }
    }

    /// [`Self::apply`], for invalidations that are in the journal already.
    pub(crate) fn drop_covered<'a>(
        &self,
        invalidations: impl IntoIterator<Item = &'a Invalidation>,
    ) {
        let _applying = self.applying.write();
        invalidations.into_iter().for_each(|it| self.invalidate(it));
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
                self.holds.hold(target, self.clock.ttl_time() + *span);
                None
            }
        };
        match invalidation.target() {
            Target::Key(key) => self.invalidate_key(key, purged),
            Target::Group(group) => self.invalidate_group(group, purged),
            Target::Namespace => self.flush(),
        }
    }

    fn invalidate_key(&self, key: &Key, purged: Option<TtlTime>) {
        if let Some(cache) = self.cache(key.cache()) {
            cache.filter.admit(key.as_str());
            match purged {
                Some(now) => cache.purge(key, now),
                None => cache.evict(key),
            }
        }
    }

    fn invalidate_group(&self, group: &Group, purged: Option<TtlTime>) {
        if let Group::Tag(tag) = group
            && self.filtered.load(Ordering::SeqCst)
        {
            for cache in self.caches.read().values() {
                cache.filter.admit(tag);
            }
        }
        if let Some(now) = purged {
            return self.stamps.purge(group, now);
        }
        self.stamps.void(group);
        if let Group::Cache(name) = group
            && let Some(cache) = self.cache(name)
        {
            cache.l1.reclaim_all();
        }
    }

    /// Every entry and every flight holds its cache's stamp, so this voids and poisons them all.
    pub(crate) fn flush(&self) {
        self.journal.record_gap();
        self.stamps.void_all();
        for cache in self.caches() {
            cache.l1.reclaim_all();
        }
    }

    pub(crate) fn settle(&self, key: &Key) {
        if let Some(cache) = self.cache(key.cache()) {
            cache.settle(key);
        }
    }

    /// Counts invalidations that this instance makes.
    pub(crate) fn count_made(&self, invalidations: &[Invalidation]) {
        for invalidation in invalidations {
            match invalidation.target() {
                Target::Key(key) => {
                    if let Some(cache) = self.cache(key.cache()) {
                        let is_purge = matches!(invalidation, Invalidation::Purge(_));
                        cache
                            .counters
                            .add(if is_purge { Count::Purge } else { Count::Evict });
                        cache.key_lengths.check_write(&cache.name, key);
                    }
                }
                Target::Group(Group::Tag(_)) => self.tag_counters.add(Count::Evict),
                Target::Group(Group::Cache(name)) => {
                    self.cache(name)
                        .iter()
                        .for_each(|it| it.counters.add(Count::Clear));
                }
                Target::Namespace => {
                    self.caches()
                        .iter()
                        .for_each(|it| it.counters.add(Count::Clear));
                }
            }
        }
    }

    /// Counts each invalidation that names a tag, a cache or one of its keys.
    pub(crate) fn count_each(&self, invalidations: &[Invalidation], count: Count) {
        let caches = self.caches.read();
        for target in invalidations.iter().map(Invalidation::target) {
            if let Target::Group(Group::Tag(_)) = target {
                self.tag_counters.add(count);
            } else if let Some(cache) = target.cache().and_then(|name| caches.get(name)) {
                cache.counters.add(count);
            }
        }
    }

    /// The caches that `invalidations` name, each once.
    pub(crate) fn named(&self, invalidations: &[Invalidation]) -> Vec<Arc<CacheState>> {
        let named = invalidations.iter().filter_map(|it| it.target().cache());
        let mut named: Vec<&str> = named.collect();
        named.sort_unstable();
        named.dedup();
        named.iter().filter_map(|name| self.cache(name)).collect()
    }

    pub(crate) fn cache(&self, escaped: &str) -> Option<Arc<CacheState>> {
        self.caches.read().get(escaped).cloned()
    }
}
