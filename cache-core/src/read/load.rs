//! One run of a body, for one key or for the missing keys of a batch.

use std::pin::{Pin, pin};
use std::sync::Arc;

use futures_util::future::{BoxFuture, join_all};
use tokio::time::timeout;
use tracing::{Instrument, Span};

use super::call::{Call, Sighting};
use super::consult::Permit;
use super::fill::Turn;
use super::running::Running;
use crate::context::{Body, Frame, Loan};
use crate::entry::{Answer, Entry, Failure};
use crate::instance::draft::Provenance;
use crate::instance::publish;
use crate::origin::{LoadError, LoadErrorKind, LoadPermit};
use crate::store::{Invalidation, Target};
use crate::telemetry::Count;

/// The turn to run the body. Dropping it passes the turn on, and releases the claims.
pub(crate) struct Load {
    first: Box<Turn>,
    /// The other keys of a batch, in order.
    rest: Vec<Turn>,
    audience: Audience,
    running: Option<Running>,
    /// A body that has timed out is at the origin until its caller drops it, along with this load.
    overstayed: Option<LoadPermit>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Audience {
    Waiting,
    /// The caller has been given the incumbent, and is gone.
    Answered,
}

/// What a caller gets in the place of its body's result.
pub(crate) enum Instead {
    /// One for each key of the load.
    Entries(Vec<Arc<Entry>>),
    /// Only for a caller that said it can fail, or that has been answered already.
    Error(LoadError),
}

impl Load {
    pub(super) fn new(first: Box<Turn>, rest: Vec<Turn>) -> Self {
        Self {
            first,
            rest,
            audience: Audience::Waiting,
            running: None,
            overstayed: None,
        }
    }

    /// For a load that can run in the background: the value with which its caller need not wait.
    pub(crate) fn answer_ahead(&mut self) -> Option<Arc<Entry>> {
        let Turn { call, seat, .. } = &mut *self.first;
        let entry = call.serve(call.meanwhile(seat).filter(|_| self.rest.is_empty())?);
        call.context.detach();
        self.audience = Audience::Answered;
        Some(entry)
    }

    /// Whether the body may move to a task of its own, which would take it out of a transaction.
    pub(crate) fn may_detach(&self) -> bool {
        self.call().holder.is_none()
    }

    /// Runs the body, unless it is shed or times out. The load is over then.
    pub(crate) async fn run<F: Future>(&mut self, body: Pin<&mut F>) -> Result<F::Output, Instead> {
        let watchdog = Arc::clone(&self.call().watchdog);
        let (frame, span) = watchdog.watch(pin!(self.start())).await?;
        let mut body = pin!(frame.run(&watchdog, body).instrument(span));
        if let Some(limit) = self.call().policy.load_timeout {
            if let Ok(output) = timeout(limit, &mut body).await {
                return Ok(output);
            }
            if let Some(instead) = watchdog.watch(pin!(self.time_out())).await {
                return Err(instead);
            }
        }
        Ok(body.await)
    }

    /// Stores `answers`, one for each key of the load.
    pub(crate) fn finish(mut self: Box<Self>, answers: Vec<Answer>) -> BoxFuture<'static, ()> {
        let watchdog = Arc::clone(&self.call().watchdog);
        let finish = async move {
            let Some(mut running) = self.running.take() else {
                return;
            };
            let took = running.end("ok");
            self.origin_worked();
            let from = Provenance {
                owner: self.call().reader.meaning.owner,
                frame: &running.frame,
                took,
            };
            let fills = self.turns_mut().zip(answers);
            join_all(fills.map(|(turn, answer)| turn.fill(answer, from, running.start))).await;
        };
        Box::pin(async move { watchdog.watch(pin!(finish)).await })
    }

