//! A leader's turn to load one key, and the fill that ends it.

use std::time::Duration;

use super::Call;
use super::consult::Permit;
use crate::clock::Tick;
use crate::context::{Level, ReadInfo};
use crate::draft::{Draft, Provenance};
use crate::l2::{L2, NoL2};
use crate::local::{Author, Landing, Mark, Poisoned, Seat};
use crate::outcome::Answer;
use crate::stamp::Stamps;
use crate::stats::Count;

/// Dropping it releases the claim, and passes the turn on.
pub(super) struct Turn {
    pub(super) call: Box<Call>,
    pub(super) stamps: Stamps,
    pub(super) permit: Permit,
    /// From before the boarding.
    pub(super) confirmed: Tick,
    pub(super) seat: Seat,
}

impl Turn {
    /// Stores the answer of a load that `began` at `mark`, and hands it to the flight.
    pub(super) async fn fill(
        &mut self,
        answer: Answer,
        from: Provenance<'_>,
        began: Tick,
        mark: Mark,
    ) {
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
        // Without an answer from the store, only poison guards L1, as it does in an outage.
        let accepted = self.send(&mut draft, mark).await.unwrap_or(true);

        let call = &*self.call;
        draft.check_late_tags(&call.instance, mark, Author::Other);
        let storable = draft.is_storable();
        let entry = draft.into_entry(from.frame.as_of());
        let landing = Landing {
            entry: entry.clone(),
            level: Level::Origin,
            began,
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
            let now = call.instance.clock.now().moment;
            let kept = storable && accepted && !poisoned;
            Some(ReadInfo {
                level: Level::Origin,
                age: entry.life.age(now),
                fresh_for: if kept {
                    entry.life.fresh_for(&call.policy, now)
                } else {
                    Duration::ZERO
                },
                stale,
            })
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
                .ask(budget, l2.link.session.release(key, *token))
                .await
                .is_ok()
            && let Some(hold) = hold.take()
        {
            hold.forget();
        }
    }

    /// Says whether the value may be kept: L2 took it, or was not to be asked.
    async fn send(&mut self, draft: &mut Draft, mark: Mark) -> Result<bool, NoL2> {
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
            permit => return Ok(!matches!(permit, Permit::Nowhere)),
        };
        let l2 = L2::of(instance, cache, policy).ok_or(NoL2)?;
        if draft.has_late_tags() {
            draft.complete(basis, l2, budget).await?;
            if !l2.link.confirm(instance.clock.event(), budget).await {
                return Err(NoL2);
            }
            draft.check_late_tags(instance, mark, Author::Other);
        }
        if draft.is_superseded() {
            return Ok(false);
        }
        l2.avoid_backlog(Some(key), &[])?;
        let record = draft.record(l2, key, basis).ok_or(NoL2)?;
        let filled = l2
            .ask(budget, l2.link.session.fill(key, token, record))
            .await?;
        if let Some(hold) = hold.take() {
            hold.forget();
        }
        Ok(filled)
    }
}
