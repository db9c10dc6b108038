//! Invalidations that have not reached the store, and their delivery once it answers.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::sleep;

use super::queue::{InvalidationQueue, MAX_TARGETS, Queued};
use super::recent_writes::RecentWrites;
use crate::l2::client::{StoreClient, Unanswered};
use crate::l2::inbox::Inbox;
use crate::runtime::{Clock, LatestTime, MonoTime};
use crate::store::{
    Invalidation, Key, Position, Receipt, StoreError, StoreErrorKind, Target, Write,
};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_millis(800);

/// With the pauses between them, this many failed deliveries take about five seconds.
const MAX_FAILURES: u32 = 9;
const FAILURES_PER_TIMEOUT: u32 = 3;

pub(crate) struct Backlog {
    /// Nothing that these cover is read from the store.
    queue: InvalidationQueue,
    pushed: Notify,
    /// What was written together with a key that awaits its shard. Until the shard has it, a load can
    /// compute one of these from its old value. So they are evicted again afterwards.
    evict_again_with_shard: InvalidationQueue,
    /// `None` unless `after_failover` is `replay`.
    recent: Option<Mutex<RecentWrites>>,
    /// When the latest heartbeat that the store answered was sent.
    pub(crate) last_heartbeat: LatestTime,
    /// The failed deliveries in a row that each came after a further answered heartbeat, and
    /// `last_heartbeat` at the latest of them.
    failures: Mutex<(u32, MonoTime)>,
    last_error: Mutex<Option<StoreError>>,
    inbox: Arc<dyn Inbox>,
}

impl Backlog {
    pub(super) fn new(clock: &Clock, inbox: Arc<dyn Inbox>, replays: bool) -> Self {
        Self {
            queue: InvalidationQueue::new(clock.clone()),
            pushed: Notify::new(),
            evict_again_with_shard: InvalidationQueue::new(clock.clone()),
            recent: replays.then(Mutex::default),
            last_heartbeat: LatestTime::default(),
            failures: Mutex::default(),
            last_error: Mutex::default(),
            inbox,
        }
    }

