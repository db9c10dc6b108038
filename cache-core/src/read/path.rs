//! The read path after `start` has missed in L1: the key's flight, L2, the origin, and the fill.

use std::slice;
use std::sync::Arc;
use std::task::{self, Poll};

use futures_util::future::BoxFuture;
use smallvec::smallvec;

use super::batch::{Found, Served, for_each_key};
use super::body::{Handover, Indices, LoadOutcome, Loader, audit};
use super::call::Call;
use super::fill::fill_all;
use super::flight::Followed;
use super::leader::Leader;
use super::load::{NotLoaded, load};
use super::request::OnMiss;
use super::rules::RuleQuestions;
use super::waiting::{Busy, Wait};
use crate::context::{Driver, PollBody};
use crate::entry::Rules;
use crate::origin::LoadError;
use crate::runtime::{Now, PollWatchdog};

/// Reads one key. `get` is a read without a `body`.
async fn read(call: Box<Call>, watchdog: Arc<PollWatchdog>, body: Option<Loader>) -> Reply {
    let mut now = call.began;
    if call.needs_preparing() {
        Box::pin(call.prepare()).await;
        now = call.event_now();
    }
    let rest = match find(&call, &watchdog, Wait::Allowed, now).await {
        Ok(Found::Served(entry)) if call.audit.is_none() => return Reply::of(smallvec![entry]),
        Ok(Found::Served(entry)) => finish_hits(vec![&*call], smallvec![entry], body),
        Ok(Found::Miss(leader)) => finish_miss(leader, body),
        Err(Busy) => return Reply::of(Served::new()),
    };
    rest.await
}

/// Reads many keys side by side, and gathers their loads into one.
async fn read_batch(calls: Vec<Call>, watchdog: Arc<PollWatchdog>, body: Option<Loader>) -> Reply {
    let (served, leaders) = for_each_key(&calls, |call, wait| {
        find(call, &watchdog, wait, call.event_now())
    })
    .await;
    if leaders.is_empty() {
        finish_hits(calls.iter().collect(), served, body).await
    } else {
        finish_misses(served, leaders, body).await
    }
}

/// Takes a key as far as it goes without its load: to a hit, or to the lead of its flight.
async fn find<'a>(
    call: &'a Call,
    watchdog: &'a Arc<PollWatchdog>,
    wait: Wait,
    mut now: Now,
) -> Result<Found<'a>, Busy> {
    if let Some(entry) = call.audited_hit() {
        return Ok(Found::Served((call.index, entry)));
    }
    let mut leader = Leader::join(call, watchdog, now.mono);
    while !leader.flight.leads() {
        match Box::pin(leader.follow(wait)).await? {
            Followed::Hit(hit) => return Ok(Found::Served(call.serve(hit))),
            Followed::Leads => now = call.event_now(),
            Followed::StartOver => {
                drop(leader);
                now = call.event_now();
                leader = Leader::join(call, watchdog, now.mono);
            }
        }
    }
    if let Some(hit) = leader.look_in_l1_again(now).await {
        return Ok(Found::Served(call.serve(hit)));
    }
    if let Some(hit) = Box::pin(leader.ask_l2(wait, now)).await? {
        return Ok(Found::Served(call.serve(hit)));
    }
    if call.view().writes_behind()
        && let Some(hit) = Box::pin(leader.pending_write()).await
    {
        return Ok(Found::Served(call.serve(hit)));
    }
    Ok(Found::Miss(leader))
}

