//! Key parts that must not be readable in the store.

use std::cell::Cell;
use std::fmt;

use serde::ser::{Error, Serialize, Serializer};

use super::buffer::Buffer;
use super::error::KeyError;
use super::serializer::{SECRET, SECRET_RESPELLED, SECRET_STRUCT, encode_nested};

/// Marks a part of a key, such as a token, as secret: only its BLAKE3 hash is used.
///
/// Equal parts give equal hashes, whether owned or borrowed. Every serializer sees only the hash,
/// and `Debug` shows nothing. The hash has no salt, so whoever can read the store can test
/// guesses: it hides a random token, but not a password or a phone number.
///
/// ```
/// use cache_core::Secret;
///
/// let key = ("acme", Secret("hunter2"));
/// assert_eq!(format!("{key:?}"), r#"("acme", Secret(..))"#);
/// ```
#[derive(Clone, Copy)]
pub struct Secret<T>(pub T);

impl<T> fmt::Debug for Secret<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}

impl<T: Serialize> Serialize for Secret<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let text = self.encode().map_err(S::Error::custom)?;
        let hash = blake3::hash(text.as_str().as_bytes()).to_hex();
        let name = if text.has_two_spellings {
            SECRET_RESPELLED
        } else if text.outline == 0 {
            SECRET
        } else {
            SECRET_STRUCT
        };
        serializer.serialize_newtype_variant(name, text.order, "secret", hash.as_str())
    }
}

impl<T: Serialize> Secret<T> {
    fn encode(&self) -> Result<Buffer, KeyError> {
        let _guard = NestingGuard::enter()?;
        encode_nested(&self.0, 0)
    }
}

/// Limits how deep secrets nest. Each is hashed by a new serializer whose depth starts at zero, so
/// the serializer's own limit would not stop a secret that contains itself.
struct NestingGuard;

thread_local! {
    static DEPTH: Cell<u8> = const { Cell::new(0) };
}

impl NestingGuard {
    const MAX: u8 = 4;

    fn enter() -> Result<Self, KeyError> {
        if DEPTH.get() == Self::MAX {
            return Err(KeyError::TooDeep);
        }
        DEPTH.set(DEPTH.get() + 1);
        Ok(Self)
    }
}

impl Drop for NestingGuard {
    fn drop(&mut self) {
        DEPTH.set(DEPTH.get() - 1);
    }
}
