//! Catches up with a bulk load by clearing the caches that a table covers, in the place of evicting
//! their keys.
//!
//! PostgreSQL can write rows faster than they can be evicted, and every later commit waits behind
//! them. One clear does for all the transactions that were visible before it, so the rest of their
//! keys can be skipped.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::setup::Snapshot;

/// How many rows of a table are evicted one by one before the feed must have caught up. They take
/// about a second.
const MAX_ROWS: usize = 100_000;

/// A snapshot can judge only ids that are near its own, so it is not kept for long.
const SNAPSHOT_LIFETIME: Duration = Duration::from_secs(60);

/// What to do about the covered keys of one changed row.
#[derive(Debug, PartialEq)]
pub(super) enum RowAction {
    Evict,
    Clear,
    Skip,
}

#[derive(Clone)]
enum TableState {
    /// With the number of rows since the feed last caught up.
    Evicting(usize),
    /// A clear is in the batch.
    Clearing,
    /// A clear follows this snapshot, before the slot is confirmed any further.
    Cleared(Arc<Snapshot>, Instant),
}

/// The state of each of the feed's tables.
pub(super) struct Overload(Vec<TableState>);

impl Overload {
    pub(super) fn new(tables: usize) -> Self {
        Self(vec![TableState::Evicting(0); tables])
    }

    pub(super) fn action(&mut self, table: usize, xid: u32) -> RowAction {
        let (next, action) = match &self.0[table] {
            TableState::Evicting(MAX_ROWS..) | TableState::Clearing => {
                (TableState::Clearing, RowAction::Clear)
            }
            TableState::Evicting(rows) => (TableState::Evicting(rows + 1), RowAction::Evict),
            TableState::Cleared(snapshot, at)
                if snapshot.shows(xid) && at.elapsed() < SNAPSHOT_LIFETIME =>
            {
                return RowAction::Skip;
            }
            TableState::Cleared(..) => (TableState::Evicting(1), RowAction::Evict),
        };
        self.0[table] = next;
        action
    }

    /// The batch's clears have been queued, after `snapshot` was taken.
    pub(super) fn note_queued(&mut self, snapshot: Snapshot) {
        let snapshot = Arc::new(snapshot);
        for state in &mut self.0 {
            if matches!(state, TableState::Clearing) {
                *state = TableState::Cleared(Arc::clone(&snapshot), Instant::now());
            }
        }
    }

    pub(super) fn note_caught_up(&mut self) {
        for state in &mut self.0 {
            if let TableState::Evicting(rows) = state {
                *rows = 0;
            }
        }
    }
}

#[test]
fn only_rows_that_were_visible_before_the_clear_are_skipped() {
    let mut overload = Overload::new(2);
    for _ in 0..2 {
        overload.note_caught_up();
        assert!((0..MAX_ROWS).all(|_| overload.action(0, 5) == RowAction::Evict));
    }
    assert_eq!(overload.action(0, 5), RowAction::Clear);
    assert_eq!(overload.action(0, 6), RowAction::Clear);
    let snapshot = r#"{"xmin": 8, "xmax": 10, "running": [8]}"#;
    overload.note_queued(serde_json::from_str(snapshot).unwrap());
    assert_eq!(overload.action(0, 7), RowAction::Skip);
    assert_eq!(overload.action(1, 7), RowAction::Evict);
    assert_eq!(overload.action(0, 8), RowAction::Evict);
}
