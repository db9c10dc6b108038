//! Runs store operations under a deadline and the breaker.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use tracing::Span;

use super::breaker::Breaker;
use super::budget::Budget;
use super::offset::ClockOffset;
use super::span_outcome::SpanOutcome;
use crate::entry::{FetchedStamp, Stamp};
use crate::runtime::{Clock, nanos};
use crate::store::{Session, StampValue, StoreError, StoreErrorKind};
use crate::telemetry::{Count, Counters, Timed};

/// The least that background work waits for the store, since no caller is waiting for it.
pub(super) const BACKGROUND_TIMEOUT: Duration = Duration::from_secs(1);

pub(crate) struct StoreClient {
    pub(crate) session: Arc<dyn Session>,
    /// Escaped, and empty if there is none.
    pub(crate) namespace: Arc<str>,
    pub(crate) offset: ClockOffset,
    pub(super) clock: Clock,
    pub(super) breaker: Breaker,
    /// In nanoseconds.
    timeout: AtomicU64,
}

/// Why a store operation gave no result.
pub(crate) enum Unanswered {
    /// It was not tried: the breaker is open, or the call has waited enough.
    Skipped,
    TimedOut,
    Failed(StoreError),
}

impl Unanswered {
    pub(super) fn to_error(&self) -> StoreError {
        match self {
            Self::Failed(error) => error.clone(),
            _ => StoreError::new(
                StoreErrorKind::Unavailable,
                "no answer within `store_timeout`",
            ),
        }
    }
}

impl StoreClient {
    pub(super) fn new(
        session: Arc<dyn Session>,
        namespace: Arc<str>,
        clock: Clock,
        timeout: Duration,
    ) -> Self {
        Self {
            session,
            namespace,
            offset: ClockOffset::default(),
            clock,
            breaker: Breaker::default(),
            timeout: AtomicU64::new(nanos(timeout)),
        }
    }

    /// Whether calls skip the store.
    pub(crate) fn is_down(&self) -> bool {
        !self.breaker.is_closed()
    }

    /// The `store_timeout` in force.
    pub(crate) fn timeout(&self) -> Duration {
        Duration::from_nanos(self.timeout.load(Relaxed))
    }

    pub(crate) fn set_timeout(&self, timeout: Duration) {
        self.timeout.store(nanos(timeout), Relaxed);
    }

    pub(super) fn background_budget(&self) -> Budget {
        Budget::new(BACKGROUND_TIMEOUT.max(self.timeout()))
    }

    /// Runs a store operation. One that is skipped is never polled.
    pub(crate) async fn call<T>(
        &self,
        budget: &Budget,
        operation: impl Future<Output = Result<T, StoreError>>,
    ) -> Result<T, Unanswered> {
        self.check_available(budget)?;
        self.call_past_breaker(budget, operation).await
    }

    /// Begins a call that has a span and is counted, unless it is to be skipped.
    pub(crate) fn begin_call<'a>(
        &'a self,
        operation: &'static str,
        cache: Option<&str>,
        budget: &'a Budget,
    ) -> Result<TracedCall<'a>, Unanswered> {
        self.check_available(budget)?;
        let outcome = tracing::field::Empty;
        Ok(TracedCall {
            client: self,
            budget,
            allowed: budget.left(),
            span: tracing::info_span!("cache.l2", cache, operation, outcome),
        })
    }

    /// [`Self::call`], even while the breaker is open.
    pub(super) async fn call_past_breaker<T>(
        &self,
        budget: &Budget,
        operation: impl Future<Output = Result<T, StoreError>>,
    ) -> Result<T, Unanswered> {
        let allowed = budget.left();
        let (result, _) = budget.spend_timed(allowed, pin!(operation)).await;
        self.tell_breaker(result, allowed, budget)
    }

    /// `result` is `None` if the operation has run out of the time that it was `allowed`.
    fn tell_breaker<T>(
        &self,
        result: Option<Result<T, StoreError>>,
        allowed: Duration,
        budget: &Budget,
    ) -> Result<T, Unanswered> {
        let result = match result {
            Some(result) => result.map_err(Unanswered::Failed),
            None => Err(Unanswered::TimedOut),
        };
        match &result {
            // Running out of a budget that was mostly spent says little about the store.
            Err(Unanswered::TimedOut) if allowed < self.timeout() / 2 => {}
            Err(failure) if failure.to_error().kind() != StoreErrorKind::Refused => {
                let waited = allowed.saturating_sub(budget.left());
                self.breaker.failed(self.clock.mono_time(), waited);
            }
            _ => self.breaker.succeeded(),
        }
        result
    }

    /// Reads `stamps`, has the store keep them for `ttl`, and notes their values in them.
    pub(super) async fn fetch_stamps(
        &self,
        stamps: &[Arc<Stamp>],
        ttl: Duration,
    ) -> Result<Vec<StampValue>, StoreError> {
        let (lasts_until, asked) = (self.clock.ttl_time() + ttl, self.clock.event_time());
        let groups: Vec<_> = stamps.iter().map(|it| it.group().clone()).collect();
        let values = self.session.stamps(&groups, ttl).await?;
        for (stamp, &value) in stamps.iter().zip(&values) {
            stamp.set_fetched(FetchedStamp {
                value,
                asked,
                lasts_until,
            });
        }
        Ok(values)
    }

    pub(super) fn check_available(&self, budget: &Budget) -> Result<(), Unanswered> {
        let available = self.breaker.is_closed() && !budget.left().is_zero();
        available.then_some(()).ok_or(Unanswered::Skipped)
    }
}

/// A store operation under way.
pub(crate) struct TracedCall<'a> {
    client: &'a StoreClient,
    budget: &'a Budget,
    /// How long it may wait.
    pub(crate) allowed: Duration,
    span: Span,
}

impl TracedCall<'_> {
    /// Takes what [`Budget::spend_timed`] gave, and adds its latency and failure to each of `counters`.
    pub(crate) fn end<'c, T: SpanOutcome>(
        &self,
        (result, took): (Option<Result<T, StoreError>>, Duration),
        counters: impl IntoIterator<Item = &'c Counters>,
    ) -> Result<T, Unanswered> {
        let result = self.client.tell_breaker(result, self.allowed, self.budget);
        let outcome = match &result {
            Ok(reply) => reply.outcome(),
            Err(Unanswered::TimedOut) => "timeout",
            Err(_) => "error",
        };
        self.span.record("outcome", outcome);
        for counters in counters {
            counters.add_time(Timed::StoreCall, took);
            if result.is_err() {
                counters.add(Count::StoreError);
            }
        }
        result
    }
}
