//! Each instance's ordinary connection, on which it watches the slot and keeps the set-up whole.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use cache_core::State;
use tokio::sync::watch;

use super::feed::Feed;
use super::lag::Lag;
use crate::error::FeedError;
use crate::setup::{self, Catalog, Marker, PublicationPlan, SetupLock, Status};
use crate::wire::pgoutput::Oid;
use crate::wire::{Connection, Lsn};

/// How often the slot is looked at, and so how soon a dead leader is replaced.
pub(super) const POLL_INTERVAL: Duration = Duration::from_millis(500);

/// What outlives a connection.
#[derive(Default)]
pub(super) struct Observed {
    lag: Lag,
    catalog: Catalog,
    /// Tables whose partitions have changed, and that are still to be cleared for it.
    repartitioned: BTreeSet<Oid>,
    /// The position that the slot had at the latest look.
    pub(super) confirmed: watch::Sender<Lsn>,
}

pub(super) struct Watcher<'a> {
    pub(super) feed: &'a Feed,
    pub(super) sql: Connection,
    observed: &'a mut Observed,
    /// The tables whose advisory locks this connection holds.
    advertised: BTreeSet<Oid>,
    maintained_at: Option<Instant>,
}

impl<'a> Watcher<'a> {
    pub(super) async fn connect(
        feed: &'a Feed,
        observed: &'a mut Observed,
    ) -> Result<Self, FeedError> {
        Ok(Self {
            feed,
            sql: Connection::open(&feed.server).await?,
            observed,
            advertised: BTreeSet::new(),
            maintained_at: None,
        })
    }

    pub(super) fn catalog(&self) -> &Catalog {
        &self.observed.catalog
    }

    /// Checks everything, and creates what is missing. If that calls for a clear, it gives a
    /// position that the slot passes once the clear is made.
    pub(super) async fn set_up(&mut self) -> Result<Option<Lsn>, FeedError> {
        let feed = self.feed;
        self.status().await?;
        setup::check_rights(&feed.server).await?;
        self.read_catalog().await?;
        setup::check_tables(&feed.tables, self.catalog())?;
        setup::warn_of_nulls(&feed.tables, self.catalog());
        if !self.needs_repair().await? {
            return Ok(None);
        }
        while !self.try_repair().await? {
            tokio::time::sleep(POLL_INTERVAL / 5).await;
        }
        Ok(Some(self.status().await?.log_end()))
    }

    /// Looks at the slot, and reports the lag. It fails if the feed must not follow this server.
    pub(super) async fn status(&mut self) -> Result<Status, FeedError> {
        let asked = Instant::now();
        let status = Status::read(&mut self.sql, &self.feed.name).await?;
        status.check(&self.feed.name)?;
        let confirmed = status.confirmed();
        if let Some(time) = self
            .observed
            .lag
            .observe(asked, status.log_end(), confirmed)
        {
            self.feed.report.complete_until(time);
        }
        self.observed.confirmed.send_replace(confirmed);
        Ok(status)
    }

    pub(super) fn is_maintenance_due(&self, interval: Duration) -> bool {
        self.maintained_at.is_none_or(|it| it.elapsed() >= interval)
    }

    /// Reads the catalog, and mends what it can. The rest is reported, and does not stop the feed:
    /// a table with a renamed column is cleared on each change, and the others go on as before.
    pub(super) async fn maintain(&mut self) -> Result<(), FeedError> {
        self.read_catalog().await?;
        let repaired = match self.needs_repair().await {
            Ok(true) => self.try_repair().await.map(drop),
            other => other.map(drop),
        };
        if repaired.as_ref().is_err_and(FeedError::is_connection_lost) {
            return repaired;
        }
        let (feed, catalog) = (self.feed, self.catalog());
        let plan = PublicationPlan::new(&feed.name, catalog);
        let is_store_down = feed.caches.health().state() == State::Down;
        let problems = [
            is_store_down.then(FeedError::undelivered),
            setup::check_tables(&feed.tables, catalog).err(),
            repaired.err(),
            plan.ok().and_then(|it| it.warning),
        ];
        let problems = FeedError::all(problems.into_iter().flatten());
        feed.report.set_error(problems.err().as_ref());
        self.maintained_at = Some(Instant::now());
        Ok(())
    }

    /// Has the tables cleared whose partitions have changed. Only the leader does, so that a large
    /// fleet does not clear them once for each instance.
    pub(super) async fn mark_repartitioned(&mut self) -> Result<(), FeedError> {
        while let Some(&table) = self.observed.repartitioned.first() {
            let marker = Marker::clear_sql(&self.feed.name, table);
            self.sql.execute(&marker).await?;
            self.observed.repartitioned.remove(&table);
        }
        Ok(())
    }

    pub(super) fn leave_repartitioned_to_the_leader(&mut self) {
        self.observed.repartitioned.clear();
    }

    async fn read_catalog(&mut self) -> Result<(), FeedError> {
        let Feed { name, tables, .. } = self.feed;
        let catalog = Catalog::read(&mut self.sql, name, tables).await?;
        let followed = catalog.followed();
        setup::advertise(&mut self.sql, name, &self.advertised, &followed).await?;
        self.advertised = followed;
        let repartitioned = catalog.repartitioned_since(self.catalog());
        self.observed.repartitioned.extend(repartitioned);
        self.observed.catalog = catalog;
        Ok(())
    }

    async fn needs_repair(&mut self) -> Result<bool, FeedError> {
        let plan = PublicationPlan::new(&self.feed.name, self.catalog())?;
        Ok(!plan.is_empty() || !self.status().await?.has_usable_slot())
    }

    /// Gives `false` if another instance is changing the set-up.
    async fn try_repair(&mut self) -> Result<bool, FeedError> {
        let Some(lock) = SetupLock::try_take(&mut self.sql, &self.feed.name).await? else {
            return Ok(false);
        };
        let repaired = self.repair().await;
        if !repaired.as_ref().is_err_and(FeedError::is_connection_lost) {
            lock.release(&mut self.sql).await?;
        }
        repaired.map(|()| true)
    }

    /// The publication comes first: a slot cannot decode a change from before its publication.
    async fn repair(&mut self) -> Result<(), FeedError> {
        let name = &self.feed.name;
        self.read_catalog().await?;
        let plan = PublicationPlan::new(name, self.catalog())?;
        plan.apply(&mut self.sql).await?;
        self.read_catalog().await?;
        let status = self.status().await?;
        if status.has_usable_slot() {
            return Ok(());
        }
        if status.has_slot() {
            setup::drop_slot(&mut self.sql, name).await?;
        }
        setup::create_slot(&mut self.sql, name, &self.observed.catalog).await
    }
}
