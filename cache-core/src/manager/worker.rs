//! The one task that an instance runs in the background, and how it ends.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{join4, join5};
use tokio::sync::{Notify, OnceCell};
use tokio::time::sleep;

use crate::instance::publish::Delivery;
use crate::instance::{Instance, publish};
use crate::runtime::{MonoTime, NUDGE_INTERVAL};

/// How long after a failed or cancelled write its invalidations are made again.
const REPEAT_AFTER: Duration = Duration::from_secs(1);

/// Spent entries are freed this often, or with this pause for each entry if that is longer. It
/// keeps the search to about a hundredth of a core.
const RECLAIM_INTERVAL: Duration = Duration::from_secs(2);
const RECLAIM_PAUSE: Duration = Duration::from_micros(20);

pub(super) struct Worker {
    instance: Arc<Instance>,
    #[cfg(feature = "write-behind")]
    pub(super) lanes: crate::write_behind::FlushWorkers,
    stop: Notify,
    ended: OnceCell<Delivery>,
}

impl Worker {
    pub(super) fn spawn(instance: Arc<Instance>, runtime: &tokio::runtime::Handle) -> Arc<Self> {
        let worker = Arc::new(Self {
            instance,
            #[cfg(feature = "write-behind")]
            lanes: crate::write_behind::FlushWorkers::default(),
            stop: Notify::new(),
            ended: OnceCell::new(),
        });
        runtime.spawn(Arc::clone(&worker).run());
        worker
    }

    /// Tells the task to finish the pending work and end.
    pub(super) fn stop(&self) {
        self.stop.notify_one();
    }

    /// Whoever comes first does the work: the task's runtime may be gone already.
    pub(super) async fn ended(&self) -> Delivery {
        *self.ended.get_or_init(|| self.wind_down()).await
    }

    async fn run(self: Arc<Self>) {
        let link = async {
            if let Some(link) = &self.instance.link {
                let (beat, deliver) = (link.keep_beating(), link.keep_delivering());
                join4(
                    beat,
                    deliver,
                    link.keep_doing_chores(),
                    link.keep_touching(),
                )
                .await;
            }
        };
        let work = join5(
            link,
            self.keep_repeating(),
            self.keep_house(),
            self.keep_tidying(),
            self.keep_reclaiming(),
        );
        #[cfg(feature = "write-behind")]
        let work = futures_util::future::join(work, self.lanes.keep_starting());
        let end = async {
            self.stop.notified().await;
            self.ended().await
        };
        tokio::select! {
            biased;
            _ = end => {}
            _ = work => {}
        }
    }

    async fn keep_house(&self) {
        loop {
            sleep(NUDGE_INTERVAL).await;
            if let Some(link) = &self.instance.link {
                link.keep_claims();
            }
            self.instance
                .local
                .holds
                .tidy(self.instance.clock.ttl_time());
        }
    }

    async fn keep_tidying(&self) {
        loop {
            sleep(NUDGE_INTERVAL).await;
            self.tidy().await;
        }
    }

    async fn tidy(&self) {
        for cache in self.instance.local.caches() {
            cache.l1.tidy(self.instance.clock.coarse_time()).await;
        }
    }

    async fn keep_reclaiming(&self) {
        let mut pause = Duration::ZERO;
        loop {
            sleep(RECLAIM_INTERVAL.max(std::mem::take(&mut pause))).await;
            for cache in self.instance.local.caches() {
                pause += RECLAIM_PAUSE * cache.reclaim(self.instance.clock.ttl_time()).await;
            }
        }
    }

    async fn keep_repeating(&self) {
        loop {
            match self.instance.repeats.oldest() {
                Some(oldest) => self.repeat_up_to(oldest).await,
                None => self.instance.repeats.pushed.notified().await,
            }
        }
    }

    /// Waits until what was queued at `tick` is due, and repeats all that is due then.
    async fn repeat_up_to(&self, tick: MonoTime) {
        let Instance { clock, repeats, .. } = &*self.instance;
        sleep((tick + REPEAT_AFTER).since(clock.event_time())).await;
        let due = repeats.up_to(tick.max(clock.event_time().within(REPEAT_AFTER)));
        let invalidations: Vec<_> = due.iter().map(|it| it.invalidation.clone()).collect();
        publish::defer(&self.instance, &invalidations);
        repeats.remove(&due);
    }

    async fn wind_down(&self) -> Delivery {
        #[cfg(feature = "write-behind")]
        self.lanes.wind_down().await;
        if let Some(latest) = self
            .instance
            .repeats
            .up_to(MonoTime::MAX)
            .iter()
            .map(|it| it.at)
            .max()
        {
            self.repeat_up_to(latest).await;
        }
        self.instance.close();
        self.tidy().await;
        let Some(link) = &self.instance.link else {
            return Delivery::Applied;
        };
        link.deliver_backlog().await;
        link.do_chores().await;
        link.close().await;
        match link.backlog.len() {
            0 => Delivery::Applied,
            lost => {
                tracing::error!(lost, "the cache shut down with invalidations undelivered");
                Delivery::Dropped
            }
        }
    }
}
