//! What the clones of a `Db` and its transactions share.

use std::sync::Arc;
use std::time::Duration;

use cache_core::CacheManager;
use cache_core::store::Group;
use cache_postgres::__sql::DatabaseFeed;
use sqlx::PgPool;

use crate::analysis::Session;
use crate::schema::Schemas;

pub(crate) struct Shared {
    pub(crate) pool: PgPool,
    pub(crate) caches: CacheManager,
    pub(crate) feed: DatabaseFeed,
    pub(crate) schemas: Arc<Schemas>,
    pub(crate) session: Session,
    /// Every entry that is made from this database has it.
    pub(crate) tag: Group,
    pub(crate) max_write_wait: Duration,
}
