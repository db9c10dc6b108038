//! Invalidations that have not reached the store, and their delivery once it answers.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::sleep;

use super::client::{StoreClient, Unanswered};
use super::queue::InvalidationQueue;
use super::subscriber::Inbox;
use crate::runtime::{LatestTime, MonoTime};
use crate::store::{StoreError, Write};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_millis(800);

/// With the pauses between them, this many failed deliveries take about five seconds.
const MAX_FAILURES: u32 = 9;
const FAILURES_PER_TIMEOUT: u32 = 3;

pub(crate) struct Backlog {
    /// Nothing that these cover is read from the store.
    pub(crate) queue: InvalidationQueue,
    /// When the latest heartbeat that the store answered was sent.
    pub(super) last_heartbeat: LatestTime,
    /// The failed deliveries in a row that each came after a further answered heartbeat, and
    /// `last_heartbeat` at the latest of them.
    failures: Mutex<(u32, MonoTime)>,
    last_error: Mutex<Option<StoreError>>,
    client: Arc<StoreClient>,
    inbox: Arc<dyn Inbox>,
}

impl Backlog {
    pub(super) fn new(client: Arc<StoreClient>, inbox: Arc<dyn Inbox>) -> Self {
        Self {
            queue: InvalidationQueue::new(client.clock.clone()),
            last_heartbeat: LatestTime::default(),
            failures: Mutex::default(),
            last_error: Mutex::default(),
            client,
            inbox,
        }
    }

    /// Notes how a write has ended, for [`Self::cause`].
    pub(crate) fn note_write<T>(&self, result: &Result<T, Unanswered>) {
        if let Err(failure @ (Unanswered::Failed(_) | Unanswered::TimedOut)) = result {
            *self.last_error.lock() = Some(failure.to_error());
        }
    }

    /// Why the store last failed a write, for as long as some are queued.
    pub(super) fn cause(&self) -> Option<StoreError> {
        self.last_error
            .lock()
            .clone()
            .filter(|_| self.queue.len() > 0)
    }

    pub(super) async fn keep_delivering(&self) {
        let mut pause = FIRST_PAUSE;
        loop {
            if self.queue.len() == 0 {
                pause = FIRST_PAUSE;
                self.queue.pushed.notified().await;
            }
            // While the breaker is open it is the heartbeat that delivers, before it closes it.
            if !self.client.breaker.is_closed() {
                sleep(FIRST_PAUSE).await;
            } else if !self.deliver().await {
                sleep(pause).await;
                pause = LONGEST_PAUSE.min(2 * pause);
            }
        }
    }

    /// Sends the whole backlog as one write, which keeps together what was evicted together.
    pub(super) async fn deliver(&self) -> bool {
        let (client, queued) = (&self.client, self.queue.up_to(MonoTime::MAX));
        if queued.is_empty() {
            return true;
        }
        let invalidations = queued.iter().map(|it| it.invalidation.clone()).collect();
        let (write, budget) = (
            Write::new(Vec::new(), invalidations),
            client.background_budget(),
        );
        let sent = client
            .call_past_breaker(&budget, client.session.write(&write))
            .await;
        self.note_write(&sent);
        match &sent {
            Ok(_) => {
                // Keys may have become a clear that this instance has not applied to itself yet.
                self.inbox.drop_covered(&mut write.invalidations.iter());
                self.queue.remove(&queued);
                self.last_error.lock().take();
                *self.failures.lock() = Default::default();
            }
            Err(failure) => self.note_failure(failure),
        }
        sent.is_ok()
    }

    /// A store that answers heartbeats may still never take the backlog: it is too large for the
    /// network, or one node of a Cluster is gone. Clears need a few bytes, and one node.
    fn note_failure(&self, failure: &Unanswered) {
        let ((count, after_heartbeat), answered) =
            (&mut *self.failures.lock(), self.last_heartbeat.get());
        if std::mem::replace(after_heartbeat, answered) == answered {
            return;
        }
        *count += match failure {
            Unanswered::TimedOut => FAILURES_PER_TIMEOUT,
            _ => 1,
        };
        if *count >= MAX_FAILURES {
            *count = 0;
            if self.queue.widen_all() {
                let cause = failure.to_error();
                tracing::warn!(%cause, "the cache store does not take the backlog, so it becomes clears");
            }
        }
    }
}
