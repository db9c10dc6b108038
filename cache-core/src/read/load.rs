//! A leader's load, and the fill that follows it.

use std::pin::{Pin, pin};
use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::Call;
use super::consult::Permit;
use crate::clock::Tick;
use crate::draft::Draft;
use crate::l2::{Basis, L2, NoL2};
use crate::link::{Budget, Hold};
use crate::local::{Author, Landing, Mark, Poisoned, Seat, Source};
use crate::nest::Frame;
use crate::outcome::{Answer, Outcome};
use crate::stamp::Stamps;
use crate::stats::Count;
use crate::store::Token;

/// The turn to run the body. Dropping it passes the turn on, and releases the claim.
pub(crate) struct Load {
    call: Call,
    stamps: Stamps,
    permit: Permit,
    budget: Budget,
    began: Tick,
    mark: Mark,
    frame: Arc<Frame>,
    seat: Seat,
}

impl Load {
    pub(super) fn new(
        call: Call,
        seat: Seat,
        stamps: Stamps,
        permit: Permit,
        budget: Budget,
    ) -> Box<Self> {
        call.cache.counters.add(Count::Miss);
        call.cache.counters.add(Count::Load);
        let mark = call.instance.local.journal.mark();
        let began = call.instance.clock.event();
        let claimed = matches!(permit, Permit::Claim { .. });
        Box::new(Self {
            frame: Frame::new(call.instance.id, Some(call.key.clone()), began, claimed),
            call,
            stamps,
            permit,
            budget,
            began,
            mark,
            seat,
        })
    }

    pub(crate) async fn run<F: Future>(&self, body: Pin<&mut F>) -> F::Output {
        self.frame.run(&self.call.attention, body).await
    }

    pub(crate) fn finish(mut self: Box<Self>, outcome: Outcome) -> BoxFuture<'static, ()> {
        let attention = Arc::clone(&self.call.attention);
        if let Some(outer) = &self.call.outer {
            outer.used(self.frame.as_of());
        }
        let finish = async move {
            match outcome {
                Outcome::Answered(answer) => self.answer(answer).await,
                Outcome::Failed => {
                    self.fail();
                    self.release().await;
                }
            }
        };
        Box::pin(async move { attention.attend(pin!(finish)).await })
    }

    async fn answer(&mut self, answer: Answer) {
        let Call {
            instance,
            cache,
            policy,
            reader,
            ..
        } = &self.call;
        let stamps = std::mem::take(&mut self.stamps);
        let mut draft = Draft::new(instance, cache, policy, reader.owner, stamps, answer);

        let mut accepted = !matches!(self.permit, Permit::Nowhere);
        if let (Permit::Claim { token, hold, basis }, Some(l2)) = (&mut self.permit, self.call.l2())
            && draft.is_storable()
        {
            let fill = Fill {
                call: &self.call,
                l2,
                token: *token,
                mark: self.mark,
            };
            // Without an answer from the store, only poison guards L1, as it does in an outage.
            accepted = fill
                .send(&mut draft, basis, hold, &mut self.budget)
                .await
                .unwrap_or(true);
        }
        draft.check_late_tags(instance, self.mark, Author::Other);

        let storable = draft.is_storable();
        let landing = Landing {
            entry: draft.into_entry(self.frame.as_of()),
            source: Source::Origin,
            began: self.began,
        };
        let Poisoned(poisoned) = self.seat.land(landing, storable && accepted && policy.l1);
        if storable && (poisoned || !accepted) {
            cache.counters.add(Count::RefusedFill);
        }
        self.release().await;
    }

    fn fail(&mut self) {
        self.call.cache.counters.add(Count::LoadError);
        self.seat.fail();
    }

    /// The drop guard would do this too, but only after the next leader has found the slot claimed.
    async fn release(&mut self) {
        if let (
            Permit::Claim {
                token,
                hold: hold @ Some(_),
                ..
            },
            Some(l2),
        ) = (&mut self.permit, self.call.l2())
        {
            let release = l2.link.session.release(&self.call.key, *token);
            if l2.ask(&mut self.budget, release).await.is_ok() {
                if let Some(hold) = hold.take() {
                    hold.forget();
                }
            }
        }
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.fail();
        }
    }
}

struct Fill<'a> {
    call: &'a Call,
    l2: L2<'a>,
    token: Token,
    mark: Mark,
}

impl Fill<'_> {
    /// Says whether L2 took the value.
    async fn send(
        &self,
        draft: &mut Draft,
        basis: &mut Basis,
        hold: &mut Option<Hold>,
        budget: &mut Budget,
    ) -> Result<bool, NoL2> {
        let Self { call, l2, .. } = *self;
        if draft.has_late_tags() {
            draft.complete(basis, l2, budget).await?;
            if !l2.link.confirm(call.instance.clock.event(), budget).await {
                return Err(NoL2);
            }
            draft.check_late_tags(&call.instance, self.mark, Author::Other);
        }
        if draft.is_void() {
            return Ok(false);
        }
        l2.avoid_backlog(Some(&call.key), &[])?;
        let record = draft.record(l2, &call.key, basis).ok_or(NoL2)?;
        let filled = l2
            .ask(budget, l2.link.session.fill(&call.key, self.token, record))
            .await?;
        if let Some(hold) = hold.take() {
            hold.forget();
        }
        Ok(filled)
    }
}
