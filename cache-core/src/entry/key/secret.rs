//! Key parts that must not be readable in the store.

use std::cell::Cell;
use std::fmt;

use serde::ser::{Error, Serialize, Serializer};

use super::buffer::Buffer;
use super::error::KeyError;
use super::serializer::{Part, SECRET};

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
        let hash = self.hash().map_err(S::Error::custom)?;
        serializer.serialize_newtype_variant(SECRET, 0, "secret", hash.to_hex().as_str())
    }
}

impl<T: Serialize> Secret<T> {
    fn hash(&self) -> Result<blake3::Hash, KeyError> {
        let _open = Open::enter()?;
        let mut text = Buffer::new();
        self.0.serialize(Part::detached(&mut text))?;
        Ok(blake3::hash(text.as_str().as_bytes()))
    }
}

/// A secret that is being hashed. Each starts a serializer of its own, which cannot know how deep
/// it already is, so secrets within secrets are counted here.
struct Open;

thread_local! {
    static OPEN: Cell<u8> = const { Cell::new(0) };
}

impl Open {
    const MAX: u8 = 4;

    fn enter() -> Result<Self, KeyError> {
        if OPEN.get() == Self::MAX {
            return Err(KeyError::TooDeep);
        }
        OPEN.set(OPEN.get() + 1);
        Ok(Self)
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        OPEN.set(OPEN.get() - 1);
    }
}
