//! Why the cache gave up on a load.

use std::sync::Arc;

/// The cache gave up on a load, and had no stale value to serve. A function receives it through its
/// own error type, by `From`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cache {cache:?}: {}", kind.explanation())]
pub struct LoadError {
    cache: Arc<str>,
    kind: LoadErrorKind,
}

/// Which limit a load ran into.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LoadErrorKind {
    /// `load_timeout`.
    TimedOut,
    /// `max_concurrent_loads`.
    Overloaded,
    /// `max_loads_per_second`.
    RateLimited,
    /// `max_load_failures`.
    BreakerOpen,
}

impl LoadError {
    /// An error of this cache, as for a test of how it is handled.
    pub fn new(cache: impl Into<Arc<str>>, kind: LoadErrorKind) -> Self {
        Self {
            cache: cache.into(),
            kind,
        }
    }

    /// The name of the cache.
    #[must_use]
    pub fn cache(&self) -> &str {
        &self.cache
    }

    /// Which limit the load ran into.
    #[must_use]
    pub fn kind(&self) -> LoadErrorKind {
        self.kind
    }
}

impl LoadErrorKind {
    fn explanation(self) -> &'static str {
        match self {
            Self::TimedOut => "the load took longer than `load_timeout`",
            Self::Overloaded => "the load was shed, as `max_concurrent_loads` are running",
            Self::RateLimited => "the load was shed, as `max_loads_per_second` is used up",
            Self::BreakerOpen => "the load was shed, as the last `max_load_failures` have failed",
        }
    }
}
