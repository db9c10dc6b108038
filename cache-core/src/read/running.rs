//! A load from when its body begins until it ends, in whatever way.

use std::sync::Arc;
use std::time::Duration;

use tracing::Span;

use super::call::Call;
use crate::context::Frame;
use crate::instance::{CacheState, Instance};
use crate::l1::JournalPosition;
use crate::origin::LoadPermit;
use crate::runtime::{Clock, MonoTime, Now};
use crate::telemetry::Count;

/// When the search for a value began: an invalidation from then on may have overtaken it.
#[derive(Clone, Copy)]
pub(super) struct Start {
    pub(super) began: MonoTime,
    pub(super) at: Now,
    pub(super) mark: JournalPosition,
}

impl Start {
    pub(super) fn now(instance: &Instance) -> Self {
        Self {
            mark: instance.local.journal.mark(),
            began: instance.clock.event_time(),
            at: instance.clock.now(),
        }
    }
}

pub(super) struct Running {
    pub(super) frame: Arc<Frame>,
    pub(super) start: Start,
    pub(super) span: Span,
    pub(super) place: Option<LoadPermit>,
    clock: Clock,
    /// `None` once the end has been counted.
    cache: Option<Arc<CacheState>>,
}

impl Running {
    pub(super) fn begin(
        call: &Call,
        keys: usize,
        place: Option<LoadPermit>,
        frame: impl FnOnce(MonoTime) -> Arc<Frame>,
    ) -> Self {
        let Call {
            instance, cache, ..
        } = call;
        cache.counters.add(Count::Load);
        let start = Start::now(instance);
        let outcome = tracing::field::Empty;
        Self {
            frame: frame(start.began),
            start,
            span: tracing::info_span!("cache.load", cache = &*cache.name, keys, outcome),
            place,
            clock: instance.clock.clone(),
            cache: Some(Arc::clone(cache)),
        }
    }

    /// Frees the load's place, and tells how long it took.
    pub(super) fn end(&mut self, outcome: &'static str) -> Duration {
        let (now, began) = (self.clock.now(), self.start.at);
        let took = now.ttl.since(began.ttl).max(now.mono.since(began.mono));
        self.place = None;
        if let Some(cache) = self.cache.take() {
            cache.counters.loads.record(took);
            std::mem::replace(&mut self.span, Span::none()).record("outcome", outcome);
        }
        took
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.end("cancelled");
    }
}
