//! The load driver: one run of a body, for one key or for the missing keys of a batch.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use smallvec::SmallVec;
use tokio::task::unconstrained;
use tokio::time::timeout;

use super::admit::admit;
use super::batch::Served;
use super::body::{BodyRun, Indices, LoadOutcome, Loader};
use super::call::Call;
use super::fill::LoadResult;
use super::flight::judge_result;
use super::leader::{FillTarget, Leader};
use super::lookup::UsableEntry;
use super::nested;
use super::running::{LoadStart, RunningLoad};
use crate::context::{Body, Frame, LoadKind};
use crate::entry::{Failure, SharedEntry};
use crate::instance::CacheView;
use crate::nested::Collector;
use crate::origin::{LoadError, LoadErrorKind, LoadPermit};
use crate::runtime::DetachedTasks;
use crate::store::{Invalidation, Key};
use crate::telemetry::{Count, Level};

pub(super) enum NotLoaded {
    /// An entry for each key: another leader's value, or a stale one.
    Served(Served),
    /// `None` if the error is the body's own, or if there is no body.
    Error(Option<LoadError>),
}

/// Runs the body for `leaders`, which are not empty, unless it is shed or times out.
pub(super) async fn load(
    leaders: &mut [Leader<'_>],
    loader: Option<&mut Loader>,
) -> Result<LoadResult, NotLoaded> {
    let mut load = Load {
        call: leaders[0].call,
        leaders,
        running: None,
    };
    let Some(Loader {
        body,
        handover,
        is_batch,
    }) = loader
    else {
        load.count_misses();
        for call in load.leaders.iter().map(|it| it.call) {
            nested::answer_absent(call.context(), &call.instance, &call.key);
        }
        return Err(NotLoaded::Error(None));
    };
    if let Some(handover) = handover.take() {
        _ = handover.send(load.serve_stale_and_detach());
        tokio::task::yield_now().await;
    }
    let not_loaded = match load.admit().await {
        Ok(permit) => match load.run(body, permit, *is_batch).await {
            Ok(result) => return Ok(result),
            Err(failed) => failed,
        },
        Err(not_admitted) => not_admitted,
    };
    Box::pin(join_all(load.leaders.iter_mut().map(Leader::release_claim))).await;
    Err(not_loaded)
}

struct Load<'l, 'a> {
    /// The call of the first key. The others have the same cache, caller and context.
    call: &'a Call,
    leaders: &'l mut [Leader<'a>],
    running: Option<RunningLoad<'a>>,
}

impl Load<'_, '_> {
    /// The stale entry with which the caller of a background load need not wait for it.
    fn serve_stale_and_detach(&self) -> Option<SharedEntry> {
        let (_, entry) = self
            .call
            .serve(self.call.stale_while_loading(&self.leaders[0].flight)?);
        self.call.detach();
        Some(entry)
    }

