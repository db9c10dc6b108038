//! The state of one instance and of each of its caches, and the steps that reads and writes share.

mod binding;
#[cfg(feature = "bloom")]
mod bloom;
mod cache;
mod caches;
pub(crate) mod draft;
mod key_lengths;
pub(crate) mod publish;
mod state;

pub(crate) use binding::Binding;
#[cfg(feature = "bloom")]
pub(crate) use bloom::FilterBuild;
pub(crate) use cache::{CacheState, FlightGuard, Poisoned};
pub(crate) use caches::{Caches, MAX_CACHES};
pub use publish::Delivery;
pub(crate) use state::Instance;
