//! The state of one instance and of each of its caches, and the steps that reads and writes share.

mod binding;
mod cache;
mod caches;
mod draft;
mod floor;
mod key_history;
mod mistakes;
mod pending;
mod publish;
mod read_sites;
mod state;
mod tag_waiters;
mod view;

pub(crate) use binding::Binding;
pub(crate) use cache::CacheState;
pub(crate) use caches::{Caches, MAX_CACHES};
pub(crate) use draft::{Draft, Provenance, note_followed_reads};

pub(crate) use floor::{FeedCheck, TRUSTED_FRACTION};
pub(crate) use key_history::Causes;
pub(crate) use mistakes::Function;
pub(crate) use pending::{PendingValue, PendingValues};
pub use publish::Delivery;
pub(crate) use publish::ReadyPut;
pub use read_sites::{CacheSpec, ReadSite, SiteCache};
pub(crate) use state::{Instance, KeepOpen};
pub(crate) use view::{BoundCache, CacheView};
