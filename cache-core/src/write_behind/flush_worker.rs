//! What an instance keeps for each of its write-behind caches, and the task that each has.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::future::{join, join_all};
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout};

use super::error::{Error, ErrorKind};
use super::flusher::Flusher;
use crate::entry::key;
use crate::instance::{CacheState, Instance};
use crate::l2::{Budget, Link, Unanswered};
use crate::store::behind::{Backlog, PendingWrites};
use crate::store::{StoreError, StoreErrorKind};
use crate::telemetry::CacheStats;

const MEASURE_EVERY: Duration = Duration::from_secs(1);

/// How long work on a whole batch waits for the store, at least.
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(crate) struct FlushWorkers {
    by_cache: Mutex<BTreeMap<Arc<str>, Arc<FlushWorker>>>,
    unstarted: Mutex<Vec<Arc<FlushWorker>>>,
    added: Notify,
}

pub(crate) struct FlushWorker {
    pub(crate) instance: Arc<Instance>,
    pub(crate) name: Arc<str>,
    /// The name as the store has it.
    pub(crate) escaped: Arc<str>,
    /// The evicts that came before the store's `confirmations` had this value are applied here.
    pub(crate) heard: Mutex<Option<u64>>,
    flusher: Mutex<Option<Arc<Flusher>>>,
    sink_added: Notify,
    measured: Mutex<Backlog>,
    stopped: watch::Sender<bool>,
}

impl FlushWorkers {
    pub(crate) fn open(&self, instance: &Arc<Instance>, cache: &CacheState) -> Arc<FlushWorker> {
        let name = &cache.name;
        cache.has_lane.store(true, Ordering::SeqCst);
        let mut by_cache = self.by_cache.lock();
        if let Some(lane) = by_cache.get(name) {
            return Arc::clone(lane);
        }
        let lane = Arc::new(FlushWorker {
            instance: Arc::clone(instance),
            name: Arc::clone(name),
            escaped: key::escape(name),
            heard: Mutex::default(),
            flusher: Mutex::default(),
            sink_added: Notify::new(),
            measured: Mutex::default(),
            stopped: watch::Sender::new(false),
        });
        by_cache.insert(Arc::clone(name), Arc::clone(&lane));
        self.unstarted.lock().push(Arc::clone(&lane));
        self.added.notify_one();
        lane
    }

    pub(crate) fn report(&self, cache: &str, mut stats: CacheStats) -> CacheStats {
        if let Some(lane) = self.by_cache.lock().get(cache) {
            let backlog = *lane.measured.lock();
            stats.write_behind_backlog = backlog.keys;
            stats.write_behind_age = backlog.age;
            stats.write_behind_dead_letters = backlog.dead;
        }
        stats
    }

    /// Each lane gets a task of its own, so that a sink cannot hold up the heartbeat.
    pub(crate) async fn keep_starting(&self) {
        loop {
            self.added.notified().await;
            for lane in std::mem::take(&mut *self.unstarted.lock()) {
                tokio::spawn(lane.run());
            }
        }
    }

    pub(crate) async fn wind_down(&self) {
        let lanes: Vec<_> = self.by_cache.lock().values().cloned().collect();
        join_all(lanes.iter().map(|lane| lane.drain_and_stop())).await;
        self.unstarted.lock().clear();
        for lane in std::mem::take(&mut *self.by_cache.lock()).values() {
            lane.stop();
        }
    }
}

impl FlushWorker {
    pub(crate) fn error(&self, kind: ErrorKind, cause: impl std::fmt::Display) -> Error {
        Error::new(&self.name, kind, cause)
    }

    pub(crate) fn store(&self) -> Result<(&Link, &dyn PendingWrites), Error> {
        store_of(&self.instance, &self.name)
    }

    /// Runs an operation within the `store_timeout` of a caller.
    pub(crate) async fn ask<T>(
        &self,
        operation: impl Future<Output = Result<T, StoreError>>,
    ) -> Result<T, Error> {
        self.ask_within(self.instance.budget(), operation).await
    }

    pub(crate) async fn ask_patiently<T>(
        &self,
        operation: impl Future<Output = Result<T, StoreError>>,
    ) -> Result<T, Error> {
        self.ask_within(self.patience(), operation).await
    }

    pub(crate) fn patience(&self) -> Budget {
        self.instance.budget().max(Budget::new(PATIENCE))
    }

