//! Invalidations to make again, for as long as the commit of their write may still be on its way.
//!
//! They come 1, 2, 4 and so on up to 64 s after the write. So a commit that is late by some time is
//! followed within as long again.

use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::sleep;

use crate::l2::{InvalidationQueue, Queued};
use crate::runtime::{Clock, MonoTime};
use crate::store::Invalidation;

pub(crate) struct Repeats {
    clock: Clock,
    /// An invalidation enters the first, and moves to the next with each repeat.
    stages: [InvalidationQueue; 7],
}

impl Repeats {
    pub(super) fn new(clock: &Clock) -> Self {
        Self {
            clock: clock.clone(),
            stages: std::array::from_fn(|_| InvalidationQueue::new(clock.clone())),
        }
    }

    pub(crate) fn push<'a>(&self, invalidations: impl IntoIterator<Item = &'a Invalidation>) {
        self.stages[0].push(invalidations);
    }

    /// Gives each invalidation to `publish` whenever it is due. It never ends.
    pub(crate) async fn run(&self, publish: impl Fn(&[Invalidation])) {
        let stages = self.stages.iter().enumerate().map(async |(stage, queue)| {
            let pause = pause_in(stage);
            loop {
                let Some(oldest) = queue.oldest() else {
                    queue.pushed.notified().await;
                    continue;
                };
                sleep((oldest + pause).since(self.clock.event_time())).await;
                let due = queue.up_to(oldest.max(self.clock.event_time().window_start(pause)));
                if !due.is_empty() {
                    let invalidations = invalidations(&due);
                    publish(&invalidations);
                    if let Some(next) = self.stages.get(stage + 1) {
                        next.push(&invalidations);
                    }
                    queue.remove(&due);
                }
                // Each round goes through the whole queue, so a busy one is served in steps.
                sleep(pause / 64).await;
            }
        });
        join_all(stages).await;
    }

    /// For a shutdown. It waits until every first repeat is due, and makes that the last of all.
    pub(crate) async fn finish(&self, publish: impl Fn(&[Invalidation])) {
        let queued = self.stages.each_ref().map(|it| it.up_to(MonoTime::MAX));
        if let Some(latest) = queued[0].iter().map(|it| it.at).max() {
            sleep((latest + pause_in(0)).since(self.clock.event_time())).await;
        }
        for queued in queued.iter().filter(|it| !it.is_empty()) {
            publish(&invalidations(queued));
        }
    }
}

/// How long an invalidation waits in `stage`: as long as in all earlier stages together.
fn pause_in(stage: usize) -> Duration {
    Duration::from_secs(1 << stage.saturating_sub(1))
}

fn invalidations(queued: &[Queued]) -> Vec<Invalidation> {
    queued.iter().map(|it| it.invalidation.clone()).collect()
}
