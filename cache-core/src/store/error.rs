//! How a store fails.

/// A failed store operation. Its text holds no password, key or value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct StoreError {
    kind: StoreErrorKind,
    message: String,
}

/// What a [`StoreError`] says about the store.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum StoreErrorKind {
    /// The store cannot serve now: no connection, no answer, still loading, read-only.
    Unavailable,
    /// The store is up, and refused this one operation: out of memory, a slot in migration.
    Refused,
    /// Waiting will not help: a bad URL, a wrong password, a missing permission.
    Misconfigured,
}

impl StoreError {
    /// An error whose `message` names the cause.
    pub fn new(kind: StoreErrorKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
        }
    }

    /// What the error says about the store.
    #[must_use]
    pub fn kind(&self) -> StoreErrorKind {
        self.kind
    }
}
