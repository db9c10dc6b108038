//! The tags of one entry.

use std::fmt;

use serde::Serialize;
use smallvec::SmallVec;

use super::key_part::Encodable;
use crate::entry::key::{EncodedKey, KeyError, as_given};
use crate::store::Target;

/// The tags that an entry carries. A tag is written like a key, such as `("shelf", 3)`.
#[derive(Clone, Default)]
pub struct Tags {
    encoded: SmallVec<[EncodedKey; 2]>,
    error: Option<KeyError>,
}

impl Tags {
    #[doc(hidden)]
    #[inline]
    #[must_use]
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a tag.
    pub fn add<T: Serialize + ?Sized>(&mut self, tag: &T) {
        self.add_one(tag);
        // With both, an evict meets the entry whether the text is a number or only looks like one.
        if self
            .encoded
            .last()
            .is_some_and(EncodedKey::has_two_spellings)
        {
            as_given(|| self.add_one(tag));
        }
    }

    fn add_one<T: Serialize + ?Sized>(&mut self, tag: &T) {
        self.encoded.push(EncodedKey::empty());
        if let Some(Err(error)) = self.encoded.last_mut().map(|it| it.write("", tag)) {
            self.encoded.pop();
            self.error = Some(error);
        }
    }

    #[doc(hidden)]
    pub fn add_all(&mut self, tags: impl IntoIterator<Item: Encodable>) {
        tags.into_iter().for_each(|tag| self.add(&tag));
    }

    /// An entry that lacks one of its tags would outlive an evict, so it needs them all.
    #[inline]
    pub(super) fn all(&self) -> Result<&[EncodedKey], KeyError> {
        self.error.map_or(Ok(&self.encoded), Err)
    }

    /// No entry carries a tag that will not encode, so an evict can do without it.
    pub(super) fn targets(&self) -> impl Iterator<Item = Target> {
        self.encoded.iter().map(|tag| Target::Group(tag.to_tag()))
    }
}

impl fmt::Debug for Tags {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tags").finish_non_exhaustive()
    }
}
