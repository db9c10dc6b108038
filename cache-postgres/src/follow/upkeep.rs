//! Keeps the set-up whole: reads the catalog, mends the publication, and drops slots that are left over.

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

use super::feed::Feed;
use crate::error::FeedError;
use crate::setup::{self, Catalog, PublicationPlan, Repairs, SetupLock};
use crate::wire::Connection;
use crate::wire::pgoutput::Oid;

/// A slot that another fleet or version still uses gets a new leader well within this time.
const IDLE_SLOT_LIFETIME: Duration = Duration::from_secs(10);

/// It belongs to one connection.
#[derive(Default)]
pub(super) struct Upkeep {
    pub(super) catalog: Catalog,
    /// The tables whose advisory locks the connection holds.
    advertised: BTreeSet<Oid>,
    idle_since: HashMap<String, Instant>,
}

impl Upkeep {
    pub(super) async fn read_catalog(
        &mut self,
        sql: &mut Connection,
        feed: &Feed,
    ) -> Result<(), FeedError> {
        self.catalog = Catalog::read(sql).await?;
        if let Some(follower) = &feed.follower {
            self.catalog.keep_followable();
            follower.note_fingerprint(&self.catalog.fingerprint);
            // Every version follows every table, so no instance needs to tell the others which.
            return Ok(());
        }
        let followed = self.catalog.followed();
        setup::advertise(sql, &feed.name, &self.advertised, &followed).await?;
        self.advertised = followed;
        Ok(())
    }

    /// Mends the publication if it needs that. Gives `false` if another instance is doing so.
    pub(super) async fn try_repair(
        &mut self,
        sql: &mut Connection,
        feed: &Feed,
        repairs: Repairs,
    ) -> Result<bool, FeedError> {
        if PublicationPlan::new(&feed.name, &self.catalog, repairs)?.is_empty() {
            return Ok(true);
        }
        let Some(lock) = SetupLock::try_take(sql, &feed.name).await? else {
            return Ok(false);
        };
        let applied = async {
            self.read_catalog(sql, feed).await?;
            PublicationPlan::new(&feed.name, &self.catalog, repairs)?
                .apply(sql)
                .await
        };
        let applied = applied.await;
        if applied.as_ref().is_err_and(FeedError::is_connection_lost) {
            return applied.map(|()| false);
        }
        lock.release(sql).await?;
        self.read_catalog(sql, feed).await?;
        applied.map(|()| true)
    }

    /// What is wrong with the publication, and is not the feed's to mend.
    pub(super) fn warnings(&self, feed: &Feed, repairs: Repairs) -> Vec<FeedError> {
        let plan = PublicationPlan::new(&feed.name, &self.catalog, repairs);
        plan.map(|it| it.warnings).unwrap_or_default()
    }

    /// Drops each of the feed's `idle` slots once it has stayed idle, or at once in a pause.
    pub(super) async fn drop_leftovers(
        &mut self,
        sql: &mut Connection,
        idle: &[String],
    ) -> Result<(), FeedError> {
        self.idle_since.retain(|name, _| idle.contains(name));
        for name in idle {
            let since = self
                .idle_since
                .entry(name.clone())
                .or_insert_with(Instant::now);
            if since.elapsed() >= IDLE_SLOT_LIFETIME || self.catalog.is_paused() {
                setup::drop_if_idle(sql, name).await?;
            }
        }
        Ok(())
    }
}
