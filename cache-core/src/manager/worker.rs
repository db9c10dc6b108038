//! The task that an instance runs in the background, its tick, and how it ends.

use std::sync::Arc;

use futures_util::future::{OptionFuture, join3};
use tokio::sync::{Notify, OnceCell};
use tokio::task::JoinHandle;
use tokio::time::sleep;

use super::sweeper;
use crate::audit::Audits;
use crate::instance::{Delivery, Instance};
use crate::l2::L2;
use crate::runtime::CHECK_INTERVAL;
use crate::store::Invalidation;

pub(super) struct Worker {
    instance: Arc<Instance>,
    pub(super) audits: Arc<Audits>,
    #[cfg(feature = "write-behind")]
    pub(super) flush_workers: crate::write_behind::FlushWorkers,
    stop: Notify,
    ended: OnceCell<Delivery>,
}

/// Notices that the task is dropped before it has ended, as it is when its runtime shuts down.
struct Task {
    worker: Arc<Worker>,
    sweeper: JoinHandle<()>,
}

impl Task {
    async fn run(self) {
        self.worker.run().await;
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.sweeper.abort();
        let instance = &self.worker.instance;
        instance.fills.note_runtime_gone();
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
        let task = Task {
            sweeper: runtime.spawn(sweeper::keep_sweeping(Arc::clone(&worker.instance))),
            worker: Arc::clone(&worker),
        };
        runtime.spawn(task.run());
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
        let repeats = self.instance.repeats.run(|due| self.repeat(due));
        let work = join3(l2, repeats, self.keep_ticking());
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

    fn repeat(&self, invalidations: &[Invalidation]) {
        if !invalidations.is_empty() {
            self.instance.publish_later(invalidations);
        }
    }

    async fn shut_down(&self) -> Delivery {
        #[cfg(feature = "write-behind")]
        self.flush_workers.shut_down().await;
        self.repeat(&self.instance.repeats.finish().await);
        self.instance.finish_fills().await;
        self.instance.close();
        sweeper::sweep(&self.instance).await;
        let Some(l2) = &self.instance.l2 else {
            return Delivery::Applied;
        };
        l2.close().await;
        match l2.outbox.backlog.len() {
            0 => Delivery::Applied,
            lost => {
                tracing::error!(lost, "the cache shut down with invalidations undelivered");
                Delivery::Dropped
            }
        }
    }
}
