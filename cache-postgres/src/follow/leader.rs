//! The leader: it reads changes, waits until they are visible, invalidates, and confirms.

use std::convert::Infallible;
use std::mem::take;
use std::time::{Duration, Instant};

use bytes::Bytes;
use cache_core::State;
use futures_util::FutureExt;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::clears::{ClearQueue, Reason};
use super::decoder::Decoder;
use super::failures::Failures;
use super::spare::Spare;
use super::takeover::Term;
use super::watcher::Watcher;
use crate::error::FeedError;
use crate::follower::Request;
use crate::setup::{Lifespan, Marker, Slot, Snapshot};
use crate::wire::{LogReader, Lsn};

/// The leader reads the catalog, and may clear, once in so many looks at the slot.
const LOOKS_PER_ROUND: u32 = 2;

/// A leader that cannot deliver for so long gives up the slot: another may reach the store.
const DELIVERY_TIMEOUT: Duration = Duration::from_secs(3);

/// Between looks at a commit that is not visible yet. Most become so at once.
const LONGEST_VISIBILITY_PAUSE: Duration = Duration::from_millis(20);

/// The most requests that wait for their answer. The writer of one that is dropped asks again.
const MAX_REQUESTS: usize = 8192;

/// Why this instance stops leading.
enum Stop {
    /// It needs another slot or none, or has been shut down.
    Done,
    StreamFailed(FeedError),
    /// Nothing caps the slot, and it holds too much log, which ends here.
    TooFarBehind(Lsn),
    Undelivered,
    Failed(FeedError),
}

impl From<FeedError> for Stop {
    fn from(error: FeedError) -> Self {
        Self::Failed(error)
    }
}

/// Follows the log for as long as this instance can, and should.
pub(super) async fn lead(
    watcher: &mut Watcher<'_>,
    (slot, term): (&Slot, Term),
    spare: &mut Spare,
    failures: &mut Failures,
) -> Result<(), FeedError> {
    let Term {
        mut log,
        replies,
        pid,
        status,
    } = term;
    let feed = watcher.feed;
    let _leading = feed.report.leading();
    // A spare is of most use in another process.
    spare.release(watcher).await?;
    let (confirmed, position) = watch::channel(status.confirmed());
    let mut leader = Leader {
        decoder: Decoder::new(feed, slot, pid),
        watcher,
        slot,
        pid,
        confirmed,
        clears: ClearQueue::default(),
        undelivered_since: None,
        late_clear: None,
        requests: Vec::new(),
        inherited_until: status.log_end(),
        checked_at: Instant::now(),
    };
    let Err(stop) = tokio::select! {
        biased;
        result = leader.follow(&mut log) => result,
        result = replies.keep_confirming(position) => result.map_err(Stop::StreamFailed),
    };
    match stop {
        Stop::Done => Ok(()),
        Stop::StreamFailed(error) => {
            let has_caught_up = leader.decoder.position() >= status.log_end();
            failures.note(&error, *leader.confirmed.borrow(), has_caught_up);
            Err(error)
        }
        Stop::TooFarBehind(log_end) => {
            failures.give_up_through(log_end);
            let message = "the feed has given up its slot, which held too much of the log: the feed was far \
                           behind, or a transaction that has written stayed open";
            Err(FeedError::setup(message))
        }
        Stop::Undelivered => {
            // The slot lasts for as long as `log` does.
            spare.copy(watcher).await?;
            watcher.handover.withdraw(&mut watcher.sql).await?;
            Err(FeedError::undelivered())
        }
        Stop::Failed(error) => Err(error),
    }
}

