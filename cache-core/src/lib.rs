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
//! | Annotate functions | [`cacheable`], [`cache_put`], [`cache_evict`], [`declare_cache`] |
//! | Do the same without macros | [`Cache`], [`Invalidate`] |
//! | Set TTLs and limits | [`Config`], [`Settings`] |
//! | Add an L2 | [`CacheManagerBuilder::store`], with `cache-redis` or a [`MemoryStore`] |
//! | Act after a commit | [`transaction`] |
//! | Watch it | [`CacheManager::stats`], [`CacheManager::health`] |
//!
//! The manual is in the repository's `docs` folder.

mod attention;
#[cfg(feature = "write-behind")]
pub mod behind;
mod binding;
#[cfg(feature = "bloom")]
mod census;
mod clock;
mod codec;
mod config;
mod context;
mod deliver;
mod draft;
mod entry;
mod explain;
mod health;
mod inherit;
mod instance;
mod key;
mod l2;
#[cfg(feature = "write-behind")]
mod lane;
mod link;
mod local;
mod manager;
mod memory;
#[cfg(any(feature = "metrics", feature = "prometheus"))]
mod metrics;
mod origin;
mod outcome;
mod queue;
mod read;
mod stamp;
mod stats;
pub mod store;
mod typed;
mod value;
mod write;

pub use cache_macros::{cache_evict, cache_put, cacheable, declare_cache};
pub use clock::{Clock, ManualClock};
pub use codec::Codec;
pub use config::{Config, ConfigError, Consistency, L1Policy, Settings};
pub use context::{Level, ReadInfo, ReadMode, with_info};
pub use deliver::Delivery;
pub use explain::{Explanation, Sighting};
pub use health::{Health, State};
pub use inherit::inherit;
pub use key::Secret;
pub use manager::{BuildError, CacheManager, CacheManagerBuilder, InstallError};
pub use memory::MemoryStore;
pub use origin::{LoadError, LoadErrorKind};
pub use stats::{CacheStats, Latency, Stats, TagStats};
#[doc(hidden)]
pub use typed::private as __private;
pub use typed::{
    Cache, CacheName, Errors, ErrorsOf, Holds, Invalidate, KeyedBy, Loaded, Progress, Readiness,
    Tags, Warmup, WarmupState,
};
pub use value::Value;
pub use write::{Effects, transaction};
