//! A two-level cache for async services.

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
pub use stats::{CacheStats, Latency, Stats};
#[doc(hidden)]
pub use typed::private as __private;
pub use typed::{
    Cache, Errors, Invalidate, Loaded, Progress, Readiness, Tags, Warmup, WarmupState,
};
pub use value::Value;
pub use write::{Transaction, transaction};
