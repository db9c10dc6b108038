//! How code names a cache: by a string, which takes any key and value, or by a declaration, which
//! takes only its own.

use serde::Serialize;

use super::key_part::Encodable;
use super::tags::Tags;
use crate::config::Settings;
use crate::entry::DeclaredRules;
use crate::entry::key::{EncodedKey, HiddenFields, KeyError, ShowParts, as_given};
use crate::instance::Binding;
#[cfg(any(feature = "bloom", feature = "write-behind"))]
use crate::store::Key;
use crate::store::Target;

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

    /// Shows the parts as the declaration has them, or else as the caller does.
    #[doc(hidden)]
    #[inline]
    fn show(key: &K, fields: &mut HiddenFields, by_caller: ShowParts<K>) {
        by_caller(key, fields);
    }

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
    prefix: &'a str,
    empty: &'a mut EncodedKey,
}

/// Whether a key would encode.
#[derive(Debug)]
pub struct Encoded(Result<(), KeyError>);

impl KeyEncoder<'_> {
    /// Writes `parts` as the whole key.
    #[inline]
    pub fn encode<K: Serialize + ?Sized>(self, parts: &K) -> Encoded {
        Encoded(self.empty.write(self.prefix, parts))
    }
}

/// For a key of numbers and text, and for a handle, whose generic code cannot see the traits of a key.
pub fn show_nothing<K: ?Sized>(_: &K, _: &mut HiddenFields) {}

/// Writes `key` after `prefix`, with all that tells it from other keys of the same text.
#[inline]
pub(super) fn write_key<N: KeyedBy<K>, K: ?Sized>(
    (key, show): (&K, ShowParts<K>),
    prefix: &str,
    empty: &mut EncodedKey,
) -> Result<(), KeyError> {
    let Encoded(written) = N::encode(key, KeyEncoder { prefix, empty });
    let types = std::any::type_name::<(N, &K)>().as_ptr().addr();
    empty.add_hidden_fields([types, show as usize], &|fields| N::show(key, fields, show));
    written
}

/// `None` if nothing can be stored under the key.
#[cfg(feature = "bloom")]
pub(super) fn encode_key<N: KeyedBy<K>, K: ?Sized>(binding: &Binding, key: &K) -> Option<Key> {
    Some(
        encode_for_entry::<N, K>(binding, key, show_nothing)
            .ok()?
            .to_key(),
    )
}

/// What an evict of `key` must name: nothing if it will not encode, and each spelling if it has two.
pub(super) fn encode_targets<N: KeyedBy<K>, K: ?Sized>(binding: &Binding, key: &K) -> Vec<Target> {
    let encode = || {
        let (prefix, mut encoded) = (&binding.cache.prefix, EncodedKey::empty());
        let Encoded(written) = N::encode(
            key,
            KeyEncoder {
                prefix,
                empty: &mut encoded,
            },
        );
        written
            .inspect_err(|&error| binding.cache.mistakes.report_unencodable_key(error))
            .ok()?;
        Some(encoded)
    };
    let first = encode();
    let has_two = first.as_ref().is_some_and(EncodedKey::has_two_spellings);
    let second = has_two.then(|| as_given(encode)).flatten();
    first
        .iter()
        .chain(&second)
        .map(|it| Target::Key(it.to_key()))
        .collect()
}

/// The key of a pending write, which is known by its text alone.
#[cfg(feature = "write-behind")]
pub(super) fn encode_pending_key<N: KeyedBy<K>, K: crate::entry::Value>(
    binding: &Binding,
    key: &K,
) -> Result<Key, KeyError> {
    use crate::entry::{Owner, codec};

    let encode = |key: &K| encode_storable::<N, K>(binding, key, show_nothing);
    // The sink gets a decoded copy, so one that looks different has lost a field.
    let owner_of_copy = || {
        let policy = binding.policy();
        let payload = codec::encode(key, policy.codec, policy.max_value_bytes).ok()?;
        Some(
            encode(&codec::decode_pending(&payload).ok()?)
                .ok()?
                .owner(Owner::ANY),
        )
    };
    let checked = encode(key).and_then(|encoded| {
        let owner = encoded.owner(Owner::ANY);
        let loses_field = owner != Owner::ANY && owner_of_copy().is_some_and(|it| it != owner);
        if encoded.is_ambiguous() || loses_field {
            return Err(KeyError::Ambiguous);
        }
        Ok(encoded.to_key())
    });
    checked.inspect_err(|&error| binding.cache.mistakes.report_unencodable_key(error))
}

/// The key under which to read or store an entry. If there can be none, a put must evict the targets
/// that this gives instead.
pub(super) fn encode_for_entry<N: KeyedBy<K>, K: ?Sized>(
    binding: &Binding,
    key: &K,
    show: ShowParts<K>,
) -> Result<EncodedKey, Vec<Target>> {
    encode_storable::<N, K>(binding, key, show).map_err(|error| {
        binding.cache.mistakes.report_unencodable_key(error);
        match error {
            KeyError::TwoSpellings => encode_targets::<N, K>(binding, key),
            _ => Vec::new(),
        }
    })
}

fn encode_storable<N: KeyedBy<K>, K: ?Sized>(
    binding: &Binding,
    key: &K,
    show: ShowParts<K>,
) -> Result<EncodedKey, KeyError> {
    let mut encoded = EncodedKey::empty();
    write_key::<N, K>((key, show), &binding.cache.prefix, &mut encoded)?;
    if encoded.has_two_spellings() {
        return Err(KeyError::TwoSpellings);
    }
    Ok(encoded)
}
