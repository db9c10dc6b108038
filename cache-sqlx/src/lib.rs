//! Cached functions whose queries invalidate themselves, for sqlx on PostgreSQL.
//!
//! ```no_run
//! use cache_core::cacheable;
//! use cache_sqlx::Db;
//!
//! #[cacheable(cache = "labels", key = id)]
//! async fn label(db: &Db, id: i64) -> sqlx::Result<Option<(String, i32)>> {
//!     let sql = "SELECT b.name, p.cents FROM products p JOIN brands b ON b.id = p.brand WHERE p.id = $1";
//!     sqlx::query_as(sql).bind(id).fetch_optional(db).await
//! }
//!
//! # async fn run(caches: cache_core::CacheManager) -> Result<(), Box<dyn std::error::Error>> {
//! let db = Db::connect("postgres://app@localhost/shop", &caches).await?;
//! label(&db, 7).await?;
//! // The labels of that brand's products are gone when this returns, and no others.
//! sqlx::query("UPDATE brands SET name = 'Apex' WHERE id = 1").execute(&db).await?;
//! # Ok(()) }
//! ```
//!
//! `docs/sql.md` in the repository says what the server needs, and what is never stored.

// Each of these imports only those after it: db, transaction, run, write, shared, report, schema,
// analysis, statement, tags, error.
mod analysis;
mod db;
mod error;
mod report;
mod run;
mod schema;
mod shared;
mod statement;
mod tags;
mod transaction;
mod write;

pub use db::{Db, DbBuilder};
pub use error::ConnectError;
pub use report::StatementReport;
pub use transaction::{Connection, Transaction};
