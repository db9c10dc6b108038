//! How a read was answered.

use std::time::{Duration, SystemTime};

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
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ReadInfo {
    pub(crate) level: Level,
    pub(crate) age: Duration,
    pub(crate) fresh_for: Duration,
    pub(crate) stale: bool,
    pub(crate) stale_for: Duration,
    pub(crate) stale_while_revalidate: Duration,
    pub(crate) stale_if_error: Duration,
    pub(crate) loaded_at: SystemTime,
    pub(crate) stored: bool,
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

    /// How long ago its TTL ran out, or zero.
    #[must_use]
    pub fn stale_for(&self) -> Duration {
        self.stale_for
    }

    /// The setting of that name, or zero if it does not apply to this answer.
    #[must_use]
    pub fn stale_while_revalidate(&self) -> Duration {
        self.stale_while_revalidate
    }

    /// The setting of that name, or zero if it does not apply to this answer.
    #[must_use]
    pub fn stale_if_error(&self) -> Duration {
        self.stale_if_error
    }

    /// When the origin gave the answer. With an L2 this is on the store's clock, and so the same on
    /// every instance.
    #[must_use]
    pub fn loaded_at(&self) -> SystemTime {
        self.loaded_at
    }

    /// Whether the cache has the answer. False if `unless` or a concurrent write kept it out.
    #[must_use]
    pub fn is_stored(&self) -> bool {
        self.stored
    }

    /// For a negative hit that the key filter gave. There is no entry, so every duration is zero.
    #[cfg(feature = "bloom")]
    pub(crate) fn filtered() -> Self {
        Self {
            level: Level::L1,
            age: Duration::ZERO,
            fresh_for: Duration::ZERO,
            stale: false,
            stale_for: Duration::ZERO,
            stale_while_revalidate: Duration::ZERO,
            stale_if_error: Duration::ZERO,
            loaded_at: SystemTime::now(),
            stored: true,
        }
    }

    /// Records whether the answer was stored. One that was not has no freshness.
    pub(crate) fn with_stored(mut self, stored: bool) -> Self {
        if !stored {
            (self.fresh_for, self.stored) = (Duration::ZERO, false);
        }
        self
    }
}
