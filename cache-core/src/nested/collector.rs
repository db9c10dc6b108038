//! Collects the cached reads that one body makes, under `follow_nested`.
//!
//! A read is announced before it looks at any level, so an invalidation either comes before that
//! look or sets the body's flag. What only the entry tells is watched afterwards, and then checked.

use std::borrow::Cow;
use std::sync::Arc;

use foldhash::fast::RandomState;
use indexmap::{IndexMap, IndexSet};
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};

use super::dependents::Dependents;
use super::reads::{FollowedReads, Input, NestedReads, Unfollowed};
use crate::config::Policy;
use crate::entry::{
    Dependencies, DependencyList, Entry, FillId, MAX_DEPENDENCIES, Placement, UnconfirmedLimit,
    VoidFlag,
};
use crate::runtime::TtlTime;
use crate::store::{Group, Key, Target};

pub(crate) struct Collector {
    pub(crate) void: VoidFlag,
    /// Whether the cache of the body's own value is strict.
    is_strict: bool,
    /// `None` until the first read.
    collected: Mutex<Option<Box<Collected>>>,
}

struct Collected {
    keys: IndexMap<Key, Reads, RandomState>,
    groups: IndexSet<Group, RandomState>,
    /// The keys and groups that are not watched yet.
    unwatched: Vec<Target>,
    /// The latest dependencies that were added. The entries of a batch all have the same.
    latest: Option<Arc<Dependencies>>,
    is_strict: bool,
    unconfirmed: UnconfirmedLimit,
    has_unfollowable_read: bool,
    fresh_until: TtlTime,
    first_to_expire: Option<Input>,
}

/// The reads of one key.
#[derive(Default)]
struct Reads {
    /// How many reads have not been answered. They failed, were dropped or went around the cache, so
    /// their tags and their own nested reads are unknown.
    unanswered: u32,
    /// What the answered reads gave. Two different fills count as `Local`.
    placement: Option<Placement>,
}

impl Collector {
    /// `is_strict` says whether the cache of the body's own value is strict.
    pub(crate) fn new(is_strict: bool) -> Self {
        Self {
            void: VoidFlag::default(),
            is_strict,
            collected: Mutex::new(None),
        }
    }

    /// A read of `key` is about to begin.
    pub(crate) fn announce<'g>(
        &self,
        (dependents, policy): (&Dependents, &Policy),
        key: &str,
        groups: impl Iterator<Item = Cow<'g, Group>>,
    ) {
        self.add(dependents, |collected| {
            collected.is_strict |= policy.is_strict();
            collected.unconfirmed = collected.unconfirmed.and(UnconfirmedLimit::of(policy));
            let reads = collected.reads_of(key);
            reads.unanswered = reads.unanswered.saturating_add(1);
            groups.for_each(|group| collected.add_group(&group));
        });
    }

    /// A read that was announced has given `entry`.
    pub(crate) fn add_entry(
        &self,
        (dependents, policy): (&Dependents, &Policy),
        (key, entry): (&str, &Entry),
    ) {
        let placement = entry.placement.get();
        self.add(dependents, |collected| {
            let fresh_until = entry.lifetime.fresh_deadline(policy);
            if fresh_until < collected.fresh_until {
                collected.fresh_until = fresh_until;
                collected.first_to_expire = Some(Input {
                    key: Key::new(key),
                    is_negative: entry.is_negative(),
                });
            }
            collected.reads_of(key).answer(placement);
            for stamp in entry.stamps() {
                collected.add_group(stamp.group());
            }
            if let Some(inner) = entry.dependencies() {
                collected.add_dependencies(inner);
            }
        });
        if placement == Placement::Refused || entry.is_superseded() {
            self.void.set();
        }
    }

    /// A read that was announced has found nothing, and had no body to run.
    pub(crate) fn add_absence(&self, key: &Key) {
        if let Some(reads) = self.collected().keys.get_mut(key) {
            reads.answer(Placement::Local);
        }
    }

    /// The body has read something whose changes cannot reach its value.
    pub(crate) fn add_unfollowable_read(&self) {
        self.collected().has_unfollowable_read = true;
        self.void.set();
    }

    /// What the body's `values` depend on.
    pub(crate) fn finish(&self, values: usize) -> NestedReads {
        let collected = self.collected.lock();
        let has_reads = |it: &&Collected| !it.keys.is_empty() || self.void.is_set();
        let Some(collected) = collected.as_deref().filter(has_reads) else {
            return NestedReads::None;
        };
        let has_unanswered_read = collected.keys.values().any(|it| it.unanswered > 0);
        if has_unanswered_read {
            self.void.set();
        }
        let unfollowed = if collected.has_unfollowable_read {
            Some(Unfollowed::OutOfReach)
        } else {
            (has_unanswered_read && !collected.is_past_limit()).then_some(Unfollowed::Unanswered)
        };
        // In L2 each value has the list to itself, and each is checked by itself.
        let fits_l2 = values.saturating_mul(collected.keys.len()) <= MAX_DEPENDENCIES;
        let entry = |(key, reads): (&Key, &Reads)| (key.clone(), reads.fill().filter(|_| fits_l2));
        let tags = collected.groups.iter().filter_map(Group::tag);
        let list = DependencyList {
            entries: collected.keys.iter().map(entry).collect(),
            tags: tags.cloned().collect(),
            is_strict: self.is_strict || collected.is_strict,
        };
        NestedReads::Followed(FollowedReads {
            dependencies: Arc::new(Dependencies::new(
                list,
                self.void.clone(),
                collected.unconfirmed,
                values,
            )),
            fresh_until: collected.fresh_until,
            first_to_expire: collected.first_to_expire.clone(),
            are_too_many: collected.is_past_limit(),
            fit_l2: fits_l2,
            unfollowed,
        })
    }

    fn collected(&self) -> MappedMutexGuard<'_, Collected> {
        MutexGuard::map(self.collected.lock(), |it| {
            &mut **it.get_or_insert_default()
        })
    }

    fn add(&self, dependents: &Dependents, change: impl FnOnce(&mut Collected)) {
        let mut collected = self.collected();
        if !collected.is_past_limit() {
            change(&mut collected);
        }
        if !collected.unwatched.is_empty() {
            dependents.watch(collected.unwatched.drain(..), &self.void);
        }
        // Its further reads go unwatched, so nothing may be made from its value either.
        if collected.is_past_limit() {
            self.void.set();
        }
    }
}

