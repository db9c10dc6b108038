//! Describing a feed, starting it, and keeping it running.

use std::fmt;
use std::sync::Arc;

use cache_core::store::{Group, Target};
use cache_core::{CacheManager, CacheName, FeedReporter, Invalidate};

use crate::error::FeedError;
use crate::follow::{Feed, Report, Task};
use crate::follower::{Follower, Request, Schema};
use crate::row::{Change, Row};
use crate::setup::{Catalog, FeedName};
use crate::table::Table;
use crate::wire::{Connection, Server};

/// Adds a clear of one cache.
type ClearCache = Box<dyn Fn(Invalidate) -> Invalidate + Send + Sync>;

/// The tables to follow, and what a change to each outdates.
#[must_use = "it does nothing until it is started"]
pub struct ChangeFeed {
    server: Arc<Server>,
    name: Option<String>,
    tables: Vec<Table>,
    covered: Vec<(String, ClearCache)>,
}

impl ChangeFeed {
    /// Takes a `postgres://` URL with the meaning that libpq gives it, and does not connect yet. Of
    /// several hosts it uses the primary.
    ///
    /// For the server it takes `host`, `hostaddr`, `port`, `load_balance_hosts`, `connect_timeout`,
    /// `tcp_user_timeout` and the `keepalives` parameters. For the login it takes `user`, `password`,
    /// `passfile`, `dbname`, `options`, `application_name`, `fallback_application_name` and
    /// `channel_binding`. Logins use SCRAM, MD5, a plain password or a client certificate.
    /// Percent-encode any `@`, `/` or `&` in a password.
    ///
    /// With the `tls` feature it takes `sslmode`, `ssl`, `sslrootcert`, `sslcert`, `sslkey`, `sslsni`,
    /// `sslnegotiation`, `ssl_min_protocol_version` and `ssl_max_protocol_version`. Without a root
    /// file, `verify-full` uses the system's roots. It refuses `service`, revocation lists, and the
    /// environment variables that it cannot honour, such as `PGSERVICE`.
    ///
    /// # Errors
    ///
    /// If the URL is malformed, has a parameter that the feed cannot honour, or names a certificate
    /// that cannot be read.
    pub fn new(url: impl AsRef<str>) -> Result<Self, FeedError> {
        Ok(Self {
            server: Arc::new(Server::parse(url.as_ref())?),
            name: None,
            tables: Vec::new(),
            covered: Vec::new(),
        })
    }

    /// Follows a table, given as `name` or `schema.name`. Names are exact, and need no quotes.
    ///
    /// `describe` gets the `columns` of a changed row, and adds what that row outdates. It is called
    /// for the old row and for the new one, or once if those columns did not change. It may be
    /// called again for the same change, also with a value in another spelling, and must not block.
    pub fn table<R: Row<N>, const N: usize>(
        mut self,
        table: &str,
        columns: [&str; N],
        describe: impl Fn(R, Invalidate) -> Invalidate + Send + Sync + 'static,
    ) -> Self {
        self.tables.push(Table::by_row(table, columns, describe));
        self
    }

    /// Like [`table`](Self::table), with one call for each change. `describe` learns the operation,
    /// and sees the old and the new row together.
    pub fn changes<R: Row<N>, const N: usize>(
        mut self,
        table: &str,
        columns: [&str; N],
        describe: impl Fn(Change<R>, Invalidate) -> Invalidate + Send + Sync + 'static,
    ) -> Self {
        self.tables.push(Table::by_change(table, columns, describe));
        self
    }

    /// Lets the feed clear `cache` in the place of evicting its keys one by one, once it has read
    /// 100,000 rows of `table` and is still behind. Whatever else those rows outdate is evicted as usual.
    pub fn covers(
        mut self,
        table: &str,
        cache: impl CacheName + Clone + Send + Sync + 'static,
    ) -> Self {
        let clear = move |invalidate: Invalidate| invalidate.all(cache.clone());
        self.covered.push((table.to_owned(), Box::new(clear)));
        self
    }

    /// Names the publication and the slots: up to 63 of `a-z`, `0-9` and `_`. The default is made from
    /// the namespace and the database's name. Two services need names of their own only if they share
    /// a namespace, and follow the same columns with different closures.
    pub fn name(mut self, name: &str) -> Self {
        self.name = Some(name.to_owned());
        self
    }

    /// Checks the set-up, creates the publication and the slot if they are missing, and follows in
    /// the background for as long as the result lives. It never changes a table.
    ///
    /// It waits up to 3 s for the feed to catch up. If it has not by then, the caches keep to their
    /// `degraded_ttl` until it has.
    ///
    /// Each instance keeps one ordinary connection, and the leader a replication connection as well.
    /// Leader and standbys may evict keys of the unused cache `cache_feed_probe`, to compare which
    /// shards they reach.
    ///
    /// Updates of a published table fail if it has no replica identity, or from PostgreSQL 18 if that
    /// has an unpublished generated column. The feed then publishes the stored columns, or takes the
    /// table out. While a `VACUUM` or a `CREATE INDEX CONCURRENTLY` prevents that, it stops publishing
    /// updates and deletes, counts as behind, and clears afterwards. It also counts as behind if a
    /// followed table gains an unlogged partition or a table that inherits from it.
    ///
    /// # Errors
    ///
    /// If PostgreSQL is out of reach, or a setting, a right, a table or a column is wrong. The
    /// error has the [SQL](FeedError::sql) to run, where there is any.
    pub async fn start(mut self, caches: &CacheManager) -> Result<RunningFeed, FeedError> {
        self.check_tables()?;
        self.assign_caches(caches)?;
        let name = match &self.name {
            Some(name) => FeedName::new(name)?,
            None => self.default_name(caches),
        };
        self.run(name, None, caches).await
    }

