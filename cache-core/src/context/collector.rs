//! Collects the cached reads that one body makes, under `follow_nested`.
//!
//! A read is announced before it looks at any level, so an invalidation either comes before that
//! look or sets the body's flag. What only the entry tells is watched afterwards, and then checked.

use std::sync::Arc;

use foldhash::fast::RandomState;
use indexmap::{IndexMap, IndexSet};
use parking_lot::Mutex;

use crate::entry::{
    Dependencies, DependencyList, Dependents, Entry, FillId, MAX_DEPENDENCIES, Placement, VoidFlag,
};
use crate::instance::{CacheView, NestedReads};
use crate::runtime::TtlTime;
use crate::store::{Group, Key, Target};

pub(crate) struct Collector {
    pub(crate) void: VoidFlag,
    collected: Mutex<Collected>,
}

struct Collected {
    keys: IndexMap<Key, Reads, RandomState>,
    groups: IndexSet<Group, RandomState>,
    /// Added to those, and not watched yet.
    unwatched: Vec<Target>,
    is_strict: bool,
    fresh_until: TtlTime,
}

/// The reads of one key.
#[derive(Default)]
struct Reads {
    /// Those that have given no entry so far: they failed, missed or went around the cache.
    unanswered: u32,
    /// What the others gave. Two different fills count as `Local`.
    placement: Option<Placement>,
}

impl Collector {
    /// `is_strict` says whether the cache of the body's own value is.
    pub(crate) fn new(is_strict: bool) -> Self {
        Self {
            void: VoidFlag::default(),
            collected: Mutex::new(Collected {
                keys: IndexMap::default(),
                groups: IndexSet::default(),
                unwatched: Vec::new(),
                is_strict,
                fresh_until: TtlTime(u64::MAX),
            }),
        }
    }

    /// A read of `key` is about to begin.
    pub(crate) fn announce(
        &self,
        view: CacheView<'_>,
        key: &Key,
        groups: impl Iterator<Item = Group>,
    ) {
        self.add(&view.instance.caches.dependents, |collected| {
            collected.is_strict |= view.policy.is_strict();
            let reads = collected.reads_of(key);
            reads.unanswered = reads.unanswered.saturating_add(1);
            groups.for_each(|group| collected.add_group(group));
        });
    }

    /// A read that was announced has given `entry`.
    pub(crate) fn add_entry(&self, view: CacheView<'_>, entry: &Entry) {
        let (placement, now) = (entry.placement.get(), view.instance.clock.ttl_time());
        self.add(&view.instance.caches.dependents, |collected| {
            let fresh_until = now + entry.lifetime.fresh_for(view.policy, now);
            collected.fresh_until = collected.fresh_until.min(fresh_until);
            let reads = collected.reads_of(&entry.key);
            reads.unanswered = reads.unanswered.saturating_sub(1);
            reads.add(placement);
            for stamp in &entry.stamps {
                collected.add_group(stamp.group().clone());
            }
            if let Some(inner) = &entry.dependencies {
                collected.add_list(&inner.list);
            }
        });
        if placement == Placement::Refused || entry.is_superseded() {
            self.void.set();
        }
    }

    pub(super) fn finish(&self) -> NestedReads {
        let collected = self.collected.lock();
        if collected.keys.is_empty() {
            return NestedReads::None;
        }
        let entries = collected.keys.iter();
        let tags = collected.groups.iter().filter_map(Group::tag);
        let list = DependencyList {
            entries: entries.map(|(key, it)| (key.clone(), it.fill())).collect(),
            tags: tags.cloned().collect(),
            is_strict: collected.is_strict,
        };
        let void = self.void.clone();
        NestedReads::Followed {
            dependencies: Arc::new(Dependencies { list, void }),
            fresh_until: collected.fresh_until,
            are_too_many: collected.is_past_limit(),
        }
    }

    fn add(&self, dependents: &Dependents, change: impl FnOnce(&mut Collected)) {
        let mut collected = self.collected.lock();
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

impl Collected {
    fn reads_of(&mut self, key: &Key) -> &mut Reads {
        self.keys.entry(key.clone()).or_insert_with(|| {
            self.unwatched.push(Target::Key(key.clone()));
            Reads::default()
        })
    }

    fn add_group(&mut self, group: Group) {
        if self.groups.insert(group.clone()) {
            self.unwatched.push(Target::Group(group));
        }
    }

    fn add_list(&mut self, list: &DependencyList) {
        self.is_strict |= list.is_strict;
        for (key, fill) in &list.entries {
            let placement = fill.map_or(Placement::Local, Placement::InL2);
            self.reads_of(key).add(placement);
        }
        list.groups().for_each(|group| self.add_group(group));
    }

    fn is_past_limit(&self) -> bool {
        self.keys.len() + self.groups.len() > MAX_DEPENDENCIES
    }
}

impl Reads {
    fn add(&mut self, placement: Placement) {
        if *self.placement.get_or_insert(placement) != placement {
            self.placement = Some(Placement::Local);
        }
    }

    /// The one fill in L2 that they all gave, if there is one.
    fn fill(&self) -> Option<FillId> {
        match self.placement {
            Some(Placement::InL2(fill)) if self.unanswered == 0 => Some(fill),
            _ => None,
        }
    }
}
