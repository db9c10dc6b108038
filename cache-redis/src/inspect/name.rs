//! Tells what a Redis key is from its name.

use cache_core::store::Key;

/// A SCAN pattern for the control hash of any namespace.
pub(super) const ANY_CONTROL: &str = "*:{*}:control";

/// What a Redis key is, going by its name. Caches and namespaces are in their escaped form.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Name {
    /// The slot of a cache key.
    Slot(Key),
    /// The stamp of this cache.
    CacheStamp(String),
    /// The pending writes of this cache.
    PendingWrites(String),
    /// The control hash of this namespace.
    Control(String),
}

impl Name {
    /// Undoes what `Keyspace` does. `None` for any other key, and for a tag's stamp.
    pub(crate) fn parse(name: &str) -> Option<Self> {
        let (namespace, rest) = name.split_once(':')?;
        let Some(rest) = rest.strip_prefix('{') else {
            return rest.contains(':').then(|| Self::Slot(Key::new(rest)));
        };
        let (in_braces, rest) = rest.strip_prefix(namespace)?.split_once("}:")?;
        Some(match (in_braces, rest) {
            ("", "control") => Self::Control(namespace.into()),
            ("", _) => Self::CacheStamp(rest.strip_prefix("cache:")?.into()),
            (_, "behind1:rows") => Self::PendingWrites(in_braces.strip_prefix(':')?.into()),
            _ => return None,
        })
    }
}
