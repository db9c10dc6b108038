//! All that an instance holds in memory and that an invalidation must reach.

mod cache;
mod flight;
mod journal;
mod l1;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parking_lot::RwLock;

pub(crate) use cache::{LocalCache, Poisoned, Seat};
pub(crate) use flight::{Cue, Landing, Source};
pub(crate) use journal::{Author, Journal, Mark};

use crate::key;
use crate::stamp::StampTable;
use crate::stats::Count;
use crate::store::{Group, Invalidation, Key, Target};

/// The most caches that one manager keeps.
pub(crate) const MAX_CACHES: usize = 4096;

#[derive(Default)]
pub(crate) struct Local {
    /// By escaped name, as keys and messages have it.
    caches: RwLock<BTreeMap<Arc<str>, Arc<LocalCache>>>,
    pub(crate) stamps: StampTable,
    pub(crate) journal: Journal,
}

impl Local {
    /// `None` if the cache is new and there is no room for it.
    pub(crate) fn cache_or_insert(
        &self,
        name: &str,
        new: impl FnOnce() -> LocalCache,
    ) -> Option<Arc<LocalCache>> {
        let escaped = key::escape(name);
        let mut caches = self.caches.write();
        let fits = caches.len() < MAX_CACHES || caches.contains_key(&escaped);
        fits.then(|| Arc::clone(caches.entry(escaped).or_insert_with(|| Arc::new(new()))))
    }

    pub(crate) fn caches(&self) -> Vec<Arc<LocalCache>> {
        self.caches.read().values().cloned().collect()
    }

    /// Drops what `invalidation` covers from L1 and poisons what is in flight for it.
    pub(crate) fn apply(&self, invalidation: &Invalidation, author: Author) {
        // The journal comes first: a put that finds no line there inserts before the drop below.
        self.journal.record(invalidation.target(), author);
        self.drop_covered(invalidation);
    }

    /// [`Self::apply`], for an invalidation that is in the journal already.
    pub(crate) fn drop_covered(&self, invalidation: &Invalidation) {
        match invalidation.target() {
            Target::Key(key) => {
                if let Some(cache) = self.cache(key.cache()) {
                    cache.evict(key);
                }
            }
            Target::Group(group) => {
                self.stamps.void(group);
                if let Group::Cache(name) = group
                    && let Some(cache) = self.cache(name)
                {
                    cache.l1.reclaim_all();
                }
            }
            Target::Namespace => self.flush(),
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

    /// Counts once for each cache that `invalidations` name.
    pub(crate) fn count(&self, invalidations: &[Invalidation], count: Count) {
        let named = invalidations.iter().filter_map(|it| match it.target() {
            Target::Key(key) => Some(key.cache()),
            Target::Group(Group::Cache(name)) => Some(name),
            Target::Group(Group::Tag(_)) | Target::Namespace => None,
        });
        let named: BTreeSet<&str> = named.collect();
        for cache in named.into_iter().filter_map(|name| self.cache(name)) {
            cache.counters.add(count);
        }
    }

    fn cache(&self, escaped: &str) -> Option<Arc<LocalCache>> {
        self.caches.read().get(escaped).cloned()
    }
}
