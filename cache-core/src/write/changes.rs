//! Changes that are decided and not yet applied: one function's, or a whole transaction's.

use std::sync::Arc;

use indexmap::IndexMap;
use smallvec::SmallVec;

use super::put::{PlannedPut, Puts};
use crate::audit::WriteStart;
use crate::instance::{Instance, KeepOpen};
use crate::store::{Invalidation, Target};

/// The latest change to each target of one instance. Dropped, it evicts them all.
pub(super) struct ChangeSet {
    pub(super) instance: Arc<Instance>,
    /// Most writes have one target, and need no table.
    first: Option<Change>,
    others: IndexMap<Target, Change, foldhash::fast::RandomState>,
    /// When its first write began.
    pub(super) start: WriteStart,
    _open: KeepOpen,
}

pub(super) struct Change {
    invalidation: Invalidation,
    pub(super) put: Option<Box<PlannedPut>>,
    /// A commit may land after the invalidation, which is therefore to be made again.
    uncertain: bool,
}

impl ChangeSet {
    /// The changes of one function. If it has a put and an evict of one key, or two puts, the key is
    /// evicted, since neither is the later.
    pub(super) fn new(
        instance: &Arc<Instance>,
        puts: Puts,
        invalidations: impl IntoIterator<Item = Invalidation>,
        uncertain: bool,
        start: WriteStart,
    ) -> Self {
        let mut changes = Self {
            instance: Arc::clone(instance),
            first: None,
            others: IndexMap::default(),
            start,
            _open: instance.keep_open(),
        };
        let change = |invalidation, put| Change {
            invalidation,
            put,
            uncertain,
        };
        for put in puts {
            if let Some(evict) = put.key.as_ref().map(Invalidation::evict_key) {
                let is_stored = !uncertain && changes.get(evict.target()).is_none();
                changes.add(change(evict, is_stored.then_some(put)));
            }
        }
        for invalidation in invalidations {
            changes.add(change(invalidation, None));
        }
        changes
    }

    pub(super) fn merge(&mut self, mut later: Self) {
        self.start = self.start.min(later.start);
        later.take_all().for_each(|change| self.add(change));
    }

    /// The database may or may not have made the changes, or be about to.
    pub(super) fn mark_uncertain(&mut self) {
        for change in self.all() {
            (change.put, change.uncertain) = (None, true);
        }
    }

    /// The transaction was undone. A write may have gone past it, so the evicts remain.
    pub(super) fn roll_back(&mut self) {
        for change in self.all() {
            change.put = None;
        }
    }

    pub(super) fn get(&self, target: &Target) -> Option<&Change> {
        let first = self
            .first
            .as_ref()
            .filter(|it| it.invalidation.target() == target);
        first.or_else(|| self.others.get(target))
    }

    pub(super) fn puts(&mut self) -> impl Iterator<Item = &mut PlannedPut> {
        self.all().filter_map(|it| it.put.as_deref_mut())
    }

    /// Empties the set, counts its invalidations, and queues a repeat of the uncertain ones.
    pub(super) fn take_invalidations(&mut self) -> SmallVec<[Invalidation; 1]> {
        let mut uncertain = self
            .first
            .iter()
            .chain(self.others.values())
            .filter(|it| it.uncertain)
            .peekable();
        if uncertain.peek().is_some() {
            self.instance
                .repeats
                .push(uncertain.map(|it| &it.invalidation));
        }
        let invalidations: SmallVec<_> = self.take_all().map(|it| it.invalidation).collect();
        self.instance.caches.count_made(&invalidations);
        self.start.note(&self.instance, &invalidations);
        invalidations
    }

    fn add(&mut self, mut change: Change) {
        if let Some(earlier) = self.get(change.invalidation.target()) {
            change.uncertain |= earlier.uncertain;
            change.invalidation = change.invalidation.merge(&earlier.invalidation);
        }
        // The store would take the put in the place of the hold-off.
        if matches!(change.invalidation, Invalidation::HoldOff(..)) {
            change.put = None;
        }
        let target = change.invalidation.target();
        if self
            .first
            .as_ref()
            .is_none_or(|it| it.invalidation.target() == target)
        {
            self.first = Some(change);
        } else {
            self.others.insert(target.clone(), change);
        }
    }

    fn all(&mut self) -> impl Iterator<Item = &mut Change> {
        self.first.iter_mut().chain(self.others.values_mut())
    }

    fn take_all(&mut self) -> impl Iterator<Item = Change> {
        self.first
            .take()
            .into_iter()
            .chain(self.others.drain(..).map(|(_, it)| it))
    }
}

impl Drop for ChangeSet {
    fn drop(&mut self) {
        if self.first.is_some() {
            let invalidations = self.take_invalidations();
            self.instance.publish_later(&invalidations);
        }
    }
}
