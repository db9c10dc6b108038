//! Each instance's ordinary connection, on which it watches the slot and reports how the feed is doing.

use std::time::{Duration, Instant};

use cache_core::State;
use tokio::sync::oneshot;
use tokio::time::sleep;

use super::feed::Feed;
use super::handover::Handover;
use super::lag::Lag;
use super::upkeep::Upkeep;
use crate::error::FeedError;
use crate::setup::{self, Catalog, Repairs, Slot, Status};
use crate::wire::Connection;

/// The slot is looked at so many times within the lag that the caches put up with.
const POLLS_PER_MAX_LAG: u32 = 6;
const SHORTEST_POLL: Duration = Duration::from_millis(25);
const LONGEST_POLL: Duration = Duration::from_millis(500);

/// A slot that takes longer than this to create is waiting for something.
const USUAL_CREATION: Duration = Duration::from_secs(2);

/// Tells `start` that it has nothing more to wait for, or that the feed cannot run.
pub(super) type Starter = oneshot::Sender<Result<(), FeedError>>;

pub(super) struct Watcher<'a> {
    pub(super) feed: &'a Feed,
    pub(super) sql: Connection,
    /// The slot that this instance needed at its last look. `None` if it can have none.
    pub(super) slot: Option<Slot>,
    /// The time between looks, and so how soon a dead leader is replaced.
    pub(super) interval: Duration,
    pub(super) handover: Handover,
    /// Why this instance last stopped leading or could not begin, until the feed has caught up again.
    failure: Option<FeedError>,
    starter: Option<Starter>,
    upkeep: Upkeep,
    lag: Lag,
    claimed_since: Option<Instant>,
    maintained_at: Option<Instant>,
}

impl<'a> Watcher<'a> {
    pub(super) async fn connect(
        feed: &'a Feed,
        starter: Option<Starter>,
    ) -> Result<Self, FeedError> {
        let mut sql = Connection::open(&feed.server).await?;
        Catalog::prepare(&mut sql, &feed.name, &feed.tables).await?;
        Ok(Self {
            feed,
            sql,
            slot: None,
            interval: LONGEST_POLL,
            handover: Handover::default(),
            failure: None,
            starter,
            upkeep: Upkeep::default(),
            lag: Lag::default(),
            claimed_since: None,
            maintained_at: None,
        })
    }

    pub(super) fn catalog(&self) -> &Catalog {
        &self.upkeep.catalog
    }

    /// How long to wait before the next look. It is short while `start` waits.
    pub(super) fn pause(&self) -> Duration {
        if self.is_starting() {
            SHORTEST_POLL
        } else {
            self.interval
        }
    }

    /// Whether `start` is still waiting.
    pub(super) fn is_starting(&self) -> bool {
        self.starter.as_ref().is_some_and(|it| !it.is_closed())
    }

    /// Checks everything, and completes the publication. Whatever else is wrong, it first mends what
    /// makes the application's writes fail.
    pub(super) async fn set_up(&mut self) -> Result<(), FeedError> {
        let feed = self.feed;
        self.repair(Repairs::Urgent).await?;
        // A setting can take a restart, so the administrator is told of a missing right at the same time.
        let settings = Status::read(&mut self.sql, &feed.name, None).await?.check();
        let rights = setup::check_rights(&feed.server).await;
        FeedError::all(settings.err().into_iter().chain(rights.err()))?;
        if let Err(error) = setup::check_tables(&feed.tables, self.catalog()) {
            return FeedError::all(
                self.upkeep
                    .warnings(feed, Repairs::Urgent)
                    .into_iter()
                    .chain([error]),
            );
        }
        setup::warn_of_nulls(&feed.tables, self.catalog());
        self.repair(Repairs::All).await
    }

    async fn repair(&mut self, repairs: Repairs) -> Result<(), FeedError> {
        self.upkeep.read_catalog(&mut self.sql, self.feed).await?;
        while !self
            .upkeep
            .try_repair(&mut self.sql, self.feed, repairs)
            .await?
        {
            sleep(SHORTEST_POLL).await;
        }
        Ok(())
    }

