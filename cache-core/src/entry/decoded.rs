//! An entry in the process: a decoded value, or the knowledge that there is none.

use std::sync::Arc;

use super::idle::IdleTimer;
use super::lifetime::Lifetime;
use super::owner::Owner;
use super::rules::{Inspected, PassedRules, Required, RulesId};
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
    pub(crate) passed_rules: PassedRules,
}

impl Entry {
    pub(crate) fn is_negative(&self) -> bool {
        self.value.is_none()
    }

    /// Whether an evict of its cache or of one of its tags has reached it.
    pub(crate) fn is_evicted(&self) -> bool {
        self.stamps.iter().any(|stamp| stamp.is_void())
    }

    /// Whether a reader with the rules `id` may take it. Rules do not apply to a negative entry.
    #[inline]
    pub(crate) fn has_passed(&self, id: RulesId) -> bool {
        self.is_negative() || self.passed_rules.contains(id)
    }

    /// What to apply a reader's rules to. `None` if nobody may be served it any more.
    pub(crate) fn inspected(&self, now: TtlTime) -> Option<Inspected<'_>> {
        let value = self
            .value
            .as_ref()
            .filter(|_| !self.lifetime.usable_for(now).is_zero())?;
        Some(Inspected {
            value,
            needs_ttl: !self.lifetime.has_outlived_own_ttl(now),
        })
    }

    /// Notes that it has passed the rules `id`, if it is as they require.
    pub(crate) fn check_rules(&self, id: RulesId, required: Option<Required>, now: TtlTime) {
        let carried: foldhash::HashSet<&str> = self
            .stamps
            .iter()
            .filter_map(|it| Some(&**it.group().tag()?))
            .collect();
        if let Some(Required {
            tags: Ok(tags),
            ttl,
        }) = required
            && tags.iter().all(|tag| carried.contains(tag.as_str()))
            && self.lifetime.is_within(ttl, now)
        {
            self.passed_rules.insert(id);
        }
    }

    /// When an invalidation of its key, its cache or one of its tags first reached it.
    #[inline]
    pub(super) fn invalidated_at(&self) -> Option<TtlTime> {
        let superseded = self.stamps.iter().filter_map(|stamp| stamp.superseded());
        superseded.chain(self.purged.get()).min()
    }
}
