//! The advisory locks through which a feed's instances know of one another.
//!
//! The key of a lock is the feed's class and a table's id. Each instance holds a shared lock for
//! each table that it follows. The id 0 is the lock on the publication. A slot's lock has a key of
//! another kind: one number, the slot's id. Each slot also has a class of its own, for [`Signals`].

use std::collections::BTreeSet;

use super::name::FeedName;
use super::slot::Slot;
use crate::error::FeedError;
use crate::wire::Connection;
use crate::wire::pgoutput::Oid;

/// Tells the other instances that this session now follows the tables `new`, and not `old`.
pub(crate) async fn advertise(
    sql: &mut Connection,
    feed: &FeedName,
    old: &BTreeSet<Oid>,
    new: &BTreeSet<Oid>,
) -> Result<(), FeedError> {
    let class = feed.lock_class();
    let call = |function: &str, table: &Oid| {
        format!(
            "SELECT {function}({class}, ({})::int);",
            table.cast_signed()
        )
    };
    let take = new.difference(old);
    let take = take.map(|it| call("pg_advisory_lock_shared", it));
    let release = old.difference(new);
    let release = release.map(|it| call("pg_advisory_unlock_shared", it));
    let statements: String = take.chain(release).collect();
    if statements.is_empty() {
        return Ok(());
    }
    sql.execute(&statements).await
}

/// The numbers that one connection shows to the other instances on its slot, as shared locks.
#[derive(Default)]
pub(crate) struct Signals(BTreeSet<(u64, u32)>);

impl Signals {
    /// Shows `signal`, which is above 0 and fits an `integer`, in the place of the last one.
    pub(crate) async fn set(
        &mut self,
        sql: &mut Connection,
        signal: Option<(&Slot, u32)>,
    ) -> Result<(), FeedError> {
        let keys = signal.map(|(slot, number)| [0, number].map(|it| (slot.signal_class(), it)));
        let keys: BTreeSet<_> = keys.into_iter().flatten().collect();
        let take = keys.difference(&self.0).map(|it| ("lock", it));
        let release = self.0.difference(&keys).map(|it| ("unlock", it));
        let calls: Vec<_> = take
            .chain(release)
            .map(|(verb, (class, id))| format!("SELECT pg_advisory_{verb}_shared({class}, {id})"))
            .collect();
        if !calls.is_empty() {
            sql.execute(&calls.join(";")).await?;
        }
        self.0 = keys;
        Ok(())
    }
}

/// Takes the right to create and stream `slot`, for as long as the connection lasts.
pub(crate) async fn try_claim(sql: &mut Connection, slot: &Slot) -> Result<bool, FeedError> {
    let query = format!("SELECT to_json(pg_try_advisory_lock({}))", slot.lock_key());
    sql.fetch(&query).await
}

/// The right to change the publication. It also ends with the connection.
pub(crate) struct SetupLock(u64);

impl SetupLock {
    pub(crate) async fn try_take(
        sql: &mut Connection,
        feed: &FeedName,
    ) -> Result<Option<Self>, FeedError> {
        let class = feed.lock_class();
        let query = format!("SELECT to_json(pg_try_advisory_lock({class}, 0))");
        Ok(sql.fetch::<bool>(&query).await?.then_some(Self(class)))
    }

    pub(crate) async fn release(self, sql: &mut Connection) -> Result<(), FeedError> {
        let query = format!("SELECT pg_advisory_unlock({}, 0)", self.0);
        sql.execute(&query).await
    }
}
