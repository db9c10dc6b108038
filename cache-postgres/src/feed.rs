//! Describing a feed, starting it, and keeping it running.

use std::fmt;
use std::sync::Arc;

use cache_core::store::{Group, Target};
use cache_core::{CacheManager, CacheName, FeedReporter, Invalidate};

use crate::error::FeedError;
use crate::follow::{Feed, Report, Task};
use crate::row::{Change, Row};
use crate::setup::FeedName;
use crate::table::Table;
use crate::wire::Server;

/// Adds a clear of one cache.
type ClearCache = Box<dyn Fn(Invalidate) -> Invalidate + Send + Sync>;

/// The tables to follow, and what a change to each outdates.
#[must_use = "it does nothing until it is started"]
pub struct ChangeFeed {
    server: Server,
    name: Option<String>,
    tables: Vec<Table>,
    covered: Vec<(String, ClearCache)>,
}

impl ChangeFeed {
    /// Takes a `postgres://` URL with the meaning that libpq gives it, and does not connect yet. Of
    /// several hosts it uses the primary.
    ///
    /// # Errors
    ///
    /// If the URL is malformed, has a parameter that the feed cannot honour, or names a certificate
    /// that cannot be read.
    pub fn new(url: impl AsRef<str>) -> Result<Self, FeedError> {
        Ok(Self {
            server: Server::parse(url.as_ref())?,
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
    /// # Errors
    ///
    /// If PostgreSQL is out of reach, or a setting, a right, a table or a column is wrong. The
    /// error has the [SQL](FeedError::sql) to run, where there is any.
    pub async fn start(mut self, caches: &CacheManager) -> Result<RunningFeed, FeedError> {
        self.check_tables()?;
        self.assign_caches(caches)?;
        let name = match &self.name {
            Some(name) => FeedName::new(name)?,
            None => FeedName::derive(
                &caches.namespace().unwrap_or_default(),
                self.server.database(),
            ),
        };
        let reporter = Arc::new(caches.register_feed(name.as_str()));
        let feed = Feed {
            report: Report::new(&name, &reporter),
            name: name.clone(),
            server: self.server,
            tables: self.tables,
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
