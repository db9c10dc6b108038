//! The leader: it reads changes, waits until they are visible, invalidates, and confirms.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::mem::take;
use std::time::{Duration, Instant};

use cache_core::State;
use futures_util::FutureExt;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::batch::Scope;
use super::decoder::{Decoder, NEWLY_FOLLOWED};
use super::handover::LeaderHandover;
use super::watcher::{POLL_INTERVAL, Watcher};
use crate::error::{FeedError, code};
use crate::setup::{self, Snapshot};
use crate::wire::{Event, LogReader, LogStream, Lsn};

/// How often the leader reads the catalog.
const MAINTENANCE_INTERVAL: Duration = Duration::from_secs(1);

/// A leader that cannot deliver for so long gives up the slot: another may reach the store.
const DELIVERY_TIMEOUT: Duration = Duration::from_secs(3);

/// Between looks at a commit that is not visible yet. Most become so at once.
const LONGEST_VISIBILITY_PAUSE: Duration = Duration::from_millis(20);

/// Why this instance stops leading.
enum Stop {
    Yielded,
    Failed(FeedError),
    /// The slot has a change that the server cannot send, and can never get past it.
    Stuck(FeedError),
}

impl Stop {
    fn from_log_error(error: FeedError) -> Self {
        let lasting = [
            // The change is from a time without the publication.
            code::UNDEFINED_OBJECT,
            // Its text cannot be converted to UTF-8.
            code::CHARACTER_NOT_IN_REPERTOIRE,
            code::UNTRANSLATABLE_CHARACTER,
            // It is too large for a message.
            code::PROGRAM_LIMIT_EXCEEDED,
        ];
        if lasting.iter().any(|it| error.has_code(it)) {
            return Self::Stuck(error);
        }
        Self::Failed(error)
    }
}

impl From<FeedError> for Stop {
    fn from(error: FeedError) -> Self {
        Self::Failed(error)
    }
}

/// Tries to take the slot, and follows the log for as long as this instance should.
pub(super) async fn lead(
    watcher: &mut Watcher<'_>,
    handover: &mut LeaderHandover,
) -> Result<(), FeedError> {
    let feed = watcher.feed;
    let status = watcher.status().await?;
    if !status.has_usable_slot() {
        return Ok(());
    }
    let stream = LogStream::open(&feed.server).await?;
    let pid = stream.pid;
    let (log, replies) = match stream.start(feed.name.as_str()).await {
        Err(error) if error.has_code(code::OBJECT_IN_USE) => return Ok(()),
        started => started?,
    };
    let _leading = feed.report.leading();
    let (confirmed, position) = watch::channel(status.confirmed());
    let leader = Leader {
        decoder: Decoder::new(feed),
        watcher,
        handover,
        pid,
        confirmed,
        undelivered_since: None,
        late_clear: None,
        checked_at: Instant::now(),
    };
    let Err(stop) = tokio::select! {
        biased;
        result = leader.follow(log) => result,
        result = replies.keep_confirming(position) => result.map_err(Stop::Failed),
    };
    match stop {
        Stop::Yielded => Ok(()),
        // The next slot starts after that change, and with a clear.
        Stop::Stuck(error) => {
            sleep(POLL_INTERVAL).await; // The server has to notice that the slot is free.
            setup::drop_slot(&mut watcher.sql, &feed.name).await?;
            Err(error)
        }
        Stop::Failed(error) => Err(error),
    }
}

struct Leader<'a, 'feed> {
    watcher: &'a mut Watcher<'feed>,
    handover: &'a mut LeaderHandover,
    decoder: Decoder<'feed>,
    /// The server process that holds the slot for this instance.
    pid: i32,
    /// The position that the server is told it may forget.
    confirmed: watch::Sender<Lsn>,
    /// Since when the manager has had invalidations of the feed's in its queue.
    undelivered_since: Option<Instant>,
    late_clear: Option<LateClear>,
    checked_at: Instant,
}

/// Tables that are new to the publication or to the slot, to be cleared again once the transactions
/// that were open have ended.
#[derive(Default)]
struct LateClear {
    scopes: BTreeSet<Scope>,
    /// Higher than the id of each of those transactions.
    xid: u64,
}

