//! Constructors for each kind of [`StoreError`].

use cache_core::store::{StoreError, StoreErrorKind};

pub(crate) type Result<T, E = StoreError> = std::result::Result<T, E>;

pub(crate) fn unavailable(message: impl Into<String>) -> StoreError {
    StoreError::new(StoreErrorKind::Unavailable, message)
}

pub(crate) fn refused(message: impl Into<String>) -> StoreError {
    StoreError::new(StoreErrorKind::Refused, message)
}

pub(crate) fn misconfigured(message: impl Into<String>) -> StoreError {
    StoreError::new(StoreErrorKind::Misconfigured, message)
}

pub(crate) fn is_misconfigured(error: &StoreError) -> bool {
    error.kind() == StoreErrorKind::Misconfigured
}

pub(crate) fn malformed() -> StoreError {
    refused("Redis gave a reply of an unexpected form")
}

pub(crate) fn closed() -> StoreError {
    unavailable("the session with Redis is closed")
}

pub(crate) fn out_of_memory() -> StoreError {
    refused(
        "Redis is out of memory and stores nothing new; give it more, or set `maxmemory-policy` to \
         `volatile-lru`",
    )
}