    async fn ask_within<T>(
        &self,
        mut budget: Budget,
        operation: impl Future<Output = Result<T, StoreError>>,
    ) -> Result<T, Error> {
        let answer = self.store()?.0.ask(&mut budget, operation).await;
        answer.map_err(|why| match why {
            Unanswered::Skipped => self.error(ErrorKind::Unavailable, "the store is unreachable"),
            Unanswered::TimedOut => {
                self.error(ErrorKind::Uncertain, "the store did not answer in time")
            }
            Unanswered::Failed(error) => match error.kind() {
                StoreErrorKind::Refused => self.error(ErrorKind::Unavailable, error),
                StoreErrorKind::Misconfigured => self.error(ErrorKind::Misconfigured, error),
                // The connection may have been lost after the store had done its part.
                StoreErrorKind::Unavailable => self.error(ErrorKind::Uncertain, error),
            },
        })
    }

    pub(crate) fn flusher(&self) -> Option<Arc<Flusher>> {
        self.flusher.lock().clone()
    }

    pub(crate) fn set_flusher(&self, flusher: Flusher) -> Result<(), Error> {
        self.store()?;
        let mut slot = self.flusher.lock();
        if slot.is_some() {
            return Err(self.error(ErrorKind::Misconfigured, "it has a sink already"));
        }
        *slot = Some(Arc::new(flusher));
        self.sink_added.notify_one();
        Ok(())
    }

    pub(crate) async fn measure(&self) -> Result<Backlog, Error> {
        let measure = self.store()?.1.measure(&self.escaped);
        let backlog = self.ask_patiently(measure).await?;
        *self.measured.lock() = backlog;
        Ok(backlog)
    }

    /// Ends the task, and lets go of the sink.
    pub(crate) fn stop(&self) {
        self.stopped.send_replace(true);
        self.flusher.lock().take();
    }

    async fn run(self: Arc<Self>) {
        let mut stopped = self.stopped.subscribe();
        tokio::select! {
            biased;
            _ = stopped.wait_for(|stopped| *stopped) => {}
            _ = join(self.keep_flushing(), self.keep_watching()) => {}
        }
    }

    async fn keep_flushing(&self) {
        self.sink_added.notified().await;
        while let Some(flusher) = self.flusher() {
            let interval = flusher.policy().flush_interval;
            match flusher.round(self, interval).await {
                Ok(Duration::ZERO) => tokio::task::yield_now().await,
                Ok(pause) => sleep(pause.min(interval)).await,
                Err(_) => sleep(interval.min(MEASURE_EVERY)).await,
            }
        }
    }

    async fn keep_watching(&self) {
        let (mut audited, mut denied) = (false, false);
        loop {
            if !audited {
                match self.audit().await {
                    Ok(()) => audited = true,
                    Err(error) if error.kind() == ErrorKind::Misconfigured && !denied => {
                        denied = true;
                        tracing::error!(%error, "write-behind cannot use the store");
                    }
                    Err(_) => {}
                }
            }
            _ = self.measure().await;
            sleep(MEASURE_EVERY).await;
        }
    }

    async fn audit(&self) -> Result<(), Error> {
        let risks = self.store()?.1.risks(&self.escaped);
        for risk in self.ask_patiently(risks).await? {
            let cache = &*self.name;
            tracing::warn!(cache, "pending writes can be lost: {risk}");
        }
        Ok(())
    }

    async fn drain_and_stop(&self) {
        let Some(flusher) = self.flusher() else {
            return;
        };
        let policy = flusher.policy();
        if let Err(error) = self.drain(policy.drain_timeout).await {
            tracing::warn!(%error, "shut down with writes pending; they wait for another instance");
        } else {
            // The task may have gone on to a batch of later writes.
            let _idle = timeout(policy.flush_timeout, flusher.idle()).await;
            self.stop();
        }
    }
}

pub(crate) fn store_of<'a>(
    instance: &'a Instance,
    cache: &Arc<str>,
) -> Result<(&'a Link, &'a dyn PendingWrites), Error> {
    if instance.is_closed() {
        let cause = "the manager has been shut down";
        return Err(Error::new(cache, ErrorKind::Unavailable, cause));
    }
    let link = instance.link.as_ref();
    link.and_then(|link| Some((link, link.session.pending_writes()?)))
        .ok_or_else(|| {
            let cause = "the manager has no store, or one that was built without `write-behind`";
            Error::new(cache, ErrorKind::Misconfigured, cause)
        })
}
