//! An entry: a decoded value, or the knowledge that there is none, with what decides who may be
//! served it and for how long.

use std::sync::Arc;

use super::idle::IdleTimer;
use super::lifetime::{Freshness, Lifetime};
use super::stamp::Stamps;
use super::value::{AnyValue, ValueType};
use crate::config::Policy;
use crate::runtime::{EarliestTime, MonoTime, TtlTime};
use crate::store::Key;

/// The most tags that one entry can carry.
pub(crate) const MAX_TAGS: usize = 1000;

/// What a repeated hit reads comes first, in as few cache lines as it can.
#[repr(C)]
pub(crate) struct Entry {
    pub(crate) key: Key,
    /// `None` in a negative entry.
    pub(crate) value: Option<AnyValue>,
    pub(crate) meaning: Meaning,
    pub(crate) stamps: Stamps,
    pub(crate) life: Lifetime,
    /// When a soft purge of its key reached it.
    pub(crate) purged: EarliestTime,
    /// `None` without an `idle_ttl`.
    pub(crate) usage: Option<Arc<IdleTimer>>,
    /// Its load used a stale value. It goes to the callers that waited, and is stored nowhere.
    pub(crate) from_stale: bool,
    /// It reflects every write that had reached the store by then.
    pub(crate) as_of: MonoTime,
    /// The size of the encoded value.
    pub(crate) size: usize,
}

impl Entry {
    #[inline]
    pub(crate) fn value<T: 'static>(&self) -> Option<&T> {
        self.value.as_ref()?.downcast()
    }

    pub(crate) fn is_negative(&self) -> bool {
        self.value.is_none()
    }

    #[inline]
    pub(crate) fn freshness(&self, policy: &Policy, now: TtlTime) -> Freshness {
        self.unless_evicted(|purged| self.life.freshness(policy, now, purged))
    }

    #[inline]
    pub(crate) fn freshness_in_l1(&self, policy: &Policy, now: TtlTime) -> Freshness {
        if let (Some(idle_ttl), Some(usage)) = (policy.idle_ttl, &self.usage)
            && usage.idle_for(now) >= idle_ttl
        {
            return Freshness::Gone;
        }
        self.unless_evicted(|purged| self.life.freshness_in_l1(policy, now, purged))
    }

    /// Whether it only takes up room in L1.
    pub(crate) fn is_spent(&self, now: TtlTime) -> bool {
        self.life.is_over_in_l1(now) || self.stamps.iter().any(|stamp| stamp.is_void())
    }

    #[inline]
    fn unless_evicted(&self, freshness: impl FnOnce(Option<TtlTime>) -> Freshness) -> Freshness {
        let superseded = self.stamps.iter().filter_map(|stamp| stamp.superseded());
        let purged = superseded.chain(self.purged.get()).min();
        if purged.is_some() && self.stamps.iter().any(|stamp| stamp.is_void()) {
            return Freshness::Gone;
        }
        freshness(purged)
    }
}

/// What code must have in common with an entry's writer to understand its key and value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Meaning {
    pub(crate) owner: Owner,
    pub(crate) version: u32,
}

/// The function whose implicit key named an entry. Another function's arguments mean other things.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Owner(pub(super) u64);

impl Owner {
    /// The key was stated, so the entry is for whoever states it too.
    pub(crate) const ANY: Self = Self(0);

    pub(crate) const fn function(name: &str) -> Self {
        Self(xxhash_rust::const_xxh3::xxh3_64(name.as_bytes()) | 1)
    }

    fn shares_with(self, other: Self) -> bool {
        self == other || self == Self::ANY || other == Self::ANY
    }
}

/// What a caller can be given.
#[derive(Clone, Copy)]
pub(crate) struct Reader {
    pub(crate) value_type: ValueType,
    pub(crate) takes_absent: bool,
    pub(crate) meaning: Meaning,
}

impl Reader {
    /// Whether `entry` is of this caller's kind, and carries all of its `tags`.
    #[inline]
    pub(crate) fn takes<'a>(&self, entry: &Entry, mut tags: impl Iterator<Item = &'a str>) -> bool {
        let fits = |value: &AnyValue| value.is(self.value_type);
        entry.value.as_ref().map_or(self.takes_absent, fits)
            && self.meaning.version == entry.meaning.version
            && self.meaning.owner.shares_with(entry.meaning.owner)
            && tags.all(|tag| entry.stamps.iter().any(|stamp| stamp.is_tag(tag)))
    }
}