struct Leader<'a, 'feed> {
    watcher: &'a mut Watcher<'feed>,
    decoder: Decoder<'a>,
    slot: &'a Slot,
    /// The server process that holds the slot for this instance.
    pid: i32,
    /// The position that the server is told it may forget.
    confirmed: watch::Sender<Lsn>,
    clears: ClearQueue,
    /// Since when the manager has had invalidations of the feed's in its queue.
    undelivered_since: Option<Instant>,
    /// A commit from before a new slot may become visible only after its clear, as when it waits for a
    /// synchronous standby. So there is another clear once the transactions before this id have ended.
    late_clear: Option<u64>,
    /// The requests of writers whose changes have been evicted, or are among the `clears`.
    requests: Vec<Bytes>,
    /// Where the log ended when this instance began to lead. A marker before that can ask for a clear.
    inherited_until: Lsn,
    checked_at: Instant,
}

impl Leader<'_, '_> {
    async fn follow(&mut self, log: &mut LogReader) -> Result<Infallible, Stop> {
        loop {
            // Changes that are ready together make one batch, and none waits for another.
            let wait = self
                .watcher
                .pause()
                .saturating_sub(self.checked_at.elapsed());
            let wait = self
                .clears
                .due_in(self.round())
                .map_or(wait, |it| it.min(wait));
            let mut next = timeout(wait, log.next()).await.ok();
            while let Some(event) = next.take() {
                let taken = event.and_then(|it| self.decoder.take_in(it, self.watcher.catalog()));
                taken.map_err(Stop::StreamFailed)?;
                if !self.decoder.batch.is_full() && !self.is_check_due() {
                    next = log.next().now_or_never();
                }
            }
            let is_check_due = self.is_check_due();
            if self.decoder.batch.is_full() {
                // With a backlog no read waits, so nothing else might let other tasks run.
                tokio::task::yield_now().await;
            } else if !is_check_due && !self.decoder.is_in_transaction() {
                self.decoder.note_caught_up();
            }
            self.schedule_late_clear().await?;
            self.invalidate().await?;
            self.confirm(is_check_due).await?;
            self.answer_requests().await?;
            if is_check_due {
                self.check().await?;
            }
        }
    }

    async fn invalidate(&mut self) -> Result<(), Stop> {
        let (feed, mut batch) = (self.watcher.feed, take(&mut self.decoder.batch));
        self.requests.append(&mut batch.requests);
        self.requests.truncate(MAX_REQUESTS);
        let mut is_delivered = true;
        if !batch.is_empty() {
            let snapshot = self.wait_until_visible(&batch.xids).await?;
            is_delivered &= batch.evict(&feed.caches).await;
            self.clears.waiting.append(batch.clears);
            self.decoder.overload.note_queued(snapshot);
        }
        if self.clears.due_in(self.round()) == Some(Duration::ZERO) {
            is_delivered &= self.clears.apply(feed).await;
        }
        if !is_delivered {
            self.undelivered_since.get_or_insert_with(Instant::now);
        }
        Ok(())
    }

    /// Tells waiting writers that all their changes have been invalidated, if they have.
    async fn answer_requests(&mut self) -> Result<(), Stop> {
        let feed = self.watcher.feed;
        let is_complete = self.clears.waiting.is_empty()
            && self.undelivered_since.is_none()
            && self.decoder.position() >= self.inherited_until;
        if self.requests.is_empty() || !is_complete {
            return Ok(());
        }
        let messages = take(&mut self.requests);
        let requests: Vec<_> = messages.iter().filter_map(Request::parse).collect();
        // The writer may know of a table or an index that this slot does not cover.
        let fingerprint = &self.watcher.catalog().fingerprint;
        if requests.iter().any(|it| it.fingerprint != fingerprint) {
            self.watcher.maintain().await?;
            self.check().await?;
        }
        if self.watcher.catalog().publishes_every_change() {
            let answers = requests.iter().map(Request::answer).collect();
            feed.caches.apply_invalidations(answers).await;
        }
        Ok(())
    }

