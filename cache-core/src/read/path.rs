//! The read path after `start` has missed in L1: the key's flight, L2, the claim, the origin, and the fill.

use std::sync::Arc;
use std::task::{self, Poll};

use smallvec::SmallVec;

use super::audit::audit;
use super::batch::{Found, Served, for_each_key};
use super::call::Call;
use super::fill::fill;
use super::flight::{JoinOutcome, join_or_lead};
use super::load::{Handover, LoadOutcome, Loader, NotLoaded, load};
use super::request::OnMiss;
use super::rules::RuleQuestions;
use crate::context::{Driver, PollBody};
use crate::entry::Rules;
use crate::origin::LoadError;
use crate::runtime::PollWatchdog;

/// Reads the keys of `calls`. A single read is a batch of one, and `get` is one without a `body`.
async fn read(calls: &[Box<Call>], watchdog: &Arc<PollWatchdog>, body: Option<Loader>) -> Reply {
    let (hits, mut leaders) = for_each_key(calls, |call, wait| async move {
        if let Some(hit) = call.audited_l1_hit() {
            return Ok(Found::Hit(hit));
        }
        let mut leader = loop {
            match join_or_lead(call, watchdog, wait).await? {
                JoinOutcome::Leader(leader) => break leader,
                JoinOutcome::Follower(Some(hit)) => return Ok(Found::Hit(hit)),
                JoinOutcome::Follower(None) => {} // The leader's value will not do for this caller.
            }
        };
        if let Some(hit) = leader.get_from_l2().await {
            return Ok(Found::Hit(hit));
        }
        if let Some(hit) = leader.claim_or_wait(wait).await? {
            return Ok(Found::Hit(hit));
        }
        if let Some(hit) = leader.pending_write().await {
            return Ok(Found::Hit(hit));
        }
        Ok(Found::Miss(leader))
    })
    .await;

    let mut reply = Reply {
        entries: hits,
        error: None,
    };
    if !leaders.is_empty() {
        match Box::pin(load(&mut leaders, body)).await {
            Ok(result) => fill(&mut leaders, result).await,
            Err(NotLoaded::Served(entries)) => reply.entries.extend(entries),
            Err(NotLoaded::Error(error)) => reply.error = error,
        }
    } else if let Some(body) = body.filter(|_| calls.iter().any(|it| it.audit.is_some())) {
        Box::pin(audit(calls, body)).await;
    }
    reply
}

/// What the cache has to say. Where it has nothing, the body's own result stands.
pub(crate) struct Reply {
    pub(crate) entries: Served,
    /// A limit kept the body from running, or from finishing.
    pub(crate) error: Option<LoadError>,
}

pub(crate) type Calls = SmallVec<[Box<Call>; 1]>;

/// A read under way, to which its caller lends its body and its rules for each poll.
pub(crate) struct ReadDriver {
    driver: Driver<Vec<usize>, LoadOutcome, Reply>,
    questions: Option<Arc<RuleQuestions>>,
}

/// Reads distinct keys of one cache, and runs the caller's body once for those that are missing.
pub(crate) fn drive(mut calls: Calls, handover: Option<Handover>) -> ReadDriver {
    calls.sort_unstable_by(|a, b| a.key.cmp(&b.key));
    let has_body = calls.iter().all(|call| call.on_miss != OnMiss::Return);
    let questions = calls
        .iter()
        .any(|call| call.has_own_rules)
        .then(Arc::default);
    for call in &mut calls {
        call.questions.clone_from(&questions);
    }
    let driver = Driver::new(|body, watchdog| {
        let body = has_body.then_some(Loader { body, handover });
        Box::pin(async move { read(&calls, &watchdog, body).await })
    });
    ReadDriver { driver, questions }
}

impl ReadDriver {
    pub(crate) fn poll(
        &mut self,
        task: &mut task::Context<'_>,
        rules: Rules<'_>,
        poll_body: PollBody<'_, Vec<usize>, LoadOutcome>,
    ) -> Poll<Reply> {
        loop {
            let poll = self.driver.poll(task, poll_body);
            if poll.is_ready() || !self.questions.as_ref().is_some_and(|it| it.answer(rules)) {
                return poll;
            }
        }
    }
}
