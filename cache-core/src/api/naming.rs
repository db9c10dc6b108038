//! How code names a cache: by a string, which takes any key and value, or by a declaration, which
//! takes only its own.

#![allow(
    missing_docs,
    missing_debug_implementations,
    reason = "only generated code uses these"
)]

use std::borrow::Cow;
use std::sync::Arc;

use serde::Serialize;

use super::tags::Tags;
use crate::config::Settings;
use crate::entry::key::{EncodedKey, KeyError};
use crate::instance::Binding;
use crate::store;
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
    #[doc(hidden)]
    fn encode(key: &K, encoder: KeyEncoder<'_>) -> Key;

    /// Adds the tags that the declaration derives from the key.
    #[doc(hidden)]
    fn tags(_key: &K, _tags: &mut Tags) {}
}

#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be part of a key or tag",
    note = "derive `Serialize` for it, or state `key = ..` without it"
)]
pub trait Part: Serialize {}

#[diagnostic::do_not_recommend]
impl<T: Serialize + ?Sized> Part for T {}

#[inline]
pub fn part<T: Part + ?Sized>(part: &T) -> &T {
    part
}

impl CacheName for &str {
    fn name(&self) -> &str {
        self
    }
}

impl<T> Holds<T> for &str {}

impl<K: Part + ?Sized> KeyedBy<K> for &str {
    #[inline]
    fn encode(key: &K, encoder: KeyEncoder<'_>) -> Key {
        encoder.encode(key)
    }
}

pub struct KeyEncoder<'a>(&'a str, &'a mut EncodedKey);

/// Whether it would encode.
pub struct Key(Result<(), KeyError>);

impl KeyEncoder<'_> {
    #[inline]
    pub fn encode<K: Serialize + ?Sized>(self, parts: &K) -> Key {
        Key(self.1.write(self.0, parts))
    }
}

/// `None` if the key will not encode. Nothing can be stored under it then, so the caller just runs
/// its body.
pub(crate) fn encode<N: KeyedBy<K>, K: ?Sized>(binding: &Binding, key: &K) -> Option<EncodedKey> {
    let mut encoded = EncodedKey::empty();
    encode_into::<N, K>(&mut encoded, binding, key).then_some(encoded)
}

#[inline]
pub(super) fn encode_into<N: KeyedBy<K>, K: ?Sized>(
    empty: &mut EncodedKey,
    binding: &Binding,
    key: &K,
) -> bool {
    let Key(written) = N::encode(key, KeyEncoder(&binding.cache.prefix, empty));
    written
        .inspect_err(|&error| binding.report_key(error))
        .is_ok()
}

impl EncodedKey {
    pub(super) fn target(&self) -> Target {
        Target::Key(store::Key::new(self.as_str()))
    }
}

/// What a caller may give for a declared part of type `T`.
#[diagnostic::on_unimplemented(
    message = "the cache's declaration has `{T}` in this part of its key, not `{Self}`"
)]
pub trait KeyPart<T: ?Sized> {
    fn lend(&self) -> &T;
}

/// Generated code borrows each part, and the part may be a reference itself.
macro_rules! key_parts {
    ($([$($generics:tt)*] $given:ty => $lent:ty;)*) => {
        $(key_parts!(@each [$($generics)*] $lent: $given, &$given, &&$given, &&&$given, &&mut $given);)*
    };
    (@each $generics:tt $lent:ty: $($given:ty),*) => {
        $(key_parts!(@one $generics $lent: $given);)*
    };
    (@one [$($generics:tt)*] $lent:ty: $given:ty) => {
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> KeyPart<$lent> for $given {
            #[inline]
            fn lend(&self) -> &$lent {
                self
            }
        }
    };
}

key_parts! {
    [T: ?Sized] T => T;
    [T: ?Sized] Arc<T> => T;
    [T: ?Sized] Box<T> => T;
    [] String => str;
    [] Cow<'_, str> => str;
    [T] Vec<T> => [T];
}
