//! An entry in the process: a decoded value, or the knowledge that there is none.

use std::sync::Arc;

use super::idle::IdleTimer;
use super::lifetime::Lifetime;
use super::owner::Owner;
use super::stamp::Stamps;
use super::value::AnyValue;
use crate::runtime::{EarliestTime, MonoTime, TtlTime};
use crate::store::Key;

/// The fields that a repeated hit reads come first, to share a cache line.
#[repr(C)]
pub(crate) struct Entry {
    pub(crate) key: Key,
    /// `None` in a negative entry.
    pub(crate) value: Option<AnyValue>,
    pub(crate) owner: Owner,
    /// The cache's `version` setting when it was written.
    pub(crate) version: u32,
    /// Its load used a stale value. It goes to the callers that waited, and is stored nowhere.
    pub(crate) from_stale: bool,
    pub(crate) stamps: Stamps,
    pub(crate) lifetime: Lifetime,
    /// When a soft purge of its key reached it.
    pub(crate) purged: EarliestTime,
    /// `None` without an `idle_ttl`.
    pub(crate) idle: Option<Arc<IdleTimer>>,
    /// It reflects every write that had reached the store by then.
    pub(crate) as_of: MonoTime,
    /// The size of the encoded value.
    pub(crate) size: usize,
}

impl Entry {
    pub(crate) fn is_negative(&self) -> bool {
        self.value.is_none()
    }

    /// Whether an evict of its cache or of one of its tags has reached it.
    pub(crate) fn is_evicted(&self) -> bool {
        self.stamps.iter().any(|stamp| stamp.is_void())
    }

    /// When an invalidation of its key, its cache or one of its tags first reached it.
    #[inline]
    pub(super) fn invalidated_at(&self) -> Option<TtlTime> {
        let superseded = self.stamps.iter().filter_map(|stamp| stamp.superseded());
        superseded.chain(self.purged.get()).min()
    }
}
