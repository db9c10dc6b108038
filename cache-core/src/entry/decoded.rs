//! An entry in the process: a decoded value, or the knowledge that there is none.

use std::num::NonZeroU32;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use once_cell::race::OnceBox;
use smallvec::SmallVec;

use super::dependencies::{AtomicPlacement, Dependencies, FillId, Placement};
use super::idle::IdleTimer;
use super::key::EncodedKey;
use super::lifetime::Lifetime;
use super::owner::Owner;
use super::rules::{Inspected, PassedRules, Required, Rules, RulesId};
use super::stamp::{Stamp, Stamps};
use super::value::AnyValue;
use crate::runtime::{EarliestTime, MonoTime, TtlTime};
use crate::store::{Key, Target};

/// An `Arc` without the count of weak references, which every entry in L1 would pay for.
pub(crate) type SharedEntry = triomphe::Arc<Entry>;

/// L1 holds many, so it has only what every entry needs. The fields that a repeated hit reads come
/// first, to share a cache line.
#[repr(C)]
pub(crate) struct Entry {
    key: KeyInCache,
    /// `None` in a negative entry.
    pub(crate) value: Option<AnyValue>,
    cache_stamp: Arc<Stamp>,
    extras: OnceBox<Extras>,
    function: Option<NonZeroU32>,
    /// The cache's `version` setting when it was written.
    pub(crate) version: u32,
    /// It reflects every write that had reached the store by then.
    pub(crate) as_of: MonoTime,
    pub(crate) placement: AtomicPlacement,
    pub(crate) lifetime: Lifetime,
    /// The bytes that it counts for in L1.
    pub(crate) weight: u32,
}

/// A key without the name of its cache.
enum KeyInCache {
    Short(u8, [u8; 14]),
    /// Boxed twice, so that the pointer is thin.
    Long(Box<Box<str>>),
}

/// What only some entries have.
#[derive(Default)]
struct Extras {
    tags: SmallVec<[Arc<Stamp>; 2]>,
    order: Option<NonZeroU32>,
    features: EntryFeatures,
    /// When a soft purge of its key reached it.
    purged: EarliestTime,
    passed_rules: PassedRules,
}

/// What the optional features know of an entry from the start.
#[derive(Default)]
pub(crate) struct EntryFeatures {
    /// `None` unless its load made cached reads and followed them.
    pub(crate) dependencies: Option<Arc<Dependencies>>,
    /// Whether its load made cached reads with `follow_nested` off.
    pub(crate) has_unlisted_reads: bool,
    /// Its load used a stale value. It goes to the callers that waited, and is stored nowhere.
    pub(crate) is_from_stale: bool,
    /// It may depend on who asked, so not even the callers that waited get it.
    pub(crate) is_private: bool,
    /// `None` without an `idle_ttl`.
    pub(crate) idle: Option<Arc<IdleTimer>>,
    /// Only the instance that made it knows this.
    pub(crate) row_version: Option<u64>,
}

/// The parts of a new [`Entry`], whose fields describe them.
pub(crate) struct NewEntry<'a> {
    pub(crate) key: &'a Key,
    pub(crate) value: Option<AnyValue>,
    /// Not empty.
    pub(crate) stamps: Stamps,
    pub(crate) owner: Owner,
    pub(crate) version: u32,
    pub(crate) as_of: MonoTime,
    pub(crate) placement: Placement,
    pub(crate) lifetime: Lifetime,
    /// The weight of the value alone.
    pub(crate) weight: u32,
    pub(crate) features: EntryFeatures,
}

impl NewEntry<'_> {
    pub(crate) fn build(self) -> SharedEntry {
        let Self {
            mut stamps,
            owner,
            features,
            ..
        } = self;
        let (cache_stamp, extras) = (stamps.remove(0), OnceBox::new());
        let inputs_weight = features.dependencies.as_ref().map_or(0, |it| it.weight);
        if !stamps.is_empty() || owner.order.is_some() || !features.is_empty() {
            let all = Extras {
                tags: stamps,
                order: owner.order,
                features,
                ..Extras::default()
            };
            _ = extras.set(Box::new(all));
        }
        SharedEntry::new(Entry {
            key: KeyInCache::new(self.key),
            value: self.value,
            cache_stamp,
            extras,
            function: owner.function,
            version: self.version,
            as_of: self.as_of,
            placement: AtomicPlacement::new(self.placement),
            lifetime: self.lifetime,
            weight: self.weight.saturating_add(inputs_weight),
        })
    }
}

impl EntryFeatures {
    const NONE: &Self = &Self {
        dependencies: None,
        has_unlisted_reads: false,
        is_from_stale: false,
        is_private: false,
        idle: None,
        row_version: None,
    };

    fn is_empty(&self) -> bool {
        matches!(
            self,
            Self {
                dependencies: None,
                has_unlisted_reads: false,
                is_from_stale: false,
                is_private: false,
                idle: None,
                row_version: None
            }
        )
    }
}

impl KeyInCache {
    fn new(key: &Key) -> Self {
        let (text, mut short) = (key.in_cache(), [0; 14]);
        match short
            .get_mut(..text.len())
            .zip(u8::try_from(text.len()).ok())
        {
            Some((start, len)) => {
                start.copy_from_slice(text.as_bytes());
                Self::Short(len, short)
            }
            None => Self::Long(Box::new(text.into())),
        }
    }

