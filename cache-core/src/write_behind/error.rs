//! Why write-behind did not do what was asked.

use std::fmt::{self, Display};
use std::sync::Arc;

/// A failed write-behind operation. Its text holds no key or value.
#[derive(Clone, Debug)]
pub struct Error {
    cache: Arc<str>,
    kind: ErrorKind,
    cause: String,
}

/// What an [`Error`] means. After any but [`Uncertain`](Self::Uncertain), a write was not stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The backlog holds `max_backlog` keys, and this is not one of them.
    Full,
    /// The store is down, out of memory or failing over, or the manager has been shut down.
    Unavailable,
    /// The store or one of its replicas gave no answer, so the write may be kept. To repeat a value
    /// is safe; to repeat an increment may count it twice.
    Uncertain,
    /// The key or the value will not encode, or a counter's pending sum would overflow.
    Unstorable,
    /// There is no `write_behind` setting, no store that supports it, a store that may evict
    /// pending writes, a second sink, or a cache that is used for both values and counters.
    Misconfigured,
    /// A flush ran into `drain_timeout`. The writes are still pending.
    TimedOut,
}

impl Error {
    pub(crate) fn new(cache: &Arc<str>, kind: ErrorKind, cause: impl Display) -> Self {
        Self {
            cache: Arc::clone(cache),
            kind,
            cause: cause.to_string(),
        }
    }

    /// What the error means.
    #[must_use]
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "write-behind cache `{}`: {}", self.cache, self.cause)
    }
}

impl std::error::Error for Error {}
