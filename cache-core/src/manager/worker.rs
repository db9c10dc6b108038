//! The one task that an instance runs in the background, and how it ends.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{OptionFuture, join5};
use tokio::sync::{Notify, OnceCell};
use tokio::time::sleep;

use crate::audit::Audits;
use crate::instance::{Delivery, Instance};
use crate::l2::L2;
use crate::runtime::CHECK_INTERVAL;

/// L1 is scanned for expired entries this often, or with this pause for each entry if that is longer.
/// That keeps the scan to about a hundredth of a core.
const SCAN_INTERVAL: Duration = Duration::from_secs(2);
const SCAN_PAUSE: Duration = Duration::from_micros(20);

pub(super) struct Worker {
    instance: Arc<Instance>,
    pub(super) audits: Arc<Audits>,
    #[cfg(feature = "write-behind")]
    pub(super) flush_workers: crate::write_behind::FlushWorkers,
    stop: Notify,
    ended: OnceCell<Delivery>,
}

/// Notices that the task is dropped before it has ended, as it is when its runtime shuts down.
struct Task(Arc<Worker>);

impl Task {
    async fn run(self) {
        self.0.run().await;
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        let instance = &self.0.instance;
        if let Some(l2) = instance.l2.as_ref().filter(|_| !instance.is_closed()) {
            l2.heartbeat.note_task_dropped();
        }
    }
}

impl Worker {
    pub(super) fn spawn(instance: Arc<Instance>, runtime: &tokio::runtime::Handle) -> Arc<Self> {
        let worker = Arc::new(Self {
            instance,
            audits: Arc::default(),
            #[cfg(feature = "write-behind")]
            flush_workers: crate::write_behind::FlushWorkers::default(),
            stop: Notify::new(),
            ended: OnceCell::new(),
        });
        runtime.spawn(Task(Arc::clone(&worker)).run());
        worker
    }

    /// Tells the task to finish the pending work and end.
    pub(super) fn stop(&self) {
        self.stop.notify_one();
    }

    /// Whoever comes first does the work: the task's runtime may be gone already.
    pub(super) async fn ended(&self) -> Delivery {
        *self.ended.get_or_init(|| self.shut_down()).await
    }

    async fn run(&self) {
        let l2 = OptionFuture::from(self.instance.l2.as_ref().map(L2::run));
        let work = join5(
            l2,
            self.instance
                .repeats
                .run(|due| _ = self.instance.publish_later(due)),
            self.keep_sweeping(),
            self.keep_removing_expired(),
            self.keep_ticking(),
        );
        #[cfg(feature = "write-behind")]
        let work = futures_util::future::join(work, self.flush_workers.keep_starting());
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

    /// Nothing in a tick waits, so that no claim lapses for it.
    async fn keep_ticking(&self) {
        let Instance {
            caches, clock, l2, ..
        } = &*self.instance;
        loop {
            sleep(CHECK_INTERVAL).await;
            l2.iter().for_each(L2::tick);
            self.audits.tick(&self.instance);
            caches.hold_offs.sweep(clock.ttl_time());
            caches.waits.sweep(clock.mono_time());
        }
    }

    async fn keep_sweeping(&self) {
        loop {
            sleep(CHECK_INTERVAL).await;
            self.sweep().await;
        }
    }

    /// Frees the memory of removed entries, in steps between which the other work goes on.
    async fn sweep(&self) {
        let Instance { caches, clock, .. } = &*self.instance;
        for cache in caches.all() {
            if cache.l1.entries.take_scan_request() {
                cache.l1.remove_expired(clock.ttl_time(), |_| ()).await;
            }
            cache.l1.entries.sweep(clock.coarse_time()).await;
        }
    }

    async fn keep_removing_expired(&self) {
        let mut pause = Duration::ZERO;
        loop {
            sleep(SCAN_INTERVAL.max(std::mem::take(&mut pause))).await;
            for cache in self.instance.caches.all() {
                let on_evicted = |key: &_| cache.history.note_invalidation(key);
                let now = self.instance.clock.ttl_time();
                pause += SCAN_PAUSE * cache.l1.remove_expired(now, on_evicted).await;
            }
        }
    }

    async fn shut_down(&self) -> Delivery {
        #[cfg(feature = "write-behind")]
        self.flush_workers.shut_down().await;
        self.instance
            .repeats
            .finish(|due| _ = self.instance.publish_later(due))
            .await;
        self.instance.close();
        self.sweep().await;
        let Some(l2) = &self.instance.l2 else {
            return Delivery::Applied;
        };
        l2.close().await;
        match l2.backlog.queue.len() {
            0 => Delivery::Applied,
            lost => {
                tracing::error!(lost, "the cache shut down with invalidations undelivered");
                Delivery::Dropped
            }
        }
    }
}
