//! A Bloom filter of the keys that may exist, so that others are answered without asking anyone.
//!
//! A write on any instance may create a key, so each key and tag that is invalidated joins the
//! filter. A clear or a gap names no keys: it voids the cache's stamp, and the filter with it.

use std::sync::Arc;

use arc_swap::ArcSwap;

use crate::entry::Stamp;
use crate::runtime::MonoTime;

/// A set that may claim a member too many, and never one too few.
pub(crate) trait Members: Send + Sync {
    fn insert(&self, name: &str);
    fn contains(&self, name: &str) -> bool;
}

/// One build of a filter.
pub(crate) struct Filled {
    pub(crate) members: Box<dyn Members>,
    /// The cache's, watched since the build began.
    pub(crate) stamp: Arc<Stamp>,
    pub(crate) began: MonoTime,
}

#[derive(Clone, Default)]
struct Builds {
    complete: Option<Arc<Filled>>,
    /// These hear of writes already, and answer nothing yet.
    under_way: Vec<Arc<Filled>>,
}

#[derive(Default)]
pub(crate) struct Filter(ArcSwap<Builds>);

impl Filter {
    pub(crate) fn admit(&self, name: &str) {
        let builds = self.0.load();
        for census in builds.complete.iter().chain(&builds.under_way) {
            census.members.insert(name);
        }
    }

    /// The filter in force. It reflects the writes before its beginning, and those heard since.
    pub(crate) fn current(&self) -> Option<Arc<Filled>> {
        let census = self.0.load().complete.clone();
        census.filter(|census| census.stamp.superseded().is_none())
    }

    #[cfg(feature = "bloom")]
    pub(crate) fn begin(&self, census: &Arc<Filled>) {
        self.0.rcu(|builds| {
            let mut builds = Builds::clone(builds);
            builds.under_way.push(Arc::clone(census));
            builds
        });
    }

    #[cfg(feature = "bloom")]
    pub(crate) fn end(&self, census: &Arc<Filled>, complete: bool) {
        self.0.rcu(|builds| {
            let mut builds = Builds::clone(builds);
            builds.under_way.retain(|it| !Arc::ptr_eq(it, census));
            if complete {
                builds.complete = Some(Arc::clone(census));
            }
            builds
        });
    }
}
