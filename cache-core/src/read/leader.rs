//! The caller that finds or loads a key for its flight.

use std::sync::Arc;

use super::call::Call;
use crate::entry::{FillId, Stamps};
use crate::l1::FlightGuard;
use crate::l2::{ClaimGuard, StampSnapshot};
use crate::origin::LoadPermit;
use crate::runtime::{MonoTime, PollWatchdog};
use crate::store::Token;

/// Dropping it releases the claim, and lets a follower lead.
pub(super) struct Leader<'a> {
    pub(super) call: &'a Call,
    pub(super) watchdog: &'a Arc<PollWatchdog>,
    /// Watched since it joined the flight.
    pub(super) stamps: Stamps,
    /// How far the instance was confirmed before that.
    pub(super) confirmed: MonoTime,
    pub(super) target: FillTarget,
    /// An entry that L2 may still have, and that is known to be evicted.
    pub(super) evicted: Option<FillId>,
    /// The permit of a body that has timed out.
    pub(super) permit: Option<LoadPermit>,
    pub(super) flight: FlightGuard<'a>,
}

/// Where a load's value may go.
pub(super) enum FillTarget {
    /// To L2 if the token is still there, and then to L1.
    L2 {
        token: Token,
        /// `None` if the token is another load's. It has been in the slot since before this load
        /// began, so it guards this fill just as well.
        claim: Option<ClaimGuard>,
        snapshot: Box<StampSnapshot>,
    },
    /// To L1, as there is no L2 to ask.
    L1,
    /// Only to the flight's followers, as a put is under way or the call has timed out.
    Nowhere,
}

impl Leader<'_> {
    /// Whether the caller needs nothing but its body's result, and so may return before that is stored.
    pub(super) fn may_release_caller(&self) -> bool {
        self.call.context().is_plain()
            // L1 would go on serving the earlier entry to a caller that has seen the new one.
            && self.flight.stale_entry().is_none()
            && self.call.instance.fills.has_runtime()
    }

    /// Leaves the key's flight for one that nobody can join, so that only the caller gets the value.
    pub(super) fn load_alone(&mut self, now: MonoTime) {
        let (l1, key) = (&self.call.cache.l1, &self.call.key);
        self.flight = l1.lead_alone(key, self.watchdog, now);
        self.target = FillTarget::Nowhere;
    }

    /// The drop guard would do this too, but only after the next leader has found the slot claimed.
    pub(super) async fn release_claim(&mut self) {
        if let FillTarget::L2 {
            token,
            claim: claim @ Some(_),
            ..
        } = &mut self.target
            && let Some(l2) = self.call.view().l2()
            && l2
                .release(&self.call.key, *token, &self.call.budget)
                .await
                .is_ok()
            && let Some(claim) = claim.take()
        {
            claim.disarm();
        }
    }
}