/// Runs the body for a key that has missed, and stores its value.
fn finish_miss(mut leader: Leader<'_>, mut body: Option<Loader>) -> BoxFuture<'_, Reply> {
    Box::pin(async move {
        match load(slice::from_mut(&mut leader), body.as_mut()).await {
            Ok(loaded) => {
                let caller = body.as_ref().map(|it| &it.body);
                for answer in loaded.answers {
                    Box::pin(leader.fill(answer, &loaded.from, loaded.start, caller)).await;
                }
                Reply::of(Served::new())
            }
            Err(not_loaded) => Reply::without_load(Served::new(), not_loaded),
        }
    })
}

/// Runs the body once for the keys of a batch that have missed, and stores their values.
async fn finish_misses(
    served: Served,
    mut leaders: Vec<Leader<'_>>,
    mut body: Option<Loader>,
) -> Reply {
    match load(&mut leaders, body.as_mut()).await {
        Ok(loaded) => {
            fill_all(&mut leaders, loaded).await;
            Reply::of(served)
        }
        Err(not_loaded) => Reply::without_load(served, not_loaded),
    }
}

/// Runs the body once for the hits among `calls` that are audited.
fn finish_hits(calls: Vec<&Call>, served: Served, body: Option<Loader>) -> BoxFuture<'_, Reply> {
    Box::pin(async move {
        if let Some(body) = body.filter(|_| calls.iter().any(|it| it.audit.is_some())) {
            audit(&calls, body).await;
        }
        Reply::of(served)
    })
}

/// What the cache has to say. Where it has nothing, the body's own result stands.
pub(crate) struct Reply {
    pub(crate) entries: Served,
    /// A limit kept the body from running, or from finishing.
    pub(crate) error: Option<LoadError>,
}

impl Reply {
    fn of(entries: Served) -> Self {
        Self {
            entries,
            error: None,
        }
    }

    fn without_load(mut entries: Served, not_loaded: NotLoaded) -> Self {
        match not_loaded {
            NotLoaded::Served(more) => {
                entries.extend(more);
                Self::of(entries)
            }
            NotLoaded::Error(error) => Self { entries, error },
        }
    }
}

/// A read under way, to which its caller lends its body and its rules for each poll.
pub(crate) struct ReadDriver {
    driver: Driver<Indices, LoadOutcome, Reply>,
    questions: Option<Arc<RuleQuestions>>,
}

/// Reads one key, and runs the caller's body if that is missing.
pub(crate) fn drive(mut call: Box<Call>, handover: Option<Handover>) -> ReadDriver {
    let (has_body, questions) = (
        call.on_miss != OnMiss::Return,
        share_questions([&mut *call]),
    );
    let driver = Driver::new(|body, watchdog| {
        Box::pin(read(
            call,
            watchdog,
            has_body.then_some(Loader {
                body,
                handover,
                is_batch: false,
            }),
        ))
    });
    ReadDriver { driver, questions }
}

/// Reads distinct keys of one cache, and runs the caller's body once for those that are missing.
pub(crate) fn drive_batch(mut calls: Vec<Call>) -> ReadDriver {
    calls.sort_unstable_by(|a, b| a.key.cmp(&b.key));
    let has_body = calls.iter().all(|call| call.on_miss != OnMiss::Return);
    let questions = share_questions(&mut calls);
    let driver = Driver::new(|body, watchdog| {
        Box::pin(read_batch(
            calls,
            watchdog,
            has_body.then_some(Loader {
                body,
                handover: None,
                is_batch: true,
            }),
        ))
    });
    ReadDriver { driver, questions }
}

/// `None` unless the caller has rules of its own.
fn share_questions<'a>(
    calls: impl IntoIterator<Item = &'a mut Call>,
) -> Option<Arc<RuleQuestions>> {
    let mut questions = None;
    for rules in calls
        .into_iter()
        .filter_map(|call| call.rules.as_mut())
        .filter(|it| it.has_own)
    {
        rules.questions = Some(Arc::clone(questions.get_or_insert_default()));
    }
    questions
}

impl ReadDriver {
    pub(crate) fn poll(
        &mut self,
        task: &mut task::Context<'_>,
        rules: Rules<'_>,
        poll_body: PollBody<'_, Indices, LoadOutcome>,
    ) -> Poll<Reply> {
        loop {
            let poll = self.driver.poll(task, poll_body);
            if poll.is_pending() && self.driver.detach() {
                return Poll::Ready(Reply::of(Served::new()));
            }
            if poll.is_ready() || !self.questions.as_ref().is_some_and(|it| it.answer(rules)) {
                return poll;
            }
        }
    }
}
