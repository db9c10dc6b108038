//! Why a key could not be encoded.

use std::fmt;

pub(super) const MAX_DEPTH: u8 = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum KeyError {
    #[error("the key is nested more than {MAX_DEPTH} levels deep")]
    TooDeep,
    #[error("a part of the key failed to serialize")]
    Refused,
    #[error(
        "a write-behind key must be all in its text; use a `BTreeMap` or a list of pairs for a map \
         or a flattened struct, and make a field that serde skips or renames a part of its own"
    )]
    Ambiguous,
    #[error(
        "text such as `1.10` from a wrapper may or may not equal `1.1`, so an evict could miss it; \
         drop `#[serde(transparent)]`, or use the `String`, `Decimal` or `DateTime` inside as the key"
    )]
    TwoSpellings,
}

impl serde::ser::Error for KeyError {
    // Drops the message, which may quote the key and so must stay out of logs.
    fn custom<T: fmt::Display>(_message: T) -> Self {
        Self::Refused
    }
}