impl Default for Collected {
    fn default() -> Self {
        Self {
            keys: IndexMap::default(),
            groups: IndexSet::default(),
            unwatched: Vec::new(),
            latest: None,
            is_strict: false,
            unconfirmed: UnconfirmedLimit::NONE,
            has_unfollowable_read: false,
            fresh_until: TtlTime(u64::MAX),
            first_to_expire: None,
        }
    }
}

impl Collected {
    fn reads_of(&mut self, key: &str) -> &mut Reads {
        let index = self.keys.get_index_of(key).unwrap_or_else(|| {
            let key = Key::new(key);
            self.unwatched.push(Target::Key(key.clone()));
            self.keys.insert_full(key, Reads::default()).0
        });
        &mut self.keys[index]
    }

    fn add_group(&mut self, group: &Group) {
        if !self.groups.contains(group) {
            self.groups.insert(group.clone());
            self.unwatched.push(Target::Group(group.clone()));
        }
    }

    fn add_dependencies(&mut self, inner: &Arc<Dependencies>) {
        let earlier = self.latest.replace(Arc::clone(inner));
        if earlier.is_some_and(|it| Arc::ptr_eq(&it, inner)) {
            return;
        }
        let list = &inner.list;
        self.is_strict |= list.is_strict;
        self.unconfirmed = self.unconfirmed.and(inner.unconfirmed);
        for (key, fill) in &list.entries {
            let placement = fill.map_or(Placement::Local, Placement::InL2);
            self.reads_of(key.as_str()).add(placement);
        }
        list.groups().for_each(|group| self.add_group(&group));
    }

    fn is_past_limit(&self) -> bool {
        self.keys.len() + self.groups.len() > MAX_DEPENDENCIES
    }
}

impl Reads {
    fn answer(&mut self, placement: Placement) {
        self.unanswered = self.unanswered.saturating_sub(1);
        self.add(placement);
    }

    fn add(&mut self, placement: Placement) {
        if *self.placement.get_or_insert(placement) != placement {
            self.placement = Some(Placement::Local);
        }
    }

    /// The one fill in L2 that they all gave, if there is one.
    fn fill(&self) -> Option<FillId> {
        match self.placement {
            Some(Placement::InL2(fill)) => Some(fill),
            _ => None,
        }
    }
}
