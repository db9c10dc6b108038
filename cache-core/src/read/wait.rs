//! Waiting in a flight.

use std::pin::pin;
use std::sync::Arc;

use tokio::time::timeout;

use super::Call;
use crate::attention::NUDGE_INTERVAL;
use crate::clock::Tick;
use crate::local::{Cue, Landing, Seat};
use crate::stamp::Stamps;

pub(super) enum Waited {
    /// The flight's answer, and the tick up to which it is known to be current.
    Answer(Landing, Tick),
    /// The flight's answer will not do for this caller, who is to start over.
    NotForUs,
    /// This caller leads now.
    Turn,
}

impl Call {
    /// `confirmed` is from before the boarding. The flight was not poisoned then, so it reflects
    /// all writes up to that tick.
    pub(super) async fn wait(&self, seat: &mut Seat, confirmed: Tick) -> Waited {
        let flight = Arc::clone(seat.flight());
        loop {
            let news = pin!(flight.news.notified());
            let now = self.instance.clock.now().tick;
            match seat.cue(&self.attention, self.is_overdue(now), now) {
                Cue::Lead => return Waited::Turn,
                Cue::Take(landing) => return self.judge(landing, &flight.stamps, confirmed),
                Cue::Wait => {
                    let patience = (self.began + self.policy.max_wait).since(now);
                    _ = timeout(patience.min(NUDGE_INTERVAL), news).await;
                }
            }
        }
    }

    fn judge(&self, landing: Landing, watched: &Stamps, confirmed: Tick) -> Waited {
        let entry = &landing.entry;
        // A tag that the flight learned from its answer did not keep joiners out. If that tag has
        // been invalidated, this caller may have come after it.
        let unguarded = entry
            .stamps
            .iter()
            .any(|stamp| stamp.is_void() && !watched.iter().any(|it| Arc::ptr_eq(it, stamp)));
        let as_of = if unguarded {
            entry.as_of
        } else {
            entry.as_of.max(confirmed)
        };
        if as_of >= self.floor
            && (!unguarded || landing.began > self.began)
            && self.reader.takes(entry, self.tags())
        {
            return Waited::Answer(landing, as_of);
        }
        Waited::NotForUs
    }
}
