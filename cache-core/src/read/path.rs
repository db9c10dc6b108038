//! The read path: L1, the key's flight, L2, the claim, the origin, and the fill.

use std::pin::pin;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use smallvec::SmallVec;

use super::batch::{Found, Served, for_each_key};
use super::call::Call;
use super::fill::fill;
use super::flight::{Role, join_or_lead};
use super::load::{Handover, LoadOutcome, Loader, NotLoaded, load};
use super::lookup::Hit;
use crate::context::Driver;
use crate::entry::Entry;
use crate::origin::LoadError;
use crate::runtime::PollWatchdog;

/// Reads the keys of `calls`. A single read is a batch of one, and `get` is one without a `body`.
async fn read(calls: &[Box<Call>], watchdog: &Arc<PollWatchdog>, body: Option<Loader>) -> Reply {
    let (hits, mut leaders) = for_each_key(calls, |call, wait| async move {
        let mut leader = loop {
            if let Some(hit) = call.in_l1().filter(Hit::needs_no_load) {
                return Ok(Found::Hit(hit));
            }
            match join_or_lead(call, watchdog, wait).await? {
                Role::Leader(leader) => break leader,
                Role::Follower(Some(hit)) => return Ok(Found::Hit(hit)),
                Role::Follower(None) => {} // The leader's value will not do for this caller.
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
            Err(NotLoaded::Instead(entries)) => reply.entries.extend(entries),
            Err(NotLoaded::Error(error)) => reply.error = error,
        }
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

pub(crate) type ReadDriver = Driver<Vec<usize>, LoadOutcome, Reply>;

/// Reads distinct keys of one cache, and runs the caller's body once for those that are missing.
pub(crate) fn drive(mut calls: Calls, handover: Option<Handover>) -> ReadDriver {
    calls.sort_unstable_by(|a, b| a.key.cmp(&b.key));
    Driver::new(|body, watchdog| {
        Box::pin(async move { read(&calls, &watchdog, Some(Loader { body, handover })).await })
    })
}

/// Finds a fresh entry if a level has one. It neither loads nor waits for a load.
pub(crate) fn get(call: Box<Call>) -> BoxFuture<'static, Option<Arc<Entry>>> {
    Box::pin(async move {
        let (calls, watchdog) = ([call], Arc::<PollWatchdog>::default());
        let mut reply = watchdog.watch(pin!(read(&calls, &watchdog, None))).await;
        Some(reply.entries.pop()?.1)
    })
}
