//! The task that an instance runs for each of its write-behind caches.

use std::collections::BTreeMap;
use std::convert::identity;
use std::mem::take;
use std::panic::resume_unwind;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{BoxFuture, join, join_all};
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout};
use tracing::Instrument;

use super::error::{Error, ErrorKind};
use super::flusher::Flusher;
use super::queue::PendingQueue;
use crate::context::Context;
use crate::store::{StoreError, StoreErrorKind};
use crate::telemetry::{CacheStats, Health, State};

const MEASURE_EVERY: Duration = Duration::from_secs(1);

/// How often a drain looks whether another instance's worker has finished.
const DRAIN_POLL: Duration = Duration::from_millis(25);

/// A round that a drain is about to spawn. It gives `None` if the worker was stopped.
type Round = BoxFuture<'static, Option<Result<Duration, Error>>>;

/// Gives a round the scoped manager of the drain's caller, for the cached calls that its sink makes.
pub(crate) type Inherit = fn(Round) -> Round;

#[derive(Default)]
pub(crate) struct FlushWorkers {
    by_cache: Mutex<BTreeMap<Arc<str>, Arc<FlushWorker>>>,
    unstarted: Mutex<Vec<Arc<FlushWorker>>>,
    added: Notify,
}

/// It measures its cache's backlog, and flushes that once it has been given a sink.
pub(super) struct FlushWorker {
    pub(super) queue: PendingQueue,
    flusher: Mutex<Option<Arc<Flusher>>>,
    sink_added: Notify,
    stopped: watch::Sender<bool>,
}

impl FlushWorkers {
    pub(super) fn get_or_insert(&self, queue: PendingQueue) -> Arc<FlushWorker> {
        let mut by_cache = self.by_cache.lock();
        let worker = by_cache.entry(Arc::clone(&queue.name)).or_insert_with(|| {
            let worker = Arc::new(FlushWorker {
                queue,
                flusher: Mutex::default(),
                sink_added: Notify::new(),
                stopped: watch::Sender::new(false),
            });
            self.unstarted.lock().push(Arc::clone(&worker));
            self.added.notify_one();
            worker
        });
        Arc::clone(worker)
    }

    pub(crate) fn report(&self, cache: &str, mut stats: CacheStats) -> CacheStats {
        if let Some(worker) = self.by_cache.lock().get(cache) {
            let backlog = *worker.queue.measured.lock();
            stats.write_behind_backlog = backlog.keys;
            stats.write_behind_age = backlog.age;
            stats.write_behind_dead_letters = backlog.dead;
        }
        stats
    }

    pub(crate) fn add_to_health(&self, mut health: Health) -> Health {
        for (cache, worker) in &*self.by_cache.lock() {
            if let Some(write) = &*worker.queue.undecryptable.lock() {
                if health.state == State::Healthy {
                    health.state = State::Degraded;
                }
                let message = format!("a pending write of the cache {cache} waits: {}", write.why);
                health
                    .error
                    .get_or_insert(StoreError::new(StoreErrorKind::Misconfigured, message));
            }
        }
        health
    }

    /// Each worker gets a task of its own, so that a sink cannot hold up the heartbeat.
    pub(crate) async fn keep_starting(&self) {
        loop {
            self.added.notified().await;
            for worker in take(&mut *self.unstarted.lock()) {
                tokio::spawn(worker.run());
            }
        }
    }

    pub(crate) async fn shut_down(&self) {
        let workers: Vec<_> = self.by_cache.lock().values().cloned().collect();
        join_all(workers.iter().map(FlushWorker::drain_and_stop)).await;
        self.unstarted.lock().clear();
        for worker in take(&mut *self.by_cache.lock()).values() {
            worker.stop();
        }
    }
}

impl FlushWorker {
    pub(super) fn set_flusher(&self, flusher: Flusher) -> Result<(), Error> {
        self.queue.store()?;
        let mut slot = self.flusher.lock();
        if slot.is_some() {
            return Err(self
                .queue
                .error(ErrorKind::Misconfigured, "it has a sink already"));
        }
        *slot = Some(Arc::new(flusher));
        self.sink_added.notify_one();
        Ok(())
    }