    /// Looks at the slot, and reports the lag. It fails if the feed must not follow this server.
    pub(super) async fn status(&mut self) -> Result<Status, FeedError> {
        let Feed {
            name,
            tables,
            caches,
            report,
            ..
        } = self.feed;
        self.interval =
            (caches.max_feed_lag() / POLLS_PER_MAX_LAG).clamp(SHORTEST_POLL, LONGEST_POLL);
        self.slot = caches
            .fleet_id()
            .and_then(|it| Slot::new(name, it, tables, self.catalog()));
        let asked = Instant::now();
        let status = Status::read(&mut self.sql, name, self.slot.as_ref()).await?;
        status.check()?;
        self.handover.observe(&status);

        let holder = status
            .holder()
            .filter(|_| self.catalog().publishes_every_change() && !self.handover.is_offering());
        let complete_until = self
            .lag
            .observe(asked, holder, status.log_end(), status.confirmed());
        if let Some(time) = complete_until {
            report.complete_until(time);
            self.failure = None;
        }
        if (complete_until.is_some() || self.slot.is_none())
            && let Some(starter) = self.starter.take()
        {
            _ = starter.send(Ok(()));
        }
        self.claimed_since = status
            .is_claimed
            .then(|| self.claimed_since.unwrap_or(asked));
        // An instance that does not know its fleet cannot tell which slot is its own.
        if self.slot.is_some() || self.catalog().is_paused() {
            self.upkeep
                .drop_leftovers(&mut self.sql, &status.idle_slots)
                .await?;
        }
        Ok(status)
    }

    pub(super) fn is_maintenance_due(&self, interval: Duration) -> bool {
        self.maintained_at.is_none_or(|it| it.elapsed() >= interval)
    }

    /// Reads the catalog, and mends what it can. The rest is reported, and does not stop the feed:
    /// a table with a renamed column clears on each change, and the others go on as before.
    pub(super) async fn maintain(&mut self) -> Result<(), FeedError> {
        let feed = self.feed;
        self.upkeep.read_catalog(&mut self.sql, feed).await?;
        let unrepaired = match self
            .upkeep
            .try_repair(&mut self.sql, feed, Repairs::All)
            .await
        {
            Err(error) if error.is_connection_lost() => return Err(error),
            repaired => repaired.err(),
        };
        let is_store_down = feed.caches.health().state() == State::Down;
        let is_blocked = self
            .claimed_since
            .is_some_and(|it| it.elapsed() >= USUAL_CREATION);
        let blocked = "the feed's new slot waits for a transaction that has written and is still open, \
                       in any database of the server";
        let paused = "the feed is paused by the comment on its publication";
        let problems = [
            is_store_down
                .then(FeedError::undelivered)
                .or_else(|| self.failure.clone()),
            is_blocked.then(|| FeedError::setup(blocked)),
            self.catalog().is_paused().then(|| FeedError::setup(paused)),
            setup::check_tables(&feed.tables, self.catalog()).err(),
            setup::lacking_partitions(&feed.tables, self.catalog()).err(),
            unrepaired,
        ];
        let problems = problems
            .into_iter()
            .flatten()
            .chain(self.upkeep.warnings(feed, Repairs::All));
        feed.report
            .set_error(FeedError::all(problems).err().as_ref());
        self.maintained_at = Some(Instant::now());
        Ok(())
    }

    pub(super) fn note_failure(&mut self, error: FeedError) {
        self.feed.report.set_error(Some(&error));
        self.failure = Some(error);
    }

    /// Has `start` fail, if it is still waiting and no later attempt would do better.
    pub(super) fn refuse_start(&mut self, error: &FeedError) {
        if let Some(starter) = self.starter.take_if(|_| !error.is_transient()) {
            _ = starter.send(Err(error.clone()));
        }
    }
}
