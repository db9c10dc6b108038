//! A Bloom filter of the keys that may exist, so that others are answered without asking anyone.
//!
//! A write on any instance may create a key, so each key and tag that is invalidated joins the
//! filter. A clear or a gap names no keys: it voids the cache's stamp, and the filter with it.

use std::sync::Arc;

use arc_swap::ArcSwap;
use fastbloom::AtomicBloomFilter;

use crate::entry::Stamp;
use crate::runtime::MonoTime;

/// About ten bits a key.
const FALSE_POSITIVES: f64 = 0.01;

/// A filter for more keys than this, 1.2 GB, only gets less exact.
const MOST_KEYS: usize = 1_000_000_000;

/// One build of a cache's filter.
pub(crate) struct Bloom {
    pub(crate) keys: AtomicBloomFilter,
    /// The cache's, watched since the build began.
    stamp: Arc<Stamp>,
    pub(crate) began: MonoTime,
}

#[derive(Clone, Default)]
struct Builds {
    complete: Option<Arc<Bloom>>,
    /// These hear of writes already, and answer nothing yet.
    under_way: Vec<Arc<Bloom>>,
}

#[derive(Default)]
pub(crate) struct KeyFilter(ArcSwap<Builds>);

impl KeyFilter {
    pub(crate) fn insert(&self, name: &str) {
        let builds = self.0.load();
        for bloom in builds.complete.iter().chain(&builds.under_way) {
            bloom.keys.insert(name);
        }
    }

    /// The filter in force. It reflects the writes before its beginning, and those heard since.
    pub(crate) fn current(&self) -> Option<Arc<Bloom>> {
        let bloom = self.0.load().complete.clone();
        bloom.filter(|bloom| bloom.stamp.superseded().is_none())
    }

    /// Comes before the origin is asked for its keys, so that none that is created meanwhile is lost.
    pub(crate) fn begin(
        &self,
        expected_keys: usize,
        stamp: Arc<Stamp>,
        began: MonoTime,
    ) -> FilterBuild<'_> {
        let keys = AtomicBloomFilter::with_false_pos(FALSE_POSITIVES)
            .expected_items(expected_keys.clamp(1024, MOST_KEYS));
        let bloom = Arc::new(Bloom { keys, stamp, began });
        self.update(|builds| builds.under_way.push(Arc::clone(&bloom)));
        FilterBuild {
            filter: self,
            bloom,
        }
    }

    fn update(&self, change: impl Fn(&mut Builds)) {
        self.0.rcu(|builds| {
            let mut builds = Builds::clone(builds);
            change(&mut builds);
            builds
        });
    }
}

/// A filter that is being filled. Dropped unfinished, it never answers.
pub(crate) struct FilterBuild<'a> {
    filter: &'a KeyFilter,
    pub(crate) bloom: Arc<Bloom>,
}

impl FilterBuild<'_> {
    pub(crate) fn finish(self) {
        self.filter
            .update(|builds| builds.complete = Some(Arc::clone(&self.bloom)));
    }
}

impl Drop for FilterBuild<'_> {
    fn drop(&mut self) {
        self.filter
            .update(|builds| builds.under_way.retain(|it| !Arc::ptr_eq(it, &self.bloom)));
    }
}
