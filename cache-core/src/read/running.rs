//! A load from when its body begins until it ends, in whatever way.

use std::sync::Arc;
use std::time::Duration;

use tracing::Span;

use super::Call;
use crate::clock::{Clock, Now, Tick};
use crate::context::Frame;
use crate::local::{LocalCache, Mark};
use crate::origin::Place;
use crate::stats::Count;

pub(super) struct Running {
    pub(super) frame: Arc<Frame>,
    pub(super) began: Tick,
    pub(super) began_at: Now,
    pub(super) mark: Mark,
    pub(super) span: Span,
    pub(super) place: Option<Place>,
    clock: Clock,
    /// `None` once the end has been counted.
    cache: Option<Arc<LocalCache>>,
}

impl Running {
    pub(super) fn begin(
        call: &Call,
        keys: usize,
        place: Option<Place>,
        frame: impl FnOnce(Tick) -> Arc<Frame>,
    ) -> Self {
        let Call {
            instance, cache, ..
        } = call;
        cache.counters.add(Count::Load);
        let mark = instance.local.journal.mark();
        let began = instance.clock.event();
        let outcome = tracing::field::Empty;
        Self {
            frame: frame(began),
            began,
            began_at: instance.clock.now(),
            mark,
            span: tracing::info_span!("cache.load", cache = &*cache.name, keys, outcome),
            place,
            clock: instance.clock.clone(),
            cache: Some(Arc::clone(cache)),
        }
    }

    /// Frees the load's place, and tells how long it took.
    pub(super) fn end(&mut self, outcome: &'static str) -> Duration {
        let (now, began) = (self.clock.now(), self.began_at);
        let took = now
            .moment
            .since(began.moment)
            .max(now.tick.since(began.tick));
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
