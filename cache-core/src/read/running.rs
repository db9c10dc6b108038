//! The measuring of a load, from when its body begins until it ends in whatever way.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tracing::Span;

use super::call::Call;
use crate::instance::Instance;
use crate::l1::JournalPosition;
use crate::runtime::{MonoTime, Now};
use crate::telemetry::{Count, Timed};

/// When a load began. An invalidation from then on may have overtaken it.
#[derive(Clone, Copy)]
pub(super) struct LoadStart {
    /// Orders it among the instance's other events.
    pub(super) began: MonoTime,
    pub(super) at: Now,
    pub(super) journal: JournalPosition,
}

impl LoadStart {
    pub(super) fn now(instance: &Instance) -> Self {
        let (journal, at) = (instance.caches.journal.position(), instance.clock.now());
        Self {
            journal,
            began: instance.clock.event_at(at).mono,
            at,
        }
    }

    /// By whichever clock has moved further, since a test may move either.
    pub(super) fn elapsed(&self, instance: &Instance) -> Duration {
        let now = instance.clock.now();
        now.ttl.since(self.at.ttl).max(now.mono.since(self.at.mono))
    }
}

/// Dropping it records the load's latency and outcome.
pub(super) struct RunningLoad<'a> {
    call: &'a Call,
    pub(super) start: LoadStart,
    pub(super) span: Span,
    /// The `outcome` field of the span, and how long the load took. `None` until it has ended.
    ended: Option<(&'static str, Duration)>,
}

impl<'a> RunningLoad<'a> {
    pub(super) fn begin(call: &'a Call, keys: usize) -> Self {
        call.cache.counters.add(Count::Load);
        call.cache.running_loads.fetch_add(1, Relaxed);
        let (cache, outcome) = (&*call.cache.name, tracing::field::Empty);
        Self {
            call,
            start: LoadStart::now(&call.instance),
            span: tracing::info_span!("cache.load", cache, keys, outcome),
            ended: None,
        }
    }

    /// Says how long it took.
    pub(super) fn end(mut self, outcome: &'static str) -> Duration {
        let took = self.start.elapsed(&self.call.instance);
        self.ended = Some((outcome, took));
        took
    }
}

impl Drop for RunningLoad<'_> {
    fn drop(&mut self) {
        let (outcome, took) = self
            .ended
            .unwrap_or_else(|| ("cancelled", self.start.elapsed(&self.call.instance)));
        self.call.cache.counters.add_time(Timed::Load, took);
        self.call.cache.running_loads.fetch_sub(1, Relaxed);
        self.span.record("outcome", outcome);
    }
}
