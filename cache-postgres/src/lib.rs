//! Invalidates the caches of `cache-core` from PostgreSQL's log, so that no committed change is
//! missed, whoever made it and whichever process died.
//!
//! ```no_run
//! # async fn run(caches: cache_core::CacheManager) -> Result<(), cache_postgres::FeedError> {
//! let feed = cache_postgres::ChangeFeed::new("postgres://app@localhost/shop")?
//!     .table("products", ["tenant", "id"], |(tenant, id): (String, i64), invalidate| {
//!         invalidate.key("products", &(tenant, id))
//!     })
//!     .start(&caches)
//!     .await?;
//! # Ok(()) }
//! ```
//!
//! Every instance starts the feed, and one of each fleet reads the log. `docs/postgres.md` in the
//! repository says what the server needs.

// Each of these imports only those after it: feed, follow, setup, follower, table, row, wire, error.
mod error;
mod feed;
mod follow;
mod follower;
mod row;
mod setup;
mod table;
mod wire;

pub use error::FeedError;
pub use feed::{ChangeFeed, RunningFeed};
pub use row::{Change, Column, Row};

/// What `cache-sqlx` calls. It is no part of the interface.
#[doc(hidden)]
pub mod __sql {
    pub use crate::feed::DatabaseFeed;
    pub use crate::follower::{
        Collation, ColumnSchema, Follower, IndexSchema, Rule, Schema, TableSchema,
    };
    pub use crate::wire::pgoutput::{Change, Field, RelationColumn};
}
