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
mod canonical;
mod error;
mod hidden;
mod plain;
mod secret;
mod serializer;
#[cfg(test)]
mod tests;
mod text;

use std::fmt;
use std::num::NonZeroU32;

use serde::Serialize;

use self::buffer::Buffer;
pub(crate) use self::canonical::as_given;
#[cfg(feature = "cli")]
pub(crate) use self::canonical::respell_any;
pub(crate) use self::error::KeyError;
pub use self::hidden::{Examinable, HiddenFields, ShowParts};
pub use self::secret::Secret;
use self::serializer::Part;
pub(crate) use self::text::escape;
use super::Owner;
use crate::store::{Group, Key};

/// The longest key that is kept whole, not counting its prefix.
const MAX_LEN: usize = 256;
/// How much of a longer key stays readable.
const HEAD_LEN: usize = 64;

/// A key or a tag as text. One of ordinary length lives on the stack.
#[derive(Clone)]
pub(crate) struct EncodedKey(Buffer);

impl EncodedKey {
    #[inline]
    pub(crate) fn empty() -> Self {
        Self(Buffer::new())
    }

    /// Writes `prefix` and `parts` into an empty key. It fills the caller's buffer: returning the key
    /// by value would copy it on every hit.
    #[inline]
    pub(crate) fn write<K: Serialize + ?Sized>(
        &mut self,
        prefix: &str,
        parts: &K,
    ) -> Result<(), KeyError> {
        self.0.push(prefix);
        Part::whole_key(&mut self.0).write(parts)?;
        if self.as_str().len() - prefix.len() > MAX_LEN {
            self.0 = shorten(prefix, &self.0);
        }
        Ok(())
    }

    #[inline]
    pub(crate) fn as_str(&self) -> &str {
        self.0.as_str()
    }

    /// Lets `show` find the fields that serde has left out. `site` is the
    /// same only for calls that show the same types.
    #[inline]
    pub(crate) fn add_hidden_fields(&mut self, site: [usize; 2], show: &dyn Fn(&mut HiddenFields)) {
        hidden::add_to(&mut self.0, site, show);
    }

    /// Whether keys that are not equal may have this text, as two orders of an `IndexMap` do.
    pub(crate) fn is_ambiguous(&self) -> bool {
        self.0.is_ambiguous
    }

    /// Whether it has text from a wrapper that may be a decimal or an instant in another spelling, or
    /// may be just text. No one key is then reached by all its evicts.
    #[inline]
    pub(crate) fn has_two_spellings(&self) -> bool {
        self.0.has_two_spellings
    }

    /// Adds to `owner` what tells keys of one text apart: the order of a map, the spelling of a decimal
    /// or an instant, or a hidden field.
    #[inline]
    pub(crate) fn owner(&self, owner: Owner) -> Owner {
        match NonZeroU32::new(self.0.look) {
            Some(look) => owner.with_look(look),
            None => owner.with_order(NonZeroU32::new(self.0.order)),
        }
    }

    pub(crate) fn to_key(&self) -> Key {
        Key::new(self.as_str())
    }

    pub(crate) fn to_tag(&self) -> Group {
        Group::Tag(self.as_str().into())
    }
}

// Keys may hold personal data, and must stay out of logs.
impl fmt::Debug for EncodedKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EncodedKey").finish_non_exhaustive()
    }
}

/// Writes `parts` after `prefix`, which is copied as it is.
#[cfg(test)]
pub(crate) fn encode<K: Serialize + ?Sized>(
    prefix: &str,
    parts: &K,
) -> Result<EncodedKey, KeyError> {
    let mut key = EncodedKey::empty();
    key.write(prefix, parts)?;
    Ok(key)
}

/// Whether `key` has a struct or a map. Text has its `=` escaped.
pub(crate) fn has_fields(key: &str) -> bool {
    key.contains('=')
}

/// `key`, which is written in full and is ASCII, as the store has it.
#[cfg(feature = "cli")]
pub(crate) fn shortened(key: &str) -> String {
    if key.len() <= MAX_LEN {
        return key.to_owned();
    }
    let mut whole = Buffer::new();
    whole.push(key);
    shorten("", &whole).as_str().to_owned()
}

/// No key that was kept whole holds a `|`. Keys are ASCII, so any place to cut will do.
#[cold]
fn shorten(prefix: &str, whole: &Buffer) -> Buffer {
    let (key, mut out) = (&whole.as_str()[prefix.len()..], Buffer::new());
    (out.order, out.is_ambiguous, out.outline) = (whole.order, whole.is_ambiguous, whole.outline);
    out.has_two_spellings = whole.has_two_spellings;
    out.push(prefix);
    out.push(&key[..HEAD_LEN]);
    out.push("|");
    out.push(&blake3::hash(key.as_bytes()).to_hex());
    out
}
