//! What an instance knows of the database's schema, and the analyses that rest on that.
//!
//! Each migration makes the feed clear the namespace. So a schema that was read after this instance's
//! last clear is either current, or a further clear will remove all that was loaded under it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use cache_core::__sql::TagWatch;
use cache_core::CacheManager;
use cache_core::store::{Group, Invalidation, Target};
use cache_postgres::__sql::{DatabaseFeed, Follower, RelationColumn, Rule, TableSchema};
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use tokio::time::timeout;

use crate::analysis::{Analysis, Tables};
use crate::statement::Signature;
use crate::tags::{RowRule, Table, tag};

/// About how much memory the analyses may take.
const MAX_BYTES: u64 = 32 << 20;

const READ_TIMEOUT: Duration = Duration::from_secs(10);

/// After a read has failed, statements do without a schema for this long.
const RETRY_PAUSE: Duration = Duration::from_secs(5);

pub(crate) struct Schema {
    fingerprint: String,
    /// Every entry that is loaded under this schema has it.
    pub(crate) tag: Group,
    pub(crate) tables: Tables,
    pub(crate) analyses: moka::sync::Cache<Signature, Arc<OnceCell<Analysis>>>,
}

pub(crate) struct Schemas {
    caches: CacheManager,
    state: Mutex<State>,
    /// Held while the schema is read. It has the time of the last failure.
    reading: tokio::sync::Mutex<Option<Instant>>,
}

#[derive(Default)]
struct State {
    /// With a watch from before it was read, which a clear sets off.
    known: Option<(Arc<Schema>, TagWatch)>,
    /// The latest that this instance has seen.
    fingerprint: String,
}

impl Schemas {
    pub(crate) fn new(caches: &CacheManager) -> Self {
        Self {
            caches: caches.clone(),
            state: Mutex::default(),
            reading: tokio::sync::Mutex::default(),
        }
    }

    /// `None` if it cannot be read.
    pub(crate) async fn current(&self, feed: &DatabaseFeed) -> Option<Arc<Schema>> {
        if let Some(schema) = self.valid() {
            return Some(schema);
        }
        let mut failed_at = self.reading.lock().await;
        let valid = self.valid();
        if valid.is_some() || failed_at.is_some_and(|it| it.elapsed() < RETRY_PAUSE) {
            return valid;
        }
        let watch = TagWatch::begin(&self.caches, tag("@schema", "@cleared"));
        let read = timeout(READ_TIMEOUT, feed.read_schema()).await;
        let Ok(Ok(read)) = read else {
            let cause = read.ok().and_then(Result::err).map(|it| it.to_string());
            tracing::warn!(
                cause,
                "the schema could not be read, so no query's result is stored"
            );
            *failed_at = Some(Instant::now());
            return None;
        };
        self.note_fingerprint(&read.fingerprint);
        let schema = self.latest().unwrap_or_else(|| Arc::new(Schema::new(read)));
        self.state.lock().known = Some((Arc::clone(&schema), watch));
        Some(schema)
    }

    /// The last that was read, unless a migration is known to have come since.
    pub(crate) fn latest(&self) -> Option<Arc<Schema>> {
        self.state.lock().known.as_ref().map(|it| Arc::clone(&it.0))
    }

    pub(crate) fn fingerprint(&self) -> String {
        self.state.lock().fingerprint.clone()
    }

    /// Has the next statement read the schema anew.
    pub(crate) fn forget(&self) {
        self.state.lock().known = None;
    }

    /// `None` if it has to be read first.
    pub(crate) fn valid(&self) -> Option<Arc<Schema>> {
        let state = self.state.lock();
        let (schema, watch) = state.known.as_ref()?;
        (!watch.is_invalidated()).then(|| Arc::clone(schema))
    }
}

impl Follower for Schemas {
    fn rule(&self, table: &TableSchema, columns: &[RelationColumn]) -> Box<dyn Rule> {
        Box::new(RowRule::new(table, columns))
    }

    /// An index can come and go between two looks of the leader's, which then never clears. So an
    /// instance that has seen a schema end evicts what was loaded under it.
    fn note_fingerprint(&self, fingerprint: &str) {
        let mut state = self.state.lock();
        fingerprint.clone_into(&mut state.fingerprint);
        if let Some((ended, _)) = state.known.take_if(|it| it.0.fingerprint != fingerprint) {
            let (caches, evict) = (self.caches.clone(), Target::Group(ended.tag.clone()));
            tokio::spawn(async move {
                caches
                    .apply_invalidations(vec![Invalidation::Evict(evict)])
                    .await
            });
        }
    }
}

impl Schema {
    fn new(read: cache_postgres::__sql::Schema) -> Self {
        let mut tables = HashMap::new();
        for schema in &read.tables {
            let table = Arc::new(Table::new(schema));
            tables.extend(schema.relations.iter().map(|&it| (it, Arc::clone(&table))));
        }
        // An analysis has several copies of the statement's text.
        let weigh = |it: &Signature, _: &_| {
            let bytes = 4096 + 8 * it.sql.as_str().len() + it.types.len();
            bytes.try_into().unwrap_or(u32::MAX)
        };
        Self {
            tag: tag("@schema", read.fingerprint.get(..16).unwrap_or_default()),
            fingerprint: read.fingerprint,
            tables,
            analyses: moka::sync::Cache::builder()
                .max_capacity(MAX_BYTES)
                .weigher(weigh)
                .build(),
        }
    }
}
