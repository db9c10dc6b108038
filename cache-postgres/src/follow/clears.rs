//! The clears that stand in where no row tells what to evict. They are spaced, so that a fault which
//! asks for one with each row costs one in each interval.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use cache_core::Delivery;
use cache_core::store::{Group, Invalidation, Target};

use super::feed::Feed;

/// Why the feed clears. A number is the place of a table among the feed's.
#[derive(Clone, Copy)]
pub(super) enum Reason {
    NewSlot,
    Undelivered,
    Truncated(usize),
    MissingColumn(usize),
    UnusableRow(usize),
    Spelling(usize),
    BulkLoad(usize),
}

#[derive(Default)]
pub(super) struct Clears(HashMap<Invalidation, Reason>);

/// The clears whose changes are visible, and that wait for their turn.
#[derive(Default)]
pub(super) struct ClearQueue {
    pub(super) waiting: Clears,
    cleared_at: Option<Instant>,
}

impl Clears {
    pub(super) fn add_namespace(&mut self, reason: Reason) {
        self.add(Invalidation::Evict(Target::Namespace), reason);
    }

    pub(super) fn add_cache(&mut self, cache: &Arc<str>, reason: Reason) {
        let target = Target::Group(Group::Cache(Arc::clone(cache)));
        self.add(Invalidation::Evict(target), reason);
    }

    /// Adds the least that reaches `invalidation` under any key or tag. A hold-off stays one.
    pub(super) fn add_around(&mut self, invalidation: &Invalidation, reason: Reason) {
        let target = match invalidation.target() {
            Target::Key(key) => Target::Group(Group::Cache(key.cache().into())),
            Target::Group(Group::Tag(_)) => Target::Namespace,
            whole => whole.clone(),
        };
        let wider = match invalidation {
            Invalidation::Evict(_) => Invalidation::Evict(target),
            Invalidation::Purge(_) => Invalidation::Purge(target),
            Invalidation::HoldOff(_, span) => Invalidation::HoldOff(target, *span),
        };
        self.add(wider, reason);
    }

    pub(super) fn append(&mut self, other: Self) {
        other
            .0
            .into_iter()
            .for_each(|(clear, reason)| self.add(clear, reason));
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn add(&mut self, clear: Invalidation, reason: Reason) {
        self.0.entry(clear).or_insert(reason);
    }
}

impl ClearQueue {
    /// `None` if nothing waits.
    pub(super) fn due_in(&self, spacing: Duration) -> Option<Duration> {
        let since = self.cleared_at.map_or(spacing, |it| it.elapsed());
        (!self.waiting.is_empty()).then(|| spacing.saturating_sub(since))
    }

    /// Makes all that wait, and says whether that has reached the store.
    pub(super) async fn apply(&mut self, feed: &Feed) -> bool {
        let Clears(clears) = std::mem::take(&mut self.waiting);
        for (clear, reason) in &clears {
            let what = match clear.target() {
                Target::Group(Group::Cache(name)) => format!("the cache {name:?}"),
                _ => "the namespace".to_owned(),
            };
            feed.report.cleared(&what, &reason.explain(feed));
        }
        self.cleared_at = Some(Instant::now());
        let delivery = feed
            .caches
            .apply_invalidations(clears.into_keys().collect());
        delivery.await == Delivery::Applied
    }
}

impl Reason {
    fn explain(self, feed: &Feed) -> String {
        let (table, what) = match self {
            Self::NewSlot => {
                return "its slot is new, as after a start, a migration or a failover".to_owned();
            }
            Self::Undelivered => return "the last leader could not reach a shard".to_owned(),
            Self::Truncated(table) => (table, "it was truncated"),
            Self::MissingColumn(table) => (
                table,
                "a column is missing from the log, or from the replica identity",
            ),
            Self::UnusableRow(table) => (
                table,
                "a value does not fit its Rust type, or the closure panicked",
            ),
            Self::Spelling(table) => (
                table,
                "a key or a tag has a value that readers may spell otherwise; to evict only its \
                 entry, trim it or put it in lower case, both in the closure and in the readers, which \
                 is not enough under a nondeterministic collation",
            ),
            Self::BulkLoad(table) => (table, "rows change faster than they can be evicted"),
        };
        format!("in the table {:?}, {what}", feed.tables[table].name)
    }
}
