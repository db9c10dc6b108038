//! L2 as one cache uses it.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};

use super::budget::Budget;
use super::client::Unanswered;
use super::level::L2;
use super::span_outcome::SpanOutcome;
use crate::config::Policy;
use crate::entry::{Stamp, StampTable, Weighers};
use crate::nested::{Dependents, Readers};
use crate::runtime::{Clock, TtlTime};
use crate::store::{Group, Key, Session, StoreError, StoreTime, Target};
use crate::telemetry::Counters;

/// L2 cannot be used for the rest of this call. The cause has been counted.
pub(crate) struct Unavailable;

/// Its operations are in `stamps`, `slots`, `decode` and `dependencies`.
#[derive(Clone, Copy)]
pub(crate) struct L2Cache<'a> {
    pub(crate) level: &'a L2,
    pub(crate) stamps: &'a StampTable,
    pub(crate) dependents: &'a Dependents,
    pub(crate) readers: &'a OnceLock<Weak<dyn Readers>>,
    pub(crate) name: &'a str,
    pub(crate) group: &'a Group,
    pub(crate) counters: &'a Counters,
    pub(crate) policy: &'a Policy,
    pub(crate) weighers: &'a Weighers,
    /// Whether a timeout has been logged.
    pub(crate) has_timed_out: &'a AtomicBool,
}

impl<'a> L2Cache<'a> {
    pub(crate) fn store_time(&self, time: TtlTime) -> StoreTime {
        self.level.client.offset.store_time(time)
    }

    /// The store may still hold what this instance has invalidated. That must not be read back.
    pub(crate) fn check_backlog(
        &self,
        key: Option<&Key>,
        stamps: &[Arc<Stamp>],
    ) -> Result<(), Unavailable> {
        let key = key.into_iter().map(|it| Target::Key(it.clone()));
        let targets = stamps.iter().map(|stamp| stamp.target()).chain(key);
        if self.level.outbox.backlog.covers(targets) {
            Err(Unavailable)
        } else {
            Ok(())
        }
    }

    /// Tries to hear of every write so far, which costs a round trip.
    pub(crate) async fn catch_up(&self, budget: &Budget) -> Result<(), Unavailable> {
        let confirmed = self
            .level
            .heartbeat
            .confirm(self.clock().event_time(), budget);
        confirmed.await.then_some(()).ok_or(Unavailable)
    }

    pub(super) async fn call<T: SpanOutcome>(
        &self,
        name: &'static str,
        budget: &Budget,
        operation: impl Future<Output = Result<T, StoreError>> + Unpin,
    ) -> Result<T, Unavailable> {
        let call = self
            .level
            .client
            .begin_call(name, Some(self.name), budget)
            .map_err(|_| Unavailable)?;
        let result = call.end(
            budget.spend_timed(call.allowed, operation).await,
            [self.counters],
        );
        if matches!(result, Err(Unanswered::TimedOut)) && !self.has_timed_out.swap(true, Relaxed) {
            tracing::warn!(
                cache = self.name,
                operation = name,
                "L2 did not answer within `store_timeout`, so a call went on without it; further ones \
                 are only counted. If the cache has large values or batches, raise that setting",
            );
        }
        result.map_err(|_| Unavailable)
    }

    pub(super) fn session(&self) -> &'a dyn Session {
        &*self.level.client.session
    }

    pub(super) fn clock(&self) -> &'a Clock {
        &self.level.client.clock
    }
}