    async fn admit(&self) -> Result<Option<LoadPermit>, NotLoaded> {
        loop {
            let admitted = admit(self.call, self.leaders).await;
            // While this load waited, another leader of its flight may have found the value.
            let result = |it: &Leader<'_>| {
                judge_result(
                    it.call,
                    it.flight.shared().result()?,
                    &it.flight,
                    (it.confirmed, it.call.now()),
                )
            };
            if let Some(hits) = self.for_every_key(result) {
                return Err(NotLoaded::Served(
                    hits.map(|(call, hit)| call.serve(hit)).collect(),
                ));
            }
            let admitted = match admitted.map_err(|limit| self.give_up(limit)) {
                Ok(permit) => Ok(permit),
                Err(None) => continue,
                Err(Some(shed)) => {
                    self.call.cache.counters.add(Count::Shed);
                    Err(shed)
                }
            };
            self.count_misses();
            return admitted;
        }
    }

    async fn run(
        &mut self,
        caller: &Body<Indices, LoadOutcome>,
        permit: Option<LoadPermit>,
        is_batch: bool,
    ) -> Result<LoadResult, NotLoaded> {
        let CacheView { cache, policy, .. } = self.call.view();
        let (start, frame, mut body) = self.begin(caller, permit.is_some(), is_batch);
        let outcome = match policy.load_timeout {
            None => (&mut body).await,
            // A busy body spends the task's budget, and the timer would then never be looked at.
            Some(limit) => match Box::pin(unconstrained(timeout(limit, &mut body))).await {
                Ok(outcome) => outcome,
                Err(_) => match self.give_up(LoadErrorKind::TimedOut) {
                    None => (&mut body).await,
                    Some(instead) => {
                        cache.counters.add(Count::LoadTimeout);
                        self.fail(Failure::Fault, "timeout");
                        // Holds the permit until the claims are released.
                        self.leaders[0].permit = permit;
                        return Err(instead);
                    }
                },
            },
        };
        drop(body);
        match outcome {
            Ok(answers) => {
                let mut took = self.end("ok");
                self.origin_worked();
                if let Some(queries) = frame.deferred_queries() {
                    Box::pin(self.finish_queries(&queries, caller)).await;
                    // Readers take an entry's age from the time of its fill, less this.
                    took = start.elapsed(&self.call.instance);
                }
                let (view, owner) = (self.call.view(), self.call.reader.owner);
                let from = frame.provenance(view, self.leaders.len(), owner, took);
                if let Some(reads) = from.nested.followed() {
                    super::miss_cause::note_input_limit(view, reads, self.call.now().ttl);
                }
                Ok(LoadResult {
                    answers,
                    from,
                    start,
                })
            }
            Err(failure) => {
                self.fail(failure, "error");
                let stale = (failure == Failure::Fault)
                    .then(|| self.fallbacks())
                    .flatten();
                Err(stale.unwrap_or(NotLoaded::Error(None)))
            }
        }
    }

    /// Lets the caller return, and waits for the tags of the body's queries. Finding them can take as long
    /// as the body did, so it has a `load_timeout` of its own, wherever that could have ended the body.
    async fn finish_queries(&self, queries: &DetachedTasks, caller: &Body<Indices, LoadOutcome>) {
        let call = self.call;
        self.leaders[0].flight.shared().note_caller_released();
        caller.release_caller(&call.instance.fills).await;
        match call.policy.load_timeout.filter(|_| call.can_fail()) {
            Some(limit) => _ = timeout(limit, queries.ended()).await,
            None => queries.ended().await,
        }
    }

    /// Begins to run the body.
    fn begin<'b>(
        &mut self,
        body: &'b Body<Indices, LoadOutcome>,
        has_permit: bool,
        is_batch: bool,
    ) -> (
        LoadStart,
        Arc<Frame>,
        impl Future<Output = LoadOutcome> + Unpin + use<'b>,
    ) {
        let call = self.call;
        if self.refreshing().next().is_some() {
            call.cache.counters.add(Count::Refresh);
        }
        let running = RunningLoad::begin(call, self.leaders.len());
        let (start, span) = (running.start, running.span.clone());
        let run = BodyRun {
            kind: call
                .policy
                .load_timeout
                .map_or(LoadKind::Untimed, |_| LoadKind::Timed),
            began: start.began,
            is_claimed: self
                .leaders
                .iter()
                .any(|it| matches!(it.target, FillTarget::L2 { .. })),
            has_permit,
            may_release_caller: !is_batch && self.leaders[0].may_release_caller(),
            collector: self.collector(),
        };
        let (context, frame, indices) = run.enter(call, self.leaders.iter().map(|it| it.call));
        self.running = Some(running);
        (start, frame, body.run(context, span, indices))
    }

    /// What collects the body's reads, if it follows them. Once one of those is invalidated, nobody is
    /// to wait for this load.
    fn collector(&self) -> Option<Collector> {
        let new = || Collector::new(self.call.policy.is_strict());
        let collector = self.call.follows_nested.then(new)?;
        for leader in self.leaders.iter() {
            _ = leader.flight.shared().void.set(collector.void.clone());
            if let FillTarget::L2 {
                claim: Some(claim), ..
            } = &leader.target
            {
                claim.release_when(&collector.void);
            }
        }
        Some(collector)
    }

    /// What the caller gets when the load runs into `limit`. `None` if it has nothing else to answer
    /// with, and so must go on waiting.
    fn give_up(&self, limit: LoadErrorKind) -> Option<NotLoaded> {
        let error = || NotLoaded::Error(Some(LoadError::new(self.call.cache.name.clone(), limit)));
        self.fallbacks()
            .or_else(|| (self.call.can_fail() || self.call.is_detached()).then(error))
    }

    fn fallbacks(&self) -> Option<NotLoaded> {
        let report = |(call, hit): (&Call, UsableEntry)| {
            call.lookup().report(&hit);
            (call.index, hit.entry)
        };
        let hits = self.for_every_key(|it| it.call.fallback(&it.flight))?;
        Some(NotLoaded::Served(hits.map(report).collect()))
    }

    /// What `find` gives for each key, if that is something for all of them and the caller still waits.
    fn for_every_key(
        &self,
        find: impl Fn(&Leader<'_>) -> Option<UsableEntry>,
    ) -> Option<impl Iterator<Item = (&Call, UsableEntry)>> {
        let hits = self.leaders.iter().map(|it| Some((it.call, find(it)?)));
        let hits: SmallVec<[_; 1]> = hits.collect::<Option<_>>()?;
        (!self.call.is_detached()).then(|| hits.into_iter())
    }

    /// The keys that have a stale entry.
    fn refreshing(&self) -> impl Iterator<Item = &Key> {
        let refreshing = self
            .leaders
            .iter()
            .filter(|it| it.flight.stale_entry().is_some());
        refreshing.map(|it| &it.call.key)
    }

    fn count_misses(&self) {
        if !self.call.is_detached() {
            self.call
                .cache
                .counters
                .add_many(Count::Miss, self.leaders.len() as u64);
            for leader in self.leaders.iter() {
                leader.call.count_miss_causes(Level::Origin);
            }
        }
    }

    fn origin_worked(&self) {
        let limits = &self.call.cache.limits;
        if self.call.policy.max_load_failures.is_some() {
            limits.breaker.succeeded();
        }
        self.refreshing().for_each(|key| limits.failing.remove(key));
    }

    fn fail(&mut self, failure: Failure, outcome: &'static str) {
        let (
            CacheView {
                instance, cache, ..
            },
            now,
        ) = (self.call.view(), self.call.now().ttl);
        cache.counters.add(Count::LoadError);
        if failure == Failure::Refusal {
            cache.counters.add(Count::ExemptError);
            self.origin_worked();
            // What the origin now refuses must not be served stale to a later caller.
            let evicts: Vec<_> = self.refreshing().map(Invalidation::evict_key).collect();
            if !evicts.is_empty() {
                instance.publish_later(&evicts);
            }
        } else {
            cache.limits.breaker.failed(now);
            self.refreshing()
                .for_each(|key| cache.limits.failing.insert(key, now));
        }
        self.leaders.iter_mut().for_each(|it| it.flight.fail());
        self.end(outcome);
    }

    /// Says how long the body ran.
    fn end(&mut self, outcome: &'static str) -> Duration {
        let took = self.running.take().map(|running| running.end(outcome));
        took.unwrap_or_default()
    }
}

impl Drop for Load<'_, '_> {
    fn drop(&mut self) {
        if std::thread::panicking() && self.running.is_some() {
            self.fail(Failure::Fault, "panic");
        }
    }
}
