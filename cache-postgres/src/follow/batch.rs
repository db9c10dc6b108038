//! The changes that have been read from the log and not yet invalidated.

use std::collections::BTreeMap;

use cache_core::{Delivery, Invalidate};
use futures_util::future::join_all;
use futures_util::{StreamExt, stream};

use super::feed::Feed;
use crate::table::Values;

/// A batch is applied at either size, even in the middle of a transaction. That bounds memory.
const MAX_CHANGES: usize = 1024;
const MAX_BYTES: usize = 4 << 20;

/// How many rows `invalidate_from` puts in one message.
const ROWS_PER_MESSAGE: usize = 256;

/// What to clear where no row tells what to evict.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Scope {
    /// What the table at this place among the feed's covers.
    Table(usize),
    /// The change is to a table that this instance does not follow, so it may outdate anything.
    Namespace,
}

#[derive(Default)]
pub(super) struct Batch {
    /// The transactions that made the changes.
    pub(super) xids: Vec<u32>,
    /// Each row, with its table's place among the feed's.
    rows: Vec<(usize, Values)>,
    changes: usize,
    bytes: usize,
    /// Each clear, with a reason for the log.
    clears: BTreeMap<Scope, &'static str>,
}

impl Batch {
    pub(super) fn add_xid(&mut self, xid: u32) {
        if self.xids.last() != Some(&xid) {
            self.xids.push(xid);
        }
    }

    /// Counts a change towards the batch's size, whether or not it adds rows.
    pub(super) fn count_change(&mut self, xid: u32, message_bytes: usize) {
        self.add_xid(xid);
        self.changes += 1;
        self.bytes += message_bytes;
    }

    pub(super) fn add_rows(&mut self, table: usize, rows: impl Iterator<Item = Values>) {
        self.rows.extend(rows.map(|values| (table, values)));
    }

    pub(super) fn add_clear(&mut self, scope: Scope, reason: &'static str) {
        self.clears.entry(scope).or_insert(reason);
    }

    pub(super) fn is_empty(&self) -> bool {
        self.rows.is_empty() && self.clears.is_empty()
    }

    pub(super) fn is_full(&self) -> bool {
        self.changes >= MAX_CHANGES || self.bytes >= MAX_BYTES
    }

    /// Invalidates all of it, and says whether that has reached the store. If not, the manager has
    /// queued the rest.
    pub(super) async fn apply(mut self, feed: &Feed) -> bool {
        let messages = self.rows.chunks(ROWS_PER_MESSAGE);
        let results = join_all(messages.map(|rows| evict(feed, rows))).await;
        let mut applied = true;
        for (delivered, failed_tables) in results {
            applied &= delivered;
            for table in failed_tables {
                let reason = "a value does not fit its Rust type, or the closure panicked";
                self.add_clear(Scope::Table(table), reason);
            }
        }
        applied & clear(feed, &self.clears).await
    }
}

/// Says whether the evicts have reached the store, and gives the tables of rows that told nothing.
async fn evict(feed: &Feed, rows: &[(usize, Values)]) -> (bool, Vec<usize>) {
    let mut failed_tables = Vec::new();
    // Each row gets an `Invalidate` of its own, so that `soft` or `hold_off` reaches no other row.
    let describe = |&index: &usize, invalidate: Invalidate| {
        let (table, values) = &rows[index];
        let described = feed.tables[*table].describe(values, invalidate);
        described.unwrap_or_else(|| {
            failed_tables.push(*table);
            feed.caches.invalidate()
        })
    };
    let indices = stream::iter(0..rows.len());
    let sent: Vec<_> = feed
        .caches
        .invalidate_from(indices, describe)
        .collect()
        .await;
    let applied = sent.iter().all(|(_, it)| *it == Delivery::Applied);
    (applied, failed_tables)
}

async fn clear(feed: &Feed, clears: &BTreeMap<Scope, &str>) -> bool {
    if clears.is_empty() {
        return true;
    }
    let (mut caches, mut whole_namespace) = (feed.caches.invalidate(), false);
    for (scope, reason) in clears {
        let (what, named) = match *scope {
            Scope::Namespace => ("the namespace".to_owned(), &[][..]),
            Scope::Table(index) => {
                let table = &feed.tables[index];
                let what = match table.caches[..] {
                    [] => format!("the namespace for {:?}", table.name),
                    _ => format!("the caches of {:?}", table.name),
                };
                (what, &table.caches[..])
            }
        };
        feed.report.cleared(&what, reason);
        whole_namespace |= named.is_empty();
        caches = named.iter().fold(caches, |caches, add| add(caches));
    }
    let delivery = if whole_namespace {
        feed.caches.clear().await
    } else {
        caches.await
    };
    delivery == Delivery::Applied
}
