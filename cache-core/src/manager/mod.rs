//! The manager: an application's handle on its instance, and the instance's background task.

mod audits;
mod bindings;
mod blocking;
mod builder;
mod current;
mod feeds;
mod handle;
#[cfg(any(feature = "metrics", feature = "prometheus"))]
mod metrics;
mod readers;
mod sites;
mod sweeper;
mod worker;

pub use builder::{BuildError, CacheManagerBuilder};
pub use current::InstallError;
pub use feeds::FleetId;
pub use handle::CacheManager;
pub(crate) use sites::SiteId;
