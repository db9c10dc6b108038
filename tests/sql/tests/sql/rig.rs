//! A service whose one cached function runs any query.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use cache_core::{CacheManager, cacheable};
use cache_postgres_tests::Postgres;
use cache_sqlx::Db;
use cache_sqlx_tests::{connect, manager, print};
use serde::Serialize;
use sqlx::{AssertSqlSafe, Executor, PgPool};

#[derive(Clone, Debug, Serialize)]
pub(crate) enum Argument {
    Int(Option<i32>),
    Ints(Vec<i32>),
    Text(String),
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Query {
    pub(crate) sql: String,
    pub(crate) arguments: Vec<Argument>,
}

impl Query {
    /// The arguments follow ` <- `, and are written as `1; null; {1,2}; text`.
    pub(crate) fn new(text: &str) -> Self {
        let (sql, arguments) = text.split_once(" <- ").unwrap_or((text, ""));
        let argument = |it: &str| match (it.parse(), it.strip_prefix('{')) {
            (Ok(number), _) => Argument::Int(Some(number)),
            (_, Some(list)) => {
                Argument::Ints(list.split([',', '}']).flat_map(str::parse).collect())
            }
            _ if it == "null" => Argument::Int(None),
            _ => Argument::Text(it.to_owned()),
        };
        let arguments = arguments.split("; ").filter(|it| !it.is_empty());
        Self {
            sql: sql.to_owned(),
            arguments: arguments.map(argument).collect(),
        }
    }

    /// The rows are sorted, unless the outermost query orders them.
    pub(crate) async fn run(
        &self,
        db: impl Executor<'_, Database = sqlx::Postgres>,
    ) -> sqlx::Result<Vec<String>> {
        let mut query = sqlx::query(AssertSqlSafe(&*self.sql));
        for argument in &self.arguments {
            query = match argument {
                Argument::Int(it) => query.bind(it),
                Argument::Ints(it) => query.bind(it),
                Argument::Text(it) => query.bind(it),
            };
        }
        let mut rows: Vec<_> = query.fetch_all(db).await?.iter().map(print).collect();
        if self
            .sql
            .rsplit_once("ORDER BY")
            .is_none_or(|(_, rest)| rest.contains(')'))
        {
            rows.sort_unstable();
        }
        Ok(rows)
    }
}

#[cacheable(cache = "rows", key = query)]
pub(crate) async fn rows(db: &Db, query: &Query) -> sqlx::Result<Vec<String>> {
    query.run(db).await
}

#[derive(Clone)]
pub(crate) struct Instance {
    pub(crate) caches: CacheManager,
    pub(crate) db: Db,
}

impl Instance {
    pub(crate) async fn start(url: &str, redis: Option<&str>, config: &str) -> Self {
        let caches = manager(redis, config).await;
        let db = connect(url, None, &caches).await;
        Self { caches, db }
    }

    pub(crate) async fn read(&self, query: &Query) -> Vec<String> {
        let read = self.caches.scope(rows(&self.db, query)).await;
        read.unwrap_or_else(|error| panic!("{query:?}: {error}"))
    }

    /// Whether reading `query` costs a load.
    pub(crate) async fn loads(&self, query: &Query) -> bool {
        let before = self.count("rows");
        self.read(query).await;
        self.count("rows") > before
    }

    pub(crate) fn count(&self, cache: &str) -> u64 {
        self.caches.stats().cache(cache).map_or(0, |it| it.loads)
    }

    pub(crate) async fn write(&self, sql: &str) {
        let written = self.db.execute(AssertSqlSafe(sql)).await;
        written.unwrap_or_else(|error| panic!("{sql}: {error}"));
    }

    /// Returns once every commit so far has reached this instance.
    pub(crate) async fn catch_up(&self) {
        self.write("DELETE FROM nothing").await;
    }
}

/// A server, and a pool that knows nothing of any cache.
pub(crate) struct Database {
    pub(crate) pool: PgPool,
    pub(crate) server: Postgres,
}

impl Database {
    pub(crate) async fn start(schema: &str) -> Self {
        // A transaction of autovacuum's could delay the clear that follows a new slot.
        let server = Postgres::start("autovacuum = off\njit = off");
        let pool = PgPool::connect(&server.url()).await.unwrap();
        let database = Self { pool, server };
        database
            .run("CREATE TABLE nothing (id int PRIMARY KEY)")
            .await;
        database.run(schema).await;
        database
    }

    /// An instance without a store.
    pub(crate) async fn instance(&self) -> Instance {
        Instance::start(&self.server.url(), None, "").await
    }

    /// A process that leads the feed, and that can be killed. It comes before any instance.
    pub(crate) async fn leader_process(&self, redis: &str) -> Child {
        // With a lasting slot the next leader goes on without a clear, which could hide a loss.
        self.run("ALTER SYSTEM SET max_slot_wal_keep_size = '1GB'")
            .await;
        self.server.restart();
        let mut leader = Command::new(env!("CARGO_BIN_EXE_sql-leader"));
        let leader = leader
            .args([&self.server.url(), redis])
            .stdin(Stdio::piped());
        let mut leader = leader.stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(leader.stdout.take().unwrap()).lines();
        lines.next().unwrap().unwrap();
        leader
    }

    pub(crate) async fn run(&self, sql: &str) {
        let done = self.pool.execute(AssertSqlSafe(sql)).await;
        done.unwrap_or_else(|error| panic!("{sql}: {error}"));
    }

    pub(crate) async fn read(&self, query: &Query) -> Vec<String> {
        let read = query.run(&self.pool).await;
        read.unwrap_or_else(|error| panic!("{query:?}: {error}"))
    }
}
