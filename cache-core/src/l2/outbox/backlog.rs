//! Invalidations that have not reached the store, and their delivery once it answers.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::sleep;

use super::client::{StoreClient, Unanswered};
use super::queue::{InvalidationQueue, MAX_TARGETS, Queued};
use super::subscriber::Subscriber;
use crate::runtime::{LatestTime, MonoTime};
use crate::store::{Invalidation, Key, Receipt, StoreError, StoreErrorKind, Target, Write};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_millis(800);

/// With the pauses between them, this many failed deliveries take about five seconds.
const MAX_FAILURES: u32 = 9;
const FAILURES_PER_TIMEOUT: u32 = 3;

pub(crate) struct Backlog {
    /// Nothing that these cover is read from the store.
    pub(crate) queue: Arc<InvalidationQueue>,
    /// What was written together with a key that is owed. Until that key's shard has it, a load can
    /// compute one of these from its old value. So they are evicted again afterwards.
    evict_again_with_shard: InvalidationQueue,
    /// When the latest heartbeat that the store answered was sent.
    pub(super) last_heartbeat: LatestTime,
    /// The failed deliveries in a row that each came after a further answered heartbeat, and
    /// `last_heartbeat` at the latest of them.
    failures: Mutex<(u32, MonoTime)>,
    last_error: Mutex<Option<StoreError>>,
    client: Arc<StoreClient>,
    subscriber: Arc<Subscriber>,
}

impl Backlog {
    pub(super) fn new(client: Arc<StoreClient>, subscriber: Arc<Subscriber>) -> Self {
        Self {
            queue: Arc::clone(&subscriber.backlog),
            evict_again_with_shard: InvalidationQueue::new(client.clock.clone()),
            last_heartbeat: LatestTime::default(),
            failures: Mutex::default(),
            last_error: Mutex::default(),
            client,
            subscriber,
        }
    }

    /// Notes how a write has ended, for [`Self::cause`].
    pub(crate) fn note_write(&self, result: &Result<Receipt, Unanswered>) {
        let error = match result {
            Err(failure @ (Unanswered::Failed(_) | Unanswered::TimedOut)) => failure.to_error(),
            Ok(receipt) if !receipt.undelivered.is_empty() => StoreError::new(
                StoreErrorKind::Unavailable,
                "a shard of the store is out of reach",
            ),
            _ => return,
        };
        *self.last_error.lock() = Some(error);
    }

    /// Notes that a shard did not get its part of `written`.
    pub(crate) fn evict_again_with_shard(&self, written: &[Invalidation]) {
        if written.len() > 1 {
            self.evict_again_with_shard.push(written);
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
            if !self.client.breaker.is_closed() || !self.has_deliverable() {
                sleep(FIRST_PAUSE).await;
            } else if !self.deliver().await {
                sleep(pause).await;
                pause = LONGEST_PAUSE.min(2 * pause);
            }
        }
    }

    /// What is owed to a shard waits for that shard, and is not broadcast again meanwhile.
    fn is_deliverable(&self, queued: &Queued) -> bool {
        let is_blocked = |key| queued.awaits_shard && !self.client.session.reaches(key);
        !matches!(queued.invalidation.target(), Target::Key(key) if is_blocked(key))
    }

    fn has_deliverable(&self) -> bool {
        self.queue.any(|it| self.is_deliverable(it))
    }

    /// Sends the backlog as one write, which keeps together what was evicted together. Says whether
    /// all that it sent was taken.
    pub(super) async fn deliver(&self) -> bool {
        let mut queued = self.queue.up_to(MonoTime::MAX);
        queued.retain(|it| self.is_deliverable(it));
        if queued.is_empty() {
            return true;
        }
        // If it takes several writes, a load in between may compute one key from the old value of
        // another. So all but the last are sent twice.
        let parts = queued.chunks(MAX_TARGETS);
        let mut undelivered = foldhash::HashSet::default();
        for part in parts.clone().chain(parts.rev().skip(1)) {
            match self.send(part).await {
                Ok(keys) => undelivered.extend(keys),
                Err(failure) => {
                    self.note_failure(&failure);
                    return false;
                }
            }
        }
        self.queue.settle(&queued, &undelivered);
        let has_reached_its_shard = |it: &Queued| {
            it.awaits_shard
                && !matches!(it.invalidation.target(), Target::Key(key) if undelivered.contains(key))
        };
        if queued.iter().any(has_reached_its_shard) || !self.queue.any(|it| it.awaits_shard) {
            self.requeue_after_shard();
        }
        self.last_error.lock().take_if(|_| self.queue.len() == 0);
        *self.failures.lock() = Default::default();
        undelivered.is_empty()
    }

    fn requeue_after_shard(&self) {
        let again = self.evict_again_with_shard.up_to(MonoTime::MAX);
        if !again.is_empty() {
            self.queue.push(again.iter().map(|it| &it.invalidation));
            self.evict_again_with_shard.remove(&again);
        }
    }

    /// For a shutdown. What is owed to a shard becomes clears, which need only the control keys.
    pub(super) async fn deliver_all(&self) {
        self.deliver().await;
        if self.queue.any(|it| it.awaits_shard) {
            self.requeue_after_shard();
            self.queue.widen_all();
        }
        if self.client.breaker.is_closed() {
            self.deliver().await;
        }
    }

    /// Gives the keys whose shards did not get it.
    async fn send(&self, part: &[Queued]) -> Result<Vec<Key>, Unanswered> {
        let invalidations = part.iter().map(|it| it.invalidation.clone()).collect();
        let write = Write {
            puts: Vec::new(),
            invalidations,
            waits_for_shards: false,
        };
        let (client, budget) = (&self.client, self.client.background_budget());
        let sent = client
            .call_past_breaker(&budget, client.session.write(&write))
            .await;
        self.note_write(&sent);
        let receipt = sent?;
        // Keys may have become a clear that this instance has not applied to itself yet.
        self.subscriber
            .inbox
            .drop_covered(&mut write.invalidations.iter());
        self.subscriber
            .note_sent(receipt.position, &write.invalidations);
        if !receipt.undelivered.is_empty() {
            self.evict_again_with_shard(&write.invalidations);
        }
        Ok(receipt.undelivered)
    }

    /// A store that answers heartbeats may still never take the backlog: it is too large for the
    /// network, or some key is refused. Clears need a few bytes, and one key each.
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