    fn default_name(&self, caches: &CacheManager) -> FeedName {
        let namespace = caches.namespace().unwrap_or_default();
        FeedName::derive(&namespace, self.server.database())
    }

    async fn run(
        self,
        name: FeedName,
        follower: Option<Arc<dyn Follower>>,
        caches: &CacheManager,
    ) -> Result<RunningFeed, FeedError> {
        let reporter = Arc::new(caches.register_feed(name.as_str()));
        let feed = Feed {
            report: Report::new(&name, &reporter),
            name: name.clone(),
            server: self.server,
            tables: self.tables,
            follower,
            caches: caches.clone(),
        };
        let task = Task::start(feed).await;
        Ok(RunningFeed {
            name,
            _task: task.inspect_err(|_| reporter.unregister())?,
            reporter,
        })
    }

    fn check_tables(&self) -> Result<(), FeedError> {
        if self.tables.is_empty() {
            return Err(FeedError::setup("the feed has no table to follow"));
        }
        let is_malformed = |it: &&Table| it.name.is_empty() || it.name.contains('\0');
        match self.tables.iter().find(is_malformed) {
            Some(Table { name, .. }) => Err(FeedError::setup(format!("{name:?} names no table"))),
            None => Ok(()),
        }
    }

    fn assign_caches(&mut self, caches: &CacheManager) -> Result<(), FeedError> {
        for (name, clear) in &self.covered {
            if !self.tables.iter().any(|it| it.name == *name) {
                let message = format!("`covers` names {name:?}, which was not given to `table`");
                return Err(FeedError::setup(message));
            }
            for invalidation in clear(caches.invalidate()).into_invalidations() {
                if let Target::Group(Group::Cache(cache)) = invalidation.target() {
                    let tables = self.tables.iter_mut().filter(|it| it.name == *name);
                    tables.for_each(|it| it.covered.push(Arc::clone(cache)));
                }
            }
        }
        Ok(())
    }
}

impl fmt::Debug for ChangeFeed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tables: Vec<_> = self.tables.iter().map(|it| &it.name).collect();
        f.debug_struct("ChangeFeed")
            .field("server", &self.server)
            .field("tables", &tables)
            .finish_non_exhaustive()
    }
}

/// A feed that has started. [`CacheManager::health`] tells how it is doing.
///
/// Keep it for as long as the caches are in use. Dropping it stops the feed on this instance, which
/// then counts as behind: no entry is served that is older than its `degraded_ttl`.
#[must_use = "the feed stops when this is dropped"]
#[derive(Debug)]
pub struct RunningFeed {
    name: FeedName,
    _task: Task,
    /// The task has only a weak reference, so that health shows a drop at once.
    reporter: Arc<FeedReporter>,
}

impl RunningFeed {
    /// The name of its publication, and its label in metrics.
    #[must_use]
    pub fn name(&self) -> &str {
        self.name.as_str()
    }

    /// Stops the feed on this instance, whose caches go back to their TTLs and to the evicts that
    /// reach them.
    pub fn stop(self) {
        self.reporter.unregister();
    }
}

/// A feed of every table that can be followed, for `cache-sqlx`.
#[derive(Debug)]
pub struct DatabaseFeed {
    running: RunningFeed,
    server: Arc<Server>,
}

impl DatabaseFeed {
    /// # Errors
    ///
    /// As for [`ChangeFeed::start`].
    pub async fn start(
        url: &str,
        follower: Arc<dyn Follower>,
        caches: &CacheManager,
    ) -> Result<Self, FeedError> {
        let feed = ChangeFeed::new(url)?;
        let (name, server) = (feed.default_name(caches), Arc::clone(&feed.server));
        let running = feed.run(name.of_all_tables(), Some(follower), caches);
        let running = running.await?;
        Ok(Self { running, server })
    }

    /// The name of its publication, and the prefix of a [request](Self::request).
    #[must_use]
    pub fn name(&self) -> &str {
        self.running.name()
    }

    /// As [`RunningFeed::stop`].
    pub fn stop(self) {
        self.running.stop();
    }

    /// Reads the followed tables as they are now. The feed's task may be busy, so it has a connection
    /// of its own.
    ///
    /// # Errors
    ///
    /// If PostgreSQL is out of reach.
    pub async fn read_schema(&self) -> Result<Schema, FeedError> {
        let mut sql = Connection::open(&self.server).await?;
        Catalog::prepare(&mut sql, &self.running.name, &[]).await?;
        let mut catalog = Catalog::read(&mut sql).await?;
        catalog.keep_followable();
        Ok(catalog.schema())
    }

    /// A message for `pg_logical_emit_message`, and the tag that the leader evicts once it has
    /// invalidated every commit before that message. Unless `fingerprint` is the leader's own, it
    /// first looks for a migration.
    #[must_use]
    pub fn request(fingerprint: &str) -> (String, Group) {
        let token = &format!("{:032x}", fastrand::u128(..));
        let request = Request { token, fingerprint };
        (request.message(), request.tag())
    }
}
