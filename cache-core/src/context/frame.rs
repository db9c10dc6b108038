//! A body that is running, as the cached calls inside it see it.
//!
//! Say that `can()` loads from `roles()`, and a writer evicts both. An instance that has not heard
//! yet could claim `can`, take `roles` from its own L1, and fill the whole fleet with an old answer.
//! So a nested call must reflect every write up to the outer claim, and the outer value is only as
//! current as the least current value that it used.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use smallvec::SmallVec;

use crate::entry::Owner;
use crate::instance::{CacheState, CacheView, Provenance, note_followed_reads};
use crate::nested::{Collector, NestedReads};
use crate::origin::LoadPermits;
use crate::queries::Queries;
use crate::runtime::{DetachedTasks, MonoTime};
use crate::store::{InstanceId, Invalidation, Key};

pub(crate) struct Frame {
    pub(crate) instance: InstanceId,
    pub(super) outer: Option<Arc<Frame>>,
    pub(crate) kind: FrameKind,
    /// Its nested calls must reflect every write before this.
    pub(crate) floor: MonoTime,
    pub(super) as_of: AtomicU64,
    pub(super) used_stale: AtomicBool,
    pub(super) has_read: AtomicBool,
    /// `None` unless it follows its nested reads.
    pub(crate) collector: Option<Collector>,
    /// `None` until it queries a database through `cache-sqlx`.
    pub(crate) queries: Mutex<Option<Box<Queries>>>,
    /// In the outermost frame, the keys that have been audited inside it.
    pub(super) audited: Mutex<BTreeSet<Key>>,
}

pub(crate) enum FrameKind {
    Load {
        /// Sorted.
        keys: SmallVec<[Key; 1]>,
        kind: LoadKind,
        permit: Option<HeldPermit>,
        /// Its caller may return before the tags of the body's queries are known.
        may_release_caller: bool,
    },
    /// With the invalidations that the body has added so far, or `None` once it has ended.
    Write(Mutex<Option<Vec<Invalidation>>>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum LoadKind {
    Untimed,
    /// It fails if it runs into its `load_timeout`.
    Timed,
    Audit,
}

/// A load's permit under `max_concurrent_loads`, which it can lend to one nested load at a time.
pub(crate) struct HeldPermit {
    pub(crate) cache: Arc<str>,
    pub(crate) lent: Arc<LoadPermits>,
}

impl HeldPermit {
    pub(crate) fn new(cache: &CacheState) -> Self {
        Self {
            cache: Arc::clone(&cache.name),
            lent: Arc::default(),
        }
    }
}

impl Frame {
    /// The keys that this body loads, sorted.
    pub(crate) fn loading(&self) -> &[Key] {
        match &self.kind {
            FrameKind::Load { keys, .. } => keys,
            FrameKind::Write(_) => &[],
        }
    }

    /// Whether this body is the load of `key`, and so cannot be waited for from inside.
    pub(crate) fn is_loading(&self, key: &str) -> bool {
        self.loading()
            .binary_search_by_key(&key, Key::as_str)
            .is_ok()
    }

    #[inline]
    pub(crate) fn is(&self, wanted: LoadKind) -> bool {
        matches!(self.kind, FrameKind::Load { kind, .. } if kind == wanted)
    }

    pub(crate) fn permit(&self) -> Option<&HeldPermit> {
        match &self.kind {
            FrameKind::Load { permit, .. } => permit.as_ref(),
            FrameKind::Write(_) => None,
        }
    }

    pub(crate) fn added_invalidations(&self) -> Option<&Mutex<Option<Vec<Invalidation>>>> {
        match &self.kind {
            FrameKind::Write(added) => Some(added),
            FrameKind::Load { .. } => None,
        }
    }

    #[inline]
    pub(crate) fn note_nested_read(&self) {
        self.has_read.store(true, Ordering::Release);
    }

    /// The body was given a value that reflects only the writes before `as_of`.
    pub(crate) fn note_answer(&self, as_of: MonoTime, stale: bool) {
        if as_of.0 < self.as_of.load(Ordering::Acquire) {
            self.as_of.fetch_min(as_of.0, Ordering::AcqRel);
        }
        if stale {
            self.used_stale.store(true, Ordering::Release);
        }
    }

    pub(crate) fn has_read(&self) -> bool {
        self.has_read.load(Ordering::Acquire)
    }

    /// The tasks that are still finding the tags of the body's queries.
    pub(crate) fn deferred_queries(&self) -> Option<Arc<DetachedTasks>> {
        self.queries.lock().as_ref()?.deferred.clone()
    }

    pub(crate) fn has_used_stale(&self) -> bool {
        self.used_stale.load(Ordering::Acquire)
    }

    /// The provenance of the `values` that the body has given for the cache of `view`.
    pub(crate) fn provenance(
        &self,
        view: CacheView<'_>,
        values: usize,
        owner: Owner,
        took: Duration,
    ) -> Provenance {
        let nested = match &self.collector {
            Some(collector) => collector.finish(values),
            None if self.has_read() => NestedReads::Unlisted,
            None => NestedReads::None,
        };
        if let Some(reads) = nested.followed() {
            note_followed_reads(view, reads, values);
        }
        Provenance {
            owner,
            as_of: MonoTime(self.as_of.load(Ordering::Acquire)),
            used_stale: self.has_used_stale(),
            took,
            nested,
            queries: self.queries.lock().clone(),
        }
    }
}
