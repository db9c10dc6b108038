//! A transaction whose reads share nothing, and whose commit waits for the feed.

use std::fmt;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use cache_core::__sql::{Bodies, TaskBypass};
use futures_util::future::BoxFuture;
use futures_util::stream::{self, StreamExt};
use sqlx::pool::PoolConnection;
use sqlx::postgres::{PgRow, PgStatement, PgTransactionManager, PgTypeInfo};
use sqlx::{Describe, Execute, Executor, PgConnection, Postgres, SqlStr};
use sqlx_core::transaction::TransactionManager;

use crate::analysis::Refusal;
use crate::run::{Steps, first_row, keep_private};
use crate::shared::Shared;
use crate::statement::{Effect, Query, Text};
use crate::write::{wait_for_feed, was_rolled_back};

/// A transaction of a [`Db`](crate::Db). `&mut *transaction` is an executor. It rolls back if it is dropped.
///
/// While it is open, every cached function that its task calls runs its body and stores nothing, so
/// it sees its own writes, and nobody else does.
#[derive(Debug)]
pub struct Transaction(Connection);

/// The executor of a [`Transaction`].
pub struct Connection {
    shared: Arc<Shared>,
    open: Open,
    bypass: TaskBypass,
    /// The most that the text of its statements has shown.
    effect: Effect,
}

/// Rolls back what is not committed when it goes back to the pool.
struct Open(PoolConnection<Postgres>);

impl Transaction {
    pub(crate) async fn begin(
        shared: Arc<Shared>,
        statement: Option<SqlStr>,
    ) -> sqlx::Result<Self> {
        let mut open = Open(shared.pool.acquire().await?);
        PgTransactionManager::begin(&mut open, statement).await?;
        Ok(Self(Connection {
            shared,
            open,
            bypass: TaskBypass::begin(),
            effect: Effect::None,
        }))
    }

    /// Commits, and returns once what that outdates is gone from this instance's caches.
    ///
    /// # Errors
    ///
    /// Those of the database. Neither the store nor the feed can make it fail.
    pub async fn commit(self) -> sqlx::Result<()> {
        let Connection {
            shared,
            mut open,
            mut effect,
            ..
        } = self.0;
        if effect == Effect::None && has_written(&mut open).await? {
            effect = Effect::Write;
        }
        let committed = PgTransactionManager::commit(&mut open).await;
        if !committed.as_ref().is_err_and(was_rolled_back) {
            wait_for_feed(&shared, open, effect).await;
        }
        committed
    }

    /// Undoes its writes.
    ///
    /// # Errors
    ///
    /// Those of the database.
    pub async fn rollback(mut self) -> sqlx::Result<()> {
        PgTransactionManager::rollback(&mut self.0.open).await
    }
}

/// A query can write too, through a function or a `WITH`.
async fn has_written(connection: &mut PgConnection) -> sqlx::Result<bool> {
    const IN_FAILED_TRANSACTION: &str = "25P02";
    let query = sqlx::query_scalar("SELECT pg_current_xact_id_if_assigned() IS NOT NULL");
    match query.fetch_one(connection).await {
        Err(sqlx::Error::Database(it)) if it.code().as_deref() == Some(IN_FAILED_TRANSACTION) => {
            Ok(false)
        }
        answer => answer,
    }
}

impl Deref for Transaction {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        &self.0
    }
}

impl DerefMut for Transaction {
    fn deref_mut(&mut self) -> &mut Connection {
        self.0.bypass.move_here();
        &mut self.0
    }
}

impl<'c> Executor<'c> for &'c mut Connection {
    type Database = Postgres;

    fn fetch_many<'e, 'q: 'e, E>(self, query: E) -> Steps<'e>
    where
        'c: 'e,
        E: 'q + Execute<'q, Postgres>,
    {
        let query = match Query::new(query) {
            Ok(query) => query,
            Err(error) => return stream::iter([Err(error)]).boxed(),
        };
        if let Some(bodies) = Bodies::current() {
            keep_private(&bodies, query.sql.as_str(), &Refusal::Transaction);
        }
        let effect = Text(query.sql.as_str()).effect();
        self.effect = self.effect.max(effect.unwrap_or(Effect::None));
        self.open.0.fetch_many(query)
    }

    fn fetch_optional<'e, 'q: 'e, E>(self, query: E) -> BoxFuture<'e, sqlx::Result<Option<PgRow>>>
    where
        'c: 'e,
        E: 'q + Execute<'q, Postgres>,
    {
        Box::pin(first_row(self.fetch_many(query)))
    }

    fn prepare_with<'e>(
        self,
        sql: SqlStr,
        types: &'e [PgTypeInfo],
    ) -> BoxFuture<'e, sqlx::Result<PgStatement>>
    where
        'c: 'e,
    {
        self.open.0.prepare_with(sql, types)
    }

    fn describe<'e>(self, sql: SqlStr) -> BoxFuture<'e, sqlx::Result<Describe<Postgres>>>
    where
        'c: 'e,
    {
        self.open.0.describe(sql)
    }
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connection").finish_non_exhaustive()
    }
}

impl Deref for Open {
    type Target = PgConnection;

    fn deref(&self) -> &PgConnection {
        &self.0
    }
}

impl DerefMut for Open {
    fn deref_mut(&mut self) -> &mut PgConnection {
        &mut self.0
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        PgTransactionManager::start_rollback(&mut self.0);
    }
}
