//! Leaves the slot to an instance that follows more tables.
//!
//! A leader has to clear the namespace for each change to a table that it does not follow. During
//! a deploy, the version with more tables can spare the fleet that.

use std::time::{Duration, Instant};

use crate::setup::Catalog;

/// How long the other instance has to take the slot.
const WAIT: Duration = Duration::from_secs(3);

/// If it has not, it may be frozen or cut off from the store. This instance then leads for so long
/// before it offers the slot again.
const RETRY: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct LeaderHandover {
    offered_at: Option<Instant>,
}

impl LeaderHandover {
    /// Whether this instance should leave the slot free now.
    pub(super) fn should_yield(&mut self, catalog: &Catalog) -> bool {
        if !catalog.has_peer_with_more_tables() {
            return false;
        }
        self.offered_at.take_if(|it| it.elapsed() >= RETRY);
        self.offered_at.get_or_insert_with(Instant::now).elapsed() < WAIT
    }

    pub(super) fn note_other_leader(&mut self) {
        self.offered_at = None;
    }
}
