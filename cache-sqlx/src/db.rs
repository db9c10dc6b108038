//! The pool whose queries are followed.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use cache_core::CacheManager;
use cache_postgres::__sql::DatabaseFeed;
use futures_util::future::BoxFuture;
use sqlx::postgres::{PgRow, PgStatement, PgTypeInfo};
use sqlx::{Describe, Execute, Executor, PgPool, Postgres, SqlSafeStr, SqlStr};

use crate::analysis::Session;
use crate::error::ConnectError;
use crate::report::StatementReport;
use crate::run::{Steps, first_row, run};
use crate::schema::Schemas;
use crate::shared::Shared;
use crate::statement::Query;
use crate::tags::tag;
use crate::transaction::Transaction;

/// A pool of connections and a change feed. `&Db` is an executor.
///
/// A cached function that queries through it depends on the rows that it read, and on those whose
/// absence it saw. A write through it has reached this instance's caches when it returns.
///
/// Clones share everything. Keep one for as long as the caches are in use: the feed stops with the last.
#[derive(Clone)]
pub struct Db(Arc<Shared>);

/// The options of a [`Db`].
#[must_use = "it does nothing until it is connected"]
pub struct DbBuilder {
    url: String,
    pool: Option<PgPool>,
    max_write_wait: Duration,
}

impl Db {
    /// Opens a pool with sqlx's defaults, and starts a feed of every table that can be followed. It
    /// never alters a table.
    ///
    /// # Errors
    ///
    /// If PostgreSQL is out of reach, or a setting or a right is missing. The text then has the SQL to run.
    pub async fn connect(
        url: impl AsRef<str>,
        caches: &CacheManager,
    ) -> Result<Self, ConnectError> {
        Self::builder(url).connect(caches).await
    }

    /// Like [`connect`](Self::connect), with options.
    pub fn builder(url: impl AsRef<str>) -> DbBuilder {
        DbBuilder {
            url: url.as_ref().to_owned(),
            pool: None,
            max_write_wait: Duration::from_secs(1),
        }
    }

    /// Begins a transaction.
    ///
    /// # Errors
    ///
    /// Those of the pool and the database.
    pub async fn begin(&self) -> sqlx::Result<Transaction> {
        Transaction::begin(Arc::clone(&self.0), None).await
    }

    /// Begins a transaction with a statement such as `BEGIN ISOLATION LEVEL SERIALIZABLE`.
    ///
    /// # Errors
    ///
    /// Those of the pool and the database.
    pub async fn begin_with(&self, statement: impl SqlSafeStr) -> sqlx::Result<Transaction> {
        Transaction::begin(Arc::clone(&self.0), Some(statement.into_sql_str())).await
    }

    /// The queries that this instance has run since the last migration, in the order of their text.
    #[must_use]
    pub fn statements(&self) -> Vec<StatementReport> {
        let schema = self.0.schemas.latest();
        let analyses = schema.iter().flat_map(|it| it.analyses.iter());
        let reports = analyses
            .filter_map(|(key, it)| Some(StatementReport::new(key.sql.as_str(), it.get()?)));
        let mut reports: Vec<_> = reports.collect();
        reports.sort_unstable();
        reports.dedup();
        reports
    }
}

impl DbBuilder {
    /// Runs the statements on `pool`, which must reach the same database as the URL. The feed still
    /// connects by the URL.
    pub fn pool(mut self, pool: PgPool) -> Self {
        self.pool = Some(pool);
        self
    }

    /// How long a write waits for the feed, 1 s by default. After that it evicts every entry that was
    /// made from the database, and returns.
    pub fn max_write_wait(mut self, limit: Duration) -> Self {
        self.max_write_wait = limit;
        self
    }

    /// # Errors
    ///
    /// As for [`Db::connect`].
    pub async fn connect(self, caches: &CacheManager) -> Result<Db, ConnectError> {
        let pool = match self.pool {
            Some(pool) => pool,
            None => PgPool::connect(&self.url).await?,
        };
        let session = Session::read(&pool).await?;
        if !session.can_create_temporary {
            return Err(ConnectError::NoTemporaryObjects { sql: session.grant });
        }
        let schemas = Arc::new(Schemas::new(caches));
        let feed = DatabaseFeed::start(&self.url, schemas.clone(), caches).await?;
        let is_followed = "SELECT NOT pg_is_in_recovery() AND EXISTS (SELECT FROM pg_publication WHERE pubname = $1)";
        let is_followed = sqlx::query_scalar(is_followed)
            .bind(feed.name())
            .fetch_one(&pool)
            .await;
        if !matches!(is_followed, Ok(true)) {
            // A feed that is only dropped would leave the caches counting it as behind.
            feed.stop();
            return Err(is_followed.map_or_else(Into::into, |_| ConnectError::OtherDatabase));
        }
        Ok(Db(Arc::new(Shared {
            pool,
            caches: caches.clone(),
            tag: tag("@database", feed.name()),
            feed,
            schemas,
            session,
            max_write_wait: self.max_write_wait,
        })))
    }
}

impl<'c> Executor<'c> for &Db {
    type Database = Postgres;

    fn fetch_many<'e, 'q: 'e, E>(self, query: E) -> Steps<'e>
    where
        'c: 'e,
        E: 'q + Execute<'q, Postgres>,
    {
        run(Arc::clone(&self.0), Query::new(query))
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
        self.0.pool.prepare_with(sql, types)
    }

    fn describe<'e>(self, sql: SqlStr) -> BoxFuture<'e, sqlx::Result<Describe<Postgres>>>
    where
        'c: 'e,
    {
        self.0.pool.describe(sql)
    }
}

impl fmt::Debug for Db {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Db")
            .field("feed", &self.0.feed.name())
            .finish_non_exhaustive()
    }
}

// The URL may have a password.
impl fmt::Debug for DbBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DbBuilder").finish_non_exhaustive()
    }
}
