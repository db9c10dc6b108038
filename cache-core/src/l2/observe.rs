//! Spans, latencies and error counts for the store operations that a caller waits for.

use tracing::Instrument;

use super::budget::Budget;
use super::client::{Link, Unanswered};
use crate::instance::CacheState;
use crate::store::{Claimed, Receipt, StoreError, Stored};
use crate::telemetry::Count;

/// What a store operation gives.
pub(crate) trait Reply {
    /// The `outcome` of its span.
    fn outcome(&self) -> &'static str {
        "ok"
    }
}

impl Reply for () {}

impl Reply for Receipt {}

/// Two operations that share a round trip go by the first.
impl<A: Reply, B> Reply for (A, B) {
    fn outcome(&self) -> &'static str {
        self.0.outcome()
    }
}

impl Reply for Option<Stored> {
    fn outcome(&self) -> &'static str {
        if self.is_some() { "hit" } else { "miss" }
    }
}

impl Reply for bool {
    fn outcome(&self) -> &'static str {
        if *self { "stored" } else { "refused" }
    }
}

impl Reply for Claimed {
    fn outcome(&self) -> &'static str {
        match self {
            Self::Granted => "granted",
            Self::Found(_) => "hit",
            Self::Loading(_) | Self::Writing => "taken",
        }
    }
}

impl Link {
    /// [`Self::ask`], on the account of `caches`.
    pub(crate) async fn ask_for<T: Reply>(
        &self,
        name: &'static str,
        caches: &[&CacheState],
        budget: &mut Budget,
        operation: impl Future<Output = Result<T, StoreError>>,
    ) -> Result<T, Unanswered> {
        if !self.is_worth_asking(budget) {
            return Err(Unanswered::Skipped);
        }
        let span = tracing::info_span!(
            "cache.l2",
            cache = caches.first().map(|cache| &*cache.name),
            operation = name,
            outcome = tracing::field::Empty,
        );
        let began = self.clock.mono_time();
        let result = self
            .attempt(budget, operation)
            .instrument(span.clone())
            .await;
        let took = self.clock.mono_time().since(began);
        let outcome = match &result {
            Ok(reply) => reply.outcome(),
            Err(Unanswered::TimedOut) => "timeout",
            Err(_) => "error",
        };
        span.record("outcome", outcome);
        for cache in caches {
            cache.counters.store_calls.record(took);
            if result.is_err() {
                cache.counters.add(Count::StoreError);
            }
        }
        result
    }
}
