//! How code names a cache: by a string, which takes any key and value, or by a declaration, which
//! takes only its own.

use serde::Serialize;

use super::key_part::Encodable;
use super::tags::Tags;
use crate::config::Settings;
use crate::entry::DeclaredRules;
use crate::entry::key::{EncodedKey, KeyError};
use crate::instance::Binding;
use crate::store::Key;

/// What names a cache: a `&str`, or a constant made by [`declare_cache`](crate::declare_cache).
///
/// This, [`Holds`] and [`KeyedBy`] are for bounds. Only that macro may implement them.
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not name a cache",
    note = "use a `&str`, or a constant made by `#[declare_cache]`"
)]
pub trait CacheName {
    #[doc(hidden)]
    fn name(&self) -> &str;

    #[doc(hidden)]
    fn settings(&self) -> Settings {
        Settings::new()
    }
}

/// A [`CacheName`] whose values may be `T`.
#[diagnostic::on_unimplemented(
    message = "the cache `{Self}` does not hold `{T}`",
    note = "return the value that its `#[declare_cache]` states, or an `Option` or `Result` of it"
)]
pub trait Holds<T> {}

/// A [`CacheName`] whose keys may be `K`.
#[diagnostic::on_unimplemented(
    message = "`{K}` is not a key of the cache `{Self}`",
    note = "give all the parts that its `#[declare_cache]` states, in that order"
)]
pub trait KeyedBy<K: ?Sized> {
    /// Names the declaration's closures that take tags or a TTL from a value. 0 if it has none.
    #[doc(hidden)]
    const RULES_ID: u64 = 0;

    #[doc(hidden)]
    fn encode(key: &K, encoder: KeyEncoder<'_>) -> Encoded;

    /// Adds the tags that the declaration derives from the key.
    #[doc(hidden)]
    fn tags(_key: &K, _tags: &mut Tags) {}

    /// All the declaration's closures over a value at this key, if it has any.
    #[doc(hidden)]
    #[inline]
    fn rules(_key: &K) -> Option<DeclaredRules> {
        None
    }
}

impl CacheName for &str {
    fn name(&self) -> &str {
        self
    }
}

impl<T> Holds<T> for &str {}

impl<K: Encodable + ?Sized> KeyedBy<K> for &str {
    #[inline]
    fn encode(key: &K, encoder: KeyEncoder<'_>) -> Encoded {
        encoder.encode(key)
    }
}

/// Writes a key after its cache's prefix.
#[derive(Debug)]
pub struct KeyEncoder<'a> {
    pub(super) prefix: &'a String,
    pub(super) empty: &'a mut EncodedKey,
}

/// Whether a key would encode.
#[derive(Debug)]
pub struct Encoded(pub(super) Result<(), KeyError>);

impl KeyEncoder<'_> {
    /// Writes `parts` as the whole key.
    #[inline]
    pub fn encode<K: Serialize + ?Sized>(self, parts: &K) -> Encoded {
        Encoded(self.empty.write(self.prefix, parts))
    }
}

/// `None` if the key will not encode. Nothing can be stored under it then.
pub(super) fn encode_key<N: KeyedBy<K>, K: ?Sized>(binding: &Binding, key: &K) -> Option<Key> {
    Some(encode_with_order::<N, K>(binding, key)?.to_key())
}

/// [`encode_key`] for a pending write, which cannot record the order of a map.
#[cfg(feature = "write-behind")]
pub(super) fn encode_pending_key<N: KeyedBy<K>, K: ?Sized>(
    binding: &Binding,
    key: &K,
) -> Option<Key> {
    let key = encode_with_order::<N, K>(binding, key)?;
    if key.order().is_some() {
        binding.cache.mistakes.report_pending_map_order();
    }
    Some(key.to_key())
}

/// [`encode_key`] for a caller that also needs the key's [`order`](EncodedKey::order).
pub(super) fn encode_with_order<N: KeyedBy<K>, K: ?Sized>(
    binding: &Binding,
    key: &K,
) -> Option<EncodedKey> {
    let (cache, mut encoded) = (&binding.cache, EncodedKey::empty());
    let Encoded(written) = N::encode(
        key,
        KeyEncoder {
            prefix: &cache.prefix,
            empty: &mut encoded,
        },
    );
    written
        .inspect_err(|&error| cache.mistakes.report_unencodable_key(error))
        .ok()?;
    cache
        .mistakes
        .check_spelling(std::any::type_name::<K>(), encoded.as_str());
    Some(encoded)
}