    /// A commit is in the log before other connections can see it. Without this wait:
    ///
    /// 1. The writer logs its commit, and waits for a synchronous standby.
    /// 2. The feed evicts.
    /// 3. A reader misses, loads the old row and caches it.
    /// 4. The commit becomes visible, and nothing evicts again.
    async fn wait_until_visible(&mut self, xids: &[u32]) -> Result<Snapshot, Stop> {
        let mut pause = Duration::ZERO;
        loop {
            let snapshot = Snapshot::take(&mut self.watcher.sql).await?;
            if xids.iter().all(|&it| snapshot.shows(it)) {
                return Ok(snapshot);
            }
            if !pause.is_zero() {
                sleep(pause).await;
            }
            pause = LONGEST_VISIBILITY_PAUSE.min(2 * pause + Duration::from_millis(1));
            if self.is_check_due() {
                self.check().await?;
            }
        }
    }

    /// Lets the server forget what has been read, unless this process's death could still lose it.
    ///
    /// A dead shard must not hold up the keys of the others. So for what only that shard lacks, it
    /// leaves a marker further on in the log, at most once for each check. It stops if a standby
    /// reaches that shard.
    async fn confirm(&mut self, may_leave_marker: bool) -> Result<(), Stop> {
        let (caches, read) = (&self.watcher.feed.caches, self.decoder.position());
        self.undelivered_since.take_if(|_| {
            let health = caches.health();
            health.backlog() == 0 && health.state() != State::Closed
        });
        if self.undelivered_since.is_some() {
            if !(may_leave_marker && caches.awaits_only_shards().await) {
                return Ok(());
            }
            let marker = Marker::Undelivered(self.pid);
            marker
                .write(&mut self.watcher.sql, self.slot.name())
                .await?;
            let Watcher { handover, sql, .. } = &mut *self.watcher;
            if handover.ask(sql, caches, self.slot).await? {
                return Err(Stop::Undelivered);
            }
            self.undelivered_since = Some(Instant::now());
        } else {
            let Watcher { handover, sql, .. } = &mut *self.watcher;
            handover.withdraw(sql).await?;
        }
        if self.late_clear.is_none() && self.clears.waiting.is_empty() {
            self.confirmed.send_modify(|it| *it = read.max(*it));
        }
        Ok(())
    }

    /// Adds the late clear to the batch if its time has come.
    async fn schedule_late_clear(&mut self) -> Result<(), FeedError> {
        let sql = &mut self.watcher.sql;
        if take(&mut self.decoder.has_new_slot) {
            self.late_clear = Some(Snapshot::new_xid(sql).await?);
        }
        if let Some(xid) = self.late_clear
            && Snapshot::take(sql).await?.all_ended_before(xid)
        {
            self.decoder.batch.clears.add_namespace(Reason::NewSlot);
            self.late_clear = None;
        }
        Ok(())
    }

    fn round(&self) -> Duration {
        LOOKS_PER_ROUND * self.watcher.interval
    }

    fn is_check_due(&self) -> bool {
        self.checked_at.elapsed() >= self.watcher.pause()
    }

    /// Stops unless this instance still leads, and still should.
    async fn check(&mut self) -> Result<(), Stop> {
        if self.watcher.is_maintenance_due(self.round()) {
            self.watcher.maintain().await?;
        }
        let status = self.watcher.status().await?;
        if self.watcher.slot.as_ref() != Some(self.slot) || self.watcher.feed.is_closed() {
            return Err(Stop::Done);
        }
        // A replication connection that has died in silence shows only here.
        if status.holder() != Some(self.pid) {
            return Err(Stop::StreamFailed(FeedError::network(
                "the server has taken the slot away",
            )));
        }
        let is_uncapped = self.slot.lifespan != Lifespan::Lasting;
        if is_uncapped && status.slot.is_some_and(|it| status.holds_too_much_log(it)) {
            return Err(Stop::TooFarBehind(status.log_end()));
        }
        if self
            .undelivered_since
            .is_some_and(|it| it.elapsed() >= DELIVERY_TIMEOUT)
        {
            return Err(Stop::Undelivered);
        }
        self.checked_at = Instant::now();
        Ok(())
    }
}
