//! Remembers how far a namespace has come, to notice a server that goes back.
//!
//! A proxy can hide a failover, so that neither the connection nor any id changes. The count of
//! broadcasts then falls below one that this instance has seen.

use cache_core::store::{Position, StoreTime};
use parking_lot::Mutex;

#[derive(Default)]
pub(crate) struct Progress(Mutex<Option<Seen>>);

/// The epoch of the latest heartbeat, and the highest count that is known in it.
#[derive(Clone, Copy)]
pub(crate) struct Seen {
    pub(crate) position: Position,
    /// When the epoch began.
    pub(super) born: StoreTime,
}

/// Stands for the count once a write has been given one that was used before.
const REUSED_COUNT: u64 = u64::MAX;

impl Seen {
    /// If so, counts no longer tell which writes are lost.
    pub(super) fn has_reused_count(self) -> bool {
        self.position.count == REUSED_COUNT
    }
}

impl Progress {
    pub(crate) fn seen(&self) -> Option<Seen> {
        *self.0.lock()
    }

    pub(crate) fn note_heartbeat(&self, position: Position, born: StoreTime) {
        let mut seen = self.0.lock();
        let known = seen
            .filter(|it| it.position.epoch == position.epoch && it.position.count > position.count);
        *seen = known.or(Some(Seen { position, born }));
    }

    pub(crate) fn note_broadcast(&self, position: Position) {
        if let Some(seen) = self
            .0
            .lock()
            .as_mut()
            .filter(|it| it.position.epoch == position.epoch)
        {
            seen.position.count = seen.position.count.max(position.count);
        }
    }

    /// Notes a write of this instance, which had seen `before` when it sent that. Says whether the
    /// write's count was not a new one. The next heartbeat then starts an epoch, however far later
    /// writes have raised the count again.
    pub(crate) fn note_write(&self, before: Option<Seen>, mut position: Position) -> bool {
        let went_back = before.is_some_and(|it| {
            it.position.epoch == position.epoch && it.position.count >= position.count
        });
        if went_back {
            position.count = REUSED_COUNT;
        }
        self.note_broadcast(position);
        went_back
    }
}