    /// Ends a load whose body gave an error. It gives the values that may stand in, if each key has one.
    pub(crate) fn fail(
        mut self: Box<Self>,
        failure: Failure,
    ) -> BoxFuture<'static, Option<Vec<Arc<Entry>>>> {
        Box::pin(async move {
            self.failed(failure, "error");
            let fallbacks = self.fallbacks().filter(|_| failure == Failure::Fault);
            let entries = fallbacks.map(|fallbacks| self.hand_out(fallbacks));
            self.release().await;
            entries
        })
    }

    pub(super) fn call(&self) -> &Call {
        &self.first.call
    }

    pub(super) fn is_detached(&self) -> bool {
        self.audience == Audience::Answered
    }

    pub(super) fn turns(&self) -> impl Iterator<Item = &Turn> {
        std::iter::once(&*self.first).chain(&self.rest)
    }

    fn turns_mut(&mut self) -> impl Iterator<Item = &mut Turn> {
        std::iter::once(&mut *self.first).chain(&mut self.rest)
    }

    fn start(&mut self) -> BoxFuture<'_, Result<(Arc<Frame>, Span), Instead>> {
        Box::pin(async move {
            let place = loop {
                let admitted = self.admit().await;
                // While this load waited, another leader of its flight may have given the answer.
                if let Some(landed) = self.landed() {
                    let serve = |(turn, landed): (&Turn, _)| turn.call.serve(landed);
                    return Err(Instead::Entries(
                        self.turns().zip(landed).map(serve).collect(),
                    ));
                }
                let kind = match admitted {
                    Ok(place) => break place,
                    Err(kind) => kind,
                };
                if let Some(instead) = self.instead(kind) {
                    self.count_misses();
                    self.call().cache.counters.add(Count::Shed);
                    self.release().await;
                    return Err(instead);
                }
            };
            self.count_misses();
            Ok(self.begin(place))
        })
    }

    fn begin(&mut self, place: Option<LoadPermit>) -> (Arc<Frame>, Span) {
        let Call {
            instance,
            cache,
            context,
            ..
        } = self.call();
        if self.turns().any(|it| it.seat.incumbent().is_some()) {
            cache.counters.add(Count::Refresh);
        }
        let body = Body::Load {
            keys: self.turns().map(|it| it.call.key.clone()).collect(),
            loan: place.as_ref().map(|_| Loan {
                cache: Arc::clone(&cache.name),
                place: Arc::default(),
            }),
        };
        let claimed = self
            .turns()
            .any(|it| matches!(it.permit, Permit::Claim { .. }));
        let frame = |began| Frame::new(context, instance.id, body, began, claimed);
        let running = Running::begin(self.call(), 1 + self.rest.len(), place, frame);
        let running = self.running.insert(running);
        (Arc::clone(&running.frame), running.span.clone())
    }

    /// `None` if the caller has nothing else to answer with, and so must go on waiting.
    fn time_out(&mut self) -> BoxFuture<'_, Option<Instead>> {
        Box::pin(async move {
            let instead = self.instead(LoadErrorKind::TimedOut)?;
            self.call().cache.counters.add(Count::LoadTimeout);
            self.overstayed = self.running.as_mut().and_then(|it| it.place.take());
            self.failed(Failure::Fault, "timeout");
            self.release().await;
            Some(instead)
        })
    }

    fn instead(&self, kind: LoadErrorKind) -> Option<Instead> {
        if let Some(fallbacks) = self.fallbacks() {
            return Some(Instead::Entries(self.hand_out(fallbacks)));
        }
        let error = || Instead::Error(LoadError::new(Arc::clone(&self.call().cache.name), kind));
        (self.call().can_fail || self.is_detached()).then(error)
    }

    fn landed(&self) -> Option<Vec<Sighting>> {
        let judge = |it: &Turn| {
            it.call
                .judge(it.seat.flight().landing()?, &it.seat, it.confirmed)
        };
        self.turns()
            .map(judge)
            .collect::<Option<_>>()
            .filter(|_| !self.is_detached())
    }

    fn fallbacks(&self) -> Option<Vec<Sighting>> {
        let fallbacks = self.turns().map(|it| it.call.fallback(&it.seat));
        fallbacks
            .collect::<Option<_>>()
            .filter(|_| !self.is_detached())
    }

    fn hand_out(&self, fallbacks: Vec<Sighting>) -> Vec<Arc<Entry>> {
        let now = self.call().instance.clock.ttl_time();
        let hand_out = |(
            turn,
            Sighting {
                landing,
                freshness,
                as_of,
            },
        ): (&Turn, _)| {
            turn.call
                .reading()
                .handed_out(&landing.entry, landing.level, freshness, as_of, now);
            landing.entry
        };
        self.turns().zip(fallbacks).map(hand_out).collect()
    }

    fn count_misses(&self) {
        for turn in self.turns().filter(|_| !self.is_detached()) {
            turn.call.cache.counters.add(Count::Miss);
        }
    }

    fn origin_worked(&self) {
        let Call { cache, policy, .. } = self.call();
        if policy.max_load_failures.is_some() {
            cache.origin.breaker.succeeded();
        }
        for turn in self.turns().filter(|it| it.seat.incumbent().is_some()) {
            cache.origin.failing.remove(&turn.call.key);
        }
    }

    fn failed(&mut self, failure: Failure, outcome: &'static str) {
        let Call {
            instance, cache, ..
        } = self.call();
        cache.counters.add(Count::LoadError);
        let now = instance.clock.ttl_time();
        if failure == Failure::Refusal {
            self.origin_worked();
            self.evict_incumbents();
        } else {
            cache.origin.breaker.failed(now);
            for turn in self.turns().filter(|it| it.seat.incumbent().is_some()) {
                cache.origin.failing.insert(&turn.call.key, now);
            }
        }
        self.turns_mut().for_each(|turn| turn.seat.fail());
        if let Some(mut running) = self.running.take() {
            running.end(outcome);
        }
    }

    /// What the origin now refuses must not be served stale to a later caller.
    fn evict_incumbents(&self) {
        let refused = self.turns().filter(|it| it.seat.incumbent().is_some());
        let evict = |turn: &Turn| Invalidation::Evict(Target::Key(turn.call.key.clone()));
        let evicts: Vec<_> = refused.map(evict).collect();
        if !evicts.is_empty() {
            publish::defer(&self.call().instance, &evicts);
        }
    }

    async fn release(&mut self) {
        join_all(self.turns_mut().map(Turn::release)).await;
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        if std::thread::panicking() && self.running.is_some() {
            self.failed(Failure::Fault, "panic");
        }
    }
}
