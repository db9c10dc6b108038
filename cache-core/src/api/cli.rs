//! What `cache-cli` calls. It is not part of the interface, so that crate pins this one's version.

use std::sync::Arc;

pub use super::explain::is_spelt_as_key;
use crate::entry::key;
pub use crate::entry::summary::EntrySummary;
use crate::instance::Delivery;
use crate::manager::CacheManager;
use crate::store::Target;

/// A namespace or the name of a cache, as the store has it.
#[must_use]
pub fn escape(name: &str) -> Arc<str> {
    key::escape(name)
}

/// Evicts `targets`, which are named as in the store.
///
/// A tool cannot know whether the fleet has strict caches, so it assumes so. In the first seconds of an
/// epoch it then waits for the leases that the store has forgotten.
pub async fn evict(manager: &CacheManager, targets: Vec<Target>) -> Delivery {
    if let Some(l2) = &manager.instance().l2 {
        l2.subscriber.leases.note_use();
    }
    manager.invalidate().with(targets).await
}

/// The pending writes of every cache, without their types.
#[cfg(feature = "write-behind")]
#[must_use]
pub fn pending_writes(manager: &CacheManager) -> Option<&dyn crate::store::behind::PendingWrites> {
    let l2 = manager.instance().l2.as_ref()?;
    l2.client.session.pending_writes()
}