    /// Returns once every earlier write of the fleet is confirmed, or a dead letter.
    pub(super) async fn drain(
        self: &Arc<Self>,
        limit: Duration,
        inherit: Inherit,
    ) -> Result<(), Error> {
        let drain = async {
            let mut backlog = self.queue.measure().await?;
            let last = backlog.latest;
            while backlog.oldest.is_some_and(|oldest| oldest <= last) {
                let pause = match self.flusher() {
                    Some(flusher) => self.round_to_its_end(flusher, inherit).await?,
                    None => DRAIN_POLL,
                };
                if !pause.is_zero() {
                    sleep(pause.min(DRAIN_POLL)).await;
                }
                backlog = self.queue.measure().await?;
            }
            Ok(())
        };
        let cause = "writes are still pending after `drain_timeout`";
        timeout(limit, drain)
            .await
            .unwrap_or_else(|_| Err(self.queue.error(ErrorKind::TimedOut, cause)))
    }

    /// Runs a round on a task of its own, so that the batch is still delivered and settled if the
    /// drain is cancelled or times out.
    async fn round_to_its_end(
        self: &Arc<Self>,
        flusher: Arc<Flusher>,
        inherit: Inherit,
    ) -> Result<Duration, Error> {
        // Awaited here, so that cancelled drains leave no tasks queuing for their turn.
        let (turn, worker) = (flusher.idle().await, Arc::clone(self));
        let round = async move {
            let round = flusher.round(turn, &worker.queue, Duration::ZERO);
            worker.until_stopped(round).await
        };
        // The sink commits by itself, so it is no part of a transaction or a body that its caller is in.
        let round = Context::default().scope(round).in_current_span();
        match tokio::spawn(inherit(Box::pin(round))).await {
            Ok(Some(result)) => result,
            Err(error) if error.is_panic() => resume_unwind(error.into_panic()),
            _ => Err(self.queue.shut_down_error()),
        }
    }

    fn flusher(&self) -> Option<Arc<Flusher>> {
        self.flusher.lock().clone()
    }

    /// Ends the task and any round, and lets go of the sink.
    fn stop(&self) {
        self.stopped.send_replace(true);
        self.flusher.lock().take();
    }

    async fn until_stopped<F: Future>(&self, work: F) -> Option<F::Output> {
        let mut stopped = self.stopped.subscribe();
        tokio::select! {
            biased;
            _ = stopped.wait_for(|stopped| *stopped) => None,
            output = work => Some(output),
        }
    }

    async fn run(self: Arc<Self>) {
        self.until_stopped(join(self.keep_flushing(), self.keep_measuring()))
            .await;
    }

    async fn keep_flushing(&self) {
        self.sink_added.notified().await;
        while let Some(flusher) = self.flusher() {
            let interval = flusher.policy().flush_interval;
            let turn = flusher.idle().await;
            match flusher.round(turn, &self.queue, interval).await {
                Ok(Duration::ZERO) => tokio::task::yield_now().await,
                Ok(pause) => sleep(pause.min(interval)).await,
                Err(_) => sleep(interval.min(MEASURE_EVERY)).await,
            }
        }
    }

    async fn keep_measuring(&self) {
        let (mut logged_risks, mut logged_refusal) = (false, false);
        loop {
            if !logged_risks {
                match self.log_risks().await {
                    Ok(()) => logged_risks = true,
                    Err(error) if error.kind() == ErrorKind::Misconfigured && !logged_refusal => {
                        logged_refusal = true;
                        tracing::error!(%error, "write-behind cannot use the store");
                    }
                    Err(_) => {}
                }
            }
            _ = self.queue.measure().await;
            _ = self.queue.check_undecryptable().await;
            sleep(MEASURE_EVERY).await;
        }
    }

    async fn log_risks(&self) -> Result<(), Error> {
        let queue = &self.queue;
        for risk in queue
            .batch_call(queue.store()?.risks(&queue.escaped))
            .await?
        {
            tracing::warn!(cache = &*queue.name, "pending writes can be lost: {risk}");
        }
        Ok(())
    }

    async fn drain_and_stop(self: &Arc<Self>) {
        let Some(flusher) = self.flusher() else {
            return;
        };
        let policy = flusher.policy();
        if let Err(error) = self.drain(policy.drain_timeout, identity).await {
            tracing::warn!(%error, "shut down with writes pending; they wait for another instance");
        } else {
            // The task may have gone on to a batch of later writes.
            let _idle = timeout(policy.flush_timeout, flusher.idle()).await;
            self.stop();
        }
    }
}
