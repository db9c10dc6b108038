//! Which replication slot a fleet reads, and creating, copying and dropping it.
//!
//! A slot's name is a hash of all that its rows cannot tell: the fleet, the followed columns, and the
//! catalog's fingerprint. If any of that changes, the feed needs another slot, and a new slot begins
//! with a clear. So nothing has to be remembered, and no instance has to be running at the time.

use std::collections::BTreeSet;
use std::time::Duration;

use cache_core::FleetId;
use xxhash_rust::xxh3::xxh3_64;

use super::catalog::Catalog;
use super::marker::Marker;
use super::name::FeedName;
use crate::error::{FeedError, code};
use crate::table::Table;
use crate::wire::{Connection, escape_literal};

/// Creating a slot waits for every open transaction that has written.
const CREATION_TIMEOUT: Duration = Duration::from_secs(600);

const DROP_SLOTS: &str = "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots";

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Slot {
    /// It has only characters that need no escape.
    name: String,
    id: u64,
    pub(crate) lifespan: Lifespan,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Lifespan {
    /// The server caps the log that a slot holds, so the slot may outlive the fleet.
    Lasting,
    /// It ends with the leader's connection. Another instance keeps a copy to go on from, the *spare*.
    Fleet,
    /// It ends with the connection of an instance that has no store, and so no successor.
    Instance,
}

impl Slot {
    /// `None` while the feed is paused or has no publication.
    pub(crate) fn new(
        feed: &FeedName,
        fleet: FleetId,
        tables: &[Table],
        catalog: &Catalog,
    ) -> Option<Self> {
        catalog.publication.as_ref().filter(|it| !it.is_paused)?;
        let (fleet, lifespan) = match fleet {
            FleetId::Alone(id) => (id, Lifespan::Instance),
            FleetId::Shared(id) if catalog.caps_slots => (id, Lifespan::Lasting),
            FleetId::Shared(id) => (id, Lifespan::Fleet),
        };
        let columns = tables.iter().flat_map(|table| {
            let names = table.columns.iter().map(|(name, _)| name);
            names.map(|column| format!("{}\0{column}\0", table.name))
        });
        let columns: String = columns.collect::<BTreeSet<_>>().into_iter().collect();
        let (name, fingerprint, lasts) = (
            feed.as_str(),
            &catalog.fingerprint,
            lifespan == Lifespan::Lasting,
        );
        let id = xxh3_64(format!("{name} {fleet} {lasts} {fingerprint} {columns}").as_bytes());
        let name = format!("{}_{id:016x}", feed.slot_prefix());
        Some(Self { name, id, lifespan })
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    pub(super) fn spare_name(&self) -> String {
        format!("{}_s", self.name)
    }

    pub(super) fn draft_name(&self) -> String {
        format!("{}_n", self.name)
    }

    /// The first half of the key of each signal's lock. It fits an `integer`.
    pub(super) fn signal_class(&self) -> u64 {
        self.id >> 33
    }

    /// It fits a `bigint`.
    pub(super) fn lock_key(&self) -> u64 {
        self.id >> 1
    }

    /// Creates the slot on the connection that will stream it, with a request to clear as the first
    /// thing in it.
    ///
    /// The clear must come after the slot's start, or a change in between would be missed. It must
    /// also survive a crash right after the slot's creation. So the marker goes into a slot of another
    /// name, and the real one is a copy of that.
    pub(crate) async fn create(&self, sql: &mut Connection) -> Result<(), FeedError> {
        // Without it, the server goes on waiting for an instance that has gone. Some systems lack it.
        let check = sql
            .execute("SET client_connection_check_interval = '1s'")
            .await;
        check.or_else(FeedError::if_connection_lost)?;
        // The server drops a temporary slot on any error, and when the connection ends.
        let draft = self.draft_name();
        let create =
            format!("SELECT pg_create_logical_replication_slot('{draft}', 'pgoutput', true)");
        let created = async {
            sql.execute_within(CREATION_TIMEOUT, &create).await?;
            Marker::NewSlot.write(sql, &self.name).await?;
            copy(sql, &draft, &self.name, self.lifespan != Lifespan::Lasting).await?;
            sql.execute(&format!("SELECT pg_drop_replication_slot('{draft}')"))
                .await
        };
        created.await.map_err(explain)
    }

    /// Has [`Self::create`] fail on another connection, which frees the log that it holds.
    pub(crate) async fn cancel_creation(&self, sql: &mut Connection) -> Result<(), FeedError> {
        let query = format!(
            "SELECT pg_cancel_backend(active_pid) FROM pg_replication_slots WHERE slot_name = '{}'",
            self.draft_name()
        );
        sql.execute(&query)
            .await
            .or_else(FeedError::if_connection_lost)
    }

    /// Makes the slot from its spare, on the connection that will stream it.
    pub(crate) async fn restore(&self, sql: &mut Connection) -> Result<(), FeedError> {
        copy(sql, &self.spare_name(), &self.name, true)
            .await
            .map_err(explain)
    }

    /// Copies the slot to a spare that lasts for as long as the connection. An earlier spare of this
    /// connection's is replaced, unless the slot has just gone and the spare is needed.
    pub(crate) async fn make_spare(&self, sql: &mut Connection) -> Result<(), FeedError> {
        let (name, spare) = (&self.name, self.spare_name());
        let exists =
            format!("EXISTS (SELECT FROM pg_replication_slots WHERE slot_name = '{name}')");
        let replace = format!(
            "{DROP_SLOTS} WHERE active_pid = pg_backend_pid() AND {exists};
             SELECT pg_copy_logical_replication_slot('{name}', '{spare}', true) WHERE {exists}"
        );
        sql.execute(&replace).await
    }
}

async fn copy(
    sql: &mut Connection,
    from: &str,
    to: &str,
    is_temporary: bool,
) -> Result<(), FeedError> {
    let query =
        format!("SELECT pg_copy_logical_replication_slot('{from}', '{to}', {is_temporary})");
    sql.execute(&query).await
}

fn explain(error: FeedError) -> FeedError {
    if !error.has_code(code::CONFIGURATION_LIMIT_EXCEEDED) {
        return error.context("the feed cannot create its slot");
    }
    error
        .context("creating the feed's slot takes two free ones, and more take a restart")
        .with_sql("ALTER SYSTEM SET max_replication_slots = 20; -- At least two more than now.")
}

/// Another instance may take or drop the slot first, which is no error.
pub(crate) async fn drop_if_idle(sql: &mut Connection, name: &str) -> Result<(), FeedError> {
    let name = escape_literal(name);
    let query = format!("{DROP_SLOTS} WHERE slot_name = {name} AND NOT active");
    sql.execute(&query)
        .await
        .or_else(FeedError::if_connection_lost)
}

/// Drops the temporary slots of this connection.
pub(crate) async fn drop_own_slots(sql: &mut Connection) -> Result<(), FeedError> {
    let query = format!("{DROP_SLOTS} WHERE active_pid = pg_backend_pid()");
    sql.execute(&query).await
}