    #[inline]
    fn as_bytes(&self) -> &[u8] {
        match self {
            Self::Short(len, bytes) => bytes.get(..usize::from(*len)).unwrap_or_default(),
            Self::Long(text) => text.as_bytes(),
        }
    }
}

impl Entry {
    pub(crate) fn key(&self) -> Key {
        let in_cache = str::from_utf8(self.key.as_bytes()).unwrap_or_default();
        Key::of_cache(self.cache_stamp.group().name(), in_cache)
    }

    /// Its key, without the name of its cache and the colon.
    #[inline]
    pub(crate) fn key_in_cache(&self) -> &[u8] {
        self.key.as_bytes()
    }

    #[inline]
    pub(crate) fn is_negative(&self) -> bool {
        self.value.is_none()
    }

    #[inline]
    pub(crate) fn owner(&self) -> Owner {
        Owner {
            function: self.function,
            order: self.extras.get().and_then(|it| it.order),
            ..Owner::ANY
        }
    }

    #[inline]
    pub(crate) fn features(&self) -> &EntryFeatures {
        self.extras
            .get()
            .map_or(EntryFeatures::NONE, |it| &it.features)
    }

    #[inline]
    pub(crate) fn dependencies(&self) -> Option<&Arc<Dependencies>> {
        self.extras.get()?.features.dependencies.as_ref()
    }

    #[inline]
    pub(crate) fn tags(&self) -> &[Arc<Stamp>] {
        self.extras.get().map_or(&[], |it| &it.tags)
    }

    /// Its cache's stamp, and then its tags'.
    #[inline]
    pub(crate) fn stamps(&self) -> impl Iterator<Item = &Arc<Stamp>> {
        std::iter::once(&self.cache_stamp).chain(self.tags())
    }

    /// Its cache, its tags and its key.
    pub(crate) fn targets(&self) -> impl Iterator<Item = Target> {
        let key = std::iter::once_with(|| Target::Key(self.key()));
        self.stamps().map(|stamp| stamp.target()).chain(key)
    }

    /// Tells it from the other entries of its key. Its copies at both levels have the same.
    pub(crate) fn identity(&self) -> u64 {
        match self.placement.get() {
            Placement::InL2(fill) => fill.0,
            Placement::Local | Placement::Refused => self.as_of.0,
        }
    }

    /// Whether an evict of its cache or of one of its tags has reached it, or it has lost a dependency.
    pub(crate) fn is_evicted(&self) -> bool {
        self.stamps().any(|stamp| stamp.is_void()) || self.has_void_dependency()
    }

    /// Its copy in L2, if the evict of a tag has voided both. A lost message also voids the cache's stamp,
    /// and says nothing of that copy.
    pub(crate) fn evicted_fill(&self) -> Option<FillId> {
        let Placement::InL2(fill) = self.placement.get() else {
            return None;
        };
        let mut is_void = self.stamps().map(|stamp| stamp.is_void());
        (is_void.next() == Some(false) && is_void.any(|it| it)).then_some(fill)
    }

    /// The same, but a soft purge of its cache or of one of its tags counts too.
    #[inline]
    pub(crate) fn is_superseded(&self) -> bool {
        let is_superseded = |stamp: &Arc<Stamp>| stamp.superseded().is_some();
        is_superseded(&self.cache_stamp)
            || self.tags().iter().any(is_superseded)
            || self.has_void_dependency()
    }

    /// Whether any invalidation has reached an entry that it was made from.
    #[inline]
    pub(crate) fn has_void_dependency(&self) -> bool {
        self.dependencies().is_some_and(|it| it.void.is_set())
    }

    /// A soft purge of its key has reached it.
    pub(crate) fn purge(&self, now: TtlTime) {
        self.extras.get_or_init(Box::default).purged.set(now);
    }

    /// Whether a reader with the rules `id` may take it. Rules do not apply to a negative entry.
    #[inline]
    pub(crate) fn has_passed(&self, id: RulesId) -> bool {
        self.is_negative()
            || self
                .extras
                .get()
                .is_some_and(|it| it.passed_rules.contains(id))
    }

    pub(crate) fn note_passed(&self, id: RulesId) {
        self.extras
            .get_or_init(Box::default)
            .passed_rules
            .insert(id);
    }

    /// What `rules` ask of it. `None` if nobody may be served it any more, or if they panic on a value
    /// that their own function did not make.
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
        let carried: foldhash::HashSet<&str> =
            self.tags().iter().map(|it| it.group().name()).collect();
        let is_carried = |tag: &EncodedKey| carried.contains(tag.as_str());
        tags.as_ref().is_ok_and(|it| it.iter().all(is_carried))
            && self.lifetime.is_within(*ttl, now)
    }

    /// When an invalidation of its key, its cache or one of its tags first reached it.
    #[inline]
    pub(super) fn invalidated_at(&self) -> Option<TtlTime> {
        let superseded = self.stamps().filter_map(|stamp| stamp.superseded());
        superseded
            .chain(self.extras.get().and_then(|it| it.purged.get()))
            .min()
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_plain_entry_stays_small() {
        assert!(size_of::<super::Entry>() <= 104);
    }
}
