//! What `cache-cli` calls. It is not part of the interface, so that crate pins this one's version.

use std::sync::Arc;

use crate::entry::key;
pub use crate::entry::summary::EntrySummary;
use crate::instance::Delivery;
use crate::manager::CacheManager;
pub use crate::queries::describe_rows;
use crate::store::Target;

/// A namespace or the name of a cache, as the store has it.
#[must_use]
pub fn escape(name: &str) -> Arc<str> {
    key::escape(name)
}

/// `part` as the store has it in a key. `None` if it is too long to be kept whole.
#[must_use]
pub fn key_part(part: &impl serde::Serialize) -> Option<String> {
    let mut key = key::EncodedKey::empty();
    key.write("", part).ok()?;
    Some(key.as_str().to_owned()).filter(|it| !it.contains('|'))
}

/// How a decimal or an instant that is typed as `text` is spelt in a key, if that is otherwise.
#[must_use]
pub fn respelled(text: &str) -> Option<String> {
    key::respell_any(text)
}

/// Whether `text` is not empty, and has only characters that the library writes in a key or a tag.
#[must_use]
pub fn is_spelt_as_key(text: &str) -> bool {
    super::explain::is_spelt_as_key(text)
}

/// The key with these parts, which are each written as in the store. `None` if no key looks like that.
#[must_use]
pub fn join_key(parts: &[String]) -> Option<String> {
    let whole = parts.join(":");
    is_spelt_as_key(&whole).then(|| key::shortened(&whole))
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
