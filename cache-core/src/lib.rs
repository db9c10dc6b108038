//! A two-level cache for async services: L1 in the process, and an L2 that a fleet shares.
//!
//! ```
//! use cache_core::{CacheManager, cache_evict, cacheable};
//!
//! #[cacheable(cache = "prices", key = id, ttl = "10m")]
//! async fn price(id: u64) -> std::io::Result<Option<u32>> {
//!     Ok(Some(250))
//! }
//!
//! #[cache_evict(cache = "prices", key = id)]
//! async fn set_price(id: u64, cents: u32) {}
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! CacheManager::builder().build().await?.install()?;
//! price(7).await?; // runs the body
//! price(7).await?; // does not
//! set_price(7, 199).await;
//! # Ok(()) }
//! ```
//!
//! | To | See |
//! |---|---|
//! | Annotate functions | [`cacheable`], [`cache_put`], [`cache_evict`], [`declare_cache`], [`declare_tag`] |
//! | Do the same without macros | [`Cache`], [`Invalidate`] |
//! | Set TTLs and limits | [`Config`], [`Settings`] |
//! | Add an L2 | [`CacheManagerBuilder::store`], with `cache-redis` or a [`MemoryStore`] |
//! | Act after a commit | [`transaction`] |
//! | Cache without async code | [`CacheManagerBuilder::build_blocking`], [`transaction_blocking`], [`Inherited`] |
//! | Watch it | [`CacheManager::stats`], [`CacheManager::health`] |
//!
//! The manual is in the repository's `docs` folder.

mod api;
mod audit;
mod config;
mod context;
mod entry;
mod instance;
mod l1;
mod l2;
mod manager;
mod nested;
mod origin;
mod queries;
mod read;
mod runtime;
pub mod store;
mod telemetry;
mod write;
#[cfg(feature = "write-behind")]
mod write_behind;

#[cfg(feature = "write-behind")]
pub use api::behind;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub use api::cli as __cli;
#[doc(hidden)]
pub use api::private as __private;
#[doc(hidden)]
pub use api::sql as __sql;
pub use api::{
    Cache, CacheName, Errors, ErrorsOf, Holds, Inherited, Invalidate, KeyedBy, Loaded, Progress,
    Readiness, Tags, Warmup, WarmupState, inherit,
};
pub use cache_macros::{cache_evict, cache_put, cacheable, declare_cache, declare_tag};
pub use config::{AfterFailover, Codec, Config, ConfigError, Consistency, L1Policy, Settings};
pub use context::{ReadMode, with_info};
pub use entry::{Secret, Value};
pub use instance::Delivery;
pub use manager::{BuildError, CacheManager, CacheManagerBuilder, FleetId, InstallError};
pub use origin::{LoadError, LoadErrorKind};
pub use read::{Explanation, Sighting};
pub use runtime::{Clock, ManualClock};
pub use store::memory::MemoryStore;
pub use telemetry::{
    CacheStats, FeedHealth, FeedReporter, Health, Latency, Level, MissCauses, ReadInfo, State,
    Stats, TagStats,
};
pub use write::{Effects, transaction, transaction_blocking};
