//! Builds a cache's key filter.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use fastbloom::AtomicBloomFilter;

use super::binding::Binding;
use super::cache::CacheState;
use crate::entry::key::EncodedKey;
use crate::l1::{Filled, Members};
use crate::manager::CacheManager;

/// About ten bits a key.
const FALSE_POSITIVES: f64 = 0.01;

/// A filter for more keys than this, 1.2 GB, only gets less exact.
const MOST_KEYS: usize = 1_000_000_000;

/// A filter that is being filled. Dropped unfinished, it never answers.
pub(crate) struct FilterBuild {
    cache: Arc<CacheState>,
    census: Arc<Filled>,
    complete: bool,
}

impl FilterBuild {
    /// Comes before the origin is asked for its keys, so that none that is created meanwhile is lost.
    pub(crate) fn begin(manager: &CacheManager, binding: &Binding, expected_keys: usize) -> Self {
        let (instance, cache) = (manager.instance(), Arc::clone(&binding.cache));
        let members = AtomicBloomFilter::with_false_pos(FALSE_POSITIVES)
            .expected_items(expected_keys.clamp(1024, MOST_KEYS));
        let census = Arc::new(Filled {
            members: Box::new(members),
            stamp: instance.local.stamps.watch([cache.group.clone()]).remove(0),
            began: instance.clock.event_time(),
        });
        instance.local.filtered.store(true, Ordering::SeqCst);
        cache.filter.begin(&census);
        Self {
            cache,
            census,
            complete: false,
        }
    }

    pub(crate) fn insert(&self, key: &EncodedKey) {
        self.census.members.insert(key.as_str());
    }

    pub(crate) fn finish(mut self) {
        self.complete = true;
    }
}

impl Drop for FilterBuild {
    fn drop(&mut self) {
        self.cache.filter.end(&self.census, self.complete);
    }
}

impl Members for AtomicBloomFilter {
    fn insert(&self, name: &str) {
        Self::insert(self, name);
    }

    fn contains(&self, name: &str) -> bool {
        Self::contains(self, name)
    }
}
