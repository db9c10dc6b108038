//! Invalidations to make again, for as long as the commit of their write may still be on its way.
//!
//! They come 1, 2, 4 and so on up to 64 s after the write. So a commit that is late by some time
//! is followed within about as long again.

use std::time::Duration;

use futures_util::future::join_all;
use tokio::sync::Notify;
use tokio::time::sleep;

use super::queue::InvalidationQueue;
use crate::runtime::{Clock, MonoTime};
use crate::store::Invalidation;

const STAGES: usize = 7;

pub(crate) struct Repeats {
    clock: Clock,
    /// An invalidation enters the first, and moves to the next with each repeat.
    stages: [InvalidationQueue; STAGES],
    pushed: [Notify; STAGES],
}

impl Repeats {
    pub(crate) fn new(clock: &Clock) -> Self {
        Self {
            clock: clock.clone(),
            pushed: Default::default(),
            stages: std::array::from_fn(|_| InvalidationQueue::new(clock.clone())),
        }
    }

    pub(crate) fn push<'a>(&self, invalidations: impl IntoIterator<Item = &'a Invalidation>) {
        self.push_to(0, invalidations);
    }

    /// Gives each invalidation to `publish` whenever it is due. It never ends.
    ///
    /// The tick is too coarse for this: its error would add up from stage to stage, and so move hold-offs.
    pub(crate) async fn run(&self, publish: impl Fn(&[Invalidation])) {
        let stages = self.stages.iter().enumerate().map(async |(stage, queue)| {
            let pause = pause_in(stage);
            loop {
                let Some(oldest) = queue.oldest() else {
                    self.pushed[stage].notified().await;
                    continue;
                };
                sleep((oldest + pause).since(self.clock.event_time())).await;
                let due = queue.up_to(oldest.max(self.clock.event_time().window_start(pause)));
                let invalidations: Vec<_> = due.iter().map(|it| it.invalidation.clone()).collect();
                publish(&invalidations);
                self.push_to(stage + 1, &invalidations);
                queue.remove(&due);
                // Each round goes through the whole queue, so a busy one is served in steps.
                sleep(pause / 64).await;
            }
        });
        join_all(stages).await;
    }

    fn push_to<'a>(&self, stage: usize, invalidations: impl IntoIterator<Item = &'a Invalidation>) {
        if let Some(queue) = self.stages.get(stage) {
            queue.push(invalidations);
            self.pushed[stage].notify_one();
        }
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
