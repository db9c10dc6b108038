//! A write-behind value that the origin does not have yet answers in the place of a load.
//!
//! The store is asked after the claim, and a writer evicts after it has stored its value. So either
//! this sees the value, or the fill that follows is refused.

use std::time::Duration;

use super::call::{Call, Found, Sighting};
use super::consult::Permit;
use super::fill::Turn;
use super::reading::Reading;
use super::running::Start;
use crate::context::{Body, Frame};
use crate::entry::{Answer, AnyValue};
use crate::instance::draft::{Draft, Provenance};
use crate::l1::FlightResult;
use crate::l2::Unanswered;
use crate::runtime::MonoTime;
use crate::telemetry::{Count, Level};
use crate::write_behind::PendingWrite;

enum Lookup {
    Value(AnyValue),
    /// The origin has every write.
    Nothing,
    /// The origin is behind, by a value that this caller cannot read.
    Unreadable,
    Unanswered,
}

impl Found {
    pub(super) async fn or_pending(self) -> Self {
        match self {
            Self::Turn(turn) if turn.call.reading().writes_behind() => {
                Box::pin(turn.or_pending()).await
            }
            other => other,
        }
    }
}

impl Turn {
    async fn or_pending(mut self: Box<Self>) -> Found {
        let start @ Start { began, .. } = Start::now(&self.call.instance);
        match self.call.look_up_pending().await {
            Lookup::Value(value) => {
                let frame = self.call.frame(began);
                let (answer, from) = (Answer::new(Some(value.clone())), self.call.source(&frame));
                self.fill(answer, from, start).await;
                return Found::Served(self.call.serve(self.call.sighting(value, began)));
            }
            Lookup::Nothing => {}
            Lookup::Unreadable => {
                self.release().await;
                self.permit = Permit::Nowhere;
            }
            // The origin's answer may be behind. L1 has it only for as long as the store is down.
            Lookup::Unanswered => {
                let link = self.call.instance.link.as_ref();
                let in_outage = link.is_some_and(|it| it.drop_on_return(&self.call.cache.group));
                self.permit = match self.permit {
                    Permit::Claim { .. } | Permit::L1 if in_outage => Permit::L1,
                    _ => Permit::Nowhere,
                };
            }
        }
        Found::Turn(self)
    }
}

impl Reading<'_> {
    pub(super) fn writes_behind(&self) -> bool {
        self.policy.write_behind
            || self
                .cache
                .has_lane
                .load(std::sync::atomic::Ordering::SeqCst)
    }
}

impl Call {
    /// For a read that does not load, and so stores nothing.
    pub(super) async fn or_pending(&mut self, found: Option<Sighting>) -> Option<Sighting> {
        if found.is_some() || !self.reading().writes_behind() {
            return found;
        }
        let began = self.instance.clock.event_time();
        match self.look_up_pending().await {
            Lookup::Value(value) => Some(self.sighting(value, began)),
            _ => None,
        }
    }

    async fn look_up_pending(&mut self) -> Lookup {
        let link = self.instance.link.as_ref();
        let Some((link, store)) = link.and_then(|it| Some((it, it.session.pending_writes()?)))
        else {
            return Lookup::Nothing;
        };
        let pending = match link.ask(&mut self.budget, store.pending(&self.key)).await {
            Ok(pending) => pending,
            Err(Unanswered::Skipped) => return Lookup::Unanswered,
            Err(_) => {
                self.cache.counters.add(Count::StoreError);
                return Lookup::Unanswered;
            }
        };
        // Increments are added to what a load gives, and do not stand in for it.
        let Some(latest) = pending.parts.last().filter(|it| it.amount.is_none()) else {
            return Lookup::Nothing;
        };
        let value = PendingWrite::open(latest).ok().and_then(|letter| {
            let payload = letter.value(self.policy.version).ok()?;
            self.reader.value_type.decode(payload).ok()
        });
        value.map_or_else(
            || {
                self.cache.counters.add(Count::Unreadable);
                Lookup::Unreadable
            },
            Lookup::Value,
        )
    }

    fn frame(&self, began: MonoTime) -> std::sync::Arc<Frame> {
        let body = Body::Load {
            keys: Vec::new(),
            loan: None,
        };
        Frame::new(&self.context, self.instance.id, body, began, false)
    }

    fn source<'a>(&self, frame: &'a Frame) -> Provenance<'a> {
        Provenance {
            owner: self.reader.meaning.owner,
            frame,
            took: Duration::ZERO,
        }
    }

    fn sighting(&self, value: AnyValue, began: MonoTime) -> Sighting {
        let (frame, answer) = (self.frame(began), Answer::new(Some(value)).unstored());
        let (from, stamps) = (self.source(&frame), self.watch());
        let draft = Draft::new(
            &self.instance,
            &self.cache,
            &self.policy,
            from,
            stamps,
            answer,
        );
        Sighting::fresh(FlightResult {
            refused: false,
            entry: draft.into_entry(&self.key, began),
            level: Level::L2,
            began,
        })
    }
}
