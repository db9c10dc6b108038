//! A part of a tag that [`declare_tag`](crate::declare_tag) has declared.

#![allow(
    missing_docs,
    missing_debug_implementations,
    reason = "it is public only for generated code"
)]

use serde::{Serialize, Serializer};

use super::key_part::KeyPart;

/// Holds what the caller gave, and is written as the declared type `T`. It keeps the function that
/// lends that, so that a wrong part gives an error at the call, and no more where the tag is used.
pub struct TagPart<P, T: ?Sized>(P, fn(&P) -> &T);

impl<P: KeyPart<T>, T: ?Sized> TagPart<P, T> {
    #[inline]
    pub fn new(given: P) -> Self {
        Self(given, P::lend)
    }
}

impl<P, T: Serialize + ?Sized> Serialize for TagPart<P, T> {
    #[inline]
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.1(&self.0).serialize(serializer)
    }
}
