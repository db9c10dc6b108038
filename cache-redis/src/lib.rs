//! The Redis store of `cache-core`: standalone, Sentinel or Cluster, on Redis 6.2 to 8 and Valkey.
//!
//! ```
//! use cache_redis::RedisStore;
//!
//! // Give this to the manager's builder. Nothing connects until the manager is built.
//! let store = RedisStore::new("redis://127.0.0.1:6379")?;
//! # Ok::<(), cache_core::store::StoreError>(())
//! ```
//!
//! The `tls` feature adds `rediss://` URLs.

mod connection;
mod credentials;
mod error;
mod format;
#[cfg(feature = "cli")]
mod inspect;
#[cfg(test)]
mod proptest_config;
mod redis_url;
mod script;
mod session;
mod store;
mod tasks;
mod topology;

pub use credentials::Credentials;
pub use store::{RedisStore, RedisStoreBuilder};

/// What `cache-cli` calls. It is not part of the interface, so that crate pins this one's version.
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod __cli {
    pub use crate::inspect::{Broadcasts, Control, Inspector, Name, Scan, Slot, SlotStart};
}
