//! A leader's turn to load one key, and the fill that ends it.

use super::call::Call;
use super::consult::Permit;
use super::running::Start;
use crate::entry::{Answer, Stamps};
use crate::instance::draft::{Draft, Provenance};
use crate::instance::{FlightGuard, Poisoned};
use crate::l1::{Author, FlightResult};
use crate::l2::{L2, Unavailable};
use crate::runtime::MonoTime;
use crate::telemetry::{Count, Level};

/// Dropping it releases the claim, and passes the turn on.
pub(super) struct Turn {
    pub(super) call: Box<Call>,
    pub(super) stamps: Stamps,
    pub(super) permit: Permit,
    /// From before the boarding.
    pub(super) confirmed: MonoTime,
    pub(super) seat: FlightGuard,
}

impl Turn {
    /// Stores the answer of the load, and hands it to the flight.
    pub(super) async fn fill(&mut self, answer: Answer, from: Provenance<'_>, start: Start) {
        let Start { began, mark, .. } = start;
        let Call {
            instance,
            cache,
            policy,
            ..
        } = &*self.call;
        let stamps = std::mem::take(&mut self.stamps);
        let answer = if self.call.holder.is_some() {
            answer.unstored()
        } else {
            answer
        };
        let mut draft = Draft::new(instance, cache, policy, from, stamps, answer);
        let held = draft.is_held(instance, &self.call.key, start.at.ttl);
        let verdict = if held {
            Ok(false)
        } else {
            self.send(&mut draft, start).await
        };

        let call = &*self.call;
        let newest = draft.advances(&call.instance, &call.cache, &call.key);
        // Without an answer from the store, only what this instance knows guards L1.
        let accepted = verdict.unwrap_or(newest);
        draft.check_late_tags(&call.instance, mark, Author::Other);
        let storable = draft.is_storable();
        let entry = draft.into_entry(&call.key, from.frame.as_of());
        let landing = FlightResult {
            entry: entry.clone(),
            level: Level::Origin,
            began,
            refused: !accepted,
        };
        let Poisoned(poisoned) = self
            .seat
            .land(landing, storable && accepted && call.policy.l1);
        if storable && (poisoned || !accepted) {
            call.cache.counters.add(Count::RefusedFill);
        }
        let stale = entry.from_stale;
        call.reading().used(entry.as_of, stale);
        call.context.report(|| {
            let now = call.instance.clock.ttl_time();
            let info = call.reading().info(&entry, Level::Origin, stale, now);
            Some(info.stored(storable && accepted && !poisoned))
        });
        self.release().await;
    }

    /// The drop guard would do this too, but only after the next leader has found the slot claimed.
    pub(super) async fn release(&mut self) {
        let Call {
            instance,
            cache,
            policy,
            key,
            budget,
            ..
        } = &mut *self.call;
        if let Permit::Claim {
            token,
            hold: hold @ Some(_),
            ..
        } = &mut self.permit
            && let Some(l2) = L2::of(instance, cache, policy)
            && l2
                .ask("release", budget, l2.link.session.release(key, *token))
                .await
                .is_ok()
            && let Some(hold) = hold.take()
        {
            hold.forget();
        }
    }

    /// Says whether the value may be kept: only L2 can tell.
    async fn send(&mut self, draft: &mut Draft, start: Start) -> Result<bool, Unavailable> {
        let Call {
            instance,
            cache,
            policy,
            key,
            budget,
            ..
        } = &mut *self.call;
        let (token, hold, basis) = match &mut self.permit {
            Permit::Claim { token, hold, basis } if draft.is_storable() => (*token, hold, basis),
            Permit::Nowhere => return Ok(false),
            _ => return Err(Unavailable),
        };
        let l2 = L2::of(instance, cache, policy).ok_or(Unavailable)?;
        if draft.has_late_tags() {
            draft.complete(basis, l2, budget).await?;
            if !l2.link.confirm(instance.clock.event_time(), budget).await {
                return Err(Unavailable);
            }
            draft.check_late_tags(instance, start.mark, Author::Other);
        }
        if draft.is_superseded() || basis.is_held(l2.link.store_time(start.at.ttl)) {
            return Ok(false);
        }
        l2.avoid_backlog(Some(key), &[])?;
        let record = draft.record(l2, key, basis).ok_or(Unavailable)?;
        let filled = l2
            .ask("fill", budget, l2.link.session.fill(key, token, record))
            .await?;
        if let Some(hold) = hold.take() {
            hold.forget();
        }
        Ok(filled)
    }
}