impl Leader<'_, '_> {
    async fn follow(mut self, mut log: LogReader) -> Result<Infallible, Stop> {
        loop {
            // Changes that are ready together make one batch, and none waits for another.
            let wait = POLL_INTERVAL.saturating_sub(self.checked_at.elapsed());
            let mut next = timeout(wait, log.next()).await.ok();
            while let Some(event) = next.take() {
                self.take_in(event.map_err(Stop::from_log_error)?).await?;
                if !self.decoder.batch.is_full() && !self.is_check_due() {
                    next = log.next().now_or_never();
                }
            }
            if self.decoder.batch.is_full() {
                // With a backlog no read waits, so nothing else might let other tasks run.
                tokio::task::yield_now().await;
            } else if !self.is_check_due() && self.decoder.xid().is_none() {
                self.decoder.overload.note_caught_up();
            }
            self.check_if_due().await?;
            self.schedule_late_clear().await?;
            self.invalidate().await?;
            self.confirm();
        }
    }

    async fn take_in(&mut self, event: Event) -> Result<(), Stop> {
        // The table may be a new partition. Or it is another version's, which should then lead.
        if self
            .decoder
            .introduces_unknown_table(&event, self.watcher.catalog())
        {
            // The catalog shows neither until the transaction that brought the table is visible.
            let xid = self.decoder.xid();
            self.wait_until_visible(xid.as_slice()).await?;
            self.maintain().await?;
        }
        Ok(self.decoder.take_in(event, self.watcher.catalog())?)
    }

    async fn invalidate(&mut self) -> Result<(), Stop> {
        let batch = take(&mut self.decoder.batch);
        if batch.is_empty() {
            return Ok(());
        }
        let snapshot = self.wait_until_visible(&batch.xids).await?;
        if !batch.apply(self.watcher.feed).await {
            self.undelivered_since.get_or_insert_with(Instant::now);
        }
        self.decoder.overload.note_applied(snapshot);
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
            self.check_if_due().await?;
        }
    }

    /// Lets the server forget what has been read, unless this process's death could still lose it.
    fn confirm(&mut self) {
        let caches = &self.watcher.feed.caches;
        self.undelivered_since.take_if(|_| {
            let health = caches.health();
            health.backlog() == 0 && health.state() != State::Closed
        });
        if self.undelivered_since.is_none() && self.late_clear.is_none() {
            let read = self.decoder.position();
            self.confirmed.send_modify(|it| *it = read.max(*it));
        }
    }

    /// Adds the late clear to the batch if its time has come.
    async fn schedule_late_clear(&mut self) -> Result<(), FeedError> {
        let sql = &mut self.watcher.sql;
        if !self.decoder.added.is_empty() {
            let late = self.late_clear.get_or_insert_default();
            late.scopes.append(&mut self.decoder.added);
            late.xid = Snapshot::new_xid(sql).await?;
        }
        if let Some(late) = &self.late_clear
            && Snapshot::take(sql).await?.all_ended_before(late.xid)
        {
            for &scope in &late.scopes {
                self.decoder.batch.add_clear(scope, NEWLY_FOLLOWED);
            }
            self.late_clear = None;
        }
        Ok(())
    }

    fn is_check_due(&self) -> bool {
        self.checked_at.elapsed() >= POLL_INTERVAL
    }

    /// Stops unless this instance still leads, and still should.
    async fn check_if_due(&mut self) -> Result<(), Stop> {
        if !self.is_check_due() {
            return Ok(());
        }
        // A replication connection that has died in silence shows only here.
        if self.watcher.status().await?.holder() != Some(self.pid) {
            return Err(FeedError::network("the server has taken the slot away").into());
        }
        let is_stuck = |since: Instant| since.elapsed() >= DELIVERY_TIMEOUT;
        match self.watcher.feed.caches.health().state() {
            State::Closed => return Err(Stop::Yielded),
            State::Down | State::Degraded if self.undelivered_since.is_some_and(is_stuck) => {
                return Err(FeedError::undelivered().into());
            }
            _ => {}
        }
        if self.watcher.is_maintenance_due(MAINTENANCE_INTERVAL) {
            self.maintain().await?;
        }
        self.checked_at = Instant::now();
        Ok(())
    }

    async fn maintain(&mut self) -> Result<(), Stop> {
        self.watcher.maintain().await?;
        self.watcher.mark_repartitioned().await?;
        self.decoder.forget_projections();
        if self.handover.should_yield(self.watcher.catalog()) {
            return Err(Stop::Yielded);
        }
        Ok(())
    }
}
