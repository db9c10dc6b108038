//! Keys and tags as readable text that is the same in every process and build.
//!
//! | Part | Written as |
//! |---|---|
//! | integer | `7`, `-7` |
//! | text | `acme`, `a%3Ab`; `~7` and `~` where it would read as an integer or as nothing |
//! | other scalars | `!true`, `!1.5`, `!none`, `!some(!none)`, `()` |
//! | list | `(1,2)`, `(1)`, `(,)`; as the whole key `1:2` and `1:` |
//! | struct, map | `(id=7,page=2)`, `(=)` |
//! | variant | `#Asc`, `#Id(7)`, `#Range(from=1,to=9)` |
//!
//! Text escapes every character that has a meaning here, so a key can be read in only one way.

mod buffer;
mod compound;
mod secret;
mod serializer;
#[cfg(test)]
mod tests;
mod text;

use std::fmt;

use serde::Serialize;

use self::buffer::Buffer;
pub use self::secret::Secret;
use self::serializer::{MAX_DEPTH, Part};
pub(crate) use self::text::escape;

/// The longest key that is kept whole, not counting its prefix.
const MAX_LEN: usize = 256;
/// How much of a longer key stays readable.
const HEAD_LEN: usize = 64;

/// A key or a tag as text. One of ordinary length lives on the stack.
#[derive(Clone)]
pub(crate) struct Encoded(Buffer);

impl Encoded {
    #[inline]
    pub(crate) fn empty() -> Self {
        Self(Buffer::new())
    }

    /// Writes `parts` after `prefix`, in the place of an empty key.
    /// A hit is too short for the copy of a move.
    #[inline]
    pub(crate) fn write<K: Serialize + ?Sized>(
        &mut self,
        prefix: &str,
        parts: &K,
    ) -> Result<(), KeyError> {
        self.0.push(prefix);
        parts.serialize(Part::whole_key(&mut self.0))?;
        if self.as_str().len() - prefix.len() > MAX_LEN {
            self.0 = shorten(prefix, &self.as_str()[prefix.len()..]);
        }
        Ok(())
    }

    #[inline]
    pub(crate) fn as_str(&self) -> &str {
        self.0.as_str()
    }
}

// Keys may hold personal data, and must stay out of logs.
impl fmt::Debug for Encoded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Encoded").finish_non_exhaustive()
    }
}

/// Why a key has no text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum KeyError {
    #[error("the key is nested more than {MAX_DEPTH} levels deep")]
    TooDeep,
    #[error("a part of the key failed to serialize")]
    Refused,
}

impl serde::ser::Error for KeyError {
    // The message may quote the key.
    fn custom<T: fmt::Display>(_message: T) -> Self {
        Self::Refused
    }
}

/// Writes `parts` after `prefix`, which is copied as it is.
#[cfg(test)]
pub(crate) fn encode<K: Serialize + ?Sized>(prefix: &str, parts: &K) -> Result<Encoded, KeyError> {
    let mut key = Encoded::empty();
    key.write(prefix, parts)?;
    Ok(key)
}

/// No key that was kept whole holds a `|`. Keys are ASCII, so any place to cut will do.
#[cold]
fn shorten(prefix: &str, key: &str) -> Buffer {
    let mut out = Buffer::new();
    out.push(prefix);
    out.push(&key[..HEAD_LEN]);
    out.push("|");
    out.push(&blake3::hash(key.as_bytes()).to_hex());
    out
}
