//! What an entry was made from: the cached reads of its load, and theirs in turn.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::unconfirmed::UnconfirmedLimit;
use super::void_flag::VoidFlag;
use crate::store::{Group, Key, Target};

/// The most keys, caches and tags that one entry can depend on.
pub(crate) const MAX_DEPENDENCIES: usize = 10_000;

/// About how many bytes of L1 each of those takes.
const WEIGHT: usize = 100;

/// Tells one stored entry of a key from every other. It is the entry's checksum.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct FillId(pub(super) u64);

/// How far an entry was stored, which decides what can be made from it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Placement {
    /// Other instances cannot check it, so what is made from it stays out of L2 too.
    Local,
    /// A write or a hold-off kept it out of the cache, so what is made from it is not stored either.
    Refused,
    InL2(FillId),
}

/// An atomic [`Placement`].
pub(crate) struct AtomicPlacement(AtomicU64);

impl AtomicPlacement {
    pub(crate) fn new(placement: Placement) -> Self {
        let this = Self(AtomicU64::new(0));
        this.set(placement);
        this
    }

    /// A checksum of 0 or 1 reads as one of the other two, which only costs hits.
    pub(crate) fn get(&self) -> Placement {
        match self.0.load(Ordering::Acquire) {
            0 => Placement::Local,
            1 => Placement::Refused,
            checksum => Placement::InL2(FillId(checksum)),
        }
    }

    pub(crate) fn set(&self, placement: Placement) {
        let number = match placement {
            Placement::Local => 0,
            Placement::Refused => 1,
            Placement::InL2(fill) => fill.0,
        };
        self.0.store(number, Ordering::Release);
    }
}

/// The entries that a value was made from, at any depth.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct DependencyList {
    /// Each with the fill that was read, or `None` if L2 does not have that.
    pub(crate) entries: Vec<(Key, Option<FillId>)>,
    /// The tags of those entries.
    pub(crate) tags: Vec<Arc<str>>,
    /// Whether one of those reads was strict, or the value's own cache is.
    pub(crate) is_strict: bool,
}

impl DependencyList {
    /// The escaped names of the entries' caches.
    pub(crate) fn caches(&self) -> Vec<&str> {
        let mut caches: Vec<_> = self.entries.iter().map(|(key, _)| key.cache()).collect();
        caches.sort_unstable();
        caches.dedup();
        caches
    }

    /// The entries' caches and tags.
    pub(crate) fn groups(&self) -> impl Iterator<Item = Group> {
        let caches = self.caches().into_iter().map(|it| Group::Cache(it.into()));
        caches.chain(self.tags.iter().cloned().map(Group::Tag))
    }

    /// All that an invalidation can name to reach one of the entries.
    pub(crate) fn targets(&self) -> impl Iterator<Item = Target> {
        let keys = self.entries.iter().map(|(key, _)| Target::Key(key.clone()));
        keys.chain(self.groups().map(Target::Group))
    }

    /// The list as L2 keeps it at `own`, since a put may have read the entry that it replaces. `None` if
    /// L2 lacks one of the others.
    pub(crate) fn for_l2(&self, own: &Key) -> Option<Self> {
        let others = self.entries.iter().filter(|(key, _)| key != own);
        let in_l2 = others.map(|(key, fill)| fill.map(|fill| (key.clone(), Some(fill))));
        Some(Self {
            entries: in_l2.collect::<Option<_>>()?,
            tags: self.tags.clone(),
            is_strict: self.is_strict,
        })
    }
}

pub(crate) struct Dependencies {
    pub(crate) list: DependencyList,
    /// Set once an invalidation has reached one of them on this instance.
    pub(crate) void: VoidFlag,
    /// The bytes of L1 that they add to each entry that has them.
    pub(crate) weight: u32,
    /// The shortest of their caches' limits.
    pub(crate) unconfirmed: UnconfirmedLimit,
}

impl Dependencies {
    /// The entries of a batch share theirs.
    pub(crate) fn new(
        list: DependencyList,
        void: VoidFlag,
        unconfirmed: UnconfirmedLimit,
        entries: usize,
    ) -> Self {
        let weight = (list.entries.len() + list.tags.len()) * WEIGHT / entries.max(1);
        let weight = weight.try_into().unwrap_or(u32::MAX);
        Self {
            list,
            void,
            weight,
            unconfirmed,
        }
    }
}
