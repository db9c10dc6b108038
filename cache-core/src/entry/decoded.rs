//! An entry in the process: a decoded value, or the knowledge that there is none.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use super::dependencies::{AtomicPlacement, Dependencies};
use super::idle::IdleTimer;
use super::key::EncodedKey;
use super::lifetime::Lifetime;
use super::owner::Owner;
use super::rules::{Inspected, PassedRules, Required, Rules, RulesId};
use super::stamp::{Stamps, any_superseded};
use super::value::AnyValue;
use crate::runtime::{EarliestTime, MonoTime, TtlTime};
use crate::store::{Key, Target};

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
    /// `None` unless its load made cached reads under `follow_nested`.
    pub(crate) dependencies: Option<Arc<Dependencies>>,
    pub(crate) lifetime: Lifetime,
    /// When a soft purge of its key reached it.
    pub(crate) purged: EarliestTime,
    /// `None` without an `idle_ttl`.
    pub(crate) idle: Option<Arc<IdleTimer>>,
    /// It reflects every write that had reached the store by then.
    pub(crate) as_of: MonoTime,
    /// The size of the encoded value.
    pub(crate) size: u32,
    /// The bytes that it counts for in L1.
    pub(crate) weight: u32,
    pub(crate) passed_rules: PassedRules,
    pub(crate) placement: AtomicPlacement,
}

impl Entry {
    pub(crate) fn is_negative(&self) -> bool {
        self.value.is_none()
    }

    /// Its cache, its tags and its key.
    pub(crate) fn targets(&self) -> impl Iterator<Item = Target> {
        let key = std::iter::once_with(|| Target::Key(self.key.clone()));
        self.stamps.iter().map(|stamp| stamp.target()).chain(key)
    }

    /// Whether an evict of its cache or of one of its tags has reached it, or it has lost a dependency.
    pub(crate) fn is_evicted(&self) -> bool {
        self.stamps.iter().any(|stamp| stamp.is_void()) || self.has_void_dependency()
    }

    /// The same, but a soft purge of its cache or of one of its tags counts too.
    #[inline]
    pub(crate) fn is_superseded(&self) -> bool {
        any_superseded(&self.stamps) || self.has_void_dependency()
    }

    /// Whether any invalidation has reached an entry that it was made from.
    #[inline]
    pub(crate) fn has_void_dependency(&self) -> bool {
        self.dependencies
            .as_ref()
            .is_some_and(|it| it.void.is_set())
    }

    /// Whether its dependencies make it strict, whatever its reader's settings.
    #[inline]
    pub(crate) fn is_strict(&self) -> bool {
        self.dependencies
            .as_ref()
            .is_some_and(|it| it.list.is_strict)
    }

    /// Whether a reader with the rules `id` may take it. Rules do not apply to a negative entry.
    #[inline]
    pub(crate) fn has_passed(&self, id: RulesId) -> bool {
        self.is_negative() || self.passed_rules.contains(id)
    }

    /// What `rules` ask of it. `None` if nobody may be served it any more, or if they panic on a
    /// value that their own function did not make.
    pub(crate) fn apply_rules(&self, rules: Rules<'_>, now: TtlTime) -> Option<Required> {
        let is_usable = !self.lifetime.usable_for(now).is_zero();
        let inspected = Inspected {
            value: self.value.as_ref().filter(|_| is_usable)?,
            needs_ttl: !self.lifetime.has_outlived_own_ttl(now),
        };
        catch_unwind(AssertUnwindSafe(|| rules(inspected))).ok()?
    }

    /// Whether it has the tags and the TTL that a reader's rules require.
    pub(super) fn meets(&self, Required { tags, ttl }: &Required, now: TtlTime) -> bool {
        let carried: foldhash::HashSet<&str> = self
            .stamps
            .iter()
            .filter_map(|it| Some(&**it.group().tag()?))
            .collect();
        let is_carried = |tag: &EncodedKey| carried.contains(tag.as_str());
        tags.as_ref().is_ok_and(|it| it.iter().all(is_carried))
            && self.lifetime.is_within(*ttl, now)
    }

    /// When an invalidation of its key, its cache or one of its tags first reached it.
    #[inline]
    pub(super) fn invalidated_at(&self) -> Option<TtlTime> {
        let superseded = self.stamps.iter().filter_map(|stamp| stamp.superseded());
        superseded.chain(self.purged.get()).min()
    }
}
