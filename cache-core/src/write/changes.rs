//! Effects that are settled and not yet applied: one function's, or a whole transaction's.

use std::mem::take;
use std::pin::pin;
use std::sync::Arc;

use futures_util::future::join_all;
use indexmap::IndexMap;

use super::put::PendingPut;
use crate::instance::publish::Delivery;
use crate::instance::{Instance, publish};
use crate::l1::Author;
use crate::l2::Budget;
use crate::runtime::PollWatchdog;
use crate::store::{Invalidation, Target};

/// The latest effect on each target of one instance. Dropped, it evicts them all.
pub(super) struct ChangeSet {
    pub(super) instance: Arc<Instance>,
    pub(super) lines: IndexMap<Target, Change, foldhash::fast::RandomState>,
}

pub(super) struct Change {
    invalidation: Invalidation,
    pub(super) put: Option<PendingPut>,
    /// A commit may land after the invalidation, which is therefore to be made again.
    unsure: bool,
    /// An inner transaction made this change, and may have committed it on a connection of its own.
    inherited: bool,
}

impl ChangeSet {
    /// The effects of one function. An evict of a put's own key wins, and so does a second put,
    /// since neither is the later.
    pub(super) fn of(
        instance: &Arc<Instance>,
        puts: Vec<PendingPut>,
        invalidations: Vec<Invalidation>,
        unsure: bool,
    ) -> Self {
        let mut ledger = Self {
            instance: Arc::clone(instance),
            lines: IndexMap::default(),
        };
        let line = |invalidation, put| Change {
            invalidation,
            put,
            unsure,
            inherited: false,
        };
        for put in puts {
            if let Some(target) = put.key().cloned().map(Target::Key) {
                let put = Some(put).filter(|_| !unsure && !ledger.lines.contains_key(&target));
                ledger.add(line(Invalidation::Evict(target), put));
            }
        }
        for invalidation in invalidations {
            ledger.add(line(invalidation, None));
        }
        ledger
    }

    pub(super) fn absorb(&mut self, mut later: Self) {
        for line in take(&mut later.lines).into_values() {
            self.add(line);
        }
    }

    /// The changes may or may not have been made, or be about to be.
    pub(super) fn doubt(&mut self) {
        for line in self.lines.values_mut() {
            (line.put, line.unsure) = (None, true);
        }
    }

    /// The changes were undone, but for any that an inner transaction committed by itself.
    pub(super) fn undo(&mut self) {
        self.lines.retain(|_, line| {
            line.put = None;
            line.inherited
        });
    }

    pub(super) fn bequeath(&mut self) {
        for line in self.lines.values_mut() {
            line.inherited = true;
        }
    }

    pub(super) async fn apply(
        mut self,
        author: Author,
        watchdog: Arc<PollWatchdog>,
        budget: Budget,
    ) -> Delivery {
        let instance = Arc::clone(&self.instance);
        let puts = self.lines.values_mut().filter_map(|line| line.put.as_mut());
        let seals = join_all(puts.map(|put| async {
            let mut budget = budget.clone();
            (
                put.seal(&instance, &watchdog, author, &mut budget).await,
                budget,
            )
        }));
        let (sealed, left): (Vec<_>, Vec<_>) =
            watchdog.watch(pin!(seals)).await.into_iter().unzip();
        let mut budget = left.into_iter().fold(budget, Budget::min);

        // From here on it is `send` that guards against cancellation.
        let (invalidations, puts) = (self.close(), sealed.into_iter().flatten().collect());
        publish::send(&instance, invalidations, puts, author, &mut budget).await
    }

    fn add(&mut self, mut line: Change) {
        if let Some(earlier) = self.lines.get(line.invalidation.target()) {
            line.inherited |= earlier.inherited;
            line.unsure |= earlier.unsure;
            line.invalidation = line.invalidation.and(&earlier.invalidation);
        }
        // A put would take the place of the hold.
        if matches!(line.invalidation, Invalidation::HoldOff(..)) {
            line.put = None;
        }
        self.lines.insert(line.invalidation.target().clone(), line);
    }

    /// Empties the ledger, and books the repeats.
    fn close(&mut self) -> Vec<Invalidation> {
        let lines = take(&mut self.lines);
        let mut unsure = lines.values().filter(|line| line.unsure).peekable();
        if unsure.peek().is_some() {
            self.instance
                .repeats
                .push(unsure.map(|line| &line.invalidation));
        }
        let invalidations: Vec<_> = lines.into_values().map(|line| line.invalidation).collect();
        self.instance.local.count_made(&invalidations);
        invalidations
    }
}

impl Drop for ChangeSet {
    fn drop(&mut self) {
        if !self.lines.is_empty() {
            let invalidations = self.close();
            publish::defer(&self.instance, &invalidations);
        }
    }
}
