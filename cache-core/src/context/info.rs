//! How a read was answered.

use std::time::Duration;

use serde::Serialize;

/// Where a read found its answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Level {
    /// In this instance's memory.
    L1,
    /// In the store.
    L2,
    /// In a load, by this caller or by another that it waited for.
    Origin,
}

/// How a read was answered. [`with_info`](crate::with_info) gives it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct ReadInfo {
    pub(crate) level: Level,
    pub(crate) age: Duration,
    pub(crate) fresh_for: Duration,
    pub(crate) stale: bool,
}

impl ReadInfo {
    /// Where the answer was found.
    #[must_use]
    pub fn level(&self) -> Level {
        self.level
    }

    /// How long ago the origin gave the answer.
    #[must_use]
    pub fn age(&self) -> Duration {
        self.age
    }

    /// How much longer it is fresh. Zero if it is stale, or was not to be stored.
    #[must_use]
    pub fn fresh_for(&self) -> Duration {
        self.fresh_for
    }

    /// Whether it was served past its freshness.
    #[must_use]
    pub fn is_stale(&self) -> bool {
        self.stale
    }
}
