//! Invalidations to make again, for as long as the commit of their write may still be on its way.
//!
//! They come about 1, 2, 4 and so on up to 64 s after the write. So a commit that is late by some time
//! is followed within about as long again.

use std::time::Duration;

use tokio::time::sleep;

use super::queue::InvalidationQueue;
use crate::runtime::{CHECK_INTERVAL, Clock, MonoTime};
use crate::store::Invalidation;

pub(crate) struct Repeats {
    clock: Clock,
    /// An invalidation enters the first, and moves to the next with each repeat.
    stages: [InvalidationQueue; 7],
}

impl Repeats {
    pub(crate) fn new(clock: &Clock) -> Self {
        Self {
            clock: clock.clone(),
            stages: std::array::from_fn(|_| InvalidationQueue::new(clock.clone())),
        }
    }

    pub(crate) fn push<'a>(&self, invalidations: impl IntoIterator<Item = &'a Invalidation>) {
        self.stages[0].push(invalidations);
    }

    /// For each tick. Gives the invalidations that are due before the next tick, and moves each to its
    /// next stage.
    pub(crate) fn take_due(&self) -> Vec<Invalidation> {
        let (next_tick, mut all) = (self.clock.event_time() + CHECK_INTERVAL, Vec::new());
        for (stage, queue) in self.stages.iter().enumerate() {
            let due = queue.up_to(next_tick.window_start(pause_in(stage)));
            if !due.is_empty() {
                if let Some(next) = self.stages.get(stage + 1) {
                    next.push(due.iter().map(|it| &it.invalidation));
                }
                queue.remove(&due);
                all.extend(due.into_iter().map(|it| it.invalidation));
            }
        }
        all
    }

    /// For a shutdown. It waits until every first repeat is due, and gives all that were queued.
    pub(crate) async fn finish(&self) -> Vec<Invalidation> {
        let queued = self.stages.each_ref().map(|it| it.up_to(MonoTime::MAX));
        if let Some(latest) = queued[0].iter().map(|it| it.at).max() {
            sleep((latest + pause_in(0)).since(self.clock.event_time())).await;
        }
        let queued = queued.into_iter().flatten();
        queued.map(|it| it.invalidation).collect()
    }
}

/// How long an invalidation waits in `stage`: as long as in all earlier stages together.
fn pause_in(stage: usize) -> Duration {
    Duration::from_secs(1 << stage.saturating_sub(1))
}
