//! A leader's wait for the load of another instance.

use std::time::Duration;

use tokio::time::timeout;

use super::call::Call;
use crate::l1::{Flight, FlightGuard, WaitGuard};
use crate::l2::L2Cache;
use crate::runtime::MonoTime;
use crate::store::{Handover, Token};

/// A message ends the wait. The leader also polls the slot, in case that message is lost.
const FIRST_POLL: Duration = Duration::from_millis(50);
const SLOWEST_POLL: Duration = Duration::from_millis(250);
/// After this many failed loads in the fleet, instances stop taking turns.
const FAILURES_BEFORE_LOADING_ALONGSIDE: u32 = 2;
/// A claim that ends before the first poll may be one that a batch gave back without loading. This
/// many such claims count as one failed load.
const BRIEF_CLAIMS_PER_FAILURE: u32 = 4;

pub(super) struct Waiter<'a> {
    call: &'a Call,
    /// The claim that it waits for, and since when.
    awaited: (Token, MonoTime),
    brief_claims: u32,
    polls: u32,
    on_record: Option<WaitGuard<'a>>,
}

impl<'a> Waiter<'a> {
    pub(super) fn new(call: &'a Call, token: Token) -> Self {
        Self {
            call,
            awaited: (token, call.instance.clock.mono_time()),
            brief_claims: 0,
            polls: 0,
            on_record: call.begin_wait(),
        }
    }

    /// The slot has the claim `token`. Says whether the leader is to load alongside its holder.
    pub(super) fn gives_up_on(&mut self, token: Token, flight: &FlightGuard<'_>) -> bool {
        let (now, (earlier, since)) = (self.call.instance.clock.mono_time(), self.awaited);
        // A new token means that the last claim ended and left no entry.
        if earlier != token {
            let was_brief = now.since(since) < FIRST_POLL;
            self.brief_claims += if was_brief {
                1
            } else {
                BRIEF_CLAIMS_PER_FAILURE
            };
            self.awaited = (token, now);
        }
        let failures = self.brief_claims / BRIEF_CLAIMS_PER_FAILURE + flight.shared().failures();
        self.call.has_waited_enough(flight, now)
            || self.on_record.as_ref().is_some_and(WaitGuard::is_circular)
            || failures >= FAILURES_BEFORE_LOADING_ALONGSIDE
    }

    /// Waits until the load has given its entry, or it is time to look at the slot again. `ended_before` is
    /// the flight's count from before the last look.
    pub(super) async fn wait(
        &mut self,
        l2: &L2Cache<'_>,
        flight: &Flight,
        ended_before: u32,
    ) -> Option<Box<Handover>> {
        let (instance, Call { key, budget, .. }) = (&self.call.instance, self.call);
        // Most loads end before the first poll, and the fleet need not hear of those.
        if self.polls > 0
            && let Some(wait) = instance.caches.waits.behind(key)
        {
            l2.announce_wait(wait);
        }
        self.polls += 1;
        let pause = FIRST_POLL.saturating_mul(self.polls).min(SLOWEST_POLL);
        let pause = pause.min(self.call.until_deadline(instance.clock.mono_time()));
        let handover = timeout(pause, flight.handover(self.awaited.0, ended_before)).await;
        // That was a wait for a load, not for the store.
        budget.reset(instance.store_timeout());
        handover.ok().flatten().map(Box::new)
    }
}
