//! Remembers how far a namespace has come, to notice a server that goes back.
//!
//! A proxy can hide a failover, so that neither the connection nor any id changes. The count of
//! broadcasts then falls below one that this instance has seen.

use cache_core::store::{Position, StoreTime};
use parking_lot::Mutex;

use crate::format::hex;

#[derive(Default)]
pub(crate) struct Progress(Mutex<Option<Seen>>);

/// The epoch of the latest heartbeat, and the highest count that is known in it.
#[derive(Clone, Copy)]
pub(crate) struct Seen {
    position: Position,
    /// When the epoch began, in microseconds on Redis's clock.
    born: u64,
}

impl Progress {
    pub(crate) fn seen(&self) -> Option<Seen> {
        *self.0.lock()
    }

    /// What `parse_seen` in `losses.lua` takes. `now` is the instance's estimate of Redis's clock.
    pub(crate) fn as_argument(&self, now: StoreTime) -> String {
        let micros = now.as_nanos() / 1000;
        let text = |Seen { position, born }| {
            format!("{} {born} {} {micros}", hex(position.epoch), position.count)
        };
        self.seen().map(text).unwrap_or_default()
    }

    pub(crate) fn note_heartbeat(&self, position: Position, born: u64) {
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
            position.count = u64::MAX;
        }
        self.note_broadcast(position);
        went_back
    }
}