    pub(crate) fn push<'a>(&self, invalidations: impl IntoIterator<Item = &'a Invalidation>) {
        self.queue.push(invalidations);
        self.pushed.notify_one();
    }

    pub(crate) fn len(&self) -> usize {
        self.queue.len()
    }

    pub(crate) fn oldest(&self) -> Option<MonoTime> {
        self.queue.oldest()
    }

    /// Whether something here is aimed at one of `targets`, or at everything.
    pub(crate) fn covers(&self, targets: impl IntoIterator<Item = Target>) -> bool {
        self.queue.covers(targets)
    }

    /// Whether every queued target passes `test`.
    pub(crate) fn all(&self, test: impl Fn(&Target) -> bool) -> bool {
        !self.queue.any(|it| !test(it.invalidation.target()))
    }

    /// Why the store last failed a write, for as long as some are queued.
    pub(crate) fn cause(&self) -> Option<StoreError> {
        self.last_error.lock().clone().filter(|_| self.len() > 0)
    }

    /// Notes how this instance's write of `written` has ended.
    pub(crate) fn note_write(
        &self,
        written: &[Invalidation],
        result: &Result<Receipt, Unanswered>,
    ) {
        let receipt = match result {
            Ok(receipt) => receipt,
            Err(Unanswered::Skipped) => return,
            Err(failure) => return *self.last_error.lock() = Some(failure.to_error()),
        };
        // Its broadcast may never arrive.
        self.remember(receipt.position, || written.to_vec());
        if !receipt.undelivered.is_empty() {
            let cause = "a shard of the store is out of reach";
            *self.last_error.lock() = Some(StoreError::new(StoreErrorKind::Unavailable, cause));
            if written.len() > 1 {
                self.evict_again_with_shard.push(written);
            }
        }
    }

    /// Keeps a write for a replay, if this instance makes those.
    pub(crate) fn remember(&self, position: Position, write: impl FnOnce() -> Vec<Invalidation>) {
        if let Some(recent) = &self.recent {
            recent.lock().push(position, write());
        }
    }

    /// Notes that writes up to `position` may be unknown, and so cannot be replayed.
    pub(crate) fn note_gap(&self, position: Position) {
        if let Some(recent) = &self.recent {
            recent.lock().may_lack_up_to(position);
        }
    }

    /// Queues the writes that the store may have lost: those after `kept`, and those `in_flight`.
    pub(crate) fn replay_after(&self, kept: Position, in_flight: Vec<Invalidation>) {
        // A write that is being sent from here is queued anew, so that its receipt does not remove it.
        let (mut lost, queued) = (in_flight, self.queue.up_to(MonoTime::MAX));
        lost.extend(queued.into_iter().map(|it| it.invalidation));
        if let Some(later) = self.recent.as_ref().and_then(|it| it.lock().after(kept)) {
            let invalidations = later.len();
            tracing::info!(
                invalidations,
                "the cache store has failed over; replaying what it may have lost"
            );
            lost.extend(later);
        } else {
            tracing::warn!(
                "the cache store has failed over, and this instance cannot tell what it lost, so the namespace is cleared"
            );
            lost.push(Invalidation::Evict(Target::Namespace));
        }
        self.push(&lost);
    }

    pub(super) async fn keep_delivering(&self, client: &StoreClient) {
        let mut pause = FIRST_PAUSE;
        loop {
            if self.len() == 0 {
                pause = FIRST_PAUSE;
                self.pushed.notified().await;
            }
            // While the breaker is open it is the heartbeat that delivers, before it closes it.
            if client.is_down() || !self.queue.any(|it| is_deliverable(it, client)) {
                sleep(FIRST_PAUSE).await;
            } else if !self.deliver(client).await {
                sleep(pause).await;
                pause = LONGEST_PAUSE.min(2 * pause);
            }
        }
    }

    /// Sends the backlog as one write, which keeps together what was evicted together. Says whether
    /// all that it sent was taken.
    pub(crate) async fn deliver(&self, client: &StoreClient) -> bool {
        let mut queued = self.queue.up_to(MonoTime::MAX);
        queued.retain(|it| is_deliverable(it, client));
        if queued.is_empty() {
            return true;
        }
        // If it takes several writes, a load in between may compute one key from the old value of
        // another. So all but the last are sent twice.
        let parts = queued.chunks(MAX_TARGETS);
        let mut undelivered = foldhash::HashSet::default();
        for part in parts.clone().chain(parts.rev().skip(1)) {
            match self.send(part, client).await {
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
            self.push(again.iter().map(|it| &it.invalidation));
            self.evict_again_with_shard.remove(&again);
        }
    }

    /// For a shutdown. A key that awaits its shard becomes a clear,
    /// which needs only the control keys.
    pub(super) async fn deliver_all(&self, client: &StoreClient) {
        self.deliver(client).await;
        if self.queue.any(|it| it.awaits_shard) {
            self.requeue_after_shard();
            self.queue.widen_all();
        }
        if !client.is_down() {
            self.deliver(client).await;
        }
    }

    /// Gives the keys whose shards did not get it.
    async fn send(&self, part: &[Queued], client: &StoreClient) -> Result<Vec<Key>, Unanswered> {
        let invalidations = part.iter().map(|it| it.invalidation.clone()).collect();
        let write = Write {
            puts: Vec::new(),
            invalidations,
            waits_for_shards: false,
        };
        let budget = client.background_budget();
        let sent = client
            .call_past_breaker(&budget, client.session.write(&write))
            .await;
        self.note_write(&write.invalidations, &sent);
        let receipt = sent?;
        // Keys may have become a clear that this instance has not applied to itself yet.
        self.inbox.drop_covered(&mut write.invalidations.iter());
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

/// A key that awaits its shard is not broadcast again until that shard can be reached.
fn is_deliverable(queued: &Queued, client: &StoreClient) -> bool {
    let is_blocked = |key| queued.awaits_shard && !client.session.reaches(key);
    !matches!(queued.invalidation.target(), Target::Key(key) if is_blocked(key))
}
