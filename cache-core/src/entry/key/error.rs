//! Why a key has no text.

use std::fmt;

pub(super) const MAX_DEPTH: u8 = 64;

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
